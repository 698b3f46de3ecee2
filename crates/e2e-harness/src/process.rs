//! A server's process, with its descendants and the end of its stderr.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io;
use std::process::Stdio;
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::watch;

use crate::server::Launch;
use crate::sys;

const KEPT_STDERR: usize = 8 << 10;
/// How long a dying server's last words may take.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(crate) struct Process {
    child: Mutex<Option<Running>>,
    stderr: watch::Receiver<VecDeque<u8>>,
}

/// Ends the whole group when dropped, which needs no runtime.
struct Running(Box<dyn ChildWrapper>);

impl Process {
    pub(crate) fn spawn(
        program: &OsStr,
        launch: &Launch,
        telemetry: Vec<(&str, String)>,
    ) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        let mut command = Command::new(program);
        command.args(&launch.args).envs(telemetry).envs(launch.vars.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        launch.dir.as_ref().map(|dir| command.current_dir(dir));
        let mut child = Running(spawn_on_lasting_thread(contain(command))?);
        let streams =
            (child.0.stdout().take().zip(child.0.stdin().take())).zip(child.0.stderr().take());
        let (streams, mut pipe) = streams.expect("all three are piped");

        let (tail, stderr) = watch::channel(VecDeque::new());
        tokio::spawn(async move {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
                tail.send_modify(|tail| {
                    tail.extend(&chunk[..length]);
                    tail.drain(..tail.len().saturating_sub(KEPT_STDERR));
                });
            }
        });
        Ok((Self { child: Mutex::new(Some(child)), stderr }, streams))
    }

    /// The end of its stderr, as a paragraph for a failure.
    pub(crate) async fn last_words(&self) -> String {
        let mut stderr = self.stderr.clone();
        let _ = tokio::time::timeout(LAST_WORDS, stderr.wait_for(|_| false)).await;
        let bytes = Vec::from(stderr.borrow().clone());
        match String::from_utf8_lossy(&bytes).trim_end() {
            "" => "\nthe server wrote nothing to stderr".to_owned(),
            text => format!("\nthe server's stderr ends:\n  {}", text.replace('\n', "\n  ")),
        }
    }

    /// Gives it `grace` to exit by itself.
    pub(crate) async fn stop(&self, grace: Duration) {
        let Some(mut child) = self.take() else { return };
        let _ = tokio::time::timeout(grace, child.0.inner_mut().wait()).await;
        let _ = child.0.start_kill();
        let _ = child.0.inner_mut().wait().await;
    }

    pub(crate) fn kill(&self) {
        drop(self.take());
    }

    fn take(&self) -> Option<Running> {
        self.child.lock().ok()?.take()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}

/// A group or a job holds what a launcher such as `npx` starts.
fn contain(command: Command) -> CommandWrap {
    let mut command = CommandWrap::from(command);
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    // Outside the test's group, it would miss the signal that ends a test.
    sys::die_with_spawning_thread(command.command_mut());
    command
}

/// Linux ties a child to the thread that started it, and a test's or a runtime's may end first.
fn spawn_on_lasting_thread(mut command: CommandWrap) -> io::Result<Box<dyn ChildWrapper>> {
    static JOBS: LazyLock<mpsc::Sender<Box<dyn FnOnce() + Send>>> = LazyLock::new(|| {
        let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::spawn(|| queue.into_iter().for_each(|job| job()));
        jobs
    });
    let (runtime, (sender, receiver)) = (tokio::runtime::Handle::current(), mpsc::channel());
    let job = move || {
        let _runtime = runtime.enter();
        // A runtime without its I/O driver panics here, which must not end this thread.
        let _ =
            sender.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| command.spawn())));
    };
    JOBS.send(Box::new(job)).expect("the thread never ends");
    receiver
        .recv()
        .expect("the job answers")
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

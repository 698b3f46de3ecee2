//! The owner's and the runners' side of the tracer's socket.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{OwnerRequest, RunnerRequest, receive, send};
use super::sys::{Tid, handshake_before_exec};
use super::{calls, proc};
use crate::{Launch, Origin, Outcome, Site, TestList, Trace};

/// The owner's handle on the tracer.
///
/// If it is dropped before [`finish`](Self::finish), or the owner dies, every traced process is
/// killed. After that call the tracer ends with the last traced process.
#[derive(Debug)]
pub struct Tracer {
    connection: UnixStream,
}

impl Tracer {
    /// Starts `command`, which must call [`serve`](crate::serve), to listen at the new path `socket`.
    ///
    /// It fails if this process is itself traced, since a process has only one tracer.
    pub fn start(mut command: Command, socket: &Path) -> io::Result<Self> {
        if proc::status_numbers(Tid(std::process::id()), "TracerPid") != [0] {
            return Err(io::Error::other("another tracer is attached"));
        }
        let listener = UnixListener::bind(socket)?;
        let connection = UnixStream::connect(socket)?;
        // It may outlive the run, so it takes no terminal signal, pipe or directory of the user's.
        command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
        command.process_group(0).current_dir("/").spawn()?;
        Ok(Self { connection })
    }

    /// Ends the recording, and gives it. From now on no call is refused.
    pub fn finish(&mut self) -> io::Result<Trace> {
        ask(&self.connection, &OwnerRequest::Finish)
    }

    /// Describes each of `sites`. It reads debug information, and asks harnesses for `--list`.
    pub fn origins(&mut self, sites: &[Site]) -> io::Result<Vec<Origin>> {
        ask(&self.connection, &OwnerRequest::Origins(sites.to_vec()))
    }

    /// The tests of each libtest binary and each rustdoc that ran in one of `launches`.
    pub fn test_lists(&mut self, launches: &[u64]) -> io::Result<Vec<TestList>> {
        ask(&self.connection, &OwnerRequest::TestLists(launches.to_vec()))
    }
}

/// Makes `command` start under the tracer at `socket`. It may be started once.
///
/// After an error, which gives the reason, the command is unchanged and can run untraced. It also
/// runs untraced if the kernel refuses later; [`outcome`] tells.
pub fn attach(socket: &Path, command: &mut Command, launch: Launch) -> io::Result<()> {
    let connection = UnixStream::connect(socket)?;
    let filter = (!launch.only_names_doctests).then(calls::filter);
    let program = command.get_program().to_owned();
    let request = RunnerRequest::Attach { launch, program, runner_pid: std::process::id() };
    let tracer_pid =
        ask::<Result<u32, String>>(&connection, &request)?.map_err(io::Error::other)?;
    handshake_before_exec(command, connection, tracer_pid, filter);
    Ok(())
}

/// How tracing went for the launch with this id, once its command has ended.
pub fn outcome(socket: &Path, launch: u64) -> io::Result<Outcome> {
    ask(&UnixStream::connect(socket)?, &RunnerRequest::Outcome(launch))
}

fn ask<T: DeserializeOwned>(connection: &UnixStream, request: &impl Serialize) -> io::Result<T> {
    send(connection, request).and_then(|()| receive(connection)).map_err(|error| {
        match error.kind() {
            io::ErrorKind::Other => error,
            kind => io::Error::new(kind, format!("the tracer has stopped: {error}")),
        }
    })
}

//! Runs one test in a second process of this binary, as if it ran here.

use std::io::{self, BufRead, BufReader, PipeReader};
use std::process::{Command, ExitStatus};

use testmain::libtest;

use super::protocol::{Channel, Ending, Message};
use crate::sys;

pub(super) fn run(test: &str) -> Ending {
    let (status, ending) = match start_and_wait(test) {
        Ok(ended) => ended,
        Err(error) => {
            return Ending::Broken(format!("cannot start a process for the test: {error}"));
        }
    };
    match ending {
        Some(ending) if status.success() => ending,
        Some(_) => Ending::Broken(format!("the test's process failed as it exited, with {status}")),
        None => {
            // It has left its home behind.
            testmain::scratch::sweep();
            Ending::Broken(format!("the test's process ended before the test did, with {status}"))
        }
    }
}

fn start_and_wait(test: &str) -> io::Result<(ExitStatus, Option<Ending>)> {
    let ((channel, env), (reader, writer)) = (Channel::to_child(), io::pipe()?);
    let mut command = Command::new(sys::this_program()?);
    command.args(["--exact", test, "--nocapture", "--include-ignored"]);
    env.apply(&mut command).stdout(writer.try_clone()?);
    // The harness captures both streams as one, and one pipe keeps their order.
    if is_captured() {
        command.stderr(writer.try_clone()?);
    }
    let mut child = command.spawn()?;
    std::thread::scope(|scope| {
        let output =
            std::thread::Builder::new().spawn_scoped(scope, || pass_on(reader, &channel))?;
        let status = child.wait();
        channel.send(&Message::Exited, writer);
        Ok((status?, output.join().unwrap_or_default()))
    })
}

/// Prints the test's output, as `print!` does so that the harness captures it, and gives its ending.
fn pass_on(reader: PipeReader, channel: &Channel) -> Option<Ending> {
    let (mut reader, mut line, mut ending) = (BufReader::new(reader), Vec::new(), None);
    // The harness's own lines. They matter only if the test never starts.
    let mut before_start = Some(String::new());
    while reader.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        let text = String::from_utf8_lossy(&line);
        let (output, message) = channel.split(&text);
        match &mut before_start {
            Some(held) => held.push_str(output),
            None => print!("{output}"),
        }
        match message {
            Some(Message::Started) => before_start = None,
            Some(Message::Ended(own)) => ending = Some(own),
            Some(Message::Exited) => break,
            None => {}
        }
        line.clear();
    }
    print!("{}", before_start.unwrap_or_default());
    ending
}

fn is_captured() -> bool {
    let args = libtest::Args::current().unwrap_or_default();
    !args.has_any(&["--nocapture", "--no-capture"])
        && std::env::var_os("RUST_TEST_NOCAPTURE").is_none_or(|value| value == "0")
}

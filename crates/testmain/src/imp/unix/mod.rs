mod files;
mod signals;
pub use files::*;
pub use signals::*;

#[cfg(target_os = "linux")]
mod keeper;
#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod os;
#[cfg(not(target_os = "linux"))]
#[path = "bsd.rs"]
mod os;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

pub use os::*;

use crate::Status;

pub(crate) fn status_of(status: ExitStatus) -> Status {
    match status.signal() {
        Some(signal) => Status::Signalled(signal),
        None => Status::Exited(status.code().unwrap_or(1)),
    }
}

pub(crate) fn set_argv(command: &mut Command, argv: &[OsString]) {
    if let [name, args @ ..] = argv {
        command.arg0(name).args(args);
    }
}

pub(crate) fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

pub(crate) fn kill(pid: u32) {
    send(pid as i32, libc::SIGKILL);
}

pub(crate) fn is_alive(pid: u32) -> bool {
    send(pid as i32, 0) || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
}

fn send(pid: i32, signal: i32) -> bool {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid, signal) == 0 }
}

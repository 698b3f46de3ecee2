mod files;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod os;
mod signals;
#[cfg(target_os = "linux")]
mod subreaper;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

pub(crate) use files::*;
pub(crate) use os::*;
pub(crate) use signals::{catch_interrupts, die_of, interrupted, kill, unforwarded_interrupt};

pub(crate) fn fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

pub(crate) fn set_argv(command: &mut Command, argv: &[OsString]) {
    if let [name, args @ ..] = argv {
        command.arg0(name).args(args);
    }
}

/// Makes `command` outlive the signals that this process's group gets.
pub(crate) fn detach(command: &mut Command) {
    command.process_group(0);
}

pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    OsString::from_vec(bytes.to_owned())
}

//! All that differs between operating systems, and all `unsafe`. Each side offers the same names.

#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub(crate) use unix::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::*;

#[cfg(not(target_os = "linux"))]
mod polling;

mod exit;
mod lend;

use std::ffi::OsStr;
use std::time::SystemTime;

pub(crate) use exit::at_exit;
pub(crate) use lend::{call_lent, lend};

/// Sets a variable of this process, or unsets it.
pub(crate) fn set_variable(name: &OsStr, value: Option<&OsStr>) {
    // SAFETY: std locks out its own readers. `Env::enter`, the only caller, states the rule for C code.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}

/// A running process.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's id.
    pub parent: u32,
    /// Its command line, with spaces between the words. On Windows, only its program's name.
    pub command: String,
}

impl Process {
    /// A process that the caller has found by itself.
    pub fn new(pid: u32, parent: u32, command: String) -> Self {
        Self { pid, parent, command }
    }
}

/// What removal must know about a directory entry.
pub(crate) struct EntryInfo {
    pub(crate) is_dir: bool,
    /// When it was made or, where the file system does not tell, last written.
    pub(crate) born: SystemTime,
    pub(crate) modified: SystemTime,
    pub(crate) has_other_names: bool,
    /// The device and the mount that it lies on.
    pub(crate) mount: (u64, u64),
    /// Whether its permissions stand in the way of removal.
    pub(crate) is_locked: bool,
}

/// Makes the loader run `$body` before `main`. Constructors run in the order of their sections.
///
/// The `ctor` crate would do, but it does not compile under `forbid(unsafe_code)`.
#[doc(hidden)]
#[macro_export]
macro_rules! __constructor {
    ($elf_section:literal, $windows_section:literal, $body:expr) => {
        const _: () = {
            #[used]
            #[cfg_attr(all(unix, not(target_vendor = "apple")), unsafe(link_section = $elf_section))]
            #[cfg_attr(
                target_vendor = "apple",
                unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
            )]
            #[cfg_attr(windows, unsafe(link_section = $windows_section))]
            static CONSTRUCTOR: extern "C" fn() = {
                extern "C" fn before_main() {
                    $body;
                }
                before_main
            };
        };
    };
}

//! What the tests of every area share.

mod dirs;
mod files;
mod project;
mod race;
mod ran;
mod report;
#[cfg(unix)]
pub mod signals;
mod twin;

pub use dirs::Dirs;
pub use files::{contents, names, wait_until, write};
pub use project::{Project, binary, cargo, tool, workspace};
pub use race::race;
pub use ran::{Ran, Run};
pub use report::JsonReport;
pub use twin::{Twin, twin};

/// A new directory with a short path. The guards pass over a long temp directory, as nested runs make.
fn short_tempdir() -> tempfile::TempDir {
    let own = std::env::temp_dir();
    let is_long = cfg!(unix) && own.as_os_str().len() > 24;
    tempfile::tempdir_in(if is_long { "/tmp".into() } else { own }).unwrap()
}

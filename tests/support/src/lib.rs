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

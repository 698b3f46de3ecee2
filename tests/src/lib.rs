//! What the test binaries of this package share.

mod files;
mod folders;
mod project;
mod race;
mod ran;
#[cfg(unix)]
pub mod signals;
mod twin;

pub use files::{contents, names, wait_until, write};
pub use folders::Folders;
pub use project::{Project, binary, cargo, workspace};
pub use race::race;
pub use ran::{Ran, Run};
pub use twin::{Twin, twin};

mod files;
mod job;
mod process;

pub use files::*;
pub(crate) use job::Child;
pub use process::*;

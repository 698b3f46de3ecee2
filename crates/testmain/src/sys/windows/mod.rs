mod files;
mod job;
mod process;

pub(crate) use files::*;
pub(crate) use job::Child;
pub(crate) use process::*;

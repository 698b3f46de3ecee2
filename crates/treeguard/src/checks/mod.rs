//! Each guard as two halves, one before the tests and one after.

mod check;
mod processes;
mod temp;
mod tree;

pub use check::{Check, Checks};
pub use processes::ProcessCheck;
pub use temp::TempCheck;
pub use tree::TreeCheck;

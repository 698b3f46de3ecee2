//! Each guard as two halves, one before the tests and one after. None applies allowances.

mod excuses;
mod processes;
mod temp;
mod tree;

pub use processes::ProcessCheck;
pub use temp::TempCheck;
pub use tree::{CLOCK_LAG, TreeCheck, last_touched};

//! Scratch directories that go away, even after SIGKILL, and take nothing of the user's with them.
//!
//! Each is a `tidy-*` directory in the temp directory. It holds a lock file, which its owner locks
//! first and fills second. So a filled lock file that nobody holds marks an orphan, and nothing
//! else is ever swept.
//!
//! Removal follows no link and enters no mount. It also keeps the last name of anything that is
//! older than the directory, since a test must have moved that in. A note on stderr says where.

mod base;
mod lock;
mod private;
mod remove;
mod shared;

pub use base::sweep;
pub use lock::is_scratch;
pub use private::Scratch;
pub use shared::{Registration, SharedDir, SharedScratch};

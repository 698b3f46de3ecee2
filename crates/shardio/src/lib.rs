//! JSON Lines for many processes: each writes a shard of its own, and readers merge them.
//!
//! No process waits for another, a line that was acknowledged survives SIGKILL, and a reader drops
//! nothing in silence. Any serde struct can be the [`Record`]:
//!
//! ```
//! use serde::{Deserialize, Serialize};
//! use shardio::{Reader, Record, Writer};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Timing {
//!     step: String,
//!     millis: u32,
//! }
//!
//! impl Record for Timing {
//!     const PREFIX: &str = "timings-";
//!     const DIR_VARIABLE: &str = "TIMINGS_DIR";
//! }
//!
//! // With TIMINGS_DIR unset this writer does nothing, so the caller needs no branch.
//! Writer::from_env()?.write(&Timing { step: "link".into(), millis: 40 })?;
//!
//! let dir = tempfile::tempdir().unwrap();
//! Writer::in_dir(&dir)?.write(&Timing { step: "parse".into(), millis: 12 })?;
//! let timings: Vec<Timing> = Reader::new().merged(&dir)?;
//! assert_eq!(timings[0].millis, 12);
//! shardio::release(); // Windows cannot remove a directory with an open file.
//! # Ok::<(), shardio::Error>(())
//! ```
//!
//! [`Reader`] collects records. A [`Stream`] holds one line at a time, lends strings instead of
//! copying them, and can read the [`Part`]s of one shard on several threads.
//!
//! An unrelated crate has this name on crates.io, so depend on this one by git or by path.

#![forbid(unsafe_code)]

mod error;
mod finite;
mod limits;
mod reader;
mod record;
mod stream;
mod writer;

pub use error::Error;
pub use limits::{MAX_DEPTH, MAX_LINE};
pub use reader::{Reader, Shard, shards};
pub use record::{Record, is_shard, pattern};
pub use stream::{Part, Stream};
pub use writer::{Reporter, Writer, release};

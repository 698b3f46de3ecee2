//! The record of what an end-to-end suite called, and what the server says it ran.
//!
//! Each test process writes [`Line`]s to a `calls-*.jsonl` shard, in the directory that
//! `TIDYTEST_E2E_CALLS_DIR` names. `e2e-harness` does that for an MCP suite, and `e2e-audit` turns
//! the shards into coverage. Use this crate to write a recorder or a report of your own:
//!
//! ```
//! use e2ecalls::{Call, Line, Outcome, Purpose, TestStatus, Writer};
//!
//! let dir = tempfile::tempdir().unwrap();
//! // `Writer::from_env()` takes the directory from the variable, and is off without it.
//! Writer::in_dir(&dir)?.write(&Line::Call(Call {
//!     test: "lists_issues".into(),
//!     purpose: Purpose::Test,
//!     method: "tools/call".into(),
//!     tool: "issue_list".into(),
//!     outcome: Outcome::Ok,
//!     test_status: TestStatus::Passed,
//!     ..Call::default()
//! }))?;
//!
//! let lines = e2ecalls::read(&dir)?;
//! assert!(matches!(&lines[0], Line::Call(call) if call.tool == "issue_list"));
//! e2ecalls::release();
//! # Ok::<(), e2ecalls::Error>(())
//! ```
//!
//! On reading, any field may be missing or null and unknown ones are ignored. A missing value never
//! reads as passed, ok or test.
//!
//! For more lines than fit in memory, read `Line<Text>` from a [`shardio::Stream`].

#![forbid(unsafe_code)]

mod line;
mod payloads;
mod read;
pub mod run_id;
mod secrets;
mod text;
mod vocabulary;
mod wire;

pub use line::{DIR_VARIABLE, ForCalls, Line, OLDEST_SCHEMA, PATTERN, SCHEMA, SELECTION_VARIABLE};
pub use payloads::{Call, Dispatch, Fixtures, Run, Session, Skip, ToolArguments};
pub use read::{is_shard, read, read_by_shard, read_for_calls, read_for_calls_by_shard};
pub use secrets::{mask_text, mask_uri};
pub use shardio::{self, Error, Shard, release};
pub use text::Text;
pub use vocabulary::{Credential, Expectation, Outcome, Purpose, RunStatus, TestStatus};

/// Appends lines to this process's shard.
pub type Writer = shardio::Writer<Line>;

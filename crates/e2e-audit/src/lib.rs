//! Coverage of an MCP server, from the record of what its end-to-end tests really called.
//!
//! Searching test sources for a tool's name counts tools that never run. Here coverage needs
//! evidence: a passing test made the call, and the server answered it.
//!
//! Most users want the `e2e-audit` binary. As a library it has three steps: [`CallIndex::read`] does
//! all the I/O, [`audit`] is a pure function, and [`render`] writes the result.
//!
//! ```
//! use e2e_audit::{Kind, CallIndex, Options, Reading, State, audit};
//!
//! let dir = tempfile::tempdir()?;
//! std::fs::write(dir.path().join("calls-1.jsonl"), r#"
//! {"schema":2,"type":"run","run":{"edition":"default","tier":"default"}}
//! {"schema":2,"type":"session","session":{"tools":["add","remove"]}}
//! {"schema":2,"type":"call","call":{"test":"adds","purpose":"test","method":"tools/call","tool":"add","dispatched":"add","outcome":"ok","test_status":"passed"}}
//! "#)?;
//!
//! let index = CallIndex::read(&[&dir], Reading::default())?;
//! let options = Options::default();
//! let report = audit(&index, &options);
//! let tools = report.cells.iter().filter(|cell| cell.kind == Kind::Tool);
//! let states: Vec<_> = tools.map(|cell| (cell.name, cell.state)).collect();
//! assert_eq!(states, [("add", State::Asserted), ("remove", State::Untested)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod cells;
mod diff;
mod error;
mod gates;
mod grade;
mod index;
mod inputs;
mod remarks;
mod render;
mod report;
mod servers;
mod template;

pub use diff::{Regression, diff};
pub use error::Error;
pub use gates::{Gate, check};
pub use grade::{Kind, State, grade};
pub use index::{CallIndex, Reading};
pub use inputs::{Catalog, Exemption};
pub use remarks::{Remarks, Rewrite, RunSummary, SessionSummary, Skipped};
pub use render::{Format, printable, render};
pub use report::{Cell, Context, Coverage, Options, Report, audit};

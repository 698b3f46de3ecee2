//! Test an MCP server, written in any language, and record what the tests really called.
//!
//! ```no_run
//! use e2e_harness::{Expect, Outcome, Server, json};
//!
//! # /*
//! #[tokio::test]
//! # */
//! async fn adds_two_numbers() -> Outcome {
//!     e2e_harness::test(async |t| {
//!         let mcp = Server::stdio("my-server").start(t).await;
//!         let sum = mcp.tool(t, "add", json!({"a": 1, "b": 2})).await;
//!         assert_eq!(sum.text(), "3");
//!         mcp.tool(t, "add", json!({"a": "one"})).expect(Expect::ToolError).await;
//!     })
//!     .await
//! }
//! ```
//!
//! A call that does not end as expected fails the test at its own line. The server is stopped when
//! the test ends, after its clean-ups.
//!
//! # Recording
//!
//! Run the suite as `e2e-audit record -- cargo test`, or set `TIDYTEST_E2E_CALLS_DIR` to an absolute
//! path. Each call is then written there with its test's verdict. Names of arguments are recorded,
//! never their values. Without the variable nothing is written and no span is received.
//!
//! Each call carries a `traceparent`, and the server is pointed at a receiver on loopback. A server
//! that exports a span with `gen_ai.tool.name` in that trace thereby says what ran, which only
//! a tool that carries several actions needs.
//!
//! [`Server`] has the settings of one configuration, and [`Suite`] those of the backend behind it.

mod calls;
mod checked;
mod client;
mod connect;
mod pages;
mod process;
mod record;
mod reply;
mod request;
mod schema;
mod served;
mod server;
mod session;
mod suite;
mod sys;
mod tasks;
mod telemetry;
mod uri;

pub use checked::Checked;
pub use e2ecalls::{self, Purpose};
pub use helper_loc::{self, Outcome, T};
pub use reply::{Expect, Reply};
pub use request::Request;
pub use rmcp;
pub use serde_json::json;
pub use served::Served;
pub use server::Server;
pub use session::Session;
pub use suite::{Suite, test};

use shardio::Record;

use crate::{Call, Dispatch, Run, Session, Skip};

/// The schema that is written, and the only one that the strict readers take.
pub const SCHEMA: u32 = 2;
/// The oldest schema that the readers "for calls" take.
pub const OLDEST_SCHEMA: u32 = 1;
/// The variable that names the directory.
pub const DIR_VARIABLE: &str = "TIDYTEST_E2E_CALLS_DIR";
/// The variable that holds the [`selection`](Run::selection), where only the command line shows it.
pub const SELECTION_VARIABLE: &str = "TIDYTEST_E2E_SELECTION";
/// The names of the shards.
pub const PATTERN: &str = "calls-*.jsonl";

const PREFIX: &str = "calls-";

/// One line of a shard. `S` is the type of its strings: `String`, or a borrowed [`Text`](crate::Text).
#[derive(Clone, Debug, PartialEq)]
pub enum Line<S = String> {
    /// Written once by each test process.
    Run(Run<S>),
    /// Written for each configuration of the server.
    Session(Session<S>),
    /// Written for each request.
    Call(Call<S>),
    /// Written for each span in which the server names a tool or an action.
    Dispatch(Dispatch<S>),
    /// Written by a skipped test.
    Skip(Skip<S>),
}

/// A line of schema 1 or 2. It is `None` for a session line of schema 1, whose meaning has changed.
#[derive(Clone, Debug, PartialEq)]
pub struct ForCalls<S = String>(pub Option<Line<S>>);

impl<S> Record for Line<S> {
    const PREFIX: &'static str = PREFIX;
    const DIR_VARIABLE: &'static str = DIR_VARIABLE;
}

impl<S> Record for ForCalls<S> {
    const PREFIX: &'static str = PREFIX;
    const DIR_VARIABLE: &'static str = DIR_VARIABLE;
}

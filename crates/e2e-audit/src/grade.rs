//! What one call earns.

use std::fmt;
use std::ops::Deref;

use e2ecalls::{Call, Outcome, Purpose, TestStatus};
use serde::{Deserialize, Serialize};

/// What a cell is about.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// A tool that a session listed, or that a test called.
    Tool,
    /// What the server ran for a call. One tool may carry many.
    Action,
    /// A resource, or a template of them.
    Resource,
    /// A prompt.
    Prompt,
    /// An argument of a prompt, or a variable of a template.
    Completion,
    /// A resource or template that can be subscribed to.
    Subscription,
    /// An argument that a tool declares. It is covered once a passing test has sent it.
    Argument,
    /// A tool's way of failing. It is covered once a passing test has got an error or a refusal.
    ErrorPath,
}

impl Kind {
    /// Whether it is a detail of a tool, which a gate covers only on request.
    pub(crate) fn is_detail(self) -> bool {
        matches!(self, Self::Argument | Self::ErrorPath)
    }
}

/// How well a cell is covered, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// The cell was not served, and no call earned anything.
    Absent,
    /// The cell was served, and no call earned anything.
    Untested,
    /// The call's test was skipped.
    Skipped,
    /// The call's test did not pass.
    Failed,
    /// The call only undid what a test did.
    Cleanup,
    /// The server only said what it would do.
    Preview,
    /// The server refused.
    Refused,
    /// Only an error was tested.
    ErrorPath,
    /// The call was one of many in a sweep.
    Sweep,
    /// A passing test called it on the server object itself, so the call crossed no transport.
    Direct,
    /// A passing test called it, but no span confirms the action, or the span names another tool.
    Unobserved,
    /// A passing test called it, and it ran.
    Asserted,
}

/// The state that `call` earns its action, if any. A dispatch line must already be joined to it.
pub fn grade<S: Deref<Target = str>>(call: &Call<S>) -> Option<State> {
    Facts::of(call).grade(!call.dispatched.is_empty())
}

/// All of a call that its grade depends on, in five bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Facts {
    /// What its method is about.
    pub(crate) kind: Option<Kind>,
    why: Why,
    /// The state that the test's verdict alone decides.
    verdict: Option<State>,
    ending: Ending,
    pub(crate) is_direct: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Why {
    Test,
    Cleanup,
    Sweep,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Ending {
    Ok,
    Preview,
    Refused,
    Error,
    Other,
}

impl Facts {
    pub(crate) fn of<S: Deref<Target = str>>(call: &Call<S>) -> Self {
        Self {
            kind: match &*call.method {
                "tools/call" => Some(Kind::Tool),
                "resources/read" => Some(Kind::Resource),
                "prompts/get" => Some(Kind::Prompt),
                "completion/complete" => Some(Kind::Completion),
                "resources/subscribe" | "subscriptions/listen" => Some(Kind::Subscription),
                _ => None,
            },
            is_direct: call.direct,
            why: match call.purpose {
                Purpose::Test => Why::Test,
                Purpose::Cleanup => Why::Cleanup,
                Purpose::Sweep => Why::Sweep,
                _ => Why::Other,
            },
            verdict: match call.test_status {
                TestStatus::Passed => None,
                TestStatus::Skipped => Some(State::Skipped),
                _ => Some(State::Failed),
            },
            ending: match call.outcome {
                Outcome::Ok => Ending::Ok,
                Outcome::Preview => Ending::Preview,
                Outcome::Refused(_) => Ending::Refused,
                Outcome::ToolError | Outcome::ProtocolError => Ending::Error,
                _ => Ending::Other,
            },
        }
    }

    pub(crate) fn is_tool_call(self) -> bool {
        self.kind == Some(Kind::Tool)
    }

    pub(crate) fn is_test_call(self) -> bool {
        self.why == Why::Test
    }

    /// Whether the answer shows that the server has what was called. An error may mean that it has not.
    pub(crate) fn was_answered(self) -> bool {
        matches!(self.ending, Ending::Ok | Ending::Preview)
    }

    /// The server's span gave a reason for refusing.
    pub(crate) fn learn_of_refusal(&mut self) {
        if self.ending == Ending::Error {
            self.ending = Ending::Refused;
        }
    }

    pub(crate) fn grade(self, is_confirmed: bool) -> Option<State> {
        Some(match (self.why, self.verdict, self.ending) {
            (Why::Other, ..) => return None,
            (_, Some(verdict), _) => verdict,
            (Why::Cleanup, _, ending) => (ending == Ending::Ok).then_some(State::Cleanup)?,
            (.., Ending::Preview) => State::Preview,
            (.., Ending::Refused) => State::Refused,
            (.., Ending::Error) => State::ErrorPath,
            (.., Ending::Other) => return None,
            (Why::Sweep, ..) => State::Sweep,
            _ if self.is_direct => State::Direct,
            _ if self.is_tool_call() && !is_confirmed => State::Unobserved,
            _ => State::Asserted,
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_row_grades_a_call() {
        // The purpose, the test's status, the outcome, the dispatched action, and the state.
        for row in [
            "raw passed ok a -",
            "model failed ok a -",
            "new skipped ok a -",
            "- passed ok a -",
            "cleanup skipped ok a skipped",
            "test failed transport_error a failed",
            "test - ok a failed",
            "sweep flaky ok a failed",
            "cleanup passed ok - cleanup",
            "cleanup passed preview a -",
            "sweep passed preview a preview",
            "test passed refused:why - refused",
            "sweep passed tool_error a error-path",
            "test passed protocol_error - error-path",
            "test passed transport_error a -",
            "sweep passed - a -",
            "sweep passed ok - sweep",
            "test passed ok - unobserved",
            "test passed ok a asserted",
        ] {
            let words: Vec<_> =
                row.split(' ').map(|word| if word == "-" { "" } else { word }).collect();
            let call: Call = Call {
                method: "tools/call".into(),
                purpose: words[0].into(),
                test_status: words[1].into(),
                outcome: words[2].into(),
                dispatched: words[3].into(),
                ..Call::default()
            };
            assert_eq!(
                grade(&call).map(|state| state.to_string()).unwrap_or_default(),
                words[4],
                "{row}"
            );
        }
    }
}

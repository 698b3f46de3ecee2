use e2ecalls::{Expectation, Outcome};
use rmcp::model::{CallToolResult, GetPromptResult, ReadResourceResult, ResourceContents};

/// The outcomes of an answer that is not the final one.
pub(crate) const INPUT_REQUIRED: &str = "input_required";
pub(crate) const TASK: &str = "task";

/// How a call should end. Any other end fails the test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expect {
    /// The call ends with a final result that is no error.
    #[default]
    Ok,
    /// The call may end in any way.
    Any,
    /// The call ends with a result that is marked as an error.
    ToolError,
    /// The call ends with a JSON-RPC error.
    ProtocolError,
    /// The call gets no answer.
    TransportError,
    /// The call ends with a refusal, as [`Server::recognise`](crate::Server::recognise) defines it.
    Refused,
    /// The call ends with a preview, as [`Server::recognise`](crate::Server::recognise) defines it.
    Preview,
    /// The call ends with a request for more input, or a task's handle.
    Interim,
}

/// How a call ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply<R> {
    /// How the call ended, as the record has it.
    pub outcome: Outcome,
    /// The server's final result, if one came. A tool's error is one.
    pub result: Option<R>,
    /// What went wrong, if the call gave no result.
    pub error: String,
}

impl Expect {
    pub(crate) fn is_met_by(self, outcome: &Outcome) -> bool {
        match (self, outcome) {
            (Self::Any, _) | (Self::Refused, Outcome::Refused(_)) => true,
            (Self::Interim, outcome) => [INPUT_REQUIRED, TASK].contains(&&*outcome.word()),
            _ => outcome.word() == self.word(),
        }
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Any => "any",
            Self::ToolError => "tool_error",
            Self::ProtocolError => "protocol_error",
            Self::TransportError => "transport_error",
            Self::Refused => "refused",
            Self::Preview => "preview",
            Self::Interim => "interim",
        }
    }
}

impl From<Expect> for Expectation {
    fn from(expect: Expect) -> Self {
        expect.word().into()
    }
}

impl<R> Reply<R> {
    fn lines<'r, I: Iterator<Item = &'r str>>(&'r self, pick: impl FnOnce(&'r R) -> I) -> String {
        self.result
            .as_ref()
            .map_or_else(|| self.error.clone(), |result| Vec::from_iter(pick(result)).join("\n"))
    }
}

impl Reply<CallToolResult> {
    /// The result's text, or else the error's.
    pub fn text(&self) -> String {
        self.lines(|result| result.content.iter().filter_map(|block| Some(&*block.as_text()?.text)))
    }
}

impl Reply<ReadResourceResult> {
    /// The resource's text, or else the error's.
    pub fn text(&self) -> String {
        self.lines(|result| {
            result.contents.iter().filter_map(|contents| match contents {
                ResourceContents::TextResourceContents { text, .. } => Some(&**text),
                _ => None,
            })
        })
    }
}

impl Reply<GetPromptResult> {
    /// The text of the prompt's messages, or else the error's.
    pub fn text(&self) -> String {
        self.lines(|result| {
            result.messages.iter().filter_map(|message| Some(&*message.content.as_text()?.text))
        })
    }
}

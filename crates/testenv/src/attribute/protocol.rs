//! What a test's own process tells its parent. The messages lie among its output, so that they need no file.

use std::io::Write;

use testmain::Env;

/// Holds a word that marks the messages, so that the output of a nested run is not taken for one.
const MARK: &str = "TIDYTEST_TEST_MARK";
/// It stands for a line break inside a message.
const BREAK: char = '\u{2}';

/// How a test ended.
#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    Passed,
    /// It returned a failure, which it has printed.
    Failed,
    Panicked(String),
    /// It could not run, or did not come to its end, for this reason.
    Broken(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum Message {
    /// What came before is the harness's own output.
    Started,
    Ended(Ending),
    /// The process has exited. The parent sends this to itself, since a leftover may hold the pipe open.
    Exited,
}

pub(super) struct Channel(String);

impl Channel {
    /// A channel for a child that runs with the result.
    pub(super) fn to_child() -> (Self, Env) {
        let mark = format!("testenv-{}", std::process::id());
        (Self(format!("\u{1}{mark} ")), Env::new().set(MARK, mark))
    }

    pub(super) fn to_parent() -> Option<Self> {
        std::env::var(MARK).ok().map(|mark| Self(format!("\u{1}{mark} ")))
    }

    /// Keeps the test's own children from speaking on the channel.
    pub(super) fn hide(env: Env) -> Env {
        env.remove(MARK)
    }

    pub(super) fn start(&self) {
        self.send(&Message::Started, std::io::stdout());
    }

    /// Tells how the test ended, and exits before the harness can print its summary.
    pub(super) fn finish(&self, ending: Ending) -> ! {
        self.send(&Message::Ended(ending), std::io::stdout());
        std::process::exit(0)
    }

    /// A message that is lost makes the test fail, so no error is returned.
    pub(super) fn send(&self, message: &Message, mut to: impl Write) {
        let text = match message {
            Message::Started => "started ".to_owned(),
            Message::Exited => "exited ".to_owned(),
            Message::Ended(Ending::Passed) => "passed ".to_owned(),
            Message::Ended(Ending::Failed) => "failed ".to_owned(),
            Message::Ended(Ending::Panicked(text)) => format!("panicked {text}"),
            Message::Ended(Ending::Broken(text)) => format!("broken {text}"),
        };
        let line = format!("{}{}\n", self.0, text.replace('\n', &BREAK.to_string()));
        let _ = to.write_all(line.as_bytes()).and_then(|()| to.flush());
    }

    /// Splits a line into the test's own output and the message that follows it.
    pub(super) fn split<'l>(&self, line: &'l str) -> (&'l str, Option<Message>) {
        let Some((output, message)) = line.split_once(&self.0) else { return (line, None) };
        let (kind, text) =
            message.strip_suffix('\n').unwrap_or(message).split_once(' ').unwrap_or_default();
        let text = text.replace(BREAK, "\n");
        let message = match kind {
            "started" => Message::Started,
            "exited" => Message::Exited,
            "passed" => Message::Ended(Ending::Passed),
            "failed" => Message::Ended(Ending::Failed),
            "panicked" => Message::Ended(Ending::Panicked(text)),
            _ => Message::Ended(Ending::Broken(text)),
        };
        (output, Some(message))
    }
}

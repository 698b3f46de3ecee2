//! The notes, and the actions on them.

use serde_json::Value;

/// What to do with a call that would change a note.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Mode {
    /// Do it.
    #[default]
    Default,
    /// Refuse it.
    ReadOnly,
    /// Say what it would do.
    Safe,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Add,
    List,
    Remove,
    Export,
}

pub(crate) enum Answer {
    Done(String),
    Refused { reason: &'static str },
    Failed { kind: &'static str, message: &'static str },
}

impl Action {
    /// `note.ls` is an alias, which runs `note.list`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = if name == "note.ls" { "note.list" } else { name };
        [Self::Add, Self::List, Self::Remove, Self::Export]
            .into_iter()
            .find(|action| action.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Add => "note.add",
            Self::List => "note.list",
            Self::Remove => "note.remove",
            Self::Export => "note.export",
        }
    }

    pub(crate) fn changes_notes(self) -> bool {
        matches!(self, Self::Add | Self::Remove)
    }

    pub(crate) fn run(self, mode: Mode, notes: &mut Vec<String>, arguments: &Value) -> Answer {
        let text = arguments["text"].as_str();
        match (self, mode, text) {
            (Self::List, ..) => Answer::Done(notes.join("\n")),
            (Self::Export, ..) => Answer::Done(Value::from(notes.clone()).to_string()),
            (_, Mode::ReadOnly, _) => Answer::Refused { reason: "read_only" },
            (_, _, None) => {
                Answer::Failed { kind: "bad_argument", message: "`text` must be a string" }
            }
            (_, Mode::Safe, _) => Answer::Done(format!("preview: {} would run", self.name())),
            (Self::Add, _, Some(text)) => {
                notes.push(text.to_owned());
                Answer::Done(format!("notes://note/{}", notes.len()))
            }
            (Self::Remove, _, Some(text)) => match notes.iter().position(|note| note == text) {
                Some(position) => Answer::Done(notes.remove(position)),
                None => Answer::Failed { kind: "not_found", message: "there is no such note" },
            },
        }
    }
}

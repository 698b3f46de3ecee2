//! shardio, on real files and from real processes.

mod reading;
mod writing;

use serde::{Deserialize, Serialize};
use shardio::Record;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Note {
    text: String,
}

impl Record for Note {
    const PREFIX: &str = "notes-";
    const DIR_VARIABLE: &str = "NOTES_DIR";

    fn validate(&self) -> Result<(), String> {
        if self.text == "invalid" { Err("that text is not allowed".to_owned()) } else { Ok(()) }
    }
}

fn note(text: impl ToString) -> Note {
    Note { text: text.to_string() }
}

use std::borrow::Cow;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// A string that is borrowed from its line, unless it holds an escape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Text<'line>(#[serde(borrow)] Cow<'line, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

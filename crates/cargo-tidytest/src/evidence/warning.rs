//! One firing of a lint.

use std::rc::Rc;

use super::origin::Origin;
use crate::levels::Lint;

#[derive(Clone, Debug)]
pub(crate) struct Warning {
    pub(crate) lint: Lint,
    /// The path or the address.
    pub(crate) subject: String,
    pub(crate) origins: Vec<Rc<Origin>>,
    /// Whether plain `cargo test` would delete the subject from the user's real home.
    pub(crate) deletes: bool,
    pub(crate) proof: Option<Proof>,
}

/// A failure that a search brought about. The origins of its warning are a race's steps, in order,
/// or else the tests that fail.
#[derive(Clone, Debug)]
pub(crate) struct Proof {
    pub(crate) headline: String,
    /// For a race, the test that failed and then its partners.
    pub(crate) tests: Vec<String>,
    /// What to show beside each origin.
    pub(crate) captions: Vec<String>,
    /// The shell command that makes it fail again.
    pub(crate) replay: String,
}

impl Warning {
    pub(crate) fn new(lint: Lint, subject: String, origins: Vec<Rc<Origin>>) -> Self {
        Self { lint, subject, origins, deletes: false, proof: None }
    }
}

//! One firing of a lint.

use std::rc::Rc;
use std::time::Duration;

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
    /// Who runs each origin's line, where that is not the test's own thread.
    pub(crate) actors: Vec<Option<&'static str>>,
    /// The shortest hold that fails.
    pub(crate) margin: Option<Duration>,
    pub(crate) replay: Replay,
    /// What to do, where the lint's own remedy does not fit.
    pub(crate) remedy: Option<&'static str>,
    /// The other doctests of the first origin's package, which a replay must not select.
    pub(crate) doctests: Vec<String>,
}

/// What makes a proved failure happen again.
#[derive(Clone, Debug)]
pub(crate) enum Replay {
    /// `--replay` with this token, on all the tests of the proof.
    Token(String),
    /// Plain cargo with a variable that has this value, or is not set.
    Variable(&'static str, Option<&'static str>),
    /// Plain cargo with this umask.
    Umask(u32),
    /// `--portable`, on the first test.
    Portable,
    /// `--portable`, on all that the user chose.
    WholeSearch,
    /// `cargo check` on the tests of a member, with only these features.
    Check { member: String, features: String },
}

impl Proof {
    pub(crate) fn new(headline: String, tests: Vec<String>, replay: Replay) -> Self {
        let (captions, actors, doctests) = Default::default();
        Self { headline, tests, captions, actors, margin: None, replay, remedy: None, doctests }
    }
}

impl Warning {
    pub(crate) fn new(lint: Lint, subject: String, origins: Vec<Rc<Origin>>) -> Self {
        Self { lint, subject, origins, deletes: false, proof: None }
    }
}

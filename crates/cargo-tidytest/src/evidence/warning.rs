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
}

impl Warning {
    pub(crate) fn new(lint: Lint, subject: String, origins: Vec<Rc<Origin>>) -> Self {
        Self { lint, subject, origins, deletes: false }
    }
}

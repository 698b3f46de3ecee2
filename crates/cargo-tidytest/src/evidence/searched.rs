//! What the searches found, and what they could not look at.

use std::collections::HashSet;

use super::warning::Warning;
use crate::levels::SearchKind;

#[derive(Default)]
pub(crate) struct Searched {
    pub(crate) warnings: Vec<Warning>,
    pub(crate) left_out: Vec<LeftOut>,
    /// The binary and the name of each test that passed under all of a packager's conditions. A
    /// binary as a whole has no name.
    pub(crate) portable: HashSet<(String, Option<String>)>,
    pub(crate) notes: Vec<String>,
    /// Why a search does not count as checked.
    pub(crate) errors: Vec<String>,
    /// The signal that interrupted a search.
    pub(crate) interrupt: Option<i32>,
}

/// A test, or a whole binary, that a search could not check.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LeftOut {
    /// The search's option, such as `--races`.
    pub(crate) search: &'static str,
    pub(crate) binary: String,
    pub(crate) test: Option<String>,
    /// Why, in words that fit one test or several.
    pub(crate) reason: String,
}

impl Searched {
    pub(crate) fn leave_out(
        &mut self,
        search: SearchKind,
        binary: &str,
        test: Option<&str>,
        reason: &str,
    ) {
        self.left_out.push(LeftOut {
            search: search.option(),
            binary: binary.to_owned(),
            test: test.map(str::to_owned),
            reason: reason.to_owned(),
        });
    }

    /// The first test that `search` left out, and why.
    pub(crate) fn first_reason(&self, search: SearchKind) -> Option<String> {
        let first = self.left_out.iter().find(|one| one.search == search.option())?;
        Some(format!("for {}, {}", first.test.as_ref().unwrap_or(&first.binary), first.reason))
    }
}

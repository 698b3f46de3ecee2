//! The failures that a search brought about, as text.

use treeguard::text::{labelled, printable};

use super::diagnostic::Diagnostic;
use super::screen::{Detail, more};
use super::wording::{REMEDY_FOR_SEVERAL, remedy};
use crate::evidence::{Proof, Warning};
use crate::levels::{Lint, SearchKind};

/// A race has at least this many steps, and makes no sense with fewer.
const FEWEST_ROWS: usize = 3;

/// Failures that have a test in common. The first is shown in full, and the others by name.
pub(super) struct Failure<'v> {
    pub(super) level: &'static str,
    pub(super) warning: &'v Warning,
    proof: &'v Proof,
    pub(super) replay: String,
    related: Vec<(&'v Warning, &'v Proof)>,
}

pub(super) fn group<'v>(diagnostics: &[&Diagnostic<'v>], is_verbose: bool) -> Vec<Failure<'v>> {
    let mut failures: Vec<Failure<'v>> = Vec::new();
    for diagnostic in diagnostics {
        let (Some(warning), Some(proof)) = (diagnostic.warning(), diagnostic.proof()) else {
            continue;
        };
        let is_related = |&(other, theirs): &(&Warning, &Proof)| {
            other.lint == warning.lint
                && other.lint.search() == Some(SearchKind::Races)
                && other.origins[0].binary == warning.origins[0].binary
                && theirs.tests.iter().any(|test| proof.tests.contains(test))
        };
        let has_related = |one: &&mut Failure<'_>| {
            is_related(&(one.warning, one.proof)) || one.related.iter().any(is_related)
        };
        let group = if is_verbose { None } else { failures.iter_mut().find(has_related) };
        match group {
            Some(failure) => failure.related.push((warning, proof)),
            None => failures.push(Failure {
                level: diagnostic.level(),
                warning,
                proof,
                replay: diagnostic.replay.clone().unwrap_or_default(),
                related: Vec::new(),
            }),
        }
    }
    failures
}

impl Failure<'_> {
    pub(super) fn remedy(&self) -> &'static str {
        self.proof.remedy.unwrap_or(remedy(self.warning.lint, false, true))
    }

    /// A remedy is given once, so only its first failure has `with_remedy`.
    pub(super) fn render(&self, with_remedy: bool, detail: Detail) -> String {
        let Self { level, warning, proof, related, .. } = self;
        let mut text = labelled(level, &proof.headline, true).replacen(
            level,
            &format!("{level}[{}]", warning.lint),
            1,
        );
        text += &self.steps(detail.rows.max(FEWEST_ROWS));
        let shown = related.len().min(detail.origins);
        text.extend(
            related[..shown]
                .iter()
                .map(|(other, _)| format!("  also, {}\n", printable(&other.subject))),
        );
        text += &more(related.len() - shown);
        if warning.lint == Lint::Race && proof.tests.len() > 2 {
            text += &labelled("help", REMEDY_FOR_SEVERAL, true);
        } else if with_remedy {
            text += &labelled("help", self.remedy(), true);
        }
        text
    }

    /// A row for each step: its test, its line and its caption.
    fn steps(&self, most: usize) -> String {
        let origins = &self.warning.origins;
        let actor = |index: usize| Some((*self.proof.actors.get(index)?)?.to_owned());
        let rows: Vec<_> = (origins.iter().take(most).enumerate())
            .map(|(index, origin)| {
                [
                    actor(index).or(origin.test.clone()),
                    origin.location.as_ref().map(ToString::to_string),
                ]
                .map(Option::unwrap_or_default)
            })
            .collect();
        let [tests, lines] = [0, 1]
            .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let row = |([test, line], caption): (&[String; 2], &String)| {
            printable(format!("  {test:tests$}   {line:lines$}   {caption}").trim_end()) + "\n"
        };
        rows.iter().zip(&self.proof.captions).map(row).filter(|row| row != "\n").collect::<String>()
            + &more(origins.len() - rows.len())
    }
}

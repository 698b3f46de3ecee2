//! The failures that a search brought about, as text.

use treeguard::text::{labelled, printable};

use super::diagnostic::Diagnostic;
use super::wording::remedy;
use crate::evidence::{Proof, Warning};
use crate::levels::Search;

const MOST_GROUPS: usize = 6;
const MOST_ROWS: usize = 8;
const MOST_OTHERS: usize = 4;

/// Those that have a test in common are shown together: the first in full, and the others by name.
pub(super) fn render(diagnostics: &[&Diagnostic<'_>], is_verbose: bool) -> String {
    let mut groups: Vec<Vec<(&str, &Warning, &Proof)>> = Vec::new();
    for diagnostic in diagnostics {
        let Some((warning, Some(proof))) =
            diagnostic.warning().map(|warning| (warning, warning.proof.as_ref()))
        else {
            continue;
        };
        let is_related = |&(_, other, theirs): &(&str, &Warning, &Proof)| {
            other.lint == warning.lint
                && other.lint.search() == Some(Search::Races)
                && other.origins[0].binary == warning.origins[0].binary
                && theirs.tests.iter().any(|test| proof.tests.contains(test))
        };
        match groups.iter_mut().find(|group| !is_verbose && group.iter().any(is_related)) {
            Some(group) => group.push((diagnostic.level(), warning, proof)),
            None => groups.push(vec![(diagnostic.level(), warning, proof)]),
        }
    }
    let hidden =
        groups.split_off(if is_verbose { groups.len() } else { groups.len().min(MOST_GROUPS) });
    let mut text = String::new();
    for group in groups {
        let (level, warning, proof) = group[0];
        text += &labelled(level, &proof.headline, true).replacen(
            level,
            &format!("{level}[{}]", warning.lint),
            1,
        );
        text += &steps(warning, proof, is_verbose);
        let others = &group[1..];
        text.extend(
            others
                .iter()
                .take(MOST_OTHERS)
                .map(|(_, other, _)| format!("  also, {}\n", printable(&other.subject))),
        );
        text += &more(others.len().saturating_sub(MOST_OTHERS));
        text += &labelled("help", remedy(warning.lint, false), true);
        text += &labelled("help", &format!("to see it again, run `{}`", proof.replay), true);
    }
    text + &more(hidden.iter().map(Vec::len).sum())
}

/// A row for each step: its test, its line and its caption.
fn steps(warning: &Warning, proof: &Proof, is_verbose: bool) -> String {
    let most = if is_verbose { usize::MAX } else { MOST_ROWS };
    let rows: Vec<_> = (warning.origins.iter().take(most))
        .map(|origin| {
            [origin.test.clone(), origin.location.as_ref().map(ToString::to_string)]
                .map(Option::unwrap_or_default)
        })
        .collect();
    let [tests, lines] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let row = |([test, line], caption): (&[String; 2], &String)| {
        printable(format!("  {test:tests$}   {line:lines$}   {caption}").trim_end()) + "\n"
    };
    rows.iter().zip(&proof.captions).map(row).filter(|row| row != "\n").collect::<String>()
        + &more(warning.origins.len() - rows.len())
}

fn more(count: usize) -> String {
    if count == 0 {
        String::new()
    } else {
        format!("  and {count} more, which `--verbose` lists\n")
    }
}

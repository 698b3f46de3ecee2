//! The notes on the tests that a search could not check.

use treeguard::text::listed;

use crate::evidence::LeftOut;

const MOST_NAMES: usize = 5;

/// One note for the tests of each binary that share a reason.
pub(super) fn notes(all: &[LeftOut], is_verbose: bool) -> Vec<String> {
    fn key(one: &LeftOut) -> (&str, &str, &str) {
        (one.search, &one.binary, &one.reason)
    }
    let mut sorted: Vec<_> = all.iter().collect();
    sorted.sort_by_key(|&one| (key(one), &one.test));
    let note = |same: &[&LeftOut]| {
        let LeftOut { search, binary, reason, .. } = same[0];
        let tests = same.iter().filter_map(|one| one.test.as_ref());
        match listed(tests, if is_verbose { usize::MAX } else { MOST_NAMES }).as_str() {
            "" => format!("{search} left out the tests of {binary}: {reason}"),
            tests => format!("{search} left out {tests} ({binary}): {reason}"),
        }
    };
    sorted.chunk_by(|a, b| key(a) == key(b)).map(note).collect()
}

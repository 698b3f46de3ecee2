//! Sorts failing tests by the condition that breaks them. Tests with one cause share every rerun.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::bisect;

/// A failure that needs more conditions at once gets no report.
const MOST_CONDITIONS: usize = 3;

/// Groups of `tests`, each with the fewest `conditions` under which it fails.
///
/// `failing` runs some tests under some conditions. All fail under all of them, and none under none.
pub(super) fn sort<T: Clone + Ord, C: Clone>(
    tests: BTreeSet<T>,
    conditions: &[C],
    failing: &mut impl FnMut(&BTreeSet<T>, &[C]) -> Result<BTreeSet<T>>,
) -> Result<Vec<(Vec<C>, BTreeSet<T>)>> {
    let (mut left, mut groups) = (tests, Vec::new());
    while let Some(first) = left.pop_first() {
        let one = BTreeSet::from([first.clone()]);
        let Some(cause) = bisect::smallest(conditions, MOST_CONDITIONS, |some| {
            Ok(!failing(&one, some)?.is_empty())
        })?
        else {
            continue;
        };
        // This run also shows the failure again, with nothing but its cause.
        left.insert(first.clone());
        let group = failing(&left, &cause)?;
        left.retain(|test| *test != first && !group.contains(test));
        groups.extend((!group.is_empty()).then_some((cause, group)));
    }
    Ok(groups)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each test is a number and the conditions that it takes to break it.
    fn sorted(tests: BTreeSet<(u32, &'static str)>) -> (Vec<(String, usize)>, u32) {
        let (all, mut runs) = (Vec::from_iter('a'..='p'), 0);
        let groups = sort(tests, &all, &mut |tests, some| {
            runs += 1;
            Ok(tests
                .iter()
                .filter(|(_, needs)| needs.chars().all(|need| some.contains(&need)))
                .copied()
                .collect())
        });
        (
            groups
                .unwrap()
                .into_iter()
                .map(|(cause, tests)| (String::from_iter(cause), tests.len()))
                .collect(),
            runs,
        )
    }

    #[test]
    fn a_hundred_tests_with_one_cause_cost_no_more_than_two() {
        let [two, hundred] =
            [2, 100].map(|count| sorted((0..count).map(|test| (test, "k")).collect()));
        assert_eq!((hundred.0, hundred.1), (vec![("k".to_owned(), 100)], two.1));
        let (groups, _) = sorted([(0, "c"), (1, "ap"), (2, "c"), (3, "abcd")].into());
        assert_eq!(groups, [("c".to_owned(), 2), ("ap".to_owned(), 1)]);
    }
}

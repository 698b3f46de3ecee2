//! A schedule, as the searches handle it.

use std::collections::HashSet;

use tidytest_trace::Step;

/// Which test takes each step. Tests are indexes into a sorted list of names.
///
/// A test that has more steps than are listed goes on after its last.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Plan {
    pub(crate) steps: Vec<usize>,
    /// Whether each test runs to its end before the next starts.
    pub(crate) is_serial: bool,
}

impl Plan {
    pub(crate) fn serial(tests: impl IntoIterator<Item = usize>) -> Self {
        Self { steps: tests.into_iter().collect(), is_serial: true }
    }

    pub(crate) fn interleaved(steps: impl IntoIterator<Item = usize>) -> Self {
        Self { steps: steps.into_iter().collect(), is_serial: false }
    }

    /// The plan that repeats what happened under this one.
    pub(crate) fn as_taken(&self, steps: &[Step]) -> Self {
        if self.is_serial {
            self.clone()
        } else {
            Self::interleaved(steps.iter().map(|step| step.test))
        }
    }

    /// Its tests, in the order in which they start.
    pub(crate) fn tests(&self) -> Vec<usize> {
        let mut seen = HashSet::new();
        self.steps.iter().copied().filter(|test| seen.insert(*test)).collect()
    }

    /// The steps of some of its tests, in the same order.
    pub(super) fn with_only(&self, tests: impl IntoIterator<Item = usize>) -> Self {
        let kept: HashSet<_> = tests.into_iter().collect();
        Self {
            steps: self.steps.iter().copied().filter(|test| kept.contains(test)).collect(),
            ..*self
        }
    }

    /// Each stretch of steps by one test.
    pub(crate) fn runs(&self) -> Vec<&[usize]> {
        self.steps.chunk_by(|a, b| a == b).collect()
    }

    /// The plans with fewer switches: those that let one test lead or trail, and those that swap two runs.
    pub(crate) fn simpler(&self) -> Vec<Self> {
        let runs = self.runs();
        let gathered = |start: usize, end: usize, first: usize| {
            let mut runs = runs.clone();
            runs[start..end].sort_by_key(|run| run[0] != first);
            Self::interleaved(runs.concat())
        };
        let widths = std::iter::successors(Some(runs.len()), |&width| {
            if width > 2 { Some(width.div_ceil(2)) } else { None }
        });
        let spans = widths.flat_map(|width| {
            (0..runs.len()).step_by(width.div_ceil(2)).map(move |start| (start, start + width))
        });
        let spans = spans.filter(|&(start, end)| end <= runs.len() && start + 1 < end);
        let plans = spans.flat_map(|(start, end)| {
            [1, 0].map(|first| gathered(start, end, runs[start + first][0]))
        });
        plans.filter(|plan| plan.runs().len() < runs.len()).take(200).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_simpler_plan_has_the_same_steps_and_fewer_switches() {
        let plan = Plan::interleaved([0, 1, 0, 0, 1, 0]);
        let simpler: Vec<_> = plan.simpler().into_iter().map(|plan| plan.steps).collect();
        assert_eq!(simpler[..2], [[1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1]]);
        assert!(
            simpler.contains(&vec![0, 1, 1, 0, 0, 0]) && simpler.contains(&vec![0, 0, 0, 1, 1, 0])
        );
        assert_eq!(Plan::interleaved([2, 1, 0, 2]).with_only([2, 0]).steps, [2, 0, 2]);
    }
}

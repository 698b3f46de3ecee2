//! The word after `--replay`, such as `7c1e.i.0x3.1x2.0x1`.
//!
//! It has a check on what it is for, a letter for the kind of plan, and each run as a test and a
//! number of steps. Tests are numbered in the sorted order of their names.

use anyhow::{Context, Result};

use super::plan::Plan;

const MOST_STEPS: usize = 1_000_000;
/// The letter for whether a plan is serial, and whether it pauses in the library too.
const KINDS: [(&str, bool, bool); 4] =
    [("i", false, false), ("j", false, true), ("o", true, false), ("p", true, true)];

/// `build` names the binary, how it was built, and the tests.
pub(super) fn write(build: &str, plan: &Plan, pauses_in_library: bool) -> String {
    let mut tests = plan.tests();
    tests.sort_unstable();
    let kind = KINDS
        .iter()
        .find(|kind| (kind.1, kind.2) == (plan.is_serial, pauses_in_library))
        .map_or("", |kind| kind.0);
    let run =
        |run: &[usize]| format!(".{}x{}", tests.partition_point(|&test| test < run[0]), run.len());
    format!("{}.{kind}{}", check(build), plan.runs().into_iter().map(run).collect::<String>())
}

/// The plan, and whether it pauses in the library too.
pub(super) fn read(token: &str) -> Result<(Plan, bool)> {
    let parse = || {
        let mut parts = token.split('.').skip(1);
        let letter = parts.next()?;
        let &(_, is_serial, pauses_in_library) = KINDS.iter().find(|kind| kind.0 == letter)?;
        let mut steps = Vec::new();
        for (test, count) in parts.map(|part| part.split_once('x').unwrap_or_default()) {
            let count =
                count.parse().ok().filter(|count| (1..MOST_STEPS - steps.len()).contains(count))?;
            steps.extend(std::iter::repeat_n(test.parse::<usize>().ok()?, count));
        }
        (!steps.is_empty()).then_some((Plan { steps, is_serial }, pauses_in_library))
    };
    parse().with_context(|| {
        format!(
            "{token:?} is no replay token\nhelp: paste the whole command that `--races` printed"
        )
    })
}

pub(super) fn is_for(token: &str, build: &str) -> bool {
    token.split('.').next() == Some(&check(build))
}

fn check(build: &str) -> String {
    let text = format!("{} {} {build}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    format!("{:04x}", twox_hash::XxHash3_128::oneshot(text.as_bytes()) as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_gives_its_plan_back_and_a_damaged_one_gives_none() {
        let token = write("app", &Plan::interleaved([9, 9, 4, 9]), true);
        let (plan, pauses_in_library) = read(&token).unwrap();
        assert_eq!((&plan, pauses_in_library), (&Plan::interleaved([1, 1, 0, 1]), true));
        assert!(is_for(&token, "app") && !is_for(&token, "other"));
        for bad in [
            "",
            "7c1e",
            "7c1e.i",
            "7c1e.z.0x1",
            "7c1e.i.0x0",
            "7c1e.i.0",
            "7c1e.i.0x99999999999",
            "7c1e.i.-1x1",
        ] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }
}

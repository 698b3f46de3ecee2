//! A scenario with a schedule, as the word after `--replay`: for example `7c1e.i.0x3.1x2.0x1`.
//!
//! The word has a check on what it is for, a letter for the kind of plan, and each run as a test and
//! a number of steps. Tests are numbered in the sorted order of their names. A `c` after the letter
//! says that the scenario runs in a copy of the checkout.

use anyhow::{Context, Result};

use super::binaries::Binary;
use super::plan::Plan;
use super::scenario::{Build, Condition, Scenario, TestId, Traced};
use crate::cargo::Workspace;

const MOST_STEPS: usize = 1_000_000;
/// The letter for whether a plan is serial, and whether it pauses in the library too.
const KINDS: [(&str, bool, bool); 4] =
    [("i", false, false), ("j", false, true), ("o", true, false), ("p", true, true)];
const IN_COPY: &str = "c";

/// A token that has been read.
#[derive(Debug, PartialEq)]
pub(crate) struct Token {
    check: String,
    plan: Plan,
    conditions: Vec<Condition>,
}

/// The name of the profile that `binary` was built with.
pub(crate) fn profile(workspace: &Workspace, binary: &Binary) -> String {
    let dir = workspace.profile_dir(&binary.executable);
    dir.and_then(|(_, dir)| Some(dir.file_name()?.display().to_string())).unwrap_or_default()
}

/// The token for `scenario`, whose binary was built with `profile`.
pub(crate) fn write(scenario: &Scenario, profile: &str) -> String {
    let plan = scenario.plan().cloned().unwrap_or_default();
    let is_own = |kind: &&(_, bool, bool)| {
        (kind.1, kind.2) == (plan.is_serial, scenario.has(Traced::LibraryLines))
    };
    let kind = KINDS.iter().find(is_own).map_or("", |kind| kind.0);
    let copy = if scenario.has(Build::CheckoutCopy) { IN_COPY } else { "" };
    let runs: String = plan.runs().iter().map(|run| format!(".{}x{}", run[0], run.len())).collect();
    format!("{}.{kind}{copy}{runs}", check(&scenario.tests, profile))
}

pub(crate) fn read(token: &str) -> Result<Token> {
    parse(token).with_context(|| {
        format!(
            "{token:?} is no replay token\nhelp: paste the whole command that `--races` printed"
        )
    })
}

impl Token {
    /// Its scenario, if it is for these sorted `tests` and this `profile`.
    pub(crate) fn scenario(&self, tests: &[TestId], profile: &str) -> Option<Scenario> {
        let fits = self.plan.tests().len() == tests.len()
            && self.plan.steps.iter().all(|&test| test < tests.len());
        if !fits || self.check != check(tests, profile) {
            return None;
        }
        Some(Scenario::scheduled(tests, &self.plan, self.conditions.clone()))
    }
}

fn parse(token: &str) -> Option<Token> {
    let mut parts = token.split('.');
    let (check, mut letter, mut conditions) = (parts.next()?, parts.next()?, Vec::new());
    if let Some(rest) = letter.strip_suffix(IN_COPY) {
        letter = rest;
        conditions.push(Build::CheckoutCopy.into());
    }
    let &(_, is_serial, pauses_in_library) = KINDS.iter().find(|kind| kind.0 == letter)?;
    if pauses_in_library {
        conditions.push(Traced::LibraryLines.into());
    }
    let mut steps = Vec::new();
    for part in parts {
        let (test, count) = part.split_once('x')?;
        let count =
            count.parse().ok().filter(|count| (1..MOST_STEPS - steps.len()).contains(count))?;
        steps.extend(std::iter::repeat_n(test.parse::<usize>().ok()?, count));
    }
    if steps.is_empty() {
        return None;
    }
    Some(Token { check: check.to_owned(), plan: Plan { steps, is_serial }, conditions })
}

fn check(tests: &[TestId], profile: &str) -> String {
    let names: Vec<_> = tests.iter().map(TestId::label).collect();
    let (version, arch) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let text = format!("{version} {arch} {} {profile} {}", tests[0].binary, names.join(" "));
    format!("{:04x}", twox_hash::XxHash3_128::oneshot(text.as_bytes()) as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_gives_its_scenario_back_and_a_damaged_one_gives_none() {
        let tests = ["a", "b"].map(|name| TestId::whole("app").sibling(name));
        for conditions in [vec![], vec![Build::CheckoutCopy.into(), Traced::LibraryLines.into()]] {
            let scenario =
                Scenario::scheduled(&tests, &Plan::interleaved([1, 1, 0, 1]), conditions);
            let token = read(&write(&scenario, "debug")).unwrap();
            assert_eq!(token.scenario(&tests, "debug"), Some(scenario));
            assert_eq!(
                (token.scenario(&tests, "release"), token.scenario(&tests[..1], "debug")),
                (None, None)
            );
        }
        for bad in [
            "",
            "7c1e",
            "7c1e.i",
            "7c1e.c.0x1",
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

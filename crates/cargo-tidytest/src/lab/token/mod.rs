//! A scenario as the word after `--replay`: for example `7c1e.i.0x3.1x2.0x1`.
//!
//! The word has a check on what it is for, a letter for its kind, and the parts of that kind. A `c`
//! after the letter says that the scenario runs in a copy of the checkout.

mod schedule;
mod steering;

use anyhow::{Context, Result};

pub(crate) use self::steering::fingerprint;
use super::binaries::Binary;
use super::plan::Plan;
use super::scenario::{Build, Condition, Scenario, TestId, Traced};
use crate::cargo::Workspace;

const IN_COPY: &str = "c";

/// A token that has been read.
#[derive(Debug, PartialEq)]
pub(crate) struct Token {
    check: String,
    plan: Option<Plan>,
    conditions: Vec<Condition>,
    /// The [`fingerprint`] of the line at which a thread is held. It outlasts a new build.
    pub(crate) held_line: u16,
}

/// The name of the profile that `binary` was built with.
pub(crate) fn profile(workspace: &Workspace, binary: &Binary) -> String {
    let dir = workspace.profile_dir(&binary.executable);
    dir.and_then(|(_, dir)| Some(dir.file_name()?.display().to_string())).unwrap_or_default()
}

/// The token for `scenario`, whose binary was built with `profile`. `held_line` is the text of the
/// line at which it holds a thread, if it does.
pub(crate) fn write(scenario: &Scenario, profile: &str, held_line: &str) -> String {
    let (letter, parts) = match scenario.seed() {
        Some(seed) => (steering::LETTER, steering::write(scenario, seed, held_line)),
        None => schedule::write(scenario),
    };
    let copy = if scenario.has(Build::CheckoutCopy) { IN_COPY } else { "" };
    format!("{}.{letter}{copy}.{}", check(&scenario.tests, profile), parts.join("."))
}

pub(crate) fn read(token: &str) -> Result<Token> {
    parse(token).with_context(|| {
        format!(
            "{token:?} is no replay token\nhelp: paste the whole command that the search printed"
        )
    })
}

impl Token {
    /// Its scenario, if it is for these sorted `tests` and this `profile`.
    pub(crate) fn scenario(&self, tests: &[TestId], profile: &str) -> Option<Scenario> {
        let fits = |plan: &Plan| {
            plan.tests().len() == tests.len() && plan.steps.iter().all(|&test| test < tests.len())
        };
        if !self.plan.as_ref().map_or(tests.len() == 1, fits) || self.check != check(tests, profile)
        {
            return None;
        }
        let mut conditions = self.conditions.clone();
        for condition in &mut conditions {
            if let Condition::Traced(Traced::Hold(test, _)) = condition {
                *test = tests[0].label().into();
            }
        }
        Some(match &self.plan {
            Some(plan) => Scenario::scheduled(tests, plan, conditions),
            None => Scenario::new(tests.to_vec(), conditions),
        })
    }
}

fn parse(token: &str) -> Option<Token> {
    let all: Vec<_> = token.split('.').collect();
    let [check, kind, parts @ ..] = &all[..] else { return None };
    let mut token =
        Token { check: (*check).to_owned(), plan: None, conditions: Vec::new(), held_line: 0 };
    let letter = kind.strip_suffix(IN_COPY).unwrap_or(kind);
    if letter != *kind {
        token.conditions.push(Build::CheckoutCopy.into());
    }
    match letter {
        steering::LETTER => steering::read(parts, &mut token)?,
        _ => schedule::read(letter, parts, &mut token)?,
    }
    Some(token)
}

fn check(tests: &[TestId], profile: &str) -> String {
    let names: Vec<_> = tests.iter().map(TestId::label).collect();
    let (version, arch) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let text = format!("{version} {arch} {} {profile} {}", tests[0].binary, names.join(" "));
    format!("{:04x}", fingerprint(&text))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tidytest_trace::{Hold, ListingOrder, Moment, Point};

    use super::*;

    #[test]
    fn a_token_gives_its_scenario_back() {
        let tests = ["a", "b"].map(|name| TestId::whole("app").sibling(name));
        let scheduled =
            |conditions| Scenario::scheduled(&tests, &Plan::interleaved([1, 1, 0, 1]), conditions);
        let steered = |suspect: Traced| {
            Scenario::new([tests[0].clone()], vec![Traced::Steered(7).into(), suspect.into()])
        };
        let hold = |thread: &[u32], start_within| {
            let point = Point { thread: thread.to_vec(), moment: Moment::WakeUp, place: 0xfe01 };
            Traced::Hold(
                "a".into(),
                Hold { point, length: Duration::from_millis(250), start_within },
            )
        };
        for scenario in [
            scheduled(vec![]),
            scheduled(vec![Build::CheckoutCopy.into(), Traced::LibraryLines.into()]),
            scheduled(vec![Traced::LibraryLines.into(), Traced::WorkerPauses.into()]),
            steered(Traced::OtherSeed(u64::MAX, None)),
            steered(Traced::Listing(ListingOrder::Reversed)),
            steered(Traced::Listing(ListingOrder::Shuffled(3))),
            steered(hold(&[], None)),
            steered(hold(&[0, 12], Some(Duration::from_millis(990)..Duration::from_millis(1010)))),
        ] {
            let token = read(&write(&scenario, "debug", "")).unwrap();
            assert_eq!(token.scenario(&scenario.tests, "debug").as_ref(), Some(&scenario));
            assert_eq!(token.scenario(&scenario.tests, "release"), None);
            assert_eq!(token.scenario(&scenario.tests[1..], "debug"), None);
        }
    }

    #[test]
    fn a_damaged_token_is_refused() {
        let bad = "7c1e 7c1e.i 7c1e.c.0x1 7c1e.z.0x1 7c1e.i.0x0 7c1e.i.0 7c1e.i.0x99999999999 \
            7c1e.i.-1x1 7c1e.s 7c1e.s.0 7c1e.s.0.o 7c1e.s.0.l.9 7c1e.s.0.h.250.0.99.0.0 \
            7c1e.s.0.h.999999999999.0.0.0.0 7c1e.s.0.h.250.0.0.0.0.5000.6000 ";
        for token in bad.split(' ') {
            assert!(read(token).is_err(), "{token}");
        }
    }
}

//! The lint `features`: Debian builds a library's tests with no default features, and with each feature alone.

use std::collections::BTreeMap;

use anyhow::Result;
use treeguard::text::{counted, listed};

use super::explain::{Explainer, summary};
use super::reasons::Reason;
use super::{Subject, build};
use crate::cargo::errors;
use crate::evidence::{Replay, Searched};
use crate::lab::{Condition, Experiments, Harness, Purpose, TestId};
use crate::levels::Lint;

/// The most sets that are tried for one package, since each costs a `cargo check`.
const MOST_SETS: usize = 32;
const MOST_NAMES: usize = 3;

/// Checks the tests of `subject` with each set of features, and gives the number that were tried.
pub(super) fn check(
    subject: Subject<'_, '_>,
    conditions: &[Condition],
    searched: &mut Searched,
) -> Result<usize> {
    let Subject { lab, package, unit, .. } = subject;
    let workspace = &lab.cargo().workspace;
    let member = &workspace.packages[package.units[unit].members[0]];
    let has_compiled_tests = lab.binaries().iter().any(|binary| {
        binary.harness != Harness::Rustdoc
            && package.unit_of(workspace, &binary.id) == Some(unit)
            && package.ships_binary(workspace, &binary.id)
    });
    if !package.is_crate(workspace, unit)
        || !has_compiled_tests
        || lab.project().settings.levels.is_allowed(Lint::Features)
    {
        return Ok(0);
    }
    let mut sets = Vec::new();
    if member.features.get("default").is_some_and(|default| !default.is_empty()) {
        sets.push("");
    }
    sets.extend(member.features.keys().map(String::as_str).filter(|name| *name != "default"));
    let mut untried = sets.split_off(sets.len().min(MOST_SETS));

    // Several sets may lack one thing, which is reported once.
    let (mut tried, mut failed, mut unshipped) = (0, Vec::new(), BTreeMap::new());
    for set in sets {
        let scenario =
            build::scenario(subject, conditions).with(Condition::Features(set.to_owned()));
        let outcome = lab.run(&scenario, Purpose::Check)?;
        match outcome.messages.values().next() {
            None => {}
            Some(errors)
                if errors::failed_package(errors) != Some(&member.name)
                    || errors::is_refusal(errors) =>
            {
                untried.push(set);
                continue;
            }
            Some(errors) => {
                let causes = build::explain_unshipped(subject, &scenario, &outcome)?;
                if causes.is_empty() {
                    failed.push((set, summary(errors)));
                }
                unshipped.extend(causes.into_iter().map(|one| (one.subject.clone(), one)));
            }
        }
        tried += 1;
        // Most features alone would fail for the same reason.
        if set.is_empty() && !failed.is_empty() {
            break;
        }
    }
    searched.warnings.extend(unshipped.into_values());
    if !untried.is_empty() {
        let names = untried.iter().map(|set| if set.is_empty() { "none" } else { set });
        searched.notes.push(format!(
            "did not judge {} of {}, which it refuses, cannot be built here, or lie past the limit of {MOST_SETS}: {}",
            counted(untried.len(), "feature set", "feature sets"),
            member.name,
            listed(names, MOST_NAMES)
        ));
    }
    // Plain Cargo shows the failure only if the checkout has no more dependencies than the package.
    let is_as_in_checkout = package.dropped_dependencies(workspace, unit).is_empty()
        && package.patched_names().is_empty();
    for (set, caption) in failed {
        let replay = match is_as_in_checkout {
            true => Replay::Check { member: member.name.to_string(), features: set.to_owned() },
            false => Replay::WholeSearch,
        };
        let rows = vec![(TestId::whole(&member.name).origin(), caption)];
        let warning = Explainer::new(subject, &[]).warning(
            &Reason::features(set, replay),
            None,
            "fail to build",
            rows,
        );
        searched.warnings.push(warning);
    }
    Ok(tried)
}

//! What keeps the tests of a package from being built.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::Subject;
use super::conditions::{confirmed, without};
use super::explain::{Explainer, summary};
use super::reasons::Reason;
use crate::cargo::errors;
use crate::evidence::{Searched, Warning};
use crate::lab::{
    Build, Condition, Experiments, Narrowed, Outcome, Purpose, Scenario, TestId, first_lines,
    narrow,
};

/// The scenario that builds the tests of `subject`, under those of `conditions` that bear on a build.
pub(super) fn scenario(subject: Subject<'_, '_>, conditions: &[Condition]) -> Scenario {
    let member = subject.package.units[subject.unit].members[0];
    let build = TestId::build(&subject.lab.cargo().workspace.packages[member].name);
    let own = conditions.iter().filter(|condition| matches!(condition, Condition::Build(_)));
    Scenario::new([build], own.cloned().collect())
}

/// Reports each of `conditions` under which the tests cannot be built, and takes it from those.
///
/// If no condition is to blame, it gives the builds that fail: with the conditions, and with none.
pub(super) fn lift_what_breaks_it(
    subject: Subject<'_, '_>,
    conditions: &mut Vec<Condition>,
    searched: &mut Searched,
) -> Result<Vec<Outcome>> {
    let lab = subject.lab;
    loop {
        let scenario = scenario(subject, conditions);
        let outcome = lab.run(&scenario, Purpose::Check)?;
        let Some(errors) = outcome.messages.values().next() else { return Ok(Vec::new()) };
        ensure!(
            !errors::lacks_download(errors),
            "the package needs a dependency that Cargo could not fetch:\n{}",
            first_lines(errors)
        );
        // Each other set of conditions costs a build, so the likeliest cause is tried first.
        if let Some(files) = files_if_they_are_the_cause(subject, &scenario, &outcome)? {
            searched.warnings.extend(warnings(
                subject,
                Reason::of(subject, std::slice::from_ref(&files)),
                &outcome,
            ));
            conditions.retain(|condition| *condition != files);
            continue;
        }
        let Narrowed::Cause(cause) = narrow(lab, &scenario.tests[0], &scenario, &[])? else {
            return Ok(vec![outcome, lab.run(&scenario.with_suspects(&[]), Purpose::Check)?]);
        };
        let suspects = cause.scenario.suspects();
        if !confirmed(lab, &cause.scenario.conditions, scenario.tests)?.is_empty() {
            searched.warnings.extend(warnings(
                subject,
                Reason::of(subject, &suspects),
                &cause.outcome,
            ));
        }
        conditions.retain(|condition| *condition != suspects[0]);
    }
}

/// The lack of the unshipped files, if the build that failed looked for one, and passes with them.
fn files_if_they_are_the_cause(
    subject: Subject<'_, '_>,
    scenario: &Scenario,
    outcome: &Outcome,
) -> Result<Option<Condition>> {
    if outcome.accesses.is_empty() { Ok(None) } else { files_if_they_mend(subject, scenario) }
}

/// The lack of the unshipped files, if the build of `scenario` passes with them.
fn files_if_they_mend(subject: Subject<'_, '_>, scenario: &Scenario) -> Result<Option<Condition>> {
    let files = Condition::from(Build::NoUnshippedFiles);
    if !scenario.has(files.clone()) {
        return Ok(None);
    }
    let rest = scenario.with_suspects(&without(&scenario.suspects(), &files));
    Ok(if subject.lab.run(&rest, Purpose::Check)?.is_unbuilt { None } else { Some(files) })
}

/// The warnings for a feature set that failed for lack of a file or a dependency which the package leaves out.
pub(super) fn explain_unshipped(
    subject: Subject<'_, '_>,
    scenario: &Scenario,
    outcome: &Outcome,
) -> Result<Vec<Warning>> {
    let mut all = for_dropped_dependencies(subject, outcome);
    if outcome.messages.values().any(|errors| errors::unread_files(errors).next().is_some())
        && let Some(files) = files_if_they_mend(subject, scenario)?
    {
        all.extend(warnings(subject, Reason::of(subject, &[files]), outcome));
    }
    Ok(all)
}

/// A warning for each dropped dependency that the errors of `outcome` name.
fn for_dropped_dependencies(subject: Subject<'_, '_>, outcome: &Outcome) -> Vec<Warning> {
    let Some(errors) = outcome.messages.values().next() else { return Vec::new() };
    let dropped =
        subject.package.dropped_dependencies(&subject.lab.cargo().workspace, subject.unit);
    let lacked = dropped.iter().filter(|name| errors::lacks_crate(errors, name));
    lacked.flat_map(|name| warnings(subject, Reason::dependency(subject, name), outcome)).collect()
}

/// The warnings for builds that no condition explains: for each file and each dropped dependency that
/// their errors name, or else for the first error.
pub(super) fn explain<'o>(
    subject: Subject<'_, '_>,
    failed: impl Iterator<Item = &'o Outcome>,
) -> Vec<Warning> {
    let failed = Vec::from_iter(failed);
    let mut found = BTreeMap::new();
    for outcome in &failed {
        let Some(errors) = outcome.messages.values().next() else { continue };
        let mut all = Vec::new();
        if errors::unread_files(errors).next().is_some() && !outcome.accesses.is_empty() {
            let reason = Reason::of(subject, &[Build::NoUnshippedFiles.into()]);
            all.extend(warnings(subject, reason, outcome));
        }
        all.extend(for_dropped_dependencies(subject, outcome));
        for warning in all {
            found.entry(warning.subject.clone()).or_insert(warning);
        }
    }
    if found.is_empty() {
        return warnings(subject, Reason::packaged(), failed[0]);
    }
    found.into_values().collect()
}

/// The warnings for a build that has this `outcome` for this `reason`: one for each thing that it lacked.
fn warnings(subject: Subject<'_, '_>, reason: Reason, outcome: &Outcome) -> Vec<Warning> {
    let Some((test, errors)) = outcome.messages.iter().next() else { return Vec::new() };
    // A sibling's build script may be what failed.
    let member = errors::failed_package(errors)
        .filter(|name| subject.lab.cargo().workspace.member_of(name).is_some());
    let origin =
        TestId::whole(member.or(test.binary.split("::").next()).unwrap_or_default()).origin();
    let (explainer, reason) = (Explainer::new(subject, &[]), reason.for_whole_run());
    let mut lacked = BTreeMap::new();
    for access in &outcome.accesses {
        if let Some((condition, name, detail)) = explainer.read(&access.target)
            && reason.condition == Some(condition)
        {
            lacked.entry(Some(name)).or_insert(detail);
        }
    }
    if lacked.is_empty() {
        lacked.insert(None, summary(errors));
    }
    let warning = |(name, caption)| {
        explainer.warning(&reason, name, "fail to build", vec![(origin.clone(), caption)])
    };
    lacked.into_iter().map(warning).collect()
}

//! What a verdict says besides its findings and warnings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use tidytest_trace::Effect;
use treeguard::text::listed;
use treeguard::{Allowlist, Finding, ToolOutput, text};

use super::disposition::Disposition;
use crate::evidence::{Observed, Run, Untraced};
use crate::levels::Levels;
use crate::paths::Area;

const MOST_NAMES: usize = 5;
const MOST_UNGUARDED: usize = 10;

/// A test may have failed for want of a credential.
pub(super) fn on_credentials(run: &Run) -> Option<String> {
    let names = run.cleared_credentials.join(", ");
    if !run.status.passed() && !run.was_interrupted && !names.is_empty() {
        Some(format!(
            "these credentials were kept from the tests: {names}; if a test needs one, add it to `keep-env`"
        ))
    } else {
        None
    }
}

pub(super) fn on_changes(
    run: &Run,
    changes: &[(&Observed, Disposition)],
    names_tests: bool,
) -> Vec<String> {
    let with = |wanted: Disposition| {
        changes
            .iter()
            .filter(move |(_, disposition)| *disposition == wanted)
            .map(|(change, _)| *change)
    };
    let snapshots = || {
        changes
            .iter()
            .filter(|(_, disposition)| disposition.is_snapshot())
            .map(|(change, _)| *change)
    };
    let names = |changes: &mut dyn Iterator<Item = &Observed>| {
        Some(listed(changes.map(|change| change.finding.path_text()), MOST_NAMES))
            .filter(|names| !names.is_empty())
    };
    let mut notes = Vec::from_iter(ToolOutput::note(snapshots().map(|change| &change.finding)));
    if let Some(names) = names(&mut with(Disposition::NotByTests)) {
        notes.push(format!("changed during the run, but not by the tests: {names}"));
    }
    if run.is_traced()
        && let Some(way) = run.unseen_way()
        && let Some(names) =
            names(&mut with(Disposition::Finding).filter(|change| change.traced().next().is_none()))
    {
        notes.push(format!("no traced call changed {names}, but the tests could have: {way}"));
    }
    if let Some(names) =
        names(&mut with(Disposition::Finding).filter(|change| change.is_from_earlier_run))
    {
        notes.push(format!("an earlier run left {names}, which its test found in place; if that test is fixed, run `cargo tidytest --undo`"));
    }
    let mut unsaved: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for change in with(Disposition::Finding).chain(with(Disposition::Baselined)).chain(snapshots())
    {
        change
            .unsaved
            .iter()
            .for_each(|reason| unsaved.entry(reason).or_default().push(change.finding.path_text()));
    }
    for (reason, paths) in unsaved {
        notes.push(format!(
            "`--undo` cannot put back {}: the original was not saved, since {reason}",
            listed(paths, MOST_NAMES)
        ));
    }
    notes.extend(on_old_temp_paths(run));
    let is_unnamed =
        |change: &Observed| change.origins().iter().all(|origin| origin.test.is_none());
    if run.untraced().next().is_some()
        && run.scope.is_cargo
        && names_tests
        && with(Disposition::Finding).any(is_unnamed)
    {
        let option = if run.has_tracer { "" } else { " --no-trace" };
        notes.push(format!("untraced, a test is named only if it ran alone, as under `cargo tidytest{option} nextest run -j1`"));
    }
    notes
}

/// The paths in a shared temp directory that a test would have made, had they not been there.
fn on_old_temp_paths(run: &Run) -> Option<String> {
    let is_hidden = |path: &Path| {
        let touches = run.trace.touches(path);
        run.areas.of(path) == Area::SharedTemp
            && !run.areas.leads_to_any(path)
            && touches.iter().any(|touch| touch.effect == Effect::Taken)
            && touches.iter().all(|touch| touch.effect != Effect::Done)
            && run.changes.iter().all(|change| {
                !path.starts_with(&change.finding.absolute) || change.finding.pid.is_some()
            })
    };
    let paths = listed(
        run.trace.paths.keys().map(Path::new).filter(|path| is_hidden(path)).map(text::path),
        MOST_NAMES,
    );
    if paths.is_empty() {
        return None;
    }
    Some(format!("the tests would leave {paths} on a new machine; here it was there already"))
}

/// What ran untraced without being asked to, and what tracing denied or could not protect.
pub(super) fn on_tracing(run: &Run) -> Vec<String> {
    let mut untraced: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut denied: BTreeMap<Option<&str>, (BTreeSet<&str>, bool)> = BTreeMap::new();
    for launch in run.launches.values().filter(|launch| launch.runs_tests) {
        if let Some(Untraced::Because(reason)) = &launch.untraced {
            untraced
                .entry(reason)
                .or_default()
                .insert(launch.binary.as_deref().unwrap_or("the command"));
        }
        for what in &launch.denied {
            let (all, has_failed) = denied.entry(launch.binary.as_deref()).or_default();
            all.insert(what);
            *has_failed |= !launch.passed;
        }
    }
    let mut notes: Vec<_> = untraced
        .into_iter()
        .map(|(reason, binaries)| format!("{} ran untraced: {reason}", listed(binaries, 1)))
        .collect();
    if run.launches.is_empty() && run.scope.runs_no_test {
        notes.push("no test binary ran, so nothing was checked".to_owned());
    }
    for (binary, (what, has_failed)) in denied {
        let remedy = match binary {
            Some(id) => format!("add `untraced = [{id:?}]` to [package.metadata.tidytest]"),
            None => "pass `--no-trace`".to_owned(),
        };
        let (name, what) = (binary.unwrap_or("the command"), listed(what, MOST_NAMES));
        let outcome = if has_failed {
            "failed, and this may be why"
        } else {
            "passed, but may have skipped something"
        };
        notes.push(format!(
            "{name} {outcome}: tracing denies it {what}; to run it untraced, {remedy}"
        ));
    }
    for spot in run.trace.blind_spots.iter().filter(|spot| spot.lifts_protection()) {
        notes.push(format!("{spot}, so what it changed outside the project was neither refused nor reported, and cannot be undone"));
    }
    notes
}

/// The `allow` entries that a whole passing run did not need. `used` has what the lints needed.
pub(super) fn on_unused_rules(
    run: &Run,
    allowlist: &Allowlist,
    passing_globs: &[String],
    mut used: Vec<Finding>,
) -> Option<String> {
    if !run.status.passed() || !run.scope.is_whole || !run.is_traced() {
        return None;
    }
    used.extend(
        run.launches
            .values()
            .flat_map(|launch| &launch.survivors)
            .map(|(command, pid)| Finding::process(command, *pid)),
    );
    let used = || used.iter().chain(run.changes.iter().map(|change| &change.finding));
    let lasting = allowlist
        .rules()
        .iter()
        .filter(|rule| !passing_globs.iter().any(|glob| glob == rule.text()));
    let stale: Vec<_> = lasting
        .filter(|rule| !used().any(|finding| rule.allows(finding)))
        .map(|rule| format!("`{}`", rule.text()))
        .collect();
    if stale.is_empty() {
        return None;
    }
    Some(format!("stale `allow`, which matched nothing in this whole run: {}", stale.join(", ")))
}

/// Why the run proves nothing: tests ran without the guards, none ran, or a denied lint could not fire.
pub(super) fn errors(run: &Run, levels: &Levels) -> Vec<String> {
    let mut errors = Vec::new();
    if !run.unguarded.is_empty() {
        let tests = listed(
            run.unguarded.iter().map(|(binary, test)| format!("{binary} {test}")),
            MOST_UNGUARDED,
        );
        errors.push(format!(
            "these tests ran without the guards, in your real home:\n  {tests}\n\
             help: a wrapper script needs `target-runner = \"around-wrapper\"`"
        ));
    } else if run.launches.is_empty() && run.status.passed() && !run.scope.runs_no_test {
        errors.push(
            "no test binary ran under the guards, so nothing was checked\n\
             help: either no target matched, or something displaced the target runner"
                .to_owned(),
        );
    }
    if let (Some(lints), Some(launch)) =
        (levels.denied_by_trace(), run.untraced().min_by_key(|launch| launch.started))
    {
        let reason = match &launch.untraced {
            Some(Untraced::Because(reason)) => reason,
            _ => "the `untraced` setting names it",
        };
        errors.push(format!(
            "{lints} cannot be checked, since {} ran untraced: {reason}",
            launch.name()
        ));
    }
    errors
}

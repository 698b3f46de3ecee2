//! Gives each site of the trace its binary and its test, and its lines if a report may show it.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use tidytest_trace::{Action, Caller, Effect, History, Site, Trace, Tracer};

use super::changes::Found;
use crate::cargo::binaries::Binaries;
use crate::cargo::{Args, Workspace};
use crate::evidence::{Origin, Run, TestKind};
use crate::libtest;
use crate::locate::{Locator, locate};
use crate::paths::Area;
use crate::project::Project;

/// Fills in the origins of `run`, and the tests of each binary.
pub(super) fn add(
    run: &mut Run,
    project: &Project,
    tracer: Option<&mut Tracer>,
    changes: &[Found],
    has_baseline: bool,
) -> Result<()> {
    let wanted = sites_to_locate(run, changes, has_baseline);
    // Under `exec`, cargo is asked only when a name is needed.
    let needs_names = !run.trace.harnesses.is_empty() && (has_baseline || !wanted.is_empty());
    let binaries = match project.cargo() {
        Some(cargo) => cargo.workspace.binaries.clone(),
        None if needs_names => Workspace::find(&Args::parse(Vec::new()))
            .map(|found| found.binaries)
            .unwrap_or_default(),
        None => Binaries::default(),
    };
    let by_launch = |launch| run.launches.get(&launch)?.binary.clone();
    let harness_ids: Vec<_> = (run.trace.harnesses.iter())
        .map(|harness| {
            by_launch(harness.launch).or_else(|| {
                Some(binaries.find(harness.program.as_ref(), harness.package.as_deref())?.id())
            })
        })
        .collect();
    let name = |caller: &Caller| {
        let binary =
            by_launch(caller.launch).or_else(|| harness_ids[caller.harness? as usize].clone());
        Origin { launch: caller.launch, binary, test: caller.test.clone(), ..Origin::default() }
    };
    let mut origins: Vec<_> = run.trace.callers.iter().map(name).collect();

    if let Some(tracer) = tracer
        && !wanted.is_empty()
    {
        let call_sites = tracer.call_sites(&wanted)?;
        let mut locator = Locator::new(project, &run.areas, &binaries);
        let frames: Vec<_> =
            call_sites.frames.into_iter().map(|frame| Rc::new(locator.frame(frame))).collect();
        for (site, call_site) in wanted.iter().zip(call_sites.sites) {
            let harness =
                run.trace.caller(*site).harness.map(|index| &run.trace.harnesses[index as usize]);
            let origin = &mut origins[site.0 as usize];
            origin.kind = origin
                .binary
                .as_ref()
                .and_then(|id| Some(binaries.with_id(id)?.test_kind()))
                .unwrap_or_default();
            locate(
                origin,
                call_site,
                &frames,
                &mut locator,
                harness.map(|harness| harness.program.as_ref()),
            );
        }
    }
    run.origins = origins.into_iter().map(Rc::new).collect();
    add_tests(run, harness_ids, &binaries);
    Ok(())
}

fn add_tests(run: &mut Run, harness_ids: Vec<Option<String>>, binaries: &Binaries) {
    for (harness, binary) in run.trace.harnesses.iter().zip(harness_ids) {
        let is_rustdoc = binary
            .as_ref()
            .and_then(|id| binaries.with_id(id))
            .is_some_and(|binary| binary.test_kind() == TestKind::Doctest);
        let results = run.tests.entry(binary).or_default();
        results.started.extend(
            harness.tests.iter().filter(|name| !is_rustdoc || libtest::is_doctest(name)).cloned(),
        );
        results.times.extend(harness.times.clone());
        results.has_own_harness |= !harness.is_libtest;
        results.failed.extend(libtest::read(&harness.summary, libtest::Printer::Binary).failed);
    }
    for launch in run.launches.values().filter(|launch| launch.group.is_some()) {
        let results = run.tests.entry(launch.binary.clone()).or_default();
        results.started.extend(launch.test.clone());
        results.times.extend(launch.test.clone().zip(Some(launch.took())));
        if !launch.passed {
            results.failed.extend(launch.test.clone());
        }
    }
}

/// The sites that a finding, a lint or the baseline may show. Reading debug information is the
/// slowest step after the tests, so a clean run must need none.
fn sites_to_locate(run: &Run, changes: &[Found], has_baseline: bool) -> Vec<Site> {
    let trace = &run.trace;
    let mut sites: BTreeSet<_> = changes
        .iter()
        .flat_map(|found| found.authors.iter().chain(&found.content_authors))
        .copied()
        .collect();
    let mut contested = HashSet::new();
    for (path, history) in trace.paths.iter().map(|(path, history)| (Path::new(path), history)) {
        let area = run.areas.of(path);
        let is_destroyed = || {
            history.touches.iter().any(|touch| {
                matches!(
                    touch.action,
                    Action::Truncate | Action::Remove | Action::MoveAway | Action::MoveHere
                )
            })
        };
        let is_contested =
            (has_baseline || is_destroyed()) && has_several_tests(trace, path, history);
        if is_contested && history.is_dir {
            contested.insert(path);
        }
        if is_contested
            || !contested.is_empty() && path.ancestors().any(|dir| contested.contains(dir))
        {
            sites.extend(history.touches.iter().map(|touch| touch.site));
        } else if area == Area::Home || !area.is_private() {
            let may_show =
                |effect| has_baseline || effect != Effect::Taken || area == Area::SharedTemp;
            sites.extend(
                history
                    .touches
                    .iter()
                    .filter(|touch| may_show(touch.effect))
                    .map(|touch| touch.site),
            );
        }
    }
    sites.extend(trace.bindings.values().flatten().map(|touch| touch.site));
    sites.extend(
        trace
            .connections
            .values()
            .chain(trace.programs.values())
            .chain(trace.refused_servers.values())
            .chain(trace.refused.values())
            .flatten(),
    );
    sites.into_iter().collect()
}

/// Whether two tests touched `path`, or what it held.
fn has_several_tests(trace: &Trace, path: &Path, history: &History) -> bool {
    let inside =
        if history.is_dir { Some(tidytest_trace::inside(&trace.paths, path)) } else { None };
    let held = inside.into_iter().flatten();
    let touches = history.touches.iter().chain(held.flat_map(|(_, history)| &history.touches));
    let mut tests =
        touches.map(|touch| trace.caller(touch.site)).map(|caller| (caller.launch, &caller.test));
    tests.next().is_some_and(|first| tests.any(|other| other != first))
}

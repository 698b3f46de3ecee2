//! The ways in which a packager's build differs from its author's.

use std::path::PathBuf;

use anyhow::Result;

use super::Subject;
use crate::lab::{
    Binary, Build, Condition, Lab, Process, Purpose, Scenario, TestId, Traced, run_all,
};
use crate::sys;

const UMASK: u32 = 0o077;
/// The words with which code asks whether it is root.
const ASKS_FOR_USER: [&str; 5] = ["getuid", "geteuid", "is_root", "_uid()", "Uid::"];

/// The conditions that make a difference to the project, and can be brought about.
///
/// Those on the build come last. Bisection tries the start of the list, and each other set of them
/// costs a build.
pub(super) fn all(subject: Subject<'_, '_>) -> Vec<Condition> {
    let Subject { lab, run, package, unit, mentions } = subject;
    let mut all = Vec::new();
    if run.has_tracer {
        all.extend([Traced::ReadOnlySources, Traced::Offline].map(Condition::from));
    }
    let variables = package.variables(lab.project(), unit).into_iter();
    all.extend(variables.map(|(name, value)| Condition::from(Process::Variable(name, value))));
    let keeps_home = lab.cargo().env.contains_key("HOME")
        || lab
            .project()
            .settings
            .sandbox
            .keep_env
            .iter()
            .any(|kept| fast_glob::glob_match(kept, "HOME"));
    // nextest gives no test a terminal.
    let has_terminal = sys::terminals().contains(&true) && lab.cargo().nextest.is_none();
    let processes = [
        (Process::Umask(UMASK), cfg!(unix)),
        (Process::NoHome, cfg!(unix) && !keeps_home),
        (Process::NoPrivilege, sys::has_privileges() && !would_stay_root(subject.lab)),
        (Process::NoTerminal, has_terminal),
        (Process::OneCpu, sys::can_use_one_cpu()),
    ];
    all.extend(processes.into_iter().filter(|one| one.1).map(|one| Condition::from(one.0)));

    // These are the same for every unit, so that all share one copy.
    let any_unit = |differs: &dyn Fn(usize) -> bool| (0..package.units.len()).any(differs);
    let builds = [
        (Build::PackageCopy, true),
        (Build::NoUnshippedFiles, true),
        (Build::NoLinks, any_unit(&|unit| package.links(unit).next().is_some())),
        (Build::NoPatches, !package.patched_names().is_empty()),
        (Build::NoCargoConfig, any_unit(&|unit| !package.unshipped_configs(unit).is_empty())),
        (Build::NoRepository, package.has_repository),
        (Build::OtherTargetDir, true),
        // Only the real flag changes the name, but it builds every dependency again.
        (if mentions.name { Build::RealRelease } else { Build::Release }, true),
        (Build::Variables, true),
    ];
    all.extend(builds.into_iter().filter(|one| one.1).map(|one| Condition::from(one.0)));
    all
}

/// Whether tests with no capabilities would still find that they are root, and so try what no packager's would.
pub(super) fn would_stay_root(lab: &Lab<'_>) -> bool {
    let asks = |file: PathBuf| {
        let text =
            std::fs::read_to_string(lab.cargo().workspace.root.join(file)).unwrap_or_default();
        ASKS_FOR_USER.iter().any(|word| text.contains(word))
    };
    sys::has_privileges()
        && !sys::can_become_nobody()
        && lab.binaries().iter().flat_map(Binary::sources).any(asks)
}

/// Those of `tests`, which fail under `conditions`, that fail too under the second form of each that has one.
///
/// Two conditions only come near what a packager has. `Release` leaves the checks on in the
/// dependencies, and a test may expect all or none. Under `NoPrivilege` a test may still find that
/// it is root. Their second forms cost more or have flaws of their own, so they only confirm.
pub(super) fn confirmed(
    lab: &Lab<'_>,
    conditions: &[Condition],
    mut tests: Vec<TestId>,
) -> Result<Vec<TestId>> {
    let second_form = |condition: &Condition| match condition {
        Condition::Build(Build::Release) => Build::RealRelease.into(),
        Condition::Process(Process::NoPrivilege) if sys::can_become_nobody() => {
            Process::Nobody.into()
        }
        other => other.clone(),
    };
    let second: Vec<_> = conditions.iter().map(second_form).collect();
    if second != conditions {
        let runs = run_all(lab, Scenario::covering(&tests, &second), Purpose::Check, |_, _| true)?;
        tests.retain(|test| {
            runs.iter().any(|(_, one)| one.is_unbuilt || one.result(test).is_failure())
        });
    }
    Ok(tests)
}

/// `conditions`, but for the one that is `lifted`.
pub(super) fn without(conditions: &[Condition], lifted: &Condition) -> Vec<Condition> {
    conditions.iter().filter(|condition| *condition != lifted).cloned().collect()
}

//! The ways in which a packager's build differs from its author's.

use std::path::PathBuf;

use super::Subject;
use crate::lab::{Binary, Build, Condition, Lab, Process, Traced};
use crate::sys;

const REMOVED: [&str; 4] = ["USER", "LOGNAME", "SHELL", "TERM"];
/// The time zone is 14 hours ahead, and the date is the one that Nix gives.
const SET: [(&str, &str); 6] = [
    ("NO_COLOR", "1"),
    ("RUST_BACKTRACE", "1"),
    ("COLUMNS", "40"),
    ("TZ", "UTC-14"),
    ("LC_ALL", "C"),
    ("SOURCE_DATE_EPOCH", "315532800"),
];
const UMASK: u32 = 0o077;
/// The words with which code asks whether it is root.
const ASKS_FOR_USER: [&str; 5] = ["getuid", "geteuid", "is_root", "_uid()", "Uid::"];

/// The conditions that make a difference to the project, and can be brought about.
///
/// Those on the build come last. Bisection tries the start of the list, and each other set of them
/// costs a build.
pub(super) fn all(subject: Subject<'_, '_>) -> Vec<Condition> {
    let Subject { lab, run, package, .. } = subject;
    let mut all = Vec::new();
    if run.has_tracer {
        all.extend([Traced::ReadOnlySources, Traced::Offline].map(Condition::from));
    }
    let removed = REMOVED.map(|name| (name, None));
    for (name, value) in removed.into_iter().chain(SET.map(|(name, value)| (name, Some(value)))) {
        let differs =
            std::env::var(name).ok().as_deref() != value || lab.cargo().env.contains_key(name);
        if differs && !is_kept(subject, name) {
            all.push(Process::Variable(name, value).into());
        }
    }
    // nextest gives no test a terminal.
    let has_terminal = sys::terminals().contains(&true) && lab.cargo().nextest.is_none();
    let processes = [
        (Process::Umask(UMASK), cfg!(unix)),
        (Process::NoHome, cfg!(unix) && !is_kept(subject, "HOME")),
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
        (Build::Release, true),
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

/// `conditions`, but for the one that is `lifted`.
pub(super) fn without(conditions: &[Condition], lifted: &Condition) -> Vec<Condition> {
    conditions.iter().filter(|condition| *condition != lifted).cloned().collect()
}

/// Whether the variable `name` keeps its value: by `keep-env`, or by an `[env]` that a packager has too.
fn is_kept(Subject { lab, package, unit, .. }: Subject<'_, '_>, name: &str) -> bool {
    let is_shipped = |dir: &PathBuf| {
        package.unshipped_configs(unit).iter().all(|file| file.ancestors().nth(2) != Some(dir))
    };
    lab.project().settings.sandbox.keep_env.iter().any(|kept| fast_glob::glob_match(kept, name))
        || lab.cargo().env_dirs.get(name).is_some_and(is_shipped)
}

//! The ways in which a packager's build differs from its author's.

use crate::cargo::Cargo;
use crate::evidence::Replay;
use crate::lab::{Build, Condition, Package, Process, Traced};
use crate::levels::Lint;
use crate::project::Project;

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

/// The conditions that make a difference to the project, and can be brought about.
///
/// Those on the build come last. Bisection tries the start of the list, and each other set of them
/// costs a build.
pub(super) fn all(
    project: &Project,
    cargo: &Cargo,
    package: &Package,
    has_tracer: bool,
) -> Vec<Condition> {
    let mut all = Vec::new();
    if has_tracer {
        all.extend([Traced::ReadOnlySources, Traced::Offline].map(Condition::from));
    }
    let removed = REMOVED.map(|name| (name, None));
    for (name, value) in removed.into_iter().chain(SET.map(|(name, value)| (name, Some(value)))) {
        let is_kept =
            project.settings.sandbox.keep_env.iter().any(|kept| fast_glob::glob_match(kept, name));
        if !is_kept && !cargo.env.contains_key(name) && std::env::var(name).ok().as_deref() != value
        {
            all.push(Process::Variable(name, value).into());
        }
    }
    if cfg!(unix) {
        all.push(Process::Umask(UMASK).into());
    }
    let has_path_dependencies = cargo
        .workspace
        .packages
        .iter()
        .any(|member| !Package::path_dependencies(member).is_empty());
    let builds = [
        (Build::PackageCopy, true),
        (Build::NoUnshippedSources, !package.unshipped_sources.is_empty()),
        (Build::NoPathDependencies, has_path_dependencies),
        (Build::NoUnshippedFiles, true),
        (Build::NoRepository, package.has_repository),
        (Build::OtherTargetDir, true),
    ];
    all.extend(
        builds.into_iter().filter(|(_, differs)| *differs).map(|(build, _)| Condition::from(build)),
    );
    all
}

pub(super) fn lint(condition: &Condition) -> Lint {
    match condition {
        Condition::Build(Build::NoRepository) => Lint::GitCheckout,
        Condition::Build(Build::OtherTargetDir) => Lint::BuildLayout,
        Condition::Build(_) => Lint::UnshippedFile,
        Condition::Traced(Traced::ReadOnlySources) => Lint::TreeWrite,
        Condition::Traced(_) => Lint::Network,
        Condition::Process(_) => Lint::Environment,
    }
}

/// The simplest thing that brings `cause` about.
pub(super) fn replay(cause: &[Condition]) -> Replay {
    match cause {
        [Condition::Process(Process::Variable(name, value))] => Replay::Variable(name, *value),
        [Condition::Process(Process::Umask(mask))] => Replay::Umask(*mask),
        _ => Replay::Portable,
    }
}

/// Describes the condition, in words that follow "fails".
pub(super) fn words(condition: &Condition) -> String {
    let fixed = match condition {
        Condition::Build(Build::NoPathDependencies) => {
            "without a dev-dependency that has only a path"
        }
        Condition::Build(Build::NoRepository) => "outside the project's repository",
        Condition::Build(Build::OtherTargetDir) => "with another target directory",
        Condition::Build(_) => "without what the package leaves out",
        Condition::Traced(Traced::ReadOnlySources) => "where the sources are read-only",
        Condition::Traced(_) => "without the network and this machine's servers",
        Condition::Process(Process::Variable(name, Some(value))) => {
            return format!("with {name}={value}");
        }
        Condition::Process(Process::Variable(name, None)) => return format!("without {name}"),
        Condition::Process(Process::Umask(mask)) => return format!("with umask {mask:03o}"),
        Condition::Process(Process::OneThread) => "on one thread",
    };
    fixed.to_owned()
}

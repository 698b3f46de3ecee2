//! The words, the lint and the remedy for each reason why a test fails for a packager.

use std::path::PathBuf;

use treeguard::text::{self, listed};

use super::Subject;
use crate::evidence::Replay;
use crate::lab::{Build, Condition, Process, Traced};
use crate::levels::Lint;
use crate::paths::relative_to;

const MOST_NAMES: usize = 3;

pub(super) struct Reason {
    pub(super) lint: Lint,
    /// The words that follow "fails".
    pub(super) when: String,
    /// The first of the conditions that bring it about, if any does.
    pub(super) condition: Option<Condition>,
    /// The warning's subject, unless the trace shows a better one, and whether its headline ends with that.
    pub(super) subject: String,
    pub(super) shows_subject: bool,
    /// What to do, where the lint's own remedy does not fit.
    pub(super) remedy: Option<&'static str>,
    pub(super) replay: Replay,
}

impl Reason {
    fn new(lint: Lint, when: &str, subject: &str) -> Self {
        Self {
            lint,
            when: when.to_owned(),
            condition: None,
            subject: subject.to_owned(),
            shows_subject: false,
            remedy: None,
            replay: Replay::Portable,
        }
    }

    /// The reason that is these `conditions` together.
    pub(super) fn of(subject: Subject<'_, '_>, conditions: &[Condition]) -> Self {
        let (Subject { lab, package, unit, .. }, first) = (subject, &conditions[0]);
        let shown = |path: &PathBuf| text::path(&relative_to(&lab.project().workspace, path));
        let name = match first {
            Condition::Build(Build::NoLinks) => listed(package.links(unit).map(shown), MOST_NAMES),
            Condition::Build(Build::NoPatches) => listed(package.patched_names(), MOST_NAMES),
            Condition::Build(Build::NoCargoConfig) => {
                listed(package.unshipped_configs(unit).iter().map(shown), MOST_NAMES)
            }
            Condition::Build(Build::NoRepository) => ".git".to_owned(),
            Condition::Build(Build::OtherTargetDir) => shown(&lab.project().target_dir),
            Condition::Build(Build::Release | Build::RealRelease) => "debug-assertions".to_owned(),
            Condition::Build(Build::Variables) => "variables".to_owned(),
            Condition::Process(Process::Variable(name, _)) => (*name).to_owned(),
            Condition::Process(Process::Umask(_)) => "umask".to_owned(),
            Condition::Process(Process::NoHome) => "~".to_owned(),
            Condition::Process(Process::NoPrivilege) => "root".to_owned(),
            Condition::Process(Process::NoTerminal) => "terminal".to_owned(),
            Condition::Process(Process::OneCpu) => "cpus".to_owned(),
            _ => "unknown".to_owned(),
        };
        let when = conditions.iter().map(words).collect::<Vec<_>>().join(" and ");
        // Plain Cargo brings a variable about, unless its `[env]` has that one.
        let replay = match conditions {
            [Condition::Process(Process::Variable(name, value))]
                if !lab.cargo().env.contains_key(*name) =>
            {
                Replay::Variable(name, *value)
            }
            [Condition::Process(Process::Umask(mask))] => Replay::Umask(*mask),
            _ => Replay::Portable,
        };
        Self {
            condition: Some(first.clone()),
            shows_subject: matches!(
                first,
                Condition::Build(Build::NoLinks | Build::NoPatches | Build::NoCargoConfig)
            ),
            remedy: remedy(first),
            replay,
            ..Self::new(lint(first), &when, &name)
        }
    }

    /// The lack of the dev-dependency `name`.
    pub(super) fn dependency(subject: Subject<'_, '_>, name: &str) -> Self {
        let member = subject.package.units[subject.unit].members[0];
        // With a version, a package's dependency on itself would be a second crate of that name.
        let remedy = if *subject.lab.cargo().workspace.packages[member].name == name {
            "`exclude` these tests in Cargo.toml, or give their target `required-features`"
        } else {
            "`exclude` these tests in Cargo.toml, or give the dev-dependency the `version` of a release that is already published"
        };
        Self {
            shows_subject: true,
            remedy: Some(remedy),
            ..Self::new(Lint::UnshippedFile, "without a dev-dependency that has no version", name)
        }
    }

    /// The package itself, where nothing more is known.
    pub(super) fn packaged() -> Self {
        Self::new(Lint::Packaged, "in the package", "package")
    }

    /// A `set` of features in place of the default ones. It is one feature, or none.
    pub(super) fn features(set: &str, replay: Replay) -> Self {
        let reason = match set {
            "" => Self::new(Lint::Features, "with no default features", "--no-default-features"),
            _ => Self::new(Lint::Features, &format!("with only the feature {set}"), set),
        };
        Self { replay, ..reason }
    }

    /// The same, for a failure that a run of one test would not show again.
    pub(super) fn for_whole_run(self) -> Self {
        Self { replay: Replay::WholeSearch, ..self }
    }
}

pub(super) fn lint(condition: &Condition) -> Lint {
    match condition {
        Condition::Build(Build::NoLinks | Build::NoPatches) => Lint::Packaged,
        Condition::Build(Build::NoRepository) => Lint::GitCheckout,
        Condition::Build(Build::OtherTargetDir) => Lint::BuildLayout,
        Condition::Build(Build::Release | Build::RealRelease) => Lint::Release,
        Condition::Build(Build::Variables) => Lint::Environment,
        Condition::Build(_) => Lint::UnshippedFile,
        Condition::Traced(Traced::ReadOnlySources) => Lint::TreeWrite,
        Condition::Traced(_) => Lint::Network,
        Condition::Process(Process::NoHome) => Lint::HomeWrite,
        Condition::Process(Process::NoPrivilege) => Lint::Privilege,
        Condition::Process(Process::NoTerminal) => Lint::Terminal,
        Condition::Process(_) => Lint::Environment,
        Condition::Features(_) => Lint::Features,
    }
}

/// Describes the condition, in words that follow "fails".
fn words(condition: &Condition) -> String {
    let fixed = match condition {
        Condition::Build(Build::NoLinks) => "where the package has a copy in place of a link",
        Condition::Build(Build::NoPatches) => "without the workspace's `[patch]`",
        Condition::Build(Build::NoCargoConfig) => "without Cargo's configuration in the checkout",
        Condition::Build(Build::NoRepository) => "outside the project's repository",
        Condition::Build(Build::OtherTargetDir) => "with another target directory",
        Condition::Build(Build::Release) => "without debug assertions and overflow checks",
        Condition::Build(Build::RealRelease) => "with `--release`",
        Condition::Build(Build::Variables) => {
            "where the compiler has a packager's variables, such as no USER"
        }
        Condition::Build(_) => "without what the package leaves out",
        Condition::Traced(Traced::ReadOnlySources) => "where the sources are read-only",
        Condition::Traced(_) => "without the network and this machine's servers",
        Condition::Process(Process::Variable(name, Some(value))) => {
            return format!("with {name}={value}");
        }
        Condition::Process(Process::Variable(name, None)) => return format!("without {name}"),
        Condition::Process(Process::Umask(mask)) => return format!("with umask {mask:03o}"),
        Condition::Process(Process::NoHome) => "without a home directory",
        Condition::Process(Process::NoPrivilege | Process::Nobody) => "without root's privileges",
        Condition::Process(Process::NoTerminal) => "without a terminal",
        Condition::Process(Process::OneCpu) => "on one CPU",
        Condition::Process(Process::OneThread) => "on one thread",
        Condition::Features(_) => "with other features",
    };
    fixed.to_owned()
}

fn remedy(condition: &Condition) -> Option<&'static str> {
    Some(match condition {
        Condition::Build(Build::NoLinks) => "make the link in the test, in a `tempfile::tempdir()`",
        Condition::Build(Build::NoPatches) => {
            "publish the patched version and depend on it, or `exclude` these tests in Cargo.toml"
        }
        Condition::Build(Build::NoCargoConfig) => {
            "do without those settings, or copy them to a .cargo/config.toml that the member ships, in its own directory"
        }
        Condition::Build(Build::Variables) => {
            "read the variable with `option_env!`, and accept any value; or force it under `[env]` in a .cargo/config.toml that the package ships"
        }
        Condition::Process(Process::Umask(_)) => "set the mode of each file that the test checks",
        Condition::Process(Process::OneCpu) => {
            "pass the number of threads in, or skip the test where `available_parallelism()` is 1"
        }
        Condition::Process(Process::NoHome) => {
            "pass the directory in, and give the test a `tempfile::tempdir()`"
        }
        _ => return None,
    })
}

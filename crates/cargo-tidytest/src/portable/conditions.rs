//! The ways in which a packager's build differs from its author's.

use std::fmt;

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
pub(super) const UMASK: u32 = 0o077;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Condition {
    /// The files that the package leaves out are missing, but for those that are compiled.
    NoUnshippedFiles,
    NoUnshippedSources,
    /// The dev-dependencies that have a path and no version are gone.
    NoPathDependencies,
    NoRepository,
    OtherTargetDir,
    ReadOnly,
    Offline,
    /// A variable has this value, or is not set.
    Variable(&'static str, Option<&'static str>),
    Umask,
}

impl Condition {
    /// The conditions that can keep tests from being built, the likeliest first.
    pub(super) const OF_THE_BUILD: [Self; 4] = [
        Self::NoUnshippedSources,
        Self::NoPathDependencies,
        Self::NoUnshippedFiles,
        Self::NoRepository,
    ];

    /// The conditions that make a difference to `project`, and can be brought about.
    pub(super) fn all(project: &Project, has_tracer: bool) -> Vec<Self> {
        let mut all = Vec::from(Self::OF_THE_BUILD);
        all.push(Self::OtherTargetDir);
        all.extend([Self::ReadOnly, Self::Offline].into_iter().filter(|_| has_tracer));
        let is_the_projects = |name: &str| {
            project.cargo().is_some_and(|cargo| cargo.env.contains_key(name))
                || project
                    .settings
                    .sandbox
                    .keep_env
                    .iter()
                    .any(|kept| fast_glob::glob_match(kept, name))
        };
        let variables = REMOVED
            .map(|name| (name, None))
            .into_iter()
            .chain(SET.map(|(name, value)| (name, Some(value))));
        let differs = |&(name, value): &(&str, Option<&str>)| {
            !is_the_projects(name) && std::env::var(name).ok().as_deref() != value
        };
        all.extend(variables.filter(differs).map(|(name, value)| Self::Variable(name, value)));
        all.extend(cfg!(unix).then_some(Self::Umask));
        all
    }

    pub(super) fn lint(self) -> Lint {
        match self {
            Self::NoUnshippedFiles | Self::NoUnshippedSources | Self::NoPathDependencies => {
                Lint::UnshippedFile
            }
            Self::NoRepository => Lint::GitCheckout,
            Self::OtherTargetDir => Lint::BuildLayout,
            Self::ReadOnly => Lint::TreeWrite,
            Self::Offline => Lint::Network,
            Self::Variable(..) | Self::Umask => Lint::Environment,
        }
    }

    /// What brings it about for a shell command, if anything that short does.
    pub(super) fn shell_prefix(self) -> Option<String> {
        match self {
            Self::Variable(name, Some(value)) => Some(format!("{name}={value}")),
            Self::Variable(name, None) => Some(format!("env -u {name}")),
            Self::Umask => Some(format!("umask {UMASK:03o} &&")),
            _ => None,
        }
    }
}

/// Describes the condition, in words that follow "fails".
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoUnshippedFiles | Self::NoUnshippedSources => {
                "without what the package leaves out"
            }
            Self::NoPathDependencies => "without a dev-dependency that has only a path",
            Self::NoRepository => "outside the project's repository",
            Self::OtherTargetDir => "with another target directory",
            Self::ReadOnly => "where the sources are read-only",
            Self::Offline => "without the network and this machine's servers",
            Self::Variable(name, Some(value)) => return write!(f, "with {name}={value}"),
            Self::Variable(name, None) => return write!(f, "without {name}"),
            Self::Umask => return write!(f, "with umask {UMASK:03o}"),
        })
    }
}

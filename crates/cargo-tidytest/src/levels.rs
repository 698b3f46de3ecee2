//! The lints, and how loud each one is.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Lint {
    SharedPath,
    SharedPort,
    Network,
    HomeWrite,
    TreeWrite,
    TempDelete,
    Race,
    Order,
    BusyExecutable,
    Timing,
    Random,
    DirectoryOrder,
    UnshippedFile,
    GitCheckout,
    BuildLayout,
    Environment,
    Packaged,
    Features,
    Privilege,
    Terminal,
    Release,
    HomeRead,
    Program,
}

/// A search that runs the tests again. Its lints are checked only on request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SearchKind {
    Races,
    /// The half of `--flaky` and `--why` that looks inside one test.
    Flaky,
    Portable,
}

/// What a level can be given to: a lint, or with `None` all that warn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct LintName(Option<Lint>);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Allow,
    Warn,
    Deny,
    /// Denied, and no later setting can lower it.
    Forbid,
}

/// A value in the `lints` table, in either form that Cargo's own takes.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = r#"expected "allow", "warn", "deny" or "forbid", or a table with such a `level`"#
)]
pub(crate) enum LintSetting {
    Level(Level),
    /// Cargo's table form. Its `priority` changes nothing, since no lint is in a group.
    Table {
        level: Level,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Levels {
    set: BTreeMap<LintName, Level>,
    /// The searches that were asked for.
    pub(crate) searches: Vec<SearchKind>,
}

impl Lint {
    pub(crate) const ALL: [Self; 23] = [
        Self::SharedPath,
        Self::SharedPort,
        Self::Network,
        Self::HomeWrite,
        Self::TreeWrite,
        Self::TempDelete,
        Self::Race,
        Self::Order,
        Self::BusyExecutable,
        Self::Timing,
        Self::Random,
        Self::DirectoryOrder,
        Self::UnshippedFile,
        Self::GitCheckout,
        Self::BuildLayout,
        Self::Environment,
        Self::Packaged,
        Self::Features,
        Self::Privilege,
        Self::Terminal,
        Self::Release,
        Self::HomeRead,
        Self::Program,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::SharedPath => "shared-path",
            Self::SharedPort => "shared-port",
            Self::Network => "network",
            Self::HomeWrite => "home-write",
            Self::TreeWrite => "tree-write",
            Self::TempDelete => "temp-delete",
            Self::Race => "race",
            Self::Order => "order",
            Self::BusyExecutable => "busy-executable",
            Self::Timing => "timing",
            Self::Random => "random",
            Self::DirectoryOrder => "directory-order",
            Self::UnshippedFile => "unshipped-file",
            Self::GitCheckout => "git-checkout",
            Self::BuildLayout => "build-layout",
            Self::Environment => "environment",
            Self::Packaged => "packaged",
            Self::Features => "features",
            Self::Privilege => "privilege",
            Self::Terminal => "terminal",
            Self::Release => "release",
            Self::HomeRead => "home-read",
            Self::Program => "program",
        }
    }

    pub(crate) fn search(self) -> Option<SearchKind> {
        match self {
            Self::Race | Self::Order | Self::BusyExecutable => Some(SearchKind::Races),
            Self::Timing | Self::Random | Self::DirectoryOrder => Some(SearchKind::Flaky),
            Self::UnshippedFile
            | Self::GitCheckout
            | Self::BuildLayout
            | Self::Environment
            | Self::Packaged
            | Self::Features
            | Self::Privilege
            | Self::Terminal
            | Self::Release
            | Self::HomeRead
            | Self::Program => Some(SearchKind::Portable),
            _ => None,
        }
    }

    /// Whether it makes one test fail now and then. A search may miss such a fault.
    pub(crate) fn is_flaky(self) -> bool {
        matches!(self.search(), Some(SearchKind::Races | SearchKind::Flaky))
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|lint| lint.name() == name)
    }
}

impl SearchKind {
    /// The option that asks for it.
    pub(crate) fn option(self) -> &'static str {
        match self {
            Self::Races => "--races",
            Self::Flaky => "--flaky",
            Self::Portable => "--portable",
        }
    }
}

impl Levels {
    pub(crate) fn add_table(&mut self, table: BTreeMap<LintName, LintSetting>) {
        for (name, LintSetting::Level(level) | LintSetting::Table { level }) in table {
            self.set(name, level);
        }
    }

    pub(crate) fn set(&mut self, name: LintName, level: Level) {
        if self.set.get(&name) != Some(&Level::Forbid) {
            self.set.insert(name, level);
        }
    }

    pub(crate) fn is_allowed(&self, lint: Lint) -> bool {
        self.of(lint, false) == Level::Allow
    }

    pub(crate) fn is_denied(&self, lint: Lint) -> bool {
        self.denies(lint, false)
    }

    pub(crate) fn denies(&self, lint: Lint, is_proved: bool) -> bool {
        matches!(self.of(lint, is_proved), Level::Deny | Level::Forbid)
    }

    /// The denied lints that only a trace can check, in words.
    pub(crate) fn denied_by_trace(&self) -> Option<String> {
        let denied: Vec<_> = Lint::ALL
            .into_iter()
            .filter(|&lint| lint.search().is_none() && self.is_denied(lint))
            .map(Lint::name)
            .collect();
        let plural = if denied.len() > 1 { "s" } else { "" };
        if denied.is_empty() {
            return None;
        }
        Some(format!("the denied lint{plural} {}", denied.join(", ")))
    }

    /// The level of `lint`. As in rustc, `warnings` decides for each lint that would warn. A proved
    /// failure is denied by default, but for one with features that few users choose.
    fn of(&self, lint: Lint, is_proved: bool) -> Level {
        if lint.search().is_some_and(|search| !self.searches.contains(&search)) {
            return Level::Allow;
        }
        let default = if is_proved && lint != Lint::Features { Level::Deny } else { Level::Warn };
        match self.set.get(&LintName(Some(lint))).copied().unwrap_or(default) {
            Level::Warn => self.set.get(&LintName(None)).copied().unwrap_or(Level::Warn),
            level => level,
        }
    }
}

impl fmt::Display for Lint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for LintName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match Lint::named(&name.replace('_', "-")) {
            None if name != "warnings" => Err(format!(
                "unknown lint `{name}`, expected `warnings` or one of {}",
                Lint::ALL.map(Lint::name).join(", ")
            )),
            lint => Ok(Self(lint)),
        }
    }
}

impl TryFrom<String> for LintName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lint_has_a_heading_for_its_message_to_link_to() {
        let page =
            fs_err::read_to_string(tidytest_tests::workspace().join("docs/lints.md")).unwrap();
        let headings: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("### ")).collect();
        assert_eq!(headings, Lint::ALL.map(Lint::name));
    }
}

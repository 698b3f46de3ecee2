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
    /// Its `priority` changes nothing, since no lint is in a group.
    Table {
        level: Level,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Levels(BTreeMap<LintName, Level>);

impl Lint {
    pub(crate) const ALL: [Self; 6] = [
        Self::SharedPath,
        Self::SharedPort,
        Self::Network,
        Self::HomeWrite,
        Self::TreeWrite,
        Self::TempDelete,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::SharedPath => "shared-path",
            Self::SharedPort => "shared-port",
            Self::Network => "network",
            Self::HomeWrite => "home-write",
            Self::TreeWrite => "tree-write",
            Self::TempDelete => "temp-delete",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|lint| lint.name() == name)
    }
}

impl Levels {
    pub(crate) fn add_table(&mut self, table: BTreeMap<LintName, LintSetting>) {
        for (name, LintSetting::Level(level) | LintSetting::Table { level }) in table {
            self.set(name, level);
        }
    }

    pub(crate) fn set(&mut self, name: LintName, level: Level) {
        if self.0.get(&name) != Some(&Level::Forbid) {
            self.0.insert(name, level);
        }
    }

    pub(crate) fn is_allowed(&self, lint: Lint) -> bool {
        self.of(lint) == Level::Allow
    }

    pub(crate) fn is_denied(&self, lint: Lint) -> bool {
        matches!(self.of(lint), Level::Deny | Level::Forbid)
    }

    /// The denied lints that only a trace can check, in words.
    pub(crate) fn denied_by_trace(&self) -> Option<String> {
        let denied: Vec<_> =
            Lint::ALL.into_iter().filter(|&lint| self.is_denied(lint)).map(Lint::name).collect();
        let plural = if denied.len() > 1 { "s" } else { "" };
        (!denied.is_empty()).then(|| format!("the denied lint{plural} {}", denied.join(", ")))
    }

    /// As in rustc, `warnings` decides for each lint that would warn.
    fn of(&self, lint: Lint) -> Level {
        let level =
            |name| self.0.get(&LintName(name)).copied().filter(|&level| level != Level::Warn);
        level(Some(lint)).or(level(None)).unwrap_or(Level::Warn)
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

//! What the check found, and how it reads.

use std::fmt;
use std::path::PathBuf;

/// The outcome of a check. `{}` prints it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The broken rules; none if all hold.
    pub violations: Vec<Violation>,
    /// The shipped packages that were checked.
    pub shipped: Vec<String>,
    pub(crate) forbids_nothing: bool,
}

/// One broken rule. `{}` prints it, with its chain and the remedy.
#[derive(Debug)]
#[non_exhaustive]
pub struct Violation {
    /// The shipped package or record crate.
    pub package: String,
    /// What it must not reach.
    pub kind: ViolationKind,
    /// The cargo command whose build has it.
    pub build: String,
    /// Each package from there to the offender, with the kind of the edge that leads to it.
    pub chain: Vec<String>,
    /// The members that cause it by being built too.
    pub siblings: Vec<String>,
    /// The manifest to edit.
    pub manifest: PathBuf,
    pub(crate) notes: Vec<String>,
}

/// What a package must not reach.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ViolationKind {
    /// A test-only package.
    TestOnly(String),
    /// A test-only feature, as `package/feature`.
    TestOnlyFeature(String),
    /// A record crate that it does not allow.
    Record(String),
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.forbids_nothing {
            return writeln!(
                f,
                "warning: every binary has a role, but the policy names nothing to keep out of them"
            );
        } else if self.violations.is_empty() {
            return writeln!(f, "ok: nothing test-only reaches {}", self.shipped.join(", "));
        }
        self.violations.iter().try_for_each(|violation| writeln!(f, "{violation}"))
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { package, build, .. } = self;
        let (what, name) = match &self.kind {
            ViolationKind::TestOnly(name) => ("test-only package", name),
            ViolationKind::TestOnlyFeature(name) => ("test-only feature", name),
            ViolationKind::Record(name) => ("record crate", name),
        };
        writeln!(f, "error: `{package}` reaches the {what} `{name}` in `{build}`")?;
        writeln!(f, "  {}", self.chain.join("\n  -> "))?;
        if !self.siblings.is_empty() {
            writeln!(
                f,
                "note: it is clean alone; the features of the sibling `{}` are unified in",
                self.siblings.join("` and `")
            )?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        write!(f, "help: edit {}", self.manifest.display())?;
        match &self.kind {
            ViolationKind::Record(name) => {
                writeln!(f, ", or add `{name}` to the `allow` list of `{package}`")
            }
            _ => writeln!(f),
        }
    }
}

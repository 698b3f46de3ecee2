use std::path::{Path, PathBuf};

use testmain::Env;

use super::check::Check;
use crate::error::Error;
use crate::finding::Place;
use crate::report::Report;
use crate::snapshot::{Snapshot, SnapshotOptions};
use crate::sys;

const TARGET_VARIABLES: [&str; 3] =
    ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];

/// Compares a directory with its state before the tests.
///
/// A file that receives this process's own output, as `| tee test.log` does, is no finding.
#[derive(Debug)]
pub struct TreeCheck {
    before: Snapshot,
    place: Place,
    /// The directory that findings are relative to.
    base: PathBuf,
}

impl TreeCheck {
    /// Lists `root`, but for the directories in `skip` and the target directory that `env` names.
    pub fn start(root: &Path, env: &Env, skip: &[PathBuf]) -> Result<Self, Error> {
        let targets = TARGET_VARIABLES.iter().filter_map(|name| Some(root.join(env.get(name)?)));
        Ok(Self::from(SnapshotOptions::new().skip(targets.chain(skip.iter().cloned())).take(root)?))
    }

    /// Makes its findings belong to `place`, with paths from the canonical directory `base`.
    #[must_use]
    pub fn reporting_as(self, place: Place, base: &Path) -> Self {
        Self { place, base: base.to_owned(), ..self }
    }

    /// The state before the tests.
    pub fn snapshot(&self) -> &Snapshot {
        &self.before
    }
}

/// A check against a snapshot that was taken with options of its own, or by another process.
impl From<Snapshot> for TreeCheck {
    fn from(before: Snapshot) -> Self {
        Self { place: Place::Tree, base: before.root().to_owned(), before }
    }
}

impl Check for TreeCheck {
    fn finish(&self) -> Report {
        let mut report = self.before.changes_until(&self.before.retake());
        if !report.is_clean() {
            let receives_output = sys::receives_output();
            report.findings.retain(|finding| !receives_output(&finding.absolute));
        }
        let prefix = match self.place {
            Place::Outside => self.before.root().to_owned(),
            _ => relative_to(self.before.root(), &self.base),
        };
        let rebase = |path: &Path| prefix.iter().chain(path).collect::<PathBuf>();
        for finding in &mut report.findings {
            (finding.place, finding.path) = (self.place, rebase(&finding.path));
            finding.new_dir = finding.new_dir.as_deref().map(rebase);
        }
        report
    }
}

fn relative_to(path: &Path, base: &Path) -> PathBuf {
    let mut steps_up = PathBuf::new();
    for ancestor in base.ancestors() {
        if let Ok(rest) = path.strip_prefix(ancestor) {
            return steps_up.join(rest);
        }
        steps_up.push("..");
    }
    path.to_owned()
}

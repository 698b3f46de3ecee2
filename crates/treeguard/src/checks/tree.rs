use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use testmain::Env;
use testmain::internal::canonical;

use super::excuses::excuse;
use crate::Report;
use crate::snapshot::Listing;

/// How far a file's timestamp may lag behind the clock.
pub const CLOCK_LAG: Duration = Duration::from_millis(20);

const TARGET_VARIABLES: [&str; 3] =
    ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];

/// Compares a folder with its state before the tests.
#[derive(Debug, Serialize, Deserialize)]
pub struct TreeCheck {
    before: Listing,
}

impl TreeCheck {
    /// Lists `root` but for the folders in `skip`. All must be canonical.
    pub fn begin(root: &Path, env: &Env, mut skip: Vec<PathBuf>) -> Self {
        let targets = TARGET_VARIABLES.iter().filter_map(|name| env.get(name));
        skip.extend(targets.filter_map(|dir| canonical(&root.join(dir)).ok()));
        Self { before: Listing::take(root, &skip).settled() }
    }

    /// The state before the tests.
    pub fn before(&self) -> &Listing {
        &self.before
    }

    /// What changed, less what is no leak.
    pub fn finish(&self, env: &Env, tests_passed: bool) -> Report {
        let mut report = self.before.compare(&self.before.retake());
        if !report.is_clean() {
            excuse(&mut report, self.before.root(), env, tests_passed);
        }
        report
    }
}

/// When `path` was last written or, if it is gone, when the folder that held it last changed.
pub fn last_touched(path: &Path) -> Option<SystemTime> {
    path.ancestors().find_map(|path| path.symlink_metadata().ok())?.modified().ok()
}

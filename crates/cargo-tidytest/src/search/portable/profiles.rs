//! Whether the code may differ between a debug build, which Debian tests, and a release, which Nix and Fedora test.
//!
//! Each profile costs a build and a run. Most code only loses its checks in a release, so that a pass
//! there stands for both. Code that names the difference is tested in each.

use std::collections::BTreeSet;

use crate::lab::{Binary, Lab, Package};

/// The words with which code or a manifest depends on the checks of a debug build.
const CHECKS: [&str; 3] = ["debug_assertions", "debug-assertions", "overflow-checks"];
/// The words with which code depends on the profile's name, as a variable or as a directory.
const NAME: [&str; 3] = ["\"PROFILE\"", "\"debug/", "join(\"debug\")"];

/// What the sources say of the profile.
#[derive(Clone, Copy, Default)]
pub(super) struct Mentions {
    pub(super) checks: bool,
    pub(super) name: bool,
}

impl Mentions {
    pub(super) fn find(lab: &Lab<'_>, package: &Package) -> Self {
        let workspace = &lab.cargo().workspace;
        let mut files = BTreeSet::from_iter(package.files(workspace));
        let built = lab.binaries().iter().flat_map(Binary::sources);
        files.extend(built.chain(["Cargo.toml".into()]).map(|file| workspace.root.join(file)));
        files.retain(|file| file.extension().is_some_and(|end| end == "rs" || end == "toml"));
        let mut found = Self::default();
        for file in files {
            let text = std::fs::read_to_string(file).unwrap_or_default();
            found.checks |= CHECKS.iter().any(|word| text.contains(word));
            found.name |= NAME.iter().any(|word| text.contains(word));
        }
        found
    }
}

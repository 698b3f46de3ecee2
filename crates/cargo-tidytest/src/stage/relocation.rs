use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use testmain::Env;
use treeguard::internal::OsText;

/// Leads a test from the real tree to the copy.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Relocation {
    pub(super) real: OsText,
    pub(super) copy: OsText,
    pub(super) shared: Vec<OsText>,
    /// Where a test's own cargo builds.
    pub(super) builds: OsText,
}

impl Relocation {
    /// Moves the folder, and each variable that names a place in the tree.
    pub(crate) fn apply(&self, env: Env) -> io::Result<Env> {
        let moved = |path: &Path| {
            let inside = path.strip_prefix(self.real.path()).ok()?;
            let is_shared = self.shared.iter().any(|shared| inside.starts_with(shared.path()));
            (!is_shared).then(|| {
                self.copy.path().components().chain(inside.components()).collect::<PathBuf>()
            })
        };
        let mut vars: Vec<_> =
            env.vars().filter_map(|(name, value)| Some((name, moved(value.as_ref())?))).collect();
        // In the real target folder, binaries with the copy's path in them would pass for fresh.
        let target = if env.get("CARGO_TARGET_DIR").is_some() {
            "CARGO_TARGET_DIR"
        } else {
            "CARGO_BUILD_TARGET_DIR"
        };
        vars.extend(
            [target, "CARGO_BUILD_BUILD_DIR"].map(|name| (name.into(), self.builds.path().into())),
        );
        let dir = env.dir()?;
        let env = env.in_dir(moved(&dir).unwrap_or(dir));
        Ok(vars.into_iter().fold(env, |env, (name, value)| env.set(name, value)))
    }
}

//! What runs the tests, and the project that it runs them in.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cargo::{self, Args, Cargo, Workspace};
use crate::cli::Mode;
use crate::paths::{Tree, cargo_home, current_dir, resolved};
use crate::settings::Settings;
use crate::state;

/// The variables that name a directory which the tests are meant to write to.
const OUTPUT_VARIABLES: [&str; 6] = [
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
    "TIDYTEST_E2E_CALLS_DIR",
    "SCCACHE_DIR",
    "CCACHE_DIR",
];

pub(crate) struct Project {
    pub(crate) driver: Driver,
    pub(crate) settings: Settings,
    pub(crate) tree: Tree,
    /// The root of the workspace. Under `exec` that may lie above the tree.
    pub(crate) workspace: PathBuf,
    pub(crate) target_dir: PathBuf,
    /// The store, which has the originals for `--undo`.
    pub(crate) state_dir: PathBuf,
}

pub(crate) enum Driver {
    Cargo(Box<Cargo>),
    /// The command of `exec`.
    Command(OsString, Vec<OsString>),
}

impl Project {
    pub(crate) fn new(mode: Mode) -> Result<Self> {
        let named =
            OUTPUT_VARIABLES.iter().filter_map(std::env::var_os).filter(|dir| !dir.is_empty());
        // CI often puts Cargo's home inside the checkout, and a nested cargo writes to it.
        let mut skip: Vec<_> = named.map(PathBuf::from).chain(cargo_home()).collect();
        match mode {
            Mode::Cargo(harness, args) => {
                let cargo = Cargo::new(harness, args)?;
                let Workspace { root, members, members_with_settings, target_dir, .. } =
                    &cargo.workspace;
                let state_dir = state::dir(root, target_dir);
                skip.extend(cargo.outputs().into_iter().chain([state_dir.clone()]));
                Ok(Self {
                    settings: Settings::of(
                        [root].into_iter().chain(members_with_settings).cloned(),
                    )?,
                    tree: Tree::new(root, members, skip),
                    workspace: root.clone(),
                    target_dir: target_dir.clone(),
                    state_dir,
                    driver: Driver::Cargo(Box::new(cargo)),
                })
            }
            Mode::Exec(program, args) => {
                let root = resolved(&current_dir()?);
                let (settings, workspace) = Settings::around(&root)?;
                let target_dir = default_target_dir(workspace.unwrap_or(&root));
                let state_dir = state::dir(workspace.unwrap_or(&root), &target_dir);
                let lock_file = workspace.unwrap_or(&root).join("Cargo.lock");
                skip.extend([lock_file, state_dir.clone()]);
                // A script may build before it tests. Elsewhere, `target` may be the user's own name.
                if workspace.is_some() {
                    skip.push(target_dir.clone());
                }
                Ok(Self {
                    settings,
                    tree: Tree::new(&root, &[], skip),
                    workspace: workspace.unwrap_or(&root).to_owned(),
                    target_dir,
                    state_dir,
                    driver: Driver::Command(program, args),
                })
            }
        }
    }

    /// The directories that Cargo gives to tests as `CARGO_TARGET_TMPDIR`.
    pub(crate) fn target_temp_dirs(&self) -> Vec<PathBuf> {
        let outputs = self.cargo().into_iter().flat_map(|cargo| &cargo.workspace.output_dirs);
        outputs.map(|dir| dir.join("tmp")).collect()
    }

    pub(crate) fn cargo(&self) -> Option<&Cargo> {
        match &self.driver {
            Driver::Cargo(cargo) => Some(cargo),
            Driver::Command(..) => None,
        }
    }
}

/// The directories that may be this project's roots, and those that may be its target directory.
///
/// A test may have broken or deleted the manifest, so none of this depends on reading it.
pub(crate) fn roots_and_targets(mode: Mode) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let args = Args::parse(if let Mode::Cargo(_, args) = mode { args } else { Vec::new() });
    ensure!(
        !args.filters_tests() && args.target_selection().next().is_none(),
        "`--undo` undoes whole runs, and takes no selection of tests"
    );
    let manifest_dir = args
        .values("--manifest-path")
        .last()
        .map(|manifest| resolved(manifest.as_ref()).with_file_name(""));
    let start = resolved(&manifest_dir.map_or_else(current_dir, Ok)?);
    let (mut targets, mut roots) =
        (Vec::from_iter(cargo::configured_target_dir(&args)), Vec::new());
    match Workspace::find(&args) {
        Ok(workspace) => {
            targets.push(workspace.target_dir);
            roots.push(workspace.root);
        }
        Err(_) => roots.extend(
            start.ancestors().filter(|dir| dir.join("Cargo.toml").exists()).map(Path::to_owned),
        ),
    }
    roots.extend(Settings::around(&start).ok().and_then(|(_, root)| root).map(Path::to_owned));
    roots.push(start);
    targets.extend(roots.iter().map(|root| default_target_dir(root)));
    let targets: BTreeSet<_> = targets.iter().map(|target| resolved(target)).collect();
    Ok((roots, targets.into_iter().collect()))
}

/// `exec` does not ask cargo, which may not be there.
fn default_target_dir(workspace: &Path) -> PathBuf {
    let named = std::env::var_os("CARGO_TARGET_DIR").filter(|dir| !dir.is_empty());
    resolved(&named.map_or_else(|| workspace.join("target"), PathBuf::from))
}

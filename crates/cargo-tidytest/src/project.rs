//! What runs the tests, and the project that it runs them in.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cargo::{Args, Cargo, Workspace};
use crate::cli::Mode;
use crate::paths::{Tree, cargo_home, resolved};
use crate::settings::Settings;

/// The directory of this tool's own files, inside the target directory.
const STATE_DIR: &str = "tidytest";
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
                skip.extend(cargo.outputs());
                Ok(Self {
                    settings: Settings::of(
                        [root].into_iter().chain(members_with_settings).cloned(),
                    )?,
                    tree: Tree::new(root, members, skip),
                    workspace: root.clone(),
                    target_dir: target_dir.clone(),
                    driver: Driver::Cargo(Box::new(cargo)),
                })
            }
            Mode::Exec(program, args) => {
                let root = dunce::canonicalize(std::env::current_dir()?)?;
                let (settings, workspace) = Settings::around(&root)?;
                let target_dir = default_target_dir(workspace.unwrap_or(&root));
                // A script may build before it tests. Elsewhere, `target` may be the user's own name.
                let lock_file = workspace.unwrap_or(&root).join("Cargo.lock");
                skip.extend([
                    lock_file,
                    if workspace.is_some() {
                        target_dir.clone()
                    } else {
                        target_dir.join(STATE_DIR)
                    },
                ]);
                Ok(Self {
                    settings,
                    tree: Tree::new(&root, &[], skip),
                    workspace: workspace.unwrap_or(&root).to_owned(),
                    target_dir,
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

    pub(crate) fn state_dir(&self) -> PathBuf {
        self.target_dir.join(STATE_DIR)
    }
}

/// The directories in which earlier runs of this project may have kept their state, and its roots.
pub(crate) fn state_dirs_and_roots(mode: Mode) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let by_cargo = match mode {
        Mode::Cargo(_, args) => {
            let args = Args::parse(args);
            ensure!(
                !args.filters_tests() && args.target_selection().next().is_none(),
                "`--undo` undoes whole runs, and takes no selection of tests"
            );
            Workspace::find(&args)
                .ok()
                .map(|project| (project.target_dir.join(STATE_DIR), project.root))
        }
        Mode::Exec(..) => None,
    };
    let by_exec = Project::new(Mode::Exec(OsString::new(), Vec::new()))?;
    let (mut dirs, roots): (Vec<_>, _) =
        by_cargo.into_iter().chain([(by_exec.state_dir(), by_exec.workspace)]).unzip();
    dirs.dedup();
    Ok((dirs, roots))
}

/// `exec` does not ask cargo, which may not be there.
fn default_target_dir(workspace: &Path) -> PathBuf {
    let named = std::env::var_os("CARGO_TARGET_DIR").filter(|dir| !dir.is_empty());
    resolved(&named.map_or_else(|| workspace.join("target"), PathBuf::from))
}

//! The workspace's members, and the way to ask cargo about it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::{Metadata, Package, Target};
use serde::Deserialize;

use crate::Error;

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) members: BTreeMap<String, Package>,
    pub(crate) policy: Option<serde_json::Value>,
    pub(crate) host: String,
}

impl Workspace {
    pub(crate) fn load(manifest: Option<&Path>) -> Result<Self, Error> {
        let mut command = cargo();
        command.args(["metadata", "--no-deps", "--format-version=1"]);
        if let Some(manifest) = manifest {
            command.arg("--manifest-path").arg(manifest);
        }
        let metadata: Metadata =
            serde_json::from_str(&output(&mut command)?).map_err(Error::cargo)?;
        let version = output(cargo().arg("-vV"))?;
        let host = version.lines().find_map(|line| line.strip_prefix("host: "));
        let workspace = Self {
            root: metadata.workspace_root.into(),
            members: metadata
                .packages
                .into_iter()
                .map(|package| (package.name.to_string(), package))
                .collect(),
            policy: metadata.workspace_metadata.get("check-deps").cloned(),
            host: host.ok_or_else(|| Error::cargo("`cargo -vV` names no host"))?.to_owned(),
        };
        if workspace.policy.is_some() && !workspace.lock_file().exists() {
            output(cargo().arg("generate-lockfile").current_dir(&workspace.root))?;
        }
        Ok(workspace)
    }

    pub(crate) fn manifest(&self) -> PathBuf {
        self.root.join("Cargo.toml")
    }

    /// Runs a cargo subcommand from the root, so that the workspace's own configuration holds.
    pub(crate) fn ask(
        &self,
        fill: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<String, Error> {
        output(fill(cargo().current_dir(&self.root)).arg("--locked")).map_err(|error| match error {
            Error::Cargo(cause) if cause.contains("--locked was passed") => {
                Error::StaleLock(self.lock_file())
            }
            error => error,
        })
    }

    /// The names of all the packages in the lock file.
    pub(crate) fn locked_names(&self) -> Result<HashSet<String>, Error> {
        #[derive(Deserialize)]
        struct Lock {
            #[serde(default)]
            package: Vec<Locked>,
        }
        #[derive(Deserialize)]
        struct Locked {
            name: String,
        }
        let text = fs_err::read_to_string(self.lock_file()).map_err(Error::cargo)?;
        let lock: Lock = toml::from_str(&text)
            .map_err(|error| Error::cargo(format!("bad Cargo.lock: {error}")))?;
        Ok(lock.package.into_iter().map(|locked| locked.name).collect())
    }

    /// Every package that any build can reach, third-party ones too.
    pub(crate) fn all_packages(&self) -> Result<Vec<Package>, Error> {
        let text =
            self.ask(|cargo| cargo.args(["metadata", "--all-features", "--format-version=1"]))?;
        Ok(serde_json::from_str::<Metadata>(&text).map_err(Error::cargo)?.packages)
    }

    fn lock_file(&self) -> PathBuf {
        self.root.join("Cargo.lock")
    }
}

pub(crate) fn has_binary(package: &Package) -> bool {
    package.targets.iter().any(Target::is_bin)
}

fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.env("CARGO_TERM_COLOR", "never");
    cargo
}

fn output(command: &mut Command) -> Result<String, Error> {
    let output =
        command.output().map_err(|error| Error::cargo(format!("cannot run cargo: {error}")))?;
    if !output.status.success() {
        return Err(Error::cargo(
            String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: "),
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

//! The workspace, as `cargo metadata` describes it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use testmain::internal::canonical;

use super::Args;

pub(crate) struct Project {
    pub(crate) root: PathBuf,
    packages: Vec<Package>,
    pub(crate) output_folders: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Package {
    manifest_path: PathBuf,
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    target_directory: PathBuf,
    build_directory: Option<PathBuf>,
    packages: Vec<Package>,
}

impl Project {
    pub(crate) fn find(args: &Args) -> Result<Self> {
        let mut cargo = super::program();
        cargo.args(["metadata", "--no-deps", "--format-version=1", "--color=never"]);
        if let Some(manifest) = args.values("--manifest-path").last() {
            cargo.arg("--manifest-path").arg(manifest);
        }
        let output =
            cargo.output().with_context(|| format!("cannot run {:?}", cargo.get_program()))?;
        if !output.status.success() {
            let cause = String::from_utf8_lossy(&output.stderr);
            let cause = cause.trim().trim_start_matches("error: ");
            let help = "\nhelp: outside a Cargo project, use `cargo tidytest exec -- COMMAND`";
            bail!(
                "{cause}{}",
                if cause.contains("could not find `Cargo.toml`") { help } else { "" }
            );
        }
        let metadata: Metadata =
            serde_json::from_slice(&output.stdout).context("cannot read `cargo metadata`")?;
        Ok(Self {
            root: canonical(&metadata.workspace_root)?,
            packages: metadata.packages,
            output_folders: metadata
                .build_directory
                .into_iter()
                .chain([metadata.target_directory])
                .collect(),
        })
    }

    pub(crate) fn folders_with_settings(&self) -> impl Iterator<Item = PathBuf> {
        let members =
            self.packages.iter().filter(|package| package.metadata.get("tidytest").is_some());
        let folders = members.filter_map(Package::folder).filter(|folder| *folder != self.root);
        [self.root.clone()].into_iter().chain(folders)
    }
}

impl Package {
    fn folder(&self) -> Option<PathBuf> {
        canonical(self.manifest_path.parent()?).ok()
    }
}

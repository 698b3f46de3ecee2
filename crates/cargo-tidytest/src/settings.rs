//! The lasting settings, from the `metadata.tidytest` tables of manifests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use treeguard::internal::Allowance;

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub(crate) allowances: Vec<Allowance>,
    pub(crate) keep_env: Vec<String>,
    pub(crate) unblock: Vec<String>,
    pub(crate) blame_budget: Option<u32>,
}

#[derive(Deserialize)]
struct Manifest {
    workspace: Option<Section>,
    package: Option<Section>,
}

#[derive(Deserialize)]
struct Section {
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    tidytest: Option<Table>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table of settings")]
struct Table {
    allow: Vec<Entry>,
    keep_env: Vec<String>,
    unblock: Vec<String>,
    blame_budget: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { glob = "logs/", reason = "why" }"#)]
struct Entry {
    glob: String,
    reason: String,
}

impl Settings {
    /// The settings of a workspace, given the folders of its root and its members.
    pub(crate) fn of(folders: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut settings = Self::default();
        folders.into_iter().try_for_each(|folder| settings.read(&folder).map(drop))?;
        Ok(settings)
    }

    /// The settings that hold in `dir`: those of each manifest up to the workspace's.
    pub(crate) fn around(dir: &Path) -> Result<Self> {
        let mut settings = Self::default();
        for folder in dir.ancestors().filter(|folder| folder.join("Cargo.toml").is_file()) {
            if settings.read(folder)? {
                break;
            }
        }
        Ok(settings)
    }

    /// Returns whether the manifest is a workspace's.
    fn read(&mut self, folder: &Path) -> Result<bool> {
        let path = folder.join("Cargo.toml");
        let context = || format!("bad setting in {}", path.display());
        let manifest: Manifest = toml::from_str(&fs_err::read_to_string(&path)?)
            .map_err(|error| anyhow!("{}", error.to_string().trim_end()))
            .with_context(context)?;
        let is_workspace = manifest.workspace.is_some();
        let sections = [manifest.workspace, manifest.package].into_iter().flatten();
        for table in sections.filter_map(|section| section.metadata?.tidytest) {
            self.add(table, folder).with_context(context)?;
        }
        Ok(is_workspace)
    }

    fn add(&mut self, table: Table, folder: &Path) -> Result<()> {
        for Entry { glob, reason } in table.allow {
            ensure!(!reason.trim().is_empty(), "the allowance {glob:?} has an empty reason");
            self.allowances.push(Allowance::parse(&glob, folder)?);
        }
        self.keep_env.extend(table.keep_env);
        self.unblock.extend(table.unblock);
        self.blame_budget = self.blame_budget.max(table.blame_budget);
        Ok(())
    }
}

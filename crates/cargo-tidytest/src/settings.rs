//! The lasting settings, from the `metadata.tidytest` tables of manifests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use treeguard::Allowlist;

use crate::levels::{Levels, LintName, LintSetting};

pub(crate) const DEFAULT_MARGIN: Duration = Duration::from_millis(250);
pub(crate) const LONGEST_MARGIN: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub(crate) allowlist: Allowlist,
    /// The globs of the servers that experiments may reach.
    pub(crate) servers: Vec<String>,
    pub(crate) sandbox: SandboxSettings,
    pub(crate) no_trace: bool,
    /// The ids of the binaries that run untraced.
    pub(crate) untraced: Vec<String>,
    pub(crate) levels: Levels,
    /// The longest that a search holds a thread.
    pub(crate) margin: Option<Duration>,
}

/// The settings that shape the tests' environment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SandboxSettings {
    pub(crate) keep_env: Vec<String>,
    clear_env: Vec<String>,
    home_env: BTreeMap<String, String>,
    unblock: Vec<String>,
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
    allow: Vec<AllowEntry>,
    keep_env: Vec<String>,
    clear_env: Vec<String>,
    home_env: Option<HomeEnv>,
    unblock: Vec<String>,
    margin: Option<i64>,
    trace: Option<bool>,
    untraced: Vec<String>,
    lints: BTreeMap<LintName, LintSetting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { glob = "logs/", reason = "why" }"#)]
struct AllowEntry {
    glob: String,
    reason: String,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = r#"expected a table such as { MYAPP_HOME = ".myapp" }, or a list of names"#
)]
enum HomeEnv {
    Dirs(BTreeMap<String, String>),
    /// Each gets a directory of its own name.
    Names(Vec<String>),
}

impl Settings {
    /// The settings of a workspace, given the directories of its root and its members.
    pub(crate) fn of(dirs: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut settings = Self::default();
        for dir in dirs {
            settings.read(&dir)?;
        }
        Ok(settings)
    }

    /// The settings that hold in `dir`, and the root of its workspace if it is in one.
    pub(crate) fn around(dir: &Path) -> Result<(Self, Option<&Path>)> {
        let (mut settings, mut root) = (Self::default(), None);
        for dir in dir.ancestors().filter(|dir| dir.join("Cargo.toml").is_file()) {
            if settings.read(dir)? {
                return Ok((settings, Some(dir)));
            }
            root.get_or_insert(dir);
        }
        Ok((settings, root))
    }

    /// Adds an `allow` entry, whose paths start at `dir`.
    pub(crate) fn allow(&mut self, glob: &str, dir: &Path) -> Result<()> {
        match glob.strip_prefix("server:") {
            Some("") => bail!("`server:` needs an address, such as `server:127.0.0.1:5432`"),
            Some(address) => self.servers.push(address.to_owned()),
            None => self.allowlist.add(glob, dir)?,
        }
        Ok(())
    }

    /// Returns whether the manifest is a workspace's.
    fn read(&mut self, dir: &Path) -> Result<bool> {
        let path = dir.join("Cargo.toml");
        let context = || format!("bad setting in {}", path.display());
        let manifest: Manifest = toml::from_str(&fs_err::read_to_string(&path)?)
            .map_err(|error| anyhow!("{}", error.to_string().trim_end()))
            .with_context(context)?;
        let is_workspace = manifest.workspace.is_some();
        let sections = [manifest.workspace, manifest.package].into_iter().flatten();
        for table in sections.filter_map(|section| section.metadata?.tidytest) {
            self.add(table, dir).with_context(context)?;
        }
        Ok(is_workspace)
    }

    fn add(&mut self, table: Table, dir: &Path) -> Result<()> {
        for AllowEntry { glob, reason } in table.allow {
            ensure!(!reason.trim().is_empty(), "the `allow` entry {glob:?} has an empty reason");
            self.allow(&glob, dir)?;
        }
        self.sandbox.keep_env.extend(table.keep_env);
        self.sandbox.clear_env.extend(table.clear_env);
        self.sandbox.unblock.extend(table.unblock);
        match table.home_env {
            Some(HomeEnv::Dirs(dirs)) => self.sandbox.home_env.extend(dirs),
            Some(HomeEnv::Names(names)) => {
                self.sandbox.home_env.extend(names.into_iter().map(|name| (name.clone(), name)))
            }
            None => {}
        }
        self.margin =
            self.margin.max(table.margin.map(|count| margin(&count.to_string())).transpose()?);
        self.no_trace |= table.trace == Some(false);
        self.untraced.extend(table.untraced);
        self.levels.add_table(table.lints);
        Ok(())
    }
}

/// Reads a margin, which is given in milliseconds.
pub(crate) fn margin(text: &str) -> Result<Duration> {
    let given = text.parse().ok().map(Duration::from_millis);
    given.filter(|margin| !margin.is_zero() && *margin <= LONGEST_MARGIN).with_context(|| {
        format!("a margin is a number of milliseconds, from 1 to {}", LONGEST_MARGIN.as_millis())
    })
}

impl SandboxSettings {
    pub(crate) fn builder(&self) -> testenv::Builder<'static> {
        let mut builder = testenv::Builder::new();
        builder = self.keep_env.iter().fold(builder, |builder, name| builder.keep(name));
        builder = self.clear_env.iter().fold(builder, |builder, name| builder.clear(name));
        builder =
            self.home_env.iter().fold(builder, |builder, (name, dir)| builder.point(name, dir));
        self.unblock.iter().fold(builder, |builder, name| builder.unblock(name))
    }
}

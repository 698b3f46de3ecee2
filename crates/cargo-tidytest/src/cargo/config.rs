//! Cargo's configuration, as far as it bears on how tests are run.
//!
//! `cargo-config2` reads neither `include` nor `--config`, and matches `cfg` without rustflags.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::paths::cargo_home;

/// Deeper includes can only be a circle, which Cargo itself reports.
const DEEPEST_INCLUDE: usize = 32;

/// The settings that describe a machine, which a packager has too. A `*` stands for any key.
const MACHINE_SETTINGS: &str = "source.*.* registries.*.* registry.* net.* http.* credential-alias.* target.*.linker \
    build.target build.jobs build.rustc build.rustc-wrapper build.rustc-workspace-wrapper";

/// The sources of configuration, the weakest first. Cargo itself reports one that does not parse.
pub(super) struct Config {
    sources: Vec<Source>,
    /// The files in and above the current directory, but for the one in the user's or in Cargo's home.
    pub(super) project_files: Vec<PathBuf>,
}

pub(super) struct Source {
    table: Table,
    /// The directory that its relative paths start from.
    base: PathBuf,
    /// The value of the `--config` that it came from. Such a source outranks the environment.
    pub(super) argument: Option<OsString>,
}

/// A value, and the directory that it is relative to.
pub(super) struct Setting<'c> {
    value: Cow<'c, Value>,
    base: &'c Path,
}

impl Config {
    pub(super) fn load<'a>(arguments: impl Iterator<Item = &'a OsString>) -> Self {
        let current = std::env::current_dir().unwrap_or_default();
        let mut dirs: Vec<_> = current.ancestors().map(|dir| dir.join(".cargo")).collect();
        dirs.extend(cargo_home().filter(|home| !dirs.contains(home)));
        let mut config = Self { sources: Vec::new(), project_files: Vec::new() };
        let homes = [cargo_home(), std::env::home_dir().map(|home| home.join(".cargo"))];
        for dir in dirs.iter().rev() {
            if let Some(file) = ["config", "config.toml"]
                .map(|name| dir.join(name))
                .into_iter()
                .find(|file| file.is_file())
            {
                config.add_file(&file, None, 0);
                if !homes.contains(&Some(dir.clone())) {
                    config.project_files.push(file);
                }
            }
        }
        for argument in arguments {
            match inline_table(argument) {
                Some(table) => config.add(table, &current, &current, Some(argument), 0),
                None => config.add_file(&current.join(argument), Some(argument), 0),
            }
        }
        config
    }

    /// The strongest value at `keys`, which an environment variable may also give.
    pub(super) fn get(&self, keys: &[&str]) -> Option<Setting<'_>> {
        let among = |from_arguments: bool| {
            let mut sources = self
                .sources
                .iter()
                .rev()
                .filter(|source| source.argument.is_some() == from_arguments);
            sources.find_map(|source| source.get(keys))
        };
        among(true).or_else(|| Setting::from_env(&variable(keys))).or_else(|| among(false))
    }

    /// The words at `keys` in every source, as Cargo joins lists.
    pub(super) fn joined(&self, keys: &[&str]) -> Vec<String> {
        let settings = self.sources.iter().filter_map(|source| source.get(keys));
        settings
            .chain(Setting::from_env(&variable(keys)))
            .flat_map(|setting| setting.words())
            .collect()
    }

    /// The keys of the `[target]` tables that have `key`, and the source of each.
    pub(super) fn targets_with<'c>(
        &'c self,
        key: &'c str,
    ) -> impl Iterator<Item = (&'c str, &'c Source)> {
        self.sources.iter().flat_map(move |source| {
            let targets =
                source.table.get("target").and_then(Value::as_table).into_iter().flatten();
            targets
                .filter(move |(_, table)| table.get(key).is_some())
                .map(move |(name, _)| (name.as_str(), source))
        })
    }

    /// The `rustc` or `rustdoc` that Cargo would run.
    pub(super) fn tool(&self, name: &str) -> OsString {
        let setting =
            Setting::from_env(&name.to_uppercase()).or_else(|| self.get(&["build", name]));
        setting.map_or_else(|| name.into(), |setting| setting.program())
    }

    /// The directory that holds the build directory of every workspace, if `build-dir` gives one.
    pub(super) fn shared_build_dir(&self) -> Option<PathBuf> {
        let setting = self.get(&["build", "build-dir"])?;
        let (start, _) = setting.value.as_str()?.split_once("{workspace-path-hash}")?;
        let dir = start.rsplit_once('/')?.0;
        let dir = dir.replace("{cargo-cache-home}", cargo_home()?.to_str()?);
        // Cargo's home and the user's hold more than builds.
        let dir = setting.base.join(dir);
        if [cargo_home(), std::env::home_dir()].contains(&Some(dir.clone())) {
            return None;
        }
        Some(dir)
    }

    /// Each variable of an `[env]` table, the weakest first, with its value and the base of its source.
    pub(super) fn env(&self) -> impl Iterator<Item = (String, OsString, &Path)> {
        self.sources.iter().flat_map(|source| {
            let entries = source.table.get("env").and_then(Value::as_table).into_iter().flatten();
            entries.filter_map(|(name, entry)| {
                let value = entry.get("value").unwrap_or(entry).as_str()?;
                let is_relative = entry.get("relative").and_then(Value::as_bool) == Some(true);
                let value = if is_relative { source.base.join(value).into() } else { value.into() };
                Some((name.clone(), value, source.base.as_path()))
            })
        })
    }

    /// The [`MACHINE_SETTINGS`] in the project's files, with absolute paths.
    pub(super) fn machine_settings(&self) -> Table {
        let mut kept = Table::new();
        for source in self.sources.iter().filter(|source| source.argument.is_none()) {
            if self.project_files.iter().any(|file| file.ancestors().nth(2) == Some(&source.base)) {
                for pattern in MACHINE_SETTINGS.split_whitespace() {
                    copy_settings(
                        &source.table,
                        &Vec::from_iter(pattern.split('.')),
                        &source.base,
                        &mut kept,
                    );
                }
            }
        }
        kept
    }

    fn add_file(&mut self, file: &Path, argument: Option<&OsString>, depth: usize) {
        if let Some(table) = std::fs::read_to_string(file).ok().and_then(|text| text.parse().ok())
            && let Some(dir) = file.parent()
            && depth < DEEPEST_INCLUDE
        {
            self.add(table, dir, dir.parent().unwrap_or(dir), argument, depth);
        }
    }

    /// A file outranks those that it includes.
    fn add(
        &mut self,
        table: Table,
        dir: &Path,
        base: &Path,
        argument: Option<&OsString>,
        depth: usize,
    ) {
        for include in table.get("include").and_then(Value::as_array).into_iter().flatten() {
            if let Some(path) = include.get("path").unwrap_or(include).as_str() {
                self.add_file(&dir.join(path), argument, depth + 1);
            }
        }
        self.sources.push(Source { table, base: base.to_owned(), argument: argument.cloned() });
    }
}

impl Source {
    fn get(&self, keys: &[&str]) -> Option<Setting<'_>> {
        let value =
            keys[1..].iter().try_fold(self.table.get(keys[0])?, |value, key| value.get(key))?;
        Some(Setting { value: Cow::Borrowed(value), base: &self.base })
    }
}

impl Setting<'_> {
    pub(super) fn from_env(name: &str) -> Option<Self> {
        Some(Self { value: Cow::Owned(std::env::var(name).ok()?.into()), base: Path::new("") })
    }

    pub(super) fn words(&self) -> Vec<String> {
        match &*self.value {
            Value::Array(items) => {
                items.iter().filter_map(|item| Some(item.as_str()?.to_owned())).collect()
            }
            value => {
                value.as_str().unwrap_or_default().split_whitespace().map(str::to_owned).collect()
            }
        }
    }

    /// The value as a path.
    pub(super) fn path(&self) -> PathBuf {
        self.base.join(self.value.as_str().unwrap_or_default())
    }

    /// The value as a program.
    pub(super) fn program(&self) -> OsString {
        self.locate(self.value.as_str().unwrap_or_default())
    }

    /// The value as a program with arguments.
    pub(super) fn command(&self) -> Vec<OsString> {
        let words = self.words();
        words
            .first()
            .map(|program| self.locate(program))
            .into_iter()
            .chain(words.iter().skip(1).map(OsString::from))
            .collect()
    }

    /// A bare name is for PATH. A path is made absolute, since the tests run in another directory.
    fn locate(&self, program: &str) -> OsString {
        if program.contains(std::path::is_separator)
            && let Ok(path) = std::path::absolute(self.base.join(program))
        {
            return path.into();
        }
        program.into()
    }
}

/// Copies the values at `keys` into `to`. Their paths start from `base`.
fn copy_settings(from: &Table, keys: &[&str], base: &Path, to: &mut Table) {
    // A token is a secret, which no file of ours may hold.
    for (key, value) in
        from.iter().filter(|(key, _)| [key.as_str(), "*"].contains(&keys[0]) && *key != "token")
    {
        match value {
            Value::Table(inner) if keys.len() > 1 => {
                if let Value::Table(own) = to.entry(key).or_insert_with(|| Table::new().into()) {
                    copy_settings(inner, &keys[1..], base, own);
                }
            }
            Value::String(text) => {
                let is_path = match key.as_str() {
                    "directory" | "local-registry" | "cainfo" => true,
                    "target" => text.ends_with(".json"),
                    key => {
                        (key == "linker" || key.starts_with("rustc"))
                            && text.contains(std::path::is_separator)
                    }
                };
                let text =
                    if is_path { base.join(text).display().to_string() } else { text.clone() };
                to.insert(key.clone(), text.into());
            }
            other => drop(to.insert(key.clone(), other.clone())),
        }
    }
}

/// The variable that stands for the setting at `keys`.
pub(super) fn variable(keys: &[&str]) -> String {
    format!("CARGO_{}", keys.join("_").to_uppercase().replace(['-', '.'], "_"))
}

/// The table in a `--config KEY=VALUE`; `None` for a `--config FILE`.
pub(super) fn inline_table(argument: &OsStr) -> Option<Table> {
    argument.to_str().filter(|text| !Path::new(text).is_file())?.parse().ok()
}

//! How Cargo is run on a copy: its arguments, its variables and its configuration. It does no I/O.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use testmain::Env;
use toml::{Table, Value};

use super::super::scenario::Build;
use super::location::Location;
use super::manifest::text;
use super::package::Package;
use super::variables::Variable;
use super::variant::{Variant, Wanted};
use crate::cargo::{Args, Cargo};
use crate::paths::{current_dir, resolved};
use crate::project::Project;

/// The settings of a profile that `--release` turns off.
const CHECKS: [&str; 2] = ["debug-assertions", "overflow-checks"];

/// All that decides one build.
pub(super) struct Recipe<'r> {
    pub(super) project: &'r Project,
    pub(super) cargo: &'r Cargo,
    pub(super) variant: &'r Variant,
    pub(super) builds: &'r [Build],
    pub(super) wanted: &'r Wanted,
    /// What a packager gets, if the copy is of that.
    pub(super) package: Option<&'r Package>,
    /// The ids of the binaries of the ordinary run, and the name of their profile.
    pub(super) binaries: Vec<&'r str>,
    pub(super) profile: String,
}

impl Recipe<'_> {
    /// The variant's location, with the directory that Cargo takes for the workspace's root.
    pub(super) fn location(&self) -> Location {
        let mut location = self.variant.location.clone();
        if let Some(member) = self.packaged_member() {
            location.start =
                (Package::tree_of(member), self.cargo.workspace.members[member].clone());
        }
        location
    }

    pub(super) fn args(&self) -> Result<Args> {
        let (workspace, location) = (&self.cargo.workspace, self.location());
        let dir = match self.packaged_member() {
            Some(_) => location.start_dir(),
            None => location.place(0, &self.users_member()?),
        };
        let mut args = self.cargo.args.for_copy(&dir.join("Cargo.toml"), &self.variant.target_dir);
        let selector = |id: &str| workspace.binaries.with_id(id).map(|binary| binary.selector());
        if let Some((package, index)) = self.package.zip(self.wanted.unit) {
            let members: Vec<_> =
                package.units[index].members.iter().map(|&one| &workspace.packages[one]).collect();
            let is_package = self.packaged_member().is_some();
            args = args.for_members(&members, &package.dropped_dependencies(workspace, index));
            if !is_package {
                args = args.with(
                    members.iter().map(|one| format!("--package={}@{}", one.name, one.version)),
                );
            }
            let own = self.binaries.iter().filter(|id| {
                package.unit_of(workspace, id) == Some(index) && package.ships_binary(workspace, id)
            });
            args = args
                .for_named_targets(own.filter_map(|id| selector(id)).collect())
                .in_dir(dir, is_package && workspace.packages.len() > 1)
                .with([OsString::from("--config"), location.settings_file().into()]);
        }
        if let Some(selector) = self.wanted.binary.as_deref().and_then(selector) {
            args = args.for_targets(selector);
        }
        if self.builds.contains(&Build::RealRelease) {
            args = args.for_release(self.cargo.nextest.is_some());
        }
        if self.builds.contains(&Build::LineTables) {
            for package in &workspace.packages {
                let table = format!("--config=profile.{}.package.{}", self.profile, package.name);
                args = args.with(
                    ["debug='line-tables-only'", "strip=false"].map(|key| format!("{table}.{key}")),
                );
            }
        }
        Ok(args)
    }

    /// A test's own Cargo inherits these, so it stays out of the user's build too.
    pub(super) fn env(&self) -> Env {
        let (workspace, target_dir) = (&self.cargo.workspace, &self.variant.target_dir);
        // The copy may lie in a home that is a repository.
        let mut env = Env::new().set("GIT_CEILING_DIRECTORIES", self.variant.location.files_dir());
        if self.builds.contains(&Build::OtherTargetDir)
            || workspace.target_dir != resolved(&workspace.root.join("target"))
            || std::env::var_os("CARGO_TARGET_DIR").is_some()
        {
            env = env.set("CARGO_TARGET_DIR", target_dir);
        }
        if self.cargo.has_build_dir {
            env = env.set("CARGO_BUILD_BUILD_DIR", target_dir);
        }
        self.variables().into_iter().fold(env, |env, (name, value)| env.change(name, value))
    }

    /// The packager's variables that the build has.
    pub(super) fn variables(&self) -> Vec<Variable> {
        match self.package.zip(self.wanted.unit) {
            Some((package, unit)) if self.builds.contains(&Build::Variables) => {
                package.variables(self.project, unit)
            }
            _ => Vec::new(),
        }
    }

    /// Cargo's configuration for a packager's build. It is a file above the copy and its build, so
    /// that a test's own Cargo finds the siblings too.
    pub(super) fn settings(&self) -> Option<String> {
        let (package, workspace) = (self.package?, &self.cargo.workspace);
        let unit = &package.units[self.wanted.unit?];
        let mut settings = self.cargo.machine_settings.clone();
        let place = |dir: &Path| match workspace.member_at(dir) {
            Some(member) if package.archive(member).is_some() => {
                text(&self.variant.location.place(Package::tree_of(member), dir))
            }
            _ => text(dir),
        };
        if unit.is_package && !self.builds.contains(&Build::NoPatches) {
            for (registry, entries) in &package.patches {
                for (name, entry) in entries.as_table().into_iter().flatten() {
                    let mut entry = entry.clone();
                    if let Some(path) = entry.get_mut("path") {
                        *path = place(path.as_str().unwrap_or_default().as_ref());
                    }
                    table_at(&mut settings, &["patch", registry]).insert(name.clone(), entry);
                }
            }
        }
        for sibling in &unit.siblings {
            let entry = Table::from_iter([("path".to_owned(), place(&sibling.dir))]);
            table_at(&mut settings, &["patch", &sibling.registry])
                .insert(sibling.name.clone(), entry.into());
        }
        // Only the manifest at the root has profiles.
        let has_root =
            self.packaged_member().is_none_or(|one| workspace.members[one] == workspace.root);
        if let (false, Some(Value::Table(profiles))) = (has_root, package.manifest.get("profile")) {
            // The user may have named one. With them the tests are as fast as they were, and no dependency is built again.
            settings.insert("profile".to_owned(), without_checks(profiles).into());
        }
        if self.builds.contains(&Build::RealRelease) {
            let release = table_at(&mut settings, &["profile", "release"]);
            release.extend([("opt-level".to_owned(), 0.into()), ("lto".to_owned(), "off".into())]);
        }
        if self.builds.contains(&Build::Release) {
            let release = package.manifest.get("profile").and_then(|all| all.get("release"));
            let siblings = unit.siblings.iter().filter_map(|one| workspace.member_at(&one.dir));
            for member in unit.members.iter().copied().chain(siblings) {
                let keys = ["profile", &self.profile, "package", &workspace.packages[member].name];
                for check in CHECKS {
                    let is_on =
                        has_root && release.and_then(|own| own.get(check)) == Some(&true.into());
                    table_at(&mut settings, &keys).insert(check.to_owned(), is_on.into());
                }
            }
        }
        Some(settings.to_string())
    }

    fn packaged_member(&self) -> Option<usize> {
        let unit = &self.package?.units[self.wanted.unit?];
        if unit.is_package { Some(unit.members[0]) } else { None }
    }

    /// The member in which the user ran the tests, or else the root.
    fn users_member(&self) -> Result<PathBuf> {
        let workspace = &self.cargo.workspace;
        let given = self.cargo.args.values("--manifest-path").last().map(PathBuf::from);
        let start = resolved(&given.map_or_else(current_dir, Ok)?);
        let dir = start.ancestors().find(|dir| workspace.member_at(dir).is_some());
        Ok(dir.unwrap_or(&workspace.root).to_owned())
    }
}

/// `profiles` without the [`CHECKS`], which decide what a test does and not only how fast.
fn without_checks(profiles: &Table) -> Table {
    let kept = profiles.iter().filter(|(key, _)| !CHECKS.contains(&key.as_str()));
    let inner = |value: &Value| {
        value.as_table().map_or_else(|| value.clone(), |table| without_checks(table).into())
    };
    kept.map(|(key, value)| (key.clone(), inner(value))).collect()
}

/// The table at `keys`, which is made if need be.
fn table_at<'t>(table: &'t mut Table, keys: &[&str]) -> &'t mut Table {
    keys.iter().fold(table, |table, &key| {
        let inner = table.entry(key).or_insert_with(|| Value::Table(Table::new()));
        inner.as_table_mut().expect("only tables are put there")
    })
}

//! Lays out what the members of a workspace ship.
//!
//! Each member lies in a tree of its own, so a path that leaves a package finds nothing. The
//! workspace's root is in tree 0.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::DependencyKind;
use toml::{Table, Value};

use super::super::scenario::Build;
use super::checkout::{Checkout, Part};
use super::layout::{Layout, Source};
use super::location::Location;
use super::{manifest, shipped};
use crate::cargo::{Cargo, Workspace, binaries};
use crate::paths::resolved;

/// What the members ship, and what they leave out.
pub(crate) struct Package {
    shipped: Vec<shipped::Files>,
    /// The root files of the targets that are not shipped. They never come back.
    dropped_targets: HashSet<PathBuf>,
    /// The files that shipped tests are compiled from and that are not shipped, each with its binary.
    pub(crate) unshipped_sources: Vec<(PathBuf, String)>,
    pub(crate) has_repository: bool,
}

impl Package {
    /// `programs` has the id and the path of each test binary in the checkout.
    pub(super) fn read(
        cargo: &Cargo,
        programs: &[(String, PathBuf)],
        has_repository: bool,
    ) -> Result<Self> {
        let (workspace, shipped) = (&cargo.workspace, shipped::of_members(cargo)?);
        let all: HashSet<_> = shipped.iter().flat_map(|files| files.values()).collect();
        let targets = workspace.packages.iter().flat_map(|package| &package.targets);
        let roots = targets.map(|target| resolved(target.src_path.as_ref()));
        let dropped_targets: HashSet<_> = roots.filter(|root| !all.contains(root)).collect();
        let mut unshipped_sources = Vec::new();
        for (binary, program) in programs {
            let sources: Vec<_> = binaries::sources(program)
                .iter()
                .map(|file| resolved(&workspace.root.join(file)))
                .collect();
            let is_own = |package: &cargo_metadata::Package| {
                binary.split("::").next() == Some(&package.name)
            };
            let Some(member) = workspace.packages.iter().position(is_own) else { continue };
            if sources.first().is_none_or(|root| dropped_targets.contains(root)) {
                continue;
            }
            let own: HashSet<_> =
                shipped[member].keys().map(|name| workspace.members[member].join(name)).collect();
            let missing = sources
                .into_iter()
                .filter(|file| !workspace.is_output(file) && !own.contains(file));
            unshipped_sources.extend(missing.map(|file| (file, binary.clone())));
        }
        Ok(Self { shipped, dropped_targets, unshipped_sources, has_repository })
    }

    /// Whether the target whose root file is `root` ships.
    pub(crate) fn ships_target(&self, root: &Path) -> bool {
        !self.dropped_targets.contains(&resolved(root))
    }

    /// The number of the tree that holds the member, or the root, at `dir`.
    pub(super) fn tree_of(workspace: &Workspace, dir: &Path) -> usize {
        let member =
            workspace.members.iter().position(|member| member == dir && *member != workspace.root);
        member.map_or(0, |member| member + 1)
    }

    /// The layout of the copy under these conditions.
    pub(super) fn layout(
        &self,
        checkout: &Checkout<'_>,
        location: &Location,
        builds: &[Build],
        can_link: bool,
    ) -> Result<Layout> {
        let (workspace, has) = (checkout.workspace, |build| builds.contains(&build));
        let sources = self
            .unshipped_sources
            .iter()
            .map(|(file, _)| file)
            .filter(|file| file.starts_with(&location.top));
        let mut hidden = self.dropped_targets.clone();
        if has(Build::NoUnshippedSources) {
            hidden.extend(sources.clone().cloned());
        }
        let mut layout = Layout::default();
        for (dir, shipped) in workspace.members.iter().zip(&self.shipped) {
            let number = Self::tree_of(workspace, dir);
            let part = Part { location, number, own_dir: Some(dir), hidden: &hidden, can_link };
            if !has(Build::NoUnshippedFiles) {
                checkout.add_files(&mut layout, &part);
            }
            for file in sources.clone().filter(|file| !hidden.contains(*file)) {
                let source = if checkout.holds(file) { Source::File } else { Source::Link };
                layout.insert_if_free(location.place(number, file), source(file.clone()));
            }
            for (name, file) in shipped {
                layout.insert(location.place(number, dir).join(name), Source::File(file.clone()));
            }
            if !has(Build::NoRepository) {
                checkout.add_repository(&mut layout, &part);
            }
            if !has(Build::OtherTargetDir) {
                checkout.add_target_dir(&mut layout, &part);
            }
        }
        for dir in workspace.members.iter().chain([&workspace.root]) {
            let text = self.manifest(workspace, location, dir, has(Build::NoPathDependencies))?;
            let place = location.place(Self::tree_of(workspace, dir), dir);
            layout.insert(place.join("Cargo.toml"), Source::Text(text));
        }
        for file in ["Cargo.lock", ".config/nextest.toml"].map(|name| workspace.root.join(name)) {
            if file.exists() {
                layout.insert(location.place(0, &file), Source::File(file));
            }
        }
        Ok(layout)
    }

    /// The dev-dependencies that `cargo package` drops.
    pub(crate) fn path_dependencies(package: &cargo_metadata::Package) -> Vec<&str> {
        let dropped = package.dependencies.iter().filter(|dependency| {
            dependency.kind == DependencyKind::Development
                && dependency.path.is_some()
                && dependency.req.comparators.is_empty()
        });
        dropped
            .filter(|_| shipped::is_published(package))
            .map(|dependency| dependency.rename.as_deref().unwrap_or(&dependency.name))
            .collect()
    }

    fn manifest(
        &self,
        workspace: &Workspace,
        location: &Location,
        dir: &Path,
        drops_dependencies: bool,
    ) -> Result<String> {
        let file = dir.join("Cargo.toml");
        let place = |dir: &Path| location.place(Self::tree_of(workspace, dir), dir);
        let mut table: Table = fs_err::read_to_string(&file)?
            .parse()
            .with_context(|| format!("cannot read {file:?}"))?;
        let moved = |path: &Path| {
            let path = resolved(&dir.join(path));
            if workspace.members.contains(&path) { place(&path) } else { path }
        };
        manifest::move_paths(&mut table, &moved);
        if let Some(member) = workspace.members.iter().position(|member| member == dir) {
            let package = &workspace.packages[member];
            manifest::drop_targets(&mut table, |kind, name| {
                let mut named = package.targets.iter().filter(|target| {
                    target.name == name && target.kind.iter().any(|own| own.to_string() == kind)
                });
                named.any(|target| {
                    self.dropped_targets.contains(&resolved(target.src_path.as_ref()))
                })
            });
            let is_only_dev = |name: &str| {
                package
                    .dependencies
                    .iter()
                    .all(|other| other.name != name || other.kind == DependencyKind::Development)
            };
            let dropped =
                if drops_dependencies { Self::path_dependencies(package) } else { Vec::new() };
            manifest::drop_dev_dependencies(&mut table, &dropped, is_only_dev);
        }
        if dir != workspace.root {
            manifest::set(
                &mut table,
                "package",
                "workspace",
                manifest::text(&place(&workspace.root)),
            );
            return Ok(table.to_string());
        }
        let listed = |dirs: &[PathBuf]| {
            dirs.iter().map(|dir| manifest::text(&place(dir))).collect::<Vec<Value>>()
        };
        manifest::set(&mut table, "workspace", "members", listed(&workspace.members));
        if table["workspace"].get("default-members").is_some() {
            manifest::set(
                &mut table,
                "workspace",
                "default-members",
                listed(&workspace.default_members),
            );
        }
        Ok(table.to_string())
    }
}

//! What a packager gets of the workspace, and how that differs from the checkout.
//!
//! Each package lies in a tree of its own, so a path that leaves it finds nothing. The repository,
//! which stands for the members that are not published, is in tree 0. Under all conditions a
//! package's tree holds just what Cargo wrote. Each condition that is lifted puts something of the
//! checkout back, which is how narrowing finds a cause.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::Table;

use super::super::scenario::Build;
use super::archive::Archive;
use super::checkout::{Checkout, Part};
use super::layout::{Layout, Source};
use super::location::Location;
use super::units::{self, Archives, Unit};
use super::variables::{self, Variable};
use crate::cargo::{Cargo, Workspace};
use crate::paths::resolved;
use crate::project::Project;

pub(crate) struct Package {
    pub(crate) units: Vec<Unit>,
    pub(crate) has_repository: bool,
    archives: Archives,
    /// The workspace's own manifest, and its `[patch]` table with canonical paths.
    pub(super) manifest: Table,
    pub(super) patches: Table,
    /// For each unit, the files of Cargo's configuration that apply in the checkout, and that it lacks.
    configs: Vec<Vec<PathBuf>>,
    /// For each member that was packaged, its links that have become files or directories.
    links: BTreeMap<usize, BTreeSet<PathBuf>>,
}

impl Package {
    /// Has Cargo package the `selected` members, in `scratch`.
    pub(super) fn make(
        cargo: &Cargo,
        checkout: &Checkout<'_>,
        selected: &BTreeSet<usize>,
        scratch: &Path,
    ) -> Result<Self> {
        let (workspace, file) = (&cargo.workspace, cargo.workspace.root.join("Cargo.toml"));
        let manifest: Table = fs_err::read_to_string(&file)?
            .parse()
            .with_context(|| format!("cannot read {file:?}"))?;
        let patches = units::patches(&manifest, &workspace.root);
        let (units, mut archives) = units::find(cargo, selected, &patches, scratch)?;
        let mut links = BTreeMap::new();
        for (&member, archive) in &mut archives {
            let (dir, Some(archive)) = (&workspace.members[member], archive) else { continue };
            // Cargo packages any file that git does not ignore, but a release starts from a clean checkout.
            archive.files.retain(|name, _| !checkout.is_leftover(&dir.join(name)));
            links.insert(
                member,
                archive.files.keys().filter_map(|name| link_to(dir, name)).collect(),
            );
        }
        let has_repository = checkout.work_tree().is_some();
        let mut new =
            Self { units, has_repository, archives, manifest, patches, configs: Vec::new(), links };
        for unit in &new.units {
            let (member, mut files) = (unit.members[0], cargo.config_files.clone());
            let is_shipped = |file: &Path| match unit.is_package {
                true => new.ships(workspace, member, file),
                false => checkout.is_in_repository(file),
            };
            files.retain(|file| file.starts_with(checkout.top()) && !is_shipped(file));
            new.configs.push(files);
        }
        Ok(new)
    }

    /// The names of the members that may be published, but that Cargo cannot package.
    pub(crate) fn unpackaged<'w>(&self, workspace: &'w Workspace) -> Vec<&'w str> {
        let members =
            self.units.iter().filter(|unit| !unit.is_package).flat_map(|unit| &unit.members);
        let published = members.filter(|&&member| units::is_published(workspace, member));
        published.map(|&member| workspace.packages[member].name.as_str()).collect()
    }

    /// Whether `unit` is a package that a registry has: one that Cargo made now, or one that the user unpacked.
    pub(crate) fn is_crate(&self, workspace: &Workspace, unit: usize) -> bool {
        let Unit { members, is_package, .. } = &self.units[unit];
        *is_package || matches!(members[..], [only] if units::is_unpacked(workspace, only))
    }

    /// The index of the unit that builds `binary`.
    pub(crate) fn unit_of(&self, workspace: &Workspace, binary: &str) -> Option<usize> {
        let member = workspace.member_of(binary)?;
        self.units.iter().position(|unit| unit.members.contains(&member))
    }

    /// Whether a packager gets `binary`'s root file.
    pub(crate) fn ships_binary(&self, workspace: &Workspace, binary: &str) -> bool {
        match (self.unit_of(workspace, binary), workspace.binaries.with_id(binary)) {
            (Some(unit), Some(target)) if self.units[unit].is_package => {
                let member = self.units[unit].members[0];
                let own = workspace.packages[member].manifest_path.with_file_name("");
                let inside = target.source().strip_prefix(own).unwrap_or(target.source());
                self.ships(workspace, member, &workspace.members[member].join(inside))
            }
            _ => true,
        }
    }

    /// The files of the checkout that the packages were made from.
    pub(crate) fn files<'a>(
        &'a self,
        workspace: &'a Workspace,
    ) -> impl Iterator<Item = PathBuf> + 'a {
        self.packaged().flat_map(move |(member, archive)| {
            archive.files.keys().map(move |name| workspace.members[member].join(name))
        })
    }

    /// The names of the dev-dependencies that Cargo has dropped from `unit`.
    pub(crate) fn dropped_dependencies<'w>(
        &self,
        workspace: &'w Workspace,
        unit: usize,
    ) -> Vec<&'w str> {
        let Unit { members, is_package, .. } = &self.units[unit];
        let (true, Some(archive)) = (*is_package, self.archive(members[0])) else {
            return Vec::new();
        };
        let dropped =
            workspace.packages[members[0]].dependencies.iter().filter(|one| !archive.keeps(one));
        dropped.map(|one| one.rename.as_deref().unwrap_or(&one.name)).collect()
    }

    /// The names in the workspace's `[patch]` table, which no package has.
    pub(crate) fn patched_names(&self) -> Vec<&str> {
        let entries = self.patches.values().filter_map(toml::Value::as_table).flatten();
        entries.map(|(name, _)| name.as_str()).collect()
    }

    /// The files of Cargo's configuration that `unit` lacks.
    pub(crate) fn unshipped_configs(&self, unit: usize) -> &[PathBuf] {
        &self.configs[unit]
    }

    /// The variables that differ for the packager of `unit`.
    pub(crate) fn variables(&self, project: &Project, unit: usize) -> Vec<Variable> {
        let Unit { members, is_package, .. } = &self.units[unit];
        let own =
            if *is_package { self.archive(members[0]).and_then(Archive::config) } else { None };
        variables::differing(project, own.as_ref(), &self.configs[unit])
    }

    /// The links of `unit` that Cargo has replaced with what they lead to.
    pub(crate) fn links(&self, unit: usize) -> impl Iterator<Item = &PathBuf> {
        self.links.get(&self.units[unit].members[0]).into_iter().flatten()
    }

    pub(super) fn archive(&self, member: usize) -> Option<&Archive> {
        self.archives.get(&member)?.as_ref()
    }

    fn packaged(&self) -> impl Iterator<Item = (usize, &Archive)> {
        self.archives.iter().filter_map(|(&member, archive)| Some((member, archive.as_ref()?)))
    }

    fn ships(&self, workspace: &Workspace, member: usize, file: &Path) -> bool {
        let (name, archive) = (file.strip_prefix(&workspace.members[member]), self.archive(member));
        name.is_ok_and(|name| archive.is_some_and(|archive| archive.files.contains_key(name)))
    }

    /// The number of the tree that holds the package of `member`.
    pub(super) fn tree_of(member: usize) -> usize {
        member + 1
    }

    /// By its tree, the directory of each package in the checkout, and the name that it unpacks to.
    pub(super) fn unpacked_names(
        &self,
        workspace: &Workspace,
    ) -> BTreeMap<usize, (PathBuf, String)> {
        let named = |(member, archive): (usize, &Archive)| {
            (Self::tree_of(member), (workspace.members[member].clone(), archive.name.clone()))
        };
        self.packaged().map(named).collect()
    }

    /// The layout of the copy under these conditions.
    pub(super) fn layout(
        &self,
        checkout: &Checkout<'_>,
        location: &Location,
        builds: &[Build],
        can_link: bool,
    ) -> Layout {
        let (workspace, has) = (checkout.workspace, |build| builds.contains(&build));
        let mut layout = Layout::default();
        let add_surroundings = |layout: &mut Layout, part: &Part<'_>| {
            if !has(Build::NoRepository) {
                checkout.add_repository(layout, part);
            }
            if !has(Build::OtherTargetDir) {
                checkout.add_target_dir(layout, part);
            }
        };
        for (member, archive) in self.packaged() {
            let (dir, number) = (&workspace.members[member], Self::tree_of(member));
            // The configuration is a condition of its own.
            let hidden = dir.ancestors().skip(1).map(|above| above.join(".cargo"));
            let hidden: HashSet<_> = hidden.chain(self.configs.concat()).collect();
            let part = Part { own_dir: Some(dir), hidden, can_link, ..Part::new(location, number) };
            if !has(Build::NoUnshippedFiles) {
                checkout.add_files(&mut layout, &part);
            }
            for (name, source) in &archive.files {
                layout.insert(location.place(number, &dir.join(name)), source.clone());
            }
            if !has(Build::NoUnshippedFiles) {
                // The checkout's workspace is above the package now, and must not claim it.
                layout.append(&location.place(number, &dir.join("Cargo.toml")), "\n[workspace]\n");
            }
            if !has(Build::NoLinks) {
                self.add_links(&mut layout, &part, member, dir);
            }
            checkout.add_lock_file(&mut layout, &location.place(number, dir));
            add_surroundings(&mut layout, &part);
        }
        for (unit, configs) in self.units.iter().zip(&self.configs) {
            let number = if unit.is_package { Self::tree_of(unit.members[0]) } else { 0 };
            if !unit.is_package {
                let part = Part {
                    hidden: configs
                        .iter()
                        .flat_map(|file| [file.clone(), file.with_file_name("")])
                        .collect(),
                    can_link,
                    has_only_committable: has(Build::NoUnshippedFiles)
                        && !units::is_unpacked(workspace, unit.members[0]),
                    ..Part::new(location, number)
                };
                checkout.add_workspace(&mut layout, &part);
                checkout.add_rest_of_repository(&mut layout, &part);
                add_surroundings(&mut layout, &part);
            }
            if !has(Build::NoCargoConfig) {
                for file in configs {
                    layout.insert(location.place(number, file), Source::File(file.clone()));
                }
            }
        }
        layout
    }

    /// Makes the links of `member` links again.
    fn add_links(&self, layout: &mut Layout, part: &Part<'_>, member: usize, dir: &Path) {
        for link in &self.links[&member] {
            let (place, real) = (part.location.place(part.number, link), resolved(link));
            let is_shipped =
                real.starts_with(dir) && layout.has(&part.location.place(part.number, &real));
            match link.read_link() {
                Ok(own) if is_shipped && own.is_relative() => {
                    layout.insert(place, Source::Link(own))
                }
                _ if part.can_link => layout.insert(place, Source::Link(real)),
                _ => {}
            }
        }
    }
}

/// The outermost link on the way from `dir` to its file `name`.
fn link_to(dir: &Path, name: &Path) -> Option<PathBuf> {
    let inside = name.ancestors().filter(|part| !part.as_os_str().is_empty());
    inside.map(|part| dir.join(part)).filter(|path| path.is_symlink()).last()
}

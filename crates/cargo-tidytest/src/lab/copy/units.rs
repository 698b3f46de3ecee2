//! Which members a packager builds together, and what each such build needs beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::{Dependency, DependencyKind};
use toml::{Table, Value};

use super::super::pool;
use super::archive::Archive;
use crate::cargo::{Cargo, Workspace};
use crate::paths::resolved;

const CRATES_IO: &str = "crates-io";

/// What a packager builds in one go: the package of one member, or the repository with its unpublished members.
pub(crate) struct Unit {
    /// The selected members, as indexes into the workspace's.
    pub(crate) members: Vec<usize>,
    /// Whether it is a package. Otherwise it is the repository.
    pub(crate) is_package: bool,
    /// The dependencies that a packager takes from a registry, and that may not be there yet.
    pub(super) siblings: BTreeSet<Sibling>,
}

/// A dependency that is on this disk, and is published together with the package.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sibling {
    /// The key of its registry in a `[patch]` table.
    pub(super) registry: String,
    pub(super) name: String,
    pub(super) dir: PathBuf,
}

/// The archive of each member that was packaged, or `None` where Cargo can make none.
pub(super) type Archives = BTreeMap<usize, Option<Archive>>;

/// Packages the `selected` members and their siblings in `scratch`, and sorts the selected ones into units.
/// `patches` is the workspace's `[patch]` table.
pub(super) fn find(
    cargo: &Cargo,
    selected: &BTreeSet<usize>,
    patches: &Table,
    scratch: &Path,
) -> Result<(Vec<Unit>, Archives)> {
    let workspace = &cargo.workspace;
    let published: Vec<_> =
        selected.iter().copied().filter(|&member| is_published(workspace, member)).collect();
    let (mut archives, mut wanted) = (Archives::new(), published.clone());
    // Only a package's own manifest tells which siblings it needs, so they come in rounds.
    while !wanted.is_empty() {
        let make = |member: usize| {
            Ok((member, Archive::make(cargo, member, &scratch.join(member.to_string()))?))
        };
        archives.extend(pool::map(wanted, make)?);
        let all =
            published.iter().flat_map(|&member| siblings(workspace, member, &archives, patches));
        let members: BTreeSet<_> =
            all.filter_map(|sibling| workspace.member_at(&sibling.dir)).collect();
        wanted = members.into_iter().filter(|member| !archives.contains_key(member)).collect();
    }

    let mut units = Vec::new();
    let mut repository = Unit { members: Vec::new(), is_package: false, siblings: BTreeSet::new() };
    for &member in selected {
        let siblings = siblings(workspace, member, &archives, patches);
        let mut needed =
            siblings.iter().filter_map(|one| workspace.member_at(&one.dir)).chain([member]);
        if published.contains(&member) && needed.all(|one| archives[&one].is_some()) {
            units.push(Unit { members: vec![member], is_package: true, siblings });
        } else {
            repository.members.push(member);
        }
    }
    if !repository.members.is_empty() {
        units.push(repository);
    }
    Ok((units, archives))
}

/// Whether `member` is a package that was unpacked, which Cargo refuses to package again.
pub(super) fn is_unpacked(workspace: &Workspace, member: usize) -> bool {
    workspace.members[member].join("Cargo.toml.orig").exists()
}

fn is_published(workspace: &Workspace, member: usize) -> bool {
    let registries = workspace.packages[member].publish.as_ref();
    registries.is_none_or(|registries| !registries.is_empty()) && !is_unpacked(workspace, member)
}

/// The siblings that the tests of `member` need, as far as `archives` tell.
fn siblings(
    workspace: &Workspace,
    member: usize,
    archives: &Archives,
    patches: &Table,
) -> BTreeSet<Sibling> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![member]);
    while let Some(next) = pending.pop() {
        let Some(Some(archive)) = archives.get(&next) else { continue };
        for dependency in &workspace.packages[next].dependencies {
            let is_built = next == member || dependency.kind != DependencyKind::Development;
            if is_built
                && archive.keeps(dependency)
                && let Some(sibling) = as_sibling(workspace, dependency, patches)
                && !found.contains(&sibling)
            {
                pending.extend(workspace.member_at(&sibling.dir));
                found.insert(sibling);
            }
        }
    }
    found
}

/// `dependency` as a sibling, if it has a path, or if a `[patch]` leads it to a member.
fn as_sibling(workspace: &Workspace, dependency: &Dependency, patches: &Table) -> Option<Sibling> {
    let registry = dependency.registry.as_deref().unwrap_or(CRATES_IO).to_owned();
    let dir = match &dependency.path {
        Some(path) => resolved(path.as_ref()),
        None => {
            let dir =
                Path::new(patches.get(&registry)?.get(&dependency.name)?.get("path")?.as_str()?);
            workspace.members[workspace.member_at(dir)?].clone()
        }
    };
    Some(Sibling { registry, name: dependency.name.clone(), dir })
}

/// The `[patch]` table of the workspace's `manifest`, with canonical paths.
pub(super) fn patches(manifest: &Table, root: &Path) -> Table {
    let mut all = manifest.get("patch").and_then(Value::as_table).cloned().unwrap_or_default();
    let entries = all.iter_mut().filter_map(|(_, registry)| registry.as_table_mut()).flatten();
    for path in entries.filter_map(|(_, entry)| entry.get_mut("path")) {
        *path = super::manifest::text(&resolved(&root.join(path.as_str().unwrap_or_default())));
    }
    all
}

//! The directories that are compared before and after the tests.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use testmain::Env;
use treeguard::{Checks, Place, Snapshot, SnapshotOptions, TreeCheck};

use super::stored::{StoredPath, resolved};
use crate::encoding::{decode, encode};
use crate::git;

pub(crate) const VERSION_CONTROL: [&str; 3] = [".git", ".jj", ".hg"];
/// The parts of a repository that only a commit, a `git config` or the like changes. The last three are
/// Mercurial's and Jujutsu's.
const REPOSITORY_PARTS: [&str; 8] =
    ["HEAD", "config", "hooks", "packed-refs", "refs", "store", "hgrc", "repo"];
/// An editor's background fetch writes to these.
const FETCHED_REFS: [&str; 2] = ["refs/remotes", "refs/prefetch"];

/// Every path in it is canonical.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tree {
    pub(crate) root: StoredPath,
    /// The workspace members that lie beside the root.
    pub(crate) outer_members: Vec<StoredPath>,
    /// What is written by the build, or on purpose.
    pub(crate) skip: Vec<StoredPath>,
    /// The repositories of the project, and the `.git` files that lead to them.
    pub(crate) repository: Vec<StoredPath>,
    /// The top of each work tree that holds the project.
    pub(crate) work_trees: Vec<StoredPath>,
}

impl Tree {
    pub(crate) fn new(root: &Path, members: &[PathBuf], skip: Vec<PathBuf>) -> Self {
        let is_inside_another = |member: &Path| {
            member.starts_with(root)
                || members.iter().any(|other| other != member && member.starts_with(other))
        };
        let outer_members: Vec<_> = members
            .iter()
            .filter(|member| !is_inside_another(member))
            .map(StoredPath::from)
            .collect();
        let dirs =
            outer_members.iter().map(|member| &**member).chain([root]).flat_map(Path::ancestors);
        let mut work_trees: Vec<_> = dirs
            .filter(|dir| VERSION_CONTROL.iter().any(|name| dir.join(name).exists()))
            .map(StoredPath::from)
            .collect();
        work_trees.sort();
        work_trees.dedup();
        Self {
            root: root.into(),
            outer_members,
            skip: skip.iter().map(|path| resolved(path).into()).collect(),
            repository: work_trees
                .iter()
                .flat_map(|top| repository_paths(top))
                .map(StoredPath::from)
                .collect(),
            work_trees,
        }
    }

    /// The root and the members beside it.
    pub(crate) fn dirs(&self) -> impl Iterator<Item = &Path> {
        [&self.root].into_iter().chain(&self.outer_members).map(|dir| &**dir)
    }

    /// Lists it all, encoded for [`Self::add_checks`] in this process or another.
    pub(crate) fn snapshots(&self) -> Result<Vec<u8>> {
        let mut snapshots = Vec::new();
        let mut skip: Vec<_> = self.skip.iter().map(|path| path.to_path_buf()).collect();
        for dir in self.dirs() {
            snapshots
                .push((true, TreeCheck::start(dir, &Env::new(), &skip)?.snapshot().to_bytes()));
            // A member may hold the root.
            skip.push(dir.to_owned());
        }
        for git_dir in self.repository.iter().filter(|path| path.is_dir()) {
            let options = SnapshotOptions::new()
                .only(&REPOSITORY_PARTS)
                .skip(FETCHED_REFS.map(|refs| git_dir.join(refs)));
            // A repository that cannot be read cannot be harmed either.
            snapshots.extend(options.take(&**git_dir).map(|snapshot| (false, snapshot.to_bytes())));
        }
        Ok(encode(&snapshots))
    }

    pub(crate) fn add_checks(&self, snapshots: &[u8], checks: &mut Checks) -> Result<()> {
        for (is_source, bytes) in decode::<Vec<(bool, Vec<u8>)>>(snapshots)? {
            let place = if is_source { Place::Tree } else { Place::Outside };
            checks.add(
                TreeCheck::from(Snapshot::from_bytes(&bytes)?).reporting_as(place, &self.root),
            );
        }
        Ok(())
    }
}

/// `.git`, `.jj` and `.hg` themselves and, for a linked work tree or a submodule, the directories that it leads to.
fn repository_paths(work_tree: &Path) -> Vec<PathBuf> {
    let own = match git::own_dir(work_tree) {
        Some(dir) if work_tree.join(".git").is_file() => Some(resolved(&dir)),
        _ => None,
    };
    let common = own.as_deref().and_then(|own| {
        Some(resolved(&own.join(std::fs::read_to_string(own.join("commondir")).ok()?.trim())))
    });
    let present =
        VERSION_CONTROL.iter().map(|name| work_tree.join(name)).filter(|path| path.exists());
    present.map(|path| resolved(&path)).chain(own).chain(common).collect()
}

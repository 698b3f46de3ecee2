//! Lays out the checkout's own files in a copy.
//!
//! A file is copied only if it is in the workspace and git does not ignore it. Anything else is at
//! most a link, which holds no data and which the tracer lets no test write through. What lies above
//! the workspace gets its link only once a test or a build has looked for it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tidytest_trace::{Action, Effect, Trace};

use super::layout::{Layout, Source};
use super::location::Location;
use super::manifest;
use crate::cargo::Workspace;
use crate::evidence::Run;
use crate::git;
use crate::paths::{Area, CACHE_TAG, StoredPath, Tree, VERSION_CONTROL, resolved, time_of_writing};

pub(super) struct Checkout<'p> {
    pub(super) workspace: &'p Workspace,
    tree: &'p Tree,
    ignored: HashSet<PathBuf>,
    /// The top of the repository's work tree.
    work_tree: Option<PathBuf>,
    notes: Notes,
}

/// What searches have learned of a checkout. It is only a hint, so an unreadable one counts as empty.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notes {
    /// What was looked for in vain in a copy.
    wanted: BTreeSet<StoredPath>,
    /// The links that tests write through, and that must be real copies.
    written: BTreeSet<StoredPath>,
    /// What ordinary runs have left, and a fresh checkout would lack, with its time of writing.
    leftovers: BTreeMap<StoredPath, Option<SystemTime>>,
}

/// The paths in the tree that the tests of an ordinary run wrote.
#[derive(Default)]
pub(super) struct Written {
    made: Vec<PathBuf>,
    /// Those that were there already, and that a test started by emptying or replacing.
    replaced: Vec<PathBuf>,
}

/// One tree of a copy.
pub(super) struct Part<'a> {
    pub(super) location: &'a Location,
    pub(super) number: usize,
    /// The only directory whose files are copied, where the rest of the workspace can be linked.
    pub(super) own_dir: Option<&'a Path>,
    pub(super) hidden: HashSet<PathBuf>,
    /// Whether a tracer keeps every test from writing through a link.
    pub(super) can_link: bool,
    /// Whether it lacks what git ignores, and what lies outside the repository.
    pub(super) has_only_committable: bool,
}

impl<'a> Part<'a> {
    /// The tree with this `number`, which has everything.
    pub(super) fn new(location: &'a Location, number: usize) -> Self {
        let hidden = HashSet::new();
        Self {
            location,
            number,
            own_dir: None,
            hidden,
            can_link: true,
            has_only_committable: false,
        }
    }
}

impl Written {
    pub(super) fn by(run: &Run) -> Self {
        let mut written = Self::default();
        for (path, history) in &run.trace.paths {
            let first = history
                .touches
                .iter()
                .find(|touch| touch.effect == Effect::Done && touch.action.changes_entry());
            match first.map(|touch| touch.action) {
                _ if run.areas.of(path.as_ref()) != Area::Tree => {}
                Some(_) if !history.existed => written.made.push(path.into()),
                Some(Action::Truncate | Action::MoveHere | Action::Remove) => {
                    written.replaced.push(path.into())
                }
                _ => {}
            }
        }
        let strays = run.changes.iter().filter(|change| change.is_from_earlier_run);
        written.made.extend(strays.map(|change| change.finding.absolute.clone()));
        written
    }
}

impl<'p> Checkout<'p> {
    pub(super) fn read(
        workspace: &'p Workspace,
        tree: &'p Tree,
        notes: Notes,
        written: &Written,
    ) -> Self {
        let manifest = workspace.root.join("Cargo.toml");
        let list = |dir| {
            git::paths(
                dir,
                &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"],
            )
        };
        let mut ignored: HashSet<_> = tree.dirs().flat_map(list).collect();
        // A repository further up, such as one for dotfiles, may ignore the whole project.
        if manifest.ancestors().any(|path| ignored.contains(path)) {
            ignored.clear();
        }
        let holds_all =
            |dir: &&Path| workspace.members.iter().all(|member| member.starts_with(dir));
        let work_tree =
            workspace.root.ancestors().filter(holds_all).find(|dir| dir.join(".git").exists());
        let mut checkout =
            Self { workspace, tree, ignored, work_tree: work_tree.map(Path::to_owned), notes };
        checkout.note_leftovers(written);
        checkout
    }

    /// A file that a test replaced is a leftover too if git does not have it, or an earlier run made it.
    fn note_leftovers(&mut self, written: &Written) {
        let known = std::mem::take(&mut self.notes.leftovers);
        if known.is_empty() && written.made.is_empty() && written.replaced.is_empty() {
            return;
        }
        let tracked: HashSet<_> = self.tree.dirs().flat_map(git::tracked_files).collect();
        let is_in_git = tracked.contains(&self.workspace.root.join("Cargo.toml"));
        let replaced =
            written.replaced.iter().filter(|path| is_in_git || known.contains_key(&path.into()));
        let unchanged = known.iter().filter(|(path, time)| time_of_writing(path) == Some(**time));
        let paths = written
            .made
            .iter()
            .chain(replaced)
            .map(PathBuf::as_path)
            .chain(unchanged.map(|(path, _)| &**path));
        let leftovers = paths
            .filter(|path| !tracked.contains(*path))
            .filter_map(|path| Some((path.into(), time_of_writing(path)?)));
        self.notes.leftovers = leftovers.collect();
    }

    pub(super) fn notes(&self) -> &Notes {
        &self.notes
    }

    pub(super) fn work_tree(&self) -> Option<&Path> {
        self.work_tree.as_deref()
    }

    /// The directory that each tree of a copy stands for. It holds the repository and each path
    /// dependency, with some room above for a test's `../..`.
    pub(super) fn top(&self) -> PathBuf {
        let dependencies = self.workspace.packages.iter().flat_map(|package| &package.dependencies);
        let mut dirs: Vec<_> =
            dependencies.filter_map(|one| Some(resolved(one.path.as_ref()?.as_ref()))).collect();
        dirs.extend(
            self.tree.dirs().map(|dir| dir.ancestors().take(3).last().unwrap_or(dir).to_owned()),
        );
        dirs.extend(self.work_tree.clone());
        let root = &self.workspace.root;
        let top = root.ancestors().find(|top| dirs.iter().all(|dir| dir.starts_with(top)));
        top.or(root.ancestors().last()).unwrap_or(root).to_owned()
    }

    /// Learns from `trace` what the copy with this `layout` lacked. It tells whether any of that is new.
    pub(super) fn learn(&mut self, trace: &Trace, location: &Location, layout: &Layout) -> bool {
        let mut is_new = false;
        for (path, history) in &trace.paths {
            if history.touches.iter().any(|touch| touch.action == Action::LookUp)
                && let Some((_, top)) = location.missing(path.as_ref())
                && !is_version_control(&top)
            {
                is_new |= self.notes.wanted.insert(top.into());
            }
        }
        for path in trace.refused.keys().map(Path::new).filter(|path| !is_version_control(path)) {
            if let Some(linked) = layout.link_over(path).filter(|linked| self.holds(linked)) {
                is_new |= self.notes.written.insert(linked.into());
            }
        }
        is_new
    }

    /// Forgets which links tests write through, since copying them has proved too much.
    pub(super) fn forget_written(&mut self) {
        self.notes.written.clear();
    }

    /// Whether an ordinary run left `path`, which a fresh checkout would lack.
    pub(super) fn is_leftover(&self, path: &Path) -> bool {
        self.notes.leftovers.contains_key(&path.into())
    }

    /// Whether an archive of the repository would have `path`, or something under it.
    pub(super) fn is_in_repository(&self, path: &Path) -> bool {
        if self.holds(path) {
            return !path.ancestors().any(|above| self.ignored.contains(above));
        }
        let list = [
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
            "--",
            &path.to_string_lossy(),
        ];
        self.work_tree().is_some_and(|top| !git::paths(top, &list).is_empty())
    }

    /// Whether `path` is in the workspace.
    pub(super) fn holds(&self, path: &Path) -> bool {
        self.tree.dirs().any(|dir| path.starts_with(dir))
    }

    /// Adds the files of the workspace, and the links that were wanted.
    pub(super) fn add_files(&self, layout: &mut Layout, part: &Part<'_>) {
        for dir in self.tree.dirs() {
            self.add_path(layout, part, dir, false);
        }
        if !part.can_link {
            return;
        }
        let wanted = self.notes.wanted.iter().map(|path| &**path);
        for path in wanted.filter(|path| path.starts_with(&part.location.top) && path.exists()) {
            if !self.is_left_out(part, path) && !self.is_leftover(path) {
                layout.insert_if_free(
                    part.location.place(part.number, path),
                    Source::Link(path.to_owned()),
                );
            }
        }
    }

    fn is_left_out(&self, part: &Part<'_>, path: &Path) -> bool {
        part.hidden.contains(path)
            || self.workspace.is_output(&resolved_if_link(path))
            || part.has_only_committable && !self.is_in_repository(path)
    }

    fn add_path(&self, layout: &mut Layout, part: &Part<'_>, path: &Path, is_in_ignored: bool) {
        let (Ok(found), place) = (path.symlink_metadata(), part.location.place(part.number, path))
        else {
            return;
        };
        let is_leftover = self.is_leftover(path);
        if self.is_left_out(part, path)
            || is_leftover && !found.is_dir()
            || path == self.workspace.root.join(".git")
        {
            return;
        }
        let is_ignored = is_in_ignored
            || self.ignored.contains(path)
            || self.tree.skip.iter().any(|dir| **dir == *path)
            || found.is_dir() && path != self.workspace.root && path.join(CACHE_TAG).exists()
            || path.file_name().is_some_and(|name| is_version_control(name.as_ref()));
        let is_anothers = part
            .own_dir
            .is_some_and(|own| part.can_link && !path.starts_with(own) && !own.starts_with(path));
        let is_needed = path.ancestors().any(|above| {
            self.notes.written.contains(&above.into())
                || !part.can_link && self.notes.wanted.contains(&above.into())
        });
        if (is_ignored || is_anothers)
            && !is_needed
            && !(found.is_dir() && self.hides_something_in(path))
        {
            if part.can_link {
                layout.insert(place, Source::Link(path.to_owned()));
            }
        } else if found.is_symlink() {
            let target = resolved(path);
            if self.holds(&target)
                && let Ok(own) = path.read_link()
            {
                let own =
                    if own.is_absolute() { part.location.place(part.number, &target) } else { own };
                layout.insert(place, Source::Link(own));
            } else if part.can_link {
                layout.insert(place, Source::Link(target));
            }
        } else if found.is_file() {
            layout.insert(place, Source::File(path.to_owned()));
        } else if found.is_dir() {
            if !is_leftover {
                layout.insert(place, Source::Dir);
            }
            for entry in path.read_dir().into_iter().flatten().flatten() {
                self.add_path(layout, part, &entry.path(), is_ignored);
            }
        }
    }

    /// Whether a link to `dir` would bring back a leftover or the user's own build.
    fn hides_something_in(&self, dir: &Path) -> bool {
        self.notes.leftovers.keys().any(|path| path.starts_with(dir))
            || self.workspace.output_dirs.iter().any(|output| output.starts_with(dir))
    }

    pub(super) fn add_repository(&self, layout: &mut Layout, part: &Part<'_>) {
        let Some(top) = &self.work_tree else { return };
        let source = if part.can_link {
            Source::Link(top.join(".git"))
        } else {
            Source::Repository(top.clone())
        };
        layout.insert(part.location.place(part.number, &top.join(".git")), source);
    }

    /// Puts the copy's own build where the checkout has its target directory.
    pub(super) fn add_target_dir(&self, layout: &mut Layout, part: &Part<'_>) {
        let usual = self.workspace.root.join("target");
        let dirs = self.workspace.output_dirs.iter().chain([&usual]);
        for dir in dirs.filter(|dir| self.holds(dir) && self.workspace.is_output(&resolved(dir))) {
            layout.insert_if_free(
                part.location.place(part.number, dir),
                Source::Link(part.location.build_dir()),
            );
        }
    }

    /// The layout of a copy of the whole checkout.
    pub(super) fn layout(&self, location: &Location) -> Layout {
        let mut layout = Layout::default();
        let part = Part::new(location, 0);
        self.add_workspace(&mut layout, &part);
        self.add_repository(&mut layout, &part);
        self.add_target_dir(&mut layout, &part);
        layout
    }

    /// Adds the files, and all else that Cargo needs to build the whole workspace.
    pub(super) fn add_workspace(&self, layout: &mut Layout, part: &Part<'_>) {
        let place = |path: &Path| part.location.place(part.number, path);
        self.add_files(layout, part);
        self.add_lock_file(layout, &place(&self.workspace.root));
        for (file, text) in self.manifests_with_outside_paths().into_iter().flatten() {
            layout.insert(place(&file), Source::Text(text));
        }
    }

    /// Copies the tracked files above the workspace, where no tracer can tell which of them need a link.
    pub(super) fn add_rest_of_repository(&self, layout: &mut Layout, part: &Part<'_>) {
        let (false, Some(top)) = (part.can_link, self.work_tree()) else { return };
        let tracked = git::tracked_files(top);
        if tracked.contains(&self.workspace.root.join("Cargo.toml")) {
            for file in tracked.into_iter().filter(|file| !self.holds(file) && file.is_file()) {
                layout.insert_if_free(part.location.place(part.number, &file), Source::File(file));
            }
        }
    }

    /// Puts the checkout's lock file in `dir`, so that a build there uses the versions that are already built.
    pub(super) fn add_lock_file(&self, layout: &mut Layout, dir: &Path) {
        layout.insert(dir.join("Cargo.lock"), Source::File(self.workspace.root.join("Cargo.lock")));
    }

    /// The manifests that name a package outside the workspace, with its real path. Cargo would build it
    /// again under any other. There are none if such a package leads back, since a member must be there only once.
    fn manifests_with_outside_paths(&self) -> Option<Vec<(PathBuf, String)>> {
        let read = |dir: &Path| {
            std::fs::read_to_string(dir.join("Cargo.toml")).ok()?.parse::<toml::Table>().ok()
        };
        let packages = |dir: &Path, table: &toml::Table| -> Vec<_> {
            manifest::paths(table).iter().map(|path| resolved(&dir.join(path))).collect()
        };
        let mut changed = Vec::new();
        for dir in self.workspace.members.iter().chain([&self.workspace.root]) {
            let mut table = read(dir)?;
            let mut outside = packages(dir, &table);
            outside.retain(|other| !self.holds(other));
            for other in &outside {
                if packages(other, &read(other)?).iter().any(|next| self.holds(next)) {
                    return None;
                }
            }
            if !outside.is_empty() {
                manifest::move_paths(&mut table, &|path| {
                    let real = resolved(&dir.join(path));
                    if self.holds(&real) { path.to_owned() } else { real }
                });
                changed.push((dir.join("Cargo.toml"), table.to_string()));
            }
        }
        Some(changed)
    }
}

fn is_version_control(path: &Path) -> bool {
    path.iter().any(|part| VERSION_CONTROL.iter().any(|name| part == *name))
}

fn resolved_if_link(path: &Path) -> PathBuf {
    if path.is_symlink() { resolved(path) } else { path.to_owned() }
}

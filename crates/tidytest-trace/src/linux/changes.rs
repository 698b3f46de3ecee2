//! What a stopped call would do, path by path.

use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::calls::{FileCall, PathArg, opens_to_change};
use super::fuse;
use super::log::Shared;
use super::refusal::Need;
use super::resolve::{Unresolved, View, unresolved};
use crate::{Action, BlindSpot, Zone};

/// What one call does to one path.
pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) zone: Zone,
    pub(super) action: Action,
    pub(super) need: Need,
    /// What is there before the call. It is not looked at in the plain directory.
    pub(super) before: Option<Metadata>,
    /// Whether the call is about a directory.
    pub(super) is_dir: bool,
}

impl Change {
    pub(super) fn new(
        shared: &Shared,
        view: View<'_>,
        path: PathBuf,
        action: Action,
        need: Need,
    ) -> Self {
        let zone = shared.policy.files.zone(&path);
        let mut change = Self { path, zone, action, need, before: None, is_dir: false };
        if !view.is_plain(&change.path) {
            change.look();
        }
        change
    }

    /// Looks at what is there.
    pub(super) fn look(&mut self) {
        self.before = self.path.symlink_metadata().ok();
        if self.need != Need::Absence {
            self.is_dir |= self.before.as_ref().is_some_and(Metadata::is_dir);
        }
    }

    /// Whether what happens to its path is recorded.
    pub(super) fn is_recorded(&self) -> bool {
        // The policy has asked for a lookup, whatever its zone.
        self.action == Action::LookUp || self.zone != Zone::Free
    }

    /// The inode, if it is a file with several names.
    pub(super) fn linked_inode(&self) -> Option<(u64, u64)> {
        let before =
            self.before.as_ref().filter(|before| before.is_file() && before.nlink() > 1)?;
        Some((before.dev(), before.ino()))
    }

    /// Whether it changes the inode itself, and so the file under each of its names.
    pub(super) fn changes_inode(&self) -> bool {
        matches!(
            self.action,
            Action::Truncate | Action::Append | Action::OpenForWriting | Action::SetAttributes
        )
    }
}

/// What `call` would do. A rename lists its source first.
pub(super) fn of(
    shared: &Shared,
    view: View<'_>,
    call: FileCall,
) -> Result<Vec<Change>, Unresolved> {
    let change = |path, action, need| {
        Ok(Change::new(shared, view, view.path_to_change(path)?, action, need))
    };
    let changes = match call {
        FileCall::Open { path, flags } => open(shared, view, path, flags)?,
        FileCall::OpenHow { path, how } => open(
            shared,
            view,
            path,
            i32::from_ne_bytes(view.tid.read_array(how).map_err(unresolved)?),
        )?,
        FileCall::MakeDir(path) => {
            vec![Change { is_dir: true, ..change(path, Action::Create, Need::Absence)? }]
        }
        FileCall::MakeNode(path) => {
            let change = change(path, Action::Create, Need::Absence)?;
            if change.zone == Zone::Private {
                shared.distrust_private_dir();
            }
            vec![change]
        }
        FileCall::Unlink(path) => vec![change(path, Action::Remove, Need::RemovableFile)?],
        FileCall::RemoveDir(path) => {
            vec![Change { is_dir: true, ..change(path, Action::Remove, Need::RemovableDir)? }]
        }
        FileCall::Rename { from, to, flags } => {
            let (action, need) = match flags {
                _ if flags & libc::RENAME_EXCHANGE != 0 => (Action::MoveHere, Need::Movable),
                _ if flags & libc::RENAME_NOREPLACE != 0 => (Action::MoveAway, Need::Absence),
                _ => (Action::MoveAway, Need::Replaceable),
            };
            let (from, to) =
                (change(from, action, Need::Movable)?, change(to, Action::MoveHere, need)?);
            if view.is_plain(&from.path) != view.is_plain(&to.path) {
                shared.distrust_private_dir();
            }
            if from.path == to.path { Vec::new() } else { vec![from, to] }
        }
        // The source may be a file with no name, from `O_TMPFILE`.
        FileCall::Link { from, to } => {
            let source = change(from, Action::Link, Need::Presence).ok();
            let changes: Vec<_> =
                source.into_iter().chain([change(to, Action::Create, Need::Absence)?]).collect();
            if changes.iter().any(|change| change.zone == Zone::Private) {
                shared.distrust_private_dir();
            }
            changes
        }
        FileCall::Truncate(path) => vec![change(path, Action::Truncate, Need::Writable)?],
        FileCall::SetAttributes { path, mode } => {
            let change = change(path, Action::SetAttributes, Need::Ownership)?;
            // The same mode again moves only the change time.
            if mode.is_some()
                && mode == change.before.as_ref().map(|before| before.mode() & 0o7777)
                && !shared.policy.is_strict
            {
                return Ok(Vec::new());
            }
            // git renews the times of the objects that a local clone links to, which harms none.
            let mut changes = other_names(shared, view, &change);
            changes.retain(|other| mode.is_some() || other.zone != Zone::ReadOnly);
            changes.push(change);
            return Ok(changes);
        }
        FileCall::LookUp(path) => look_up(shared, view, path)?,
    };
    let written = changes.first().filter(|change| change.changes_inode());
    let others = written.map(|change| other_names(shared, view, change)).unwrap_or_default();
    Ok(others.into_iter().chain(changes).collect())
}

fn look_up(shared: &Shared, view: View<'_>, path: PathArg) -> Result<Vec<Change>, Unresolved> {
    let text = view.text(path.text)?;
    // With no text it asks about a descriptor. Lookups are many, so their links are not followed.
    if text.as_os_str().is_empty() {
        return Ok(Vec::new());
    }
    let path = view.without_dots(path.dir, &text)?;
    let is_wanted = shared.policy.files.records_lookup(&path) && !view.is_served_by_tests(&path);
    if !is_wanted {
        return Ok(Vec::new());
    }
    Ok(vec![Change::new(shared, view, path, Action::LookUp, Need::Presence)])
}

fn open(
    shared: &Shared,
    view: View<'_>,
    path: PathArg,
    flags: i32,
) -> Result<Vec<Change>, Unresolved> {
    if !opens_to_change(flags) {
        return Ok(Vec::new());
    }
    let has = |flag| flags & flag == flag;
    let need = match (has(libc::O_CREAT), has(libc::O_EXCL)) {
        (true, true) => Need::Absence,
        (true, false) => Need::WritableOrAbsent,
        (false, _) => Need::Writable,
    };
    let action = match need {
        Need::Absence => Action::Create,
        _ if has(libc::O_TRUNC) => Action::Truncate,
        _ if has(libc::O_APPEND) => Action::Append,
        _ => Action::OpenForWriting,
    };
    let follows = need != Need::Absence && !has(libc::O_NOFOLLOW);
    let at = |follow| {
        Ok(Change::new(shared, view, view.path_to_change(path.following(follow))?, action, need))
    };
    // Few paths end in a link, so it is cheaper to look first. But one may end in a mount of the thread's.
    let mut change = at(follows && view.may_differ)?;
    if follows && change.before.as_ref().is_some_and(Metadata::is_symlink) {
        change = at(true)?;
    }
    if change.path == Path::new(fuse::DEVICE) {
        shared.fuse.expect_mounts(view.tid);
    }
    let (Some(before), false) = (&change.before, need == Need::Absence) else {
        return Ok(vec![change]);
    };
    if before.file_type().is_fifo()
        && !matches!(change.zone, Zone::Private | Zone::Free)
        && !shared.log().is_tests_own(&change.path)
    {
        return Err(Unresolved::Unseen(BlindSpot::ForeignPipe));
    }
    // Writing to a device or a pipe changes no file.
    let only_creates = flags & (libc::O_ACCMODE | libc::O_TRUNC) == libc::O_RDONLY;
    Ok(if only_creates || !before.is_file() { Vec::new() } else { vec![change] })
}

/// A write to a file changes it under each of its other names too.
fn other_names(shared: &Shared, view: View<'_>, change: &Change) -> Vec<Change> {
    let Some(inode) = change.linked_inode() else { return Vec::new() };
    let mut names = shared.log().link_names.get(&inode).cloned().unwrap_or_default();
    if change.zone == Zone::Watched {
        names.extend(shared.policy.files.names_of(inode.1));
        names.sort();
        names.dedup();
    }
    let others = names.into_iter().filter(|name| *name != change.path);
    let others = others.map(|name| Change::new(shared, view, name, change.action, change.need));
    others.filter(|other| other.linked_inode() == Some(inode)).collect()
}

//! Decides what happens to a call that changes a path, and records it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, StatxFlags};

use super::calls::{FileCall, PathArg, opens_to_change};
use super::log::{Log, Shared, add_caller};
use super::owner::Caller;
use super::predict::{Need, failure};
use super::proc;
use super::resolve::{Unresolved, View, unresolved};
use crate::{Action, Effect, Refusal, Touch, Zone};

/// What the tracer does with a stopped call.
pub(super) enum Decision<P> {
    Proceed,
    Fail(i32),
    /// It proceeds, and `P` is recorded once its result is known.
    AwaitResult(P),
}

impl<P> Decision<P> {
    pub(super) fn map<Q>(self, wrap: impl FnOnce(P) -> Q) -> Decision<Q> {
        match self {
            Self::Proceed => Decision::Proceed,
            Self::Fail(errno) => Decision::Fail(errno),
            Self::AwaitResult(pending) => Decision::AwaitResult(wrap(pending)),
        }
    }
}

/// What one call does to one path.
pub(super) struct Change {
    path: PathBuf,
    zone: Zone,
    action: Action,
    need: Need,
    /// What is there before the call.
    before: Option<Metadata>,
    makes_dir: bool,
}

/// A call that has yet to return.
pub(super) struct PendingChanges {
    changes: Vec<Change>,
    caller: Arc<Caller>,
}

impl Change {
    pub(super) fn new(shared: &Shared, path: PathBuf, action: Action, need: Need) -> Self {
        let (zone, before) = (shared.policy.zone(&path), path.symlink_metadata().ok());
        Self { path, zone, action, need, before, makes_dir: false }
    }

    /// Whether it leaves the path's own content and attributes alone.
    fn is_harmless(&self) -> bool {
        !self.action.changes_entry()
    }

    fn is_dir(&self) -> bool {
        self.before.as_ref().map_or(self.makes_dir, Metadata::is_dir)
    }
}

/// What `call` would do, path by path. A rename lists its source first.
pub(super) fn changes(
    shared: &Shared,
    view: View,
    call: FileCall,
) -> Result<Vec<Change>, Unresolved> {
    let change = |path, action, need| Ok(Change::new(shared, view.path(path)?, action, need));
    Ok(match call {
        FileCall::Open { path, flags } => return open(shared, view, path, flags),
        FileCall::OpenHow { path, how } => {
            let mut flags = [0; 4];
            view.tid.read(how, &mut flags).map_err(unresolved)?;
            return open(shared, view, path, i32::from_ne_bytes(flags));
        }
        FileCall::MakeDir(path) => {
            vec![Change { makes_dir: true, ..change(path, Action::Create, Need::Absence)? }]
        }
        FileCall::MakeNode(path) => vec![change(path, Action::Create, Need::Absence)?],
        FileCall::Unlink(path) => vec![change(path, Action::Remove, Need::RemovableFile)?],
        FileCall::RemoveDir(path) => {
            vec![Change { makes_dir: true, ..change(path, Action::Remove, Need::RemovableDir)? }]
        }
        FileCall::Rename { from, to, flags } if flags & libc::RENAME_EXCHANGE != 0 => {
            vec![
                change(from, Action::MoveHere, Need::Movable)?,
                change(to, Action::MoveHere, Need::Movable)?,
            ]
        }
        FileCall::Rename { from, to, flags } => {
            let need =
                if flags & libc::RENAME_NOREPLACE != 0 { Need::Absence } else { Need::Replaceable };
            let from = change(from, Action::MoveAway, Need::Movable)?;
            let to = Change { makes_dir: from.is_dir(), ..change(to, Action::MoveHere, need)? };
            if from.path == to.path { Vec::new() } else { vec![from, to] }
        }
        // The source may be a file with no name, from `O_TMPFILE`.
        FileCall::Link { from, to } => {
            let source = change(from, Action::Link, Need::Presence).ok();
            source.into_iter().chain([change(to, Action::Create, Need::Absence)?]).collect()
        }
        FileCall::Truncate(path) => {
            with_link_source(shared, change(path, Action::Truncate, Need::Writable)?)
        }
        FileCall::SetAttributes { path, mode } => {
            let change = change(path, Action::SetAttributes, Need::Ownership)?;
            let old_mode = change.before.as_ref().map(|before| before.mode() & 0o7777);
            if mode.is_some() && mode == old_mode {
                Vec::new()
            } else {
                let own = change.path.clone();
                let mut changes = with_link_source(shared, change);
                // git renews the times of the objects that a local clone links to, which harms none.
                changes.retain(|change| {
                    mode.is_some() || change.path == own || change.zone != Zone::ReadOnly
                });
                changes
            }
        }
        FileCall::Lock(path) => vec![change(path, Action::Lock, Need::Presence)?],
        FileCall::LookUp(path) => {
            let text = view.text(path.text)?;
            let is_wanted = shared.policy.records_lookup(&text) && text.symlink_metadata().is_err();
            if is_wanted { vec![change(path, Action::LookUp, Need::Presence)?] } else { Vec::new() }
        }
    })
}

fn open(shared: &Shared, view: View, path: PathArg, flags: i32) -> Result<Vec<Change>, Unresolved> {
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
    let mut change = Change::new(shared, view.path(path)?, action, need);
    if need != Need::Absence
        && !has(libc::O_NOFOLLOW)
        && change.before.as_ref().is_some_and(Metadata::is_symlink)
    {
        change = Change::new(shared, view.path(path.following(true))?, action, need);
    }
    let only_creates = flags & (libc::O_ACCMODE | libc::O_TRUNC) == libc::O_RDONLY;
    match &change.before {
        // Writing to a device or a pipe changes no file.
        Some(before) if need != Need::Absence && (only_creates || !before.is_file()) => {
            return Ok(Vec::new());
        }
        None if action == Action::OpenForWriting && has(libc::O_CREAT) => {
            change.action = Action::Create
        }
        _ => {}
    }
    Ok(with_link_source(shared, change))
}

/// A write through a hard link that a test made changes the file under its first name too.
fn with_link_source(shared: &Shared, change: Change) -> Vec<Change> {
    let linked = change.before.as_ref().filter(|before| before.is_file() && before.nlink() > 1);
    let source = linked.and_then(|before| {
        let mut log = shared.log();
        log.trace.linked_inodes.insert(before.ino());
        log.link_sources.get(&(before.dev(), before.ino())).cloned()
    });
    let source = source.filter(|source| *source != change.path);
    let source = source.map(|source| Change::new(shared, source, change.action, change.need));
    let inode = |change: &Change| change.before.as_ref().map(MetadataExt::ino);
    let source = source.filter(|source| inode(source) == inode(&change));
    source.into_iter().chain([change]).collect()
}

/// Judges a call at its entry. `caller` unwinds the stack, so it is called only if need be.
pub(super) fn decide(
    shared: &Shared,
    view: View,
    changes: Vec<Change>,
    caller: impl FnOnce() -> Arc<Caller>,
) -> Decision<PendingChanges> {
    if changes.iter().all(|change| change.zone == Zone::Free) {
        return Decision::Proceed;
    }
    let errno = changes
        .iter()
        .find_map(|change| failure(view, &change.path, change.before.as_ref(), change.need));
    let caller = caller();
    let mut log = shared.log();
    if let Some(change) = changes.iter().find(|change| is_refused(shared, &log, change)) {
        // It gets its own error but does not run, in case the prediction is wrong.
        if let Some(errno) = errno {
            return Decision::Fail(errno);
        }
        match shared.policy.on_refusal(&change.path, &proc::argv(view.tid)) {
            Refusal::Waive => return Decision::Proceed,
            Refusal::Silent => {}
            Refusal::Record => {
                add_caller(log.trace.refused.entry((&change.path).into()).or_default(), caller)
            }
        }
        return Decision::Fail(libc::EACCES);
    }
    for change in changes.iter().filter(|change| errno.is_none() && change.zone != Zone::Free) {
        if let Some(before) = change.before.as_ref().filter(|_| !change.is_harmless()) {
            announce(
                shared,
                &log,
                &change.path,
                before,
                matches!(change.action, Action::MoveAway | Action::MoveHere),
            );
        }
    }
    let pending = PendingChanges { changes, caller };
    if !pending.is_predictable(&log, view, errno) {
        return Decision::AwaitResult(pending);
    }
    pending.record(&mut log, errno);
    Decision::Proceed
}

/// Tells the policy that `path` is about to change, if it is still as the run found it.
fn announce(shared: &Shared, log: &Log, path: &Path, metadata: &Metadata, with_contents: bool) {
    if log.was_created(path) {
        return;
    }
    if log.expects_entry(path).is_none() {
        shared.policy.before_change(path, metadata);
    }
    if with_contents && metadata.is_dir() {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if let Ok(metadata) = entry.metadata() {
                announce(shared, log, &entry.path(), &metadata, true);
            }
        }
    }
}

fn is_refused(shared: &Shared, log: &Log, change: &Change) -> bool {
    match change.zone {
        _ if change.is_harmless() => false,
        Zone::Free | Zone::Watched => false,
        Zone::ReadOnly => true,
        Zone::Protected => {
            change.before.is_some()
                && !log.was_created(&change.path)
                && !was_born_in_run(shared, &change.path)
        }
    }
}

/// Whether the path is younger than the tracer, as one that a set-up script made is.
fn was_born_in_run(shared: &Shared, path: &Path) -> bool {
    rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME).is_ok_and(|found| {
        let born = Duration::new(found.stx_btime.tv_sec.max(0) as u64, found.stx_btime.tv_nsec);
        found.stx_mask & StatxFlags::BTIME.bits() != 0 && UNIX_EPOCH + born > shared.started
    })
}

impl PendingChanges {
    /// Whether the result is known without a second stop, which would double the cost of a call.
    ///
    /// That holds for the common calls, unless another thread's call on the path is under way: the
    /// log and the file system then disagree.
    fn is_predictable(&self, log: &Log, view: View, errno: Option<i32>) -> bool {
        let [change] = self.changes.as_slice() else { return false };
        let is_common = !matches!(change.need, Need::Ownership | Need::RemovableDir);
        let agrees = log
            .expects_entry(&change.path)
            .is_none_or(|expected| expected == change.before.is_some());
        // A missing directory may be one that another thread is just making.
        let may_race =
            errno == Some(libc::ENOENT) && !change.is_harmless() && change.action != Action::Remove;
        is_common && agrees && !may_race && !view.may_differ
    }

    /// Records the call, which failed if there is an `errno`.
    pub(super) fn record(self, log: &mut Log, errno: Option<i32>) {
        let carried = match self.changes.as_slice() {
            [from, _] if errno.is_none() && from.action == Action::MoveAway => {
                log.take_current(&from.path)
            }
            _ => Vec::new(),
        };
        for change in &self.changes {
            if let (Action::Link, Some(before), None) = (change.action, &change.before, errno) {
                log.link_sources
                    .entry((before.dev(), before.ino()))
                    .or_insert_with(|| change.path.clone());
            }
            let effect = match errno {
                _ if matches!(change.zone, Zone::Free | Zone::ReadOnly) => continue,
                None if change.is_harmless() => Effect::None,
                None => Effect::Current,
                Some(libc::ENOENT) if matches!(change.action, Action::Remove | Action::LookUp) => {
                    Effect::Failed
                }
                // `create_dir_all` tries every directory on its way.
                Some(libc::EEXIST)
                    if !change.makes_dir || log.expects_entry(&change.path).is_some() =>
                {
                    Effect::Failed
                }
                Some(_) => continue,
            };
            let touch = Touch { site: self.caller.clone(), action: change.action, effect };
            // A call that had to make the path proves that nothing was there.
            let before =
                change.before.as_ref().filter(|_| errno.is_some() || change.need != Need::Absence);
            log.record(&change.path, before, change.is_dir(), touch);
            if let (Action::OpenForWriting | Action::Append, Some(before), None) =
                (change.action, before, errno)
            {
                log.note_open(&change.path, before, change.need == Need::WritableOrAbsent);
            }
        }
        if let Some(to) = self.changes.last().filter(|to| to.zone != Zone::Free) {
            for (rest, earlier) in carried {
                log.carry_over(to.path.iter().chain(&rest).collect(), earlier);
            }
        }
    }
}

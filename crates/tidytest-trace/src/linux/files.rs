//! Decides what happens to a call that changes a path, and records its result.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::changes::Change;
use super::history::PathCall;
use super::log::{Log, Shared, add_site, version};
use super::proc;
use super::refusal::{Need, failure};
use super::resolve::View;
use crate::{Action, Effect, Refusal, Site, Touch, Zone};

/// What the tracer does with a stopped call.
pub(super) enum Decision<P> {
    Proceed,
    /// It does not run, and returns this error.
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

/// Who makes a call.
#[derive(Clone, Copy)]
pub(super) struct Who {
    pub(super) site: Site,
    /// The [key](super::owner::Owner::key) of its test.
    pub(super) owner: u64,
}

/// A call that has yet to return.
pub(super) struct PendingChanges {
    changes: Vec<Change>,
    /// For each directory that moves, what it holds, and whether that is a directory too.
    held: Vec<Vec<(PathBuf, bool)>>,
    /// The paths that the policy was told of.
    announced: Vec<PathBuf>,
    who: Who,
    began: u64,
}

/// Judges a call at its entry. `who` unwinds the stack, so it is called only if need be.
pub(super) fn decide(
    shared: &Shared,
    view: View<'_>,
    mut changes: Vec<Change>,
    who: impl FnOnce() -> Who,
) -> Decision<PendingChanges> {
    // A file in a free directory may have another name that is not.
    let matters = |change: &Change| {
        change.zone != Zone::Free
            || change.is_recorded()
            || change.changes_inode() && change.linked_inode().is_some()
    };
    if !changes.iter().any(matters) {
        return Decision::Proceed;
    }
    let who = who();
    for change in &changes {
        log::debug!("{:?} of {:?}, in the zone {:?}", change.action, change.path, change.zone);
    }
    if let [change] = changes.as_slice()
        && view.is_plain(&change.path)
        && record_at_once(&mut shared.log(), view, change, who)
    {
        return Decision::Proceed;
    }
    changes.iter_mut().filter(|change| view.is_plain(&change.path)).for_each(Change::look);
    if let Some(decision) = refuse(shared, view, &changes, who.site) {
        return decision;
    }
    let (moved, mut opened) = (changes.iter().take(moves(&changes).len()), Vec::new());
    let held: Vec<_> = moved.map(|from| contents(shared, view, from, &mut opened)).collect();
    let announced = announce(shared, &changes, &held);
    for (dir, permissions) in opened.into_iter().rev() {
        let _ = std::fs::set_permissions(&dir, permissions);
        shared.unsettled.end(&[dir]);
    }
    let mut log = shared.log();
    for change in changes.iter().filter(|change| change.action.changes_entry()) {
        if let Some(before) = &change.before {
            log.drop_idle_author(&change.path, before);
        }
    }
    let pending = PendingChanges { changes, held, announced, who, began: log.histories.tick() };
    // A lookup has been answered by looking.
    if let [Change { action: Action::LookUp, before, .. }] = pending.changes.as_slice() {
        let errno = if before.is_none() { Some(libc::ENOENT) } else { None };
        drop(log);
        pending.record(shared, errno);
        return Decision::Proceed;
    }
    Decision::AwaitResult(pending)
}

/// Records a common call in the plain directory without waiting for its result, if no other test
/// has touched the path. The second stop would double the cost of the call, and decides nothing:
/// if the path is left, that test left it.
fn record_at_once(log: &mut Log, view: View<'_>, change: &Change, who: Who) -> bool {
    let (histories, path) = (&mut log.histories, change.path.as_path());
    let is_dir = histories.is_dir(path);
    let has_parent = || {
        path.parent().is_some_and(|dir| !view.is_plain(dir) || histories.is_dir(dir) == Some(true))
    };
    let is_common = match (change.need, is_dir) {
        (Need::Absence | Need::WritableOrAbsent, None) => has_parent(),
        (Need::Writable | Need::WritableOrAbsent | Need::RemovableFile, Some(false)) => true,
        (Need::RemovableDir, Some(true)) => histories.contents(path).next().is_none(),
        _ => false,
    };
    if !is_common || !histories.is_only_used_by(path, who.owner) {
        return false;
    }
    let touch = Touch { site: who.site, action: change.action, effect: Effect::Done };
    histories.record(PathCall {
        path,
        touch,
        owner: who.owner,
        began: None,
        existed: is_dir.is_some(),
        is_dir: change.is_dir,
        found: None,
    });
    true
}

fn refuse(
    shared: &Shared,
    view: View<'_>,
    changes: &[Change],
    site: Site,
) -> Option<Decision<PendingChanges>> {
    let is_refused = |change: &&Change| match change.zone {
        // A new name moves the file's change time, and is a way to write to it later.
        Zone::ReadOnly if change.action == Action::Link => shared.policy.is_strict,
        _ if !change.action.changes_entry() => false,
        Zone::Free | Zone::Private | Zone::Watched => false,
        Zone::ReadOnly => true,
        // A call that must make its path cannot harm what is there.
        Zone::Protected => {
            change.need != Need::Absence && change.before.is_some() && !is_all_own(shared, change)
        }
    };
    let refused = changes.iter().find(is_refused)?;
    let own_error =
        |change: &Change| failure(view, &change.path, change.before.as_ref(), change.need);
    if let Some(errno) = changes.iter().find_map(own_error) {
        return Some(Decision::Fail(errno));
    }
    let refusal = shared.policy.files.on_refusal(&refused.path, &proc::argv(view.tid));
    log::debug!("{:?} of {:?} is refused: {refusal:?}", refused.action, refused.path);
    match refusal {
        Refusal::Waive => return Some(Decision::Proceed),
        Refusal::Silent => {}
        Refusal::Record => {
            add_site(shared.log().trace.refused.entry((&refused.path).into()).or_default(), site)
        }
    }
    // Programs copy a file where they cannot link to it.
    Some(Decision::Fail(if refused.action == Action::Link { libc::EXDEV } else { libc::EACCES }))
}

/// Whether the tests made all that `change` is about. A directory that moves takes along what it holds.
fn is_all_own(shared: &Shared, change: &Change) -> bool {
    let depth = if change.action == Action::MoveAway { usize::MAX } else { 0 };
    let is_own = |path: &Path| shared.log().is_tests_own(path);
    let inside = || {
        walkdir::WalkDir::new(&change.path).follow_root_links(false).min_depth(1).max_depth(depth)
    };
    is_own(&change.path)
        && (depth == 0 || inside().into_iter().flatten().all(|entry| is_own(entry.path())))
}

/// The source and the destination of each path that the call moves. An exchange has two.
fn moves(changes: &[Change]) -> Vec<(&Change, &Change)> {
    match changes {
        [from, to] if from.action == Action::MoveAway => vec![(from, to)],
        [one, other] if one.action == Action::MoveHere => vec![(one, other), (other, one)],
        _ => Vec::new(),
    }
}

/// What `dir` holds, by the paths from there. Those that had to be `opened` must be closed again.
///
/// A directory that the tests watch is not listed, since the watcher would see that. Nor is a private
/// one that they made. Any other may hold a file that the user has saved there.
fn contents(
    shared: &Shared,
    view: View<'_>,
    dir: &Change,
    opened: &mut Vec<(PathBuf, Permissions)>,
) -> Vec<(PathBuf, bool)> {
    if !dir.is_dir {
        return Vec::new();
    }
    let rest = |path: &Path| path.strip_prefix(&dir.path).unwrap_or(path).to_owned();
    let log = shared.log();
    let is_listed = |path: &Path| log.listed.contains_key(path.as_os_str());
    let is_known = log.histories.was_created(&dir.path)
        && (dir.zone == Zone::Private || dir.path.ancestors().any(is_listed));
    if is_known || is_listed(&dir.path) || view.is_plain(&dir.path) {
        let listed = crate::inside(&log.listed, &dir.path)
            .filter(|(path, _)| path.symlink_metadata().is_ok());
        let made = log
            .histories
            .contents(&dir.path)
            .map(|path| (path, log.histories.is_dir(path) == Some(true)));
        let all: BTreeMap<_, _> =
            listed.map(|(path, is_dir)| (path, *is_dir)).chain(made).collect();
        return all.into_iter().map(|(path, is_dir)| (rest(path), is_dir)).collect();
    }
    drop(log);
    let (mut held, mut roots) = (Vec::new(), vec![dir.path.clone()]);
    while let Some(root) = roots.pop() {
        for entry in walkdir::WalkDir::new(root).min_depth(1) {
            match entry {
                Ok(entry) => held.push((rest(entry.path()), entry.file_type().is_dir())),
                Err(error) => {
                    if dir.zone == Zone::Watched
                        && let Some(closed) = error.path()
                        && let Some(permissions) = open_dir(shared, closed)
                    {
                        opened.push((closed.to_owned(), permissions));
                        roots.push(closed.to_owned());
                    }
                }
            }
        }
    }
    held
}

/// Lets the owner look inside `dir`, once the policy has its mode. It gives that mode.
fn open_dir(shared: &Shared, dir: &Path) -> Option<Permissions> {
    let mode = dir
        .symlink_metadata()
        .ok()
        .filter(|found| found.is_dir() && found.mode() & 0o500 != 0o500)?
        .mode();
    shared.unsettled.begin(dir, &*shared.policy.observer);
    let opened = std::fs::set_permissions(dir, Permissions::from_mode(mode | 0o500));
    opened
        .inspect_err(|_| shared.unsettled.end(&[dir.to_owned()]))
        .ok()
        .map(|()| Permissions::from_mode(mode))
}

/// Tells the policy of each path that is about to change, and returns them.
fn announce(shared: &Shared, changes: &[Change], held: &[Vec<(PathBuf, bool)>]) -> Vec<PathBuf> {
    let is_wanted = |change: &&Change| {
        let must_fail = change.need == Need::Absence && change.before.is_some();
        change.is_recorded()
            && change.zone != Zone::Private
            && change.action.changes_entry()
            && !must_fail
    };
    let mut paths = Vec::new();
    for change in changes.iter().filter(is_wanted) {
        paths.push(change.path.clone());
        paths.extend(held.iter().flatten().map(|(rest, _)| change.path.join(rest)));
    }
    for path in &paths {
        shared.unsettled.begin(path, &*shared.policy.observer);
    }
    for change in changes.iter().filter(|change| change.before.is_some()) {
        if change.changes_inode() && change.action != Action::SetAttributes {
            shared.policy.observer.before_write(&change.path);
        }
    }
    paths
}

/// Reads now what would otherwise be read from under `dir` while a test watches it.
pub(super) fn before_watch(shared: &Shared, dir: &Path) {
    const MOST_ENTRIES: usize = 10_000;
    if shared.policy.files.zone(dir) != Zone::Watched
        || shared.log().listed.contains_key(dir.as_os_str())
    {
        return;
    }
    let entries = walkdir::WalkDir::new(dir).same_file_system(true).into_iter();
    let entries = entries
        .filter_entry(|entry| shared.policy.files.zone(entry.path()) == Zone::Watched)
        .flatten();
    let entries: Vec<_> = entries
        .take(MOST_ENTRIES)
        .map(|entry| (entry.path().into(), entry.file_type().is_dir()))
        .collect();
    for (file, _) in entries.iter().filter(|(_, is_dir)| !is_dir) {
        shared.policy.observer.before_watch(Path::new(file));
    }
    // A list that was cut short must not stand for the directory.
    if entries.len() < MOST_ENTRIES {
        shared.log().listed.extend(entries);
    }
}

impl PendingChanges {
    /// Records the call, which failed if there is an `errno`.
    pub(super) fn record(self, shared: &Shared, errno: Option<i32>) {
        self.add_to(&mut shared.log(), errno);
        shared.unsettled.end(&self.announced);
    }

    fn add_to(&self, log: &mut Log, errno: Option<i32>) {
        // A new name of a file that has several, or will have.
        if let ([from, to], None) = (self.changes.as_slice(), errno)
            && let Some(before) = from.before.as_ref()
            && (from.action == Action::Link || from.linked_inode().is_some())
        {
            [from, to]
                .iter()
                .for_each(|name| log.add_link_name((before.dev(), before.ino()), &name.path));
        }
        let moves = moves(&self.changes);
        if errno.is_none() && !moves.is_empty() {
            for ((_, to), held) in
                moves.iter().zip(&self.held).filter(|((_, to), _)| to.zone != Zone::Private)
            {
                for path in
                    held.iter().filter(|(_, is_dir)| !is_dir).map(|(rest, _)| to.path.join(rest))
                {
                    if let Some(file) = path.symlink_metadata().ok().filter(|file| file.nlink() > 1)
                    {
                        log.add_link_name((file.dev(), file.ino()), &path);
                    }
                }
            }
            let calls = moves.iter().zip(&self.held).map(|((from, to), held)| {
                (
                    self.call(log, from, Effect::Done),
                    PathCall { is_dir: from.is_dir, ..self.call(log, to, Effect::Done) },
                    held.as_slice(),
                )
            });
            let calls: Vec<_> = calls.collect();
            return log.histories.record_move(&calls);
        }
        for change in &self.changes {
            if let Some(inode) = change.linked_inode()
                && errno.is_none()
                && change.changes_inode()
            {
                log.add_link_name(inode, &change.path);
                add_site(log.trace.linked_inodes.entry(inode.1).or_default(), self.who.site);
            }
            let effect = match (errno, change.action) {
                _ if !change.is_recorded() => continue,
                (None, _) => Effect::Done,
                (Some(libc::ENOENT), Action::Remove | Action::LookUp) => Effect::Missing,
                (Some(libc::EEXIST | libc::EADDRINUSE), Action::Create) => Effect::Taken,
                (Some(_), _) => continue,
            };
            let call = self.call(log, change, effect);
            log.histories.record(call);
        }
    }

    fn call<'c>(&self, log: &Log, change: &'c Change, effect: Effect) -> PathCall<'c> {
        let only_opens = matches!(change.action, Action::OpenForWriting | Action::Append);
        // A test that would have made a file which another made first would have left it too.
        let would_create =
            || change.need == Need::WritableOrAbsent && log.histories.was_created(&change.path);
        PathCall {
            path: &change.path,
            touch: Touch { site: self.who.site, action: change.action, effect },
            owner: self.who.owner,
            began: Some(self.began),
            existed: change.before.is_some()
                && (effect, change.need) != (Effect::Done, Need::Absence),
            is_dir: change.is_dir,
            found: match &change.before {
                Some(before) if only_opens && !would_create() => Some(version(before)),
                _ => None,
            },
        }
    }
}

//! Finds the moment at which the tests have finished with a path that they changed.
//!
//! Writing and closing are not traced, since they are so many. So the changed files are held against
//! those that traced processes have open, for a small share of the run's time.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rustix::time::{ClockId, clock_gettime};

use super::proc;
use super::sys::Tid;
use crate::Observer;

/// How many times as long as a look at the files took must pass before the next look.
const PAUSE_PER_LOOK: u32 = 30;
/// How much of that pause may be put off, so that a quiet run is looked at after each call.
const MOST_DEFERRED_PAUSE: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Unsettled {
    paths: Mutex<HashMap<PathBuf, State>>,
    has_work: Condvar,
    /// Whether `paths` may have any, so that a stop can ask with no lock.
    is_pending: AtomicBool,
    /// Counts calls and new tasks. Either can move a descriptor out of a look's sight.
    events: AtomicU64,
    last_new_task: AtomicU64,
    /// When the rest that earlier looks have earned ends. It is locked during a look.
    rests_until: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct State {
    calls_under_way: u32,
    last_call: u64,
    /// The inode that the last call left at the path, if any. Only another call or another program can change that.
    inode: Option<u64>,
}

impl State {
    /// Whether another program has put the file with this `inode` at the path, as an editor does when it saves.
    fn is_replaced_by(&self, inode: Option<u64>) -> bool {
        inode.is_some() && inode != self.inode
    }
}

impl Unsettled {
    /// Called before a call on `path`. It tells the `observer` of that.
    pub(super) fn begin(&self, path: &Path, observer: &dyn Observer) {
        let mut paths = self.paths.lock().unwrap();
        if paths
            .get(path)
            .is_some_and(|state| state.calls_under_way == 0 && state.is_replaced_by(inode(path)))
        {
            observer.after_replacement(path);
        }
        let state = paths.entry(path.to_owned()).or_default();
        state.calls_under_way += 1;
        state.last_call = self.events.fetch_add(1, Relaxed) + 1;
        drop(paths);
        observer.before_change(path);
    }

    /// Called when that call has returned.
    pub(super) fn end(&self, ended: &[PathBuf]) {
        if ended.is_empty() {
            return;
        }
        let mut paths = self.paths.lock().unwrap();
        for path in ended {
            if let Some(state) = paths.get_mut(path) {
                (state.calls_under_way, state.inode) = (state.calls_under_way - 1, inode(path));
            }
        }
        if !self.is_pending.swap(true, Relaxed) {
            self.has_work.notify_one();
        }
    }

    pub(super) fn note_new_task(&self) {
        self.last_new_task.store(self.events.fetch_add(1, Relaxed) + 1, Relaxed);
    }

    /// Waits until some path has been unsettled for a moment.
    pub(super) fn wait_for_work(&self) {
        drop(
            self.has_work
                .wait_while(self.paths.lock().unwrap(), |_| !self.is_pending.load(Relaxed)),
        );
        std::thread::sleep(PAUSE);
    }

    /// Tells the `observer` of each path that none of the `processes` can write to any more.
    pub(super) fn settle(&self, processes: impl Fn() -> Vec<Tid>, observer: &dyn Observer) {
        if !self.is_pending.load(Relaxed) {
            return;
        }
        let mut rests_until = self.rests_until.lock().unwrap();
        let started = Instant::now();
        if rests_until.is_none_or(|until| until < started + MOST_DEFERRED_PAUSE) {
            let spent_before = processor_time();
            self.look(processes, observer);
            let spent = processor_time().saturating_sub(spent_before);
            *rests_until =
                Some(rests_until.unwrap_or(started).max(started) + spent * PAUSE_PER_LOOK);
        }
    }

    fn look(&self, processes: impl Fn() -> Vec<Tid>, observer: &dyn Observer) {
        let paths = self.paths.lock().unwrap();
        let began = self.events.load(Relaxed);
        let idle: Vec<_> = paths
            .iter()
            .filter(|(_, state)| state.calls_under_way == 0)
            .map(|(path, _)| path.clone())
            .collect();
        drop(paths);
        let inodes: Vec<_> = idle.iter().map(|path| inode(path)).collect();
        // Twice, since a descriptor that `dup2` is just moving can slip past one listing.
        let scans = if inodes.iter().any(Option::is_some) { 2 } else { 0 };
        let open = (0..scans).flat_map(|_| processes()).map(proc::files_open_to_write);
        let open: Option<HashSet<_>> =
            open.collect::<Option<Vec<_>>>().map(|lists| lists.into_iter().flatten().collect());
        let open = if self.last_new_task.load(Relaxed) <= began { open } else { None };

        let mut paths = self.paths.lock().unwrap();
        for (path, inode) in idle.into_iter().zip(inodes) {
            let is_closed =
                inode.is_none_or(|inode| open.as_ref().is_some_and(|open| !open.contains(&inode)));
            if is_closed && paths.get(&path).is_some_and(|state| state.last_call <= began) {
                if paths.remove(&path).is_some_and(|state| state.is_replaced_by(inode)) {
                    observer.after_replacement(&path);
                } else {
                    observer.after_change(&path);
                }
            }
        }
        self.is_pending.store(!paths.is_empty(), Relaxed);
    }
}

/// The inode of the regular file at `path`.
fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().filter(|found| found.is_file()).map(|file| file.ino())
}

/// This thread's processor time. On a busy machine, wall time would make a look seem far slower
/// than it is.
fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

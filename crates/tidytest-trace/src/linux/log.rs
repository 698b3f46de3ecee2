//! The record of the run, which all sessions write to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use super::elf::ElfCache;
use super::owner::{Caller, Harness, Owner};
use super::sys::Tid;
use crate::{Action, Address, Effect, History, Outcome, Policy, Site, Touch, Trace};

/// How far back a path's calls are searched for a repeat. It bounds the work for a path that
/// thousands of tests write to.
const RECENT: usize = 64;

/// What the tracer's threads share.
pub(super) struct Shared {
    pub(super) policy: Box<dyn Policy>,
    pub(super) files: ElfCache,
    pub(super) started: SystemTime,
    pub(super) log: Mutex<Log>,
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) trace: Trace<Arc<Caller>>,
    /// Once set, calls are neither recorded nor refused.
    pub(super) is_finished: bool,
    pub(super) outcomes: HashMap<u64, Outcome>,
    pub(super) harnesses: Vec<Arc<Harness>>,
    /// The owner of each process that rustdoc started, for the runner among them to inherit.
    pub(super) started_by_rustdoc: HashMap<Tid, Owner>,
    /// The traced processes that are alive, and their callers.
    pub(super) processes: HashMap<Tid, Arc<Caller>>,
    /// The first name of each inode that a test gave a second one.
    pub(super) link_sources: HashMap<(u64, u64), PathBuf>,
    pub(super) own_sockets: HashSet<Address>,
    /// The ports that tests asked for by number, and those that the kernel chose.
    pub(super) fixed_ports: HashSet<u16>,
    pub(super) chosen_ports: HashSet<u16>,
    /// The paths that were opened to write in place, as they were just then.
    opened: HashMap<PathBuf, Version>,
}

/// A file's size and change time.
type Version = (u64, i64, i64);

impl Shared {
    pub(super) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }
}

impl Log {
    /// Whether the calls so far leave something at `path`; `None` if none changed it.
    pub(super) fn expects_entry(&self, path: &Path) -> Option<bool> {
        let touches = &self.trace.paths.get(path.as_os_str())?.touches;
        let last = touches.iter().rfind(|touch| touch.effect == Effect::Current)?;
        Some(last.action.leaves_entry())
    }

    /// Whether a traced call made what is at `path`, or a directory above it.
    pub(super) fn was_created(&self, path: &Path) -> bool {
        path.ancestors().any(|path| {
            let Some(history) = self.trace.paths.get(path.as_os_str()) else { return false };
            let replaced = |touch: &Touch<_>| {
                matches!(touch.action, Action::Create | Action::MoveHere)
                    && touch.effect == Effect::Current
            };
            self.expects_entry(path) == Some(true)
                && (!history.existed || history.touches.iter().any(replaced))
        })
    }

    /// Records a call. `before` is what was at `path` just before it.
    pub(super) fn record(
        &mut self,
        path: &Path,
        before: Option<&Metadata>,
        is_dir: bool,
        touch: Touch<Arc<Caller>>,
    ) {
        // A descriptor can outlive its test, so an opener is cleared only when another takes its place.
        if !self.opened.is_empty()
            && touch.effect == Effect::Current
            && touch.action.changes_entry()
        {
            self.drop_idle_opens(path, before, false);
        }
        let new = || History { existed: before.is_some(), is_dir, touches: Vec::new() };
        let history = self.trace.paths.entry(path.into()).or_insert_with(new);
        let replaces = before.is_none()
            || matches!(touch.action, Action::Remove | Action::MoveAway | Action::MoveHere);
        if touch.effect == Effect::Current {
            history.is_dir = is_dir;
            if replaces {
                supersede(&mut history.touches);
            }
        }
        let recent = history.touches.len().saturating_sub(RECENT);
        let repeat = history.touches[recent..].iter().position(|old| {
            old.action == touch.action
                && (old.effect == Effect::Failed) == (touch.effect == Effect::Failed)
                && old.site.repeats(&touch.site)
        });
        if let Some(index) = repeat {
            history.touches.remove(recent + index);
        }
        // Most paths get one or two calls, and a vector would start with room for four.
        if history.touches.len() < 2 {
            history.touches.reserve_exact(1);
        }
        history.touches.push(touch);
    }

    /// Notes that the call just recorded opened `path` to write, and may never do so.
    ///
    /// If it `may_create` a file that another test made first, it would have left that file itself.
    pub(super) fn note_open(&mut self, path: &Path, before: &Metadata, may_create: bool) {
        if !may_create || !self.was_created(path) {
            self.opened.insert(path.to_owned(), version(before));
        }
    }

    /// The current calls on `path` and on all that it holds, by their paths from `path`.
    pub(super) fn take_current(&mut self, path: &Path) -> Vec<(PathBuf, History<Arc<Caller>>)> {
        let mut paths: Vec<OsString> =
            self.trace.paths_inside(path).map(|(path, _)| path.into()).collect();
        paths.push(path.into());
        let mut taken = Vec::new();
        for old in paths {
            if self.expects_entry(old.as_ref()) == Some(true)
                && let Some(history) = self.trace.paths.get_mut(&old)
                && let Ok(rest) = Path::new(&old).strip_prefix(path)
            {
                let current =
                    history.touches.iter().filter(|touch| touch.effect == Effect::Current);
                let touches = current.cloned().collect();
                taken.push((
                    rest.to_owned(),
                    History { existed: false, is_dir: history.is_dir, touches },
                ));
                supersede(&mut history.touches);
            }
        }
        taken
    }

    /// Gives `path` the calls that made it under an earlier name.
    pub(super) fn carry_over(&mut self, path: PathBuf, earlier: History<Arc<Caller>>) {
        let new = || History { touches: Vec::new(), ..earlier };
        let history = self.trace.paths.entry(path.into()).or_insert_with(new);
        for touch in earlier.touches {
            let repeats = |old: &Touch<Arc<Caller>>| {
                old.effect == Effect::Current && old.site.repeats(&touch.site)
            };
            if !history.touches.iter().rev().take(RECENT).any(repeats) {
                let is_earlier_copy = |old: &Touch<Arc<Caller>>| {
                    old.action == Action::Create && old.site.repeats(&touch.site)
                };
                history.touches.retain(|old| !is_earlier_copy(old));
                history.touches.push(Touch { action: Action::Create, ..touch });
            }
        }
    }

    /// Clears those who opened `path` to write, if it is still as they found it and they are done.
    fn drop_idle_opens(&mut self, path: &Path, now: Option<&Metadata>, all_ended: bool) {
        let Some(&then) = self.opened.get(path) else { return };
        if now.map(version) != Some(then) {
            self.opened.remove(path);
        } else if let Some(history) = self.trace.paths.get_mut(path.as_os_str()) {
            let is_open = |touch: &&mut Touch<_>| {
                matches!(touch.action, Action::OpenForWriting | Action::Append)
            };
            let current =
                history.touches.iter_mut().rev().filter(|touch| touch.effect == Effect::Current);
            // The first of them may have written before the last one opened.
            if let Some(last) = current.take(1).find(is_open)
                && (all_ended
                    || last.site.owner.test.as_ref().is_some_and(|test| test.ended.get().is_some()))
            {
                last.effect = Effect::None;
            }
            self.opened.remove(path);
        }
    }

    /// Ends the recording. It gives the trace, and the caller behind each of its sites.
    pub(super) fn finish(&mut self) -> (Trace, Vec<Arc<Caller>>) {
        self.is_finished = true;
        for path in self.opened.keys().cloned().collect::<Vec<_>>() {
            self.drop_idle_opens(&path, path.symlink_metadata().ok().as_ref(), true);
        }
        let mut old = std::mem::take(&mut self.trace);
        old.foreign_sockets.retain(|address| !self.own_sockets.contains(&port_only(address)));
        old.processes.extend(self.processes.iter().map(|(pid, caller)| (pid.0, caller.clone())));
        let mut sites = Sites::default();
        let history = |(path, history): (OsString, History<Arc<Caller>>)| {
            let History { existed, is_dir, touches } = history;
            let touch =
                |Touch { site, action, effect }| Touch { site: sites.number(site), action, effect };
            (path, History { existed, is_dir, touches: touches.into_iter().map(touch).collect() })
        };
        let trace = Trace {
            paths: old.paths.into_iter().map(history).collect(),
            refused: sites.number_all(old.refused),
            bindings: sites.number_all(old.bindings),
            connections: sites.number_all(old.connections),
            processes: old
                .processes
                .into_iter()
                .map(|(pid, caller)| (pid, sites.number(caller)))
                .collect(),
            foreign_sockets: old.foreign_sockets,
            linked_inodes: old.linked_inodes,
            blind_spots: old.blind_spots,
        };
        (trace, sites.callers)
    }
}

/// Adds `caller` to a list, unless it repeats one that is there.
pub(super) fn add_caller(callers: &mut Vec<Arc<Caller>>, caller: Arc<Caller>) {
    if !callers.iter().rev().take(RECENT).any(|known| known.repeats(&caller)) {
        callers.push(caller);
    }
}

/// The same address with no host, since a listener on all interfaces answers at each of them.
pub(super) fn port_only(address: &Address) -> Address {
    match address {
        Address::Ip(address) => Address::Ip(([0; 4], address.port()).into()),
        unix => unix.clone(),
    }
}

fn supersede<S>(touches: &mut [Touch<S>]) {
    // The current calls are the last ones that worked.
    for touch in touches.iter_mut().rev().take_while(|touch| touch.effect != Effect::Superseded) {
        if touch.effect == Effect::Current {
            touch.effect = Effect::Superseded;
        }
    }
}

fn version(metadata: &Metadata) -> Version {
    (metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

/// Numbers callers, each one once.
#[derive(Default)]
struct Sites {
    callers: Vec<Arc<Caller>>,
    known: foldhash::HashMap<usize, Site>,
}

impl Sites {
    fn number(&mut self, caller: Arc<Caller>) -> Site {
        *self.known.entry(Arc::as_ptr(&caller).addr()).or_insert_with(|| {
            // The high bit keeps a launch's number apart from a thread's.
            let whole_launch = caller.launch.test.as_ref().map(|_| caller.launch.id | 1 << 63);
            let test = whole_launch.or(caller.owner.certain_test().map(|test| test.id));
            let site = Site { index: self.callers.len() as u32, launch: caller.launch.id, test };
            self.callers.push(caller);
            site
        })
    }

    fn number_all<K: Ord>(
        &mut self,
        lists: BTreeMap<K, Vec<Arc<Caller>>>,
    ) -> BTreeMap<K, Vec<Site>> {
        let mut number =
            |callers: Vec<_>| callers.into_iter().map(|caller| self.number(caller)).collect();
        lists.into_iter().map(|(key, callers)| (key, number(callers))).collect()
    }
}

//! The record of the run, which all sessions write to.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::{HashMap, HashSet};

use super::elf::ElfCache;
use super::fuse::FuseMounts;
use super::history::{Histories, Version, push_last};
use super::owner::{Harness, Owner, RawCaller};
use super::settle::Unsettled;
use super::sys::Tid;
use super::timeouts::Sleepers;
use crate::{Address, BlindSpot, Policy, Site, Trace, Tracing};

/// What the tracer's threads share.
pub(super) struct Shared {
    pub(super) policy: Policy,
    pub(super) files: ElfCache,
    /// Whether the run is over. From then on, calls are neither recorded nor refused.
    is_finished: AtomicBool,
    /// Whether the private directory may hold a link, or something that no traced call made.
    distrusts_private_dir: AtomicBool,
    pub(super) unsettled: Unsettled,
    pub(super) sleepers: Sleepers,
    pub(super) fuse: FuseMounts,
    log: Mutex<Log>,
}

#[derive(Default)]
pub(super) struct Log {
    /// All but its paths, callers and harnesses, which are filled in at the end.
    pub(super) trace: Trace,
    pub(super) histories: Histories,
    pub(super) callers: Vec<RawCaller>,
    pub(super) harnesses: Vec<Arc<Harness>>,
    pub(super) outcomes: HashMap<u64, Tracing>,
    /// How many launches that were entered have yet to report their ending.
    pub(super) open_launches: usize,
    /// The owner of each process that rustdoc started, for the runner among them to inherit.
    pub(super) started_by_rustdoc: HashMap<Tid, Owner>,
    /// The traced processes that are alive, and who started them.
    pub(super) processes: HashMap<Tid, RawCaller>,
    /// The known names of each inode that has several.
    pub(super) link_names: HashMap<(u64, u64), Vec<PathBuf>>,
    /// What was in the directories that tests watch, and whether it was a directory too.
    pub(super) listed: BTreeMap<OsString, bool>,
    /// The sockets that traced processes have bound, with no host.
    pub(super) own_sockets: HashSet<Address>,
    /// The same with their protocols and hosts. Another server may have the same port under another of either.
    pub(super) own_addresses: HashSet<(String, Address)>,
    /// The ports that tests asked for by number, and those that the kernel chose.
    pub(super) fixed_ports: HashSet<u16>,
    pub(super) chosen_ports: HashSet<u16>,
}

impl Shared {
    pub(super) fn new(policy: Policy) -> Self {
        Self {
            policy,
            files: ElfCache::default(),
            is_finished: false.into(),
            distrusts_private_dir: false.into(),
            unsettled: Unsettled::default(),
            sleepers: Sleepers::default(),
            fuse: FuseMounts::default(),
            log: Mutex::default(),
        }
    }

    pub(super) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished.load(Relaxed)
    }

    /// The private directory, for as long as the record shows all that it holds and none is a link.
    pub(super) fn plain_dir(&self) -> Option<&Path> {
        if self.distrusts_private_dir.load(Relaxed) {
            None
        } else {
            self.policy.files.private_dir()
        }
    }

    pub(super) fn distrust_private_dir(&self) {
        self.distrusts_private_dir.store(true, Relaxed);
    }

    pub(super) fn add_blind_spot(&self, spot: BlindSpot) {
        log::debug!("cannot follow a call: {spot}");
        self.distrust_private_dir();
        self.log().trace.blind_spots.insert(spot);
    }

    /// Tells the policy of the changed paths that the tests have finished with, if there is time to look.
    pub(super) fn settle(&self) {
        self.unsettled
            .settle(|| self.log().processes.keys().copied().collect(), &*self.policy.observer);
    }

    /// Ends the recording. It gives the trace, and the caller behind each of its sites.
    pub(super) fn finish(&self) -> (Trace, Vec<RawCaller>) {
        self.is_finished.store(true, Relaxed);
        let log = &mut *self.log();
        for path in log.histories.opened() {
            if path
                .symlink_metadata()
                .is_ok_and(|now| log.histories.idle_author(&path, version(&now)).is_some())
            {
                log.histories.drop_idle_author(&path);
            }
        }
        let alive: Vec<_> =
            log.processes.iter().map(|(pid, starter)| (*pid, starter.clone())).collect();
        for (pid, starter) in alive {
            log.add_leftover(pid, starter);
        }
        let mut trace = std::mem::take(&mut log.trace);
        trace.foreign_sockets.retain(|address| !log.own_sockets.contains(&port_only(address)));
        (trace.paths, trace.authors) = std::mem::take(&mut log.histories).finish();
        trace.callers = log.callers.iter().map(RawCaller::describe).collect();
        trace.harnesses = log.harnesses.iter().map(|harness| harness.describe()).collect();
        trace.secrets = self.policy.processes.secrets();
        (trace, std::mem::take(&mut log.callers))
    }
}

impl Log {
    pub(super) fn add_caller(&mut self, caller: RawCaller) -> Site {
        self.callers.push(caller);
        Site(self.callers.len() as u32 - 1)
    }

    /// Whether the tests made what is at `path`.
    ///
    /// What else appears in a directory of theirs is the user's, unless a program may have written it for them.
    pub(super) fn is_tests_own(&self, path: &Path) -> bool {
        let Trace { blind_spots, foreign_sockets, .. } = &self.trace;
        let may_have_help = !blind_spots.is_empty() || !foreign_sockets.is_empty();
        self.histories.is_new(path) || may_have_help && self.histories.was_created(path)
    }

    pub(super) fn add_link_name(&mut self, inode: (u64, u64), path: &Path) {
        push_last(self.link_names.entry(inode).or_default(), path.to_owned(), |known| {
            known == path
        });
    }

    /// Records a process that outlived its launch's first program.
    pub(super) fn add_leftover(&mut self, pid: Tid, starter: RawCaller) {
        let site = self.add_caller(starter);
        self.trace.processes.insert(pid.0, site);
    }

    /// Clears a test that opened `path` to write, if it has ended and the file is as it found it.
    ///
    /// A descriptor can outlive its test, so this is asked only when another call takes its place.
    pub(super) fn drop_idle_author(&mut self, path: &Path, now: &Metadata) {
        let author = self.histories.idle_author(path, version(now));
        let test = author.and_then(|site| self.callers.get(site.0 as usize)?.owner.test.as_ref());
        if test.is_some_and(|test| test.ended.get().is_some()) {
            self.histories.drop_idle_author(path);
        }
    }
}

/// Adds `site` to a list, unless it is there.
pub(super) fn add_site(sites: &mut Vec<Site>, site: Site) {
    push_last(sites, site, |known| *known == site);
}

/// The same address with no host, since a listener on all interfaces answers at each of them.
pub(super) fn port_only(address: &Address) -> Address {
    match address {
        Address::Ip(address) => Address::Ip(([0; 4], address.port()).into()),
        unix => unix.clone(),
    }
}

pub(super) fn version(metadata: &Metadata) -> Version {
    (metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

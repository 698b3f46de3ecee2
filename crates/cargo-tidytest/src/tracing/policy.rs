//! What the tracer records and refuses. It runs in the tracer's process.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use testmain::scratch::SharedDir;
use tidytest_trace::{Policy, Refusal, Trace, Zone};
use treeguard::{Allowlist, Change, Finding, Place};

use super::areas::{Area, Areas};
use crate::encoding::encode;
use crate::paths::StoredPath;
use crate::undo::Recorder;

/// The file in which the tracer lists the changed files that hold the same bytes as before.
pub(super) const SAME_BYTES: &str = "same-bytes";
/// These only read, but refresh the index when they can.
const GIT_READERS: [&str; 3] = ["status", "diff", "describe"];
/// The options of git itself that take a value.
const GIT_OPTIONS: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

/// All that the command tells the tracer.
#[derive(Serialize, Deserialize)]
pub(super) struct TracerConfig {
    pub(super) areas: Areas,
    pub(super) home: StoredPath,
    pub(super) ipc_dir: StoredPath,
    pub(super) workspace: StoredPath,
    pub(super) state_dir: StoredPath,
    /// An encoded `Allowlist`.
    pub(super) allowlist: Vec<u8>,
    pub(super) denies_network: bool,
}

pub(super) struct RunPolicy {
    config: TracerConfig,
    allowlist: Allowlist,
    started: SystemTime,
    /// Whether each directory lies in a cache that was tagged before the run.
    caches: Mutex<HashMap<PathBuf, bool>>,
    recorder: Mutex<Recorder>,
}

impl RunPolicy {
    pub(super) fn new(config: TracerConfig) -> Result<Self> {
        let mut allowlist = Allowlist::new();
        allowlist.add_bytes(&config.allowlist)?;
        let recorder = Mutex::new(Recorder::new(config.workspace.clone(), &config.state_dir));
        Ok(Self {
            config,
            allowlist,
            started: SystemTime::now(),
            caches: Mutex::default(),
            recorder,
        })
    }

    /// Only a tag below `top` counts: a project or a home may itself lie in a cache.
    fn is_in_cache(&self, dir: &Path, top: &Path) -> bool {
        if dir.as_os_str().len() <= top.as_os_str().len() {
            return false;
        }
        if let Some(&known) = self.caches.lock().unwrap().get(dir) {
            return known;
        }
        let tagged = dir
            .join("CACHEDIR.TAG")
            .metadata()
            .and_then(|tag| tag.modified())
            .is_ok_and(|time| time < self.started);
        let is_in_cache =
            tagged || dir.parent().is_some_and(|parent| self.is_in_cache(parent, top));
        self.caches.lock().unwrap().insert(dir.to_owned(), is_in_cache);
        is_in_cache
    }

    fn can_undo(&self, path: &Path) -> bool {
        let area = self.config.areas.of(path);
        area == Area::Tree || area.is_outside()
    }
}

impl Policy for RunPolicy {
    fn zone(&self, path: &Path) -> Zone {
        let (top, area) = self.config.areas.find(path);
        let is_allowed =
            || self.allowlist.allows(&Finding::new(Place::Outside, Change::Blocked, top, path));
        match area {
            Area::Free => Zone::Free,
            Area::Temp | Area::Home | Area::TargetTemp => Zone::Watched,
            _ if path.extension().is_some_and(|extension| extension == "profraw") => Zone::Free,
            _ if path.parent().is_some_and(|dir| self.is_in_cache(dir, top)) => Zone::Free,
            Area::Tree | Area::SharedTemp => Zone::Watched,
            _ if is_allowed() => Zone::Watched,
            Area::Repository => Zone::ReadOnly,
            Area::RealHome | Area::Elsewhere => Zone::Protected,
        }
    }

    fn on_refusal(&self, path: &Path, argv: &[String]) -> Refusal {
        match git_subcommand(argv).filter(|_| self.config.areas.of(path) == Area::Repository) {
            Some(subcommand) if GIT_READERS.contains(&subcommand) => Refusal::Silent,
            // It fails if it cannot write, and it changes nothing that git shows.
            Some("update-index")
                if argv.last().is_some_and(|last| last.starts_with('-'))
                    && argv.iter().any(|arg| arg.ends_with("-refresh")) =>
            {
                Refusal::Waive
            }
            _ => Refusal::Record,
        }
    }

    fn records_lookup(&self, path: &Path) -> bool {
        path.starts_with(&*self.config.home)
    }

    fn allows_network(&self) -> bool {
        !self.config.denies_network
    }

    fn before_change(&self, path: &Path, metadata: &Metadata) {
        if self.can_undo(path) {
            self.recorder.lock().unwrap().save_original(path, metadata);
        }
    }

    fn listing_dir(&self) -> PathBuf {
        self.config.ipc_dir.to_path_buf()
    }

    fn on_finish(&self, trace: &Trace) {
        let outcome = self.recorder.lock().unwrap().commit(trace, |path| self.can_undo(path));
        let outcome = outcome.map_err(|error| format!("{error:#}"));
        if !outcome.as_ref().is_ok_and(Vec::is_empty) {
            let _ = SharedDir::at(&*self.config.ipc_dir).write(SAME_BYTES, &encode(&outcome));
        }
    }

    /// The run's directories were kept for the survivors.
    fn after_survivors(&self) {
        // The last one is reported a moment before it is gone.
        for pause in [5, 50, 500].into_iter().take_while(|_| self.config.ipc_dir.exists()) {
            std::thread::sleep(Duration::from_millis(pause));
            testmain::scratch::sweep();
        }
    }
}

fn git_subcommand(argv: &[String]) -> Option<&str> {
    let (program, args) = argv.split_first()?;
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next().filter(|_| Path::new(program).ends_with("git")) {
        if GIT_OPTIONS.contains(&arg) {
            args.next();
        } else if !arg.starts_with('-') {
            return Some(arg);
        }
    }
    None
}

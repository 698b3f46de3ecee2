//! The tracer's policy for the ordinary run: it protects what lies outside the project, and saves
//! the originals for `--undo`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use tidytest_trace::{Address, FilePolicy, NetworkPolicy, Observer, Refusal, Zone};

use super::config::RunConfig;
use crate::encoding::encode;
use crate::paths::{Area, Zones};
use crate::undo::{Recorder, Saved};
use crate::{git, sys};

/// The file in which the tracer says what it saved.
pub(super) const SAVED: &str = "saved";

#[derive(Clone)]
pub(super) struct RunPolicy {
    config: Arc<RunConfig>,
    zones: Arc<Zones>,
    recorder: Arc<Mutex<Recorder>>,
    /// The names in the tree of each file that has several. Few runs need them.
    links: OnceLock<HashMap<u64, Vec<PathBuf>>>,
}

impl RunPolicy {
    pub(super) fn new(config: Arc<RunConfig>) -> Result<Self> {
        let zones = Zones::new(config.areas.clone(), config.allowlist()?);
        let recorder = Recorder::new(config.id, &config.workspace, &config.state_dir);
        let recorder = Arc::new(Mutex::new(recorder));
        std::thread::spawn({
            let recorder = recorder.clone();
            move || loop {
                std::thread::sleep(Recorder::HEARTBEAT);
                recorder.lock().unwrap().heartbeat();
            }
        });
        Ok(Self { config, zones: zones.into(), recorder, links: OnceLock::new() })
    }
}

impl FilePolicy for RunPolicy {
    fn zone(&self, path: &Path) -> Zone {
        self.zones.of(path)
    }

    fn private_dir(&self) -> Option<&Path> {
        self.config.private_dir()
    }

    fn on_refusal(&self, path: &Path, argv: &[String]) -> Refusal {
        match self.config.areas.of(path) {
            Area::Repository if git::only_reads(argv) => Refusal::Silent,
            // It fails if it cannot write, and it changes nothing that git shows.
            Area::Repository if git::only_refreshes(argv) => Refusal::Waive,
            _ => Refusal::Record,
        }
    }

    fn records_lookup(&self, path: &Path) -> bool {
        self.config.areas.of(path) == Area::Home || self.config.strays.contains(&path.into())
    }

    fn names_of(&self, inode: u64) -> Vec<PathBuf> {
        let list = || {
            let is_in_tree =
                |entry: &walkdir::DirEntry| self.config.areas.of(entry.path()) == Area::Tree;
            let walks = self
                .config
                .tree
                .dirs()
                .map(|dir| walkdir::WalkDir::new(dir).into_iter().filter_entry(is_in_tree));
            let mut links = HashMap::<_, Vec<_>>::new();
            for entry in walks.flatten().flatten() {
                if let Some(file) =
                    entry.path().symlink_metadata().ok().filter(sys::has_other_names)
                {
                    links.entry(sys::inode_and_mode(&file).0).or_default().push(entry.into_path());
                }
            }
            links
        };
        self.links.get_or_init(list).get(&inode).cloned().unwrap_or_default()
    }
}

impl Observer for RunPolicy {
    fn before_change(&self, path: &Path) {
        if self.config.areas.of(path) != Area::ObjectStore {
            self.recorder.lock().unwrap().before_change(path);
        }
    }

    fn before_write(&self, path: &Path) {
        // Nobody wants a copy of a large log or database that the tests are meant to change.
        if !self.zones.is_allowed(path, &self.config.tree.root) {
            self.recorder.lock().unwrap().before_write(path);
        }
    }

    fn after_change(&self, path: &Path) {
        self.recorder.lock().unwrap().after_change(path);
    }

    fn after_replacement(&self, path: &Path) {
        self.recorder.lock().unwrap().after_replacement(path);
    }

    fn before_watch(&self, path: &Path) {
        self.recorder.lock().unwrap().before_watch(path);
    }

    fn on_finish(&self) {
        let saved = self.recorder.lock().unwrap().finish();
        if saved != Saved::default() {
            let _ = self.config.ipc().write(SAVED, &encode(&saved));
        }
    }
}

impl NetworkPolicy for RunPolicy {
    fn allows_remote(&self, _: &Address) -> bool {
        !self.config.denies_network
    }
}

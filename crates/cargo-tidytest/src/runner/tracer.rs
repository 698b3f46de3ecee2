//! This program as the tracer: what it records and refuses.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use testmain::Status;
use testmain::process::{self, end_leftovers};
use tidytest_trace::{
    Address, FilePolicy, Leftovers, NetworkPolicy, Observer, Policy, Process, ProcessPolicy,
    Refusal, Tracer, Zone,
};
use treeguard::ProcessCheck;

use super::config::{Manner, Packaged, RunConfig};
use crate::encoding::{decode, encode};
use crate::paths::{Area, Zones};
use crate::sys;
use crate::undo::{self, Recorder, Saved};

/// Followed by the directory that holds the run's configuration.
pub(crate) const SUBCOMMAND: &str = "__tracer";
/// The file in which the tracer says what it saved.
const SAVED: &str = "saved";
/// Git subcommands that only read, though they try to refresh the index.
const GIT_READERS: [&str; 3] = ["status", "diff", "describe"];
/// The options of git itself that take a value.
const GIT_OPTIONS: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

#[derive(Clone)]
struct RunPolicy {
    config: Arc<RunConfig>,
    zones: Arc<Zones>,
    recorder: Arc<Mutex<Recorder>>,
    /// The names in the tree of each file that has several. Few runs need them.
    links: OnceLock<HashMap<u64, Vec<PathBuf>>>,
}

/// Starts the tracer for `config`, which has been saved.
pub(crate) fn start(config: &RunConfig) -> io::Result<Tracer> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(SUBCOMMAND).arg(&*config.ipc_dir);
    Tracer::start(command, &config.socket().unwrap_or_default())
}

/// What the tracer saved for `--undo`, once it has finished.
pub(crate) fn saved(config: &RunConfig) -> Result<Saved> {
    Ok(config.ipc().read(SAVED)?.map(|bytes| decode(&bytes)).transpose()?.unwrap_or_default())
}

/// The tracer's own `main`.
pub(crate) fn main(ipc_dir: &Path) -> Result<Status> {
    let config = RunConfig::read(ipc_dir)?;
    let zones = Zones::new(config.areas.clone(), config.allowlist()?, &config.state_dir);
    let store = match config.manner {
        Manner::Forced(_) => undo::forced_store(&config.state_dir),
        _ => config.state_dir.to_path_buf(),
    };
    let recorder = Arc::new(Mutex::new(Recorder::new(config.id, &config.workspace, &store)));
    std::thread::spawn({
        let recorder = recorder.clone();
        move || loop {
            std::thread::sleep(Recorder::HEARTBEAT);
            recorder.lock().unwrap().heartbeat();
        }
    });
    let policy =
        RunPolicy { config: config.into(), zones: zones.into(), recorder, links: OnceLock::new() };
    tidytest_trace::serve(Policy {
        network: Box::new(policy.clone()),
        processes: Box::new(policy.clone()),
        observer: Box::new(policy.clone()),
        ..Policy::new(policy)
    })?;
    Ok(Status::PASSED)
}

impl RunPolicy {
    /// Whether `path` is in the copy that `--portable` tests.
    fn is_in_copy(&self, path: &Path) -> bool {
        self.config.manner.packaged().is_some_and(|packaged| path.starts_with(&*packaged.copy))
    }

    fn is_offline(&self) -> bool {
        self.config.manner.packaged().is_some_and(|packaged| packaged.is_offline)
    }
}

impl FilePolicy for RunPolicy {
    fn zone(&self, path: &Path) -> Zone {
        match &self.config.manner {
            Manner::Packaged(Packaged { is_read_only, .. }) if self.is_in_copy(path) => {
                if *is_read_only {
                    Zone::ReadOnly
                } else {
                    Zone::Watched
                }
            }
            Manner::Forced(_) => self.zones.when_forced(path, Recorder::LARGEST_FILE),
            _ => self.zones.of(path),
        }
    }

    fn private_dir(&self) -> Option<&Path> {
        let RunConfig { untraced, cargo, temp, .. } = &*self.config;
        let traces_all =
            untraced.is_empty() && cargo.targets.iter().all(|target| target.runner.is_empty());
        traces_all.then_some(temp)
    }

    fn on_refusal(&self, path: &Path, argv: &[String]) -> Refusal {
        let area = self.config.areas.of(path);
        match git_subcommand(argv).filter(|_| area == Area::Repository) {
            // Emptying the target directory is a test's own affair, and must go on working.
            _ if self.zones.holds_store(path) || area == Area::Store => Refusal::Pretend,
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
        self.config.areas.of(path) == Area::Home
            || self.config.strays.contains(&path.into())
            || self.is_in_copy(path) && !path.exists()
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
        // The copy is made again for each run.
        if self.config.areas.of(path) != Area::ObjectStore && !self.is_in_copy(path) {
            self.recorder.lock().unwrap().before_change(path);
        }
    }

    fn after_change(&self, path: &Path) {
        self.recorder.lock().unwrap().after_change(path);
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
        !self.config.denies_network && !self.is_offline()
    }

    fn allows_local(&self, address: &Address) -> bool {
        !self.is_offline() || self.config.is_own_server(address)
    }
}

impl ProcessPolicy for RunPolicy {
    fn end_leftovers(
        &self,
        launch: u64,
        was_interrupted: bool,
        alive_after: &mut dyn FnMut(Duration) -> Vec<Process>,
    ) -> Leftovers {
        let ours = |one: Process| process::Process::new(one.pid, one.parent, one.command);
        let theirs = |all: Vec<process::Process>| {
            let one = |one: process::Process| Process {
                pid: one.pid,
                parent: one.parent,
                command: one.command,
            };
            all.into_iter().map(one).collect()
        };
        let rule = self.config.process_rule(launch);
        let ended = end_leftovers(
            ProcessCheck::grace(was_interrupted),
            |limit| Ok(alive_after(limit).into_iter().map(ours).collect()),
            |command| rule.as_ref().is_ok_and(|allows| allows(command)),
        );
        let ended = ended.expect("the tracer's list cannot fail");
        Leftovers { killed: theirs(ended.killed), survivors: theirs(ended.allowed) }
    }

    /// Removes the run's directories, which were kept while allowed processes lived.
    fn after_survivors(&self) {
        // The last one is reported a moment before it is gone.
        for pause in [5, 50, 500] {
            if !self.config.ipc_dir.exists() {
                return;
            }
            std::thread::sleep(Duration::from_millis(pause));
            testmain::scratch::sweep();
        }
    }
}

fn git_subcommand(argv: &[String]) -> Option<&str> {
    let (program, args) = argv.split_first()?;
    if !Path::new(program).ends_with("git") {
        return None;
    }
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        if GIT_OPTIONS.contains(&arg) {
            args.next();
        } else if !arg.starts_with('-') {
            return Some(arg);
        }
    }
    None
}

//! What a runner reports about each launch.

use std::ffi::OsString;
use std::io;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use testmain::scratch::SharedDir;

use crate::encoding::{decode, encode};
use crate::paths::StoredPath;

const LOG: &str = "launches";
/// A file that is removed to make room, when a test has filled the disk.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 64 * 1024;

/// One start of a test binary, of rustdoc or of the command of `exec`, which has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LaunchRecord {
    pub(crate) id: u64,
    /// The binary's id.
    pub(crate) binary: Option<String>,
    /// The one test that it ran, where its arguments tell.
    pub(crate) test: Option<String>,
    /// False where it only listed tests, or only started other runners.
    pub(crate) runs_tests: bool,
    /// No file that it changed has an earlier timestamp, if it ran untraced.
    pub(crate) started: SystemTime,
    pub(crate) ended: SystemTime,
    pub(crate) passed: bool,
    pub(crate) untraced: Option<Untraced>,
    /// What it asked for that tracing denies, such as `ptrace`.
    pub(crate) denied: Vec<String>,
    /// The processes that it left and that were killed, by command line and id.
    pub(crate) killed: Vec<(String, u32)>,
    /// Those that were allowed to stay.
    pub(crate) survivors: Vec<(String, u32)>,
    pub(crate) warnings: Vec<String>,
    /// The encoded `Allowlist` of the guards inside it, if they have one.
    pub(crate) allowlist: Option<Vec<u8>>,
    pub(crate) dir: StoredPath,
    /// The variables that may ask for snapshots to be rewritten.
    pub(crate) snapshot_variables: Vec<(String, OsString)>,
}

/// Why a launch ran untraced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Untraced {
    /// The run has no tracer.
    NoTracer,
    /// The `untraced` setting names it.
    OnRequest,
    Because(String),
}

impl LaunchRecord {
    pub(super) fn save(&self, ipc_dir: &SharedDir) -> io::Result<()> {
        let record = encode(self);
        ipc_dir.append(LOG, &record).or_else(|_| {
            let _ = std::fs::remove_file(ipc_dir.path().join(RESERVE));
            ipc_dir.append(LOG, &record)
        })
    }

    /// Its binary and its test, as far as they are known.
    pub(crate) fn name(&self) -> String {
        let parts: Vec<_> = self.binary.iter().chain(&self.test).map(String::as_str).collect();
        if parts.is_empty() { "the command".to_owned() } else { parts.join(" ") }
    }
}

pub(super) fn reserve_space(ipc_dir: &SharedDir) -> io::Result<()> {
    fs_err::write(ipc_dir.path().join(RESERVE), vec![1; RESERVE_BYTES])
}

pub(super) fn load_all(ipc_dir: &SharedDir) -> Result<Vec<LaunchRecord>> {
    ipc_dir.records(LOG)?.iter().map(|record| decode(record)).collect()
}

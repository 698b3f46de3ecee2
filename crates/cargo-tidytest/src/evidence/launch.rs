//! What a runner reports about each launch.

use std::ffi::OsString;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::paths::StoredPath;

/// One start of a test binary, of rustdoc or of the command of `exec`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LaunchRecord {
    pub(crate) id: u64,
    /// The binary's id.
    pub(crate) binary: Option<String>,
    /// The one test that it ran, where its arguments tell.
    pub(crate) test: Option<String>,
    /// False where it only listed tests, or only started other runners.
    pub(crate) runs_tests: bool,
    /// When the launch began. If it ran untraced, no file that it changed has an earlier timestamp.
    pub(crate) started: SystemTime,
    pub(crate) ended: SystemTime,
    pub(crate) passed: bool,
    pub(crate) untraced: Option<Untraced>,
    /// What it asked for that tracing denies, such as `ptrace`.
    pub(crate) denied: Vec<String>,
    /// The processes that it left and that were killed, by command line and id.
    pub(crate) killed: Vec<(String, u32)>,
    /// The processes that were allowed to stay.
    pub(crate) survivors: Vec<(String, u32)>,
    pub(crate) warnings: Vec<String>,
    /// The encoded `Allowlist` of the guards inside it, if they have one.
    pub(crate) allowlist: Option<Vec<u8>>,
    /// The test's group, if nextest ran it. A test in no other group is in `@global`.
    pub(crate) group: Option<String>,
    pub(crate) dir: StoredPath,
    /// The variables that may ask for snapshots to be rewritten.
    pub(crate) snapshot_variables: Vec<(String, OsString)>,
    pub(crate) executable: StoredPath,
    /// How the binary was started. This is recorded only on request.
    pub(crate) invocation: Option<Invocation>,
}

/// What it takes to start a test binary or rustdoc again as cargo did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    /// The target whose own runner starts the binary, if the user has one.
    pub(crate) runner_triple: Option<String>,
    /// The arguments after the program.
    pub(crate) args: Vec<OsString>,
    /// The variables that cargo set.
    pub(crate) variables: Vec<(OsString, OsString)>,
    /// The size and the time of writing of the binary, which change when it is built again.
    pub(crate) version: Option<(u64, SystemTime)>,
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
    /// A record that says nothing yet of how the launch went.
    pub(crate) fn new(id: u64, binary: Option<String>, started: SystemTime) -> Self {
        Self {
            id,
            binary,
            test: None,
            runs_tests: true,
            started,
            ended: started,
            passed: false,
            untraced: None,
            denied: Vec::new(),
            killed: Vec::new(),
            survivors: Vec::new(),
            warnings: Vec::new(),
            allowlist: None,
            group: None,
            dir: StoredPath::default(),
            snapshot_variables: Vec::new(),
            executable: StoredPath::default(),
            invocation: None,
        }
    }

    pub(crate) fn took(&self) -> Duration {
        self.ended.duration_since(self.started).unwrap_or_default()
    }

    /// Its binary and its test, as far as they are known.
    pub(crate) fn name(&self) -> String {
        let parts: Vec<_> = self.binary.iter().chain(&self.test).map(String::as_str).collect();
        if parts.is_empty() { "the command".to_owned() } else { parts.join(" ") }
    }
}

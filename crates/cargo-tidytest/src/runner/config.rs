//! All that the command tells its runners and its tracer.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use testmain::Env;
use testmain::scratch::SharedDir;
use tidytest_trace::{Address, Schedule};
use treeguard::{Allowlist, Delegation};

use crate::cargo::Target;
use crate::cargo::binaries::Binaries;
use crate::encoding::{decode, encode};
use crate::paths::{Areas, StoredPath, Tree};
use crate::settings::SandboxSettings;

/// Holds the path of the directory that has the configuration.
pub(super) const VARIABLE: &str = "TIDYTEST_RUN";
/// Holds the same, and is never removed, so it marks every process that the run has started.
pub(super) const MARKER: &str = "TIDYTEST_PART_OF";
/// The group that the command is in for as long as it lives.
pub(super) const COMMAND: &str = "command";
/// The group that each runner is in.
pub(super) const RUNNERS: &str = "runners";
const FILE: &str = "run-config";
const SNAPSHOTS: &str = "snapshots";

#[derive(Serialize, Deserialize)]
pub(crate) struct RunConfig {
    /// The number by which the undo journal knows the run.
    pub(crate) id: u64,
    pub(crate) ipc_dir: StoredPath,
    pub(crate) temp: StoredPath,
    pub(crate) home: StoredPath,
    pub(crate) state_dir: StoredPath,
    pub(crate) workspace: StoredPath,
    pub(crate) tree: Tree,
    pub(crate) areas: Areas,
    pub(crate) sandbox: SandboxSettings,
    /// An encoded `Allowlist`.
    pub(crate) allowlist: Vec<u8>,
    /// Whether there is a tracer.
    pub(crate) is_traced: bool,
    /// The ids of the binaries that run untraced.
    pub(crate) untraced: Vec<String>,
    pub(crate) denies_network: bool,
    /// Whether the trace is to list every test that ran.
    pub(crate) lists_tests: bool,
    /// What earlier runs left, and the binaries that left it. A test that looks for one would make it again.
    pub(crate) strays: HashSet<StoredPath>,
    pub(crate) binaries_with_strays: HashSet<Option<String>>,
    pub(crate) cargo: CargoSetup,
    pub(crate) manner: Manner,
}

/// How the runners are to run the binaries.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Manner {
    #[default]
    AsAsked,
    /// The tests run one at a time, and each invocation is recorded.
    OneThread,
    /// The tests do not run, but each invocation is recorded.
    Skipped,
    /// The tests run under a schedule. All outside the run's directories and the tree is read-only.
    Forced(Schedule),
    /// The tests run in a copy of what ships.
    Packaged(Packaged),
}

/// The packager's conditions that the runners and the tracer bring about.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Packaged {
    /// A lookup of a missing path is recorded under this directory.
    pub(crate) copy: StoredPath,
    /// The file that takes cargo's output.
    pub(crate) log: StoredPath,
    pub(crate) is_read_only: bool,
    pub(crate) is_offline: bool,
    pub(crate) umask: Option<u32>,
    /// Each with its value, or with none to remove it.
    pub(crate) variables: Vec<(String, Option<String>)>,
    /// The only binaries to run, each with its tests. No tests stands for all.
    pub(crate) only: Option<BTreeMap<String, Vec<String>>>,
}

/// What a runner must know of the cargo that starts it. It is empty under `exec`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CargoSetup {
    pub(crate) uses_nextest: bool,
    pub(crate) targets: Vec<Target>,
    pub(crate) binaries: Binaries,
    pub(crate) rustdoc: OsString,
    pub(crate) wrappers_without_runner: Vec<String>,
    /// What the `[env]` table sets.
    pub(crate) env: BTreeMap<String, OsString>,
    /// The fingerprints of the environment that cargo was started from.
    pub(crate) inherited: HashSet<u64>,
    /// The variables that lead cargo to us, as they were before.
    pub(crate) replaced: Vec<(OsString, Option<OsString>)>,
}

impl RunConfig {
    pub(super) fn load() -> Result<Self> {
        let dir =
            std::env::var_os(VARIABLE).context("only `cargo tidytest` may start this runner")?;
        Self::read(dir.as_ref())
    }

    pub(super) fn read(ipc_dir: &Path) -> Result<Self> {
        decode(&fs_err::read(ipc_dir.join(FILE))?)
    }

    pub(super) fn allowlist(&self) -> Result<Allowlist> {
        let mut allowlist = Allowlist::new();
        allowlist.add_bytes(&self.allowlist)?;
        Ok(allowlist)
    }

    /// The link to the guards inside the binary of one launch.
    pub(super) fn delegation(&self, launch: u64) -> Delegation {
        Delegation::new(self.ipc(), launch)
    }

    /// What those guards allow, encoded, if they allow anything.
    pub(super) fn own_allowlist(&self, launch: u64) -> Result<Option<Vec<u8>>> {
        let own = self.delegation(launch).allowlist()?;
        Ok((!own.rules().is_empty()).then(|| own.to_bytes()))
    }

    /// Whether a process with this command line may outlive `launch`.
    pub(super) fn process_rule(&self, launch: u64) -> Result<impl Fn(&str) -> bool + use<>> {
        let (allowlist, delegation) = (self.allowlist()?, self.delegation(launch));
        Ok(move |command: &str| {
            allowlist.allows_process(command)
                || delegation.allowlist().is_ok_and(|own| own.allows_process(command))
        })
    }

    /// Whether a process of this run listens at `address`, such as a set-up script's server.
    pub(crate) fn is_own_server(&self, address: &Address) -> bool {
        let variable = format!("{MARKER}={}", self.ipc_dir.display());
        tidytest_trace::is_served_by(address, variable.as_ref())
    }

    /// The tracer's socket.
    pub(super) fn socket(&self) -> Option<PathBuf> {
        self.is_traced.then(|| self.ipc_dir.join("socket"))
    }

    pub(crate) fn save(&self) -> Result<()> {
        Ok(self.ipc().write(FILE, &encode(self))?)
    }

    pub(crate) fn ipc(&self) -> SharedDir {
        SharedDir::at(&*self.ipc_dir)
    }

    /// Lists the tree, unless another runner has. By then the build is over, so its output is
    /// never a finding.
    pub(super) fn take_snapshots_once(&self) -> Result<()> {
        Ok(self
            .ipc()
            .write_once(SNAPSHOTS, || self.tree.snapshots().map_err(std::io::Error::other))?)
    }

    /// What the first runner listed, if a test ran.
    pub(super) fn snapshots(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.ipc().read(SNAPSHOTS)?)
    }
}

impl Manner {
    pub(crate) fn packaged(&self) -> Option<&Packaged> {
        if let Self::Packaged(packaged) = self { Some(packaged) } else { None }
    }
}

impl CargoSetup {
    /// This process's environment without our runner, so that a nested cargo does not start it again.
    pub(super) fn env_without_us(&self) -> Env {
        self.replaced.iter().fold(Env::new(), |env, (name, value)| match value {
            Some(value) => env.set(name, value),
            None => env.remove(name),
        })
    }
}

/// Stands for a variable with its value, so that the user's secrets are not written to a file.
pub(super) fn fingerprint(name: &OsStr, value: &OsStr) -> u64 {
    let mut hasher = DefaultHasher::new();
    (name, value).hash(&mut hasher);
    hasher.finish()
}

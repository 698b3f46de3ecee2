//! All that the command tells its runners and its tracer.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use testmain::Env;
use testmain::once::Teardowns;
use testmain::scratch::SharedDir;
use tidytest_trace::{Address, Schedule};
use treeguard::{Allowlist, Delegation};

use crate::cargo::Target;
use crate::cargo::binaries::Binaries;
use crate::encoding::{decode, encode};
use crate::paths::{Areas, StoredPath, Tree};
use crate::settings::SandboxSettings;
use crate::sys;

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
    /// Whether the tests of each binary run one at a time.
    pub(crate) has_one_thread: bool,
    /// Whether each launch's record says how to start it again.
    pub(crate) keeps_invocations: bool,
    /// If not, a runner only records its launch, and passes.
    pub(crate) starts_tests: bool,
    /// Set if this is an experiment.
    pub(crate) confinement: Option<Confinement>,
}

/// What an experiment may reach, and the conditions that its runners and its tracer bring about.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Confinement {
    /// Whether the traced program is Cargo, which builds a copy.
    pub(crate) is_build: bool,
    /// The directory that holds the copy and its build, unless the experiment runs in place.
    pub(crate) copy: Option<StoredPath>,
    /// The directories in the copy that may be changed.
    pub(crate) writable: Vec<StoredPath>,
    /// The directories that the user's own builds write.
    pub(crate) outputs: Vec<StoredPath>,
    /// The globs of the servers that may be reached.
    pub(crate) servers: Vec<String>,
    /// The ordinary run's own directory. The servers that it left running may be reached too.
    pub(crate) ordinary_run: Option<StoredPath>,
    /// Whether to record the programs that are started, and the paths that are looked for in vain.
    pub(crate) watches_lookups: bool,
    pub(crate) umask: Option<u32>,
    pub(crate) drops_privileges: bool,
    /// Whether the tests also get another user id, so that they do not take themselves for root.
    pub(crate) becomes_nobody: bool,
    pub(crate) has_one_cpu: bool,
    /// Whether the tests give up the user's terminal, for that of their own streams if there is one.
    pub(crate) leaves_terminal: bool,
    /// Each with its value, or with none to remove it.
    pub(crate) variables: Vec<(String, Option<OsString>)>,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) steering: Option<tidytest_trace::Steering>,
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
        Ok(if own.rules().is_empty() { None } else { Some(own.to_bytes()) })
    }

    /// Whether a process with this command line may outlive `launch`. None outlives an experiment.
    /// The keeper of a binary's `once` layers stays until nextest has exited.
    pub(super) fn process_rule(&self, launch: u64) -> Result<impl Fn(&str) -> bool + use<>> {
        let (allowlist, delegation) = (self.allowlist()?, self.delegation(launch));
        let is_experiment = self.confinement.is_some();
        Ok(move |command: &str| {
            let is_allowed_inside =
                || delegation.allowlist().is_ok_and(|own| own.allows_process(command));
            testmain::once::is_keeper(command)
                || !is_experiment && (allowlist.allows_process(command) || is_allowed_inside())
        })
    }

    /// Whether this is a run of `exec`, whose command may be a whole run of nextest.
    pub(super) fn is_exec(&self) -> bool {
        self.cargo.rustdoc.is_empty()
    }

    /// The teardowns of the `once` layers, if nextest may run.
    pub(crate) fn teardowns(&self) -> Option<Teardowns> {
        if self.cargo.uses_nextest || self.is_exec() {
            Some(Teardowns::new(self.ipc()))
        } else {
            None
        }
    }

    /// Makes a command that runs with `env` wait for those, before its leftovers are killed.
    pub(crate) fn awaiting_teardowns(&self, env: Env) -> Env {
        let Some(teardowns) = self.teardowns() else { return env };
        env.after_exit(move |_| drop(teardowns.wait()))
    }

    /// The directory that holds the run's other directories.
    pub(crate) fn scratch_dir(&self) -> &Path {
        self.ipc_dir.parent().unwrap_or(&self.ipc_dir)
    }

    /// The temp directory, if every process that can write there is traced.
    pub(super) fn private_dir(&self) -> Option<&Path> {
        let has_runner = self.cargo.targets.iter().any(|target| !target.runner.is_empty());
        if self.untraced.is_empty() && !has_runner { Some(&self.temp) } else { None }
    }

    /// The tracer's socket.
    pub(crate) fn socket(&self) -> Option<PathBuf> {
        if self.is_traced { Some(self.ipc_dir.join("socket")) } else { None }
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

impl Confinement {
    /// Brings about the conditions that this process passes on to the tests. It must have one thread still.
    pub(super) fn restrict_process(&self) -> Result<()> {
        if self.leaves_terminal {
            sys::leave_terminal();
        }
        if self.has_one_cpu {
            sys::use_one_cpu().context("cannot keep the tests to one CPU")?;
        }
        if self.becomes_nobody {
            sys::become_nobody().context("cannot run the tests as another user")?;
        }
        if self.drops_privileges {
            sys::drop_privileges().context("cannot drop root's capabilities")?;
        }
        Ok(())
    }
}

impl CargoSetup {
    /// This process's environment without our runner, so that a nested cargo does not start it again.
    pub(super) fn env_without_us(&self) -> Env {
        self.replaced.iter().fold(Env::new(), |env, (name, value)| env.change(name, value.as_ref()))
    }
}

/// Whether a process of the run with this `ipc_dir` listens at `address`, such as a set-up script's server.
pub(crate) fn is_served_by_run(address: &Address, ipc_dir: &Path) -> bool {
    let variable = format!("{MARKER}={}", ipc_dir.display());
    tidytest_trace::is_served_by(address, variable.as_ref())
}

/// Stands for a variable with its value, so that the user's secrets are not written to a file.
pub(super) fn fingerprint(name: &OsStr, value: &OsStr) -> u64 {
    let mut hasher = DefaultHasher::new();
    (name, value).hash(&mut hasher);
    hasher.finish()
}

//! The temp directory and the home of one run or experiment, and the comparison afterwards.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use testmain::scratch::Scratch;
use treeguard::{Checks, Place, Report, SnapshotOptions, TempCheck, TreeCheck};

use crate::evidence::LaunchRecord;
use crate::levels::Lint;
use crate::messages;
use crate::paths::{Areas, RunDirs, Tree};
use crate::project::Project;
use crate::runner::{CargoSetup, RunConfig, TestRun};

/// The run's temp directory and home, which are removed when this is dropped.
pub(crate) struct Sandbox {
    scratch: Arc<Scratch>,
    checks: Checks,
    credentials: Vec<String>,
}

impl Sandbox {
    /// Makes the directories, and the configuration that leads runners to them.
    pub(crate) fn new(project: &Project) -> Result<(Self, RunConfig)> {
        let settings = &project.settings;
        let sandbox = settings.sandbox.builder().build()?;
        let (mut env, home) = (sandbox.env().clone(), sandbox.home());
        let (scratch, temp) = (env.scratch()?, TempCheck::start(&mut env)?);
        let dirs = RunDirs {
            scratch: scratch.path(),
            temp: temp.dir(),
            home,
            runtime: env.get("XDG_RUNTIME_DIR").map(Into::into),
            store: project.state_dir.clone(),
        };
        let config = RunConfig {
            id: UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            ipc_dir: scratch.subdir("ipc")?.into(),
            temp: temp.dir().into(),
            home: home.into(),
            state_dir: (&project.state_dir).into(),
            workspace: (&project.workspace).into(),
            tree: project.tree.clone(),
            areas: Areas::new(&project.tree, project.target_temp_dirs(), dirs),
            sandbox: settings.sandbox.clone(),
            allowlist: settings.allowlist.to_bytes(),
            is_traced: !settings.no_trace,
            untraced: settings.untraced.clone(),
            denies_network: settings.levels.is_denied(Lint::Network),
            lists_tests: false,
            strays: HashSet::new(),
            binaries_with_strays: HashSet::new(),
            cargo: CargoSetup::default(),
            has_one_thread: false,
            keeps_invocations: false,
            starts_tests: true,
            confinement: None,
        };
        scratch.mark_own(&config.ipc_dir);
        let mut checks = Checks::new();
        checks.add(temp);
        Ok((Self { scratch, checks, credentials: sandbox.cleared_credentials().to_vec() }, config))
    }

    /// Notes what the home holds, so that [`compare`](Self::compare) covers it. An experiment needs none of that.
    pub(crate) fn watch_home(&mut self, config: &RunConfig) -> Result<()> {
        let before = SnapshotOptions::new().complete().without_waiting().take(&*config.home)?;
        self.checks.add(TreeCheck::from(before).reporting_as(Place::Home, &config.home));
        Ok(())
    }

    /// The credentials that the tests did not get. One that Cargo's `[env]` sets is the project's own.
    pub(crate) fn cleared_credentials(&self, config: &RunConfig) -> Vec<String> {
        self.credentials
            .iter()
            .filter(|name| !config.cargo.env.contains_key(*name))
            .cloned()
            .collect()
    }

    /// What differs in the tree, the temp directory and the home.
    pub(crate) fn compare(&mut self, tree: &Tree, tests: &TestRun) -> Result<Report> {
        if let Some(snapshots) = &tests.snapshots {
            tree.add_checks(snapshots, &mut self.checks)?;
        }
        Ok(self.checks.finish(tests.status))
    }

    /// Keeps the directories on request, or for as long as an allowed process may need them.
    pub(crate) fn keep_if_needed(
        &self,
        is_asked: bool,
        config: &RunConfig,
        launches: &[LaunchRecord],
    ) -> Result<()> {
        if is_asked {
            self.scratch.keep()?;
            messages::note(&format!(
                "kept the temp directory at {} and the home at {}",
                config.temp.display(),
                config.home.display()
            ));
        }
        let survivors: Vec<_> =
            launches.iter().flat_map(|launch| &launch.survivors).map(|(_, pid)| *pid).collect();
        Ok(self.scratch.keep_while(&survivors)?)
    }
}

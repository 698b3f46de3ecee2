//! The cargo command that runs the tests, and the project that it runs in.

mod args;
pub(crate) mod binaries;
mod config;
pub(crate) mod errors;
mod nextest;
mod targets;
mod workspace;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use testmain::scratch::SharedDir;

pub(crate) use self::args::{Args, filterset, nextest_subcommand};
use self::config::Config;
use self::nextest::Nextest;
pub(crate) use self::targets::Target;
pub(crate) use self::workspace::{Workspace, cargo as program};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Harness {
    CargoTest,
    Nextest,
}

pub(crate) struct Cargo {
    pub(crate) args: Args,
    pub(crate) workspace: Workspace,
    /// The targets that each get our runner by name. There are none if one runner can serve all.
    pub(crate) targets: Vec<Target>,
    /// Set if nextest runs the tests.
    pub(crate) nextest: Option<Nextest>,
    pub(crate) rustdoc: OsString,
    shared_build_dir: Option<PathBuf>,
    /// Whether `build.build-dir` is set.
    pub(crate) has_build_dir: bool,
    /// What the `[env]` table sets.
    pub(crate) env: BTreeMap<String, OsString>,
    /// For each of those variables, the directory that holds the `.cargo` which sets it.
    pub(crate) env_dirs: BTreeMap<String, PathBuf>,
    /// The files of configuration in and above the current directory, without the user's own in their home.
    pub(crate) config_files: Vec<PathBuf>,
    /// What those say of this machine, and not of the project: its registries, linkers and tools.
    pub(crate) machine_settings: toml::Table,
}

/// The target directory that `args` or Cargo's configuration name. It needs no manifest.
pub(crate) fn configured_target_dir(args: &Args) -> Option<PathBuf> {
    let by_config =
        || Some(Config::load(args.values("--config")).get(&["build", "target-dir"])?.path());
    args.values("--target-dir").last().map(PathBuf::from).or_else(by_config)
}

impl Cargo {
    pub(crate) fn new(harness: Harness, args: Vec<OsString>) -> Result<Self> {
        let args = Args::parse(args);
        let config = Config::load(args.values("--config"));
        targets::refuse_outranking_runner(&config, harness)?;
        // Each waits for a process, and a clean run should cost next to nothing.
        let (workspace, targets) = std::thread::scope(|scope| {
            // Asking rustc for the host takes longer than the rest, and `cargo test` takes one runner for any target.
            if harness == Harness::CargoTest && !targets::has_runner(&config) {
                return (Workspace::find(&args), Ok(Vec::new()));
            }
            let targets = scope.spawn(|| targets::find(&config, &args));
            (Workspace::find(&args), targets.join().expect("it does not panic"))
        });
        let (workspace, targets) = (workspace?, targets?);
        let user_has_runner = targets.first().is_some_and(|target| !target.runner.is_empty());
        let nextest = if harness == Harness::Nextest {
            Some(Nextest::load(&args, &workspace.root, user_has_runner))
        } else {
            None
        };
        Ok(Self {
            workspace,
            targets,
            nextest,
            rustdoc: config.tool("rustdoc"),
            shared_build_dir: config.shared_build_dir(),
            has_build_dir: config.get(&["build", "build-dir"]).is_some(),
            env: config.env().map(|(name, value, _)| (name, value)).collect(),
            env_dirs: config.env().map(|(name, _, dir)| (name, dir.to_owned())).collect(),
            machine_settings: config.machine_settings(),
            config_files: config.project_files,
            args,
        })
    }

    /// The command that the user asked for, with `args` for their arguments.
    ///
    /// `fallback_runner` gets the binaries of any target that was not foreseen, such as a package's
    /// `forced-target`. `script_prefix` is a command that is to start each set-up script of nextest's.
    pub(crate) fn command(
        &self,
        args: &Args,
        ipc_dir: &SharedDir,
        fallback_runner: Vec<String>,
        script_prefix: Option<[String; 2]>,
    ) -> Result<Command> {
        let mut nextest = self.nextest.clone();
        if let (Some(nextest), Some(prefix)) = (&mut nextest, script_prefix) {
            let target_dir =
                args.values("--target-dir").last().map_or(&*self.workspace.target_dir, Path::new);
            *nextest = nextest.with_script_prefix(&prefix, target_dir);
        }
        if let (Some(nextest), Some(_)) = (&mut nextest, &args.dir) {
            nextest.move_out_of_workspace(args.is_lone_member);
        }
        let mut command = workspace::cargo();
        match &nextest {
            Some(nextest) => command.args(["nextest", "run"]).args(nextest.arguments(ipc_dir)?),
            None => {
                let runner = toml::Value::from(fallback_runner);
                command
                    .arg("test")
                    .arg(format!("--config=target.'cfg(not(tidytest_never))'.runner={runner}"))
            }
        };
        let replaces_config_file = nextest.as_ref().is_some_and(Nextest::replaces_config_file);
        let is_replaced = |item: &args::Item| match (item.name.as_str(), &item.value) {
            // Our runner starts that one instead.
            ("--config", Some(value)) => targets::sets_runner(value),
            ("--config-file", _) => replaces_config_file,
            _ => false,
        };
        args.replacing(is_replaced, [""; 0]).add_to(&mut command);
        if !args.raw_harness_args().is_empty() {
            command.arg("--").args(args.raw_harness_args());
        }
        Ok(command)
    }

    /// The first target that the tests are built for.
    pub(crate) fn triple(&self) -> Result<String> {
        let config = Config::load(self.args.values("--config"));
        Ok(targets::find(&config, &self.args)?.swap_remove(0).triple)
    }

    /// What cargo and nextest write by themselves.
    pub(crate) fn outputs(&self) -> Vec<PathBuf> {
        self.workspace
            .output_dirs
            .iter()
            .cloned()
            .chain(self.shared_build_dir.clone())
            .chain(self.nextest.iter().flat_map(Nextest::outputs))
            .collect()
    }

    /// Whether every test of the workspace is run.
    pub(crate) fn runs_everything(&self) -> bool {
        let skips_doctests = self.nextest.is_some() && self.workspace.has_doctests;
        self.workspace.is_all_selected
            && self.args.target_selection().next().is_none()
            && !self.args.filters_tests()
            && !skips_doctests
    }

    /// Whether the project's own configuration runs one test at a time.
    pub(crate) fn is_serial(&self) -> bool {
        match &self.nextest {
            Some(nextest) => nextest.is_serial(),
            None => self.env.get("RUST_TEST_THREADS").is_some_and(|threads| threads == "1"),
        }
    }

    /// Whether the user asked to build or to list only.
    pub(crate) fn runs_no_test(&self) -> bool {
        self.args.has("--no-run") || self.args.harness_args().runs_no_test()
    }
}

//! The temp folder and the home that all the binaries of one run share.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use testmain::internal::{Scratch, run_command};
use testmain::{Env, Status};
use treeguard::internal::{TempCheck, TreeCheck, read_lines};
use treeguard::{Change, Finding, Place, Report};

use crate::cargo::Target;
use crate::handed;
use crate::home::HomeCheck;
use crate::plan::{Launch, Plan, Quietly, Run, fingerprint};
use crate::runner::{self, Orders, Tree};
use crate::settings::Settings;
use crate::stage::Relocation;

pub(crate) struct Arena {
    plan: Plan,
    temp: TempCheck,
    home: HomeCheck,
    exchange: Scratch,
}

impl Arena {
    pub(crate) fn new(settings: &Settings, relocation: Option<Relocation>) -> Result<Self> {
        let exchange = Scratch::new()?;
        let mut builder = testenv::Builder::new();
        builder = settings.keep_env.iter().fold(builder, |builder, name| builder.keep(name));
        builder = settings.unblock.iter().fold(builder, |builder, name| builder.unblock(name));
        let sandbox = builder.build()?;
        let mut env = sandbox.env().clone();
        let temp = TempCheck::begin(&mut env)?;

        let path = env.get("PATH").unwrap_or_default();
        let stand_ins = std::env::split_paths(&path).next().context("the home has no stand-ins")?;
        let changes = env.changes().filter(|(name, _)| !name.eq_ignore_ascii_case("PATH"));
        let plan = Plan {
            exchange: exchange.path().into(),
            changes: changes
                .map(|(name, value)| (name.display().to_string(), value.map(Into::into)))
                .collect(),
            stand_ins: (&stand_ins).into(),
            allowances: Some(settings.allowances.clone()),
            relocation,
        };
        Ok(Self { plan, temp, home: HomeCheck::begin(sandbox), exchange })
    }

    /// Ends even the processes that are allowed, of which each rerun would leave one more.
    pub(crate) fn sparing_nothing(mut self) -> Self {
        self.plan.allowances = None;
        self
    }

    pub(crate) fn run(&self, launch: &Launch, quietly: Option<&Quietly<'_>>) -> Result<Status> {
        Ok(self.plan.run(launch, Env::new(), quietly)?)
    }

    /// Runs `cargo` in the real environment, and the binaries that it starts in this one.
    pub(crate) fn run_cargo(
        &self,
        mut cargo: Command,
        targets: &[Target],
        tree: Option<&Tree>,
        quietly: Option<&Quietly<'_>>,
    ) -> Result<Status> {
        let orders = Orders {
            plan: &self.plan,
            targets: targets.to_vec(),
            inherited: std::env::vars_os().map(|variable| fingerprint(&variable)).collect(),
            tree: tree.cloned(),
        };
        let file = self.exchange.path().join("orders");
        fs_err::write(&file, serde_json::to_vec(&orders)?)?;

        let (program, mut env) = self.name_without_spaces(Env::new().set(runner::ORDERS, file))?;
        for target in targets {
            let mut value = program.clone().into_os_string();
            value.push(format!(" {} {}", runner::SUBCOMMAND, target.triple));
            env = env.set(target.variable(), value);
        }
        if let Some(quietly) = quietly {
            quietly.apply(&mut cargo, &mut env)?;
        }
        let status = run_command(cargo, &env)?;
        // An interrupted cargo does not wait for its runners.
        runner::presence(self.exchange.path())?.lock()?;
        Ok(status)
    }

    /// Cargo splits the runner's variable at spaces, and has no quoting.
    fn name_without_spaces(&self, env: Env) -> Result<(PathBuf, Env)> {
        let own = std::env::current_exe().context("cannot find this program")?;
        let has_space = |path: &Path| path.to_string_lossy().contains(char::is_whitespace);
        if !has_space(&own) {
            return Ok((own, env));
        }
        let name = format!("tidytest-runner{}", std::env::consts::EXE_SUFFIX);
        let folder = self.exchange.subfolder("bin")?;
        let alias = folder.join(&name);
        if testmain::internal::symlink(&own, &alias).is_err() {
            fs_err::copy(&own, &alias)?;
        }
        // First, so that it outranks the alias of a run further out.
        let path = env.get("PATH").unwrap_or_default();
        let path = std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&path)))?;
        Ok((name.into(), env.set("PATH", path)))
    }

    /// The listing that the first runner took, if any ran.
    pub(crate) fn tree_check(&self) -> Result<Option<TreeCheck>> {
        Ok(read_lines(&runner::tree_file(self.exchange.path()))?.pop())
    }

    /// Adds what is left here to the `report` on the tree at `root`, and removes the arena.
    ///
    /// Of the allowances, only those that the binaries handed over are applied.
    pub(crate) fn finish(self, report: &mut Report, root: &Path) -> Result<Vec<Run>> {
        let runs: Vec<Run> = read_lines(&self.plan.runs_file())?;
        report.merge(self.temp.findings());
        handed::sift(report, &runs, root, self.temp.folder());
        let leftovers = runs.iter().flat_map(|run| &run.leftovers).map(|(command, pid)| {
            let mut finding = Finding::new(Place::Process, Change::Added, command.path());
            finding.pid = *pid;
            finding
        });
        report.merge(Report::of(leftovers));
        report.warnings.extend(runs.iter().flat_map(|run| run.warnings.clone()));
        report.warnings.dedup();
        report.merge(self.home.finish());
        Ok(runs)
    }
}

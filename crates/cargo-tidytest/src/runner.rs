//! This program as Cargo's target runner: it stands between cargo and each test binary.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use testmain::internal::{canonical, run_command};
use testmain::{Env, Status};
use treeguard::internal::{OsText, TreeCheck};

use crate::cargo::Target;
use crate::plan::{Launch, Plan, fingerprint};

/// Followed by the target's triple, the test binary and its arguments.
pub(crate) const SUBCOMMAND: &str = "__runner";
/// Holds the path of the [`Orders`].
pub(crate) const ORDERS: &str = "TIDYTEST_ORDERS";

/// All that a runner is told.
#[derive(Serialize, Deserialize)]
pub(crate) struct Orders<P = Plan> {
    pub(crate) plan: P,
    pub(crate) targets: Vec<Target>,
    /// The fingerprints of the environment that cargo was started from.
    pub(crate) inherited: HashSet<u64>,
    /// What the first runner lists. By then the build is over, so its output is never a finding.
    pub(crate) tree: Option<Tree>,
}

/// The folder to guard.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tree {
    pub(crate) root: OsText,
    pub(crate) skip: Vec<OsText>,
}

impl Tree {
    pub(crate) fn begin(&self) -> TreeCheck {
        let skip = self
            .skip
            .iter()
            .map(|folder| canonical(folder.path()).unwrap_or_else(|_| folder.path().into()));
        TreeCheck::begin(self.root.path(), &Env::new(), skip.collect())
    }
}

pub(crate) fn tree_file(exchange: &Path) -> PathBuf {
    exchange.join("tree")
}

/// Each runner holds a shared lock on this file.
pub(crate) fn presence(exchange: &Path) -> io::Result<File> {
    open_lock(&exchange.join("presence"))
}

pub(crate) fn main(mut args: impl Iterator<Item = OsString>) -> Result<Status> {
    let file = std::env::var_os(ORDERS).context("only `cargo tidytest` may start this runner")?;
    let orders: Orders = serde_json::from_slice(&fs_err::read(file)?)?;
    let (triple, program) = args.next().zip(args.next()).context("the runner needs a binary")?;
    let target = orders.targets.iter().find(|target| triple == *target.triple);

    // A `cargo run` inside a test must not come back here.
    let mut env = Env::new().remove(ORDERS);
    for target in &orders.targets {
        env = match &target.inherited_value {
            Some(value) => env.set(target.variable(), value.as_os_str()),
            None => env.remove(target.variable()),
        };
    }
    let added = env.vars().filter(|variable| !orders.inherited.contains(&fingerprint(variable)));
    let launch = Launch {
        runner: target.context("the runner was given an unknown target")?.runner.clone(),
        program: (&std::path::absolute(program)?).into(),
        args: args.map(|arg| (&arg).into()).collect(),
        dir: (&std::env::current_dir()?).into(),
        vars: added.map(|(name, value)| ((&name).into(), (&value).into())).collect(),
    };
    // Cargo sets this only for a build script, whose `cargo run` is part of the build.
    if launch.var("CARGO_CFG_TARGET_ARCH").is_some() {
        return Ok(run_command(launch.command(), &env)?);
    }

    let exchange = orders.plan.exchange.path();
    let presence = presence(exchange)?;
    presence.lock_shared()?;
    if let Some(tree) = &orders.tree {
        list_once(tree, exchange)?;
    }
    Ok(orders.plan.run(&launch, env, None)?)
}

fn list_once(tree: &Tree, exchange: &Path) -> io::Result<()> {
    let gate = open_lock(&exchange.join("gate"))?;
    gate.lock()?;
    if tree_file(exchange).exists() {
        return Ok(());
    }
    // Renamed into place, since this process may be killed at any point.
    let draft = exchange.join("draft");
    fs_err::write(&draft, serde_json::to_vec(&tree.begin())?)?;
    fs_err::rename(draft, tree_file(exchange))
}

fn open_lock(path: &Path) -> io::Result<File> {
    Ok(fs_err::File::options().read(true).write(true).create(true).open(path)?.into_file())
}

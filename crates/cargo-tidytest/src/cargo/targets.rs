//! The targets that the tests are built for, and the runner that the user has for each.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use cargo_platform::{Cfg, CfgExpr};
use serde::{Deserialize, Serialize};

use super::Harness;
use super::args::Args;
use super::config::{self, Config, Setting};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) triple: String,
    /// The user's own runner, with its arguments; empty if there is none.
    pub(crate) runner: Vec<OsString>,
}

impl Target {
    /// The variable that sets its runner. It outranks every file, and nextest reads it too.
    pub(crate) fn variable(&self) -> String {
        config::variable(&["target", &self.triple, "runner"])
    }
}

/// Whether the user has a runner for any target.
pub(super) fn has_runner(config: &Config) -> bool {
    let is_runner = |name: &str| name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER");
    config.targets_with("runner").next().is_some()
        || std::env::vars_os().any(|(name, _)| is_runner(&name.to_string_lossy().to_uppercase()))
}

/// Every target that tests may be built for, or that has a runner which would displace ours.
pub(super) fn find(config: &Config, args: &Args) -> Result<Vec<Target>> {
    let version = rustc(config, &["-vV".to_owned()])?;
    let host = version
        .lines()
        .find_map(|line| line.strip_prefix("host: "))
        .context("rustc names no host")?;
    let mut named: Vec<_> =
        args.values("--target").map(|name| name.display().to_string()).collect();
    if named.is_empty() {
        named = config.get(&["build", "target"]).map(|setting| setting.words()).unwrap_or_default();
    }
    // The tests of a proc macro run on the host, whatever the target.
    named.retain(|name| name != "host-tuple" && name != host);
    named.push(host.to_owned());

    let mut targets = Vec::new();
    for name in named {
        let triple = name
            .strip_suffix(".json")
            .and_then(|path| Path::new(path).file_name()?.to_str())
            .unwrap_or(&name);
        let runner = match config.get(&["target", triple, "runner"]) {
            Some(runner) => Some(runner),
            None => cfg_runner(config, &name, triple)?,
        };
        targets.push(Target {
            triple: triple.to_owned(),
            runner: runner.map(|runner| runner.command()).unwrap_or_default(),
        });
    }
    for (triple, _) in config.targets_with("runner").filter(|(key, _)| !is_cfg(key)) {
        if let Some(runner) = config.get(&["target", triple, "runner"])
            && targets.iter().all(|known| known.triple != triple)
        {
            targets.push(Target { triple: triple.to_owned(), runner: runner.command() });
        }
    }
    Ok(targets)
}

/// Refuses a runner in a `--config FILE` that would outrank ours, since the tests would run unguarded.
pub(super) fn refuse_outranking_runner(config: &Config, harness: Harness) -> Result<()> {
    let outranks = |key| harness == Harness::Nextest || !is_cfg(key);
    let sources = config.targets_with("runner").filter(|(key, _)| outranks(key));
    let mut arguments = sources.filter_map(|(_, source)| source.argument.as_ref());
    if let Some(file) = arguments.find(|argument| !sets_runner(argument)) {
        bail!(
            "the runner in `--config {}` cannot be combined with the guards\n\
             help: set it in .cargo/config.toml, or in CARGO_TARGET_<TRIPLE>_RUNNER",
            file.display()
        );
    }
    Ok(())
}

/// Whether this value of `--config` names a runner, and so may outrank ours. Under nextest even a `cfg(..)` does.
pub(super) fn sets_runner(argument: &OsStr) -> bool {
    let table = config::inline_table(argument).unwrap_or_default();
    let mut targets = table.get("target").and_then(toml::Value::as_table).into_iter().flatten();
    targets.any(|(_, target)| target.get("runner").is_some())
}

/// The runner of the `[target.'cfg(..)']` table that matches, given the flags that rustc will get.
fn cfg_runner<'c>(config: &'c Config, target: &str, triple: &str) -> Result<Option<Setting<'c>>> {
    let keys_with =
        |key| config.targets_with(key).map(|(name, _)| name).filter(|name| is_cfg(name));
    if keys_with("runner").next().is_none() {
        return Ok(None);
    }
    // Flags may depend on a `cfg` and set one too, so Cargo asks twice.
    let mut cfgs: Vec<Cfg> = Vec::new();
    for _ in 0..2 {
        let matching = keys_with("rustflags").filter(|key| CfgExpr::matches_key(key, &cfgs));
        let mut args = rustflags(config, [triple].into_iter().chain(matching).collect());
        args.extend(["--print=cfg".to_owned(), format!("--target={target}")]);
        cfgs = rustc(config, &args)?.lines().filter_map(|line| line.parse().ok()).collect();
    }
    let key = keys_with("runner").find(|key| CfgExpr::matches_key(key, &cfgs));
    Ok(key.and_then(|key| config.get(&["target", key, "runner"])))
}

/// The first of Cargo's four sources that has any, given the `[target]` tables that match.
fn rustflags(config: &Config, mut tables: Vec<&str>) -> Vec<String> {
    if let Ok(encoded) = std::env::var("CARGO_ENCODED_RUSTFLAGS") {
        return encoded.split_terminator('\x1f').map(str::to_owned).collect();
    }
    if let Some(flags) = Setting::from_env("RUSTFLAGS") {
        return flags.words();
    }
    tables.dedup();
    let for_target: Vec<_> =
        tables.iter().flat_map(|key| config.joined(&["target", key, "rustflags"])).collect();
    if for_target.is_empty() { config.joined(&["build", "rustflags"]) } else { for_target }
}

fn rustc(config: &Config, args: &[String]) -> Result<String> {
    let program = config.tool("rustc");
    let output = Command::new(&program)
        .args(args)
        .output()
        .with_context(|| format!("cannot run {program:?}"))?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn is_cfg(key: &str) -> bool {
    key.starts_with("cfg(")
}

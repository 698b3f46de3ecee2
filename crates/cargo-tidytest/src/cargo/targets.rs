//! The targets that the tests are built for, and the runner that the user has for each.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Result, bail};
use cargo_config2::Config;
use serde::{Deserialize, Serialize};
use treeguard::internal::OsText;

use super::Args;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) triple: String,
    /// The user's own runner, with its arguments; empty if there is none.
    pub(crate) runner: Vec<OsText>,
    /// What the runner's variable held before.
    pub(crate) inherited_value: Option<OsText>,
}

impl Target {
    /// Unlike a `cfg(all())` runner, this reaches unit tests, doctests and nextest alike.
    pub(crate) fn variable(&self) -> String {
        format!("CARGO_TARGET_{}_RUNNER", self.triple.to_uppercase().replace(['-', '.'], "_"))
    }
}

pub(super) fn find(config: &Config, args: &Args) -> Result<Vec<Target>> {
    let mut named: Vec<_> =
        args.values("--target").map(|name| name.display().to_string()).collect();
    let mut inline = Vec::new();
    for value in args.values("--config") {
        let Some(table) = config_table(value) else { continue };
        named.extend(
            table.get("build").and_then(|build| build.get("target")).map(words).unwrap_or_default(),
        );
        match inline_runner(value) {
            Some(runner) => inline.push(runner),
            None if runners(&table).next().is_some() => bail!(
                "the runner in `--config {}` cannot be combined with the guards\n\
                 help: set it in .cargo/config.toml, or in CARGO_TARGET_<TRIPLE>_RUNNER",
                value.display()
            ),
            None => {}
        }
    }
    let mut triples = config.build_target_for_config(&named)?;
    // The tests of a proc macro run on the host, whatever the target.
    triples.push(config.host_triple()?.into());
    triples.dedup();

    let mut targets = Vec::new();
    for triple in triples {
        let runner = match inline.iter().rfind(|(known, _)| known == triple.triple()) {
            Some((_, words)) => words.iter().map(OsText::from).collect(),
            None => config.runner(&triple)?.map_or_else(Vec::new, |runner| {
                [OsText::from(&runner.path)]
                    .into_iter()
                    .chain(runner.args.iter().map(OsText::from))
                    .collect()
            }),
        };
        let mut target =
            Target { triple: triple.triple().to_owned(), runner, inherited_value: None };
        target.inherited_value = std::env::var_os(target.variable()).as_ref().map(OsText::from);
        targets.push(target);
    }
    Ok(targets)
}

/// The triple and the runner in a `--config target.<triple>.runner=…`.
pub(super) fn inline_runner(value: &OsStr) -> Option<(String, Vec<String>)> {
    let table = value.to_str()?.parse().ok()?;
    let (triple, runner) = runners(&table).find(|(key, _)| !key.starts_with("cfg("))?;
    let mut words = words(runner);
    // Cargo reads such a path from the current folder, and the tests run in another.
    if let Some(program) =
        words.first_mut().filter(|program| program.contains(std::path::is_separator))
    {
        *program = std::path::absolute(&*program).ok()?.display().to_string();
    }
    Some((triple.clone(), words))
}

/// Cargo itself reports a value that does not parse.
fn config_table(value: &OsStr) -> Option<toml::Table> {
    match Path::new(value).is_file() {
        true => std::fs::read_to_string(value).ok()?.parse().ok(),
        false => value.to_str()?.parse().ok(),
    }
}

fn runners(config: &toml::Table) -> impl Iterator<Item = (&String, &toml::Value)> {
    let targets = config.get("target").and_then(toml::Value::as_table).into_iter().flatten();
    targets.filter_map(|(key, target)| Some((key, target.get("runner")?)))
}

fn words(value: &toml::Value) -> Vec<String> {
    match value {
        toml::Value::Array(items) => {
            items.iter().filter_map(|item| Some(item.as_str()?.to_owned())).collect()
        }
        value => value.as_str().unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
    }
}

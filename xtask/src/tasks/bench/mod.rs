//! Each figure is a ratio to a peer that is measured in the same run.

mod deps;
mod flaky;
mod footprint;
mod growth;
mod guards;
mod harness;
mod helper;
mod install;
mod measure;
mod portable;
mod project;
mod races;
mod record;
mod recorders;
mod shards;
mod tracing;

use anyhow::Result;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    Guards,
    Tracing,
    Growth,
    Races,
    Flaky,
    Portable,
    Record,
    Recorders,
    Deps,
    Helper,
    Harness,
    Footprint,
    Install,
}

pub(crate) fn run(parts: &[Part], large: bool) -> Result<()> {
    println!(
        "| work | ours | peer | peer's | ratio | target |\n| --- | --- | --- | --- | --- | --- |"
    );
    for part in if parts.is_empty() { Part::value_variants() } else { parts } {
        match part {
            Part::Guards => guards::run(large)?,
            Part::Tracing => tracing::run()?,
            Part::Growth => growth::run()?,
            Part::Recorders => recorders::run()?,
            Part::Races => races::run()?,
            Part::Flaky => flaky::run()?,
            Part::Portable => portable::run()?,
            Part::Record => record::run(large)?,
            Part::Helper => helper::run()?,
            Part::Harness => harness::run()?,
            Part::Footprint => footprint::run()?,
            Part::Install => install::run()?,
            Part::Deps => deps::run(large)?,
        }
    }
    Ok(())
}

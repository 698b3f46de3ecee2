//! Each figure is a ratio to a peer that is measured in the same run.

mod deps;
mod footprint;
mod guards;
mod harness;
mod helper;
mod measure;
mod portable;
mod races;
mod record;
mod tracing;

use anyhow::Result;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    Guards,
    Tracing,
    Races,
    Portable,
    Record,
    Deps,
    Helper,
    Harness,
    Footprint,
}

pub(crate) fn run(parts: &[Part], large: bool) -> Result<()> {
    println!(
        "| work | ours | peer | peer's | ratio | target |\n| --- | --- | --- | --- | --- | --- |"
    );
    for part in if parts.is_empty() { Part::value_variants() } else { parts } {
        match part {
            Part::Guards => guards::run(large)?,
            Part::Tracing => tracing::run()?,
            Part::Races => races::run()?,
            Part::Portable => portable::run()?,
            Part::Record => record::run(large)?,
            Part::Helper => helper::run()?,
            Part::Harness => harness::run()?,
            Part::Footprint => footprint::run()?,
            Part::Deps => deps::run(large)?,
        }
    }
    Ok(())
}

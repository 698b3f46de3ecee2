//! The cargo command that runs the tests, and the project that it runs in.

mod args;
mod project;
pub(crate) mod rustdoc;
mod targets;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

pub(crate) use args::Args;
pub(crate) use project::Project;
pub(crate) use targets::Target;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Harness {
    CargoTest,
    Nextest,
}

pub(crate) struct Cargo {
    pub(crate) harness: Harness,
    pub(crate) args: Args,
    pub(crate) project: Project,
    pub(crate) targets: Vec<Target>,
    pub(crate) rustdoc: OsString,
}

impl Cargo {
    pub(crate) fn new(harness: Harness, args: Vec<OsString>) -> Result<Self> {
        let args = Args::parse(args);
        if let Some(choice) =
            args.values("--color").last().or(std::env::var_os("CARGO_TERM_COLOR").as_ref())
        {
            match choice.to_str() {
                Some("always") => anstream::ColorChoice::Always.write_global(),
                Some("never") => anstream::ColorChoice::Never.write_global(),
                _ => {}
            }
        }
        // Each waits for a process, and a clean run should cost next to nothing.
        let (project, targets) = std::thread::scope(|scope| {
            let targets = scope.spawn(|| {
                let config =
                    cargo_config2::Config::load().context("cannot read Cargo's configuration")?;
                anyhow::Ok((targets::find(&config, &args)?, config.build.rustdoc))
            });
            (Project::find(&args), targets.join().expect("no panic"))
        });
        let (project, (targets, rustdoc)) = (project?, targets?);
        Ok(Self {
            harness,
            project,
            targets,
            rustdoc: rustdoc.map_or_else(|| "rustdoc".into(), Into::into),
            args,
        })
    }

    /// The command that the user asked for.
    pub(crate) fn command(&self) -> Command {
        let mut command = program();
        command.args(self.harness.words()).args(self.args.to_pass_on());
        command
    }

    /// Where the build writes.
    pub(crate) fn output_folders(&self) -> Vec<PathBuf> {
        let named =
            self.args.values("--target-dir").filter_map(|dir| std::path::absolute(dir).ok());
        named.chain(self.project.output_folders.iter().cloned()).collect()
    }
}

impl Harness {
    fn words(self) -> &'static [&'static str] {
        match self {
            Self::CargoTest => &["test"],
            Self::Nextest => &["nextest", "run"],
        }
    }
}

/// The cargo that started this program, so that `cargo +nightly tidytest` holds.
pub(crate) fn program() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

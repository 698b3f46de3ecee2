//! This workspace's tasks.

#![forbid(unsafe_code)]

mod bench;
mod demo;
mod shell;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// This workspace's tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check that nothing test-only reaches a shipped binary
    CheckDeps {
        /// The manifest of another workspace
        #[arg(long, value_name = "FILE")]
        manifest_path: Option<PathBuf>,
    },
    /// Run cargo tidytest on a leaky project, and audit a recorded MCP suite
    Demo,
    /// Measure each part beside its peer
    Bench {
        /// The parts to measure [default: all]
        parts: Vec<bench::Part>,
        /// Also measure at ten times the size, which takes minutes and 6 GB of disk
        #[arg(long)]
        large: bool,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::CheckDeps { manifest_path } => return check_deps::run(manifest_path.as_deref()),
        Task::Demo => demo::run(),
        Task::Bench { parts, large } => bench::run(&parts, large),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint};
use e2e_audit::{Format, Kind};

/// Coverage of an MCP server, from the record of what its end-to-end tests really called.
///
/// The tests write `calls-*.jsonl` shards to the folder in TIDYTEST_E2E_CALLS_DIR. A tool is
/// covered when a passing test called it and the server's own telemetry says that it ran.
#[derive(Parser)]
#[command(
    name = "e2e-audit",
    version,
    after_help = "Exit status: 0 fine; 1 a gate failed; 2 the input could not be read"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// A JSON object from each action to the tools that can carry it
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) catalog: Option<PathBuf>,

    /// Count a call that no span confirms, for a server with no telemetry
    #[arg(long, global = true)]
    pub(crate) count_unobserved: bool,

    /// Keep the whole lines of a shard whose last line is torn
    #[arg(long, global = true)]
    pub(crate) allow_torn: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the totals, and what is not covered
    Report {
        /// Folders of shards
        #[arg(required = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
        dirs: Vec<PathBuf>,
        /// The form of the report
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Fail on low coverage, on mixed, refused or filtered runs, or on a needless exemption
    Check {
        /// Folders of shards
        #[arg(required = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
        dirs: Vec<PathBuf>,
        /// The least coverage of each kind
        #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
        min_coverage: f64,
        /// Apply the minimum to these kinds only
        #[arg(long, value_enum, value_delimiter = ',')]
        kind: Vec<Kind>,
        /// A JSON list of {"kind", "name", "reason"} that need no coverage
        #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
        exempt: Option<PathBuf>,
    },
    /// Fail where an action's state fell
    Diff {
        /// The earlier shards, which may be of schema 1
        #[arg(value_hint = ValueHint::DirPath)]
        old_dir: PathBuf,
        /// The later shards
        #[arg(value_hint = ValueHint::DirPath)]
        new_dir: PathBuf,
    },
    /// Print a completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("expected a number from 0 to 100")
}

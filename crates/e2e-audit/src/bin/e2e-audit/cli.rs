//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};
use e2e_audit::{Format, Kind};

/// Coverage of an MCP server, from the record of what its end-to-end tests really called.
///
/// Start with `e2e-audit record -- pytest`, or with your own test command in its place. A tool is covered
/// when a passing test called it and the server answered.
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

    /// Count an action that no span confirms, for a server with no telemetry
    #[arg(long, global = true)]
    pub(crate) count_unobserved: bool,

    /// Count a call that a test made on the server object itself, through no transport
    #[arg(long, global = true)]
    pub(crate) count_direct: bool,
    /// Grade only the server with this name, and leave out any other, such as a test's stub
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) server: Option<String>,
    /// A JSON list of {"kind", "name", "reason"} to leave out of the shares
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) exempt: Option<PathBuf>,
    /// Keep the whole lines of a shard whose last line is torn
    #[arg(long, global = true)]
    pub(crate) allow_torn: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run an unchanged pytest, vitest, jest, node:test or e2e-harness suite, and report what it covered
    ///
    /// The status is the command's if that fails. It is 1 if no call was recorded, or if the gate
    /// of `check` fails, which --min-coverage, --kind or --exempt turns on.
    Record {
        /// Keep the shards in this directory, which must have none yet
        #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
        into: Option<PathBuf>,
        /// The form of the report. With any but `table`, the command's output goes to stderr
        #[arg(long, value_enum, default_value_t)]
        format: Format,
        #[command(flatten)]
        gate: GateArgs,
        /// The command that runs the tests
        #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// Show the totals, and what is not covered
    Report {
        /// Directories of shards
        #[arg(required = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
        dirs: Vec<PathBuf>,
        /// The form of the report
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Fail on low coverage, on mixed, refused or filtered runs, or on a needless exemption
    Check {
        /// Directories of shards
        #[arg(required = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
        dirs: Vec<PathBuf>,
        #[command(flatten)]
        gate: GateArgs,
    },
    /// Fail where a cell's state fell, or if there is nothing to compare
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

#[derive(Args, Default, PartialEq)]
pub(crate) struct GateArgs {
    /// The least coverage of each kind [default: 0]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub(crate) min_coverage: Option<f64>,
    /// Apply the minimum to these kinds only. Arguments and error paths count only when named
    #[arg(long, value_enum, value_delimiter = ',')]
    pub(crate) kind: Vec<Kind>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("expected a number from 0 to 100")
}

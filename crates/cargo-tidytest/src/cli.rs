//! The command line: our options, picked out from among cargo's.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, CommandFactory, Parser, ValueHint};

use crate::cargo::{Harness, nextest_subcommand};
use crate::levels::LintName;
use crate::settings;

const USAGE: &str = "\
cargo tidytest [OPTIONS] [cargo test's arguments]
       cargo tidytest [OPTIONS] nextest run [nextest's arguments]
       cargo tidytest [OPTIONS] exec -- COMMAND...
       cargo tidytest --undo [--dry-run]";

const AFTER_HELP: &str = r#"Lasting settings go in Cargo.toml, under [workspace.metadata.tidytest] or [package.metadata.tidytest]:
  allow = [{ glob = "logs/", reason = "read by the next CI step" }]
  keep-env = ["SSH_AUTH_SOCK"]
  clear-env = ["MYAPP_TOKEN"]
  home-env = { MYAPP_HOME = ".myapp" }
  unblock = ["secret-tool"]
  untraced = ["app::debugger"]
  margin = 100
  lints = { network = "deny" }

Exit status: 0 clean; 1 the tests passed and left something; 2 they could not be run; else their own"#;

/// Runs the tests, fails if they leave a file, a temp entry, a file in the home directory or a
/// process, and names the test and the line.
#[derive(Debug, Parser)]
#[command(name = "cargo-tidytest", version, override_usage = USAGE, after_help = AFTER_HELP)]
#[command(group(ArgGroup::new("for_flaky_tests").args(["races", "flaky", "why"]).conflicts_with_all(["undo", "no_trace", "no_blame", "replay"])))]
#[command(group(ArgGroup::new("search").args(["races", "flaky", "why", "portable"]).multiple(true)))]
pub(crate) struct Options {
    /// Accept what matches: a glob as in .gitignore, which `tree:`, `temp:`, `home:`, `outside:` or
    /// `process:` limits to one place; `server:ADDRESS` lets a search reach that server
    #[arg(long, value_name = "GLOB")]
    pub(crate) allow: Vec<String>,

    /// Fail the run if this lint fires; `warnings` stands for all that warn
    #[arg(long, value_name = "LINT")]
    pub(crate) deny: Vec<LintName>,

    /// Record today's leaks in tidytest-baseline.toml, so that only new ones fail
    #[arg(long)]
    pub(crate) bless: bool,

    /// Then look for every cause of flaky tests: timing, random bytes, directory order and races
    #[arg(long)]
    pub(crate) flaky: bool,

    /// Run one test, and spend everything on finding why it is flaky
    #[arg(long, value_name = "TEST", conflicts_with = "portable")]
    pub(crate) why: Option<String>,

    /// Then force other schedules on the tests, and name those that break each other
    #[arg(long)]
    pub(crate) races: bool,

    /// Then test what the package ships, as a packager would, and name what each failing test needs
    #[arg(long, conflicts_with_all = ["undo", "no_blame", "replay"])]
    pub(crate) portable: bool,

    /// How hard a search for flaky tests tries; its time grows with N [default: 10]
    #[arg(long, value_name = "N", requires = "for_flaky_tests", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub(crate) rounds: Option<u32>,

    /// The seed of that search [default: 0]
    #[arg(long, value_name = "N", requires = "for_flaky_tests")]
    pub(crate) seed: Option<u64>,

    /// The longest that it holds a thread, in milliseconds [default: 250, and 5000 with --why]
    #[arg(long, value_name = "MS", requires = "for_flaky_tests", allow_negative_numbers = true, value_parser = settings::margin)]
    pub(crate) margin: Option<Duration>,

    /// End any search after this time [default: none, and 120 with --why]
    #[arg(long, value_name = "SECONDS", requires = "search", allow_negative_numbers = true, value_parser = time_limit)]
    pub(crate) time_limit: Option<Duration>,

    /// Make a failure that a search printed happen again
    #[arg(long, value_name = "TOKEN", conflicts_with_all = ["undo", "bless", "no_trace", "report_json", "report_junit"])]
    pub(crate) replay: Option<String>,

    /// Run no test: remove what earlier runs added, and bring back what they changed
    #[arg(long, conflicts_with = "bless")]
    pub(crate) undo: bool,

    /// Only show what --undo would do
    #[arg(long, requires = "undo")]
    pub(crate) dry_run: bool,

    /// Keep the run's temp directory and home, and print where they are
    #[arg(long)]
    pub(crate) keep_temp: bool,

    /// List every finding, with its whole stack (-v is cargo's)
    #[arg(long)]
    pub(crate) verbose: bool,

    /// Also write every finding to FILE, as JSON
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) report_json: Option<PathBuf>,

    /// Also write every finding to FILE, as JUnit XML
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) report_junit: Option<PathBuf>,

    /// Name no test
    #[arg(long)]
    pub(crate) no_blame: bool,

    /// Only compare before and after, without watching the tests' system calls
    #[arg(long)]
    pub(crate) no_trace: bool,

    /// Print a completion script
    #[arg(long, value_name = "SHELL", exclusive = true)]
    completions: Option<clap_complete::Shell>,
}

/// What to run.
#[derive(Debug, PartialEq)]
pub(crate) enum Mode {
    Cargo(Harness, Vec<OsString>),
    Exec(OsString, Vec<OsString>),
}

/// Exits after `--help`, `--version`, `--completions` or a bad option.
pub(crate) fn parse(args: Vec<OsString>) -> Result<(Options, Mode)> {
    let (ours, theirs) = split(args);
    let options = Options::parse_from(["cargo tidytest".into()].into_iter().chain(ours));
    if let Some(shell) = options.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Options::command(), "cargo-tidytest", &mut script);
        std::io::Write::write_all(&mut std::io::stdout(), &script)?;
        std::process::exit(0);
    }
    Ok((options, mode(theirs)?))
}

fn time_limit(text: &str) -> Result<Duration> {
    let given = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    given.filter(|limit| !limit.is_zero()).context("a time limit is a number of seconds, above 0")
}

/// Our options may stand anywhere before `--`, or before the command of `exec`.
fn split(args: Vec<OsString>) -> (Vec<OsString>, Vec<OsString>) {
    let mut command = Options::command();
    command.build();
    let (mut ours, mut theirs) = (Vec::new(), Vec::<OsString>::new());
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy().into_owned();
        let name = text.split('=').next().unwrap_or_default();
        let known = command.get_arguments().find(|known| {
            known.get_long().is_some_and(|long| name == format!("--{long}"))
                || known.get_short().is_some_and(|short| name == format!("-{short}"))
        });
        if let Some(known) = known {
            ours.push(arg);
            if known.get_action().takes_values() && name == text {
                ours.extend(args.next());
            }
            continue;
        }
        let ends_options = arg == "--" || theirs.first().is_some_and(|first| first == "exec");
        theirs.push(arg);
        if ends_options {
            break;
        }
    }
    theirs.extend(args);
    (ours, theirs)
}

fn mode(args: Vec<OsString>) -> Result<Mode> {
    Ok(match args.as_slice() {
        [first, rest @ ..] if first == "exec" => match rest
            .strip_prefix(&["--".into()])
            .unwrap_or(rest)
        {
            [program, args @ ..] => Mode::Exec(program.clone(), args.to_vec()),
            [] => bail!("`exec` needs a command\nhelp: `cargo tidytest exec -- ./run-tests.sh`"),
        },
        [first, rest @ ..] if first == "nextest" => match nextest_subcommand(rest) {
            Some(at) if rest[at] == "run" || rest[at] == "r" => {
                Mode::Cargo(Harness::Nextest, [&rest[..at], &rest[at + 1..]].concat())
            }
            _ => bail!("`nextest` must be followed by `run`"),
        },
        // As a filter it would run next to nothing, and pass.
        [first, rest @ ..] if first == "test" => Mode::Cargo(Harness::CargoTest, rest.to_vec()),
        _ => Mode::Cargo(Harness::CargoTest, args),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split_whitespace().map(OsString::from).collect()
    }

    #[test]
    fn our_options_mix_with_cargos_up_to_the_dashes() {
        let (options, mode) =
            parse(words("--lib --allow a --no-blame x --allow=b -- --allow c")).unwrap();
        assert_eq!(options.allow, ["a", "b"]);
        assert!(options.no_blame);
        assert_eq!(mode, Mode::Cargo(Harness::CargoTest, words("--lib x -- --allow c")));
    }

    #[test]
    fn the_command_of_exec_keeps_its_own_options() {
        for line in ["exec --no-blame -- tool --help", "--no-blame exec tool --help"] {
            let (options, mode) = parse(words(line)).unwrap();
            assert!(options.no_blame);
            assert_eq!(mode, Mode::Exec("tool".into(), words("--help")));
        }
    }
}

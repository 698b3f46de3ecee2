//! The command line: our options, picked out from among cargo's.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser, ValueHint};

use crate::cargo::Harness;

const USAGE: &str = "\
cargo tidytest [OPTIONS] [cargo test's arguments]
       cargo tidytest [OPTIONS] nextest run [nextest's arguments]
       cargo tidytest [OPTIONS] exec -- COMMAND...";

const AFTER_HELP: &str = r#"Lasting settings go in Cargo.toml, under [workspace.metadata.tidytest] or [package.metadata.tidytest]:
  allow = [{ glob = "logs/", reason = "read by the next CI step" }]
  keep-env = ["SSH_AUTH_SOCK"]
  unblock = ["secret-tool"]

Exit status: 0 clean; 1 the tests passed and left something; 2 they could not be run; else their own"#;

/// Runs the tests, fails if they leave a file, a temp entry, a file in the home folder or a
/// process, and names the guilty test.
#[derive(Debug, Parser)]
#[command(name = "cargo-tidytest", version, override_usage = USAGE, after_help = AFTER_HELP)]
pub(crate) struct Options {
    /// Accept what matches: a glob as in .gitignore, which `tree:`, `temp:`, `home:` or `process:`
    /// limits to one place
    #[arg(long, value_name = "GLOB")]
    pub(crate) allow: Vec<String>,

    /// Also write every finding to FILE, as JSON
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) report_json: Option<PathBuf>,

    /// Do not rerun tests to find who left what
    #[arg(long)]
    pub(crate) no_blame: bool,

    /// How long those reruns may take [default: 60, or 4 times the tests' own time]
    #[arg(long, value_name = "SECONDS")]
    pub(crate) blame_budget: Option<u32>,

    /// Run in a copy of the tree that lacks PATH, for a leak that happens only while it is missing
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub(crate) without: Vec<PathBuf>,

    /// Run in a copy of the tree where PATH is as git has it, or else empty, for a test that changed it
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub(crate) with_original: Vec<PathBuf>,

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
        [first, rest @ ..] if first == "nextest" => match rest {
            [run, args @ ..] if run == "run" || run == "r" => {
                Mode::Cargo(Harness::Nextest, args.to_vec())
            }
            _ => bail!("`nextest` must be followed by `run`"),
        },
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

//! The `e2e-audit` binary.

#![forbid(unsafe_code)]

mod cli;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use clap::{CommandFactory, Parser};
use e2e_audit::{
    Catalog, Exemption, Fall, Format, Gate, Kind, Ledger, Options, Reading, audit, printable,
};
use indicatif::{ProgressBar, ProgressStyle};

use cli::{Cli, Command};

/// Less input than this is read before a bar could be seen.
const LONG_READ: u64 = 200 << 20;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(failures) => {
            failures.iter().for_each(|failure| say("error", AnsiColor::Red, failure));
            ExitCode::from(u8::from(!failures.is_empty()))
        }
        // As under `| head`.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            say("error", AnsiColor::Red, &error.to_string());
            if let Some(e2e_audit::Error::Shards(e2ecalls::Error::Torn { .. })) =
                error.downcast_ref()
            {
                say(
                    "help",
                    AnsiColor::Cyan,
                    "to audit the whole lines before it, pass --allow-torn",
                );
            }
            ExitCode::from(2)
        }
    }
}

/// Gives the gates that failed.
fn run(cli: Cli) -> Result<Vec<String>> {
    let catalog = cli.catalog.as_deref().map(Catalog::read).transpose()?;
    let options = Options { catalog, count_unobserved: cli.count_unobserved };
    let read = |dirs: &[PathBuf], for_calls| {
        read(dirs, Reading { for_calls, allow_torn: cli.allow_torn, progress: None })
    };
    let mut failures = Vec::new();
    match cli.command {
        Command::Report { dirs, format } => {
            let ledger = read(&dirs, false)?;
            // Only the table has colours to strip.
            let stdout: Box<dyn Write> = if format == Format::Table {
                Box::new(anstream::stdout())
            } else {
                Box::new(io::stdout())
            };
            let mut out = BufWriter::with_capacity(1 << 16, stdout);
            e2e_audit::render(&audit(&ledger, &options), format, &mut out)?;
            out.flush()?;
        }
        Command::Check { dirs, min_coverage, kind: kinds, exempt } => {
            if kinds.contains(&Kind::Action) && options.catalog.is_none() {
                return Err(
                    "`--kind action` needs `--catalog`: without it, actions have no share".into()
                );
            }
            let exemptions =
                exempt.as_deref().map(Exemption::read).transpose()?.unwrap_or_default();
            failures = e2e_audit::check(
                &audit(&read(&dirs, false)?, &options),
                &Gate { min_coverage, kinds, exemptions },
            );
            if failures.is_empty() {
                say(
                    "ok",
                    AnsiColor::Green,
                    &format!("one whole run, with coverage of at least {min_coverage}%"),
                );
            }
        }
        Command::Diff { old_dir, new_dir } => {
            let ledgers = [read(&[old_dir], true)?, read(&[new_dir], false)?];
            let [old, new] = ledgers.each_ref().map(|ledger| audit(ledger, &options));
            let mixed = |sign| format!("the new side mixes runs, which may hide a fall: {sign}");
            failures.extend(new.remarks.mixed_runs.iter().map(mixed));
            let describe = |Fall { context, action, from, to }| {
                format!("{action} fell from {from} to {to} in {context}")
            };
            failures.extend(e2e_audit::diff(&old, &new).into_iter().map(describe));
            if failures.is_empty() {
                let count = old
                    .cells
                    .iter()
                    .filter(|cell| cell.kind == Kind::Action && !cell.tests().is_empty())
                    .count();
                say("ok", AnsiColor::Green, &format!("none of the {count} action cells fell"));
            }
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "e2e-audit", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(failures)
}

fn read(dirs: &[PathBuf], reading: Reading<'_>) -> Result<Ledger> {
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}")?);
    let progress = |bytes, total| {
        if total > LONG_READ {
            bar.set_length(total);
            bar.inc(bytes);
        }
    };
    let ledger = Ledger::read(dirs, Reading { progress: Some(&progress), ..reading });
    bar.finish_and_clear();
    Ok(ledger?)
}

fn say(label: &str, colour: AnsiColor, text: &str) {
    let style = colour.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{style}{label}{style:#}: {}", printable(text));
}

//! The `e2e-audit` binary.

#![forbid(unsafe_code)]

mod cli;
mod record;
mod selection;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use clap::{CommandFactory, Parser};
use e2e_audit::{
    CallIndex, Catalog, Exemption, Format, Gate, Kind, Options, Reading, Regression, Report,
    printable,
};
use indicatif::{ProgressBar, ProgressStyle};

use cli::{Cli, Command, GateArgs};
use record::Recording;

/// Less input than this is read before a bar could be seen.
const LONG_READ: u64 = 200 << 20;

/// The two reasons for an empty record, each with its remedy.
const NEVER_LOADED: [&str; 2] = [
    "the recorder never loaded, so nothing was recorded",
    "it loads into pytest through PYTHONPATH, and into vitest, jest and node:test through NODE_OPTIONS. \
    If your command sets one of those, add to its value instead; under tox or in a container, run \
    `e2e-audit record` inside. Rust tests need e2e-harness, and other runners are not supported",
];
const NO_CALL: [&str; 2] = [
    "the recorder loaded and saw no MCP call, so nothing was recorded",
    "it sees the official SDK's client, FastMCP's client, and a Python server's own `call_tool`. \
    It does not see a test that calls a tool's function, or that writes JSON-RPC by hand",
];

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    // A failed suite's status outranks all else.
    let mut suite_status = 0;
    let status = conclude(run(Cli::parse(), &mut suite_status));
    if suite_status != 0 {
        std::process::exit(suite_status);
    }
    status
}

fn conclude(outcome: Result<Vec<String>>) -> ExitCode {
    match outcome {
        Ok(failures) => {
            failures.iter().for_each(|failure| say("error", AnsiColor::Red, failure));
            if let Some([_, help]) =
                [NEVER_LOADED, NO_CALL].iter().find(|[reason, _]| failures == [*reason])
            {
                say("help", AnsiColor::Cyan, help);
            }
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
fn run(cli: Cli, suite_status: &mut i32) -> Result<Vec<String>> {
    let catalog = cli.catalog.as_deref().map(Catalog::read).transpose()?;
    let Cli { count_unobserved, count_direct, server, .. } = cli;
    let options = Options { catalog, count_unobserved, count_direct, server };
    let exemptions = cli.exempt.as_deref().map(Exemption::read).transpose()?.unwrap_or_default();
    let drops_tests = match cli.command {
        Command::Record { format, .. } | Command::Report { format, .. } => {
            !matches!(format, Format::Json | Format::Html)
        }
        _ => true,
    };
    let read = |dirs: &[PathBuf], for_calls| {
        read(dirs, Reading { for_calls, allow_torn: cli.allow_torn, drops_tests, progress: None })
    };
    let gate = |args| gate(args, &options);
    match cli.command {
        Command::Record { into, format, gate: args, command } => {
            let gate = (args != GateArgs::default() || cli.exempt.is_some())
                .then(|| gate(args))
                .transpose()?;
            let recording = Recording::new(into.as_deref())?;
            *suite_status = recording.run(&command, format == Format::Table)?;
            if !recording.has_shards()? {
                return Ok(vec![NEVER_LOADED[0].to_owned()]);
            }
            let index = read(&[recording.dir().into()], false)?;
            let report = audit(&index, &options, &exemptions)?;
            if !report.remarks.has_test_call {
                return Ok(vec![NO_CALL[0].to_owned()]);
            }
            // A closed pipe must not hide a failed gate.
            let printed = print(&report, format);
            let failures = gate.map(|gate| check(&report, &gate)).unwrap_or_default();
            if failures.is_empty() {
                printed?;
            }
            Ok(failures)
        }
        Command::Report { dirs, format } => {
            print(&audit(&read(&dirs, false)?, &options, &exemptions)?, format)?;
            Ok(Vec::new())
        }
        Command::Check { dirs, gate: args } => {
            let gate = gate(args)?;
            Ok(check(&audit(&read(&dirs, false)?, &options, &exemptions)?, &gate))
        }
        Command::Diff { old_dir, new_dir } => {
            let indexes = [read(&[old_dir], true)?, read(&[new_dir], false)?];
            let [old, new] = indexes.each_ref().map(|index| audit(index, &options, &exemptions));
            Ok(diff(&old?, &new?))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "e2e-audit", &mut script);
            io::stdout().write_all(&script)?;
            Ok(Vec::new())
        }
    }
}

fn audit<'i>(
    index: &'i CallIndex,
    options: &'i Options,
    exemptions: &[Exemption],
) -> Result<Report<'i>> {
    if let Some(wanted) = options.server.as_deref().filter(|name| !index.servers().contains(name)) {
        return Err(format!(
            "no session is of the server {wanted:?}; the shards have {:?}",
            Vec::from_iter(index.servers())
        )
        .into());
    }
    let mut report = e2e_audit::audit(index, options);
    report.exempt(exemptions);
    Ok(report)
}

fn print(report: &Report<'_>, format: Format) -> Result<()> {
    // Only the table has colours to strip.
    let stdout: Box<dyn Write> =
        if format == Format::Table { Box::new(anstream::stdout()) } else { Box::new(io::stdout()) };
    let mut out = BufWriter::with_capacity(1 << 16, stdout);
    e2e_audit::render(report, format, &mut out)?;
    Ok(out.flush()?)
}

fn gate(GateArgs { min_coverage, kind: kinds }: GateArgs, options: &Options) -> Result<Gate> {
    if kinds.contains(&Kind::Action) && options.catalog.is_none() {
        return Err("`--kind action` needs `--catalog`: without it, actions have no share".into());
    }
    Ok(Gate { min_coverage: min_coverage.unwrap_or(0.0), kinds })
}

fn check(report: &Report<'_>, gate: &Gate) -> Vec<String> {
    let failures = e2e_audit::check(report, gate);
    if failures.is_empty() {
        let is_part = report.remarks.runs.iter().any(|run| run.is_narrowed());
        let run = if is_part { "one run of the parts that were given" } else { "one whole run" };
        let verdict = format!("{run}, with coverage of at least {}%", gate.min_coverage);
        say("ok", AnsiColor::Green, &verdict);
    }
    failures
}

fn diff<'i>(old: &Report<'i>, new: &Report<'i>) -> Vec<String> {
    let mixed = |sign| format!("the new side mixes runs, which may hide a fall: {sign}");
    let describe = |Regression { context, kind, name, from, to }| {
        format!("the {kind} {name} fell from {from} to {to} in {context}")
    };
    let mut failures: Vec<_> = new.remarks.mixed_runs.iter().map(mixed).collect();
    failures.extend(e2e_audit::diff(old, new).into_iter().map(describe));
    match old.earned().count() {
        0 => failures.push(
            "no cell earned a state on the old side, so there is nothing to compare".to_owned(),
        ),
        count if failures.is_empty() => {
            say("ok", AnsiColor::Green, &format!("none of the {count} cells fell"))
        }
        _ => {}
    }
    failures
}

fn read(dirs: &[PathBuf], reading: Reading<'_>) -> Result<CallIndex> {
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}")?);
    let progress = |bytes, total| {
        if total > LONG_READ {
            bar.set_length(total);
            bar.inc(bytes);
        }
    };
    let index = CallIndex::read(dirs, Reading { progress: Some(&progress), ..reading });
    bar.finish_and_clear();
    Ok(index?)
}

fn say(label: &str, colour: AnsiColor, text: &str) {
    let style = colour.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{style}{label}{style:#}: {}", printable(text));
}

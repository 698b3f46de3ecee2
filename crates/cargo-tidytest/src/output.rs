//! What the user reads: messages on stderr, and the JSON report.

use std::io::Write;
use std::path::Path;

use anstyle::AnsiColor;
use anyhow::{Context, Result};
use serde::Serialize;
use treeguard::internal::{path_text, printable};
use treeguard::{Change, Place, Report};

pub(crate) fn error(error: &anyhow::Error) {
    let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
    let style = AnsiColor::Red.on_default().bold();
    say(format_args!("{style}error{style:#}: {}\n", lines.join("\n")));
}

/// A line in the manner of cargo's own.
pub(crate) fn status(verb: &str, text: &str) {
    let style = AnsiColor::Green.on_default().bold();
    say(format_args!("{style}{verb:>12}{style:#} {text}\n"));
}

pub(crate) fn report(report: &Report) {
    say(format_args!("{report:#}"));
}

/// A closed pipe must not stop the clean-up.
fn say(text: std::fmt::Arguments<'_>) {
    let _ = anstream::stderr().write_all(text.to_string().as_bytes());
}

#[derive(Serialize)]
struct JsonReport<'r> {
    version: u32,
    tests_passed: bool,
    findings: Vec<JsonFinding<'r>>,
}

#[derive(Serialize)]
struct JsonFinding<'r> {
    place: Place,
    change: Change,
    path: String,
    tests: Vec<&'r str>,
}

pub(crate) fn json(file: &Path, report: &Report, tests_passed: bool) -> Result<()> {
    let findings = report.findings.iter().map(|finding| JsonFinding {
        place: finding.place,
        change: finding.change,
        path: match finding.place {
            Place::Process => finding.path.display().to_string(),
            _ => path_text(&finding.path),
        },
        tests: finding.culprits.iter().map(|culprit| culprit.name.as_str()).collect(),
    });
    let report = JsonReport { version: 1, tests_passed, findings: findings.collect() };
    let text = serde_json::to_string_pretty(&report)? + "\n";
    fs_err::create_dir_all(file.with_file_name(""))
        .and_then(|()| fs_err::write(file, text))
        .context("cannot write the JSON report")
}

//! The JSON report. docs/cargo-tidytest.md defines it.

use std::collections::HashSet;

use serde::Serialize;

use super::diagnostic::{About, Diagnostic};
use crate::evidence::LeftOut;
use crate::verdict::{Severity, Verdict};

const VERSION: u32 = 1;

#[derive(Serialize)]
struct JsonReport<'r> {
    version: u32,
    tests_passed: bool,
    traced: bool,
    #[serde(flatten)]
    lists: Lists<'r>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baselined: Option<Lists<'r>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    errors: &'r [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<JsonLeftOut<'r>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    updated_snapshots: Vec<JsonFinding<'r>>,
}

#[derive(Default, Serialize)]
struct Lists<'r> {
    findings: Vec<JsonFinding<'r>>,
    warnings: Vec<JsonWarning<'r>>,
}

#[derive(Serialize)]
struct JsonFinding<'r> {
    place: &'static str,
    change: String,
    path: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    same_bytes: bool,
    #[serde(flatten)]
    blame: Blame<'r>,
}

#[derive(Serialize)]
struct JsonWarning<'r> {
    lint: &'static str,
    subject: &'r str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    denied: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    margin_ms: Option<u128>,
    #[serde(flatten)]
    blame: Blame<'r>,
}

#[derive(Serialize)]
struct Blame<'r> {
    tests: Vec<&'r str>,
    origins: Vec<JsonOrigin<'r>>,
}

#[derive(Serialize)]
struct JsonLeftOut<'r> {
    search: &'r str,
    binary: &'r str,
    #[serde(skip_serializing_if = "Option::is_none")]
    test: Option<&'r str>,
    reason: &'r str,
}

#[derive(Serialize)]
struct JsonOrigin<'r> {
    #[serde(skip_serializing_if = "Option::is_none")]
    binary: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'r str>,
}

pub(super) fn render(
    verdict: &Verdict<'_>,
    diagnostics: &[Diagnostic<'_>],
    names_tests: bool,
) -> serde_json::Result<String> {
    let (baselined, new): (Vec<_>, Vec<_>) =
        diagnostics.iter().partition(|diagnostic| diagnostic.severity == Severity::Baselined);
    let snapshots =
        verdict.changes.iter().filter(|(_, disposition)| disposition.is_snapshot()).map(
            |(change, _)| Diagnostic::new(About::Change(change), Severity::Warned, names_tests),
        );
    let snapshots: Vec<_> = snapshots.collect();
    let report = JsonReport {
        version: VERSION,
        tests_passed: verdict.run.status.passed(),
        traced: verdict.run.is_traced(),
        lists: lists(new),
        baselined: if baselined.is_empty() { None } else { Some(lists(baselined)) },
        errors: &verdict.errors,
        left_out: verdict.searched.left_out.iter().map(left_out).collect(),
        updated_snapshots: lists(&snapshots).findings,
    };
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}

fn left_out(LeftOut { search, binary, test, reason }: &LeftOut) -> JsonLeftOut<'_> {
    JsonLeftOut { search, binary, test: test.as_deref(), reason }
}

fn lists<'r>(diagnostics: impl IntoIterator<Item = &'r Diagnostic<'r>>) -> Lists<'r> {
    let mut lists = Lists::default();
    for diagnostic in diagnostics {
        let blame = blame(diagnostic);
        match diagnostic.about {
            About::Change(change) => lists.findings.push(JsonFinding {
                place: diagnostic.code(),
                change: change.finding.change.to_string(),
                path: change.finding.path_text(),
                same_bytes: diagnostic.has_same_bytes(),
                blame,
            }),
            About::Lint(warning) => lists.warnings.push(JsonWarning {
                lint: diagnostic.code(),
                subject: &warning.subject,
                denied: diagnostic.severity == Severity::Denied,
                replay: diagnostic.replay.as_deref(),
                margin_ms: diagnostic.proof().and_then(|proof| Some(proof.margin?.as_millis())),
                blame,
            }),
        }
    }
    lists
}

fn blame<'r>(diagnostic: &'r Diagnostic<'r>) -> Blame<'r> {
    let origins = diagnostic.origins.iter().enumerate().map(|(index, origin)| JsonOrigin {
        detail: diagnostic
            .proof()
            .and_then(|proof| proof.captions.get(index))
            .map(|caption| caption.trim())
            .filter(|caption| !caption.is_empty()),
        binary: origin.binary.as_deref(),
        test: origin.test.as_deref(),
        file: origin.location.as_ref().map(|location| location.file.as_str()),
        line: origin.location.as_ref().map(|location| location.line),
        command: origin.command.as_deref(),
    });
    let origins: Vec<_> = origins.collect();
    let mut seen = HashSet::new();
    Blame {
        tests: (diagnostic
            .proof()
            .into_iter()
            .flat_map(|proof| proof.tests.iter().map(String::as_str)))
        .chain(origins.iter().filter_map(|origin| origin.test))
        .filter(|test| seen.insert(*test))
        .collect(),
        origins,
    }
}

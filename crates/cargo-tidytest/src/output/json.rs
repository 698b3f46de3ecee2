//! The JSON report. docs/cargo-tidytest.md defines it.

use std::collections::BTreeSet;

use serde::Serialize;
use treeguard::{Finding, Origin};

use crate::lints::Warning;
use crate::verdict::Verdict;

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
}

#[derive(Serialize)]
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
    #[serde(flatten)]
    blame: Blame<'r>,
}

#[derive(Serialize)]
struct Blame<'r> {
    tests: BTreeSet<&'r str>,
    origins: Vec<JsonOrigin<'r>>,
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
}

pub(super) fn render(verdict: &Verdict) -> serde_json::Result<String> {
    let baselined = lists(&verdict.baselined.findings, &verdict.baselined.warnings);
    let report = JsonReport {
        version: VERSION,
        tests_passed: verdict.tests_passed,
        traced: verdict.is_traced,
        lists: lists(&verdict.report.findings, &verdict.warnings),
        baselined: Some(baselined)
            .filter(|lists| !lists.findings.is_empty() || !lists.warnings.is_empty()),
        errors: &verdict.errors,
    };
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}

fn lists<'r>(findings: &'r [Finding], warnings: &'r [Warning]) -> Lists<'r> {
    let finding = |finding: &'r Finding| JsonFinding {
        place: finding.place.name(),
        change: finding.change.to_string(),
        path: finding.path_text(),
        same_bytes: finding.has_same_bytes,
        blame: blame(&finding.origins),
    };
    let warning = |warning: &'r Warning| JsonWarning {
        lint: warning.lint.name(),
        subject: &warning.subject,
        denied: warning.is_denied,
        blame: blame(&warning.origins),
    };
    Lists {
        findings: findings.iter().map(finding).collect(),
        warnings: warnings.iter().map(warning).collect(),
    }
}

fn blame(origins: &[Origin]) -> Blame<'_> {
    let origins = origins.iter().map(|origin| JsonOrigin {
        binary: origin.binary.as_deref(),
        test: origin.test.as_deref(),
        file: origin.location.as_ref().map(|location| location.file.as_str()),
        line: origin.location.as_ref().map(|location| location.line),
        command: origin.command.as_deref(),
    });
    let origins: Vec<_> = origins.collect();
    Blame { tests: origins.iter().filter_map(|origin| origin.test).collect(), origins }
}

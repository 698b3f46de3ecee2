//! The JUnit report: a case for each finding and each warning.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use treeguard::text::printable;

use super::diagnostic::Diagnostic;
use crate::verdict::{Severity, Verdict};

pub(super) fn render(verdict: &Verdict<'_>, diagnostics: &[Diagnostic<'_>]) -> Result<String> {
    let mut suite = TestSuite::new("tidytest");
    suite.add_test_cases(diagnostics.iter().map(case));
    for error in &verdict.errors {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_description(error.lines().map(printable).collect::<Vec<_>>().join("\n"));
        suite.add_test_case(TestCase::new("the run was checked", status));
    }
    // Some readers take a report with no case for a broken one.
    if suite.test_cases.is_empty() {
        suite.add_test_case(TestCase::new("the tests left nothing", TestCaseStatus::success()));
    }
    let mut report = Report::new("tidytest");
    report.add_test_suite(suite);
    Ok(report.to_string()?)
}

fn case(row: &Diagnostic<'_>) -> TestCase {
    let mut status = match row.severity {
        Severity::Denied => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Severity::Warned => TestCaseStatus::success(),
        Severity::Baselined => TestCaseStatus::skipped(),
    };
    status.set_type(row.code()).set_message(row.message()).set_description(row.description());
    let mut case = TestCase::new(row.subject(), status);
    case.set_classname(format!("tidytest::{}", row.code()));
    if row.severity == Severity::Warned {
        case.set_system_out(row.description());
    }
    if let Some(location) = row.origins.iter().find_map(|origin| origin.location.as_ref()) {
        case.extra.insert("file".into(), printable(&location.file).into());
        case.extra.insert("line".into(), location.line.to_string().into());
    }
    case
}

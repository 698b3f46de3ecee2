//! Changes in the tree that are not leaks.

use std::path::Path;

use testmain::Env;

use crate::{Change, Finding, Report, imp};

/// A variable that asks a library to rewrite its snapshots.
struct Request {
    variable: &'static str,
    is_on: fn(&str) -> bool,
    /// The endings of the files that it writes; none where the user names them freely.
    endings: &'static [&'static str],
}

const REQUESTS: [Request; 5] = [
    Request {
        variable: "INSTA_UPDATE",
        is_on: |value| !matches!(value, "no" | "new" | "auto"),
        endings: &[".snap", ".rs"],
    },
    Request { variable: "TRYBUILD", is_on: |value| value == "overwrite", endings: &[".stderr"] },
    Request { variable: "UPDATE_EXPECT", is_on: |_| true, endings: &[] },
    Request { variable: "SNAPSHOTS", is_on: |value| value == "overwrite", endings: &[] },
    Request { variable: "TRYCMD", is_on: |value| value == "overwrite", endings: &[] },
];

pub(super) fn excuse(report: &mut Report, root: &Path, env: &Env, tests_passed: bool) {
    report.findings.retain(|finding| {
        !is_coverage_profile(&finding.path) && !is_failure_artifact(&finding.path, tests_passed)
    });
    for request in &REQUESTS {
        let value = env.get(request.variable).unwrap_or_default();
        if !value.is_empty() && (request.is_on)(&value.to_string_lossy()) {
            let before = report.findings.len();
            report.findings.retain(|finding| !request.explains(finding));
            if let count @ 1.. = before - report.findings.len() {
                report.notes.push(format!(
                    "{} is set, so changed files count as snapshots: {count}",
                    request.variable
                ));
            }
        }
    }
    if !report.is_clean() {
        let foreign = imp::files_written_from_outside(root);
        report.findings.retain(|finding| !foreign.contains(&finding.path));
    }
}

impl Request {
    fn explains(&self, finding: &Finding) -> bool {
        let name = file_name(&finding.path);
        match self.endings {
            [] => finding.change != Change::Deleted,
            // An inline snapshot lives in a source file that is already there.
            _ if name.ends_with(".rs") && finding.change != Change::Modified => false,
            // insta keeps a binary snapshot beside its `.snap`, as `.snap.<extension>`.
            endings => endings
                .iter()
                .any(|ending| name.ends_with(ending) || name.contains(&format!("{ending}."))),
        }
    }
}

pub(super) fn is_coverage_profile(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "profraw")
}

/// The tools' own names are excused even in a passing run, since `should_panic` and insta's
/// force-pass hide the failure. Other files under a `wip/` might be anyone's.
fn is_failure_artifact(path: &Path, tests_passed: bool) -> bool {
    let name = file_name(path);
    let is_under =
        |folder: &str| path.parent().is_some_and(|parent| parent.iter().any(|part| part == folder));
    [".snap.new", ".pending-snap", ".proptest-regressions"]
        .iter()
        .any(|ending| name.ends_with(ending))
        || name.contains(".snap.new.")
        || is_under("proptest-regressions")
        || is_under("wip") && (!tests_passed || name.ends_with(".stderr") || name == ".gitignore")
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

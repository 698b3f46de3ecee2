//! Shows the two tools at work, and checks that they found what they should.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::shell::{built, cargo, empty_work_dir, read, root, write};

pub(crate) fn run() -> Result<()> {
    let directory = empty_work_dir("demo")?;
    eprintln!("Building cargo-tidytest...");
    let tool = built(cargo(root(), "build --locked --package cargo-tidytest"))?;
    sleepy_project(&tool, &directory)?;
    if leaky_project(&tool, &directory)? {
        racy_project(&tool, &directory)?;
        unshipped_project(&tool, &directory)?;
    }
    recorded_suite(&directory.join("calls"))
}

/// Runs the tool with `options` on a copy of one of the example projects, and gives its report.
fn report_on(tool: &Path, directory: &Path, name: &str, options: &[&str]) -> Result<Value> {
    let project = directory.join(name);
    for entry in walkdir::WalkDir::new(root().join("tests/projects").join(name)) {
        let entry = entry?;
        if entry.file_type().is_file() {
            write(&project.join(entry.relative_path()), fs_err::read(entry.path())?)?;
        }
    }

    let shown = [&["cargo tidytest"], options].concat().join(" ");
    eprintln!("\nThe tests of {} all pass, and yet:\n\n$ {shown}", project.display());
    let report = directory.join("report.json");
    let mut tidytest = Command::new(tool);
    tidytest.current_dir(&project).args(options).arg("--quiet").arg("--report-json").arg(&report);
    tidytest.env("XDG_CACHE_HOME", directory.join("cache"));
    let status = tidytest.stdout(Stdio::null()).status()?;
    let report: Value = serde_json::from_slice(&fs_err::read(report)?)?;
    // Untraced, a search says that it cannot check the tests.
    let expected = if report["traced"] == true || options.is_empty() { 1 } else { 2 };
    ensure!(
        status.code() == Some(expected),
        "cargo tidytest should exit with {expected}, not {status}"
    );
    Ok(report)
}

/// Shows the leaks of the example project, and tells whether tests can be traced here.
fn leaky_project(tool: &Path, directory: &Path) -> Result<bool> {
    let report = report_on(tool, directory, "leaky", &[])?;
    let findings = report["findings"].as_array().into_iter().flatten();
    let found: Vec<_> = findings
        .map(|finding| {
            json!([finding["path"], finding["origins"][0]["test"], finding["origins"][0]["line"]])
        })
        .collect();
    let expected = [
        json!(["data/seed.json", "src/lib.rs - save (line 6)", 10]),
        json!(["out/report.csv", "export::writes_csv", 30]),
        json!(["leaky-backup.json", "saves_a_backup", 10]),
        json!([".leaky.json", "saves_to_the_home", 10]),
    ];
    // Untraced, as on macOS and Windows, the paths are found and no test is named.
    let agree = |(found, expected): (&Value, &Value)| {
        if report["traced"] == true { found == expected } else { found[0] == expected[0] }
    };
    ensure!(
        found.len() == expected.len() && found.iter().zip(&expected).all(agree),
        "expected {expected:?}, found {found:?}"
    );
    Ok(report["traced"] == true)
}

fn sleepy_project(tool: &Path, directory: &Path) -> Result<()> {
    let report = report_on(tool, directory, "sleepy", &["--why", "reconnects"])?;
    let found = json!([report["warnings"][0]["lint"], report["warnings"][0]["tests"]]);
    ensure!(
        report["traced"] == false || found == json!(["timing", ["reconnects"]]),
        "expected a late thread, found {found}"
    );
    Ok(())
}

fn racy_project(tool: &Path, directory: &Path) -> Result<()> {
    let report = report_on(tool, directory, "racy", &["--flaky"])?;
    let found = json!([report["warnings"][0]["lint"], report["warnings"][0]["tests"]]);
    ensure!(found == json!(["race", ["fires", "resets"]]), "expected a race, found {found}");
    Ok(())
}

fn unshipped_project(tool: &Path, directory: &Path) -> Result<()> {
    let report = report_on(tool, directory, "unshipped", &["--portable"])?;
    let found = json!([report["warnings"][0]["subject"], report["warnings"][0]["tests"]]);
    ensure!(
        found == json!(["samples/", ["small"]]),
        "expected an unshipped fixture, found {found}"
    );
    Ok(())
}

fn recorded_suite(calls: &Path) -> Result<()> {
    eprintln!("\nThe demo MCP server's suite passes too. This is what it really called:\n");
    eprintln!("$ TIDYTEST_E2E_CALLS_DIR={} cargo test --test mcp", calls.display());
    let mut suite = cargo(root(), "test --locked --workspace --test mcp -- --quiet");
    ensure!(suite.env("TIDYTEST_E2E_CALLS_DIR", calls).status()?.success(), "the suite failed");
    let tool = built(cargo(root(), "build --locked --package e2e-audit"))?;
    let audit = || {
        let mut audit = Command::new(&tool);
        audit
            .arg("report")
            .arg(calls)
            .arg("--catalog")
            .arg(root().join("tests/demo-server/catalog.json"));
        audit
    };
    eprintln!("\n$ e2e-audit report {} --catalog tests/demo-server/catalog.json", calls.display());
    ensure!(audit().status()?.success(), "the audit failed");

    let report: Value = serde_json::from_str(&read(audit().args(["--format", "json"]))?)?;
    let cells = report["cells"].as_array().into_iter().flatten();
    let gaps = cells.filter(|cell| cell["kind"] == "tool" && cell["state"] == "untested");
    ensure!(
        gaps.map(|cell| &cell["name"]).eq([&json!("note_export")]),
        "only note_export should be untested"
    );
    let page = calls.with_file_name("coverage.html");
    write(&page, read(audit().args(["--format", "html"]))?)?;
    eprintln!("\nThe same as a page: {}", page.display());
    Ok(())
}

//! Shows the two tools at work, and checks that they found what they should.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::shell::{built, cargo, empty_work_folder, root, write};

pub(crate) fn run() -> Result<()> {
    let folder = empty_work_folder("demo")?;
    leaky_project(&folder)
}

fn leaky_project(folder: &Path) -> Result<()> {
    let tool = built(cargo(root(), "build --locked --workspace --bin cargo-tidytest"))?;
    let project = folder.join("leaky");
    for entry in walkdir::WalkDir::new(root().join("tests/projects/leaky")) {
        let entry = entry?;
        if entry.file_type().is_file() {
            write(&project.join(entry.relative_path()), fs_err::read(entry.path())?)?;
        }
    }

    eprintln!("\nThe tests of {} all pass, and yet:\n\n$ cargo tidytest", project.display());
    let report = folder.join("report.json");
    let mut tidytest = Command::new(tool);
    tidytest.current_dir(&project).arg("--quiet").arg("--report-json").arg(&report);
    let status = tidytest.stdout(Stdio::null()).status()?;
    ensure!(status.code() == Some(1), "cargo tidytest should exit with 1, not {status}");

    let finding = |place, change, path, test| json!({"place": place, "change": change, "path": path, "tests": [test]});
    let doctest = format!("{} - save (line 6)", Path::new("src").join("lib.rs").display());
    let expected = json!([
        finding("tree", "modified", "data/seed.json", &*doctest),
        finding("tree", "added", "out/report.csv", "export::writes_csv"),
        finding("temp", "added", "leaky-backup.json", "saves_a_backup"),
        finding("home", "added", ".leaky.json", "saves_to_the_home"),
    ]);
    let report: Value = serde_json::from_slice(&fs_err::read(report)?)?;
    ensure!(report["findings"] == expected, "expected these findings: {expected:#}");
    Ok(())
}

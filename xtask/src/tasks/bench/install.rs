//! What it costs to install the command from cold, beside a tool of its kind.

use std::time::Instant;

use anyhow::Result;

use super::measure::Row;
use crate::shell::{cargo, empty_work_dir, read, root};

pub(super) fn run() -> Result<()> {
    let install = |package: &str| {
        let dir = empty_work_dir("bench/install")?;
        let mut command = cargo(root(), &format!("install --quiet --locked {package}"));
        command.arg("--root").arg(&dir).arg("--target-dir").arg(dir.join("target"));
        let started = Instant::now();
        read(&mut command)?;
        let time = started.elapsed().as_secs_f64();
        fs_err::remove_dir_all(dir)?;
        anyhow::Ok(time)
    };
    Row { work: "`cargo install` of the command", peer: "cargo-mutants 27.1.0", target: Some(0.8) }
        .seconds([install("--path crates/cargo-tidytest")?, install("cargo-mutants@27.1.0")?]);
    Ok(())
}

//! The generated projects that the benchmarks run on.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::shell::{built, cargo, empty_work_dir, root, write};

/// Imports for generated tests, and `deep`, which calls a closure under as many frames as a real
/// library and its helpers would add.
pub(super) const PRELUDE: &str = r#"#![allow(unused)]
use std::{env, fs, path::*, process::*};
fn deep(frames: u32, work: &dyn Fn()) {
    std::hint::black_box(&[0u8; 200]);
    if frames == 0 { work() } else { deep(frames - 1, work) }
}
fn size() -> u32 { env::var("SIZE").unwrap().parse().unwrap() }
"#;

/// A package outside this workspace.
pub(super) struct Project {
    pub(super) dir: PathBuf,
    tool: PathBuf,
}

impl Project {
    /// An empty library with dev-dependencies on these of the workspace's crates.
    pub(super) fn new(name: &str, crates: &[&str]) -> Result<Self> {
        let tool =
            built(cargo(root(), "build --quiet --locked --release --package cargo-tidytest"))?;
        let project = Self { dir: empty_work_dir(&format!("bench/{name}"))?, tool };
        let line = |name: &&str| format!("{name}.path = {:?}\n", root().join("crates").join(name));
        let dependencies: String = crates.iter().map(line).collect();
        let package = format!("[package]\nname = {name:?}\nedition = \"2021\"");
        project.write(
            "Cargo.toml",
            format!("[workspace]\n{package}\n[dev-dependencies]\n{dependencies}"),
        )?;
        project.write("src/lib.rs", "")?;
        fs_err::copy(root().join("Cargo.lock"), project.dir.join("Cargo.lock"))?;
        Ok(project)
    }

    /// A built library with these tests, which may use the [`PRELUDE`].
    pub(super) fn with_tests(name: &str, tests: &str) -> Result<Self> {
        let project = Self::new(name, &[])?;
        project.write("src/lib.rs", format!("{PRELUDE}{tests}"))?;
        project.test_binary()?;
        Ok(project)
    }

    pub(super) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        write(&self.dir.join(path), content)
    }

    /// Builds the library's tests.
    pub(super) fn test_binary(&self) -> Result<PathBuf> {
        built(self.cargo("test --quiet --no-run --lib"))
    }

    /// Cargo, with arguments that are split at spaces.
    pub(super) fn cargo(&self, args: &str) -> Command {
        cargo(&self.dir, args)
    }

    /// `cargo tidytest`, built in release, with arguments that are split at spaces.
    pub(super) fn tidytest(&self, args: &str) -> Command {
        self.command(&self.tool, args.split_whitespace())
    }

    /// A shell script, in which `$0` is `cargo tidytest`.
    pub(super) fn shell(&self, script: &str) -> Command {
        let mut shell = self.command("sh", ["-c", script]);
        shell.arg(&self.tool);
        shell
    }

    pub(super) fn command<'a>(
        &self,
        program: impl AsRef<Path>,
        args: impl IntoIterator<Item = &'a str>,
    ) -> Command {
        let mut command = Command::new(program.as_ref());
        // Cargo set it for this program. Each child would search it, and strace stop at each try.
        command.args(args).current_dir(&self.dir).env_remove("LD_LIBRARY_PATH");
        command
    }
}

/// `command`, with the number that the prelude's `size()` gives.
pub(super) fn sized(mut command: Command, size: u32) -> Command {
    command.env("SIZE", size.to_string());
    command
}

/// `item` for each number below `count`, one to a line.
pub(super) fn numbered(count: u32, item: impl Fn(u32) -> String) -> String {
    (0..count).map(|number| item(number) + "\n").collect()
}

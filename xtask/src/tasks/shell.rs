//! Running cargo and what it builds.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// Cargo in `dir`, with these arguments, which are split at spaces.
pub(crate) fn cargo(dir: &Path, args: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(dir).args(args.split_whitespace());
    // Cargo set these for this program, and some build scripts run again when they change.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// What a command prints. It must succeed.
pub(crate) fn read(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a build, and gives the last executable that it made.
pub(crate) fn built(mut cargo: Command) -> Result<PathBuf> {
    let messages = read(cargo.arg("--message-format=json-render-diagnostics"))?;
    let executable =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().rev().find_map(executable).context("the build made no executable")
}

/// A directory under the target directory, which is made if need be.
pub(crate) fn work_dir(name: &str) -> Result<PathBuf> {
    let metadata: Value =
        serde_json::from_str(&read(&mut cargo(root(), "metadata --no-deps --format-version=1"))?)?;
    let directory =
        Path::new(metadata["target_directory"].as_str().context("no target directory")?).join(name);
    fs_err::create_dir_all(&directory)?;
    Ok(directory)
}

/// The same, emptied.
pub(crate) fn empty_work_dir(name: &str) -> Result<PathBuf> {
    let directory = work_dir(name)?;
    fs_err::remove_dir_all(&directory)?;
    fs_err::create_dir(&directory)?;
    Ok(directory)
}

/// Writes a file, and the directories above it.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs_err::create_dir_all(path.with_file_name(""))?;
    Ok(fs_err::write(path, content)?)
}

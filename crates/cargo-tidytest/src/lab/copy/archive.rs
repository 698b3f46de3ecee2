//! Has Cargo package a member, and reads the `.crate` that it writes.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

use super::layout::{Source, check_size};
use crate::cargo::{self, Cargo};
use crate::paths::remove_all;

/// What one `.crate` holds.
pub(super) struct Archive {
    /// The directory that it unpacks to, such as `app-1.0.0`.
    pub(super) name: String,
    /// Each file, by its path in that directory.
    pub(super) files: BTreeMap<PathBuf, Source>,
    /// The manifest, as Cargo has rewritten it.
    pub(super) manifest: Table,
}

impl Archive {
    /// Packages the `member` with this index, in the new directory `scratch`. There is no archive if the
    /// member needs a dependency that has no version, and so can never be published.
    pub(super) fn make(cargo: &Cargo, member: usize, scratch: &Path) -> Result<Option<Self>> {
        let package = &cargo.workspace.packages[member];
        refuse_if_huge(cargo, member)?;
        let mut command = package_command(cargo, member);
        command.args(["--no-verify", "--target-dir"]).arg(scratch);
        let output = run(command.env("CARGO_BUILD_BUILD_DIR", scratch))?;
        let name = format!("{}-{}", package.name, package.version);
        let archive = Self::read(&scratch.join(format!("package/{name}.crate")), name);
        remove_all(scratch)?;

        let reason = String::from_utf8_lossy(&output.stderr);
        if output.status.success() {
            return archive.map(Some);
        } else if reason.contains("must have a version") {
            return Ok(None);
        }
        ensure!(
            !reason.contains("unexpected argument '--exclude-lockfile'"),
            "this Cargo is too old to make the package\nhelp: use Cargo 1.87 or later"
        );
        bail!(
            "cargo cannot package {}: {}",
            package.name,
            reason.trim().trim_start_matches("error: ")
        )
    }

    fn read(file: &Path, name: String) -> Result<Self> {
        let mut files = BTreeMap::new();
        let mut manifest = Table::new();
        let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(fs_err::File::open(file)?));
        for entry in tar.entries()? {
            let (mut entry, mut bytes) = (entry?, Vec::new());
            let (path, mode) =
                (entry.path()?.strip_prefix(&name)?.to_owned(), entry.header().mode()?);
            entry.read_to_end(&mut bytes)?;
            if path == Path::new("Cargo.toml") {
                manifest = toml::from_slice(&bytes)?;
            }
            files.insert(path, Source::Packed { bytes: bytes.into(), mode });
        }
        Ok(Self { name, files, manifest })
    }

    /// The configuration of Cargo's that it ships.
    pub(super) fn config(&self) -> Option<Table> {
        [".cargo/config", ".cargo/config.toml"].into_iter().find_map(|name| {
            match self.files.get(Path::new(name))? {
                Source::Packed { bytes, .. } => toml::from_slice(bytes).ok(),
                _ => None,
            }
        })
    }

    /// Whether the package still has `dependency`. Cargo drops a dev-dependency that has no version.
    pub(super) fn keeps(&self, dependency: &cargo_metadata::Dependency) -> bool {
        let key = dependency.rename.as_ref().unwrap_or(&dependency.name);
        let platforms = self.manifest.get("target").and_then(Value::as_table).into_iter().flatten();
        let mut tables =
            platforms.filter_map(|(_, table)| table.as_table()).chain([&self.manifest]);
        dependency.kind != cargo_metadata::DependencyKind::Development
            || tables.any(|table| {
                table.get("dev-dependencies").is_some_and(|all| all.get(key).is_some())
            })
    }
}

/// Fails at once if the package is above the limit of a copy. Cargo would take minutes to compress it.
fn refuse_if_huge(cargo: &Cargo, member: usize) -> Result<()> {
    let dir = &cargo.workspace.members[member];
    let size = |file: PathBuf| file.metadata().map_or(0, |file| file.len());
    let all = walkdir::WalkDir::new(dir).into_iter().filter_entry(|entry| {
        entry.file_name() != ".git" && !cargo.workspace.is_output(entry.path())
    });
    if check_size(all.flatten().map(|entry| size(entry.into_path())).sum()).is_ok() {
        return Ok(());
    }
    let listed = run(package_command(cargo, member).arg("--list"))?.stdout;
    check_size(String::from_utf8_lossy(&listed).lines().map(|name| size(dir.join(name))).sum())
}

fn package_command(cargo: &Cargo, member: usize) -> Command {
    let package = &cargo.workspace.packages[member];
    let mut command = cargo::program();
    command.args([
        "package",
        "--allow-dirty",
        "--exclude-lockfile",
        "--offline",
        "--quiet",
        "--color=never",
    ]);
    for name in ["--config", "-Z"] {
        for value in cargo.args.values(name) {
            command.arg(name).arg(value);
        }
    }
    command.arg("--manifest-path").arg(&package.manifest_path).args(["--package", &package.name]);
    command
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().context("cannot run cargo")
}

//! The workspace, as `cargo metadata` describes it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use cargo_metadata::Metadata;

use super::args::Args;
use super::binaries::Binaries;
use crate::paths::resolved;

/// Every path in it is canonical.
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) members: Vec<PathBuf>,
    /// Each member's metadata, in the order of `members`.
    pub(crate) packages: Vec<cargo_metadata::Package>,
    /// The members whose manifests have settings for this tool.
    pub(crate) members_with_settings: Vec<PathBuf>,
    pub(crate) target_dir: PathBuf,
    /// Where the build writes.
    pub(crate) output_dirs: Vec<PathBuf>,
    pub(crate) binaries: Binaries,
    pub(crate) has_doctests: bool,
    /// Whether `cargo test` with these arguments takes every member.
    pub(crate) is_all_selected: bool,
}

impl Workspace {
    /// Whether `path` is in a directory that the build writes.
    pub(crate) fn is_output(&self, path: &Path) -> bool {
        self.output_dirs.iter().any(|dir| path.starts_with(dir))
    }

    /// The index of the member at `dir`.
    pub(crate) fn member_at(&self, dir: &Path) -> Option<usize> {
        self.members.iter().position(|member| member == dir)
    }

    /// The index of the member that the binary with this `id` belongs to.
    pub(crate) fn member_of(&self, id: &str) -> Option<usize> {
        self.packages.iter().position(|package| id.split("::").next() == Some(&package.name))
    }

    /// The directory in which the test binary `program` was built, and the way from there to its
    /// profile's directory, such as `debug` or `TRIPLE/release`.
    pub(crate) fn profile_dir(&self, program: &Path) -> Option<(&Path, PathBuf)> {
        let program = resolved(program);
        let holders = self.output_dirs.iter().filter(|dir| program.starts_with(dir));
        let dir = holders.max_by_key(|dir| dir.as_os_str().len())?;
        let is_profiles =
            |part: &&OsStr| !["deps", "build", "examples"].iter().any(|own| part == own);
        Some((
            dir,
            program.strip_prefix(dir).ok()?.parent()?.iter().take_while(is_profiles).collect(),
        ))
    }

    pub(crate) fn find(args: &Args) -> Result<Self> {
        let metadata = metadata(args)?;
        let root = resolved(metadata.workspace_root.as_ref());
        let dir_of = |package: &cargo_metadata::Package| {
            resolved(package.manifest_path.with_file_name("").as_ref())
        };
        let with_settings =
            metadata.packages.iter().filter(|package| package.metadata.get("tidytest").is_some());
        let target_dir = resolved(
            args.values("--target-dir")
                .last()
                .map_or(metadata.target_directory.as_ref(), Path::new),
        );
        let named = ["--extract-to", "--target-dir-remap", "--build-dir-remap"]
            .into_iter()
            .flat_map(|name| args.values(name));
        let named = named.map(|dir| {
            if args.values("--extract-to").any(|own| own == dir) {
                Path::new(dir).join("target")
            } else {
                dir.into()
            }
        });
        let configured = metadata
            .build_directory
            .iter()
            .chain([&metadata.target_directory])
            .map(|dir| dir.clone().into());
        let defaults = if metadata.workspace_default_members.is_available() {
            Some(metadata.workspace_default_members.len())
        } else {
            None
        };
        let takes_all = args.has("--workspace")
            || args.has("--all")
            || !args.has("--package") && defaults == Some(metadata.packages.len());
        Ok(Self {
            members: metadata.packages.iter().map(dir_of).collect(),
            members_with_settings: with_settings.map(dir_of).filter(|dir| *dir != root).collect(),
            output_dirs: named
                .chain(configured)
                .chain([target_dir.clone()])
                .map(|dir: PathBuf| resolved(&dir))
                .collect(),
            binaries: Binaries::of(&metadata.packages),
            has_doctests: metadata
                .packages
                .iter()
                .flat_map(|package| &package.targets)
                .any(|target| target.doctest),
            is_all_selected: (takes_all || metadata.packages.len() == 1) && !args.has("--exclude"),
            target_dir,
            root,
            packages: metadata.packages,
        })
    }
}

/// The cargo that started this program, so that `cargo +nightly tidytest` holds.
pub(crate) fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

fn metadata(args: &Args) -> Result<Metadata> {
    let mut cargo = cargo();
    cargo.args(["metadata", "--no-deps", "--format-version=1", "--color=never"]);
    for name in ["--config", "-Z"] {
        for value in args.values(name) {
            cargo.arg(name).arg(value);
        }
    }
    // nextest runs an archive's tests in the directory that it is remapped to.
    let remapped = args
        .values("--workspace-remap")
        .last()
        .map(|dir| OsString::from(Path::new(dir).join("Cargo.toml")));
    if let Some(manifest) = remapped.as_ref().or(args.values("--manifest-path").last()) {
        cargo.arg("--manifest-path").arg(manifest);
    }
    let output = cargo.output().with_context(|| format!("cannot run {:?}", cargo.get_program()))?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        let cause = cause.trim().trim_start_matches("error: ");
        let help = "\nhelp: outside a Cargo project, use `cargo tidytest exec -- COMMAND`";
        bail!("{cause}{}", if cause.contains("could not find `Cargo.toml`") { help } else { "" });
    }
    serde_json::from_slice(&output.stdout).context("cannot read `cargo metadata`")
}

//! Which files each member of a workspace ships.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Package;

use crate::cargo::{self, Cargo};
use crate::git;

/// Each file by its path in the package, with where it is now.
pub(super) type Files = BTreeMap<PathBuf, PathBuf>;

/// The files that each member ships, in the order of the members.
pub(super) fn of_members(cargo: &Cargo) -> Result<Vec<Files>> {
    let members: Vec<_> = cargo.workspace.packages.iter().zip(&cargo.workspace.members).collect();
    let per_thread =
        members.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
    std::thread::scope(|scope| {
        let list = |some: &[(&Package, &PathBuf)]| {
            some.iter().map(|(package, dir)| of_package(cargo, package, dir)).collect::<Vec<_>>()
        };
        let threads: Vec<_> =
            members.chunks(per_thread).map(|some| scope.spawn(move || list(some))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("it does not panic")).collect()
    })
}

pub(super) fn is_published(package: &Package) -> bool {
    package.publish.as_ref().is_none_or(|registries| !registries.is_empty())
}

/// The files under `dir` that git does not ignore. Outside a repository, that is all but build output.
pub(super) fn visible(cargo: &Cargo, dir: &Path) -> Vec<PathBuf> {
    let is_output = |path: &Path| cargo.workspace.is_output(path);
    let listed = git::paths(dir, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    let tops = if listed.is_empty() { vec![dir.to_owned()] } else { listed.into_iter().collect() };
    // A submodule is listed as a directory.
    tops.iter().filter(|top| !is_output(top)).flat_map(|top| files_under(top, is_output)).collect()
}

/// The file at `top`, or those under it, less a repository's own and what `is_skipped`.
pub(super) fn files_under(top: &Path, is_skipped: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(top)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git" && !is_skipped(entry.path()));
    entries.flatten().map(walkdir::DirEntry::into_path).filter(|path| path.is_file()).collect()
}

fn of_package(cargo: &Cargo, package: &Package, dir: &Path) -> Result<Files> {
    let is_unpacked = dir.join("Cargo.toml.orig").exists();
    if is_unpacked || !is_published(package) {
        let is_output = |path: &Path| cargo.workspace.is_output(path);
        let files = if is_unpacked { files_under(dir, is_output) } else { visible(cargo, dir) };
        let inner: Vec<_> = cargo
            .workspace
            .members
            .iter()
            .filter(|other| other.starts_with(dir) && *other != dir)
            .collect();
        let own =
            files.into_iter().filter(|file| !inner.iter().any(|other| file.starts_with(other)));
        return Ok(own
            .filter_map(|file| Some((file.strip_prefix(dir).ok()?.to_owned(), file.clone())))
            .collect());
    }
    let mut list = cargo::program();
    list.args([
        "package",
        "--list",
        "--allow-dirty",
        "--offline",
        "--quiet",
        "--color=never",
        "--manifest-path",
    ]);
    let output = list
        .arg(&package.manifest_path)
        .args(["--package", &package.name])
        .output()
        .context("cannot run cargo")?;
    let reason = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cargo cannot list the package {}: {}",
        package.name,
        reason.trim().trim_start_matches("error: ")
    );
    // Cargo brings these two in from anywhere.
    let brought_in = [package.readme(), package.license_file()];
    let place = |name: &str| {
        let elsewhere = brought_in
            .iter()
            .flatten()
            .filter(|file| file.file_name() == Some(name))
            .map(PathBuf::from);
        Some((
            name.into(),
            [dir.join(name)].into_iter().chain(elsewhere).find(|file| file.is_file())?,
        ))
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(place).collect())
}

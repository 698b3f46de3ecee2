//! The copy's target directory. It starts with the dependencies that the plain run built.
//!
//! Really passing `--target` would build them all again. So the directory only has the triple in
//! its path, as it then would.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::mirror::copy_with_time;
use crate::cargo::Cargo;
use crate::evidence::Run;

/// The parts of a profile's directory that hold what is built for dependencies. Fingerprints come
/// last, so that an interrupted copy claims nothing that it lacks.
const PARTS: [&str; 3] = ["deps", "build", ".fingerprint"];

pub(super) fn prepare(cargo: &Cargo, plain: &Run) -> Result<PathBuf> {
    let workspace = &cargo.workspace;
    let dir = workspace.target_dir.join("tidytest-portable").join(&cargo.targets[0].triple);
    let mut own: HashSet<_> = workspace.binaries.crate_names().into_iter().collect();
    own.extend(workspace.packages.iter().map(|package| package.name.replace('-', "_")));
    let is_own = |name: &str| {
        let name = name.rsplit_once('-').map_or(name, |(name, _)| name).replace('-', "_");
        own.contains(&name) || name.strip_prefix("lib").is_some_and(|name| own.contains(name))
    };
    let profiles: HashSet<_> = plain
        .launches
        .values()
        .filter_map(|launch| {
            launch.executable.parent()?.parent()?.strip_prefix(&workspace.target_dir).ok()
        })
        .collect();
    for part in profiles.iter().flat_map(|profile| PARTS.map(|part| profile.join(part))) {
        fs_err::create_dir_all(dir.join(&part))?;
        for entry in workspace.target_dir.join(&part).read_dir().into_iter().flatten().flatten() {
            let copy = dir.join(&part).join(entry.file_name());
            if !is_own(&entry.file_name().to_string_lossy()) && !copy.exists() {
                share(&entry.path(), &copy)?;
            }
        }
    }
    Ok(dir)
}

/// The compiler replaces its own output and never writes into it, so that can be linked.
fn share(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let copy: PathBuf = to.iter().chain(entry.path().strip_prefix(from)?).collect();
        let name = entry.file_name().to_string_lossy();
        let is_compiled = entry.depth() <= 1
            && (name.starts_with("build")
                || [".rlib", ".rmeta", ".so"].iter().any(|end| name.ends_with(end)));
        let is_linkable =
            is_compiled && !from.iter().any(|part| part == ".fingerprint") && !name.ends_with(".d");
        if entry.file_type().is_dir() {
            fs_err::create_dir(copy)?;
        } else if let Ok(target) = entry.path().read_link() {
            crate::sys::symlink(&target, &copy)?;
        } else if !is_linkable || std::fs::hard_link(entry.path(), &copy).is_err() {
            copy_with_time(entry.path(), &copy)?;
        }
    }
    Ok(())
}

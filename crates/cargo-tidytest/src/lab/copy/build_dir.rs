//! A variant's target directory. It starts with the dependencies that the checkout has built.
//!
//! Cargo has two layouts. In the older, a profile's `deps`, `build` and `.fingerprint` hold entries
//! named `NAME-HASH`. In the newer, `build` holds a directory for each package, with one for each hash.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::mirror::copy_with_time;
use crate::cargo::Workspace;
use crate::paths::remove_all;
use crate::sys;

/// The parts of a profile's directory that hold what is built. `.fingerprint` tells whose the rest are.
const PARTS: [&str; 3] = ["deps", "build", ".fingerprint"];

/// A profile's directory in the checkout's build.
#[derive(Clone, PartialEq)]
pub(super) struct Profile {
    /// The directory that the checkout builds in.
    pub(super) base: PathBuf,
    /// The way from there, such as `debug`.
    pub(super) path: PathBuf,
}

impl Profile {
    /// The profiles that `programs` were built with, and those of their build scripts.
    pub(super) fn of<'p>(
        workspace: &Workspace,
        programs: impl Iterator<Item = &'p Path>,
    ) -> Vec<Self> {
        let mut all = Vec::new();
        for (base, path) in programs.filter_map(|program| workspace.profile_dir(program)) {
            for path in [path.file_name().unwrap_or_default().into(), path] {
                let profile = Self { base: base.to_owned(), path };
                if !all.contains(&profile) {
                    all.push(profile);
                }
            }
        }
        if all.is_empty() {
            all.push(Self { base: workspace.target_dir.clone(), path: "debug".into() });
        }
        all
    }

    /// Its name in a manifest, or that of the profile which it inherits from.
    pub(super) fn name(&self) -> String {
        match self.path.file_name().unwrap_or_default().to_string_lossy().as_ref() {
            "debug" => "dev".to_owned(),
            name => name.to_owned(),
        }
    }

    /// Removes from `target_dir` all that was built from the members, and what their build scripts wrote.
    pub(super) fn remove_members(&self, workspace: &Workspace, target_dir: &Path) -> Result<()> {
        let entries = entries(workspace, &target_dir.join(&self.path));
        let mut own = entries.into_iter().filter(|(_, is_members)| *is_members);
        Ok(own.try_for_each(|(path, _)| remove_all(&path))?)
    }

    /// Gives `target_dir` the dependencies that it lacks.
    pub(super) fn share_dependencies(
        &self,
        workspace: &Workspace,
        target_dir: &Path,
    ) -> Result<()> {
        for (path, is_members) in entries(workspace, &self.base.join(&self.path)) {
            if !is_members {
                share(&path, &target_dir.join(path.strip_prefix(&self.base)?))?;
            }
        }
        Ok(())
    }
}

/// Links the programs that only an earlier build made, such as `target/release/app`, into `target_dir`.
pub(super) fn link_earlier_programs(workspace: &Workspace, target_dir: &Path) {
    for dir in ["debug", "release", "debug/examples", "release/examples"] {
        for entry in workspace.target_dir.join(dir).read_dir().into_iter().flatten().flatten() {
            let is_program = entry
                .metadata()
                .is_ok_and(|file| file.is_file() && sys::inode_and_mode(&file).1 & 0o100 != 0);
            if is_program && hash(&entry.file_name().to_string_lossy()).is_none() {
                // One that the copy has built itself stays.
                let _ = std::fs::create_dir_all(target_dir.join(dir));
                let _ = sys::symlink(&entry.path(), &target_dir.join(dir).join(entry.file_name()));
            }
        }
    }
}

/// Lets `release` in `target_dir` lead to `debug`. A test with no debug assertions may look for programs there.
pub(super) fn link_release_to_debug(target_dir: &Path) {
    let _ = sys::symlink("debug".as_ref(), &target_dir.join("release"));
}

/// Each entry in the parts of a profile's directory, and whether it is a member's.
fn entries(workspace: &Workspace, profile: &Path) -> Vec<(PathBuf, bool)> {
    let names = |part: &str| {
        let entries = profile.join(part).read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
    };
    let is_members = |name: &str| {
        let package =
            hash(name).and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')).unwrap_or(name);
        workspace.packages.iter().any(|member| member.name == package)
    };
    let own: Vec<_> = names(".fingerprint").filter(|name| is_members(name)).collect();
    let own: HashSet<_> = own.iter().filter_map(|name| hash(name)).collect();
    let mut entries = Vec::new();
    for part in PARTS {
        for name in names(part) {
            // Only a member's dynamic library has no hash in `deps`.
            let is_own = if part == "deps" {
                hash(&name).is_none_or(|hash| own.contains(hash))
            } else {
                is_members(&name)
            };
            entries.push((profile.join(part).join(name), is_own));
        }
    }
    entries
}

/// The hash in a name such as `libserde-0123456789abcdef.rlib`, or the name if it is only a hash.
fn hash(name: &str) -> Option<&str> {
    let last = name.split('.').next()?.rsplit('-').next()?;
    if last.len() == 16 && last.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        Some(last)
    } else {
        None
    }
}

/// Copies what `to` lacks of `from`. The compiler replaces its own output and never writes into it,
/// so a link will do for that. It is a symbolic one, since a hard link changes the user's file.
fn share(from: &Path, to: &Path) -> Result<()> {
    let name = from.file_name().unwrap_or_default().to_string_lossy();
    let (Ok(found), is_unit) = (from.symlink_metadata(), hash(&name).is_some()) else {
        return Ok(());
    };
    if to.symlink_metadata().is_ok() && (is_unit || !found.is_dir()) {
        return Ok(());
    }
    fs_err::create_dir_all(to.with_file_name(""))?;
    let is_compiled =
        [".rlib", ".rmeta", ".so", ".dylib"].iter().any(|end| is_unit && name.ends_with(end))
            || found.len() > 1 << 16 && name.replace('_', "-").starts_with("build-script-");
    if found.is_dir() {
        fs_err::create_dir_all(to)?;
        for entry in fs_err::read_dir(from)? {
            let name = entry?.file_name();
            share(&from.join(&name), &to.join(&name))?;
        }
    } else if found.is_symlink() {
        sys::symlink(&fs_err::read_link(from)?, to)?;
    } else if is_compiled {
        sys::symlink(from, to)?;
    } else if found.is_file() {
        copy_with_time(from, to)?;
    }
    Ok(())
}

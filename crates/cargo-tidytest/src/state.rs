//! The directory in which this tool remembers things between runs.

use std::io;
use std::path::{Path, PathBuf};

use testmain::scratch::SharedDir;

use crate::paths::{CACHE_SIGNATURE, CACHE_TAG};

/// Opens the directory at `path`, and makes it if need be so that git and backups pass it over.
pub(crate) fn create(path: &Path) -> io::Result<SharedDir> {
    if !path.is_dir() {
        // Cargo tags its target directory only if it makes that itself.
        let new_target = path
            .parent()
            .filter(|target| !target.exists() && target.with_file_name("Cargo.toml").exists());
        fs_err::create_dir_all(path)?;
        for dir in new_target.into_iter().chain([path]) {
            fs_err::write(
                dir.join(CACHE_TAG),
                format!("{CACHE_SIGNATURE}\n# This directory holds the state of cargo tidytest.\n"),
            )?;
        }
        fs_err::write(path.join(".gitignore"), "*\n")?;
    }
    Ok(SharedDir::at(path))
}

/// Removes the directory at `path` and the one above it, as far as they hold only what [`create`] made.
pub(crate) fn remove_if_unused(path: &Path) {
    for dir in path.ancestors().take(2) {
        let entries: Vec<_> =
            dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        let is_ours = |entry: &PathBuf| {
            entry.ends_with(CACHE_TAG) || dir == path && entry.ends_with(".gitignore")
        };
        if !entries.iter().all(is_ours)
            || entries
                .iter()
                .try_for_each(std::fs::remove_file)
                .and_then(|()| std::fs::remove_dir(dir))
                .is_err()
        {
            return;
        }
    }
}

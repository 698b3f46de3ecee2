//! The directory in which this tool remembers things between runs.

use std::io;
use std::path::Path;

use testmain::scratch::SharedDir;

use crate::paths::{CACHE_SIGNATURE, CACHE_TAG};

/// A file that says that the directory above was made only to hold this one.
const MADE_PARENT: &str = "made-parent";

/// Opens the directory at `path`, and makes it if need be so that git and backups pass it over.
pub(crate) fn create(path: &Path) -> io::Result<SharedDir> {
    if !path.is_dir() {
        let new_parent = path.parent().filter(|target| !target.exists());
        fs_err::create_dir_all(path)?;
        if new_parent.is_some() {
            fs_err::write(path.join(MADE_PARENT), "")?;
        }
        // Cargo tags its target directory only if it makes that itself.
        let new_target = new_parent.filter(|target| target.with_file_name("Cargo.toml").exists());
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
    let has_only = |dir: &Path, names: &[&str]| {
        dir.read_dir().is_ok_and(|entries| {
            entries.flatten().all(|entry| names.iter().any(|name| entry.file_name() == *name))
        })
    };
    let made_parent = path.join(MADE_PARENT).exists();
    for (dir, names) in [(path, &[CACHE_TAG, ".gitignore", MADE_PARENT][..])]
        .into_iter()
        .chain(path.parent().filter(|_| made_parent).zip(Some(&[CACHE_TAG][..])))
    {
        if has_only(dir, names) {
            names.iter().for_each(|name| drop(std::fs::remove_file(dir.join(name))));
            let _ = std::fs::remove_dir(dir);
        }
    }
}

//! The store: the directory in which this tool keeps originals, and remembers things between runs.
//!
//! It lies where no clean-up looks. `cargo clean` empties the target directory, and `git clean` the tree.

use std::io;
use std::path::{Path, PathBuf};

use testmain::scratch::SharedDir;

use crate::paths::resolved;
use crate::{git, sys};

/// The name of the store in a git directory or a target directory, and of the directory of the other stores.
pub(crate) const NAME: &str = "tidytest";

/// The store for the workspace at `root`: in its git directory, or else among the user's state.
///
/// Only for a user who can write to neither is it in the `target_dir`.
pub(crate) fn dir(root: &Path, target_dir: &Path) -> PathBuf {
    let may_make =
        |dir: &PathBuf| dir.ancestors().find(|dir| dir.exists()).is_some_and(sys::may_write);
    let in_git = root.ancestors().find_map(git::own_dir).map(|dir| for_user(&dir));
    let in_state = || Some(user_dir()?.join(format!("{}-{}", path_id(root), directory_id(root))));
    let found = in_git.filter(may_make).or_else(|| in_state().filter(may_make));
    resolved(&found.unwrap_or_else(|| target_dir.join(NAME)))
}

/// The stores that may know of the workspace at `root`, outside its target directory.
///
/// There can be several, since a test or the user may have run `git init`, or moved the project.
pub(crate) fn all(root: &Path) -> Vec<PathBuf> {
    let mut stores: Vec<_> =
        root.ancestors().filter_map(git::own_dir).map(|dir| for_user(&dir)).collect();
    let (path, directory) = (path_id(root), directory_id(root));
    for entry in user_dir().and_then(|dir| dir.read_dir().ok()).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name
            .to_string_lossy()
            .split_once('-')
            .is_some_and(|ids| ids.0 == path || ids.1 == directory)
        {
            stores.push(entry.path());
        }
    }
    stores.iter().map(|store| resolved(store)).collect()
}

/// Opens the store at `path`, and makes it if need be. Only its owner can enter it.
pub(crate) fn create(path: &Path) -> io::Result<SharedDir> {
    if !path.is_dir() {
        fs_err::create_dir_all(path)?;
        sys::open_to_owner(path)?;
    }
    Ok(SharedDir::at(path))
}

/// The stores that other users have for the workspace at `root`, as root has after a run under `sudo`.
pub(crate) fn of_other_users(root: &Path) -> Vec<PathBuf> {
    let entries = root
        .ancestors()
        .filter_map(git::own_dir)
        .flat_map(|dir| dir.read_dir().into_iter().flatten().flatten());
    let stores = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(NAME));
    stores.map(|entry| entry.path()).filter(|store| sys::stranger_id(store).is_some()).collect()
}

/// The path for this tool's files in `dir`. A user who does not own `dir` gets another, since the
/// owner could not write to what that user makes.
fn for_user(dir: &Path) -> PathBuf {
    match dir.ancestors().find(|dir| dir.exists()).and_then(sys::stranger_id) {
        Some(user) => dir.join(format!("{NAME}-{user}")),
        None => dir.join(NAME),
    }
}

/// The directory with a store for each workspace that has no git directory.
fn user_dir() -> Option<PathBuf> {
    let named =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let in_home = || Some(std::env::home_dir().filter(|home| home.is_dir())?.join(".local/state"));
    Some(for_user(&named.or_else(in_home)?))
}

fn path_id(root: &Path) -> String {
    id(root.as_os_str().as_encoded_bytes())
}

/// An id that a directory keeps when it is renamed. An inode alone would not do, since a new directory may reuse it.
fn directory_id(root: &Path) -> String {
    let identity = || {
        let metadata = root.metadata().ok()?;
        let born = metadata.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        Some(format!("{} {}", sys::inode_and_mode(&metadata).0, born.as_nanos()))
    };
    identity().map_or_else(|| path_id(root), |text| id(text.as_bytes()))
}

fn id(bytes: &[u8]) -> String {
    format!("{:012x}", twox_hash::XxHash3_128::oneshot(bytes) >> 80)
}

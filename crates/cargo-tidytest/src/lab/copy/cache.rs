//! The directory that holds one checkout's copies, and keeps their builds from one search to the next.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use testmain::process::interrupted;
use testmain::scratch::Scratch;

use super::variant::remove_unfinished;
use crate::paths::{Tree, remove_all, resolved};
use crate::{messages, sys};

const LOCK: &str = "lock";
/// The file that names the checkout which an entry is for.
const CHECKOUT: &str = "checkout";
/// The directory that holds the variants.
const VARIANTS: &str = "variants";

/// One checkout's directory. Only its owner can enter it, and only one search at a time has it.
pub(super) struct Cache {
    dir: PathBuf,
    _lock: Option<File>,
    /// What holds it where there is no cache to use. It then goes with the search.
    _scratch: Option<Scratch>,
}

impl Cache {
    pub(super) fn open(tree: &Tree) -> Result<Self> {
        let named =
            std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let in_home =
            std::env::home_dir().filter(|home| home.is_dir()).map(|home| home.join(".cache"));
        for all in [named, in_home].into_iter().flatten().map(|dir| resolved(&dir).join("tidytest"))
        {
            // From inside a project, Cargo would find that project above the copy.
            let is_in_project = tree.dirs().any(|dir| all.starts_with(dir))
                || all.ancestors().any(|dir| dir.join("Cargo.toml").exists());
            if !is_in_project && make_private(&all).is_ok() {
                return Self::in_dir(&all, &tree.root);
            }
        }
        let scratch = Scratch::new()?;
        Ok(Self { dir: scratch.subdir("cache")?, _lock: None, _scratch: Some(scratch) })
    }

    fn in_dir(all: &Path, root: &Path) -> Result<Self> {
        let hash = twox_hash::XxHash3_128::oneshot(root.as_os_str().as_encoded_bytes()) as u32;
        let dir = all.join(format!("{hash:08x}"));
        let mut has_said = false;
        let lock = loop {
            make_private(&dir)?;
            let lock = fs_err::File::create(dir.join(LOCK))?.into_file();
            match lock.try_lock() {
                // Another search may have removed the entry just before the lock was taken.
                Ok(()) if dir.join(LOCK).exists() => break lock,
                Err(TryLockError::Error(error)) => return Err(error.into()),
                _ if has_said => {}
                _ => messages::note("waiting for another search of this project to end"),
            }
            has_said = true;
            ensure!(interrupted().is_none(), "the search was interrupted");
            std::thread::sleep(Duration::from_millis(20));
        };
        if !dir.join(CHECKOUT).exists() {
            // Version 0.2.0 kept its copy here, with files that a copy must not hold.
            remove_all(&dir.join("copy"))?;
        }
        fs_err::write(dir.join(CHECKOUT), root.display().to_string())?;
        remove_unfinished(&dir.join(VARIANTS))?;
        remove_unused(all);
        Ok(Self { dir, _lock: Some(lock), _scratch: None })
    }

    /// The file in which one search leaves the next what it has learned of the checkout.
    pub(super) fn notes_file(&self) -> PathBuf {
        self.dir.join("notes")
    }

    /// The directory in which Cargo makes the packages.
    pub(super) fn packages_dir(&self) -> PathBuf {
        self.variants_dir().join("packages")
    }

    pub(super) fn variants_dir(&self) -> PathBuf {
        self.dir.join(VARIANTS)
    }
}

fn make_private(dir: &Path) -> io::Result<()> {
    fs_err::create_dir_all(dir)?;
    sys::open_to_owner(dir)
}

/// Removes the entries whose checkouts are gone, and the copies of searches that were killed. An
/// entry that a search has is left alone.
fn remove_unused(all: &Path) {
    for entry in all.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let checkout = std::fs::read_to_string(entry.join(CHECKOUT));
        let is_used = checkout.is_ok_and(|root| Path::new(&root).join("Cargo.toml").exists());
        let is_entry = entry.file_name().is_some_and(|name| {
            name.len() == 8 && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
        });
        if is_entry
            && let Ok(lock) = File::open(entry.join(LOCK))
            && lock.try_lock().is_ok()
        {
            // What cannot be removed now is tried again by the next search.
            let _ = if is_used {
                remove_unfinished(&entry.join(VARIANTS)).ok()
            } else {
                remove_all(&entry).ok()
            };
        }
    }
}

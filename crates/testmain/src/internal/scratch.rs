//! Scratch folders that go away, even after SIGKILL.
//!
//! Each holds a lock file, which its owner locks first and fills second. So a filled lock file
//! that nobody holds marks an orphan, and nothing else is ever swept.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use super::say;
use crate::imp;

const PREFIX: &str = "tidy-";
const LOCK: &str = "tidytest.lock";
/// The lock file's text. A pid may follow: the folder is then kept for as long as that one lives.
const STAMP: &str = "tidytest scratch ";
/// A unix socket's path must fit in about 104 bytes, so a longer temp folder is passed over.
const LONGEST_BASE: usize = 48;

/// A private folder, removed when dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    lock: Option<File>,
}

impl Scratch {
    /// Makes a folder with a short, canonical path. The first call also sweeps orphans.
    pub fn new() -> io::Result<Self> {
        let base = base()?;
        let made = tempfile::Builder::new()
            .prefix(PREFIX)
            .disable_cleanup(true)
            .make_in(&base, imp::create_private_dir);
        let path = made.map_err(|error| unusable(&base, &error))?.path().to_owned();
        let mut scratch = Self { path, lock: None };
        let mut lock = fs_err::File::create_new(scratch.path.join(LOCK))?;
        lock.file().lock()?;
        lock.write_all(STAMP.as_bytes())?;
        // A child that outlives this process keeps the folder from being swept.
        imp::let_children_inherit(lock.file());
        scratch.lock = Some(lock.into_file());
        Ok(scratch)
    }

    /// The folder. It holds the lock file, so give tests a [subfolder](Self::subfolder).
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes an empty folder inside.
    pub fn subfolder(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.path.join(name);
        fs_err::create_dir(&path)?;
        Ok(path)
    }

    /// Removes the folder, and returns the error that dropping it would print.
    pub fn close(mut self) -> io::Result<()> {
        remove_scratch(&std::mem::take(&mut self.path), self.lock.take())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.path.as_os_str().is_empty()
            && let Err(error) = remove_scratch(&self.path, self.lock.take())
        {
            say(format_args!(
                "warning: cannot remove the scratch folder {:?}: {error}\n",
                self.path
            ));
        }
    }
}

/// A folder that several processes use in turn. Holding this value excludes the others.
#[derive(Debug)]
pub struct SharedScratch {
    path: PathBuf,
    lock: File,
}

impl SharedScratch {
    /// Waits for the folder `name`, made if need be. It is not swept while `owner` lives.
    pub fn enter(name: &str, owner: u32) -> io::Result<Self> {
        let base = base()?;
        let path = base.join(format!("{PREFIX}{name}"));
        // Whoever held the lock may have removed the folder at any point of an attempt.
        let mut attempts = 0;
        loop {
            match Self::try_enter(&path, owner) {
                Ok(lock) => return Ok(Self { path, lock }),
                Err(error) if attempts == 200 => return Err(unusable(&base, &error)),
                Err(_) => std::thread::sleep(Duration::from_micros(100 * attempts)),
            }
            attempts += 1;
        }
    }

    fn try_enter(path: &Path, owner: u32) -> io::Result<File> {
        match imp::create_private_dir(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ if !imp::is_own_dir(path) => {
                return Err(io::Error::other(format!("{path:?} is not ours")));
            }
            _ => {}
        }
        let mut lock = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path.join(LOCK))?;
        lock.lock()?;
        check_still_there(path, &lock)?;
        if lock.metadata()?.len() == 0 {
            lock.write_all(format!("{STAMP}{owner}").as_bytes())?;
        }
        Ok(lock)
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the folder, unless a newcomer is already making it afresh.
    pub fn remove(self) {
        let _ = remove_scratch(&self.path, Some(self.lock));
    }
}

/// Whether `path` is a scratch folder, which is never a test's leak.
pub fn is_scratch(path: &Path) -> bool {
    path.file_name().is_some_and(has_prefix) && path.join(LOCK).exists()
}

/// Removes a file, a link or a whole folder, even a read-only one. It never follows a link.
pub fn remove_all(path: &Path) -> io::Result<()> {
    let remove = || match std::fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => std::fs::remove_dir_all(path),
        Ok(_) => imp::remove_file_or_link(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    // A process that is just ending may still write here or, on Windows, hold a file open.
    [0, 20, 100, 400].into_iter().fold(remove(), |result, pause| {
        result.or_else(|_| {
            std::thread::sleep(Duration::from_millis(pause));
            make_tree_removable(path);
            remove()
        })
    })
}

/// Not a `walkdir` walk, since each folder must be opened up before it can be read.
fn make_tree_removable(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(metadata) = std::fs::symlink_metadata(&path) else { continue };
        imp::make_removable(&path, &metadata);
        if metadata.is_dir() {
            pending.extend(
                std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        }
    }
}

/// The lock file goes last, so that an interrupted removal is finished by a sweep.
fn remove_scratch(path: &Path, lock: Option<File>) -> io::Result<()> {
    let Ok(metadata) = std::fs::symlink_metadata(path) else { return Ok(()) };
    if !metadata.is_dir() {
        return remove_all(path);
    }
    imp::make_removable(path, &metadata);
    for entry in std::fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_name() != LOCK {
            remove_all(&entry.path())?;
        }
    }
    remove_all(&path.join(LOCK))?;
    drop(lock);
    std::fs::remove_dir(path)
}

fn has_prefix(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

fn check_still_there(path: &Path, lock: &File) -> io::Result<()> {
    let held = same_file::Handle::from_file(lock.try_clone()?)?;
    let same = held == same_file::Handle::from_path(path.join(LOCK))?;
    if same { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// The folder in which scratch is made.
fn base() -> io::Result<PathBuf> {
    static SWEEP: Once = Once::new();
    // An empty TMPDIR means "unset" to the shell and to libc, and the current folder to Rust.
    let named = Some(std::env::temp_dir())
        .filter(|dir| !dir.as_os_str().is_empty())
        .unwrap_or_else(|| "/tmp".into());
    let mut base = imp::canonical(&named).map_err(|error| unusable(&named, &error))?;
    if !base.is_dir() {
        return Err(unusable(&named, &io::ErrorKind::NotADirectory.into()));
    }
    if base.as_os_str().len() > LONGEST_BASE {
        base = imp::short_temp_dir().unwrap_or(base);
    }
    SWEEP.call_once(|| sweep(&base));
    Ok(base)
}

fn unusable(base: &Path, error: &io::Error) -> io::Error {
    let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
    let advice = format!("help: point {variable} at a folder that you can write to");
    io::Error::new(error.kind(), format!("cannot use the temp folder {base:?}: {error}\n{advice}"))
}

fn sweep(base: &Path) {
    for entry in std::fs::read_dir(base).into_iter().flatten().flatten() {
        if has_prefix(&entry.file_name())
            && let Some(lock) = claim_orphan(&entry.path())
        {
            // What cannot be removed now is tried again by the next run.
            let _ = remove_scratch(&entry.path(), Some(lock));
        }
    }
}

fn claim_orphan(path: &Path) -> Option<File> {
    if !imp::is_own_dir(path) {
        return None;
    }
    let lock = File::open(path.join(LOCK)).ok()?;
    lock.try_lock().ok()?;
    check_still_there(path, &lock).ok()?;
    let mut text = String::new();
    (&lock).take(64).read_to_string(&mut text).ok()?;
    let owner_lives = text.strip_prefix(STAMP)?.parse().is_ok_and(imp::is_alive);
    (!owner_lives).then_some(lock)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_orphans_and_nothing_else() {
        let live = Scratch::new().unwrap();
        let base = live.subfolder("base").unwrap();
        let make = |name: &str, text: &str| {
            std::fs::create_dir(base.join(name)).unwrap();
            std::fs::write(base.join(name).join(LOCK), text).unwrap();
        };
        make("tidy-orphan", STAMP);
        make("tidy-held", STAMP);
        make("tidy-being-made", "");
        make("tidy-kept", &format!("{STAMP}{}", std::process::id()));
        make("other", STAMP);
        std::fs::create_dir(base.join("tidy-users")).unwrap();
        let held = File::open(base.join("tidy-held").join(LOCK)).unwrap();
        held.lock().unwrap();

        sweep(&base);

        let mut left: Vec<_> =
            std::fs::read_dir(&base).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, ["other", "tidy-being-made", "tidy-held", "tidy-kept", "tidy-users"]);
    }

    #[test]
    fn read_only_content_is_removed() {
        let scratch = Scratch::new().unwrap();
        let folder = scratch.subfolder("folder").unwrap();
        std::fs::write(folder.join("file"), "").unwrap();
        for path in [folder.join("file"), folder] {
            let mut permissions = path.metadata().unwrap().permissions();
            permissions.set_readonly(true);
            std::fs::set_permissions(path, permissions).unwrap();
        }
        let path = scratch.path().to_owned();
        scratch.close().unwrap();
        assert!(!path.exists());
    }

    #[test]
    fn a_file_that_is_closed_a_moment_later_is_removed() {
        let scratch = Scratch::new().unwrap();
        let path = scratch.path().to_owned();
        let file = File::create(scratch.subfolder("folder").unwrap().join("open")).unwrap();
        let closer = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(10));
            drop(file);
        });
        scratch.close().unwrap();
        closer.join().unwrap();
        assert!(!path.exists());
    }
}

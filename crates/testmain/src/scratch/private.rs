use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::base;
use super::lock::{self, LOCK, PREFIX, STAMP};
use super::remove::Removal;
use crate::sys;

/// A private directory, removed when dropped.
///
/// ```
/// let scratch = testmain::scratch::Scratch::new()?;
/// let data = scratch.subdir("data")?;
/// std::fs::write(data.join("seed"), "1")?;
/// scratch.close()?;
/// assert!(!data.exists());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    /// `None` once the directory is no longer this value's to remove.
    state: Mutex<Option<State>>,
}

#[derive(Debug)]
struct State {
    lock: File,
    wanted: Vec<PathBuf>,
    /// What holds nothing of the user's: directories, and files with their lengths.
    own: Vec<(PathBuf, Option<u64>)>,
}

impl Scratch {
    /// Makes a directory with a short, canonical path.
    pub fn new() -> io::Result<Self> {
        let base = base::swept()?;
        let made = tempfile::Builder::new()
            .prefix(PREFIX)
            .disable_cleanup(true)
            .make_in(&base, sys::create_private_dir);
        let path = made.map_err(|error| base::unusable(&base, &error))?.path().to_owned();
        let lock =
            lock::open(&path.join(LOCK)).inspect_err(|_| drop(std::fs::remove_dir(&path)))?;
        let filled = lock.lock().and_then(|()| (&lock).write_all(STAMP.as_bytes()));
        let state = State { lock, wanted: Vec::new(), own: Vec::new() };
        let scratch = Self { path, state: Mutex::new(Some(state)) };
        filled.map_err(|error| base::unusable(&base, &error))?;
        Ok(scratch)
    }

    /// The directory. It holds the lock file, so give tests a [subdirectory](Self::subdir).
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes an empty, private directory inside. A number is added if `name` is taken.
    pub fn subdir(&self, name: &str) -> io::Result<PathBuf> {
        let mut path = self.path.join(name);
        for number in 2.. {
            match sys::create_private_dir(&path) {
                Ok(()) => break,
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(base::unusable(&self.path, &error));
                }
                Err(_) => path.set_file_name(format!("{name}{number}")),
            }
        }
        Ok(path)
    }

    /// The same, but under root every user may make entries in it, as in `/tmp`.
    ///
    /// Only root's tests can switch to another user.
    pub fn public_subdir(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.subdir(name)?;
        sys::open_to_other_users(&self.path, &path)?;
        Ok(path)
    }

    /// Makes removal leave the file at `path`, as one that may be the only copy of the user's.
    pub fn keep_file(&self, path: PathBuf) {
        let is_own = |(own, length): &(PathBuf, Option<u64>)| {
            path.starts_with(own) && (length.is_none() || *length == file_length(&path))
        };
        if let Some(state) = &mut *self.state.lock().unwrap()
            && !state.own.iter().any(is_own)
        {
            state.wanted.push(path);
        }
    }

    /// Makes [`keep_file`](Self::keep_file) pass over a directory of the caller's own files, or over one
    /// such file until its length changes.
    pub fn mark_own(&self, path: &Path) {
        if let Some(state) = &mut *self.state.lock().unwrap() {
            state.own.push((path.to_owned(), file_length(path)));
        }
    }

    /// Leaves the directory in place while any of `pids` lives. A later sweep removes it.
    pub fn keep_while(&self, pids: &[u32]) -> io::Result<()> {
        let state =
            self.state.lock().unwrap().take_if(|_| pids.iter().any(|&pid| sys::is_alive(pid)));
        state.map_or(Ok(()), |state| {
            pids.iter().try_for_each(|&pid| lock::add_owner(&state.lock, pid))
        })
    }

    /// Leaves the directory in place for good.
    pub fn keep(&self) -> io::Result<()> {
        let state = self.state.lock().unwrap().take();
        state.map_or(Ok(()), |_| fs_err::remove_file(self.path.join(LOCK)))
    }

    /// Removes the directory now, and returns the error that dropping it would only print.
    pub fn close(&self) -> io::Result<()> {
        let state = self.state.lock().unwrap().take();
        state.map_or(Ok(()), |state| Removal::new(&self.path, &state.wanted).run(state.lock))
    }
}

fn file_length(path: &Path) -> Option<u64> {
    Some(path.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?.len())
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            let _ = writeln!(
                io::stderr(),
                "warning: cannot remove the scratch directory {:?}: {error}",
                self.path
            );
        }
    }
}

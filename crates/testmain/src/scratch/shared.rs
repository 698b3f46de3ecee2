//! Directories through which several processes talk.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::base;
use super::lock::{self, LOCK, PREFIX, STAMP};
use super::remove::Removal;
use crate::sys;

/// Named files and locks in a directory, safe for processes that may be killed at any point.
#[derive(Clone, Debug)]
pub struct SharedDir {
    path: PathBuf,
}

/// A process's place in a group; see [`SharedDir::register`]. It ends when dropped.
#[derive(Debug)]
pub struct Registration(File);

impl SharedDir {
    /// Uses the existing directory at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The content of the file `name`, if it is there.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        match fs_err::read(self.path.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    /// Replaces the file `name` in one step, so that no reader sees half of it.
    pub fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let draft = self.path.join(format!("{name}.{}.draft", std::process::id()));
        let written = fs_err::write(&draft, content)
            .and_then(|()| fs_err::rename(&draft, self.path.join(name)));
        written.inspect_err(|_| drop(std::fs::remove_file(&draft)))
    }

    /// Writes the file `name` unless it is there. Other callers wait while the first makes it.
    pub fn write_once(
        &self,
        name: &str,
        content: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        let is_there = || self.path.join(name).exists();
        if is_there() {
            return Ok(());
        }
        let _turn = self.locked(name, File::lock)?;
        if is_there() { Ok(()) } else { self.write(name, &content()?) }
    }

    /// Adds one record to the log `name`. If that fails, the log stays as it was.
    pub fn append(&self, name: &str, record: &[u8]) -> io::Result<()> {
        // Windows cannot shorten a file that is open only to append.
        let mut log =
            fs_err::File::options().write(true).create(true).open(self.path.join(name))?;
        log.file().lock().map_err(|error| self.cannot_lock(name, &error))?;
        let end = io::Seek::seek(&mut log, io::SeekFrom::End(0))?;
        let written = log.write_all(&[&(record.len() as u64).to_le_bytes(), record].concat());
        let written = written.inspect_err(|_| drop(log.set_len(end)));
        release(log.file());
        written
    }

    /// The records of the log `name`, in order. Call it when nobody appends.
    pub fn records(&self, name: &str) -> io::Result<Vec<Vec<u8>>> {
        let log = self.read(name)?.unwrap_or_default();
        let (mut rest, mut records) = (log.as_slice(), Vec::new());
        while let Some((length, after)) = rest.split_first_chunk() {
            let cut_short =
                || io::Error::other(format!("the log {:?} was cut short", self.path.join(name)));
            let record;
            (record, rest) = after
                .split_at_checked(u64::from_le_bytes(*length) as usize)
                .ok_or_else(cut_short)?;
            records.push(record.to_vec());
        }
        Ok(records)
    }

    /// Joins `group`, until the result is dropped or this process dies.
    pub fn register(&self, group: &str) -> io::Result<Registration> {
        self.locked(group, File::lock_shared).map(Registration)
    }

    /// Whether nobody is in `group`.
    pub fn is_empty(&self, group: &str) -> io::Result<bool> {
        let file = self.lock_file(group)?;
        Ok(file.try_lock().map(|()| release(&file)).is_ok())
    }

    /// Waits until nobody is in `group`.
    pub fn wait_until_empty(&self, group: &str) -> io::Result<()> {
        self.locked(group, File::lock).map(|file| release(&file))
    }

    fn locked(&self, name: &str, lock: fn(&File) -> io::Result<()>) -> io::Result<File> {
        let file = self.lock_file(name)?;
        lock(&file).map_err(|error| self.cannot_lock(name, &error))?;
        Ok(file)
    }

    fn cannot_lock(&self, name: &str, error: &io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot lock {:?}: {error}", self.path.join(name)))
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        lock::open(&self.path.join(format!("{name}.lock")))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        release(&self.0);
    }
}

/// Unlocks `file`. Closing it is not enough while a child that is being started has a copy of the
/// descriptor. The result says nothing: Wine reports an error after it has unlocked.
fn release(file: &File) {
    let _ = file.unlock();
}

/// A scratch directory that several processes find by name, and use in turn.
///
/// Holding this value excludes the others.
#[derive(Debug)]
pub struct SharedScratch {
    dir: SharedDir,
    lock: File,
}

impl SharedScratch {
    /// Waits for the directory `name`, made if need be. It is not swept while process `owner` lives.
    pub fn enter(name: &str, owner: u32) -> io::Result<Self> {
        let base = base::swept()?;
        let path = base.join(format!("{PREFIX}{name}"));
        // Whoever held the lock may have removed the directory at any point of an attempt.
        let mut attempts = 0;
        loop {
            match Self::try_enter(&path, owner) {
                Ok(lock) => return Ok(Self { dir: SharedDir::at(path), lock }),
                Err(error) if attempts == 200 => return Err(base::unusable(&base, &error)),
                Err(_) => std::thread::sleep(Duration::from_micros(100 * attempts)),
            }
            attempts += 1;
        }
    }

    /// The directory.
    pub fn dir(&self) -> &SharedDir {
        &self.dir
    }

    /// Keeps the directory from being swept while process `owner` lives too.
    pub(crate) fn add_owner(&self, owner: u32) -> io::Result<()> {
        lock::add_owner(&self.lock, owner)
    }

    /// Removes the directory, unless a newcomer is already making it afresh.
    pub fn remove(self) {
        let _ = Removal::new(self.dir.path(), &[]).run(self.lock);
    }

    fn try_enter(path: &Path, owner: u32) -> io::Result<File> {
        match sys::create_private_dir(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ if !sys::is_own_dir(path) => {
                return Err(io::Error::other(format!("{path:?} is not ours")));
            }
            _ => {}
        }
        let mut lock = lock::open(&path.join(LOCK))?;
        lock.lock()?;
        lock::check_still_there(path, &lock)?;
        if lock.metadata()?.len() == 0 {
            lock.write_all(format!("{STAMP}{owner} ").as_bytes())?;
        }
        Ok(lock)
    }
}

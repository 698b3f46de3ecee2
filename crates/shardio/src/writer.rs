use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use crate::record::prefix;
use crate::{Error, Record, finite, limits};

/// This process's shards: one for each directory and kind of record.
static SHARDS: Mutex<Vec<Arc<Output>>> = Mutex::new(Vec::new());

/// Appends records to this process's shard, or does nothing if recording is off.
///
/// All the writers of one directory share one shard, which is made at the first line.
pub struct Writer<R> {
    output: Option<Arc<Output>>,
    record: PhantomData<fn(&R)>,
}

/// Receives the errors of a caller that must go on. A closure `|error: &Error| ..` is one.
pub trait Reporter {
    /// Takes one error.
    fn report(&mut self, error: &Error);
}

impl<F: FnMut(&Error)> Reporter for F {
    fn report(&mut self, error: &Error) {
        self(error);
    }
}

struct Output {
    dir: PathBuf,
    /// The prefix and the extension.
    name: (&'static str, &'static str),
    state: Mutex<State>,
}

#[derive(Default)]
enum State {
    #[default]
    Unopened,
    Open(fs_err::File),
    /// The file may end in a fragment, and a record glued to that would be lost with it.
    Dead {
        is_reported: bool,
    },
}

impl<R: Record + Serialize> Writer<R> {
    /// Writes to the directory that `R`'s variable names. It is off if that is unset or empty.
    pub fn from_env() -> Result<Self, Error> {
        match std::env::var_os(R::DIR_VARIABLE) {
            Some(dir) if !dir.is_empty() => Self::in_dir(dir),
            _ => Ok(Self { output: None, record: PhantomData }),
        }
    }

    /// Writes to `dir`, which must be absolute, and is made if need be.
    pub fn in_dir(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let (dir, name) = (dir.as_ref(), (prefix::<R>(), R::EXTENSION));
        if !dir.is_absolute() {
            return Err(Error::RelativeDir { variable: R::DIR_VARIABLE, dir: dir.to_owned() });
        }
        let mut shards = lock(&SHARDS);
        let known = shards.iter().find(|output| output.dir == dir && output.name == name).cloned();
        let output = known.unwrap_or_else(|| {
            let output = Arc::new(Output { dir: dir.to_owned(), name, state: Mutex::default() });
            shards.push(Arc::clone(&output));
            output
        });
        Ok(Self { output: Some(output), record: PhantomData })
    }

    /// Whether records are kept. Ask only to save the work of making one.
    pub fn is_on(&self) -> bool {
        self.output.is_some()
    }

    /// Appends one line, with no buffering: after `Ok` it survives SIGKILL, though not a power cut.
    ///
    /// A [refused](Error::Refused) record costs only its own line. After an I/O error the shard
    /// takes no more.
    pub fn write(&self, record: &R) -> Result<(), Error> {
        let Some(output) = &self.output else { return Ok(()) };
        let line = encode(record).map_err(Error::Refused)?;
        output.append(&line)
    }

    /// Like [`write`](Self::write), but gives the error to `reporter`. A dead shard is reported once.
    pub fn write_or_report(&self, record: &R, mut reporter: impl Reporter) {
        let (Err(error), Some(output)) = (self.write(record), &self.output) else { return };
        let is_repeat = match (&error, &mut *lock(&output.state)) {
            (Error::Io(_) | Error::Dead(_), State::Dead { is_reported }) => {
                std::mem::replace(is_reported, true)
            }
            _ => false,
        };
        if !is_repeat {
            reporter.report(&error);
        }
    }
}

/// Closes every shard of this process. A later line starts a new one.
pub fn release() {
    lock(&SHARDS).retain(|output| {
        *lock(&output.state) = State::Unopened;
        // A writer that still exists must be reached by the next release too.
        Arc::strong_count(output) > 1
    });
}

fn encode<R: Record + Serialize>(record: &R) -> Result<Vec<u8>, String> {
    record.validate()?;
    let mut line = Vec::with_capacity(512);
    serde_json::to_writer(&mut line, record).map_err(|error| error.to_string())?;
    if memchr::memmem::find(&line, b"null").is_some() {
        finite::check(record).map_err(|error| error.to_string())?;
    }
    limits::check(&line)?;
    // Raw JSON in a record is written as it is.
    if line.contains(&b'\n') {
        return Err("its JSON holds a line break".to_owned());
    }
    line.push(b'\n');
    Ok(line)
}

impl Output {
    fn append(&self, line: &[u8]) -> Result<(), Error> {
        let mut state = lock(&self.state);
        let written = match &mut *state {
            State::Dead { .. } => return Err(Error::Dead(self.dir.clone())),
            State::Open(file) => file.write_all(line),
            State::Unopened => self.create().and_then(|mut file| {
                file.write_all(line)?;
                *state = State::Open(file);
                Ok(())
            }),
        };
        Ok(written.inspect_err(|_| *state = State::Dead { is_reported: false })?)
    }

    fn create(&self) -> io::Result<fs_err::File> {
        fs_err::create_dir_all(&self.dir)?;
        // tempfile's names are seeded by the clock, which two machines may share; this is by the OS.
        let prefix =
            format!("{}{:016x}", self.name.0, RandomState::new().hash_one(std::process::id()));
        let shard = tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(&format!(".{}", self.name.1))
            .disable_cleanup(true)
            .make_in(&self.dir, |path| {
                fs_err::File::options().append(true).create_new(true).open(path)
            })?;
        Ok(shard.into_file())
    }
}

/// Locks `mutex`, which cannot be poisoned, since no code that can panic runs under these locks.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<R> Clone for Writer<R> {
    fn clone(&self) -> Self {
        Self { output: self.output.clone(), record: PhantomData }
    }
}

impl<R> fmt::Debug for Writer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("dir", &self.output.as_ref().map(|output| &output.dir))
            .finish()
    }
}

use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::{Error, Record, Stream, is_shard, pattern};

/// Collects the records of every shard under a folder.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reader {
    allows_torn: bool,
}

/// The records that one process wrote.
#[derive(Clone, Debug, PartialEq)]
pub struct Shard<R> {
    /// The file.
    pub path: PathBuf,
    /// Its records, in order.
    pub records: Vec<R>,
    /// The number of its last line, if that was torn and [let pass](Reader::allow_torn).
    pub torn_line: Option<u64>,
}

impl Reader {
    /// A reader that refuses any bad line.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the whole lines before a torn last one. Damage anywhere else is still an error.
    #[must_use]
    pub fn allow_torn(self) -> Self {
        Self { allows_torn: true }
    }

    /// All the records, in the order of the shards' paths.
    pub fn merged<R: Record + DeserializeOwned>(
        self,
        dir: impl AsRef<Path>,
    ) -> Result<Vec<R>, Error> {
        Ok(self.by_shard(dir.as_ref())?.into_iter().flat_map(|shard| shard.records).collect())
    }

    /// Each shard's records, in the order of their paths.
    pub fn by_shard<R: Record + DeserializeOwned>(
        self,
        dir: impl AsRef<Path>,
    ) -> Result<Vec<Shard<R>>, Error> {
        shards::<R>(dir.as_ref())?.into_iter().map(|path| self.shard(path)).collect()
    }

    fn shard<R: Record + DeserializeOwned>(self, path: PathBuf) -> Result<Shard<R>, Error> {
        let mut stream = Stream::open(&path)?;
        let mut records = Vec::new();
        let torn_line = loop {
            match stream.read() {
                Ok(Some(record)) => records.push(record),
                Ok(None) => break None,
                Err(Error::Torn { line, .. }) if self.allows_torn => break Some(line),
                Err(error) => return Err(error),
            }
        };
        Ok(Shard { path, records, torn_line })
    }
}

/// The sorted paths of `R`'s shards under `dir`, through subfolders and links. None is an error.
pub fn shards<R: Record>(dir: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
    let dir = dir.as_ref();
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(dir).follow_links(true) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_shard::<R>(entry.path()) => {
                paths.push(entry.into_path())
            }
            Ok(_) => {}
            // Neither hides a shard: a loop leads to what is already listed.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) if is_missing(&error) && !error.path().is_some_and(is_shard::<R>) => {}
            Err(error) => return Err(io::Error::other(describe(&error)).into()),
        }
    }
    if paths.is_empty() {
        return Err(Error::NoShards {
            dir: dir.to_owned(),
            pattern: pattern::<R>(),
            variable: R::DIR_VARIABLE,
        });
    }
    paths.sort();
    Ok(paths)
}

fn is_missing(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

fn describe(error: &walkdir::Error) -> String {
    match error.path().zip(error.io_error()) {
        Some((path, cause)) => format!("cannot read {path:?}: {cause}"),
        None => error.to_string(),
    }
}

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::{Error, Record, Stream, is_shard, pattern};

/// Collects the records of every shard under a directory.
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

/// The sorted paths of `R`'s shards under `dir`, through subdirectories and links. None is an error.
pub fn shards<R: Record>(dir: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
    let dir = dir.as_ref();
    let mut paths = Vec::new();
    // Each directory is listed once, however many links lead to it.
    let (mut queue, mut listed) = (VecDeque::from([dir.to_owned()]), HashSet::new());
    while let Some(next) = queue.pop_front() {
        let Some(real) = if_present(fs_err::canonicalize(&next))? else { continue };
        if real.is_file() {
            paths.extend(is_shard::<R>(&next).then_some(next));
        } else if listed.insert(real) {
            let mut entries = fs_err::read_dir(next)?.collect::<io::Result<Vec<_>>>()?;
            entries.sort_by_cached_key(fs_err::DirEntry::file_name);
            for entry in entries {
                let (path, kind) = (entry.path(), entry.file_type()?);
                let kind = match kind.is_symlink().then(|| fs_err::metadata(&path)) {
                    // A broken link hides no shard, unless it has a shard's name.
                    Some(Err(_)) if !is_shard::<R>(&path) && is_broken(&path) => continue,
                    Some(target) => target?.file_type(),
                    None => kind,
                };
                if kind.is_dir() {
                    queue.push_back(path);
                } else if kind.is_file() && is_shard::<R>(&path) {
                    paths.push(path);
                }
            }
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

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn is_broken(link: &Path) -> bool {
    link.metadata().is_err_and(|error| error.kind() != io::ErrorKind::PermissionDenied)
}

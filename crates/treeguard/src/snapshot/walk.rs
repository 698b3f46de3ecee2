//! Lists a tree: on one thread while it is small, and then on several.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex};

use testmain::internal::is_scratch;
use walkdir::cursor::{Dir, ReadDirBuffer};

use super::{Content, Folder};
use crate::imp::Stamp;
use crate::stored::OsText;

/// Below this many entries, starting threads costs more than it saves.
const SMALL: usize = 500;
const MOST_THREADS: usize = 8;
const VERSION_CONTROL: [&str; 3] = [".git", ".hg", ".jj"];
/// Cargo tags its target folder only if it made the folder itself, but always writes these there.
const CARGO_FILES: [&str; 2] = [".rustc_info.json", ".cargo-lock"];
const CACHE_SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";

pub(super) fn walk(root: &Path, skip: &[OsText]) -> Vec<Folder> {
    let mut walker = Walker::new(root, skip);
    let mut pending = vec![PathBuf::new()];
    while walker.entries < SMALL {
        let Some(path) = pending.pop() else { return walker.folders };
        pending.extend(walker.visit(&path));
    }
    let queue = Queue { state: Mutex::new(Work { pending, busy: 0 }), changed: Condvar::new() };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    std::thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads).map(|_| scope.spawn(|| Walker::new(root, skip).drain(&queue))).collect();
        let mut folders = walker.drain(&queue);
        folders.extend(helpers.into_iter().flat_map(|helper| helper.join().unwrap()));
        folders
    })
}

struct Queue {
    state: Mutex<Work>,
    changed: Condvar,
}

struct Work {
    pending: Vec<PathBuf>,
    /// The walkers that may still add to `pending`.
    busy: usize,
}

impl Queue {
    fn next(&self) -> Option<PathBuf> {
        let must_wait = |work: &mut Work| work.pending.is_empty() && work.busy > 0;
        let mut work = self.changed.wait_while(self.state.lock().unwrap(), must_wait).unwrap();
        let path = work.pending.pop()?;
        work.busy += 1;
        Some(path)
    }

    fn done(&self, subfolders: Vec<PathBuf>) {
        let mut work = self.state.lock().unwrap();
        if work.pending.is_empty() {
            self.changed.notify_all();
        }
        work.pending.extend(subfolders);
        work.busy -= 1;
    }
}

struct Walker<'a> {
    root: &'a Path,
    skip: &'a [OsText],
    buffer: ReadDirBuffer,
    folders: Vec<Folder>,
    entries: usize,
}

impl<'a> Walker<'a> {
    fn new(root: &'a Path, skip: &'a [OsText]) -> Self {
        Self { root, skip, buffer: ReadDirBuffer::new(), folders: Vec::new(), entries: 0 }
    }

    fn drain(mut self, queue: &Queue) -> Vec<Folder> {
        while let Some(path) = queue.next() {
            queue.done(self.visit(&path));
        }
        self.folders
    }

    /// Records one folder, and returns its subfolders.
    fn visit(&mut self, path: &Path) -> Vec<PathBuf> {
        let (content, subfolders) = match self.list(path) {
            Ok(listed) => listed,
            Err(error) if has_vanished(&error) => return Vec::new(),
            Err(error) => (Content::Unreadable(error.to_string()), Vec::new()),
        };
        self.folders.push(Folder { path: path.into(), content });
        subfolders
    }

    fn list(&mut self, path: &Path) -> io::Result<(Content, Vec<PathBuf>)> {
        let absolute = self.root.join(path);
        let may_skip = !path.as_os_str().is_empty();
        if may_skip && (self.skip.iter().any(|skip| skip.path() == path) || is_scratch(&absolute)) {
            return Ok((Content::Skipped, Vec::new()));
        }
        let (mut files, mut subfolders) = (Vec::new(), Vec::new());
        let mut entries = Dir::open(&absolute)?.read_dir(&mut self.buffer)?;
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = entry.file_name();
            self.entries += 1;
            let marks_cache = CARGO_FILES.iter().any(|known| name == *known)
                || name == "CACHEDIR.TAG"
                    && entry.file_type().is_file()
                    && is_cache_tag(&absolute.join(name));
            if may_skip && marks_cache {
                return Ok((Content::Skipped, Vec::new()));
            } else if VERSION_CONTROL.iter().any(|known| name == *known) {
                continue;
            } else if entry.file_type().is_dir() {
                subfolders.push(path.join(name));
                continue;
            }
            match entry.parent().symlink_metadata(name) {
                Ok(metadata) => files.push((name.into(), Stamp::of(&metadata))),
                Err(error) if has_vanished(&error) => {}
                Err(error) => return Err(error),
            }
        }
        files.shrink_to_fit();
        Ok((Content::Files(files), subfolders))
    }
}

fn has_vanished(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn is_cache_tag(path: &Path) -> bool {
    let mut start = [0; CACHE_SIGNATURE.len()];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *CACHE_SIGNATURE
}

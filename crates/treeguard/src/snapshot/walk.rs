//! Lists a tree: on one thread while it is small, and then on several.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use testmain::scratch::is_scratch;
use walkdir::cursor::{self, ReadDirBuffer};

use super::listing::{CACHE_TAG, Dir, Scope, VERSION_CONTROL};
use crate::sys::FileMeta;

/// Below this many entries, starting threads costs more than it saves.
const SMALL: usize = 500;
const MOST_THREADS: usize = 8;
/// A longer path is opened one step at a time, since the OS would refuse it whole.
const LONGEST_PATH: usize = 900;
/// Cargo tags its target directory only if it made that itself, but always writes these there.
const CARGO_FILES: [&str; 2] = [".rustc_info.json", ".cargo-lock"];
const CACHE_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";
const CARGO_TAG: &str = "created by cargo";

/// `earlier` is the first listing, if this is the second.
pub(super) fn walk(root: &Path, scope: &Scope, earlier: Option<&[Dir]>) -> Vec<Dir> {
    let earlier =
        earlier.map(|dirs| dirs.iter().map(|dir| (dir.path.path().as_os_str(), dir)).collect());
    let walker = Walker { root, scope, earlier, dirs: Mutex::default() };
    let (mut pending, mut entries) = (vec![PathBuf::new()], 0);
    while entries < SMALL
        && let Some(path) = pending.pop()
    {
        let (files, subdirs) = walker.visit(&path);
        entries += files + subdirs.len();
        pending.extend(subdirs);
    }
    // A pool of its own, since the tests may want to configure the global one.
    let threads = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    if !pending.is_empty()
        && let Ok(pool) = rayon_core::ThreadPoolBuilder::new().num_threads(threads()).build()
    {
        pool.scope(|tasks| walker.spawn(tasks, std::mem::take(&mut pending)));
    }
    while let Some(path) = pending.pop() {
        pending.extend(walker.visit(&path).1);
    }
    walker.dirs.into_inner().unwrap()
}

struct Walker<'a> {
    root: &'a Path,
    scope: &'a Scope,
    earlier: Option<HashMap<&'a std::ffi::OsStr, &'a Dir>>,
    dirs: Mutex<Vec<Dir>>,
}

impl Walker<'_> {
    fn spawn<'s>(&'s self, tasks: &rayon_core::Scope<'s>, paths: Vec<PathBuf>) {
        for path in paths {
            tasks.spawn(move |tasks| self.spawn(tasks, self.visit(&path).1));
        }
    }

    /// Records one directory, and returns its number of files and its subdirectories.
    fn visit(&self, path: &Path) -> (usize, Vec<PathBuf>) {
        let mut dir =
            Dir { path: path.into(), mode: 0, files: Vec::new(), skipped_for: None, error: None };
        let subdirs = match self.list(&mut dir) {
            Ok(subdirs) => subdirs,
            Err(error) if has_vanished(&error) => return (0, Vec::new()),
            Err(error) => {
                dir.error = Some(error.to_string());
                Vec::new()
            }
        };
        if !dir.is_listed() {
            dir.files.clear();
        }
        dir.files.shrink_to_fit();
        let files = dir.files.len();
        self.dirs.lock().unwrap().push(dir);
        (files, subdirs)
    }

    fn list(&self, dir: &mut Dir) -> io::Result<Vec<PathBuf>> {
        thread_local!(static BUFFER: RefCell<ReadDirBuffer> = RefCell::new(ReadDirBuffer::new()));
        let path = dir.path.path();
        let (absolute, is_root) = (self.root.join(path), path.as_os_str().is_empty());
        let earlier =
            self.earlier.as_ref().and_then(|earlier| earlier.get(path.as_os_str()).copied());
        if !is_root
            && (self.is_skipped(path, &absolute)
                || earlier.is_some_and(|dir| dir.skipped_for.is_some()))
        {
            dir.skipped_for = Some(String::new());
            return Ok(Vec::new());
        }
        let handle = self.open(path, &absolute)?;
        dir.mode = FileMeta::of(&handle.self_metadata()?).mode;
        // A directory that held files before is the user's, whatever mark it has now.
        let may_be_cache =
            !is_root && !self.scope.is_complete && earlier.is_none_or(|dir| dir.files.is_empty());
        BUFFER.with_borrow_mut(|buffer| {
            let mut subdirs = Vec::new();
            let mut entries = handle.read_dir(buffer)?;
            while let Some(entry) = entries.next() {
                let entry = entry?;
                let name = entry.file_name();
                if may_be_cache
                    && entry.file_type().is_file()
                    && self.marks_cache(entry.parent(), name, earlier)
                {
                    dir.skipped_for = Some(name.to_string_lossy().into_owned());
                    return Ok(Vec::new());
                }
                if is_root && !self.scope.only.is_empty() && !self.scope.only.contains(&name.into())
                {
                    continue;
                }
                if entry.file_type().is_dir() {
                    subdirs.push(path.join(name));
                    continue;
                }
                match entry.parent().symlink_metadata(name) {
                    Ok(metadata) => dir.files.push((name.into(), FileMeta::of(&metadata))),
                    Err(error) if has_vanished(&error) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(subdirs)
        })
    }

    fn is_skipped(&self, path: &Path, absolute: &Path) -> bool {
        self.scope.skip.iter().any(|skip| skip.path() == path)
            || is_scratch(absolute)
            || !self.scope.is_complete && VERSION_CONTROL.iter().any(|name| path.ends_with(name))
    }

    /// Whether an entry marks its directory as a cache. In a second listing only Cargo's marks
    /// count, and only on a directory that held nothing.
    fn marks_cache(
        &self,
        dir: &cursor::Dir,
        name: &std::ffi::OsStr,
        earlier: Option<&Dir>,
    ) -> bool {
        let is_mark = CARGO_FILES.iter().any(|known| name == *known)
            || name == CACHE_TAG && {
                let mut tag = Vec::new();
                let _ = dir.open_file(name).and_then(|file| file.take(512).read_to_end(&mut tag));
                tag.starts_with(CACHE_SIGNATURE)
                    && (self.earlier.is_none() || String::from_utf8_lossy(&tag).contains(CARGO_TAG))
            };
        let had_subdirs = |earlier: &Dir| {
            let mut others = self.earlier.iter().flat_map(HashMap::values);
            others.any(|other| {
                other.is_listed() && other.path.path().parent() == Some(earlier.path.path())
            })
        };
        is_mark && !earlier.is_some_and(had_subdirs)
    }

    fn open(&self, path: &Path, absolute: &Path) -> io::Result<cursor::Dir> {
        if absolute.as_os_str().len() <= LONGEST_PATH {
            return cursor::Dir::open(absolute);
        }
        path.iter().try_fold(cursor::Dir::open(self.root)?, |dir, name| dir.open_dir(name))
    }
}

fn has_vanished(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

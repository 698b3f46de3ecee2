//! Saves originals while the tests run, and writes each to the journal before its change goes
//! through. It runs in the tracer.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::journal::{Journal, ORIGINALS, UNRECORDED};
use super::original::{Fingerprint, Original, discard, look};
use super::record::{Event, Record, RunInfo};
use super::revisions::Revisions;
use crate::paths::StoredPath;
use crate::{git, sys};

const MIB: u64 = 1 << 20;
/// Past either of these sizes a file is only linked, and is copied when a test is about to write to it.
const LARGEST_FILE: u64 = 64 * MIB;
const LARGEST_RUN: u64 = 1024 * MIB;
/// How much is read ahead, into memory, from the directories that tests watch.
const MOST_READ_AHEAD: u64 = 64 * MIB;
/// A copy's name is a number and no more than this many characters of its file's name.
const LONGEST_NAME: usize = 50;

/// What one run saved.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// Each file whose original is known, and whether it holds the same bytes again.
    pub(crate) files: Vec<(StoredPath, bool)>,
    /// Each file that a symbolic link has replaced.
    pub(crate) replaced_by_link: Vec<StoredPath>,
    /// Each file that cannot be put back, with the reason.
    pub(crate) lost: Vec<(StoredPath, String)>,
    /// Why the journal could not be written.
    pub(crate) error: Option<String>,
}

pub(crate) struct Recorder {
    run: RunInfo,
    store: PathBuf,
    /// The journal. It is opened at the first change, which most runs never make.
    journal: Option<Journal>,
    /// How earlier runs left each path that they changed against the user's will.
    leftovers: HashMap<StoredPath, Fingerprint>,
    tracked: HashMap<PathBuf, Tracked>,
    /// The first original of each inode with several names. A later name may have changed with it.
    linked: HashMap<u64, Original>,
    /// The paths of each inode that is only linked.
    uncopied: HashMap<u64, Vec<PathBuf>>,
    read_ahead: HashMap<PathBuf, (Fingerprint, Vec<u8>)>,
    bytes_read_ahead: u64,
    bytes_saved: u64,
    files_saved: u64,
    error: Option<String>,
}

/// The last revision of one path.
struct Tracked {
    original: Original,
    found: Option<Fingerprint>,
    /// A hash of a leftover's bytes.
    digest: Option<u128>,
    /// How the tests left it, if they have finished with it.
    left: Option<Option<Fingerprint>>,
    is_first_step: bool,
}

impl Recorder {
    pub(crate) const HEARTBEAT: std::time::Duration = super::revisions::HEARTBEAT;

    pub(crate) fn new(id: u64, workspace: &Path, store: &Path) -> Self {
        Self {
            run: RunInfo::new(id, workspace, store),
            store: store.to_owned(),
            journal: None,
            leftovers: HashMap::new(),
            tracked: HashMap::new(),
            linked: HashMap::new(),
            uncopied: HashMap::new(),
            read_ahead: HashMap::new(),
            bytes_read_ahead: 0,
            bytes_saved: 0,
            files_saved: 0,
            error: None,
        }
    }

    pub(crate) fn before_change(&mut self, path: &Path) {
        let known = self.tracked.get(path);
        if known.is_some_and(|tracked| tracked.left.is_none()) {
            return;
        }
        // The call will fail too, for want of permission.
        let Ok(metadata) = look(path) else { return };
        let (found, is_first_step) = (metadata.as_ref().map(Fingerprint::of), known.is_none());
        if let Some(tracked) =
            self.tracked.get_mut(path).filter(|tracked| tracked.left == Some(found))
        {
            tracked.left = None;
            return self.append(path, Event::Again);
        }
        self.open_journal();
        let mut digest = None;
        let original = match &metadata {
            None => Original::Absent,
            Some(metadata)
                if metadata.is_file()
                    && self.leftovers.get(&path.into()) == found.as_ref()
                    && !sys::has_other_names(metadata) =>
            {
                digest = self.digest(path, metadata);
                Original::Leftover
            }
            Some(metadata) => self.save(path, metadata),
        };
        self.append(path, Event::Before { original: original.clone(), found });
        if let Some((user, group)) = metadata.as_ref().and_then(sys::other_owner) {
            self.append(path, Event::Owner(user, group));
        }
        self.tracked.insert(
            path.to_owned(),
            Tracked { original, found, digest, left: None, is_first_step },
        );
    }

    /// Copies the file at `path` if it was only linked, since the link would not keep it from a write.
    pub(crate) fn before_write(&mut self, path: &Path) {
        if self.uncopied.is_empty() {
            return;
        }
        let Ok(Some(metadata)) = look(path) else { return };
        let (now, (inode, _)) = (Fingerprint::of(&metadata), sys::inode_and_mode(&metadata));
        let names = self.uncopied.remove(&inode).unwrap_or_default();
        // Each of those paths has a link in the store.
        let has_other_names = sys::count_names(&metadata) > names.len() as u64 + 1;
        for name in names {
            let Some(Tracked {
                original: Original::Unsaved { link, .. }, found: Some(found), ..
            }) = self.tracked.get(&name)
            else {
                continue;
            };
            let (mut link, found, mut needless) = (link.clone(), *found, None);
            if !found.has_same_content(now) {
                continue;
            }
            let original = match (self.copy(path, &metadata), metadata.modified()) {
                (Ok(copy), Ok(modified)) => {
                    if !has_other_names {
                        needless = link.take();
                    }
                    Original::File { copy, mode: found.mode(), modified, link }
                }
                (Err(error), _) | (_, Err(error)) => {
                    Original::Unsaved { link, reason: error.to_string() }
                }
            };
            if self.write(&[Record::Path {
                run: self.run.id,
                path: (&name).into(),
                event: Event::Saved(original.clone()),
            }]) {
                discard(&self.store, needless.as_deref());
            }
            self.tracked.entry(name).and_modify(|tracked| tracked.original = original);
        }
    }

    pub(crate) fn after_change(&mut self, path: &Path) {
        if let Some(tracked) = self.tracked.get_mut(path).filter(|tracked| tracked.left.is_none())
            && let Ok(left) = Fingerprint::at(path)
        {
            tracked.left = Some(left);
            self.append(path, Event::After(left));
        }
    }

    /// Ends the revision of `path` with a state that no file has, since what the tests left is gone unseen.
    pub(crate) fn after_replacement(&mut self, path: &Path) {
        if let Some(tracked) = self.tracked.get_mut(path).filter(|tracked| tracked.left.is_none()) {
            let left = Some(Fingerprint::Other { inode: 0, mode: 0, len: 0, modified: None });
            tracked.left = Some(left);
            self.append(path, Event::After(left));
        }
    }

    /// Reads `path` now, since a test is about to watch it.
    pub(crate) fn before_watch(&mut self, path: &Path) {
        if let Ok(Some(metadata)) = look(path)
            && metadata.is_file()
            && self.bytes_read_ahead + metadata.len() <= MOST_READ_AHEAD
            && !self.tracked.contains_key(path)
            && !self.read_ahead.contains_key(path)
            && let Ok(bytes) = std::fs::read(path)
        {
            self.bytes_read_ahead += metadata.len();
            self.read_ahead.insert(path.to_owned(), (Fingerprint::of(&metadata), bytes));
        }
    }

    /// Notes that the run is alive, if a test may be writing. After a kill, that dates its last write.
    pub(crate) fn heartbeat(&mut self) {
        if self.tracked.values().any(|tracked| tracked.left.is_none()) {
            self.append_run();
        }
    }

    /// Ends the run's revisions, and drops those that changed nothing in the end.
    pub(crate) fn finish(&mut self) -> Saved {
        let (mut saved, mut records, mut needless) = (Saved::default(), Vec::new(), Vec::new());
        self.read_ahead.clear();
        self.copy_those_that_moved();
        for (path, mut tracked) in std::mem::take(&mut self.tracked) {
            let now = Fingerprint::at(&path).ok();
            let mut add = |event| {
                records.push(Record::Path { run: self.run.id, path: (&path).into(), event })
            };
            if let (None, Some(now)) = (tracked.left, now) {
                tracked.left = Some(now);
                add(Event::After(now));
            }
            let is_same = match tracked.original {
                Original::Absent => now == Some(None),
                _ => self.is_as_found(&path, &tracked, now.flatten()),
            };
            // What someone else did afterwards may have put it back by chance.
            if is_same && tracked.left == now
                || tracked.left == Some(None) && tracked.found.is_none()
            {
                add(Event::Same);
                needless.push(tracked.original.clone());
            } else if let Some(reason) = self.loss(&tracked) {
                saved.lost.push(((&path).into(), reason));
            }
            if !matches!(tracked.original, Original::Absent | Original::Symlink { .. })
                && path.is_symlink()
            {
                saved.replaced_by_link.push((&path).into());
            }
            let is_known = is_same || !matches!(tracked.original, Original::Unsaved { .. });
            if tracked.is_first_step
                && is_known
                && tracked.found.is_some_and(|found| !found.is_dir())
            {
                saved.files.push((path.into(), is_same));
            }
        }
        if !records.is_empty() || self.journal.is_some() {
            self.run.head = git::head(&self.run.root);
            self.append_run();
        }
        if self.write(&records) {
            discard(&self.store, needless.iter().flat_map(Original::files));
        }
        self.journal = None;
        if self.error.is_some() {
            // An empty file fits on a full disk.
            let own = self.store.join(ORIGINALS).join(self.run.id.to_string());
            let _ = std::fs::File::create(own.join(UNRECORDED));
        }
        Saved { error: self.error.take(), ..saved }
    }

    /// Copies each file that was only linked, and that is now at another path. Anyone may write to it there.
    fn copy_those_that_moved(&mut self) {
        let has_moved = |path: &&PathBuf| {
            let inode = |file: Option<Fingerprint>| match file {
                Some(Fingerprint::Other { inode, .. }) => Some(inode),
                _ => None,
            };
            let now = inode(Fingerprint::at(path).ok().flatten());
            now.is_some_and(|now| self.uncopied.contains_key(&now))
                && now != inode(self.tracked[*path].found)
        };
        if !self.uncopied.is_empty() {
            let moved: Vec<_> = self.tracked.keys().filter(has_moved).cloned().collect();
            moved.iter().for_each(|path| self.before_write(path));
        }
    }

    fn is_as_found(&self, path: &Path, tracked: &Tracked, now: Option<Fingerprint>) -> bool {
        let has_same_mode = tracked.found.map(Fingerprint::mode) == now.map(Fingerprint::mode);
        match &tracked.original {
            Original::Leftover => {
                let metadata = look(path).ok().flatten().filter(Metadata::is_file);
                has_same_mode
                    && tracked.digest.is_some()
                    && tracked.digest == metadata.and_then(|metadata| self.digest(path, &metadata))
            }
            Original::Unsaved { .. } => tracked.found == now,
            // Its other names may still hold what a test wrote.
            Original::File { link: Some(link), .. }
                if !tracked.original.is_at(&self.store.join(&**link), &self.store) =>
            {
                false
            }
            original => original.is_at(path, &self.store),
        }
    }

    /// Why the original of `tracked` is gone, if it is.
    fn loss(&self, tracked: &Tracked) -> Option<String> {
        let Original::Unsaved { link, reason } = &tracked.original else { return None };
        let kept =
            link.as_ref().and_then(|link| Fingerprint::at(&self.store.join(&**link)).ok()?);
        let is_whole = |now: Option<Fingerprint>| {
            now.zip(tracked.found).is_some_and(|(now, found)| now.has_same_content(found))
        };
        if !is_whole(kept) && !is_whole(tracked.left.flatten()) {
            Some(reason.clone())
        } else {
            None
        }
    }

    fn save(&mut self, path: &Path, metadata: &Metadata) -> Original {
        let (inode, mode) = sys::inode_and_mode(metadata);
        if metadata.is_dir() {
            return Original::Dir { mode };
        } else if let Ok(target) = path.read_link() {
            return Original::Symlink { target: target.into() };
        }
        let is_large =
            metadata.len() > LARGEST_FILE || self.bytes_saved + metadata.len() > LARGEST_RUN;
        // A link costs nothing, but cannot cross to another disk.
        if is_large && let Ok(link) = self.link(path, path) {
            self.uncopied.entry(inode).or_default().push(path.to_owned());
            return Original::Unsaved {
                link: Some(link),
                reason: "it was too large to copy".to_owned(),
            };
        }
        let has_other_names = sys::has_other_names(metadata);
        let first = if has_other_names { self.linked.get(&inode).cloned() } else { None };
        let saved = match first {
            Some(Original::File { copy, mode, modified, link: Some(_) }) => {
                self.link(&self.store.join(&*copy), path).map(|copy| (copy, mode, modified))
            }
            _ => self.copy(path, metadata).and_then(|copy| Ok((copy, mode, metadata.modified()?))),
        };
        let link =
            if has_other_names || saved.is_err() { self.link(path, path).ok() } else { None };
        let original = match saved {
            Ok((copy, mode, modified)) => Original::File { copy, mode, modified, link },
            Err(error) => Original::Unsaved { link, reason: error.to_string() },
        };
        if has_other_names {
            self.linked.entry(inode).or_insert_with(|| original.clone());
        }
        original
    }

    fn copy(&mut self, path: &Path, metadata: &Metadata) -> io::Result<StoredPath> {
        let has_room =
            || sys::free_space(&self.store).is_none_or(|free| metadata.len() <= free / 2);
        if !metadata.is_file() {
            return Err(io::Error::other("it is no regular file"));
        } else if metadata.len() > LARGEST_FILE && !has_room() {
            return Err(io::Error::other(format!(
                "the disk of {} has too little room",
                self.store.display()
            )));
        }
        let name = self.new_name(path)?;
        let copy = self.store.join(&*name);
        let written = match self.bytes_read_ahead(path, metadata) {
            Some(bytes) => fs_err::write(&copy, bytes),
            None => fs_err::copy(path, &copy).map(drop),
        };
        written
            .and_then(|()| sys::set_mode(&copy, 0o600))
            .inspect_err(|_| drop(std::fs::remove_file(&copy)))?;
        self.bytes_saved += metadata.len();
        Ok(name)
    }

    /// Gives `file` another name, in the store, that is modelled on `path`.
    fn link(&mut self, file: &Path, path: &Path) -> io::Result<StoredPath> {
        let name = self.new_name(path)?;
        std::fs::hard_link(file, self.store.join(&*name)).map(|()| name)
    }

    fn new_name(&mut self, path: &Path) -> io::Result<StoredPath> {
        let dir = Path::new(ORIGINALS).join(self.run.id.to_string());
        if self.files_saved == 0 {
            fs_err::create_dir_all(self.store.join(&dir))?;
            // The original may lie in a directory that is closed to other users.
            sys::set_mode(&self.store.join(&dir), 0o700)?;
        }
        self.files_saved += 1;
        let name: String = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .chars()
            .take(LONGEST_NAME)
            .collect();
        Ok(dir.join(format!("{}-{name}", self.files_saved)).into())
    }

    fn bytes_read_ahead(&self, path: &Path, metadata: &Metadata) -> Option<&[u8]> {
        self.read_ahead
            .get(path)
            .filter(|(then, _)| *then == Fingerprint::of(metadata))
            .map(|(_, bytes)| bytes.as_slice())
    }

    fn digest(&self, path: &Path, metadata: &Metadata) -> Option<u128> {
        let hash = twox_hash::XxHash3_128::oneshot;
        let read = || {
            if metadata.len() > LARGEST_FILE {
                return None;
            }
            std::fs::read(path).ok().map(|bytes| hash(&bytes))
        };
        self.bytes_read_ahead(path, metadata).map(hash).or_else(read)
    }

    fn open_journal(&mut self) {
        if self.journal.is_some() || self.error.is_some() {
            return;
        }
        match Journal::share(&self.store)
            .and_then(|journal| Ok((Revisions::of(journal.read()?), journal)))
        {
            Ok((earlier, journal)) => {
                let left = |revisions: &[super::revisions::Revision]| {
                    revisions.last().filter(|last| !last.is_wanted && !last.is_undoing)?.left?
                };
                self.leftovers = earlier
                    .paths
                    .into_iter()
                    .filter_map(|(path, revisions)| Some((path, left(&revisions)?)))
                    .collect();
                self.journal = Some(journal);
                self.append_run();
            }
            Err(error) => self.error = Some(format!("{error:#}")),
        }
    }

    fn append(&mut self, path: &Path, event: Event) {
        if self.run.alive.elapsed().is_ok_and(|age| age > Self::HEARTBEAT) {
            self.append_run();
        }
        self.write(&[Record::Path { run: self.run.id, path: path.into(), event }]);
    }

    fn append_run(&mut self) {
        self.run.alive = SystemTime::now();
        self.write(&[Record::Run(self.run.clone())]);
    }

    /// Tells whether it worked.
    fn write(&mut self, records: &[Record]) -> bool {
        let written = self.journal.as_mut().map(|journal| journal.append(records));
        if let Some(Err(error)) = &written {
            self.error.get_or_insert_with(|| error.to_string());
        }
        matches!(written, Some(Ok(())))
    }
}

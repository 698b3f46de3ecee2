//! A folder's state, and what changed between two of them.

mod compare;
mod walk;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::imp::Stamp;
use crate::stored::OsText;
use crate::{Error, Report};

/// The files and links under a folder at one moment, by their metadata.
///
/// Links are not followed. `.git`, Cargo's target folder and tagged caches are skipped.
///
/// ```
/// use treeguard::{Change, Snapshot};
///
/// let dir = tempfile::tempdir()?;
/// let before = Snapshot::take(&dir)?;
/// std::fs::write(dir.path().join("out.txt"), "stray")?;
/// let report = before.compare(&Snapshot::take(&dir)?);
/// assert_eq!(report.findings[0].change, Change::Added);
/// assert_eq!(report.findings[0].path.to_str(), Some("out.txt"));
/// # Ok::<(), treeguard::Error>(())
/// ```
#[derive(Debug)]
pub struct Snapshot(Listing);

impl Snapshot {
    /// Lists `dir`. A subfolder that cannot be read becomes a warning in the comparison.
    ///
    /// If a file has only just changed, this waits for the file clock's next tick (20 ms on most
    /// file systems), so that a rewrite cannot get the same timestamp.
    pub fn take(dir: impl AsRef<Path>) -> Result<Self, Error> {
        fs_err::read_dir(dir.as_ref())?;
        Ok(Self(Listing::take(&testmain::internal::canonical(dir.as_ref())?, &[]).settled()))
    }

    /// What was added, modified or deleted between this snapshot and a `later` one.
    pub fn compare(&self, later: &Self) -> Report {
        self.0.compare(&later.0)
    }
}

/// A [`Snapshot`] that can be stored, and can skip folders.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    root: OsText,
    skip: Vec<OsText>,
    folders: Vec<Folder>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Folder {
    /// Relative to the root.
    path: OsText,
    content: Content,
}

#[derive(Debug, Serialize, Deserialize)]
enum Content {
    /// All but the subfolders, in the order that the OS gave.
    Files(Vec<(OsText, Stamp)>),
    Skipped,
    Unreadable(String),
}

impl Listing {
    /// Lists `root` but for the folders in `skip`. All must be canonical.
    pub fn take(root: &Path, skip: &[PathBuf]) -> Self {
        let inside = skip.iter().filter_map(|folder| folder.strip_prefix(root).ok());
        Self::walk(root.into(), inside.map(OsText::from).collect())
    }

    /// Lists the same folder again.
    pub fn retake(&self) -> Self {
        Self::walk(self.root.clone(), self.skip.clone())
    }

    fn walk(root: OsText, skip: Vec<OsText>) -> Self {
        Self { folders: walk::walk(root.path(), &skip), root, skip }
    }

    /// Waits until any further write must get a newer timestamp than those listed.
    #[must_use]
    pub fn settled(self) -> Self {
        const SECOND: i64 = 1_000_000_000;
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64);
        let wait_for = |stamp: &Stamp| {
            // Whole seconds mark a coarse file system; FAT counts in twos.
            let tick = if stamp.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
            let age = now.saturating_sub(stamp.changed);
            if (-tick..tick).contains(&age) { tick - age.max(0) } else { 0 }
        };
        let longest =
            self.folders.iter().flat_map(Folder::files).map(|(_, stamp)| wait_for(stamp)).max();
        if let Some(nanos @ 1..) = longest {
            std::thread::sleep(Duration::from_nanos(nanos as u64));
        }
        self
    }

    /// The folder that was listed.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// The folders whose content is known.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders
            .iter()
            .filter(|folder| matches!(folder.content, Content::Files(_)))
            .map(|folder| folder.path.path())
    }

    /// The folders that were passed over as build output or caches.
    pub fn skipped(&self) -> impl Iterator<Item = &Path> {
        self.folders
            .iter()
            .filter(|folder| matches!(folder.content, Content::Skipped))
            .map(|folder| folder.path.path())
    }

    /// The files and links.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().flat_map(|folder| {
            folder.files().iter().map(|(name, _)| folder.path.path().join(name.path()))
        })
    }
}

impl Folder {
    fn files(&self) -> &[(OsText, Stamp)] {
        match &self.content {
            Content::Files(files) => files,
            _ => &[],
        }
    }
}

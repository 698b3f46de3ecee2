//! Puts a layout on disk, and makes it so again after an experiment has changed it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::layout::{Layout, Source};
use crate::{git, sys};

/// The time of writing that Cargo gives every file of a package.
const PACKED_TIME: Duration = Duration::from_secs(1_153_704_088);

/// The state of each path under a directory.
#[derive(Default, PartialEq)]
pub(super) struct Listing(BTreeMap<PathBuf, Entry>);

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Dir { mode: u32 },
    File { length: u64, modified: Option<SystemTime>, inode: u64, mode: u32 },
}

/// Makes each path of `layout`, none of which may be there yet. A packed source of the compiler gets `time`.
pub(super) fn create(layout: &Layout, time: SystemTime) -> Result<()> {
    layout.iter().try_for_each(|(path, source)| make(path, source, time))
}

fn make(path: &Path, source: &Source, time: SystemTime) -> Result<()> {
    let dir = path.with_file_name("");
    fs_err::create_dir_all(&dir)?;
    match source {
        Source::Dir => fs_err::create_dir_all(path)?,
        // A file that has just gone, or that the user cannot read, is no use to a test either.
        Source::File(file) if std::fs::File::open(file).is_err() => {}
        Source::File(file) => copy_with_time(file, path)?,
        Source::Text(text) => fs_err::write(path, text)?,
        Source::Packed { bytes, mode } => {
            let mut file = fs_err::File::create_new(path)?;
            std::io::Write::write_all(&mut file, bytes)?;
            let is_source = path.extension().is_some_and(|extension| extension == "rs");
            file.file().set_modified(if is_source {
                time
            } else {
                SystemTime::UNIX_EPOCH + PACKED_TIME
            })?;
            sys::set_mode(path, *mode)?;
        }
        // Windows has no link to give. A test that needs one then fails its control, and is left out.
        Source::Link(target) => drop(sys::symlink(target, path)),
        Source::Repository(work_tree) => {
            let (from, clone) = (work_tree.to_string_lossy(), dir.join(".tidytest-clone"));
            if git::output(
                &dir,
                &["clone", "--quiet", "--shared", "--no-checkout", &from, ".tidytest-clone"],
            )
            .is_some()
            {
                fs_err::rename(clone.join(".git"), path)?;
                fs_err::remove_dir(clone)?;
                git::output(&dir, &["--git-dir=.git", "reset", "--quiet"]);
            }
        }
    }
    Ok(())
}

pub(super) fn copy_with_time(from: &Path, to: &Path) -> Result<()> {
    let (mut source, mut copy) = (fs_err::File::open(from)?, fs_err::File::create_new(to)?);
    std::io::copy(source.file_mut(), copy.file_mut())
        .with_context(|| format!("cannot write {}", to.display()))?;
    let metadata = source.metadata()?;
    copy.file().set_modified(metadata.modified()?)?;
    Ok(copy.set_permissions(metadata.permissions())?)
}

impl Listing {
    /// Lists `top` and all under it, but for the directories that are `is_skipped`. It opens each
    /// directory that a test has closed.
    pub(super) fn of(top: &Path, is_skipped: impl Fn(&Path) -> bool) -> Result<Self> {
        let (mut entries, mut pending) = (BTreeMap::new(), vec![top.to_owned()]);
        while let Some(path) = pending.pop() {
            let Some(entry) = Entry::at(&path) else { continue };
            if let Entry::Dir { mode } = entry {
                if mode & 0o700 != 0o700 {
                    sys::open_to_owner(&path)?;
                }
                if path != top && is_skipped(&path) {
                    continue;
                }
                for inner in fs_err::read_dir(&path)? {
                    pending.push(inner?.path());
                }
            }
            entries.insert(path, entry);
        }
        Ok(Self(entries))
    }

    /// Whether a file other than a lock file of Cargo's differs in `later`.
    pub(super) fn differs_in(&self, later: &Self) -> bool {
        let differs = |path: &&PathBuf| {
            self.0.get(*path) != later.0.get(*path) && !path.ends_with("Cargo.lock")
        };
        self.0.keys().chain(later.0.keys()).any(|path| differs(&path))
    }

    /// Makes the directory, which is as listed `now`, what it was in this listing. A file that
    /// `layout` has no source for stays as it is. It tells whether everything came back.
    pub(super) fn restore(&mut self, now: Self, layout: &Layout) -> Result<bool> {
        let has_source =
            |path: &Path| layout.get(path).is_some_and(|source| *source != Source::Dir);
        let mut is_whole = true;
        for (path, entry) in now.0.iter().rev() {
            match (self.0.get(path), entry) {
                (Some(Entry::Dir { .. }), Entry::Dir { .. }) => {}
                (Some(old), _) if old == entry => {}
                (Some(Entry::File { .. }), Entry::File { .. }) if !has_source(path) => {
                    is_whole = false
                }
                // It stays if it holds a directory that was skipped.
                (_, Entry::Dir { .. }) => drop(std::fs::remove_dir(path)),
                _ => fs_err::remove_file(path)?,
            }
        }
        for (path, old) in self.0.iter_mut().filter(|(path, old)| now.0.get(*path) != Some(old)) {
            match (*old, layout.get(path)) {
                (Entry::Dir { mode }, _) => {
                    fs_err::create_dir_all(path)?;
                    sys::set_mode(path, mode)?;
                }
                (Entry::File { modified, .. }, Some(source)) => {
                    make(path, source, modified.unwrap_or_else(SystemTime::now))?
                }
                (_, None) => is_whole = false,
            }
            *old = Entry::at(path).unwrap_or(*old);
        }
        Ok(is_whole)
    }
}

impl Entry {
    fn at(path: &Path) -> Option<Self> {
        let found = path.symlink_metadata().ok()?;
        let (inode, mode) = sys::inode_and_mode(&found);
        if found.is_dir() {
            return Some(Self::Dir { mode });
        }
        Some(Self::File { length: found.len(), modified: found.modified().ok(), inode, mode })
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_copy_comes_back_after_any_change_and_no_link_is_followed() {
        for script in [
            "echo new >a/file; mkdir -p made/deep; touch made/deep/x; chmod 0 made/deep made",
            "rm -r a; ln -s ../real a",
            "rm a/file link; mkdir a/file link; chmod 500 a",
            "cd ..; mv copy moved; ln -s real copy",
        ] {
            let dir = tempfile::tempdir().unwrap();
            let (real, copy) = (dir.path().join("real"), dir.path().join("copy"));
            tidytest_tests::write(real.join("file"), "mine");
            let mut layout = Layout::default();
            layout.insert(copy.join("a/file"), Source::File(real.join("file")));
            layout.insert(copy.join("link"), Source::Link(real.clone()));
            create(&layout, SystemTime::now()).unwrap();
            let list = |dir: &Path| Listing::of(dir, |_| false).unwrap();
            let (mut before, users) = (list(&copy), list(&real));

            assert!(
                Command::new("sh")
                    .args(["-ec", script])
                    .current_dir(&copy)
                    .status()
                    .unwrap()
                    .success()
            );
            assert!(before.restore(list(&copy), &layout).unwrap());
            assert!(before == list(&copy) && users == list(&real), "{script}");
            assert_eq!(std::fs::read(copy.join("a/file")).unwrap(), b"mine");
        }
    }
}

//! A scratch copy of the tree, in which tests can run as if some of its files were not there.

mod git;
mod relocation;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use testmain::Env;
use testmain::internal::{Scratch, remove_all, symlink};
use treeguard::internal::{Listing, OsText, TreeCheck};
use treeguard::{Change, Report};

pub(crate) use relocation::Relocation;

/// A larger file, if the tests left it alone, is linked to and not copied.
const LARGEST_COPY: u64 = 32 << 20;
/// How many changed files git is asked for; each takes a process.
const MOST_RESTORED: usize = 100;

pub(crate) struct Stage {
    real: PathBuf,
    root: PathBuf,
    /// Parents come before their children.
    folders: Vec<PathBuf>,
    files: HashSet<PathBuf>,
    /// Build output and caches, which are linked to.
    shared: Vec<PathBuf>,
    /// The files that the tests changed or deleted, with git's content where it has one.
    damaged: HashMap<PathBuf, Option<Vec<u8>>>,
    check: Option<TreeCheck>,
    scratch: Scratch,
}

impl Stage {
    /// Copies what `listing` names, less `without`. It gives up once `may_go_on` is false.
    pub(crate) fn new(
        listing: &Listing,
        without: &[PathBuf],
        damaged: &[PathBuf],
        may_go_on: impl Fn() -> bool,
    ) -> io::Result<Self> {
        let real = listing.root().to_owned();
        let scratch = Scratch::new()?;
        let is_wanted = |path: &PathBuf| !without.iter().any(|absent| path.starts_with(absent));
        let mut folders: Vec<_> = listing.folders().map(Path::to_owned).filter(is_wanted).collect();
        folders
            .extend(damaged.iter().flat_map(|path| path.ancestors().skip(1).map(Path::to_owned)));
        folders.sort();
        folders.dedup();
        let original = |(index, path): (usize, &PathBuf)| {
            (
                path.clone(),
                (index < MOST_RESTORED).then(|| git::indexed_content(&real, path)).flatten(),
            )
        };
        let mut stage = Self {
            // Under the same name, which a test may know.
            root: scratch.subfolder("tree")?.join(real.file_name().unwrap_or("root".as_ref())),
            folders,
            files: listing.files().filter(is_wanted).chain(damaged.iter().cloned()).collect(),
            shared: listing.skipped().map(Path::to_owned).filter(is_wanted).collect(),
            damaged: damaged.iter().enumerate().map(original).collect(),
            check: None,
            real,
            scratch,
        };
        stage.make_folders()?;
        git::share_history(&stage.real, &stage.root)?;
        for path in stage.files.iter().chain(&stage.shared) {
            if !may_go_on() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            stage.place(path)?;
        }
        stage.look_afresh();
        Ok(stage)
    }

    pub(crate) fn relocation(&self) -> Relocation {
        Relocation {
            real: (&self.real).into(),
            copy: (&self.root).into(),
            shared: self.shared.iter().map(OsText::from).collect(),
            builds: (&self.scratch.path().join("target")).into(),
        }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The outermost part of `path` that the copy does not start with.
    pub(crate) fn first_new_part<'p>(&self, path: &'p Path) -> &'p Path {
        let is_new = |part: &&Path| {
            self.folders.binary_search_by(|known| known.as_path().cmp(part)).is_err()
        };
        path.ancestors().take_while(is_new).last().unwrap_or(path)
    }

    /// Takes the copy as it is now for the state to compare with.
    pub(crate) fn look_afresh(&mut self) {
        self.check = Some(TreeCheck::begin(&self.root, &Env::new(), Vec::new()));
    }

    /// What changed in the copy.
    pub(crate) fn changes(&self, tests_passed: bool) -> Report {
        self.check.as_ref().map(|check| check.finish(&Env::new(), tests_passed)).unwrap_or_default()
    }

    /// Undoes `earlier` changes, and all that came since the last look.
    pub(crate) fn reset(&mut self, earlier: &[PathBuf]) -> io::Result<()> {
        let Some(check) = &self.check else { return Ok(()) };
        let now = check.before().retake();
        let changes = check.before().compare(&now).findings;
        let is_new = |folder: &&Path| {
            self.folders.binary_search_by(|known| known.as_path().cmp(folder)).is_err()
        };
        let new_folders: Vec<_> = now.folders().chain(now.skipped()).filter(is_new).collect();
        let is_same = changes.is_empty() && earlier.is_empty() && new_folders.is_empty();
        if is_same && now.folders().count() == self.folders.len() {
            return Ok(());
        }
        // Only what was just listed is removed, so no path leads through a link of a test's making.
        let touched: HashSet<_> =
            changes.iter().map(|finding| &finding.path).chain(earlier).collect();
        let files = now.files().filter(|path| touched.contains(path) || !self.knows(path));
        for path in files.chain(new_folders.into_iter().map(Path::to_owned)) {
            remove_all(&self.root.join(path))?;
        }
        self.make_folders()?;
        touched
            .into_iter()
            .filter(|path| self.knows(path))
            .try_for_each(|path| self.place(path))?;
        self.look_afresh();
        Ok(())
    }

    fn knows(&self, path: &PathBuf) -> bool {
        self.files.contains(path) || self.shared.contains(path)
    }

    fn make_folders(&self) -> io::Result<()> {
        self.folders.iter().try_for_each(|folder| fs_err::create_dir_all(self.root.join(folder)))
    }

    fn place(&self, path: &Path) -> io::Result<()> {
        let (source, copy) = (self.real.join(path), self.root.join(path));
        let metadata = source.symlink_metadata().ok();
        let damage = self.damaged.get(path);
        match (damage, &metadata) {
            (_, Some(metadata)) if metadata.is_symlink() => {
                // Where links are not allowed, a test that needs this one fails and goes unnamed.
                let _ = source
                    .read_link()
                    .and_then(|target| symlink(&self.link_target(path, target), &copy));
            }
            (Some(Some(content)), metadata) => {
                fs_err::write(&copy, content)?;
                metadata.iter().try_for_each(|metadata| {
                    fs_err::set_permissions(&copy, metadata.permissions())
                })?;
            }
            (Some(None), None) => fs_err::write(&copy, "")?,
            (None, Some(metadata)) if metadata.is_dir() || metadata.len() > LARGEST_COPY => {
                let _ = symlink(&source, &copy);
            }
            (_, Some(metadata)) if metadata.is_file() => match fs_err::copy(&source, &copy) {
                // A test may regenerate what is older than its source.
                Ok(_) => drop(
                    std::fs::File::open(&copy)
                        .and_then(|file| file.set_modified(metadata.modified()?)),
                ),
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                    ) => {}
                Err(error) => return Err(error),
            },
            _ => {}
        }
        Ok(())
    }

    /// A link into the tree must lead into the copy, and one out of it to the same place as before.
    fn link_target(&self, link: &Path, target: PathBuf) -> PathBuf {
        let mut absolute = self.real.join(link);
        absolute.pop();
        let mut stays_inside = target.is_relative();
        for part in target.components() {
            match part {
                Component::ParentDir => drop(absolute.pop()),
                part => absolute.push(part),
            }
            stays_inside &= absolute.starts_with(&self.real);
        }
        match absolute.strip_prefix(&self.real) {
            _ if stays_inside => target,
            Ok(inside) => self.root.join(inside),
            Err(_) => absolute,
        }
    }
}

/// The paths in the tree that `report` says were there before, and are no longer as they were.
pub(crate) fn damaged_files(report: &Report) -> Vec<PathBuf> {
    let in_tree = report.findings.iter().filter(|finding| finding.place == treeguard::Place::Tree);
    in_tree
        .filter(|finding| finding.change != Change::Added)
        .map(|finding| finding.path.clone())
        .collect()
}

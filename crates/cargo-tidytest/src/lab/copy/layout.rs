//! The files of a copy, as data.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

const GIB: u64 = 1 << 30;
/// The most bytes in one copy, without its build.
const LARGEST_COPY: u64 = GIB;

/// What one path of a copy is made from.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(super) enum Source {
    Dir,
    File(PathBuf),
    Text(String),
    /// A file of a package that Cargo has made.
    Packed {
        bytes: Arc<[u8]>,
        mode: u32,
    },
    /// A symbolic link with this target.
    Link(PathBuf),
    /// A repository of its own that borrows the objects of the one at this work tree.
    Repository(PathBuf),
}

/// Each path of a copy with its source. No path lies inside a link, since making it would write
/// through that link.
#[derive(Default, PartialEq)]
pub(super) struct Layout(BTreeMap<PathBuf, Source>);

/// Fails if a copy of `size` bytes is above the limit.
pub(super) fn check_size(size: u64) -> Result<()> {
    ensure!(
        size <= LARGEST_COPY,
        "a copy of the workspace would take {:.1} GiB, and the limit is {} GiB\n\
         help: have git ignore the large files; an ignored file is copied only if a test writes beside it",
        size as f64 / GIB as f64,
        LARGEST_COPY / GIB
    );
    Ok(())
}

impl Layout {
    /// Adds `path`, in place of whatever stands in its way.
    pub(super) fn insert(&mut self, path: PathBuf, source: Source) {
        for above in path.ancestors().skip(1) {
            if self.0.get(above).is_some_and(|other| *other != Source::Dir) {
                self.0.remove(above);
            }
        }
        if source != Source::Dir {
            let inside: Vec<_> = self.inside(&path).cloned().collect();
            inside.iter().for_each(|other| drop(self.0.remove(other)));
        }
        self.0.insert(path, source);
    }

    /// Adds `path`, unless anything stands in its way.
    pub(super) fn insert_if_free(&mut self, path: PathBuf, source: Source) {
        let is_covered = path
            .ancestors()
            .any(|above| self.0.get(above).is_some_and(|other| *other != Source::Dir));
        if !is_covered && !self.has(&path) {
            self.0.insert(path, source);
        }
    }

    /// Adds `text` to the packed file at `path`.
    pub(super) fn append(&mut self, path: &Path, text: &str) {
        if let Some(Source::Packed { bytes, .. }) = self.0.get_mut(path) {
            *bytes = [bytes, text.as_bytes()].concat().into();
        }
    }

    /// Whether there is anything at `path` or under it.
    pub(super) fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path) || self.inside(path).next().is_some()
    }

    pub(super) fn get(&self, path: &Path) -> Option<&Source> {
        self.0.get(path)
    }

    /// Each path with its source, and each directory before what it holds.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Path, &Source)> {
        self.0.iter().map(|(path, source)| (path.as_path(), source))
    }

    /// The target of the link through which `real` is reached.
    pub(super) fn link_over(&self, real: &Path) -> Option<&Path> {
        self.0.values().find_map(|source| match source {
            Source::Link(target) if real.starts_with(target) => Some(target.as_path()),
            _ => None,
        })
    }

    /// The bytes that it takes, and a number that changes when it or any of its sources does.
    pub(super) fn size_and_stamp(&self) -> (u64, u64) {
        let (mut size, mut hasher) = (0, DefaultHasher::new());
        for (path, source) in &self.0 {
            (path, source).hash(&mut hasher);
            if let Source::File(real) | Source::Link(real) = source
                && real.is_absolute()
                && let Ok(file) = real.metadata()
                && file.is_file()
            {
                (file.len(), file.modified().ok(), crate::sys::inode_and_mode(&file))
                    .hash(&mut hasher);
                size += if matches!(source, Source::File(_)) { file.len() } else { 0 };
            }
        }
        (size, hasher.finish())
    }

    fn inside(&self, dir: &Path) -> impl Iterator<Item = &PathBuf> {
        let after = self.0.range::<Path, _>((Bound::Excluded(dir), Bound::Unbounded));
        after.map(|(path, _)| path).take_while(move |path| path.starts_with(dir))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_lies_inside_a_link() {
        let link = || Source::Link("/real".into());
        let mut layout = Layout::default();
        layout.insert("a".into(), link());
        layout.insert("a/file".into(), Source::Text(String::new()));
        layout.insert("b/file".into(), Source::Text(String::new()));
        layout.insert("b".into(), link());
        for taken in ["a", "a/file", "b/inner"] {
            layout.insert_if_free(taken.into(), link());
        }
        layout.insert_if_free("a/free".into(), link());
        let paths: Vec<_> = layout.iter().map(|(path, _)| path).collect();
        assert_eq!(paths, ["a/file", "a/free", "b"].map(Path::new));
    }
}

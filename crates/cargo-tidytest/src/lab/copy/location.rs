//! Where one variant lies, and which path of the checkout each of its own stands for.

use std::path::{Path, PathBuf};

use treeguard::text;

use crate::paths::relative_to;

/// A variant's files lie in numbered trees, each of which stands for the directory `top`.
#[derive(Clone)]
pub(crate) struct Location {
    pub(crate) dir: PathBuf,
    pub(super) top: PathBuf,
    /// The root of the user's workspace.
    pub(super) workspace: PathBuf,
}

impl Location {
    pub(crate) fn files_dir(&self) -> PathBuf {
        self.dir.join("copy")
    }

    pub(crate) fn build_dir(&self) -> PathBuf {
        self.dir.join("build")
    }

    /// Where `path` of the checkout lies in the tree with this number.
    pub(super) fn place(&self, tree: usize, path: &Path) -> PathBuf {
        let inside = path.strip_prefix(&self.top).into_iter().flatten();
        self.files_dir().join(tree.to_string()).iter().chain(inside).collect()
    }

    /// The path of the checkout that `path` stands for.
    pub(crate) fn original(&self, path: &Path) -> Option<PathBuf> {
        let mut parts = path.strip_prefix(self.files_dir()).ok()?.iter();
        parts.next()?.to_str()?.parse::<usize>().ok()?;
        Some(self.top.iter().chain(parts).collect())
    }

    /// If the checkout has what `path` stands for and the copy does not: that original, and the
    /// outermost one above it that the copy lacks.
    pub(crate) fn missing(&self, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let real = self.original(path).filter(|real| real.exists())?;
        let top = path.ancestors().take_while(|dir| !dir.exists()).last()?;
        Some((real, self.original(top)?))
    }

    /// The checkout's name for a source file, as debug information gives it.
    pub(crate) fn file_in_checkout(&self, file: &str) -> String {
        self.original(file.as_ref())
            .map_or_else(|| file.to_owned(), |real| real.display().to_string())
    }

    /// The checkout's name for a test. That of a doctest starts with its file, which is absolute for
    /// a member in another tree.
    pub(crate) fn test_in_checkout(&self, name: &str) -> String {
        let moved = name
            .split_once(" - ")
            .and_then(|(file, rest)| Some((self.original(file.as_ref())?, rest)));
        match moved {
            Some((file, rest)) => {
                format!("{} - {rest}", text::path(&relative_to(&self.workspace, &file)))
            }
            None => name.to_owned(),
        }
    }
}

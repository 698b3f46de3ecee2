//! Where one variant lies, and which path of the checkout each of its own stands for.

use std::collections::BTreeMap;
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
    /// The tree and the checkout's directory that a build takes for the root of its workspace.
    pub(super) start: (usize, PathBuf),
    /// For some trees, a directory of the checkout that has another name there, such as `app-1.0.0`.
    pub(super) renamed: BTreeMap<usize, (PathBuf, String)>,
}

impl Location {
    pub(crate) fn files_dir(&self) -> PathBuf {
        self.dir.join("copy")
    }

    pub(crate) fn build_dir(&self) -> PathBuf {
        self.dir.join("build")
    }

    /// The file of Cargo's configuration that applies to all the trees, and to the build.
    pub(super) fn settings_file(&self) -> PathBuf {
        self.dir.join(".cargo/config.toml")
    }

    /// The directory from which the compiler's relative paths start.
    pub(crate) fn start_dir(&self) -> PathBuf {
        self.place(self.start.0, &self.start.1)
    }

    /// Where `path` of the checkout lies in the tree with this number.
    pub(super) fn place(&self, tree: usize, path: &Path) -> PathBuf {
        let path = match self.renamed.get(&tree) {
            Some((dir, name)) => moved(path, dir, &dir.with_file_name(name)),
            None => path.to_owned(),
        };
        let inside = path.strip_prefix(&self.top).into_iter().flatten();
        self.files_dir().join(tree.to_string()).iter().chain(inside).collect()
    }

    /// The path of the checkout that `path` stands for.
    pub(crate) fn original(&self, path: &Path) -> Option<PathBuf> {
        let mut parts = path.strip_prefix(self.files_dir()).ok()?.iter();
        let tree = parts.next()?.to_str()?.parse().ok()?;
        let path: PathBuf = self.top.iter().chain(parts).collect();
        Some(match self.renamed.get(&tree) {
            Some((dir, name)) => moved(&path, &dir.with_file_name(name), dir),
            None => path,
        })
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

    /// The checkout's name for a test. That of a doctest starts with its file, from the root of its workspace.
    pub(crate) fn test_in_checkout(&self, name: &str) -> String {
        let Some((file, rest)) = name.split_once(" - ") else { return name.to_owned() };
        let file = match self.original(file.as_ref()) {
            Some(real) => relative_to(&self.workspace, &real),
            None if self.start.1 == self.workspace => return name.to_owned(),
            None => self.start.1.strip_prefix(&self.workspace).unwrap_or(&self.start.1).join(file),
        };
        format!("{} - {rest}", text::path(&file))
    }
}

/// Where `path` is, once the directory `from` has become `to`.
fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from)
        .map_or_else(|_| path.to_owned(), |inside| to.iter().chain(inside).collect())
}

use std::path::PathBuf;

use tempfile::TempDir;

/// The folders of one run that a test starts. They are removed when this is dropped.
pub struct Folders {
    root: TempDir,
    dir_name: &'static str,
}

impl Folders {
    pub(crate) fn new(root: TempDir, dir_name: &'static str) -> Self {
        let folders = Self { root, dir_name };
        for folder in [folders.dir(), folders.temp(), folders.home()] {
            std::fs::create_dir(folder).unwrap();
        }
        folders
    }

    /// The folder that it runs in.
    pub fn dir(&self) -> PathBuf {
        self.outside(self.dir_name)
    }

    /// Its temp folder.
    pub fn temp(&self) -> PathBuf {
        self.outside("t")
    }

    /// The decoy that it takes for the real home.
    pub fn home(&self) -> PathBuf {
        self.outside("home")
    }

    /// A path that no guard watches. The run reaches it as `../<name>`, and a project's also
    /// through `$OUTSIDE`.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub(crate) fn root(&self) -> &std::path::Path {
        self.root.path()
    }
}

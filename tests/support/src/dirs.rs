use std::path::PathBuf;

use tempfile::TempDir;

/// The directories of one run that a test starts. They are removed when this is dropped.
pub struct Dirs {
    root: TempDir,
    dir_name: &'static str,
}

impl Dirs {
    pub(crate) fn new(root: TempDir, dir_name: &'static str) -> Self {
        let dirs = Self { root, dir_name };
        for directory in [dirs.dir(), dirs.temp(), dirs.home()] {
            std::fs::create_dir(directory).unwrap();
        }
        // The tracer leaves a tagged directory free to write, so a run can signal its test here.
        let tag = "Signature: 8a477f597d28d172789f06886806bc55";
        std::fs::write(dirs.outside("CACHEDIR.TAG"), tag).unwrap();
        dirs
    }

    /// The directory that it runs in.
    pub fn dir(&self) -> PathBuf {
        self.outside(self.dir_name)
    }

    /// Its temp directory.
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

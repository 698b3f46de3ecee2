use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testmain::Env;
use testmain::scratch::{Scratch, is_scratch};

use super::check::Check;
use crate::error::Error;
use crate::finding::{Finding, Place};
use crate::report::Report;
use crate::sys;

/// Gives a run its own temp directory, and lists the top-level entries that stay in it.
#[derive(Debug)]
pub struct TempCheck {
    dir: PathBuf,
    scratch: Arc<Scratch>,
}

impl TempCheck {
    /// Makes the directory, and points `env` at it. It goes with the [`Env::scratch`] that holds it.
    pub fn start(env: &mut Env) -> Result<Self, Error> {
        let scratch = env.scratch()?;
        let dir = scratch.public_subdir("tmp")?;
        *env = Self::enter(&dir, std::mem::take(env));
        Ok(Self { dir, scratch })
    }

    /// Points `env` at the [`dir`](Self::dir) of a check that another process holds.
    pub fn enter(dir: &Path, env: Env) -> Env {
        env.set("TMPDIR", dir).set("TMP", dir).set("TEMP", dir)
    }

    /// The directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }
}

impl Check for TempCheck {
    fn finish(&self) -> Report {
        match fs_err::read_dir(&self.dir).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => {
                let left = entries.iter().filter(|entry| {
                    !is_scratch(&entry.path()) && !sys::is_system_cache(&entry.file_name())
                });
                left.map(|entry| Finding::added_whole(Place::Temp, &self.dir, entry.file_name()))
                    .collect()
            }
            // The directory was the tests' own, so they may remove it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Report::default(),
            Err(error) => Report::warning(format!("cannot check the temp directory: {error}")),
        }
    }

    /// Keeps the files of these sizes in the whole scratch directory, which also holds the run's home.
    fn keep_copies(&self, sizes: &HashSet<u64>) {
        for entry in walkdir::WalkDir::new(self.scratch.path())
            .min_depth(2)
            .same_file_system(true)
            .into_iter()
            .flatten()
        {
            let is_copy =
                |metadata: std::fs::Metadata| metadata.is_file() && sizes.contains(&metadata.len());
            if entry.path().symlink_metadata().is_ok_and(is_copy) {
                self.scratch.keep_file(entry.path().to_owned());
            }
        }
    }
}

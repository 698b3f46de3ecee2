use std::io;
use std::path::{Path, PathBuf};

use testmain::Env;
use testmain::internal::{Scratch, is_scratch};

use super::excuses::is_coverage_profile;
use crate::{Change, Finding, Place, Report};

/// Gives a run its own temp folder, and lists what stays in it.
#[derive(Debug)]
pub struct TempCheck {
    folder: PathBuf,
    _scratch: Scratch,
}

impl TempCheck {
    /// Makes the folder, and points `env` at it.
    pub fn begin(env: &mut Env) -> io::Result<Self> {
        let scratch = Scratch::new()?;
        let folder = scratch.subfolder("tmp")?;
        *env = std::mem::take(env).set("TMPDIR", &folder).set("TMP", &folder).set("TEMP", &folder);
        Ok(Self { folder, _scratch: scratch })
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The top-level entries. The folder is removed when the check is dropped.
    pub fn findings(&self) -> Report {
        let entries =
            fs_err::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        match entries {
            Ok(entries) => Report::of(
                (entries.iter())
                    .filter(|entry| {
                        !is_scratch(&entry.path()) && !is_coverage_profile(&entry.path())
                    })
                    .map(|entry| Finding::new(Place::Temp, Change::Added, entry.file_name())),
            ),
            // The folder was the tests' own, so they may remove it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Report::default(),
            Err(error) => Report::warning(format!("cannot check the temp folder: {error}")),
        }
    }
}

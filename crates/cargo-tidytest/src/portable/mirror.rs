//! Makes a directory hold exactly the given files. One that is right already is not touched, so
//! cargo does not build it again.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::sys;

pub(super) enum Source {
    File(PathBuf),
    Text(String),
    Link(PathBuf),
}

pub(super) fn update(dir: &Path, files: &BTreeMap<PathBuf, Source>) -> Result<()> {
    let dirs: HashSet<_> = files.keys().flat_map(|file| file.ancestors().skip(1)).collect();
    let mut entries = walkdir::WalkDir::new(dir).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let path = entry.path();
        if !entry.file_type().is_dir() {
            if !files.get(path).is_some_and(|source| source.is_at(path)) {
                fs_err::remove_file(path)?;
            }
        } else if !dirs.contains(path) {
            entries.skip_current_dir();
            fs_err::remove_dir_all(path)?;
        }
    }
    for (path, source) in files.iter().filter(|(path, _)| path.symlink_metadata().is_err()) {
        fs_err::create_dir_all(path.with_file_name(""))?;
        match source {
            Source::File(file) => copy_with_time(file, path)?,
            Source::Text(text) => fs_err::write(path, text)?,
            // Windows has no link to give. A test that needs one then fails its control, and gets a note.
            Source::Link(target) => drop(sys::symlink(target, path)),
        }
    }
    // An earlier run's tests may have changed these.
    for inner in dirs.into_iter().filter(|inner| inner.starts_with(dir)) {
        sys::set_mode(inner, 0o755)?;
    }
    Ok(())
}

pub(super) fn copy_with_time(from: &Path, to: &Path) -> Result<()> {
    let (mut source, mut copy) = (fs_err::File::open(from)?, fs_err::File::create(to)?);
    std::io::copy(source.file_mut(), copy.file_mut())?;
    let metadata = source.metadata()?;
    copy.file().set_modified(metadata.modified()?)?;
    Ok(copy.set_permissions(metadata.permissions())?)
}

impl Source {
    fn is_at(&self, path: &Path) -> bool {
        let stamp = |file: &Path| {
            file.metadata()
                .and_then(|file| Ok((file.len(), file.modified()?, file.permissions())))
                .ok()
        };
        match self {
            Self::File(file) => !path.is_symlink() && stamp(file) == stamp(path),
            Self::Text(text) => {
                !path.is_symlink()
                    && std::fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
            }
            Self::Link(target) => path.read_link().is_ok_and(|own| own == *target),
        }
    }
}

//! Paths, as this program stores and compares them.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// The way from `base` to `path`, with `..` where it must go up. Both are absolute.
pub(crate) fn relative_to(base: &Path, path: &Path) -> PathBuf {
    let mut shared = base.ancestors().enumerate();
    let shared = shared.find_map(|(up, dir)| Some((up, path.strip_prefix(dir).ok()?)));
    let (up, inside) = shared.unwrap_or((0, path));
    std::iter::repeat_n("..".as_ref(), up).chain(inside).collect()
}

/// A path that can be encoded even if it is not UTF-8, unlike a `PathBuf`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct StoredPath(OsString);

impl Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl<P: AsRef<Path>> From<P> for StoredPath {
    fn from(path: P) -> Self {
        Self(path.as_ref().into())
    }
}

/// The current directory, or an error that says what was asked for.
pub(crate) fn current_dir() -> anyhow::Result<PathBuf> {
    anyhow::Context::context(std::env::current_dir(), "cannot find the current directory")
}

/// The canonical form of a path whose end need not exist yet.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |known: &Path| {
        Some(
            dunce::canonicalize(known).ok()?.iter().chain(path.strip_prefix(known).ok()?).collect(),
        )
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone())
}

/// `None` if nothing is at `path`. A directory has no time, since each use of it moves that.
pub(crate) fn time_of_writing(path: &Path) -> Option<Option<SystemTime>> {
    let metadata = path.symlink_metadata().ok()?;
    Some(if metadata.is_dir() { None } else { metadata.modified().ok() })
}

pub(crate) fn cargo_home() -> Option<PathBuf> {
    tool_home("CARGO_HOME", ".cargo")
}

/// The directory that `variable` names, or else `default` in the user's home.
pub(super) fn tool_home(variable: &str, default: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(default)))
}

//! The directory in which scratch is made, and the sweep of its orphans.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;

use super::lock::{PREFIX, claim_orphan};
use super::remove::Removal;
use crate::sys;

/// A unix socket's path must fit in about 104 bytes, so a longer temp directory is passed over.
const LONGEST_BASE: usize = 48;

/// Removes the scratch directories that their owners left. The first new one does this too.
pub fn sweep() {
    if let Ok(base) = find() {
        sweep_in(&base);
    }
}

/// The directory for new scratch, with a short and canonical path. The first call sweeps it.
pub(super) fn swept() -> io::Result<PathBuf> {
    static SWEEP: Once = Once::new();
    let base = find()?;
    SWEEP.call_once(|| sweep_in(&base));
    Ok(base)
}

pub(super) fn unusable(base: &Path, error: &io::Error) -> io::Error {
    let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
    let advice = format!("help: point {variable} at a directory that you can write to");
    io::Error::new(
        error.kind(),
        format!("cannot use the temp directory {base:?}: {error}\n{advice}"),
    )
}

fn find() -> io::Result<PathBuf> {
    // An empty TMPDIR means "unset" to the shell and to libc, and the current directory to Rust.
    let named = Some(std::env::temp_dir())
        .filter(|dir| !dir.as_os_str().is_empty())
        .unwrap_or_else(|| "/tmp".into());
    let base = dunce::canonicalize(&named).map_err(|error| unusable(&named, &error))?;
    if !base.is_dir() {
        return Err(unusable(&named, &io::ErrorKind::NotADirectory.into()));
    }
    Ok(if base.as_os_str().len() > LONGEST_BASE {
        sys::short_temp_dir().unwrap_or(base)
    } else {
        base
    })
}

fn sweep_in(base: &Path) {
    for entry in std::fs::read_dir(base).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && let Some(lock) = claim_orphan(&entry.path())
        {
            // What cannot be removed now is tried again by the next run.
            let _ = Removal::of_orphan(&entry.path()).run(lock);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;
    use crate::scratch::lock::{LOCK, STAMP};

    #[test]
    fn a_sweep_takes_orphans_and_nothing_else() {
        let base = tempfile::tempdir().unwrap();
        let base = base.path();
        let make = |name: &str, text: &str| {
            fs::create_dir(base.join(name)).unwrap();
            fs::write(base.join(name).join(LOCK), text).unwrap();
        };
        make("tidy-orphan", STAMP);
        make("tidy-held", STAMP);
        make("tidy-being-made", "");
        make("tidy-kept", &format!("{STAMP}{}", std::process::id()));
        make("other", STAMP);
        fs::create_dir(base.join("tidy-users")).unwrap();
        let held = File::open(base.join("tidy-held").join(LOCK)).unwrap();
        held.lock().unwrap();

        sweep_in(base);

        let mut left: Vec<_> =
            fs::read_dir(base).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, ["other", "tidy-being-made", "tidy-held", "tidy-kept", "tidy-users"]);
    }
}

//! Follows a test's own mounts, so that a file is the same file under whatever name the test gives it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::proc::{self, Mount};
use super::sys::Tid;

/// The path at which the tracer finds what the thread has at `inside`, from its own root.
///
/// There is none for a file system that only the thread has, such as a new tmpfs.
pub(super) fn real_path(tid: Tid, inside: &Path) -> Option<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let wanted = identity(&through_root(tid, inside))?;
    let (theirs, ours) = (proc::mounts(tid), proc::mounts(Tid(std::process::id())));
    other_names(&theirs, &ours, &Path::new("/").join(inside))
        .into_iter()
        .find(|path| identity(path) == Some(wanted))
}

/// The path by which the tracer reaches `inside` as the thread sees it. It must hold no link.
pub(super) fn through_root(tid: Tid, inside: &Path) -> PathBuf {
    proc::entry(tid, "root").join(inside)
}

/// Each path under `ours` that may lead to what `path` is under `theirs`. A later mount may hide any of them.
fn other_names(theirs: &[Mount], ours: &[Mount], path: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for their in theirs.iter().rev() {
        let Ok(rest) = path.strip_prefix(&their.point) else { continue };
        let on_disk = their.root.join(rest);
        for our in ours.iter().filter(|our| our.device == their.device) {
            if let Ok(rest) = on_disk.strip_prefix(&our.root) {
                names.push(our.point.iter().chain(rest).collect());
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each mount is `DEVICE ROOT POINT`.
    fn mounts(text: &str) -> Vec<Mount> {
        let mount = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            Mount {
                device: words[0].into(),
                root: words[1].into(),
                point: words[2].into(),
                kind: String::new(),
            }
        };
        text.split(", ").map(mount).collect()
    }

    #[test]
    fn a_bound_path_leads_back_to_its_source() {
        for (theirs, ours, path, expected) in [
            ("1 /data /box", "1 / /", "/box/f", &["/data/f"][..]),
            ("2 /me/data /box", "1 / /, 2 / /home", "/box", &["/home/me/data"]),
            ("1 /data/f /box/g", "1 /data /work", "/box/g", &["/work/f"]),
            ("1 /a /box, 1 /b /box", "1 / /", "/box/f", &["/b/f", "/a/f"]),
            ("3 / /box", "1 / /", "/box/f", &[]),
        ] {
            let names = other_names(&mounts(theirs), &mounts(ours), path.as_ref());
            assert_eq!(names, expected.iter().map(PathBuf::from).collect::<Vec<_>>(), "{theirs}");
        }
    }
}

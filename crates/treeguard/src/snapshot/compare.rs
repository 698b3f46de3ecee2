use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Content, Folder, Listing};
use crate::imp::Stamp;
use crate::render::path_text;
use crate::{Change, Finding, Place, Report};

impl Listing {
    /// What changed between this listing and a `later` one.
    pub fn compare(&self, later: &Self) -> Report {
        let mut pairs: HashMap<_, [Option<&Folder>; 2]> =
            HashMap::with_capacity(self.folders.len());
        let mut hidden = HashSet::new();
        let mut unreadable = BTreeMap::new();
        for (side, listing) in [self, later].into_iter().enumerate() {
            for folder in &listing.folders {
                pairs.entry(&folder.path).or_default()[side] = Some(folder);
                match &folder.content {
                    Content::Files(_) => continue,
                    Content::Skipped => None,
                    Content::Unreadable(cause) => unreadable.insert(folder.path.path(), cause),
                };
                hidden.insert(folder.path.path());
            }
        }

        let mut changes = Vec::new();
        let mut only_touched = Vec::new();
        for (folder, sides) in pairs {
            let [before, after] = sides.map(|side| side.map_or(&[][..], Folder::files));
            if before == after || folder.path().ancestors().any(|path| hidden.contains(path)) {
                continue;
            }
            let mut before: HashMap<_, _> =
                before.iter().map(|(name, stamp)| (name, stamp)).collect();
            for (name, new) in after {
                let path = || folder.path().join(name.path());
                match before.remove(name) {
                    None => changes.push((Change::Added, path())),
                    Some(old) if looks_different(old, new) => {
                        changes.push((Change::Modified, path()))
                    }
                    // A new link count explains a new change time.
                    Some(old) if old.changed != new.changed && old.links == new.links => {
                        only_touched.push(path())
                    }
                    Some(_) => {}
                }
            }
            changes.extend(
                before.into_keys().map(|name| (Change::Deleted, folder.path().join(name.path()))),
            );
        }
        changes.extend(
            unlike_git_index(later.root(), only_touched)
                .into_iter()
                .map(|path| (Change::Modified, path)),
        );

        let mut report = Report::of(
            changes.into_iter().map(|(change, path)| Finding::new(Place::Tree, change, path)),
        );
        let warn =
            |(path, cause)| format!("cannot check {}: {cause}", path_text(&self.root().join(path)));
        report.warnings = unreadable.into_iter().map(warn).collect();
        report
    }
}

fn looks_different(old: &Stamp, new: &Stamp) -> bool {
    (old.len, old.modified, old.mode) != (new.len, new.modified, new.mode)
}

/// A new change time alone is either a rewrite that put the old time back, or something harmless
/// such as a short-lived hard link. Where git knows the content, it tells them apart.
fn unlike_git_index(root: &Path, paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let ids = |args: &[&str], paths: &[&PathBuf]| {
        let mut git = Command::new("git");
        git.current_dir(root)
            .arg("--literal-pathspecs")
            .args(args)
            .arg("--")
            .args(paths)
            .stdin(Stdio::null());
        git.output().map_or_else(
            |_| String::new(),
            |output| String::from_utf8_lossy(&output.stdout).into_owned(),
        )
    };
    let mut unlike = Vec::new();
    for batch in paths.chunks(100) {
        // `<mode> <id> <stage>\t<path>`
        let index = ids(&["ls-files", "--stage", "-z"], &batch.iter().collect::<Vec<_>>());
        let entries = index.split('\0').filter_map(|entry| entry.split_once('\t'));
        let indexed: HashMap<_, _> =
            entries.map(|(about, path)| (Path::new(path), about.split(' ').nth(1))).collect();
        let tracked: Vec<_> =
            batch.iter().filter(|path| indexed.contains_key(path.as_path())).collect();
        let current =
            if tracked.is_empty() { String::new() } else { ids(&["hash-object"], &tracked) };
        let same = tracked
            .into_iter()
            .zip(current.lines())
            .filter(|(path, id)| indexed[path.as_path()] == Some(id));
        let same: Vec<_> = same.map(|(path, _)| path).collect();
        unlike.extend(batch.iter().filter(|path| !same.contains(path)).cloned());
    }
    unlike
}

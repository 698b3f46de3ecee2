//! Turns two listings into findings.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::listing::{CACHE_TAG, Dir};
use crate::finding::{Change, CtimeOnly, Finding, Place};
use crate::report::Report;
use crate::sys::FileMeta;
use crate::text;

pub(super) fn compare(root: &Path, before: &[Dir], after: &[Dir]) -> Report {
    let mut pairs: HashMap<_, [Option<&Dir>; 2]> = HashMap::with_capacity(before.len());
    let mut hidden = HashSet::new();
    for (side, dirs) in [before, after].into_iter().enumerate() {
        for dir in dirs {
            pairs.entry(dir.path.path().as_os_str()).or_default()[side] = Some(dir);
            if !dir.is_listed() {
                hidden.insert(dir.path.path());
            }
        }
    }
    let is_new =
        |path: &&Path| pairs.get(path.as_os_str()).is_some_and(|[before, _]| before.is_none());

    let (mut findings, mut warnings) = (Vec::new(), Vec::new());
    for (path, &[before, after]) in &pairs {
        let path = Path::new(path);
        let is_same = |(before, after): (&Dir, &Dir)| {
            before.is_listed()
                && after.is_listed()
                && before.mode == after.mode
                && before.files == after.files
        };
        if before.zip(after).is_some_and(is_same)
            || path.ancestors().skip(1).any(|parent| hidden.contains(parent))
        {
            continue;
        }
        let first = findings.len();
        if let Some((change, path)) = change_of_dir(path, before, after) {
            findings.push(Finding::new(Place::Tree, change, root, path));
        } else if let Some(cause) = before.and_then(|dir| dir.error.as_ref()) {
            warnings.push(format!("cannot check {}: {cause}", text::path(&root.join(path))));
        }
        if !hidden.contains(path) {
            compare_files(root, path, before, after, &mut findings);
        }
        let new_dir = path.ancestors().take_while(is_new).last();
        for finding in &mut findings[first..] {
            finding.new_dir = new_dir.map(Path::to_owned);
        }
    }
    warnings.sort();
    Report { warnings, ..findings.into_iter().collect() }
}

/// What happened to a directory itself. What hides its files counts, since a leak may lie behind.
fn change_of_dir(
    path: &Path,
    before: Option<&Dir>,
    after: Option<&Dir>,
) -> Option<(Change, PathBuf)> {
    let change = match (before, after) {
        (None, Some(new)) if new.error.is_some() || new.is_version_control() => Change::Added,
        (Some(old), None) if old.error.is_some() || old.is_version_control() => Change::Deleted,
        (Some(old), Some(new)) if old.error.is_some() != new.error.is_some() => Change::Modified,
        (Some(old), Some(new)) if old.is_listed() && new.is_listed() && old.mode != new.mode => {
            Change::Modified
        }
        // Two snapshots that were taken apart each skip what was tagged at their own time.
        (Some(old), Some(new))
            if !old.files.is_empty() && new.skipped_for.as_deref() == Some(CACHE_TAG) =>
        {
            return Some((Change::Added, path.join(CACHE_TAG)));
        }
        _ => return None,
    };
    Some((change, path.to_owned()))
}

fn compare_files(
    root: &Path,
    dir: &Path,
    before: Option<&Dir>,
    after: Option<&Dir>,
    findings: &mut Vec<Finding>,
) {
    let [before, after] = [before, after].map(|side| side.map_or(&[][..], |dir| &dir.files));
    let mut before: HashMap<_, _> = before.iter().map(|(name, meta)| (name, meta)).collect();
    for (name, new) in after {
        let old = before.remove(name);
        if old != Some(new) {
            let change = if old.is_some() { Change::Modified } else { Change::Added };
            findings.push(Finding {
                changed_at: u64::try_from(new.changed)
                    .ok()
                    .map(|nanos| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)),
                old_len: old.map(|old| old.len),
                ctime_only: old.and_then(|old| ctime_only(old, new)),
                ..Finding::new(Place::Tree, change, root, dir.join(name.path()))
            });
        }
    }
    for (name, old) in before {
        findings.push(Finding {
            old_len: Some(old.len),
            ..Finding::new(Place::Tree, Change::Deleted, root, dir.join(name.path()))
        });
    }
}

fn ctime_only(old: &FileMeta, new: &FileMeta) -> Option<CtimeOnly> {
    let looks_same = (old.len, old.modified, old.mode) == (new.len, new.modified, new.mode);
    looks_same.then_some(if old.links == new.links {
        CtimeOnly::OnlyTouched
    } else {
        CtimeOnly::Relinked
    })
}

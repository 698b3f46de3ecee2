//! What the tracer does with a change to each path.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use tidytest_trace::Zone;
use treeguard::{Allowlist, Change, Finding, Place};

use super::areas::{Area, Areas, Class};

/// The file that marks a directory as a cache, and the text that it must start with.
pub(crate) const CACHE_TAG: &str = "CACHEDIR.TAG";
const CACHE_SIGNATURE: &str = "Signature: 8a477f597d28d172789f06886806bc55";

pub(crate) struct Zones {
    areas: Areas,
    allowlist: Allowlist,
    started: SystemTime,
    /// Whether each directory lies in a cache that was tagged before the run.
    caches: Mutex<HashMap<PathBuf, bool>>,
}

impl Zones {
    pub(crate) fn new(areas: Areas, allowlist: Allowlist) -> Self {
        Self { areas, allowlist, started: SystemTime::now(), caches: Mutex::default() }
    }

    pub(crate) fn of(&self, path: &Path) -> Zone {
        let Class { area, top } = self.areas.classify(path);
        let is_allowed =
            || self.allowlist.allows(&Finding::new(Place::Outside, Change::Blocked, top, path));
        match area {
            Area::Store => Zone::ReadOnly,
            Area::Free => Zone::Free,
            Area::Temp | Area::Home | Area::Runtime | Area::TargetTemp => Zone::Private,
            _ if path.parent().is_some_and(|dir| self.is_in_cache(dir, top)) => Zone::Free,
            Area::Tree | Area::SharedTemp => Zone::Watched,
            _ if is_allowed() => Zone::Watched,
            Area::Repository => Zone::ReadOnly,
            Area::RealHome | Area::Elsewhere | Area::ObjectStore => Zone::Protected,
        }
    }

    /// Whether the user allows a change to `path`. `root` is the tree's.
    pub(crate) fn is_allowed(&self, path: &Path, root: &Path) -> bool {
        self.allowlist.allows(&self.areas.as_finding(path, root, Change::Modified))
    }

    /// Whether the directory is in a tagged cache. Only a tag below `top` counts: a project or a
    /// home may itself lie in a cache.
    fn is_in_cache(&self, dir: &Path, top: &Path) -> bool {
        if dir.as_os_str().len() <= top.as_os_str().len() {
            return false;
        }
        if let Some(&known) = self.caches.lock().unwrap().get(dir) {
            return known;
        }
        let is_in_cache = self.has_old_tag(dir)
            || dir.parent().is_some_and(|parent| self.is_in_cache(parent, top));
        self.caches.lock().unwrap().insert(dir.to_owned(), is_in_cache);
        is_in_cache
    }

    fn has_old_tag(&self, dir: &Path) -> bool {
        let (tag, mut start) = (dir.join(CACHE_TAG), [0; CACHE_SIGNATURE.len()]);
        tag.metadata().is_ok_and(|found| {
            found.is_file() && found.modified().is_ok_and(|time| time < self.started)
        }) && std::fs::File::open(tag).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == CACHE_SIGNATURE.as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(unix)]
    fn each_path_has_one_zone() {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in [("p/cache", CACHE_SIGNATURE), ("p/fixtures", "")] {
            tidytest_tests::write(dir.path().join(name).join(CACHE_TAG), text);
        }
        let areas = [
            ("home", Area::RealHome),
            ("p", Area::Tree),
            ("p/target", Area::Free),
            ("p/.git", Area::Repository),
            ("t", Area::Temp),
        ];
        let areas =
            areas.into_iter().map(|(name, area)| (dir.path().join(name).into(), area)).collect();
        let mut allowlist = Allowlist::new();
        allowlist.add("outside:*.log", dir.path()).unwrap();
        let zones = Zones::new(areas, allowlist);
        for (path, zone) in [
            ("p/a", Zone::Watched),
            ("p/target/a", Zone::Free),
            ("p/targets", Zone::Watched),
            ("p/.git/HEAD", Zone::ReadOnly),
            ("p/cache/a/b", Zone::Free),
            ("p/fixtures/a", Zone::Watched),
            ("p/a.profraw", Zone::Free),
            ("t/a", Zone::Private),
            ("home/a", Zone::Protected),
            ("home/a.log", Zone::Watched),
            ("other", Zone::Protected),
        ] {
            assert_eq!(zones.of(&dir.path().join(path)), zone, "{path}");
        }
    }
}

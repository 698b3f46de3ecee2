//! The `--allow` globs that would settle a group of findings.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use treeguard::{Allowlist, Change, Finding, Place, text};

use crate::baseline::pattern::escaped;
use crate::evidence::Run;
use crate::paths::Area;

/// The names under which other languages' test tools keep their caches.
const TOOL_CACHES: [&str; 15] = [
    ".pytest_cache/",
    "__pycache__/",
    ".hypothesis/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".tox/",
    ".nox/",
    ".coverage",
    ".vite/",
    ".vite-temp/",
    ".nyc_output/",
    ".eslintcache",
    ".turbo/",
    ".gradle/",
    ".zig-cache/",
];
/// Fewer paths than this are easier to fix than to allow.
const MANY: usize = 3;
const SHORTEST_PREFIX: usize = 3;

/// The glob for the tool's cache that `finding` is in, if it is in one.
pub(super) fn of_tool_cache(finding: &Finding) -> Option<&'static str> {
    let is_own = |cache: &&str| finding.path.iter().any(|part| part == cache.trim_end_matches('/'));
    if finding.place == Place::Tree { TOOL_CACHES.into_iter().find(is_own) } else { None }
}

/// Whether `glob` would also accept a change to a file that git tracks. Where there is no git, that is
/// any file of the tree which the `run` did not add.
pub(super) fn covers_users_file(glob: &str, run: &Run) -> bool {
    let mut list = Allowlist::new();
    if list.add(glob, &run.root).is_err() {
        return true;
    }
    let covers = |path: &Path| list.allows(&run.as_finding(path));
    if let Some(tracked) = &run.tracked {
        return tracked.iter().any(|path| covers(path));
    }
    let (added, others): (Vec<_>, Vec<_>) = run
        .changes
        .iter()
        .map(|change| &change.finding)
        .partition(|finding| finding.change == Change::Added);
    let added: HashSet<_> = added.iter().map(|finding| finding.absolute.as_path()).collect();
    let entries = walkdir::WalkDir::new(&run.root)
        .into_iter()
        .filter_entry(|entry| run.areas.of(entry.path()) == Area::Tree);
    let mut files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
    others.iter().any(|finding| finding.place == Place::Tree && list.allows(finding))
        || files.any(|file| !added.contains(file.path()) && covers(file.path()))
}

/// The narrowest glob that covers all of `findings`, which are of one place.
///
/// There is none for a change to what was there before, since allowing that would hide real harm.
pub(super) fn covering(findings: &[&Finding]) -> Option<String> {
    let place = findings.first()?.place;
    if findings.len() < MANY
        || place == Place::Process
        || findings.iter().any(|one| one.change != Change::Added)
    {
        return None;
    }
    let parents: BTreeSet<_> =
        findings.iter().map(|one| one.path.parent().unwrap_or(Path::new(""))).collect();
    let shared = parents.first()?.iter().zip(parents.last()?.iter()).take_while(|(a, b)| a == b);
    let dir: PathBuf = shared.map(|(a, _)| a).collect();
    let is_new =
        findings.iter().all(|one| one.new_dir.as_ref().is_some_and(|new| dir.starts_with(new)));
    let mut glob = escaped(&text::path(&dir));
    if !glob.is_empty() && !glob.ends_with('/') {
        glob.push('/');
    }
    match name_pattern(findings) {
        // A directory that the tests made is theirs, whatever they put in it next time.
        _ if is_new && !glob.is_empty() => {}
        Some(name) => glob += &(dirs_pattern(&parents, dir.iter().count()) + &name),
        // Outside, the directory may be all of `/tmp`.
        None if dir.file_name().is_some() && place != Place::Outside => {}
        None => return None,
    }
    Some(match place {
        // Without a slash, a name would match at any depth.
        Place::Tree if !glob.contains('/') => format!("/{glob}"),
        Place::Tree => glob,
        _ => format!("{}:{glob}", place.name()),
    })
}

/// The glob for the parts of `dirs` after the first `shared` ones, with a `/` at its end. Each keeps its name if all have that.
fn dirs_pattern(dirs: &BTreeSet<&Path>, shared: usize) -> String {
    let parts: Vec<Vec<_>> = dirs.iter().map(|dir| dir.iter().skip(shared).collect()).collect();
    if parts.iter().any(|other| other.len() != parts[0].len()) {
        return "**/".to_owned();
    }
    let part = |(level, name): (usize, &&std::ffi::OsStr)| {
        let is_common = parts.iter().all(|other| other[level] == *name);
        if is_common { escaped(&text::path(name.as_ref())) + "/" } else { "*/".to_owned() }
    };
    parts[0].iter().enumerate().map(part).collect()
}

/// What the files' names share: all of it, or else a start, an extension or both, around a `*`.
fn name_pattern(findings: &[&Finding]) -> Option<String> {
    let names: BTreeSet<_> =
        findings.iter().map(|one| one.path.file_name()?.to_str()).collect::<Option<_>>()?;
    if names.len() == 1 {
        return Some(escaped(names.first()?));
    }
    let shared = names.first()?.chars().zip(names.last()?.chars()).take_while(|(a, b)| a == b);
    let prefix: String = shared.map(|(a, _)| a).collect();
    // A number that happens to start alike would not on the next run.
    let prefix = prefix.trim_end_matches(|c: char| c.is_ascii_digit());
    let are_numbered =
        names.iter().all(|name| name[prefix.len()..].starts_with(|c: char| c.is_ascii_digit()));
    let prefix = if prefix.len() < SHORTEST_PREFIX && !are_numbered { "" } else { prefix };
    let extension = names.first()?[prefix.len()..]
        .rsplit_once('.')
        .map(|(_, extension)| format!(".{extension}"));
    let extension = extension
        .filter(|own| names.iter().all(|name| name[prefix.len()..].ends_with(own)))
        .unwrap_or_default();
    if !prefix.is_empty() || !extension.is_empty() {
        Some(format!("{}*{}", escaped(prefix), escaped(&extension)))
    } else {
        None
    }
}

#[cfg(all(test, unix))]
mod tests {
    use treeguard::Allowlist;

    use super::*;

    #[test]
    fn the_glob_is_the_narrowest_and_covers_every_path() {
        use Place::*;
        // The place, the directory that is new, the paths, and the glob.
        for (place, new_dir, paths, expected) in [
            (Tree, "out", "out/a.csv out/b.csv out/c.csv", Some("out/")),
            (Tree, "", "tests/temp/a/1 tests/temp/b/2 tests/temp/c/3", Some("tests/temp/")),
            (
                Tree,
                "",
                "data/a/Cargo.lock data/b/Cargo.lock data/c/Cargo.lock",
                Some("data/*/Cargo.lock"),
            ),
            (Tree, "", "a/out/1.log b/out/2.log c/out/3.log", Some("*/out/*.log")),
            (Tree, "", "data/1.log data/b/2.log data/b/c/3.log", Some("data/**/*.log")),
            (Tree, "", "src/a.log src/b.log src/c.log", Some("src/*.log")),
            (Tree, "", "run-10.db run-11.db run-12.db", Some("/run-*.db")),
            (Tree, "", "t1.db t2.db t3.db", Some("/t*.db")),
            (Tree, "a[1]", "a[1]/x a[1]/y a[1]/z", Some(r"a\[1\]/")),
            (Tree, "", "a b c", None),
            (Tree, "out", "out/a out/b", None),
            (Temp, "", ".tmpAb .tmpCd .tmpEf", Some("temp:.tmp*")),
            (Home, ".app", ".app/a .app/b .app/c", Some("home:.app/")),
            (
                Outside,
                "",
                "/no/shm/cache.51 /no/shm/cache.52 /no/shm/cache.57",
                Some("outside:/no/shm/cache.*"),
            ),
            (Outside, "", "/tmp/a /tmp/b /tmp/c", None),
        ] {
            let finding = |path| {
                let mut finding = Finding::new(place, Change::Added, "/p".as_ref(), path);
                finding.new_dir = if new_dir.is_empty() { None } else { Some(new_dir.into()) };
                finding
            };
            let findings: Vec<_> = paths.split(' ').map(finding).collect();
            let glob = covering(&findings.iter().collect::<Vec<_>>());
            assert_eq!(glob.as_deref(), expected, "{paths}");
            let mut list = Allowlist::new();
            glob.iter().for_each(|glob| list.add(glob, "/p".as_ref()).unwrap());
            assert_eq!(
                findings.iter().all(|finding| list.allows(finding)),
                glob.is_some(),
                "{paths}"
            );
        }
    }
}

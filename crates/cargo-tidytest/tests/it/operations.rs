//! Random sequences of file operations, for the property tests.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use tidytest_tests::Project;

/// A few names that collide often.
pub(crate) const PATHS: &[&str] =
    &["a", "b", "b/a", "b/c", "b/c/a", "d", "e", "e/a", "e/c", "$TMPDIR/t"];
const WITH_ONE_PATH: &[&str] = &[
    "echo junk >",
    "echo more >>",
    "rm -rf ",
    "rmdir ",
    "mkdir -p ",
    "chmod 700 ",
    "touch ",
    "truncate -s2 ",
];
const WITH_TWO_PATHS: &[&str] = &["mv -T", "cp -aT", "ln -sfT", "ln -fT"];

/// A seeded run of so many `cases`, unless `TIDYTEST_SEQUENCES` asks for another number.
pub(crate) fn config(cases: u32) -> Config {
    Config {
        cases: std::env::var("TIDYTEST_SEQUENCES").map_or(cases, |count| count.parse().unwrap()),
        rng_seed: RngSeed::Fixed(
            std::env::var("TIDYTEST_SEED").map_or(7, |seed| seed.parse().unwrap()),
        ),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    }
}

/// The tree that they start from. Two of its files have one size and one time.
pub(crate) fn project() -> Project {
    let project = Project::empty().file("a", "first").file("b/a", "second").file("b/c/a", "third");
    project.shell("touch -r a b/c/a; chmod 751 a; chmod 700 b/c; ln -s a d");
    project
}

/// Shell commands, one on each line. Any may fail.
pub(crate) fn script() -> impl Strategy<Value = String> {
    script_with(&[])
}

/// Such a script, with `more` commands that take one path.
pub(crate) fn script_with(more: &[&'static str]) -> impl Strategy<Value = String> + use<> {
    script_on(PATHS, more)
}

/// Such a script, on these paths.
pub(crate) fn script_on(
    paths: &'static [&'static str],
    more: &[&'static str],
) -> impl Strategy<Value = String> + use<> {
    let one = (select([WITH_ONE_PATH, more].concat()), select(paths))
        .prop_map(|(verb, path)| format!("{verb}{path}"));
    let two = (select(WITH_TWO_PATHS), select(paths), select(paths))
        .prop_map(|(verb, from, to)| format!("{verb} {from} {to}"));
    prop::collection::vec(prop_oneof![one, two], 1..10).prop_map(|lines| lines.join("\n"))
}

/// The kind, mode and content of each entry, but for the target directory and git's.
pub(crate) fn state(project: &Project) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(project.dir()).into_iter().map(Result::unwrap);
    let describe = |entry: walkdir::DirEntry| {
        let link =
            entry.path().read_link().map(|target| target.into_os_string().into_encoded_bytes());
        let content = link.or_else(|_| std::fs::read(entry.path())).unwrap_or_default();
        (
            entry.relative_path().to_owned(),
            (entry.path().symlink_metadata().unwrap().mode(), content),
        )
    };
    entries
        .filter(|entry| {
            !["target", ".git"].iter().any(|dir| entry.relative_path().starts_with(dir))
        })
        .map(describe)
        .collect()
}

use std::fs;

use tidytest_tests::{Run, contents, twin, write};
use treeguard::testmain::{Env, Status};

#[test]
fn a_clean_run_is_silent() {
    let Some(twin) = twin(|| {
        write("transient/file", "");
        fs::remove_file("transient/file").unwrap();
        fs::create_dir_all("an/empty/folder").unwrap();
        fs::read("kept").unwrap();
    }) else {
        return;
    };
    write(twin.dir().join("kept"), "");
    assert_eq!(twin.run().exits(0).stderr, "");
}

#[test]
fn each_change_is_reported_in_order_and_left_alone() {
    let Some(twin) = twin(|| {
        write("out/ignored.log", "new");
        fs::write("edited", "after").unwrap();
        fs::remove_file("deleted").unwrap();
    }) else {
        return;
    };
    for (name, text) in [("edited", "first"), ("deleted", ""), (".gitignore", "*.log")] {
        write(twin.dir().join(name), text);
    }
    let expected = "\
error: the tests left 3 files changed in the source tree
  deleted   deleted
  modified  edited
  added     out/ignored.log
help: a relative path lands in the package folder; write to a `tempfile::tempdir()` instead
help: to name the test, run `cargo tidytest`
";
    assert_eq!(twin.run().exits(1).stderr, expected);
    assert_eq!(fs::read_to_string(twin.dir().join("out/ignored.log")).unwrap(), "new");
}

#[test]
fn a_second_run_with_the_stray_still_there_is_red() {
    let Some(twin) = twin(|| fs::write("stray", "same").unwrap()) else { return };
    twin.run().exits(1).says("added     stray");
    twin.run().exits(1).says("modified  stray");
}

#[test]
fn a_rewrite_of_the_same_size_within_one_tick_is_seen() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("file");
    for _ in 0..20 {
        fs::write(&file, "old").unwrap();
        let rewrite = |_| {
            fs::write(&file, "new").unwrap();
            Status::PASSED
        };
        let (_, report) = treeguard::tree(rewrite).check(Env::new().in_dir(dir.path())).unwrap();
        assert_eq!(report.findings.len(), 1);
    }
}

#[test]
fn build_output_caches_and_tool_artifacts_are_not_leaks() {
    let Some(twin) = twin(|| {
        let files = [
            ".git/index",
            "built/debug/x",
            "cache/entry",
            "default_1.profraw",
            "proptest-regressions/a.txt",
            "snapshots/a.snap.new",
            "src/.lib.rs.pending-snap",
            "wip/a.stderr",
            "logs/deep/a",
            "sub/a.allowed",
        ];
        files.iter().for_each(|file| write(file, "x"));
    }) else {
        return;
    };
    write(twin.dir().join("cache/CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55");
    fs::create_dir(twin.dir().join("built")).unwrap();
    assert_eq!(twin.command().env("CARGO_TARGET_DIR", "built").run_to_end().exits(0).stderr, "");
}

#[test]
fn a_folder_that_is_only_called_target_is_checked() {
    let Some(twin) = twin(|| write("src/target/stray", "")) else { return };
    twin.run().exits(1).says("src/target/stray");
}

#[test]
fn snapshots_may_change_only_on_request() {
    let Some(twin) = twin(|| write(std::env::var("FILE").unwrap(), "")) else { return };
    for (variable, value, file, code) in [
        ("INSTA_UPDATE", "always", "a.snap", 0),
        ("INSTA_UPDATE", "no", "a.snap", 1),
        ("INSTA_UPDATE", "new", "a.snap", 1),
        ("INSTA_UPDATE", "always", "a.log", 1),
        ("UPDATE_EXPECT", "1", "expected.txt", 0),
        ("SNAPSHOTS", "overwrite", "out.svg", 0),
        ("TRYBUILD", "overwrite", "ui/a.stderr", 0),
        ("TRYBUILD", "wip", "ui/a.stderr", 1),
    ] {
        twin.command().env(variable, value).env("FILE", file).run_to_end().exits(code);
    }
}

#[test]
fn a_bad_glob_stops_the_run_before_any_test() {
    let dir = tempfile::tempdir().unwrap();
    let before = contents(&dir);
    let suite = |_| {
        write(dir.path().join("ran"), "");
        Status::PASSED
    };
    let error = treeguard::tree(suite).allow("out/[").check(Env::new()).unwrap_err();
    assert!(error.to_string().starts_with(r#"bad allow glob "out/[""#), "{error}");
    assert_eq!(contents(&dir), before);
}

#[test]
#[cfg(unix)]
fn a_link_is_a_file_and_is_not_followed() {
    use std::os::unix::fs::symlink;
    let Some(twin) = twin(|| {
        write("old-link/behind", "");
        symlink("nowhere", "new-link").unwrap();
    }) else {
        return;
    };
    fs::create_dir(twin.outside("elsewhere")).unwrap();
    symlink(twin.outside("elsewhere"), twin.dir().join("old-link")).unwrap();
    twin.run().exits(1).says("left 1 file").says("added     new-link");
}

#[test]
#[cfg(target_os = "linux")]
fn odd_names_are_shown_as_text() {
    use std::os::unix::ffi::OsStrExt;
    let Some(twin) =
        twin(|| fs::write(std::ffi::OsStr::from_bytes(b"a\xff\x1b[2J\n"), "").unwrap())
    else {
        return;
    };
    twin.run().exits(1).says(r"added     a\xff\u{1b}[2J\n");
}

#[test]
#[cfg(target_os = "linux")]
fn output_sent_to_a_file_in_the_tree_is_not_a_leak() {
    let Some(twin) = twin(|| {}) else { return };
    let log = fs::File::create(twin.dir().join("test.log")).unwrap();
    twin.command().stdout(log).run_to_end().exits(0);
}

#[test]
#[cfg(unix)]
fn an_unreadable_folder_is_named_and_the_rest_is_checked() {
    use std::os::unix::fs::PermissionsExt;
    let Some(twin) = twin(|| fs::write("stray", "").unwrap()) else { return };
    let (twin, mut command) = twin.without_root();
    let closed = twin.dir().join("closed");
    fs::create_dir(&closed).unwrap();
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o000)).unwrap();
    let ran = command.run_to_end();
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o700)).unwrap();
    ran.exits(1).says("warning: cannot check").says("closed").says("added     stray");
}

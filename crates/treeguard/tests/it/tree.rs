use std::fs;

use tidytest_tests::{Run, contents, twin, write};
use treeguard::testmain::{Env, Status};

#[test]
fn a_clean_run_is_silent() {
    let Some(twin) = twin(|| {
        write("transient/file", "");
        fs::remove_file("transient/file").unwrap();
        fs::create_dir_all("an/empty/directory").unwrap();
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
help: write to a `tempfile::tempdir()`, and copy there any file that must change
help: to name the test, run `cargo tidytest`
";
    assert_eq!(twin.run().exits(1).stderr, expected);
    assert_eq!(fs::read_to_string(twin.dir().join("out/ignored.log")).unwrap(), "new");
}

#[test]
fn a_second_run_with_the_stray_still_there_is_red() {
    let Some(twin) = twin(|| fs::write("stray", "same").unwrap()) else { return };
    twin.run().exits(1).says("added  stray");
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
    fs::create_dir(twin.dir().join(".git")).unwrap();
    assert_eq!(twin.command().env("CARGO_TARGET_DIR", "built").run_to_end().exits(0).stderr, "");
}

#[test]
fn a_directory_that_is_only_called_target_is_checked() {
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
        ("INSTA_FORCE_UPDATE", "1", "b.snap", 0),
        ("UPDATE_EXPECT", "1", "expected.txt", 1),
        ("UPDATE_EXPECT", "1", "expected.txt", 0),
        ("SNAPSHOTS", "overwrite", "out.term.svg", 0),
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
    twin.run().exits(1).says("left 1 file").says("added  new-link");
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
    twin.run().exits(1).says(r"added  a\xff\u{1b}[2J\n");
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
fn an_unreadable_directory_is_named_and_the_rest_is_checked() {
    use std::os::unix::fs::PermissionsExt;
    let Some(twin) = twin(|| fs::write("stray", "").unwrap()) else { return };
    let (twin, mut command) = twin.without_root();
    let closed = twin.dir().join("closed");
    fs::create_dir(&closed).unwrap();
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o000)).unwrap();
    let ran = command.run_to_end();
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o700)).unwrap();
    ran.exits(1).says("warning: cannot check").says("closed").says("added  stray");
}

#[test]
fn a_snapshot_request_lists_what_it_excuses() {
    let Some(twin) = twin(|| ["a.snap", "b.snap"].iter().for_each(|file| write(file, "new")))
    else {
        return;
    };
    write(twin.dir().join("a.snap"), "old");
    write(twin.dir().join("insta.yaml"), "behavior:\n  update: \"always\" # for now\n");
    twin.run().exits(0).says("rewritten on request: modified a.snap, added b.snap");
}

#[test]
fn a_new_cache_tag_hides_nothing() {
    let Some(twin) = twin(|| {
        fs::remove_file("data/a").unwrap();
        for dir in ["data", "new"] {
            write(format!("{dir}/CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55");
            write(format!("{dir}/stray"), "");
        }
        write("data/.rustc_info.json", "");
        write("nested/target/.rustc_info.json", "");
    }) else {
        return;
    };
    write(twin.dir().join("data/a"), "");
    twin.run()
        .exits(1)
        .says("deleted  data/a")
        .says("data/stray")
        .says("with CACHEDIR.TAG, stray")
        .omits("nested");
}

#[test]
fn a_new_directory_is_shown_as_one_with_its_first_entries() {
    let Some(twin) = twin(|| (1..=5).for_each(|n| write(format!("old/new/{n}/file"), ""))) else {
        return;
    };
    write(twin.dir().join("old/kept"), "");
    twin.run()
        .exits(1)
        .says("  added  old/new/ (5 files)\n         with 1/file, 2/file, 3/file and 2 more\n");
}

#[test]
fn a_repository_that_comes_or_goes_is_a_finding() {
    let Some(twin) = twin(|| {
        write("nested/.git/HEAD", "");
        fs::remove_dir_all(".git").unwrap();
    }) else {
        return;
    };
    write(twin.dir().join(".git/HEAD"), "");
    twin.run().exits(1).says("deleted  .git\n").says("added    nested/.git\n");
}

#[test]
fn regression_seeds_may_grow_but_not_go() {
    let Some(twin) = twin(|| {
        write("proptest-regressions/grown", "one two");
        write("proptest-regressions/cut", "");
        fs::remove_file("proptest-regressions/gone").unwrap();
    }) else {
        return;
    };
    for name in ["grown", "cut", "gone"] {
        write(twin.dir().join("proptest-regressions").join(name), "one");
    }
    twin.run().exits(1).says("left 2 files").says("regressions/cut").says("regressions/gone");
}

#[test]
#[cfg(unix)]
fn a_rewrite_that_puts_the_time_back_is_seen() {
    let Some(twin) = twin(|| {
        let time = fs::metadata("seed").unwrap().modified().unwrap();
        fs::write("seed", "new").unwrap();
        fs::File::options().write(true).open("seed").unwrap().set_modified(time).unwrap();
    }) else {
        return;
    };
    write(twin.dir().join("seed"), "old");
    twin.run().exits(1).says("modified  seed");
}

#[test]
#[cfg(unix)]
fn a_closed_directory_and_a_changed_mode_are_findings() {
    use std::os::unix::fs::PermissionsExt;
    let Some(twin) = twin(|| {
        let mode =
            |path, bits| fs::set_permissions(path, fs::Permissions::from_mode(bits)).unwrap();
        if std::env::var_os("CLEAN_UP").is_some() {
            return ["locked", "src"].into_iter().for_each(|path| mode(path, 0o777));
        } else if std::env::var_os("SET_UP").is_some() {
            return ["src/a", "open/a"].iter().for_each(|path| write(path, ""));
        }
        write("locked/file", "");
        mode("locked", 0);
        mode("src", 0);
        mode("open", 0o700);
    }) else {
        return;
    };
    let (_twin, mut command) = twin.without_root();
    command.env("SET_UP", "1").run_to_end().exits(1);
    let ran = command.env_remove("SET_UP").run_to_end();
    command.env("CLEAN_UP", "1").run_to_end();
    ran.exits(1).says("added     locked\n").says("modified  src\n").says("modified  open\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_deeper_than_the_longest_path_is_found_and_removed_from_temp() {
    let Some(twin) = twin(|| {
        for top in [std::env::current_dir().unwrap(), std::env::temp_dir()] {
            std::env::set_current_dir(top).unwrap();
            for _ in 0..30 {
                fs::create_dir("d".repeat(200)).unwrap();
                std::env::set_current_dir("d".repeat(200)).unwrap();
            }
            fs::write("stray", "").unwrap();
        }
    }) else {
        return;
    };
    twin.run().exits(1).says("d/stray\n").omits("warning");
    assert_eq!(tidytest_tests::names(twin.temp()), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_another_program_holds_open_is_still_a_finding() {
    let Some(twin) = twin(|| fs::write("dev.db", "junk").unwrap()) else { return };
    let _held = fs::File::create(twin.dir().join("dev.db")).unwrap();
    twin.run().exits(1).says("modified  dev.db");
}

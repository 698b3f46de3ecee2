//! `--undo`.

use std::fs;

use tidytest_tests::{Project, Ran, Run, write};

use crate::in_namespaces;
use crate::operations::{project, state};

/// The store of a project that has no git directory, for a shell.
const STORE: &str = "~/.local/state/tidytest/*";

fn undo(project: &Project, options: &str) -> Ran {
    project.tidytest(&format!("--undo {options}")).run_to_end().exits(0)
}

#[test]
fn it_removes_what_was_added_and_brings_back_what_was_changed() {
    let project = project();
    let before = state(&project);
    project
        .exec("", "mkdir -p new/empty; touch new/file ../home/stray; echo junk >a; rm -r b")
        .run_to_end()
        .exits(1);
    let after = state(&project);
    undo(&project, "--dry-run")
        .says("would remove new/file\n")
        .says("would remove new\n")
        .says("would restore b/c/a\n");
    assert_eq!(state(&project), after);
    undo(&project, "").says("removed new/file\n").says("restored a\n").says("home/stray\n");
    assert_eq!(state(&project), before);
    assert!(!project.home().join("stray").exists());
    undo(&project, "").says("nothing to undo");
}

#[test]
fn later_runs_keep_the_oldest_original_unless_the_user_changed_it_between() {
    let project = project();
    project.exec("", "echo 1 >a; echo 1 >b/a; echo 1 >new").run_to_end().exits(1);
    write(project.dir().join("b/a"), "edited");
    project.exec("", "echo 2 >a; echo 2 >b/a; echo 1 >new").run_to_end().exits(1);
    undo(&project, "");
    assert_eq!([project.read("a"), project.read("b/a")], ["first", "edited"]);
    assert!(!project.dir().join("new").exists());
}

#[test]
fn what_has_changed_since_the_run_is_left_alone_and_no_link_is_followed() {
    let project = project().file("../elsewhere/a", "not the project's");
    project
        .exec("", "echo junk >a; mkdir new; touch new/stray new/edited; echo junk >b/c/a")
        .run_to_end()
        .exits(1);
    project.shell("echo mine >a; echo mine >new/edited; rm -r b/c; ln -s ../../elsewhere b/c");
    let ran = undo(&project, "")
        .says("left alone a: it has changed since the tests left it; its original is in /");
    ran.says("left alone new/edited")
        .says("removed new/stray")
        .says("left alone new: it holds")
        .says("left alone b/c/a");
    assert_eq!(
        [project.read("a"), project.read("new/edited"), project.read("b/c/a")],
        ["mine\n", "mine\n", "not the project's"]
    );
}

#[test]
fn an_editors_save_is_kept_even_while_a_test_has_the_file_open() {
    let project = project();
    let script =
        "exec 3>>a; touch ../open; until [ -e ../saved ]; do sleep 0.01; done; echo junk >a";
    std::thread::scope(|scope| {
        scope.spawn(|| project.exec("", script).run_to_end().exits(1));
        tidytest_tests::wait_until(|| project.outside("open").exists());
        project.shell("sed -i s/first/edited/ a; touch ../saved");
    });
    undo(&project, "");
    assert_eq!(project.read("a"), "edited");
}

#[test]
fn what_is_allowed_or_was_asked_for_stays() {
    let project = project();
    project
        .exec(
            "--allow logs/",
            "mkdir logs; touch logs/a stray; UPDATE_EXPECT=1 INSTA_UPDATE=always sh -c 'printf new >a.snap; printf junk >a'",
        )
        .run_to_end()
        .exits(1);
    undo(&project, "");
    assert!(
        project.read("a.snap") == "new"
            && project.read("a") == "first"
            && project.dir().join("logs/a").exists()
            && !project.dir().join("stray").exists()
    );
}

#[test]
fn after_an_untraced_run_it_removes_nothing() {
    let project = project();
    project.exec("--no-trace", "touch stray").run_to_end().exits(1);
    undo(&project, "").says("only traced runs are recorded");
    assert!(project.dir().join("stray").exists());
}

#[test]
fn a_run_that_was_killed_can_be_undone() {
    use tidytest_tests::signals::{Job, SIGKILL};
    let project = project();
    let before = state(&project);
    let job = Job::start(
        &mut project.exec("", "echo junk >a; touch stray ../ready; sleep 600"),
        &project.outside("ready"),
    );
    job.signal_group(SIGKILL);
    job.wait().dies_of(SIGKILL);
    undo(&project, "");
    assert_eq!(state(&project), before);
}

#[test]
fn what_was_committed_since_stays() {
    let project = project().committed();
    project.exec("", "echo regenerated >a; touch golden stray").run_to_end().exits(1);
    project.shell("git add a golden; git -c user.name=n -c user.email=n@example.com commit -qm m");
    undo(&project, "").says("removed stray").says("left alone golden: it was committed");
    assert_eq!(project.shell("git status --porcelain"), "");
}

#[test]
fn it_undoes_only_its_own_project_in_a_shared_target_directory() {
    let [one, other] = [project(), project()];
    let target = one.outside("shared");
    for project in [&one, &other] {
        project.exec("", "touch stray").env("CARGO_TARGET_DIR", &target).run_to_end().exits(1);
    }
    for (project, left) in [(&other, [true, false]), (&one, [false, false])] {
        project.tidytest("--undo").env("CARGO_TARGET_DIR", &target).run_to_end().exits(0);
        assert_eq!([&one, &other].map(|project| project.dir().join("stray").exists()), left);
    }
    one.tidytest("--undo --doc").run_to_end().exits(2).says("takes no selection");
}

#[test]
fn what_it_takes_away_is_kept() {
    let project = project();
    project.exec("", "echo an edit >a; echo a stray >new").run_to_end().exits(1);
    undo(&project, "").says("what it took away is in /");
    assert_eq!(
        project.shell(&format!("cd {STORE}/replaced/*/tree; cat a new")),
        "an edit\na stray\n"
    );
}

#[test]
fn a_large_file_comes_back_whatever_the_tests_do_to_it() {
    let project = project();
    project.shell("truncate -s 65M removed moved grown cut");
    let script = "rm removed; mv moved other; echo more >>grown; mv cut $TMPDIR; : >$TMPDIR/cut; rm $TMPDIR/cut";
    project.exec("", script).run_to_end().exits(1).omits("cannot put back");
    undo(&project, "").says("removed other");
    assert_eq!(
        project.shell("stat -c %s removed moved grown cut | uniq"),
        format!("{}\n", 65 << 20)
    );
}

#[test]
fn a_path_gets_its_owner_back() {
    let project = project();
    // A user who is not root can give a file only to another group of their own.
    project.shell("chown -hR 7:8 a b d || chgrp -hR $(id -G | tr ' ' '\\n' | tail -1) a b d");
    let owners = || project.shell("stat -c %u:%g a b b/c/a d");
    let before = owners();
    project.exec("", "echo junk >a; rm -r b d").run_to_end().exits(1);
    undo(&project, "");
    assert_eq!(owners(), before);
}

#[test]
fn a_directory_is_one_line() {
    let project = project();
    project.shell("mkdir old; cd old; touch $(seq 40)");
    project
        .exec("", "rm -r old; mkdir -p new/deep; touch stray; cd new/deep; touch $(seq 40)")
        .run_to_end()
        .exits(1);
    assert_eq!(undo(&project, "--dry-run --verbose").stderr.lines().count(), 84);
    let ran = undo(&project, "");
    let lines: Vec<_> =
        ran.stderr.lines().map(str::trim).filter(|line| !line.starts_with("note")).collect();
    assert_eq!(lines, ["removed new/ (40 files)", "removed stray", "restored old/ (40 files)"]);
}

#[test]
fn it_outlives_a_test_that_wrecks_the_project() {
    for script in [
        "git clean -xfdq",
        "rm .env; rm -rf target",
        "rm .env; rm -rf .git/tidytest",
        "rm .env; find .git -type f -exec truncate -s0 {} +",
        "echo '[package' >Cargo.toml",
        "rm -rf Cargo.toml src .env",
        "rm .env; kill -9 $(sed -n 's/^TracerPid:.//p' /proc/$$/status); sleep 1",
    ] {
        let project = Project::new("").file(".gitignore", "target\n.env");
        project.cargo("generate-lockfile").run_to_end().exits(0);
        let project = project.committed().file(".env", "only copy");
        let before = state(&project);
        let ran = project.exec("", script).run_to_end();
        assert!(state(&project) != before && !ran.status.success(), "{script}: {ran}");
        let ran = undo(&project, "");
        assert!(state(&project) == before, "{script}: {ran}");
    }
}

/// The first binary kills the tracer, and the second would overwrite a file.
fn assert_no_test_starts_after_the_tracer_dies(args: &str) {
    let kills = r#"#[test] fn kills() {
        let script = "kill -9 $(sed -n 's/^TracerPid:.//p' /proc/$$/status); sleep 60";
        std::process::Command::new("sh").args(["-c", script]).status().unwrap();
    }"#;
    let writes = r#"#[test] fn writes() { std::fs::write("notes", "lost").unwrap() }"#;
    let project = Project::new(kills).file("tests/later.rs", writes).file("notes", "mine");
    project.tidytest(args).run_to_end().exits(2).says("were not started, since the tracer is gone");
    assert_eq!(project.read("notes"), "mine");
}

#[test]
fn no_binary_starts_after_the_tracer_dies() {
    assert_no_test_starts_after_the_tracer_dies("--tests --no-fail-fast");
}

#[test]
#[ignore = "needs nextest"]
fn no_test_of_nextests_starts_after_the_tracer_dies() {
    assert_no_test_starts_after_the_tracer_dies("nextest run -j1 --no-fail-fast");
}

#[test]
fn it_follows_a_project_that_has_moved_and_finds_a_configured_target_directory() {
    for config in ["", "build.target-dir = 'out/built'", "build.target-dir = '../built'"] {
        let project = Project::new("").file(".cargo/config.toml", config).file("notes", "mine");
        project.exec("", "rm notes; echo '[package' >Cargo.toml").run_to_end().exits(1);
        let moved = project.outside("moved");
        fs::rename(project.dir(), &moved).unwrap();
        project.tidytest("--undo").current_dir(moved.join("src")).run_to_end().exits(0);
        assert_eq!(fs::read(moved.join("notes")).unwrap(), b"mine", "{config}");
    }
}

#[test]
fn a_damaged_journal_stops_no_later_run() {
    for damage in ["truncate -s0", "truncate -s10", "truncate -s-3", "echo rubbish >"] {
        let project = project();
        project.exec("", "touch stray").run_to_end().exits(1);
        project.shell(&format!("cd {STORE}; {damage} undo-journal"));
        project.exec("", "rm a").run_to_end().exits(1);
        undo(&project, "");
        assert_eq!(project.read("a"), "first", "{damage}");
    }
}

#[test]
fn an_original_stays_until_it_is_put_back() {
    let project = project();
    project.exec("", "echo 1 >a").run_to_end().exits(1);
    project.shell("echo by a plain run >a");
    project.exec("", "echo 2 >a").run_to_end().exits(1);
    undo(&project, "").says("an older original is in /");
    assert_eq!(project.shell(&format!("cat a {STORE}/originals/*/*")), "by a plain run\nfirst");
}

#[test]
fn each_name_of_a_file_gets_its_original_back() {
    let project = project();
    project.shell("ln a ../other");
    project.exec("", "echo junk >a").run_to_end().exits(1);
    undo(&project, "");
    assert_eq!([project.read("a"), project.read("../other")], ["first", "first"]);
    project.shell("test a -ef ../other");
}

#[test]
fn paths_that_were_exchanged_come_back() {
    let test = r#"unsafe extern "C" { fn renameat2(a: i32, b: *const std::ffi::c_char, c: i32, d: *const std::ffi::c_char, flags: u32) -> i32; }
        #[test] fn t() { assert_eq!(unsafe { renameat2(-100, c"file".as_ptr(), -100, c"dir".as_ptr(), 2) }, 0) }"#;
    let project = Project::new(test).file("file", "one").file("dir/inside", "two");
    project.tidytest("--lib").run_to_end().exits(1);
    undo(&project, "");
    assert_eq!([project.read("file"), project.read("dir/inside")], ["one", "two"]);
}

#[test]
fn two_runs_at_once_are_both_undone() {
    let project = project();
    let before = state(&project);
    let script = |own, other| format!("rm {own}; while [ -e {other} ]; do sleep 0.01; done");
    std::thread::scope(|scope| {
        for script in [script("a", "b/a"), script("b/a", "a")] {
            let mut run = project.exec("", &script);
            scope.spawn(move || run.run_to_end().exits(1));
        }
    });
    undo(&project, "");
    assert_eq!(state(&project), before);
}

#[test]
fn a_journal_of_version_1_opens() {
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/undo-journal-1");
    let store = "target/tidytest";
    let project = Project::empty()
        .file(&format!("{store}/originals/1798872587888-1921/0"), "first\n")
        .file(&format!("{store}/originals/1798872587888-1921/1"), "second\n");
    fs::copy(data, project.dir().join(store).join("undo-journal")).unwrap();
    project.shell("echo new >added; echo junk >edited; touch -d @1000000000 added edited");
    undo(&project, "").says("removed added");
    assert_eq!(
        project.shell("cat edited deleted; readlink link; ls -d dir"),
        "first\nsecond\nedited\ndir\n"
    );
}

#[test]
#[ignore = "needs user namespaces"]
fn closed_directories_are_opened_for_a_user_who_is_not_root() {
    let project = project();
    let before = state(&project);
    let user = "unshare -U --map-user=1 --map-group=1 cargo-tidytest";
    let closes = "mkdir -p n/m; touch n/m/f; rm b/c/a; chmod 0 n/m n b/c; chmod 500 b";
    in_namespaces(&project, &format!("! {user} exec -- sh -c '{closes}'; {user} --undo")).exits(0);
    assert_eq!(state(&project), before);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_loses_nothing_that_was_saved_and_the_run_says_what_was_not() {
    let project = project();
    let script =
        "mkdir ../home/.local; mount -t tmpfs -o size=256k none ../home/.local; head -c 300k /dev/zero >large
        ! cargo-tidytest exec -- sh -c 'rm a large'; ! cargo-tidytest --undo";
    in_namespaces(&project, script).exits(0).says("No space left").says("restored a");
    assert_eq!(project.read("a"), "first");
}

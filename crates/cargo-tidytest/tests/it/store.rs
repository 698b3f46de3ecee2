//! Where the originals are kept, and how few.

use std::fs;

use tidytest_tests::{Project, Run, contents};

use crate::in_namespaces;
use crate::operations::{project, state};

fn undo(project: &Project) {
    project.tidytest("--undo").run_to_end().exits(0);
}

#[test]
fn no_clean_up_and_no_change_to_the_target_directory_loses_an_original() {
    for is_in_git in [true, false] {
        for script in ["rm .env target", "rm -r .env .cargo"] {
            let project =
                Project::new("").file(".cargo/config.toml", "build.target-dir = '../built'");
            let project =
                if is_in_git { project.committed() } else { project }.file(".env", "only copy");
            project.shell("mkdir ../built; ln -s ../built target");
            project.exec("", script).run_to_end().exits(1);
            project.shell("rm -rf ../built; git clean -xfdq || true");
            undo(&project);
            assert_eq!(project.read(".env"), "only copy", "{script}");
            assert_eq!(project.home().join(".local").exists(), !is_in_git);
        }
    }
}

#[test]
fn a_linked_work_tree_and_a_project_that_got_git_later_are_undone() {
    let linked = project().committed();
    linked.shell("git worktree add -q ../linked; echo mine >../linked/new");
    linked.exec("", "rm new").current_dir(linked.outside("linked")).run_to_end().exits(1);
    linked.tidytest("--undo").run_to_end().exits(0).says("nothing to undo");
    linked.tidytest("--undo").current_dir(linked.outside("linked")).run_to_end().exits(0);
    assert_eq!(linked.read("../linked/new"), "mine\n");

    let later = project();
    later.exec("", "rm a").run_to_end().exits(1);
    let later = later.committed();
    undo(&later);
    assert_eq!(later.read("a"), "first");
}

#[test]
fn it_has_one_copy_of_equal_originals_and_none_that_git_has() {
    let project = project().committed();
    let bytes = || {
        contents(project.dir().join(".git/tidytest")).into_values().flatten().collect::<Vec<_>>()
    };
    let mut sizes = Vec::new();
    for run in 0..4 {
        project.shell("git checkout -q .; git clean -fdq; echo mine | tee one >two");
        let script = format!("rm one b/a; echo junk | tee two a >stray-{run}");
        project.exec("", &script).run_to_end().exits(1);
        sizes.push(bytes().len());
        let count = |text: &[u8]| bytes().iter().filter(|file| *file == text).count();
        assert_eq!([count(b"mine\n"), count(b"first"), count(b"second")], [1, 0, 0]);
    }
    assert_eq!(sizes[1], sizes[3]);
    let journal = project.shell("cat .git/tidytest/undo-journal");
    assert!(!journal.contains("stray-2") && journal.contains("stray-3"));

    project.shell("echo edited >two");
    project.tidytest("--undo").run_to_end().exits(0).says("left alone two");
    assert_eq!(
        project.shell("cat one a b/a .git/tidytest/originals/*/*"),
        "mine\nfirstsecondmine\n"
    );
}

#[test]
fn what_each_undo_takes_away_is_kept_once() {
    let project = project().committed();
    for text in ["same", "same", "other"] {
        project.exec("", &format!("echo {text} >stray")).run_to_end().exits(1);
        undo(&project);
    }
    assert_eq!(project.shell("cat .git/tidytest/replaced/*/tree/stray"), "same\nother\n");
}

/// Gives `project` a store in `target` that a run of version 0.2.0 left, with its tree as the run left it.
fn add_old_store(project: &Project, target: &str) {
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/store-2");
    for (name, bytes) in contents(data) {
        if let Some(bytes) = bytes {
            tidytest_tests::write(project.dir().join(target).join("tidytest").join(name), bytes);
        }
    }
    project.shell("echo new >added; echo junk >edited; chmod 644 added edited; touch -d @1000000000 added edited");
}

#[test]
fn a_store_in_the_target_directory_is_moved_whole() {
    for first in ["exec -- true", "--undo --dry-run"] {
        let project = Project::new("").committed();
        add_old_store(&project, "target");
        project.tidytest(first).run_to_end().exits(0).says("moved the undo store");
        assert!(!project.dir().join("target/tidytest").exists());
        fs::remove_dir(project.dir().join("target")).unwrap();
        undo(&project);
        assert_eq!(
            project.shell("cat edited deleted .git/tidytest/replaced/*/tree/earlier"),
            "first\nsecond\nearlier\n"
        );
        assert!(!project.dir().join("added").exists());
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn it_may_lie_on_another_disk_than_the_project() {
    let project = Project::new("");
    add_old_store(&project, "target");
    let script = "mkdir ../home/.local; mount -t tmpfs none ../home/.local; truncate -s 65M large
        ! cargo-tidytest exec -- rm large; rm -r target; cargo-tidytest --undo; cat edited deleted; stat -c %s large";
    in_namespaces(&project, script).exits(0).prints(&format!("first\nsecond\n{}\n", 65 << 20));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_leaves_no_draft_and_the_undo_can_be_finished_later() {
    let script = "mkdir ../disk; mount -t tmpfs -o size=1m none ../disk; cd ../disk; head -c 300k /dev/zero >large
        ! cargo-tidytest exec -- rm large; head -c 900k /dev/zero >fill
        for attempt in 1 2 3; do ! cargo-tidytest --undo; ls -A; done; rm fill; cargo-tidytest --undo; ls -A";
    let ran = in_namespaces(&Project::empty(), script).exits(0).says("No space left");
    assert_eq!(ran.stdout, "fill\nfill\nfill\nlarge\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_file_that_is_a_mount_comes_back() {
    let project = Project::empty().file("settings", "").committed().file("../mine", "mine\n");
    let script = "mount --bind ../mine settings
        ! cargo-tidytest exec -- sh -c 'echo spoiled >settings'; cargo-tidytest --undo; cat ../mine; ls -A";
    assert_eq!(in_namespaces(&project, script).exits(0).stdout, "mine\n.git\nsettings\n");
}

#[test]
fn a_user_with_no_home_has_it_in_the_target_directory() {
    let project = project();
    let before = state(&project);
    for mut command in [project.exec("", "rm a"), project.tidytest("--undo")] {
        command.env("HOME", project.outside("missing")).run_to_end();
    }
    assert_eq!(state(&project), before);
}

#[test]
fn each_version_that_the_user_wrote_of_a_blessed_leak_is_kept() {
    let (project, leak) = (project().committed(), "date +%N >log");
    project.exec("--bless", leak).run_to_end().exits(0);
    for _ in 0..5 {
        project.shell(leak);
        project.exec("", leak).run_to_end().exits(0);
    }
    assert_eq!(project.shell("cat .git/tidytest/originals/*/*").lines().count(), 5);
}

#[test]
fn an_undo_that_waited_for_a_run_leaves_nothing_for_the_next() {
    let project = project().committed();
    project.shell("echo mine >notes");
    std::thread::scope(|scope| {
        scope.spawn(|| project.exec("", "rm notes; sleep 1").run_to_end());
        while project.dir().join("notes").exists() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        undo(&project);
    });
    undo(&project);
    assert_eq!(project.shell("cat notes").trim(), "mine");
}

#[test]
fn a_large_file_that_one_run_moves_and_the_next_overwrites_comes_back() {
    let project = project();
    project.shell("truncate -s 65M large");
    for script in ["mv large moved", "echo junk >moved"] {
        project.exec("", script).run_to_end().exits(1);
    }
    undo(&project);
    assert_eq!(project.dir().join("large").metadata().unwrap().len(), 65 << 20);
}

#[test]
fn an_undo_at_the_top_of_a_repository_points_to_the_runs_of_a_project_inside() {
    let project = Project::empty().file("rs/Cargo.toml", &Project::manifest("inner"));
    let test = "#[test] fn t() { std::fs::write(\"stray\", \"\").unwrap() }";
    let project = project.file("rs/src/lib.rs", test).committed();
    project.tidytest("--lib --manifest-path rs/Cargo.toml").run_to_end().exits(1);
    project.tidytest("--undo").run_to_end().says("runs in rs are recorded too");
}

#[test]
#[ignore = "needs user namespaces"]
fn an_undo_names_the_originals_that_a_full_disk_kept_out_of_the_journal() {
    let script =
        "mkdir ../disk; mount -t tmpfs -o size=1m none ../disk; cd ../disk; git init -q; : >notes
        ! cat /dev/zero >fill; ! cargo-tidytest exec -- rm notes
        rm fill; if cargo-tidytest --undo; then exit 1; fi; ls .git/tidytest/originals/*";
    let ran = in_namespaces(&Project::empty(), script).exits(0);
    ran.says("could not write its journal").prints("notes");
}

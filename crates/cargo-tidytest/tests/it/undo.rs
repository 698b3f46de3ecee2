//! `--undo`.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tidytest_tests::{Project, Ran, Run, write};

use crate::operations::{project, script};

/// The kind, mode and content of each entry, but for the target directory.
fn state(project: &Project) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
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
    entries.filter(|entry| !entry.relative_path().starts_with("target")).map(describe).collect()
}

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
        .says("left alone a: it has changed since the run; its original is in target/");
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
fn what_is_allowed_or_was_asked_for_stays() {
    let project = project();
    project
        .exec(
            "--allow logs/",
            "mkdir logs; touch logs/a stray; UPDATE_EXPECT=1 sh -c 'printf new >a'",
        )
        .run_to_end()
        .exits(1);
    undo(&project, "");
    assert!(
        project.read("a") == "new"
            && project.dir().join("logs/a").exists()
            && !project.dir().join("stray").exists()
    );
}

#[test]
fn a_file_too_large_to_save_is_named_and_its_only_copy_stays() {
    let project = project();
    project.shell("truncate -s 65M big");
    project.exec("", "mv big moved").run_to_end().exits(1);
    undo(&project, "")
        .says("big: its original was not saved, since it was over 64 MiB")
        .says("left alone moved");
    assert!(project.dir().join("moved").exists());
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
    tidytest_tests::wait_until(|| project.dir().join("target/tidytest/undo-journal").exists());
    undo(&project, "");
    assert_eq!(state(&project), before);
}

#[test]
fn an_undo_that_was_cut_short_finishes_the_next_time() {
    let project = project();
    let before = state(&project);
    project.exec("", "touch one two; rm a; mkdir a; rm -r b").run_to_end().exits(1);
    // The first steps, as an undo takes them.
    project.shell("rm two; rmdir a; mkdir -m 700 b; echo half >b/.tidytest-undo");
    undo(&project, "").omits("left alone");
    assert_eq!(state(&project), before);
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn after_any_runs_of_file_operations_the_tree_comes_back(runs in prop::collection::vec(script(), 1..3)) {
        let project = project();
        let before = state(&project);
        for script in runs {
            project.exec("", &script).run_to_end();
        }
        let ran = undo(&project, "");
        prop_assert_eq!(state(&project), before, "{}", ran);
    }
}

#[test]
fn an_unsaved_file_that_was_moved_and_grown_is_not_removed() {
    let project = project();
    project.shell("truncate -s 65M data");
    project.exec("", "mv data data.1; echo more >>data.1").run_to_end().exits(1);
    undo(&project, "").says("left alone data.1: it may be the only copy");
    assert!(project.dir().join("data.1").exists());
}

#[test]
fn what_it_replaces_is_kept() {
    let project = project();
    project.exec("", "echo maybe an edit >a").run_to_end().exits(1);
    undo(&project, "").says("what it replaced is in target/tidytest/replaced/");
    assert_eq!(project.shell("cat target/tidytest/replaced/*/*-a").trim(), "maybe an edit");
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

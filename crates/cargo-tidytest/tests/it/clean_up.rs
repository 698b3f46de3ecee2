//! The tool's own clean-up harms nothing, and its report survives.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tidytest_tests::{Project, Run, contents, names, tool};

use crate::in_namespaces;

#[test]
#[ignore = "needs user namespaces"]
fn removal_stops_at_a_mount() {
    let project = Project::new("").file("../data/thesis", "mine");
    let script =
        "cargo tidytest exec -- sh -c 'mkdir $TMPDIR/root; mount --bind ../data $TMPDIR/root'";
    in_namespaces(&project, script).exits(1).says("since something is mounted there");
    assert_eq!(project.read("../data/thesis"), "mine");
}

#[test]
fn a_file_that_a_failing_run_parked_in_temp_is_kept_and_the_note_says_where() {
    let project = Project::new("").file("local.toml", "only copy");
    let ran = project.exec("", "mv local.toml $TMPDIR/parked; exit 3").run_to_end().exits(3);
    let kept = ran.stderr.split_once("note: kept \"").unwrap().1.split('"').next().unwrap();
    assert_eq!(std::fs::read_to_string(kept).unwrap(), "only copy");
    project.exec("", "true").run_to_end().exits(0);
    assert_eq!(contents(project.temp()).into_values().flatten().count(), 1);
}

#[test]
fn the_tools_own_files_are_not_kept_for_having_the_size_of_a_deleted_file() {
    let sizes = (1..400).chain([65_536]);
    let project = sizes.fold(Project::new(""), |project, size| {
        project.file(&format!("data/{size}"), &"x".repeat(size))
    });
    project.exec("", "rm -r data").run_to_end().exits(1).omits("kept");
    assert_eq!(names(project.temp()), [""; 0]);
}

#[test]
fn a_file_that_replaced_the_homes_git_configuration_is_kept() {
    let project = Project::new("").file("mine", "only copy");
    project.exec("", "cp mine ~/.gitconfig; rm mine").run_to_end().exits(1).says("note: kept");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_leak_that_fills_the_temp_disk_is_still_reported() {
    let project = Project::new(
        r#"#[test] fn fills() { std::fs::write(std::env::temp_dir().join("big"), vec![1; 4 << 20]).unwrap_err(); }"#,
    );
    let script = "cargo test -q --no-run; mount -t tmpfs -o size=1m none $TMPDIR; cargo tidytest --lib || echo status $?; ls -A $TMPDIR";
    let ran = in_namespaces(&project, script).exits(0).says("added  big\n         by fills");
    assert!(ran.stdout.ends_with("status 1\n"), "{ran}");
}

#[test]
fn under_root_a_test_that_drops_to_another_user_can_use_the_temp_directory() {
    // Only root can switch, and its other directories may be closed to that user.
    let root = tempfile::tempdir_in("/tmp").unwrap();
    if root.path().metadata().unwrap().uid() != 0 {
        return;
    }
    let project = Project::new("");
    Command::new("chmod").arg("755").arg(root.path()).run_to_end().exits(0);
    let mut command = project.enter(Command::new(tool()));
    command.args([
        "exec",
        "setpriv",
        "--reuid=54321",
        "sh",
        "-ec",
        "rm $(mktemp); ! touch /etc/passwd",
    ]);
    command.env("TMPDIR", root.path()).run_to_end().exits(0);
    assert_eq!(names(&root), [""; 0]);
}

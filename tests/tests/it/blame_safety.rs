//! Blame leaves the user's tree alone, whatever happens meanwhile.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use tidytest_tests::signals::{Job, SIGINT, SIGKILL, is_running, send};
use tidytest_tests::{Project, Run, contents, names, wait_until, write};

use crate::suite;

/// Its first run goes straight through. Each rerun says so, and waits to be let go.
fn held_project() -> Project {
    let test = r#"#[test] fn leaks() {
        fs::write("stray", "by the test").unwrap();
        fs::write("link/seed", "by the test").unwrap();
        let outside = PathBuf::from(env::var("OUTSIDE").unwrap());
        if fs::create_dir(outside.join("once")).is_err() {
            fs::write(outside.join("blaming"), "").unwrap();
            while !outside.join("go").exists() { sleep(Duration::from_millis(5)) }
        }
    }"#;
    let project = Project::new(&suite(test)).file("data/seed", "old");
    std::os::unix::fs::symlink(project.dir().join("data"), project.dir().join("link")).unwrap();
    project
}

fn start(project: &Project) -> Job {
    Job::start(
        project.tidytest("--lib").env("CARGO_TARGET_DIR", project.outside("target")),
        &project.outside("blaming"),
    )
}

#[test]
fn what_the_user_saves_during_blame_stays_as_saved() {
    let project = held_project();
    let job = start(&project);
    for file in ["stray", "data/seed", "notes.txt", "src/new.rs"] {
        write(project.dir().join(file), "by the user");
    }
    let saved = contents(project.dir());
    write(project.outside("go"), "");
    job.wait().exits(1);
    assert_eq!(
        project.findings(),
        ["tree modified data/seed by leaks", "tree added stray by leaks"]
    );
    assert!(contents(project.dir()) == saved);
}

#[test]
fn interrupting_blame_loses_neither_a_file_nor_the_findings() {
    for signal in [SIGINT, SIGKILL] {
        let project = held_project();
        let job = start(&project);
        let before = contents(project.dir());
        job.signal_group(signal);
        let ran = job.wait().dies_of(signal);
        assert!(contents(project.dir()) == before);
        assert_eq!(project.findings(), ["tree modified data/seed", "tree added stray"]);
        if signal == SIGINT {
            ran.says("added     stray").says("the reruns were interrupted");
        } else {
            // The killed processes let go of their locks a moment after the leader.
            write(project.outside("go"), "");
            wait_until(|| {
                project.tidytest("exec true").run_to_end().exits(0);
                names(project.temp()).is_empty()
            });
        }
        assert_eq!(names(project.temp()), [""; 0]);
    }
}

#[test]
fn a_file_that_something_else_keeps_writing_is_pinned_on_no_test() {
    let project = Project::new(&suite("#[test] fn slow() { sleep(Duration::from_millis(200)) }"));
    let done = AtomicBool::new(false);
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                write(project.outside("draft"), "autosaved");
                fs::rename(project.outside("draft"), project.dir().join("notes.txt")).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        let ran = project.tidytest("--lib").run_to_end();
        done.store(true, Ordering::SeqCst);
        ran
    });
    ran.exits(1).says("notes.txt also changes while no test runs").omits("compiled in");
    assert_eq!(project.findings(), ["tree modified notes.txt"]);
}

#[test]
fn a_tests_own_cargo_and_git_do_not_reach_the_real_target_folder_or_repository() {
    let test = r#"#[test] fn rebuilds() {
        fs::write("seed", id().to_string()).unwrap();
        assert!(Command::new(env!("CARGO")).arg("build").status().unwrap().success());
        assert!(Command::new("git").args(["commit", "--allow-empty", "-m", "by the test"]).status().unwrap().success());
    }"#;
    let main = r#"fn main() { print!("{}{}", env!("CARGO_MANIFEST_DIR"), &include_str!("../seed")[..0]) }"#;
    let project = Project::new(&suite(test)).file("src/main.rs", main).file("seed", "");
    let shell = |script| {
        project
            .enter(std::process::Command::new("sh"))
            .args(["-c", script])
            .run_to_end()
            .exits(0)
            .stdout
    };
    shell("git init -q");
    project.tidytest("--lib").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree modified seed by rebuilds"]);
    assert!(
        shell("cargo run -q").starts_with(project.dir().canonicalize().unwrap().to_str().unwrap())
    );
    assert_eq!(shell("git rev-list --count HEAD"), "1\n");
}

#[test]
fn reruns_leave_no_more_of_an_allowed_process() {
    let test = r#"#[test] fn leaks() {
        let server = Command::new("sleep").arg("300").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        fs::write(format!("{}/pids/{}", env::var("OUTSIDE").unwrap(), server.id()), "").unwrap();
        fs::write("stray", "").unwrap();
    }"#;
    let project = Project::new(&suite(test));
    fs::create_dir(project.outside("pids")).unwrap();
    project.tidytest("--lib --allow process:sleep").run_to_end().exits(1).says("by leaks");
    let pids = names(project.outside("pids")).into_iter().map(|pid| pid.parse().unwrap());
    assert_eq!(pids.filter(|&pid| is_running(pid) && send(pid as i32, SIGKILL)).count(), 1);
}

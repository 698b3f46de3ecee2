//! `#[testenv::test]` in a binary that has no sandbox of its own.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs};

use rstest::{fixture, rstest};
use tidytest_tests::{Project, Ran, Run, names};

/// Fails unless this is the first use of a home that is no other test's.
#[fixture]
fn claim() -> PathBuf {
    let home = env::home_dir().unwrap();
    assert!(testenv::testmain::scratch::is_scratch(home.parent().unwrap()), "{home:?}");
    fs::File::create_new(home.join("claimed")).unwrap();
    if let Some(log) = env::var_os("RUNS") {
        fs::write(PathBuf::from(log).join(std::process::id().to_string()), "").unwrap();
    }
    home
}

mod shapes {
    use test_case::test_case;

    use super::*;

    #[testenv::test]
    fn r#loop() -> impl std::process::Termination {
        claim();
    }

    #[testenv::test]
    #[tokio::test]
    async fn asynchronous() -> std::io::Result<()> {
        fs::write(claim().join("made"), "")
    }

    #[tokio::test]
    #[testenv::test]
    async fn below_tokio() {
        claim();
    }

    #[testenv::test]
    #[should_panic(expected = "first\nsecond")]
    fn panics() {
        claim();
        panic!("first\nsecond")
    }

    #[testenv::test]
    #[rstest]
    #[case(1)]
    #[case(2)]
    #[tokio::test]
    async fn cases(claim: PathBuf, #[case] number: u8) {
        assert!(claim == env::home_dir().unwrap() && number > 0);
    }

    #[rstest]
    #[testenv::test]
    fn below_rstest(claim: PathBuf) {
        assert_eq!(claim, env::home_dir().unwrap());
    }

    #[testenv::test]
    #[test_case(1 => 2)]
    #[test_case(2 => panics "two")]
    fn doubles(number: u8) -> u8 {
        claim();
        assert!(number != 2, "two");
        number * 2
    }

    #[testenv::test]
    #[test_case(1)]
    #[test_case(2)]
    #[tokio::test]
    async fn async_cases(_: u8) {
        claim();
    }

    macro_rules! through_a_macro {
        ($item:item) => {
            #[testenv::test]
            $item
        };
    }
    through_a_macro!(
        pub(crate) fn from_a_macro() {
            claim();
        }
    );
}

/// Does what `ENDING` says.
fn end() -> ExitCode {
    claim();
    match env::var("ENDING").unwrap_or_default().as_str() {
        "talk" => {
            println!("out");
            eprintln!("err");
            print!("unfinished");
        }
        "panic" => panic!("planted"),
        "code" => return ExitCode::from(3),
        "exit" => std::process::exit(0),
        "abort" => std::process::abort(),
        "swallowed" => drop(helper_loc::run(|t| t.error("swallowed"))),
        "real" => testenv::set_home(PathBuf::from(env::var_os("REAL").unwrap()).join("new/..")),
        "hang" => {
            fs::write(env::var_os("READY").unwrap(), std::process::id().to_string()).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(120));
        }
        "credential" => assert!(env::var_os("GH_TOKEN").is_some()),
        "daemon" => {
            drop(Command::new("sh").args(["-c", "while echo; do sleep 0.1; done"]).spawn().unwrap())
        }
        _ => {}
    }
    ExitCode::SUCCESS
}

#[testenv::test]
fn subject_returns() -> ExitCode {
    end()
}

#[testenv::test]
#[should_panic]
fn subject_should_panic() {
    let _ = end();
    panic!()
}

fn again(args: &str, ending: &str) -> Ran {
    let project = Project::empty();
    let mut command = project.enter(Command::new(env::current_exe().unwrap()));
    command.args(args.split(' ')).env("ENDING", ending).env("REAL", project.home());
    let ran = command.env("GH_TOKEN", "decoy").run_to_end();
    assert_eq!([names(project.temp()), names(project.home())], [[""; 0]; 2], "{ran}");
    ran.omits("decoy")
}

#[test]
fn each_shape_runs_once_in_a_process_of_its_own() {
    let (project, runs) = (Project::empty(), tempfile::tempdir().unwrap());
    let mut command = project.enter(Command::new(env::current_exe().unwrap()));
    command.arg("shapes::").env("RUNS", runs.path()).run_to_end().exits(0).prints("12 passed");
    assert_eq!(names(runs.path()).len(), 12);
}

#[test]
fn output_is_captured_in_order_or_passed_on() {
    again("subject_returns", "talk").exits(0).omits("unfinished");
    let shown = again("subject_returns --show-output", "talk").prints("out\nerr\nunfinished");
    assert_eq!(shown.stdout.matches("running 1 test").count(), 1);
    again("subject_returns --nocapture", "talk").prints("out\nunfinished").says("err");
}

#[test]
fn no_ending_but_a_pass_is_green() {
    for (ending, words) in [
        ("panic", "planted"),
        ("code", "FAILED"),
        ("real", "points back at the real home"),
        ("credential", "from the tests: GH_TOKEN"),
        ("swallowed", "swallowed"),
        ("exit", "ended before the test did"),
        ("abort", "ended before the test did"),
    ] {
        again("subject_returns", ending).exits(101).prints(words);
    }
    for ending in ["exit", "abort", "swallowed"] {
        again("subject_should_panic", ending).exits(101).prints("the test's process");
    }
    again("--exact subject_returns", "panic").exits(101).prints("planted");
}

#[test]
#[cfg(unix)]
fn an_early_exit_fails_in_a_process_that_has_no_parent() {
    let project = Project::empty();
    let mut command = project.enter(Command::new(env::current_exe().unwrap()));
    command.args(["--exact", "subject_returns"]).env("ENDING", "exit");
    command.run_to_end().exits(101).says("ended before the test did");
}

#[test]
#[ignore = "needs gdb"]
fn under_a_debugger_a_breakpoint_hits_and_each_test_has_its_home() {
    let project = Project::empty();
    let mut gdb = project.enter(Command::new("gdb"));
    gdb.args([
        "-batch",
        "-ex",
        "tbreak attribute::claim",
        "-ex",
        "run",
        "-ex",
        "continue",
        "--args",
    ]);
    gdb.arg(env::current_exe().unwrap()).args(["shapes::", "--test-threads=1"]);
    gdb.run_to_end().prints("Temporary breakpoint 1,").prints("12 passed");
    assert_eq!([names(project.temp()), names(project.home())], [[""; 0]; 2]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_binary_takes_its_tests_with_it() {
    use tidytest_tests::signals::is_running;

    let project = Project::empty();
    let (mut command, ready) =
        (project.enter(Command::new(env::current_exe().unwrap())), project.outside("ready"));
    command.arg("subject_returns").env("ENDING", "hang").env("READY", &ready);
    let mut binary = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    let test = || fs::read_to_string(&ready).ok()?.parse().ok();
    tidytest_tests::wait_until(|| test().is_some());
    binary.kill().and_then(|()| binary.wait()).unwrap();
    tidytest_tests::wait_until(|| !is_running(test().unwrap()));
}

#[test]
#[cfg(unix)]
fn a_process_that_the_test_leaves_does_not_hold_it_up() {
    again("subject_returns", "daemon").exits(0);
}

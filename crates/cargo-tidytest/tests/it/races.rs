//! `--races` and `--replay`.

use std::process::Command;

use tidytest_tests::{Project, Ran, Run, names};

use crate::PRELUDE;
use crate::operations::state;

const SHARED: &str =
    "use std::sync::{*, atomic::{*, Ordering::SeqCst}}; static NOW: AtomicU32 = AtomicU32::new(0);";
pub(crate) const RACE: &str =
    "fires: NOW.store(10, SeqCst); assert_eq!(NOW.load(SeqCst), 10)\nresets: NOW.store(0, SeqCst)";

/// A library with a test for each line such as `name: first; second`. Each statement gets a line.
pub(crate) fn project_with(items: &str, tests: &str) -> Project {
    let test = |line: &str| {
        let (name, body) = line.trim().split_once(": ").unwrap();
        format!("#[test] fn {name}() {{\n{};\n}}\n", body.replace("; ", ";\n"))
    };
    Project::new(&format!(
        "{PRELUDE}{SHARED}{items}\n{}",
        tests.lines().map(test).collect::<String>()
    ))
}

pub(crate) fn project(tests: &str) -> Project {
    project_with("", tests)
}

pub(crate) fn races(project: &Project, options: &str) -> Ran {
    project.tidytest(&format!("--races --lib {options}")).run_to_end()
}

/// Each warning that has a replay, as its lint and its tests.
pub(crate) fn proved(project: &Project) -> Vec<String> {
    let report = project.report().0;
    let proved = report["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|warning| warning["replay"].is_string());
    proved
        .map(|warning| format!("{} {}", warning["lint"], warning["tests"]).replace('"', ""))
        .collect()
}

pub(crate) fn replay_command(project: &Project) -> String {
    let report = project.report().0;
    report["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|warning| warning["replay"].as_str())
        .unwrap()
        .to_owned()
}

pub(crate) fn paste(project: &Project, command: &str) -> Ran {
    project.enter(Command::new("sh")).args(["-c", command]).run_to_end()
}

#[test]
fn each_kind_of_shared_state_gives_its_victim_its_partner_and_a_replay_that_fails() {
    let program = r##"let path = env::temp_dir().join("tool"); fs::write(&path, "#!/bin/sh\n").unwrap(); fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap()"##;
    let busy = |run| {
        format!(
            "spawns: Command::new(\"true\").status()\nwrites: {program}; let ran = {run}.status(); fs::remove_file(&path); assert!(ran.unwrap().success())"
        )
    };
    for (tests, expected) in [
        (RACE, "race [fires,resets]"),
        (
            "reads: assert!(env::var(\"LABEL\").is_err())\nsets: unsafe { env::set_var(\"LABEL\", \"x\") }; unsafe { env::remove_var(\"LABEL\") }",
            "race [reads,sets]",
        ),
        (
            "looks: assert!(Path::new(\"src\").exists())\nmoves: sleep(Duration::from_millis(30)); env::set_current_dir(\"src\"); env::set_current_dir(\"..\")",
            "race [looks,moves]",
        ),
        (
            "first: assert_eq!(NOW.load(SeqCst), 0)\nsecond: NOW.store(1, SeqCst)",
            "order [first,second]",
        ),
        (
            "first: NOW.store(1, SeqCst)\nsecond: assert_eq!(NOW.load(SeqCst), 1)",
            "order [second,first]",
        ),
        (
            "a: assert!(NOW.load(SeqCst) < 2)\nb: NOW.fetch_add(1, SeqCst)\nc: NOW.fetch_add(1, SeqCst)",
            "order [a,c,b]",
        ),
        (
            "first: if NOW.load(SeqCst) == 1 { abort() }\nsecond: NOW.store(1, SeqCst)",
            "order [first,second]",
        ),
        (&busy("Command::new(&path)"), "busy-executable [writes,spawns]"),
        (&busy("Command::new(\"env\").arg(&path)"), "busy-executable [writes,spawns]"),
    ] {
        let project = project(&format!("{tests}\nidle: assert!(true)\nzzz: assert!(true)"));
        let ran = races(&project, "").exits(1);
        assert_eq!(proved(&project), [expected], "{ran}");
        let command = replay_command(&project);
        for _ in 0..3 {
            let ran = paste(&project, &command).prints("running ");
            assert!(!ran.status.success(), "{ran}");
        }
    }
}

#[test]
fn the_report_has_the_lines_in_order_and_its_replay_passes_after_the_fix() {
    let project = project(RACE);
    let ran = races(&project, "")
        .exits(1)
        .says("error[race]: fires fails when resets runs beside it (app)\n");
    ran.says("  fires    src/lib.rs:5   NOW.store(10, SeqCst);\n  resets   src/lib.rs:9   NOW.store(0, SeqCst);\n  fires    src/lib.rs:6   assert_eq!(NOW.load(SeqCst), 10);   <- fails\n");
    let command = replay_command(&project);
    paste(&project, &command).exits(101).prints("test fires ... FAILED");
    paste(&project, &command.replace("--lib", "--lib --release"))
        .exits(2)
        .says("from another build");
    let fixed = project.read("src/lib.rs").replace("() {\n", "() {\nlet _held = LOCK.lock();\n")
        + "static LOCK: Mutex<()> = Mutex::new(());";
    let project = project.file("src/lib.rs", &fixed);
    paste(&project, &command).exits(0).prints("2 passed");
    races(&project, "")
        .exits(0)
        .says("tried 2 tests in 10 rounds, with seed 0; no test broke another");
}

#[test]
fn a_deadlock_is_narrowed_down_too() {
    let locks = "static A: Mutex<()> = Mutex::new(()); static B: Mutex<()> = Mutex::new(());";
    let project = project_with(
        locks,
        "ab: let a = A.lock(); let b = B.lock()\nba: let b = B.lock(); let a = A.lock()\nidle: assert!(true)",
    );
    races(&project, "--rounds 2").exits(1).says("ab hangs when ba runs beside it");
    paste(&project, &replay_command(&project)).exits(1).says("these tests hung");
}

#[test]
fn locks_polling_threads_forks_and_a_dislike_of_delay_raise_no_alarm() {
    let items = r#"static LOCK: Mutex<()> = Mutex::new(()); static BUSY: AtomicBool = AtomicBool::new(false); static OTHER: AtomicU32 = AtomicU32::new(0);
        static LOOSE: AtomicU32 = AtomicU32::new(0);
        #[cfg(test)] fn locked(n: u32) {
            let _held = LOCK.lock();
            NOW.store(n, SeqCst);
            assert_eq!(NOW.load(SeqCst), n);
        }
        #[cfg(test)] fn polled(n: u32) {
            while BUSY.swap(true, SeqCst) { sleep(Duration::from_millis(1)) }
            OTHER.store(n, SeqCst);
            assert_eq!(OTHER.swap(0, SeqCst), n);
            BUSY.store(false, SeqCst);
        }"#;
    let tests = "a: locked(1)\nb: locked(2)\nc: std::thread::spawn(|| locked(3)).join().unwrap()\nd: polled(1)\ne: polled(2)
        forks: let mut child = Command::new(\"true\"); unsafe { std::os::unix::process::CommandExt::pre_exec(&mut child, || Ok(())) }; assert!(child.status().unwrap().success())
        slow: NOW.load(SeqCst); sleep(Duration::from_millis(150))
        timed: let start = Instant::now(); NOW.load(SeqCst); assert!(start.elapsed().as_millis() < 100)
        x_fires: LOOSE.store(1, SeqCst); assert_eq!(LOOSE.load(SeqCst), 1)
        x_resets: LOOSE.store(2, SeqCst)";
    // The last two show that schedules were forced.
    let project = project_with(items, tests);
    let ran = races(&project, "--rounds 4").exits(1);
    assert_eq!(proved(&project), ["race [x_fires,x_resets]"], "{ran}");
}

#[test]
fn a_test_that_fails_anyway_is_left_out_and_one_that_an_earlier_test_breaks_is_named() {
    let project =
        project("a: NOW.store(1, SeqCst)\nb: assert_eq!(NOW.load(SeqCst), 0)\nbroken: panic!()");
    races(&project, "").exits(101).says("left out broken (app): it fails with no partner too");
    assert_eq!(proved(&project), ["order [b,a]"]);
}

#[test]
fn a_project_that_asks_for_one_thread_gets_only_orders() {
    let project = project(&format!("{RACE}\nchecks: assert_ne!(NOW.load(SeqCst), 10)"))
        .file(".cargo/config.toml", "env.RUST_TEST_THREADS = '1'");
    races(&project, "").exits(1).says("only orders were tried");
    assert_eq!(proved(&project), ["order [checks,fires]"]);
}

#[test]
fn a_search_leaves_nothing_and_what_the_ordinary_run_left_can_be_undone() {
    let writes = r#"writes: let moved = !Path::new("src").exists(); fs::write("stray", format!("{:?}", Instant::now())); fs::write("notes", "junk"); assert!(!moved)
        x_moves: env::set_current_dir("src").unwrap(); env::set_current_dir(env!("CARGO_MANIFEST_DIR"))"#;
    let project = project(writes).file("notes", "mine");
    project.cargo("generate-lockfile").run_to_end().exits(0);
    let before = state(&project);
    races(&project, "").exits(1);
    assert_eq!(proved(&project), ["race [writes,x_moves]"]);
    assert_eq!(names(project.home()), [".cache", ".local"]);
    project.tidytest("--undo").run_to_end().exits(0).omits("left alone");
    assert_eq!(state(&project), before);
}

#[test]
fn levels_the_baseline_and_the_reports_apply() {
    let project = project(RACE);
    let mut command = project.tidytest("--races --lib --report-junit ../junit.xml");
    command
        .env("GITHUB_ACTIONS", "true")
        .run_to_end()
        .exits(1)
        .prints("::error file=src/lib.rs,line=6,title=tidytest race::");
    assert!(project.read("../junit.xml").contains("--replay"));
    races(&project, "--bless").exits(0);
    assert!(
        project
            .read("tidytest-baseline.toml")
            .contains(r#"{ binary = "app", test = "fires", lint = "race" }"#)
    );
    project.tidytest("--bless").run_to_end().exits(0).omits("stale");
    races(&project, "--seed 5").exits(0).says("let through 0 findings and 1 warning");
    // One round tries only an order, and so misses the race.
    project
        .tidytest("--races --rounds 1 --bless")
        .run_to_end()
        .exits(0)
        .says("0 dropped")
        .says("did not find their faults: app fires");
    project.shell("rm tidytest-baseline.toml");
    races(&project.with_toml("[package.metadata.tidytest.lints]\nrace = 'warn'"), "")
        .exits(0)
        .says("warning[race]");
}

#[test]
fn what_cannot_be_forced_gets_an_error_that_says_why() {
    let project = project(RACE);
    for (args, cause) in [
        ("--races nextest run", "a process of its own"),
        ("--races exec true", "not under `exec`"),
        ("--races --no-trace", "cannot be used with"),
        ("--races --rounds 0", "1..=10000"),
        ("--races --seed x", "invalid digit"),
        ("--seed 1", "--races"),
        ("--lib --replay nonsense", "is no replay token"),
        ("--lib --replay 0000.i.0x1.1x1 -- --exact fires resets", "from another build"),
    ] {
        project.cargo(&format!("tidytest {args}")).run_to_end().exits(2).says(cause);
    }
    races(&project.with_toml("[package.metadata.tidytest]\ntrace = false"), "")
        .exits(2)
        .says("without tracing");
}

//! Each finding gets its test and its line, from the one run.

use tidytest_tests::{Project, Run, names};

use crate::{PRELUDE, paste_reruns, suite};

#[test]
fn unit_tests_integration_tests_and_doctests_are_named_in_each_place() {
    let doctests = r#"
/// ```
/// app::load();
/// ```
///
/// ```
/// std::fs::write(std::env::home_dir().unwrap().join(".apprc"), "").unwrap();
/// ```
pub fn load() {}
mod io {
    #[test] fn threaded() { std::thread::spawn(|| std::fs::write("seed", "new")).join(); }
}"#;
    let integration = r#"
        #[test] fn subprocess() { Command::new("sh").args(["-c", "mkdir $TMPDIR/work"]).status(); }
        #[test] fn spawns() { Command::new("sleep").arg("600").spawn(); }"#;
    let project =
        Project::new(&suite(doctests)).file("tests/it.rs", &suite(integration)).file("seed", "old");
    let project = project.file(
        "src/main.rs",
        "fn main() {}\n#[test] fn in_bin() { std::fs::write(\"by-bin\", \"\").unwrap() }",
    );
    let ran = project.tidytest("--verbose").run_to_end().exits(1);
    let expected = [
        "tree added by-bin by in_bin",
        "tree modified seed by io::threaded",
        "temp added work by subprocess",
        "home added .apprc by src/lib.rs - load (line 8)",
        "process added sleep 600 by spawns",
    ];
    assert_eq!(project.findings(), expected);
    let pasted = paste_reruns(&project, &ran);
    assert_eq!(pasted.len(), 5);
    for (said, leak) in pasted.iter().zip(["seed", "by-bin", ".apprc", "sleep 600", "work"]) {
        assert!(
            said.contains(leak) && said.matches("error: the tests left 1 ").count() == 1,
            "{said}"
        );
    }
}

#[test]
fn one_finding_may_have_several_culprits_and_random_names_keep_theirs() {
    let project = Project::new(&suite(
        r#"fn random(prefix: &str) { fs::create_dir(env::temp_dir().join(format!("{prefix}-{}", id()))).unwrap() }
        #[test] fn a_shares() { fs::write("shared", "").unwrap() }
        #[test] fn z_shares() { fs::write("shared", "").unwrap() }
        #[test] fn caches() { random("cache") }
        #[test] fn logs() { random("log") }
        #[test] fn fixed() { fs::create_dir(env::temp_dir().join("log-0")).unwrap() }"#,
    ));
    project.tidytest("--lib").run_to_end().exits(1);
    let culprits: Vec<_> = project
        .findings()
        .iter()
        .map(|line| line.split_once(" by ").unwrap().1.to_owned())
        .collect();
    assert_eq!(culprits, ["a_shares, z_shares", "caches", "fixed", "logs"]);
}

#[test]
fn a_test_that_writes_only_when_the_file_is_missing_is_named() {
    let project = Project::new(&suite(
        r#"#[test] fn once() { if fs::create_dir("cache").is_ok() { fs::write("cache/entry", "").unwrap() } }"#,
    ));
    project.tidytest("--lib").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added cache/entry by once"]);
}

#[test]
fn damage_happens_once_and_is_named() {
    let test = r#"#[test] fn prunes() { fs::remove_file(fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/backups")).unwrap().map(|e| e.unwrap().path()).min().unwrap()).unwrap() }"#;
    let project = ["1", "2", "3"].iter().fold(Project::new(&suite(test)), |project, name| {
        project.file(&format!("backups/{name}"), "")
    });
    project.tidytest("--lib").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree deleted backups/1 by prunes"]);
    assert_eq!(names(project.dir().join("backups")), ["2", "3"]);
}

#[test]
fn a_test_that_rewrites_only_what_differs_is_named_with_both_lines() {
    let tests = r#"fn repair() { if fs::read("seed").unwrap() == b"old" { fs::write("seed", "new").unwrap() } }
        #[test] fn updates() {
            repair()
        }"#;
    let project = Project::new(&suite(tests)).file("seed", "old");
    project.tidytest("--lib").run_to_end().exits(1).says(
        "  modified  seed\n            by updates (app), at src/lib.rs:3, from src/lib.rs:5\n",
    );
}

#[test]
fn a_test_with_a_compiled_in_path_is_named() {
    let test = r#"#[test] fn compiled() { fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/a"), "").unwrap() }
        #[test] fn looked_up() { fs::write(env::var("CARGO_MANIFEST_DIR").unwrap() + "/b", "").unwrap() }"#;
    let project = Project::new(&suite(test));
    project.tidytest("--lib").run_to_end().exits(1).omits("relative");
    assert_eq!(project.findings(), ["tree added a by compiled", "tree added b by looked_up"]);
}

#[test]
fn a_leak_that_needs_two_tests_or_luck_is_named() {
    let project = Project::new(&suite(
        r#"static ARMED: std::sync::OnceLock<()> = std::sync::OnceLock::new();
        #[test] fn a_arms() { ARMED.set(()); }
        #[test] fn a_fires() { if ARMED.get().is_some() { fs::write("pair", "").unwrap() } }
        #[test] fn lucky() { if fs::create_dir(env::var("OUTSIDE").unwrap() + "/once").is_ok() { fs::write("luck", "").unwrap() } }"#,
    ));
    project.tidytest("--lib -- --test-threads=1").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added luck by lucky", "tree added pair by a_fires"]);
}

#[test]
fn a_test_whose_file_was_removed_again_is_not_named() {
    let project = Project::new(&suite(
        r#"static ARMED: std::sync::OnceLock<()> = std::sync::OnceLock::new();
        #[test] fn a_arms() { ARMED.set(()); }
        #[test] fn b_needs_it() { fs::write("out", "").unwrap(); ARMED.get().unwrap(); fs::remove_file("out").unwrap() }
        #[test] fn z_leaks() { fs::write("out", "").unwrap() }"#,
    ));
    project.tidytest("--lib -- --test-threads=1").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added out by z_leaks"]);
}

#[test]
fn a_test_that_the_user_left_out_is_never_run() {
    let project = Project::new(&suite(
        r#"#[test] fn leaks() { fs::write("stray", "").unwrap() }
        #[test] fn deploys() { fs::write(env::var("OUTSIDE").unwrap() + "/deployed", "").unwrap() }
        #[test] #[ignore] fn ignored() { deploys() }"#,
    ));
    project.tidytest("--lib -- --skip deploys").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added stray by leaks"]);
    assert!(!project.outside("deployed").exists());
}

#[test]
fn another_harness_gives_the_binary_and_the_line_and_runs_once_with_its_arguments() {
    let main = r#"fn main() {
        assert_eq!(env::args().skip(1).collect::<Vec<_>>(), ["--dry-run"]);
        std::io::Write::write_all(&mut fs::File::options().append(true).create(true).open("runs").unwrap(), b".").unwrap();
    }"#;
    let project = Project::new("")
        .with_toml("[[test]]\nname = 'e2e'\nharness = false")
        .file("tests/e2e.rs", &format!("{PRELUDE}{main}"));
    let ran = project
        .tidytest("--test e2e -- --dry-run")
        .run_to_end()
        .exits(1)
        .says("in app::e2e, at tests/e2e.rs:5");
    assert_eq!(project.read("runs"), ".");
    assert!(paste_reruns(&project, &ran)[0].contains("modified  runs"));
}

#[test]
fn a_test_that_fails_before_its_clean_up_is_named() {
    let project = Project::new(&suite(
        r#"#[test] fn a_clean() { fs::write("work", "").unwrap(); fs::read("../beside").unwrap(); fs::remove_file("work").unwrap() }
        #[test] fn b_fails() { fs::write("work", "").unwrap(); panic!() }"#,
    ))
    .file("../beside", "");
    project.tidytest("--lib -- --test-threads=1").run_to_end().exits(101);
    assert_eq!(project.findings(), ["tree added work by b_fails"]);
}

#[test]
fn a_name_with_a_clock_or_a_threads_id_is_no_obstacle() {
    let project = Project::new(&suite(
        r#"#[test] fn dated() { fs::write(format!("backup_{}.bak", UNIX_EPOCH.elapsed().unwrap().as_secs()), "").unwrap() }
        #[test] fn threaded() { fs::write(format!("t-{:?}", std::thread::current().id()), "").unwrap() }"#,
    ));
    project.tidytest("--lib").run_to_end().exits(1).says("by dated (").says("by threaded (");
}

#[test]
fn a_leak_that_needs_a_siblings_feature_is_named_and_can_be_rerun() {
    let source = "//! ```\n//! a::log();\n//! ```\npub fn log() { if cfg!(feature = \"log\") { std::fs::write(\"log\", \"\").unwrap() } }\n#[test] fn unit() { log() }";
    let project = Project::empty()
        .file("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['a', 'b']")
        .file("a/Cargo.toml", &(Project::manifest("a") + "[features]\nlog = []"))
        .file("a/src/lib.rs", source)
        .file(
            "b/Cargo.toml",
            &(Project::manifest("b") + "[dependencies]\na = { path = '../a', features = ['log'] }"),
        )
        .file("b/src/lib.rs", "//! ```\n//! assert!(true);\n//! ```");
    let ran = project.tidytest("--workspace --verbose").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added a/log by a/src/lib.rs - (line 1), unit"]);
    assert_eq!(paste_reruns(&project, &ran).len(), 2);
}

/// Tests whose names agree in all the bytes that the kernel keeps.
const LONG_NAMES: &str = r#"
    macro_rules! leaky { ($($name:ident)*) => { $(#[test] fn $name() { fs::write(stringify!($name), "").unwrap() })* } }
    mod a_long_shared_prefix {
        use super::*;
        #[test] #[ignore] fn a_ignored() {}
        #[test] fn b_clean() {}
        leaky!(c e);
        #[test] #[should_panic] fn d_panics() { panic!() }
    }"#;

#[test]
fn long_names_are_told_apart_in_every_profile_and_schedule() {
    let project = Project::new(&suite(LONG_NAMES));
    for args in [
        "",
        "--release",
        "--config profile.test.debug=false",
        "-q -- --test-threads=1 --skip b_clean",
        "-- --include-ignored --format=terse",
    ] {
        project.tidytest(&format!("--lib {args}")).run_to_end().exits(1);
        let names: Vec<_> = project
            .findings()
            .iter()
            .map(|line| line.split_once(" by ").unwrap_or_default().1.to_owned())
            .collect();
        assert_eq!(names, ["a_long_shared_prefix::c", "a_long_shared_prefix::e"], "{args}");
    }
}

#[test]
fn a_constructors_thread_and_a_test_that_ends_the_process_shift_no_name() {
    let constructor = r#"
        extern "C" fn early() {
            std::thread::spawn(|| {}).join();
            let _ = fs::File::options().append(true).create(true).open("starts").map(|mut file| std::io::Write::write(&mut file, b"."));
        }
        #[used] #[unsafe(link_section = ".init_array")] static EARLY: extern "C" fn() = early;"#;
    let project = Project::new(&suite(&format!(
        "{constructor}{LONG_NAMES} #[test] fn b_exits() {{ exit(0) }}"
    )));
    project.tidytest("--lib -- --test-threads=1").run_to_end().exits(1);
    assert_eq!(
        project.findings(),
        [
            "tree added c by a_long_shared_prefix::c",
            "tree added e by a_long_shared_prefix::e",
            "tree added starts"
        ]
    );
    assert_eq!(project.read("starts"), ".");
}

#[test]
fn both_kinds_of_doctest_are_named_and_can_be_rerun() {
    let source = r#"
/// ```ignore
/// not rust
/// ```
/// ```
/// app::save("merged");
/// ```
/// ```no_run
/// app::save("never");
/// ```
/// ```standalone_crate
/// fn main() { std::fs::write("own-main", "").unwrap() }
/// ```
/// ```standalone_crate
/// app::save(&(std::env::var("HOME").unwrap() + "/rc"));
/// ```
pub fn save(path: &str) { std::fs::write(path, "").unwrap() }"#;
    for edition in ["2021", "2024"] {
        let project = Project::new(source)
            .file("Cargo.toml", &Project::manifest("app").replace("2024", edition));
        let ran =
            project.tidytest("--doc").run_to_end().exits(1).says("`no_run`").omits("testenv::main");
        let expected = [
            "merged: app::doc/app src/lib.rs - save (line 5) src/lib.rs:17 -",
            "own-main: app::doc/app src/lib.rs - save (line 11) src/lib.rs:11 -",
            "rc: app::doc/app src/lib.rs - save (line 14) src/lib.rs:17 -",
        ];
        assert_eq!(project.report().origins(), expected, "{edition}");
        assert!(
            paste_reruns(&project, &ran)
                .iter()
                .all(|said| said.matches("error: the tests left 1 ").count() == 1)
        );
    }
}

#[test]
fn threads_tokio_and_child_processes_belong_to_the_test_that_started_them() {
    let tests = r#"#[test] fn threads() { std::thread::spawn(|| std::thread::spawn(|| fs::write("a", "")).join()).join(); }
        #[tokio::test(flavor = "multi_thread")] async fn task() { tokio::spawn(async { fs::write("b", "") }).await; }
        #[tokio::test] async fn blocking() { tokio::fs::write("c", "").await.unwrap() }
        #[test] fn child() { Command::new("sh").args(["-c", "(touch d; true)"]).status(); }
        #[test] fn daemon() { Command::new("setsid").args(["-f", "sleep", "600"]).status(); }"#;
    let project = Project::using(&[], &suite(tests));
    let tokio = "[dev-dependencies]\ntokio = { version = '1', features = ['fs', 'macros', 'rt-multi-thread'] }";
    let project = project.file("Cargo.toml", &(Project::manifest("threads") + tokio));
    project
        .tidytest("--lib")
        .run_to_end()
        .exits(1)
        .says("by blocking (threads), on a thread started at src/lib.rs:5");
    let expected = [
        "a: threads threads src/lib.rs:3 -",
        "b: threads task src/lib.rs:4 -",
        "c: threads blocking -:- -",
        "d: threads child src/lib.rs:6 touch d",
        "sleep 600: threads daemon src/lib.rs:7 sleep 600",
    ];
    assert_eq!(project.report().origins(), expected);
}

#[test]
fn a_static_pool_names_a_test_only_when_its_own_code_is_on_the_stack() {
    let tests = r#"static POOL: std::sync::LazyLock<std::sync::mpsc::Sender<Box<dyn FnOnce() + Send>>> = std::sync::LazyLock::new(|| {
            let (jobs, queue) = std::sync::mpsc::channel::<Box<dyn FnOnce() + Send>>();
            std::thread::spawn(|| queue.into_iter().for_each(|job| job()));
            jobs
        });
        fn on_pool(job: impl FnOnce() + Send + 'static) { let (done, wait) = std::sync::mpsc::channel(); POOL.send(Box::new(move || done.send(job()).unwrap())); wait.recv(); }
        fn log() { on_pool(|| fs::write("by-library", "").unwrap()) }
        #[test] fn a_starts_the_pool() { on_pool(|| {}) }
        #[test] fn b_logs() { log() }
        #[test] fn c_writes() { on_pool(|| fs::write("by-closure", "").unwrap()) }"#;
    let project = Project::new(&suite(tests));
    project.tidytest("--lib -- --test-threads=1").run_to_end().exits(1);
    assert_eq!(
        project.report().origins(),
        ["by-closure: app c_writes src/lib.rs:12 -", "by-library: app - src/lib.rs:9 -"]
    );
}

#[test]
fn only_calls_that_worked_and_still_show_are_origins() {
    let tests = r#"fn dir() -> PathBuf { env::temp_dir().join("dir") }
        #[test] fn a_creates() { fs::File::create_new("once").unwrap(); fs::create_dir(dir()).unwrap() }
        #[test] fn b_is_too_late() { fs::File::create_new("once").unwrap_err(); fs::create_dir_all(dir()).unwrap() }
        #[test] fn c_passes_through() { fs::write(dir().join("gone"), "").unwrap(); fs::remove_file(dir().join("gone")).unwrap() }
        #[test] fn d_drafts() { fs::write(env::temp_dir().join("draft"), "").unwrap() }
        #[test] fn e_moves() { fs::rename(env::temp_dir().join("draft"), dir().join("kept")).unwrap() }
        #[test] fn f_would_create() { fs::File::options().write(true).create(true).open("once").unwrap(); }
        #[test] fn f_only_opens() { fs::File::options().write(true).open("seed").unwrap(); }
        #[test] fn g_writes() { sleep(Duration::from_millis(20)); std::os::unix::fs::symlink(".", "link").unwrap(); fs::write("link/src/../seed", "new").unwrap(); fs::remove_file("link").unwrap() }"#;
    let project = Project::new(&suite(tests)).file("seed", "old");
    project
        .tidytest("--lib -- --test-threads=1")
        .run_to_end()
        .exits(1)
        .says("added  dir/\n         with kept\n");
    assert_eq!(
        project.findings(),
        [
            "tree added once by a_creates, f_would_create",
            "tree modified seed by g_writes",
            "temp added dir by a_creates, d_drafts, e_moves"
        ]
    );
}

#[test]
fn of_many_tests_that_race_to_create_one_file_only_the_winner_is_named() {
    let test = |n| format!(r#"#[test] fn t{n}() {{ race("t{n}") }}"#);
    let race = r#"static START: std::sync::Barrier = std::sync::Barrier::new(4);
        fn race(name: &str) { for n in 0..200 { START.wait(); if let Ok(mut file) = fs::File::create_new(n.to_string()) { std::io::Write::write(&mut file, name.as_bytes()); } } }"#;
    let project = Project::new(&format!("{PRELUDE}{race}{}", (0..4).map(test).collect::<String>()));
    project.tidytest("--lib -- --test-threads=4").run_to_end().exits(1);
    let findings = project.findings();
    assert_eq!(findings.len(), 200);
    for finding in findings {
        let (file, tests) =
            finding.strip_prefix("tree added ").unwrap().split_once(" by ").unwrap();
        assert_eq!(tests, project.read(file));
    }
}

#[test]
fn under_exec_the_tests_of_a_scripts_cargo_are_named() {
    let source = format!(
        "//! ```\n//! std::fs::write(\"doc\", \"\").unwrap();\n//! ```\n{}",
        suite(LONG_NAMES)
    );
    let project = Project::new(&source);
    project.exec("", "cargo test -q && touch by-script").run_to_end().exits(1).omits("warning");
    let expected = [
        "by-script: - - -:- touch by-script",
        "c: app a_long_shared_prefix::c src/lib.rs:7 -",
        "doc: app::doc/app src/lib.rs - (line 1) src/lib.rs:1 -",
        "e: app a_long_shared_prefix::e src/lib.rs:7 -",
    ];
    assert_eq!(project.report().origins(), expected);
}

#[test]
fn the_rerun_keeps_features_however_they_were_spelled() {
    let test = r#"#[cfg(all(feature = "a", feature = "b"))] #[test] #[ignore] fn leaks() { std::fs::write("stray", "").unwrap() }"#;
    let project =
        Project::new("").with_toml("[features]\na = []\nb = []").file("tests/io.rs", test);
    for flags in ["-qFa --features=b", "-F a,b -j 1", "--all-features --profile dev"] {
        let ran =
            project.tidytest(&format!("{flags} --tests lea -- --ignored")).run_to_end().exits(1);
        let ran =
            ran.says(&format!("`cargo tidytest {flags} --test io -- --ignored --exact leaks`"));
        assert!(paste_reruns(&project, &ran)[0].contains("by leaks (app::io), at tests/io.rs:1"));
    }
}

#[test]
fn no_blame_names_no_test() {
    let project = Project::new(&suite(LONG_NAMES));
    project
        .tidytest("--lib --no-blame")
        .run_to_end()
        .exits(1)
        .omits("by a_long")
        .omits("src/lib.rs:");
    assert_eq!(project.findings(), ["tree added c", "tree added e"]);
}

#[test]
fn a_process_that_serves_several_tests_names_none_of_them() {
    let tests = r#"static SHELL: std::sync::Mutex<Option<Child>> = std::sync::Mutex::new(None);
        fn tell(line: &str) {
            let mut shell = SHELL.lock().unwrap();
            let shell = shell.get_or_insert_with(|| Command::new("sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
            std::io::Write::write(shell.stdin.as_mut().unwrap(), format!("{line}; echo\n").as_bytes());
            std::io::Read::read(shell.stdout.as_mut().unwrap(), &mut [0]);
        }
        #[test] fn a_starts_it() { tell("true") }
        #[test] fn b_asks() { tell("touch asked") }
        #[test] fn c_lets_go() { Command::new("sh").args(["-c", "sleep 0.05; touch late"]).spawn(); }
        #[test] fn d_waits() { while !Path::new("late").exists() { sleep(Duration::from_millis(5)) } }"#;
    let project = Project::new(&format!("{PRELUDE}{tests}"));
    project.tidytest("--lib -- --test-threads=1").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added asked", "tree added late by c_lets_go"]);
}

#[test]
fn two_tests_that_create_one_file_at_once_are_both_named() {
    let tests = r#"static START: std::sync::Barrier = std::sync::Barrier::new(2);
        fn race() { for n in 0..100 { for dir in [PathBuf::new(), env::temp_dir()] { START.wait(); fs::write(dir.join(n.to_string()), "").unwrap() } } }
        #[test] fn a() { race() } #[test] fn b() { race() }"#;
    let project = Project::new(&format!("{PRELUDE}{tests}"));
    project.tidytest("--lib -- --test-threads=2").run_to_end().exits(1);
    assert_eq!(
        project.findings().iter().filter(|finding| finding.ends_with(" by a, b")).count(),
        200
    );
}

//! A search is never green without having checked.

use std::process::Command;

use tidytest_tests::signals::Job;
use tidytest_tests::{Project, Run};

use crate::portable;
use crate::races::{RACE, paste, project, project_with, proved, races, replay_command};

/// Runs `$SET_UP` before `main`.
const CONSTRUCTOR: &str = r#"#[used] #[unsafe(link_section = ".init_array")]
    static SET_UP: extern "C" fn() = { extern "C" fn set_up() { $SET_UP } set_up };"#;

#[test]
fn a_race_is_found_however_the_binary_is_built_or_started() {
    for shell in [
        "export CARGO_PROFILE_DEV_DEBUG=0",
        "export CARGO_PROFILE_TEST_DEBUG=0 CARGO_PROFILE_TEST_STRIP=true",
        "export CARGO_ENCODED_RUSTFLAGS=\"--remap-path-prefix=$PWD=/elsewhere\"",
        "export RUSTFLAGS=-Crelocation-model=static",
        "export CARGO_PROFILE_DEV_OPT_LEVEL=1",
        "export CARGO_PROFILE_DEV_OPT_LEVEL=3 CARGO_PROFILE_DEV_DEBUG=0",
        "ulimit -s $(ulimit -Hs)",
    ] {
        let project = project(RACE);
        let ran = paste(
            &project,
            &format!("{shell}; cargo tidytest --races --lib --report-json ../report.json"),
        )
        .exits(1);
        assert_eq!(proved(&project), ["race [fires,resets]"], "{shell}\n{ran}");
        paste(&project, &format!("{shell}; {}", replay_command(&project))).exits(101);
    }
}

#[test]
fn a_binary_that_can_have_no_line_tables_is_not_checked() {
    let project = project(RACE);
    let mut command = project.tidytest("--races --lib");
    command.env("RUSTFLAGS", "-Cdebuginfo=0").run_to_end().exits(2).says("it has no line tables");
}

#[test]
fn a_token_replays_in_cargos_new_layout_whatever_the_hash() {
    let (project, layout) =
        (project(RACE), "export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT=true");
    paste(&project, &format!("{layout}; CARGO_INCREMENTAL=1 cargo tidytest --races --lib --report-json ../report.json")).exits(1);
    paste(&project, &format!("{layout}; CARGO_INCREMENTAL=0 {}", replay_command(&project)))
        .exits(101);
}

#[test]
fn a_test_that_ends_the_process_hides_no_other() {
    for (ending, status) in [("abort()", 101), ("exit(0)", 1)] {
        let project = project(&format!("a_fine: assert!(true)\nbroken: {ending}\n{RACE}"))
            .with_toml("[lib]\ndoctest = false");
        let ran = races(&project, "").exits(status).says("left out broken (app)");
        assert_eq!(proved(&project), ["race [fires,resets]"], "{ran}");
    }
}

#[test]
fn a_test_that_ends_the_process_for_a_packager_hides_no_other() {
    let project = portable::project(
        r#"a_aborts: if env::var("USER").is_err() { sleep(Duration::from_millis(50)); abort() }
        b_slow: sleep(Duration::from_millis(100))
        c_slow: sleep(Duration::from_millis(100))
        z_bold: assert!(env::var("NO_COLOR").is_err())"#,
    );
    let ran = portable::portable(&project, "--lib").exits(1).omits("left out");
    assert_eq!(
        portable::warnings(&project),
        ["environment NO_COLOR [z_bold]", "environment USER [a_aborts]"],
        "{ran}"
    );
}

#[test]
fn a_binary_that_dies_before_its_tests_is_not_checked() {
    let write = r#"fs::write(concat!(env!("HOME"), "/set-up"), "")"#;
    for set_up in [format!("{write}.unwrap()"), format!("if {write}.is_err() {{ exit(0) }}")] {
        let project = project_with(&CONSTRUCTOR.replace("$SET_UP", &set_up), RACE);
        for search in ["--races", "--portable"] {
            let ran =
                project.tidytest(&format!("{search} --lib --allow outside:~/set-up")).run_to_end();
            ran.exits(2).says(&format!("`{search}` could not check app")).says("may not change");
        }
    }
}

#[test]
fn a_crash_that_no_test_can_be_blamed_for_is_not_green() {
    let items = r#"unsafe extern "C" { safe fn atexit(hook: extern "C" fn()) -> i32; } extern "C" fn crash() { abort() }"#;
    let project = project_with(
        items,
        "a: if NOW.load(SeqCst) == 1 { atexit(crash); }\nb: NOW.store(1, SeqCst)",
    );
    races(&project, "").exits(2).says("though none of its tests does");
}

#[test]
fn a_search_that_can_try_no_test_says_so() {
    let project = project(RACE);
    for (args, cause) in [
        ("--races --lib nothing", "no test of a libtest binary was chosen"),
        ("--races --doc", "no test of a libtest binary was chosen"),
        ("--races --lib --no-run", "no test ran"),
        ("--portable --lib nothing", "no test was chosen"),
    ] {
        project.tidytest(args).run_to_end().exits(2).says(cause);
    }
    let project = project.with_toml("[package.metadata.tidytest]\nuntraced = ['app']");
    races(&project, "").exits(2).says("left out the tests of app");
}

#[test]
fn a_replay_never_runs_untraced() {
    let project = project(RACE);
    races(&project, "").exits(1);
    let command = replay_command(&project);
    let project = project.with_toml("[package.metadata.tidytest]\nuntraced = ['app']");
    paste(&project, &command).exits(2).says("must run untraced").omits("running");
}

#[test]
fn a_test_that_the_package_does_not_have_is_named() {
    let script = r#"fn main() { if std::path::Path::new("samples").exists() { println!("cargo::rustc-cfg=samples") } }"#;
    let source = "#![allow(unexpected_cfgs)]\n#[test] fn fine() {}\n#[cfg(samples)] #[test] fn gone() {}\n\
        #[cfg_attr(not(samples), ignore)] #[test] fn skipped() {}";
    let project = portable::project("").file("build.rs", script).file("src/lib.rs", source);
    portable::portable(&project, "--lib").exits(0).says("left out gone, skipped (app)");
}

#[test]
fn a_healthy_crate_has_no_test_left_out() {
    let tests = portable::source(
        r#"a: assert!(true)
        b: sleep(Duration::from_millis(100)); fs::write("/dev/stdout", "hello\n").unwrap()"#,
    );
    let source = format!("{tests}/// ```\n/// app::f()\n/// ```\npub fn f() {{}}");
    let project = portable::project("").file("src/lib.rs", &source);
    portable::portable(&project, "").exits(0).omits("left out").says("tried 3 tests");
}

#[test]
fn one_cause_hides_no_other_and_is_lent_to_no_other_test() {
    let project = portable::project(
        r#"a_both: fs::write("scratch", "").and_then(|()| fs::remove_file("scratch")).unwrap(); fs::read("samples/small.xml").unwrap()
        b_pair: fs::create_dir_all("target/out").unwrap()
        c_part: fs::metadata("target/debug/deps").unwrap()"#,
    );
    let ran = portable::portable(&project, "--lib").exits(1).omits("left out");
    let mut warnings = portable::warnings(&project);
    warnings.sort();
    let expected = [
        "build-layout target/debug/deps [c_part]",
        "tree-write scratch [a_both]",
        "tree-write target [b_pair]",
        "unshipped-file samples/ [a_both]",
    ];
    assert_eq!(warnings, expected, "{ran}");
}

#[test]
fn a_fault_of_order_hides_no_race() {
    let project = project_with(
        "static DONE: AtomicBool = AtomicBool::new(false);",
        "a: assert!(!DONE.load(SeqCst)); NOW.store(10, SeqCst); assert_eq!(NOW.load(SeqCst), 10)\n\
         b: NOW.store(0, SeqCst)\nz: DONE.store(true, SeqCst)",
    );
    let project = project.with_toml("[package.metadata.tidytest]\nlints = { order = 'allow' }");
    let ran = races(&project, "").exits(1);
    assert_eq!(proved(&project), ["race [a,b]"], "{ran}");
}

#[test]
fn each_cause_has_its_path_and_the_strictest_of_its_lints() {
    let project = portable::project(
        r#"both: assert!(env::var("NO_COLOR").is_err() || Path::new("samples").exists())
        later: env::var("USER").unwrap(); fs::metadata("target/debug/deps").unwrap()"#,
    );
    let project =
        project.with_toml("[package.metadata.tidytest]\nlints = { unshipped-file = 'allow' }");
    let ran = portable::portable(&project, "--lib").exits(1);
    let mut warnings = portable::warnings(&project);
    warnings.sort();
    let expected = [
        "build-layout target/debug/deps [later]",
        "environment NO_COLOR [both]",
        "environment USER [later]",
    ];
    assert_eq!(warnings, expected, "{ran}");
}

#[test]
fn a_binary_that_is_rebuilt_during_the_search_is_not_checked() {
    let waits = r#"a: if NOW.load(SeqCst) == 1 { fs::write(concat!(env!("TMPDIR"), "/ready"), ""); while !Path::new("go").exists() { sleep(Duration::from_millis(5)) } }
        b: NOW.store(1, SeqCst)"#;
    let project = project(waits);
    let job = Job::start(&mut project.tidytest("--races --lib"), &project.temp().join("ready"));
    let rebuild =
        "for file in target/debug/deps/app-*; do cp $file new; mv new $file; done; touch go";
    project.enter(Command::new("sh")).args(["-c", rebuild]).run_to_end().exits(0);
    job.wait().exits(2).says("rebuilt or removed during the search");
}

#[test]
fn a_search_that_cannot_start_costs_the_ordinary_run_nothing() {
    let project = Project::new(&portable::source(
        r#"leaks: fs::write("stray", ""); fs::write("kept.log", "")"#,
    ))
    .with_toml("readme = 'MISSING.md'");
    portable::portable(&project, "--lib --allow kept.log").exits(2).says("cargo cannot package");
    assert_eq!(project.findings(), ["tree added stray by leaks"]);
    project.tidytest("--undo").run_to_end().exits(0);
    assert_eq!(["stray", "kept.log"].map(|name| project.dir().join(name).exists()), [false, true]);
}

//! `--portable` under a packager's conditions on the process and on the build.

use std::process::Command;

use tidytest_tests::{Project, Run};

use crate::in_namespaces;
use crate::package::workspace;
use crate::portable::{portable, project, shows_again, source, warnings};

const HALVES: &str = "pub fn half(n: u8) -> u8 { debug_assert!(n % 2 == 0); n / 2 }\n";

#[test]
fn the_home_the_umask_the_cpus_and_the_profile_are_named_in_every_report_and_can_be_blessed() {
    let tests = source(
        r#"cpus: assert_eq!(std::thread::available_parallelism().unwrap().to_string(), env::var("CPUS").unwrap())
        history: let file = env::home_dir().unwrap().join(".history"); fs::write(&file, "").unwrap(); fs::remove_file(file).unwrap()
        modes: let dir = env::temp_dir().join("own"); fs::create_dir(&dir).unwrap(); let mode = std::os::unix::fs::MetadataExt::mode(&dir.metadata().unwrap()); fs::remove_dir(dir).unwrap(); assert_ne!(mode & 0o077, 0)
        odd: std::panic::catch_unwind(|| half(3)).unwrap_err()"#,
    );
    let (project, cpus) = (
        project("").file("src/lib.rs", &(tests + HALVES)),
        std::thread::available_parallelism().unwrap(),
    );
    let run = |options: &str| {
        let script = format!(
            "umask 022; cargo tidytest --portable --lib --report-json ../report.json {options}"
        );
        let mut command = project.enter(Command::new("sh"));
        command
            .args(["-c", &script])
            .env("CPUS", cpus.to_string())
            .env("GITHUB_ACTIONS", "true")
            .run_to_end()
    };
    let ran = run("--report-junit ../junit").exits(1);
    let all = [
        "environment cpus [cpus]",
        "home-write ~ [history]",
        "environment umask [modes]",
        "release debug-assertions [odd]",
    ];
    let found = warnings(&project);
    for expected in &all[usize::from(cpus.get() == 1)..] {
        assert!(found.iter().any(|one| one == expected), "{expected}\n{found:?}\n{ran}");
        let lint = expected.split(' ').next().unwrap();
        assert!(project.read("../junit").contains(&format!(r#"type="{lint}""#)), "{lint}");
    }
    let annotations = format!("{}{}", ran.stdout, ran.stderr);
    assert!(
        annotations
            .lines()
            .any(|line| line.starts_with("::error") && line.contains("odd (app) fails")),
        "{ran}"
    );
    run("--bless").exits(0);
    run("").exits(0).omits("stale");
}

#[test]
fn a_test_that_a_release_lacks_is_still_tried_and_a_release_may_keep_its_checks() {
    let test = "#[test] #[should_panic] fn odd() { half(3); }";
    let project =
        project("").file("src/lib.rs", &format!("{HALVES}#[cfg(debug_assertions)] {test}"));
    portable(&project, "--lib").exits(0).omits("left out").says("tried 1 test");
    let project = project.file("src/lib.rs", &format!("{HALVES}{test}"));
    portable(&project, "--lib").exits(1);
    shows_again(&project);
    portable(&project.with_toml("[profile.release]\ndebug-assertions = true"), "--lib").exits(0);
}

#[test]
fn tests_that_do_not_build_with_some_features_only_warn() {
    let library = "#[cfg(feature = \"text\")] pub fn label() {}\n#[cfg(all(feature = \"gpu\", not(feature = \"text\")))] compile_error!(\"needs text\");";
    let project = project("")
        .with_toml("[features]\ndefault = ['text']\ntext = []\nbold = []\ngpu = []")
        .file("src/lib.rs", library);
    for (gate, expected) in [
        ("all()", &["features --no-default-features []"][..]),
        ("any(feature = \"text\", feature = \"bold\")", &["features bold []"]),
        ("feature = \"text\"", &[]),
    ] {
        tidytest_tests::write(
            project.dir().join("tests/label.rs"),
            format!("#[cfg({gate})] #[test] fn labels() {{ app::label() }}"),
        );
        let ran = portable(&project, "--tests").exits(0).says("feature set");
        assert_eq!(warnings(&project), expected, "{ran}");
        shows_again(&project);
        portable(&project, "--tests --deny features").exits(i32::from(!expected.is_empty()));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_test_that_needs_roots_capabilities_is_named() {
    let binds = r#"binds: std::net::TcpListener::bind("0.0.0.0:80").unwrap()"#;
    let asks = r#"asks: unsafe extern "C" { safe fn getuid() -> u32; } if getuid() == 0 { std::net::TcpListener::bind("0.0.0.0:81").unwrap(); }"#;
    let (both, forbid) = (format!("{binds}\n{asks}"), "echo 0 >/proc/sys/user/max_user_namespaces");
    let named = &["privilege root [binds]"][..];
    for (tests, set_up, expected) in
        [(&*both, ":", named), (binds, forbid, named), (&both, forbid, &[])]
    {
        let project = project(tests);
        let ran = in_namespaces(
            &project,
            &format!("{set_up}; cargo tidytest --portable --lib --report-json ../report.json"),
        );
        assert_eq!(warnings(&project), expected, "{ran}");
        assert_eq!(ran.stderr.contains("`privilege` was not checked"), expected.is_empty());
    }
}

#[test]
#[ignore = "needs `script`"]
fn a_test_that_needs_a_terminal_is_named() {
    let project = project(
        r#"draws: assert!(std::io::IsTerminal::is_terminal(&std::io::stdout()))
        fine: assert!(true)
        prompts: fs::File::open("/dev/tty").unwrap()"#,
    );
    let line = "cargo tidytest --portable --lib --report-json ../report.json";
    let ran = project
        .enter(Command::new("script"))
        .args(["-qec", line, "/dev/null"])
        .env("TERM", "xterm")
        .run_to_end()
        .exits(1);
    assert_eq!(warnings(&project), ["terminal terminal [draws,prompts]"], "{ran}");
}

#[test]
fn the_home_of_testenv_mends_a_test_that_needs_one() {
    let test = r#"saves: let file = env::home_dir().unwrap().join(".history"); fs::write(&file, "").unwrap(); fs::remove_file(file).unwrap()"#;
    let project = Project::using(&["testenv"], &(source(test) + "#[cfg(test)] testenv::main!();"));
    let manifest =
        project.read("Cargo.toml").replacen("[package]", "[package]\npublish = false", 1);
    portable(&project.file("Cargo.toml", &manifest), "--lib").exits(0);
}

#[test]
fn a_test_that_passes_in_a_real_release_is_not_reported() {
    let tests = "#[test] #[cfg_attr(debug_assertions, should_panic)] fn odd() { maths::half(3); }";
    let project = workspace(&[
        ("app", "[dependencies]\nmaths = { path = '../maths', version = '0.1' }", tests),
        ("maths", "", HALVES),
    ]);
    portable(&project, "--lib -p app").exits(0).says("tried 1 test");
}

#[test]
fn the_build_has_a_packagers_variables_unless_the_member_ships_its_own() {
    let tests = source(
        "built_by: let _ = env!(\"USER\")\nzone: assert_ne!(env::var(\"TZ\").ok().as_deref(), Some(\"UTC-14\"))",
    );
    let project = workspace(&[("app", "", &tests)]);
    let ran = portable(&project, "--lib").exits(1).says("`USER` not defined");
    assert_eq!(warnings(&project), ["environment TZ [zone]", "environment variables []"], "{ran}");
    let own = "[env]\nUSER = 'builder'\nTZ = { value = 'UTC', force = true }";
    portable(&project.file("app/.cargo/config.toml", own).committed(), "--lib").exits(0);
}

#[test]
fn an_entry_is_for_one_feature_set_and_a_plain_run_keeps_one_that_only_the_search_checks() {
    let tests = source("at_home: assert!(env::home_dir().unwrap().exists())");
    let project = project("")
        .with_toml("[features]\ndefault = ['text']\ntext = []\nbold = []")
        .file("src/lib.rs", &format!("{tests}#[cfg(feature = \"bold\")] use missing;"));
    portable(&project, "--bless").exits(0);
    project.tidytest("--bless").run_to_end().exits(0).says("0 dropped");
    portable(&project, "--deny features").exits(0);
    let project =
        project.file("src/lib.rs", &format!("{tests}#[cfg(not(feature = \"text\"))] use missing;"));
    portable(&project, "--deny features").exits(1);
}

#[test]
fn the_command_of_a_lint_that_only_warns_fails_too() {
    let project = project("at_home: assert!(env::home_dir().unwrap().exists())")
        .with_toml("[package.metadata.tidytest]\nlints = { home-write = 'warn' }");
    for (options, status) in [("--lib", 0), ("--lib --deny home-write", 1)] {
        portable(&project, options).exits(status).says("--deny=home-write");
        shows_again(&project);
    }
}

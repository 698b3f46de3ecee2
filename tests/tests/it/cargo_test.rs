use tidytest_tests::signals::{Job, SIGINT, SIGTERM, is_running};
use tidytest_tests::{Project, Run, names};

use crate::{PRELUDE, suite};

#[test]
fn the_build_and_the_doctests_of_a_clean_project_leave_no_finding() {
    let project = Project::new(&format!("//! ```\n//! assert!(true);\n//! ```\n{}", suite("")))
        .file("build.rs", r#"fn main() { std::fs::write("generated.rs", "").unwrap(); }"#)
        .file("examples/unused.rs", "fn main() {}");
    project
        .tidytest("")
        .run_to_end()
        .exits(0)
        .prints("20 passed")
        .prints("1 passed")
        .omits("Blaming");
    project.tidytest("--target-dir elsewhere").run_to_end().exits(0);
    assert_eq!(
        project.report(),
        serde_json::json!({"version": 1, "tests_passed": true, "findings": []})
    );
    assert_eq!([names(project.temp()), names(project.home())].concat(), [""; 0]);
}

#[test]
fn the_build_has_the_real_home_and_the_tests_do_not() {
    let project = Project::new(&format!(
        r#"{PRELUDE}#[test] fn t() {{ assert_ne!(env::var("HOME").unwrap(), env!("HOME")); assert!(env!("HOME").starts_with(env!("OUTSIDE"))); }}"#
    ));
    project.tidytest("--lib").run_to_end().exits(0).prints("1 passed");
}

#[test]
fn the_tree_is_the_workspace_root_from_any_folder() {
    let project = Project::empty()
        .file("Cargo.toml", "[workspace]\nresolver = \"3\"\nmembers = [\"a\", \"b\"]")
        .file("a/Cargo.toml", &Project::manifest("a"))
        .file(
            "a/src/lib.rs",
            &suite(r#"#[test] fn climbs() { fs::write("../b/stray", "").unwrap() }"#),
        )
        .file("b/Cargo.toml", &Project::manifest("b"))
        .file("b/src/lib.rs", "");
    let ran = project.tidytest("").current_dir(project.dir().join("a/src")).run_to_end().exits(1);
    ran.says("`cargo tidytest --lib -- --exact climbs`");
    assert_eq!(project.findings(), ["tree added b/stray by climbs"]);
}

#[test]
fn failed_tests_keep_their_status() {
    let project =
        Project::new(&suite(r#"#[test] fn fails() { fs::write("stray", "").unwrap(); panic!() }"#));
    project.tidytest("--lib").run_to_end().exits(101);
    assert_eq!(project.report()["tests_passed"], false);
    assert_eq!(project.findings(), ["tree added stray by fails"]);
}

#[test]
fn a_change_to_the_git_identity_is_a_home_finding() {
    let project = Project::new(&format!(
        r#"{PRELUDE}#[test] fn t() {{ Command::new("git").args(["config", "--global", "user.name", "x"]).status().unwrap(); }}"#
    ));
    project.tidytest("--lib").run_to_end().exits(1);
    assert_eq!(project.findings(), ["home modified .gitconfig by t"]);
    assert_eq!(names(project.home()), [""; 0]);
}

#[test]
fn merged_doctests_keep_a_process_each() {
    let doctest = "/// ```\n/// assert!(!app::SEEN.swap(true, std::sync::atomic::Ordering::SeqCst));\n/// ```\n";
    let source = format!(
        "{doctest}///\n{doctest}pub static SEEN: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);"
    );
    Project::new(&source).tidytest("--doc").run_to_end().exits(0).prints("2 passed");
}

#[test]
fn a_run_that_cannot_start_exits_2_and_names_the_cause() {
    Project::empty()
        .tidytest("")
        .run_to_end()
        .exits(2)
        .says("could not find `Cargo.toml`")
        .says("exec --");
    Project::new("fn broken(")
        .tidytest("")
        .run_to_end()
        .exits(2)
        .says("unclosed delimiter")
        .says("could not be built");
    Project::new("").tidytest("--no-such-flag").run_to_end().exits(2).says("--no-such-flag");
    Project::new("").with_toml("[broken").tidytest("").run_to_end().exits(2).says("Cargo.toml:5");
}

#[test]
fn a_run_with_no_test_binary_says_that_it_checked_nothing() {
    Project::new("").tidytest("--no-run").run_to_end().exits(0).says("nothing was checked");
}

#[test]
fn a_nested_cargo_runs_as_it_would_without_us() {
    let project = Project::new(&format!(
        r#"{PRELUDE}
        #[test] fn outer() {{
            for args in [&["run", "--quiet"][..], &["test", "--quiet", "--test", "inner"]] {{
                assert!(Command::new(env!("CARGO")).args(args).env("HOME", "/chosen").status().unwrap().success());
            }}
        }}"#
    ))
    .file("src/main.rs", r#"fn main() { assert_eq!(std::env::var("HOME").unwrap(), "/chosen") }"#)
    .file("tests/inner.rs", r#"#[test] fn inner() { assert_eq!(std::env::var("HOME").unwrap(), "/chosen") }"#);
    project.tidytest("--lib").run_to_end().exits(0);
}

#[test]
fn a_nested_cargo_test_keeps_its_macro_guards() {
    let outer = r#"
        #[cfg(test)] treeguard::main!();
        #[test] fn outer() {
            let output = Command::new(env!("CARGO")).args(["test", "--test", "inner"]).output().unwrap();
            assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("added     inner-leak"));
        }"#;
    let inner = r#"treeguard::main!(); #[test] fn leaks() { std::fs::write(std::env::temp_dir().join("inner-leak"), "").unwrap() }"#;
    let project =
        Project::using(&["treeguard"], &format!("{PRELUDE}{outer}")).file("tests/inner.rs", inner);
    project.cargo("test --lib").run_to_end().exits(0);
    project.tidytest("--lib").run_to_end().exits(0);
}

#[test]
fn a_binary_with_the_macros_is_blamed_like_any_other_and_keeps_its_allowances() {
    let tests = r#"
        #[cfg(test)] treeguard::main!(allow = ["*.log"]);
        #[cfg(test)] testenv::main!();
        #[test] fn leaks() {
            for file in ["stray".into(), "fine.log".into(), env::home_dir().unwrap().join("isolated")] {
                fs::write::<PathBuf, _>(file, "").unwrap();
            }
        }"#;
    let project = Project::using(&["treeguard", "testenv"], &suite(tests));
    project.tidytest("--lib").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added stray by leaks"]);
    project.cargo("test --lib").run_to_end().exits(1).says("modified  stray").omits("fine.log");
}

#[test]
fn an_interrupted_run_ends_its_tests_and_cleans_up() {
    let project = Project::new(&format!(
        r#"{PRELUDE}#[test] fn waits() {{
            fs::write(env::temp_dir().join("busy"), "").unwrap();
            fs::write("../pid", id().to_string()).unwrap();
            fs::write("../ready", "").unwrap();
            sleep(Duration::from_secs(600));
        }}"#
    ));
    for (send, signal) in [(Job::signal_group as fn(&Job, i32), SIGINT), (Job::signal, SIGTERM)] {
        if cfg!(not(target_os = "linux")) && signal == SIGTERM {
            continue;
        }
        let job = Job::start(&mut project.tidytest("--lib"), &project.outside("ready"));
        send(&job, signal);
        job.wait().dies_of(signal).omits("busy");
        assert!(!is_running(project.read("../pid").parse().unwrap()));
        assert_eq!(names(project.temp()), [""; 0]);
        std::fs::remove_file(project.outside("ready")).unwrap();
    }
}

#[test]
#[ignore = "builds the libraries again, optimised"]
fn the_macros_survive_link_time_optimisation() {
    let tests = r#"#[cfg(test)] treeguard::main!(); #[test] fn leaks() { fs::write("stray", "").unwrap() }"#;
    let project = Project::using(&["treeguard"], &format!("{PRELUDE}{tests}"))
        .with_toml("[profile.release]\nlto = true");
    project.cargo("test --lib --release").run_to_end().exits(1).says("added     stray");
}

#[test]
fn a_binarys_allowance_covers_no_other_binarys_leak() {
    let writes = |name| {
        format!(
            "#[test] fn {name}() {{ sleep(Duration::from_millis(100)); fs::write(\"{name}.log\", \"\").unwrap() }}"
        )
    };
    let allowing = format!(
        "{PRELUDE}#[cfg(test)] treeguard::main!(allow = [\"*.log\"]);{}",
        writes("allowed")
    );
    let project = Project::using(&["treeguard"], &allowing)
        .file("tests/other.rs", &format!("{PRELUDE}{}", writes("other")));
    project.tidytest("--tests").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added other.log by other"]);
}

#[test]
fn a_variable_that_the_project_sets_for_its_tests_is_kept() {
    let test =
        r#"#[test] fn t() { assert!(env::var("XDG_CONFIG_HOME").unwrap().ends_with("fixtures")) }"#;
    let config = "[env]\nXDG_CONFIG_HOME = { value = 'fixtures', relative = true, force = true }";
    Project::new(&format!("{PRELUDE}{test}"))
        .file(".cargo/config.toml", config)
        .tidytest("--lib")
        .run_to_end()
        .exits(0);
}

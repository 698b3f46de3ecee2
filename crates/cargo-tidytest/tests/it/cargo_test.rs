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
        .omits("note:")
        .omits("warning:");
    project.tidytest("--target-dir elsewhere").run_to_end().exits(0);
    assert_eq!(
        project.report().0,
        serde_json::json!({"version": 1, "tests_passed": true, "traced": true, "findings": [], "warnings": []})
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
fn the_tree_is_the_workspace_root_from_any_directory() {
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
    assert_eq!(project.report().0["tests_passed"], false);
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
            assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("added  inner-leak"));
        }"#;
    let inner = r#"treeguard::main!(); #[test] fn leaks() { std::fs::write(std::env::temp_dir().join("inner-leak"), "").unwrap() }"#;
    let project =
        Project::using(&["treeguard"], &format!("{PRELUDE}{outer}")).file("tests/inner.rs", inner);
    project.cargo("test --lib").run_to_end().exits(0);
    project.tidytest("--lib").run_to_end().exits(0);
}

#[test]
fn a_binary_with_the_macros_is_named_like_any_other_and_keeps_its_allowlist() {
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
    project.cargo("test --lib --release").run_to_end().exits(1).says("added  stray");
}

#[test]
fn a_binarys_allowlist_covers_no_other_binarys_leak() {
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
    project.tidytest("--tests --no-trace").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree modified other.log"]);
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

#[test]
fn what_the_env_table_sets_is_kept_whatever_was_inherited() {
    let test = r#"#[test] fn t() { assert_eq!(env::var("OPENAI_API_KEY").unwrap(), "dummy") }"#;
    let project = Project::new(&format!("{PRELUDE}{test}"))
        .file(".cargo/config.toml", "[env]\nOPENAI_API_KEY = 'dummy'");
    for inherited in ["dummy", "the user's own"] {
        project
            .tidytest("--lib")
            .env("OPENAI_API_KEY", inherited)
            .run_to_end()
            .exits(0)
            .prints("1 passed");
    }
}

#[test]
fn a_leading_test_is_the_subcommand_and_no_filter() {
    let project = Project::new(r#"#[test] fn leaks() { std::fs::write("stray", "").unwrap() }"#);
    project.tidytest("test --lib").run_to_end().exits(1).says("by leaks");
}

#[test]
fn a_run_in_which_no_binary_met_the_guards_fails() {
    let project = Project::new("#[test] fn t() {}");
    project
        .tidytest("--examples")
        .run_to_end()
        .exits(2)
        .says("no test binary ran under the guards");
    let bypass = format!(
        "#!/bin/sh\n[ $1 = test ] && exec env -u RUSTDOC $(env | sed -n 's/^\\(CARGO_TARGET_.*_RUNNER\\)=.*/-u \\1/p') {0} test --lib\nexec {0} \"$@\"",
        env!("CARGO")
    );
    let project = project.file("../cargo", &bypass);
    project.shell("chmod +x ../cargo");
    project
        .tidytest("")
        .env("CARGO", project.outside("cargo"))
        .run_to_end()
        .exits(2)
        .prints("1 passed")
        .says("nothing was checked");
}

#[test]
fn a_build_script_that_forwards_its_variables_does_not_switch_the_guards_off() {
    let forward = r#"fn main() { println!("cargo:rustc-env=CARGO_CFG_TARGET_ARCH={}", std::env::var("CARGO_CFG_TARGET_ARCH").unwrap()) }"#;
    let project = Project::new(&format!(
        r#"{PRELUDE}#[test] fn t() {{ fs::write(env::home_dir().unwrap().join(".rc"), "").unwrap() }}"#
    ));
    let project = project.file("build.rs", forward);
    project.tidytest("--lib").run_to_end().exits(1);
    assert_eq!(
        (project.findings(), names(project.home())),
        (vec!["home added .rc by t".to_owned()], vec![])
    );
}

#[test]
fn a_build_scripts_own_cargo_run_is_part_of_the_build() {
    let script = r#"fn main() { assert!(std::process::Command::new(env!("CARGO")).args(["run", "-q", "--target-dir=target"]).current_dir("../tool").status().unwrap().success()) }"#;
    let generate = r#"fn main() { std::fs::write(std::env::home_dir().unwrap().join("generated"), "").unwrap() }"#;
    let project = Project::new("#[test] fn t() {}").file("build.rs", script);
    let project = project
        .file("../tool/Cargo.toml", &Project::manifest("tool"))
        .file("../tool/src/main.rs", generate);
    project.tidytest("--lib").run_to_end().exits(0);
    assert_eq!(names(project.home()), ["generated"]);
}

#[test]
fn a_doctest_that_does_not_compile_gives_101_and_a_report() {
    let project = Project::new("//! ```\n//! let x: u8 = \"no\";\n//! ```");
    project.tidytest("--doc").run_to_end().exits(101);
    assert_eq!(project.report().0["tests_passed"], false);
}

#[test]
fn a_run_that_cannot_build_leaves_no_green_report() {
    let project = Project::new("#[test] fn t() {}");
    project.tidytest("--lib").run_to_end().exits(0);
    let project = project.file("src/lib.rs", "broken");
    project.tidytest("--lib").run_to_end().exits(2);
    assert!(!project.outside("report.json").exists());
}

#[test]
fn a_member_beside_the_root_is_checked() {
    let project = Project::empty()
        .file("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['../m']")
        .file("../m/Cargo.toml", &(Project::manifest("m") + "workspace = '../my app'"))
        .file("../m/src/lib.rs", r#"#[test] fn leaks() { std::fs::write("stray", "").unwrap() }"#);
    project.tidytest("--lib --workspace").run_to_end().exits(1);
    assert_eq!(project.report().origins(), ["../m/stray: m leaks ../m/src/lib.rs:1 -"]);
    project
        .tidytest("--lib --workspace --no-trace")
        .run_to_end()
        .exits(1)
        .says("modified  ../m/stray");
}

#[test]
#[ignore = "needs Rust 1.85, whose bin directory is in OLD_RUST"]
fn doctests_are_guarded_under_a_cargo_that_gives_them_no_runner() {
    let old = std::env::var("OLD_RUST").unwrap();
    let project = Project::new(
        "//! ```\n//! std::fs::write(std::env::var(\"HOME\").unwrap() + \"/.rc\", \"\").unwrap();\n//! ```",
    );
    let tools = [("CARGO", "cargo"), ("RUSTC", "rustc"), ("RUSTDOC", "rustdoc")]
        .map(|(name, tool)| (name, format!("{old}/{tool}")));
    project.tidytest("--doc").envs(tools).run_to_end().exits(1);
    assert_eq!(project.findings(), ["home added .rc by src/lib.rs - (line 1)"]);
    assert_eq!(names(project.home()), [""; 0]);
}

#[test]
#[ignore = "needs sccache, and trybuild from the registry"]
fn a_suite_that_runs_cargo_trybuild_git_and_sccache_is_silent() {
    let tests = r#"
        fn run(line: &str, dir: &Path) { assert!(Command::new("sh").args(["-ec", line]).current_dir(dir).status().unwrap().success()) }
        #[test] fn compiles() { trybuild::TestCases::new().compile_fail("tests/ui/*.rs") }
        #[test] fn reads_the_repository() { run("git status -s; git diff; git describe --always --dirty; git log -1", ".".as_ref()) }
        #[test] fn builds_and_commits() {
            let dir = env::temp_dir().join("new");
            run("cargo new -q --lib new; cd new; RUSTC_WRAPPER=sccache cargo test -q --lib; git add -A; git commit -qm first", &env::temp_dir());
            fs::remove_dir_all(dir).unwrap();
        }"#;
    let project = Project::new("")
        .with_toml("[dev-dependencies]\ntrybuild = '1'\n[package.metadata.tidytest]\nallow = [{ glob = 'process:sccache', reason = 'a server' }]")
        .file("tests/it.rs", &format!("{PRELUDE}{tests}"))
        .file("tests/ui/bad.rs", "compile_error!(\"no\");\nfn main() {}\n")
        .file("tests/ui/bad.stderr", "error: no\n --> tests/ui/bad.rs:1:1\n  |\n1 | compile_error!(\"no\");\n  | ^^^^^^^^^^^^^^^^^^^^\n")
        .committed();
    let server = [
        ("SCCACHE_DIR", project.outside("cache")),
        ("SCCACHE_SERVER_UDS", project.outside("socket")),
    ];
    let ran =
        project.tidytest("-q").envs(server.clone()).env("CARGO_NET_OFFLINE", "false").run_to_end();
    let later = "echo 'fn f() {}' >../a.rs; sccache rustc --crate-name a --crate-type lib --emit=link,dep-info --out-dir .. ../a.rs; sccache --stop-server";
    let later = project
        .enter(std::process::Command::new("sh"))
        .args(["-ec", later])
        .envs(server)
        .run_to_end();
    ran.exits(0).prints("3 passed").omits("note:").omits("warning:");
    later.exits(0);
}

#[test]
fn a_test_that_empties_the_home_does_not_stop_the_next_binary() {
    let project = Project::new(
        "#[test] fn wipes() { std::fs::remove_dir_all(std::env::home_dir().unwrap()).unwrap() }",
    );
    let project = project.file("tests/next.rs", r#"#[test] fn blocked() { assert!(!std::process::Command::new("claude").status().unwrap().success()) }"#);
    let ran = project
        .tidytest("--tests")
        .run_to_end()
        .exits(1)
        .says("deleted   .gitconfig\n            by wipes");
    assert_eq!(ran.stdout.matches("1 passed").count(), 2);
}

#[test]
fn a_nested_build_may_write_beside_the_projects_own_build_directory() {
    let test = r#"#[test] fn builds() { assert!(Command::new(env!("CARGO")).args(["check", "--manifest-path=target/inner/Cargo.toml"]).status().unwrap().success()) }"#;
    let project = Project::new(&format!("{PRELUDE}{test}")).file("target/inner/src/lib.rs", "");
    let project =
        project.file("target/inner/Cargo.toml", &(Project::manifest("inner") + "[workspace]"));
    let template = project.home().join("builds/{workspace-path-hash}");
    project
        .tidytest("--lib")
        .env("CARGO_BUILD_BUILD_DIR", template)
        .run_to_end()
        .exits(0)
        .prints("1 passed");
}

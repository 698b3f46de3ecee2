use tidytest_tests::{Project, Run};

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
    let ran = project.tidytest("").run_to_end().exits(1);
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
    for (said, leak) in pasted.iter().zip(["by-bin", "seed", "work", ".apprc", "sleep 600"]) {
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
fn a_test_that_writes_only_when_the_file_is_missing_is_named_and_can_be_rerun() {
    let project = Project::new(&suite(
        r#"#[test] fn once() { if fs::create_dir("cache").is_ok() { fs::write("cache/entry", "").unwrap() } }"#,
    ));
    let ran = project.tidytest("--lib").run_to_end().exits(1).says("--without=cache --lib");
    assert_eq!(project.findings(), ["tree added cache/entry by once"]);
    assert!(paste_reruns(&project, &ran)[0].contains("added     cache/entry"));
    assert!(project.dir().join("cache/entry").exists());
}

#[test]
fn a_test_that_deletes_a_file_is_named() {
    let project =
        Project::new(&suite(r#"#[test] fn removes() { fs::remove_file("data/seed").unwrap() }"#))
            .file("data/seed", "");
    let ran = project.tidytest("--lib").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree deleted data/seed by removes"]);
    assert!(paste_reruns(&project, &ran)[0].contains("deleted   data/seed"));
    assert!(!project.dir().join("data/seed").exists());
}

#[test]
fn a_test_that_rewrites_only_what_differs_is_named_through_git() {
    let test = r#"#[test] fn updates() { if fs::read("seed").unwrap() == b"old" { fs::write("seed", "new").unwrap() } }"#;
    let project = Project::new(&suite(test)).file("seed", "old");
    project
        .enter(std::process::Command::new("sh"))
        .args(["-c", "git init -q && git add seed"])
        .run_to_end()
        .exits(0);
    let ran = project.tidytest("--lib").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree modified seed by updates"]);
    assert!(paste_reruns(&project, &ran)[0].contains("modified  seed"));
    assert_eq!(project.read("seed"), "new");
}

#[test]
fn a_test_with_a_compiled_in_path_is_named() {
    let test = r#"#[test] fn compiled() { fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/a"), "").unwrap() }
        #[test] fn looked_up() { fs::write(env::var("CARGO_MANIFEST_DIR").unwrap() + "/b", "").unwrap() }"#;
    let project = Project::new(&suite(test));
    project.tidytest("--lib").run_to_end().exits(1).says("has the tree's path compiled in");
    assert_eq!(project.findings(), ["tree added a by compiled", "tree added b by looked_up"]);
}

#[test]
fn a_leak_that_needs_two_tests_or_luck_fails_the_run_and_names_nobody() {
    let project = Project::new(&suite(
        r#"static ARMED: std::sync::OnceLock<()> = std::sync::OnceLock::new();
        #[test] fn a_arms() { ARMED.set(()); }
        #[test] fn a_fires() { if ARMED.get().is_some() { fs::write("pair", "").unwrap() } }
        #[test] fn lucky() { if fs::create_dir(env::var("OUTSIDE").unwrap() + "/once").is_ok() { fs::write("luck", "").unwrap() } }"#,
    ));
    project
        .tidytest("--lib -- --test-threads=1")
        .run_to_end()
        .exits(1)
        .says("no test reproduced luck, pair alone")
        .says("your own edit");
    assert_eq!(project.findings(), ["tree added luck", "tree added pair"]);
}

#[test]
fn a_test_that_fails_only_when_alone_is_not_named() {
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

/// A harness whose names need quoting, which takes one name only, and which leaks in set-up.
const HARNESS: &str = r#"
    const NAMES: [&str; 5] = ["a", "b", "it's \"two\" $words", "c", "d"];
    fn main() {
        let args: Vec<_> = env::args().skip(1).filter(|arg| arg != "--exact").collect();
        if args == ["--list"] { return NAMES.iter().for_each(|name| println!("{name}: test")); }
        assert!(args.len() <= 1);
        fs::write("set-up", "").unwrap();
        if args.iter().all(|arg| arg == NAMES[2]) { fs::write("stray", "").unwrap() }
    }"#;

#[test]
fn other_harnesses_are_blamed_as_far_as_they_allow() {
    let project = Project::new("")
        .with_toml(
            "[[test]]\nname = 'listed'\nharness = false\n[[test]]\nname = 'plain'\nharness = false",
        )
        .file("tests/listed.rs", &format!("{PRELUDE}{HARNESS}"))
        .file("tests/plain.rs", r#"fn main() { std::fs::write("whole", "").unwrap() }"#);
    let ran = project.tidytest("--tests").run_to_end().exits(1);
    let ran = ran.says("set-up is left by the binary `listed` even when it runs no test");
    let expected = [
        "tree added set-up",
        r#"tree added stray by it's "two" $words"#,
        "tree added whole by plain",
    ];
    assert_eq!(project.findings(), expected);
    let pasted = paste_reruns(&project, &ran);
    assert!(
        pasted[0].contains("modified  stray") && pasted[1].contains("modified  whole"),
        "{pasted:?}"
    );
}

#[test]
fn a_rerun_that_hangs_ends_with_the_budget() {
    let project = Project::new(&format!(
        r#"{PRELUDE}#[test] fn hangs() {{
            fs::write("stray", "").unwrap();
            if fs::create_dir(env::var("OUTSIDE").unwrap() + "/once").is_err() {{ sleep(Duration::from_secs(3600)) }}
        }}"#
    ));
    project
        .tidytest("--lib --blame-budget 1")
        .run_to_end()
        .exits(1)
        .says("ran out, which left stray unnamed");
    assert_eq!(tidytest_tests::names(project.temp()), [""; 0]);
}

#[test]
fn a_failed_neighbour_does_not_make_a_test_that_fails_in_the_copy_guilty() {
    let project = Project::new(&suite(
        r#"#[test] fn a_clean() { fs::write("work", "").unwrap(); fs::read("../beside").unwrap(); fs::remove_file("work").unwrap() }
        #[test] fn b_fails() { fs::write("work", "").unwrap(); panic!() }"#,
    ))
    .file("../beside", "");
    project
        .tidytest("--lib -- --test-threads=1")
        .run_to_end()
        .exits(101)
        .says("prove nothing: a_clean, b_fails");
    assert_eq!(project.findings(), ["tree added work"]);
}

#[test]
fn a_name_with_a_clock_or_a_threads_id_is_matched() {
    let project = Project::new(&suite(
        r#"#[test] fn dated() { fs::write(format!("backup_{}.bak", UNIX_EPOCH.elapsed().unwrap().as_secs()), "").unwrap() }
        #[test] fn slow() { sleep(Duration::from_millis(1100)) }
        #[test] fn threaded() { fs::write(format!("t-{:?}", std::thread::current().id()), "").unwrap() }"#,
    ));
    project.tidytest("--lib").run_to_end().exits(1).says("by dated\n").says("by threaded\n");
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
    let ran = project.tidytest("--workspace").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added a/log by a/src/lib.rs - (line 1), unit"]);
    assert_eq!(paste_reruns(&project, &ran).len(), 2);
}

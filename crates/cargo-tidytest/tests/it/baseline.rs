//! `--bless`, and the runs after it.

use tidytest_tests::{Project, Run};

use crate::PRELUDE;

const FILE: &str = "tidytest-baseline.toml";
const TESTS: &str = r#"
/// ```
/// std::fs::write("by-doctest", "").unwrap();
/// ```
pub fn f() {}
fn is_on(name: &str) -> bool { env::var_os(name).is_some() }
#[test] fn random() { if !is_on("FIXED") { fs::write(format!("out-{}", id()), "").unwrap() } if is_on("WORSE") { fs::write(env::temp_dir().join("a"), "").unwrap() } }
#[test] fn spawns() { let child = Command::new("sleep").arg("600").spawn().unwrap(); fs::write("../pid", child.id().to_string()).unwrap() }
#[test] fn scratches() { fs::create_dir("work").unwrap(); fs::remove_dir("work").unwrap() }
#[test] fn other() { if is_on("NEW") { fs::write(format!("out-0{}", id()), "").unwrap() } assert!(!is_on("FAIL")) }
"#;
const ENTRIES: &str = r#"version = 3
entries = [
    { binary = "app", test = "random", place = "tree", path = "out-*", change = "added" },
    { binary = "app", test = "scratches", lint = "tree-write" },
    { binary = "app", test = "spawns", place = "process" },
    { binary = "app::doc/app", test = "src/lib.rs - f", place = "tree", path = "by-doctest", change = "added" },
]
"#;

fn blessed() -> Project {
    let project = Project::new(&format!("{PRELUDE}{TESTS}"));
    project
        .tidytest("--bless")
        .run_to_end()
        .exits(0)
        .says("wrote tidytest-baseline.toml with 4 entries");
    project
}

#[test]
fn a_blessed_suite_passes_though_names_and_lines_change_and_its_process_is_still_killed() {
    let project = blessed();
    assert!(project.read(FILE).ends_with(ENTRIES), "{}", project.read(FILE));
    let project = project.file("src/lib.rs", &format!("{PRELUDE}\n\n{TESTS}"));
    let ran = project.tidytest("-q --deny warnings").run_to_end().exits(0);
    assert_eq!(
        ran.stderr,
        "note: tidytest-baseline.toml has 4 entries left, and let through 3 findings and 1 warning\n"
    );
    assert!(!tidytest_tests::signals::is_running(project.read("../pid").parse().unwrap()));
    let report = project.report();
    assert_eq!(
        (report.findings().len(), report.0["baselined"]["findings"].as_array().unwrap().len()),
        (0, 3)
    );
    project.tidytest("--bless").run_to_end().exits(0);
    assert!(project.read(FILE).ends_with(ENTRIES));
}

#[test]
fn a_fixed_test_is_stale_and_only_what_was_checked_is_dropped() {
    let project = blessed();
    let fixed = |args| {
        let mut command = project.tidytest(args);
        command.env("FIXED", "1");
        command
    };
    fixed("--lib")
        .run_to_end()
        .exits(0)
        .says("stale in tidytest-baseline.toml, since their leaks did not happen: app random out-* (tree);");
    fixed("--lib --bless other").run_to_end().exits(0);
    fixed("--lib --bless").env("FAIL", "1").run_to_end().exits(101);
    fixed("--lib --bless --no-trace").run_to_end().exits(0);
    assert!(project.read(FILE).ends_with(ENTRIES));
    fixed("--lib --bless").run_to_end().exits(0).says("0 added, 1 dropped");
    assert!(!project.read(FILE).contains("random"));
}

#[test]
fn untraced_it_works_by_binary() {
    let project = blessed();
    project.tidytest("--no-trace").run_to_end().exits(0);
    let project =
        project.file("tests/io.rs", r#"#[test] fn new() { std::fs::write("stray", "").unwrap() }"#);
    project.tidytest("--tests --no-trace").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added stray"]);
    project.tidytest("--tests --no-trace --bless").run_to_end().exits(0);
    assert!(project.read(FILE).contains(
        r#"{ binary = "app::io", test = "*", place = "tree", path = "stray", change = "added" }"#
    ));
    project.tidytest("--tests").run_to_end().exits(0);
}

#[test]
fn a_file_as_an_editor_saves_it_is_read_and_a_malformed_one_is_refused_with_its_line() {
    let project =
        Project::new("").file(FILE, "\u{feff}version = 1\r\n[[entries]]\r\nplace = 'tree'\r\n");
    project.exec("", "touch stray").run_to_end().exits(0);
    for (text, cause) in [
        ("version = 4\nleaks = []", "reads versions up to 3, not 4"),
        ("version = 3\nentries = [{ place = 'tree', change = 'moved' }]", "unknown change `moved`"),
        ("entries = []", "missing field `version`"),
        ("version = 1\nentries = [\n{ place = 'attic' }]", "line 3"),
        ("version = 1\nentries = [{ test = 'a' }]", "either `place` or `lint`"),
        ("version = 1\n<<<<<<< ours\n", "line 2"),
    ] {
        let project = Project::new("").file(FILE, text);
        project
            .exec("--bless", "touch ran")
            .run_to_end()
            .exits(2)
            .says("bad baseline in")
            .says(cause);
        assert!(project.read(FILE) == text && !project.dir().join("ran").exists());
    }
}

#[test]
fn a_test_that_finds_its_own_stray_from_the_last_run_is_not_stale() {
    let tests = r#"#[test] fn opens() { fs::File::options().append(true).create(true).open("log").unwrap(); }
        #[test] fn creates() { let _ = fs::File::create_new("once"); }"#;
    let project = Project::new(&format!("{PRELUDE}{tests}"));
    project.tidytest("--lib --bless").run_to_end().exits(0).says("2 added");
    project.tidytest("--lib --bless").run_to_end().exits(0).says("0 dropped");
}

#[test]
fn a_file_of_version_1_accepts_what_it_did_and_no_more() {
    let first = ENTRIES
        .replace("version = 3", "version = 1")
        .replace(r#", change = "added""#, "")
        .replace(r#", path = "out-*""#, "")
        .replace(r#", path = "by-doctest""#, "");
    let project = Project::new(&format!("{PRELUDE}{TESTS}")).file(FILE, &first);
    project.tidytest("--deny warnings").run_to_end().exits(0).omits("stale");
    project
        .tidytest("--lib")
        .env("NEW", "1")
        .env("WORSE", "1")
        .run_to_end()
        .exits(1)
        .says("by other");
    assert_eq!(project.findings().len(), 2);
    assert_eq!(project.read(FILE), first);
}

#[test]
fn shared_set_up_is_one_entry_whichever_test_gets_there_first() {
    let tests = r#"fn scratch() -> PathBuf { let dir = env::temp_dir().join(format!("Q{}", UNIX_EPOCH.elapsed().unwrap().as_nanos())); fs::create_dir(&dir).unwrap(); dir }
        static DIR: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| scratch());
        fn init() { static DONE: std::sync::Once = std::sync::Once::new(); DONE.call_once(|| fs::write(env::temp_dir().join("ready"), "").unwrap()) }
        #[test] fn first() { init(); DIR.exists(); }
        #[test] fn second() { init(); DIR.exists(); }
        #[test] #[ignore] fn own() { scratch(); }"#;
    let project = Project::new(&format!("{PRELUDE}{tests}"));
    project
        .tidytest("--lib --bless -- --test-threads=1")
        .run_to_end()
        .exits(0)
        .says("with 2 entries");
    for args in ["second", "--release second", "-- --test-threads=2"] {
        project.tidytest(&format!("--lib {args}")).run_to_end().exits(0).omits("stale");
    }
    project.tidytest("--lib -- --ignored").run_to_end().exits(1).says("by own");
}

#[test]
fn a_leak_that_a_later_binary_replaces_is_blessed_too() {
    let test = r#"#[test] fn t() { let dir = env::temp_dir().join(format!("work-{}", 1)); let _ = fs::remove_dir_all(&dir); fs::create_dir(dir).unwrap() }"#;
    let test = format!("{PRELUDE}{test}");
    let project = Project::new("").file("tests/one.rs", &test).file("tests/two.rs", &test);
    project.tidytest("--bless --tests").run_to_end().exits(0);
    project.tidytest("--test one").run_to_end().exits(0).omits("stale");
}

#[test]
fn an_entry_for_a_modification_accepts_no_link_in_place_of_the_file() {
    let project = Project::empty().file("data", "old").file("other", "").committed();
    project.exec("--bless", "echo new >data").run_to_end().exits(0);
    project.exec("", "echo newer >data").run_to_end().exits(0);
    project.exec("", "ln -sf other data").run_to_end().exits(1);
}

#[test]
fn a_wide_entry_of_version_2_accepts_its_leak_on_every_run_and_no_harm_to_the_users_files() {
    let old = "version = 2\nentries = [{ place = 'tree' }]";
    let leak = "for name in n s e w; do date +%N >$name.csv; done";
    let project =
        Project::empty().file(FILE, old).file("README.md", "").committed().file(".env", "mine");
    for options in ["", "", "--no-trace"] {
        project.exec(options, leak).run_to_end().exits(0);
        project.shell(leak);
    }
    for harm in ["echo >README.md", "rm README.md", "echo >.env", "rm .env"] {
        project.exec("", &format!("{leak}; {harm}")).run_to_end().exits(1);
        assert_eq!(project.findings().len(), 1, "{harm}");
        project.tidytest("--undo").run_to_end().exits(0);
    }
}

//! The reports for CI. Names stay text in all of them.

use quick_junit::{Report, TestCaseStatus};
use tidytest_tests::{Project, Run};

use crate::PRELUDE;

const TESTS: &str = r###"#[test] fn leaks() { fs::write("a|<b>&%\n::error::##[x]`*", "").unwrap() }
#[test] fn scratches() { fs::create_dir("work").unwrap(); fs::remove_dir("work").unwrap() }"###;

#[test]
fn under_github_each_finding_and_warning_is_an_annotation_and_a_row_of_the_summary() {
    let project = Project::new(&format!("{PRELUDE}{TESTS}")).file("../summary", "earlier\n");
    let mut command = project.tidytest("--lib -q");
    command
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_WORKSPACE", project.outside(""))
        .env("GITHUB_STEP_SUMMARY", project.outside("summary"));
    let ran = command.run_to_end().exits(1).omits("##[");
    let commands: Vec<_> = ran
        .stdout
        .lines()
        .chain(ran.stderr.lines())
        .filter(|line| line.trim_start().starts_with("::"))
        .collect();
    let expected = [
        r"::error file=my app/src/lib.rs,line=3,title=tidytest tree::added a|<b>&%25\n::error::##\[x]`* (tree)%0Aby leaks (app), at src/lib.rs:3",
        "::warning file=my app/src/lib.rs,line=4,title=tidytest tree-write::tests write in the source tree, and will fail where it is read-only: work%0Aby scratches (app), at src/lib.rs:4",
    ];
    assert_eq!(commands, expected);
    let summary = project.read("../summary");
    let rows: Vec<_> = summary.lines().filter(|line| line.starts_with('|')).collect();
    assert!(summary.starts_with("earlier\n") && !summary.contains("<b>"), "{summary}");
    assert!(rows.len() == 4 && rows.iter().all(|row| row.matches('|').count() == 5), "{summary}");
}

#[test]
fn the_junit_report_fails_for_a_finding_and_not_for_a_warning() {
    let project = Project::new(&format!("{PRELUDE}{TESTS}"));
    let cases = |args: &str, code| {
        project
            .tidytest(&format!("--lib --report-junit ../junit.xml {args}"))
            .run_to_end()
            .exits(code);
        let mut report = Report::deserialize_from_str(&project.read("../junit.xml")).unwrap();
        let cases = report.test_suites.remove(0).test_cases.into_iter();
        cases
            .map(|case| {
                (case.name.into_string(), matches!(case.status, TestCaseStatus::Success { .. }))
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(
        cases("", 1),
        [(r"added a|<b>&%\n::error::##[x]`*".to_owned(), false), ("work".to_owned(), true)]
    );
    assert_eq!(cases("nothing", 0), [("the tests left nothing".to_owned(), true)]);
}

#[test]
fn verbose_lists_every_finding_with_its_stack() {
    let project = Project::new(
        r#"#[test] fn floods() { std::fs::create_dir("out").unwrap(); for n in 0..40 { std::fs::write(format!("out/{n}"), "").unwrap() } }"#,
    );
    let ran = project
        .tidytest("--lib --verbose")
        .run_to_end()
        .exits(1)
        .says("  added  out/39\n")
        .says("std::fs::write");
    assert_eq!(ran.stderr.matches("app::floods at src/lib.rs:1").count(), 40);
}

#[test]
fn the_junit_report_has_no_character_that_xml_forbids() {
    let project = Project::empty();
    let script = "touch 'a\u{fffe}' 'b\u{ffff}' 'c\u{1b}'";
    project.exec("--report-junit ../junit.xml", script).run_to_end().exits(1);
    let xml = project.read("../junit.xml");
    assert!(!xml.contains(['\u{fffe}', '\u{ffff}', '\u{1b}']), "{xml}");
    assert_eq!(Report::deserialize_from_str(&xml).unwrap().test_suites[0].test_cases.len(), 3);
}

/// The error annotations of a run in a job whose workspace is the directory above the project.
fn annotations(project: &Project, dir: &str) -> Vec<String> {
    let mut command = project.tidytest("--lib -q");
    command.current_dir(project.dir().join(dir));
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", project.outside(""));
    let ran = command.run_to_end().exits(1);
    let lines = ran.stdout.lines().chain(ran.stderr.lines());
    lines.filter(|line| line.starts_with("::error ")).map(str::to_owned).collect()
}

#[test]
fn every_finding_gets_an_annotation_before_any_gets_a_second() {
    let writes =
        |(n, name)| format!("#[test] fn t{n}() {{ fs::write({name:?}, \"\").unwrap() }}\n");
    let tests: String = ["a"; 12].into_iter().chain(["b", "c"]).enumerate().map(writes).collect();
    let commands = annotations(&Project::new(&format!("{PRELUDE}{tests}")), "");
    let subjects = commands.iter().map(|line| &line.split_once("::added ").unwrap().1[..1]);
    assert_eq!(subjects.take(5).collect::<String>(), "abcaa");
}

#[test]
fn an_annotations_path_starts_at_the_repositorys_root() {
    let project = Project::empty()
        .file("rust/Cargo.toml", &Project::manifest("app"))
        .file("rust/src/lib.rs", r#"#[test] fn leaks() { std::fs::write("a", "").unwrap() }"#)
        .committed();
    let commands = annotations(&project, "rust");
    assert!(commands[0].starts_with("::error file=rust/src/lib.rs,line=1,"), "{commands:?}");
}

#[test]
fn no_report_has_a_secret_from_a_command_line_or_a_path() {
    let tests = r#"#[test] fn leaks() {
        let token = env::var("MYAPP_TOKEN").unwrap();
        let words = ["sh", &token, "DECOY2", "Authorization: Basic DECOY3", "https://a:DECOY4@host/"];
        let variables = [("OWN_KEY", "DECOY2")];
        let start = |script| Command::new("sh").envs(variables).args(["-c", script]).args(words).spawn().unwrap();
        start(": >out; :").wait().unwrap();
        start("sleep 600; :");
        fs::write(format!("{token}.log"), "").unwrap();
    }"#;
    for (options, findings) in [("", 4), ("--no-trace", 4), ("--bless", 0)] {
        let project = Project::new(&format!("{PRELUDE}{tests}"));
        let mut command =
            project.tidytest(&format!("--lib --verbose --report-junit ../junit {options}"));
        command.env("MYAPP_TOKEN", "DECOY_of_the_user").env("GITHUB_ACTIONS", "true");
        let ran = command.env("GITHUB_STEP_SUMMARY", project.outside("summary")).run_to_end();
        ran.says("sh *** *** Authorization: Basic *** https://***@host/").omits("DECOY");
        assert_eq!(project.findings().len(), findings, "{options}");
        project.shell(
            "! grep -s DECOY ../junit ../summary ../report.json tidytest-baseline.toml | grep .",
        );
    }
}

#[test]
fn no_report_has_a_secret_that_its_format_must_escape() {
    let tests = r#"#[test] fn leaks() {
        let dir = format!("out/{}", env::var("MYAPP_PASSWORD").unwrap());
        fs::create_dir_all(&dir).unwrap();
        (0..30).for_each(|n| fs::write(format!("{dir}/{n}.log"), "").unwrap());
    }"#;
    for (options, status) in [("", 1), ("--verbose", 1), ("--bless", 0)] {
        let project = Project::new(&format!("{PRELUDE}{tests}")).file("out/mine", "").committed();
        let mut command = project.tidytest(&format!("--lib --report-junit ../junit {options}"));
        command.env("MYAPP_PASSWORD", r#"a&<'"\[*!DECOY_b"#).env("GITHUB_ACTIONS", "true");
        let ran = command.env("GITHUB_STEP_SUMMARY", project.outside("summary")).run_to_end();
        ran.exits(status).omits("DECOY");
        assert_eq!(project.findings().is_empty(), status == 0, "{options}");
        project.shell(
            "! grep -s DECOY ../junit ../summary ../report.json tidytest-baseline.toml | grep .",
        );
    }
}

#[test]
fn no_report_has_a_childs_own_secret_from_a_path() {
    let tests = r#"#[test] fn leaks() {
        let token = fs::read_to_string("../token").unwrap();
        Command::new("sh").env("OWN_TOKEN", token).args(["-c", ": >cache-$OWN_TOKEN"]).status().unwrap();
    }"#;
    let project = Project::new(&format!("{PRELUDE}{tests}")).file("../token", "DECOY_of_a_child");
    project.tidytest("--lib").run_to_end().exits(1).says("cache-***").omits("DECOY");
    project.shell("! grep DECOY ../report.json");
}

#[test]
fn the_source_line_is_the_tests_own_where_a_library_starts_every_process() {
    let source = r#"fn run(line: &str) { Command::new("sh").args(["-c", line]).status().unwrap(); }
        #[test] fn leaks() { run("touch out") }"#;
    let ran = Project::new(&format!("{PRELUDE}{source}")).tidytest("--lib").run_to_end().exits(1);
    ran.says("at src/lib.rs:3, from src/lib.rs:4").says(r#"run("touch out")"#).omits("fn run");
}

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

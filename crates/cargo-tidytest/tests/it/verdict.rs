//! Which changes are the tests', and which are the user's own.

use std::io::Write;
use std::os::unix::net::UnixListener;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tidytest_tests::signals::Job;
use tidytest_tests::{Project, Ran, Run, write};

use crate::operations;

const WAITS: &str = "touch ../ready; until [ -e ../go ]; do sleep 0.01; done";

/// Runs `script`, and saves a file in the tree while it waits.
fn with_editor(project: &Project, options: &str, script: &str) -> Ran {
    let job = Job::start(
        &mut project.exec(options, &format!("{script}; {WAITS}")),
        &project.outside("ready"),
    );
    write(project.dir().join("src/lib.rs"), "// saved");
    write(project.outside("go"), "");
    job.wait()
}

#[test]
fn an_editors_save_is_a_note_and_hides_no_leak() {
    with_editor(&Project::new(""), "", "true")
        .exits(0)
        .says("note: changed during the run, but not by the tests: src/lib.rs");
    let project = Project::new("");
    with_editor(&project, "", "touch stray").exits(1);
    assert_eq!(project.findings(), ["tree added stray"]);
}

#[test]
fn a_change_stays_a_finding_if_a_test_talked_to_a_program_outside_the_run() {
    let test = r#"#[test] fn asks() { std::io::read_to_string(std::os::unix::net::UnixStream::connect("../daemon").unwrap()).unwrap(); }"#;
    let project = Project::new(test);
    let listener = UnixListener::bind(project.outside("daemon")).unwrap();
    let made = project.dir().join("by-daemon");
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        write(made, "");
        client.write_all(b"done").unwrap();
    });
    project.tidytest("--lib").run_to_end().exits(1).says("a test talked to another program");
    assert_eq!(project.findings(), ["tree added by-daemon"]);
}

#[test]
fn a_socket_that_the_tests_opened_themselves_is_no_such_way() {
    let test = r#"#[test] fn t() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    }"#;
    with_editor(&Project::new("").file("tests/it.rs", test), "", "cargo test -q --test it")
        .exits(0);
}

#[test]
fn the_users_own_log_is_not_even_mentioned() {
    let project = Project::new("");
    for options in ["", "--no-trace"] {
        let run = format!("cargo tidytest {options} exec -- sh -c 'sleep 0.1; echo hi; sleep 0.1'");
        project.shell(&format!("{run} 2>&1 | cat | tee piped.log; {run} >direct.log 2>&1"));
        assert_eq!([project.read("piped.log"), project.read("direct.log")], ["hi\n"; 2]);
    }
}

#[test]
fn a_file_that_another_program_holds_open_is_still_a_finding() {
    let project = Project::new("");
    let _held = std::fs::File::create(project.dir().join("dev.db")).unwrap();
    for options in ["", "--no-trace"] {
        project.exec(options, "echo junk >dev.db").run_to_end().exits(1).says("modified  dev.db");
    }
}

#[test]
fn a_short_lived_hard_link_and_a_move_there_and_back_are_clean() {
    let project = Project::new("").file("fixture", "old");
    project
        .exec("", "ln fixture $TMPDIR/f; rm $TMPDIR/f; mv fixture $TMPDIR; mv $TMPDIR/fixture .")
        .run_to_end()
        .exits(0);
}

#[test]
fn a_write_through_a_hard_link_or_with_the_old_time_put_back_is_a_finding() {
    let project = Project::new("").file("a", "old").file("b", "old").file("c", "old");
    project.shell("ln c ../c");
    let script = "ln a $TMPDIR/a; echo new >$TMPDIR/a; rm $TMPDIR/a; ln b ../b; touch -r b ../time; printf new >b; touch -r ../time b; echo new >../c";
    project.exec("", script).run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree modified a", "tree modified b", "tree modified c"]);
}

#[test]
fn a_rewrite_with_the_same_bytes_is_reported_as_such() {
    let project = Project::new("").file("seed", "same");
    project
        .exec("", "printf same >seed")
        .run_to_end()
        .exits(1)
        .says("modified  seed (rewritten with the same bytes)");
    assert_eq!(project.report().0["findings"][0]["same_bytes"], true);
}

#[test]
fn a_snapshot_request_by_any_route_excuses_snapshots_and_no_stray() {
    let project =
        Project::new(r#"#[test] fn t() { std::fs::write("expected.txt", "new").unwrap() }"#)
            .file("expected.txt", "old");
    project
        .exec("", "UPDATE_EXPECT=1 sh -c 'echo a >expected.txt; touch stray.db'")
        .run_to_end()
        .exits(1)
        .says("on request: modified expected.txt");
    assert_eq!(project.findings(), ["tree added stray.db"]);
    project
        .tidytest("--lib --config env.UPDATE_EXPECT='1'")
        .run_to_end()
        .exits(0)
        .says("on request: modified expected.txt");
    assert_eq!(project.report().0["updated_snapshots"][0]["tests"][0], "t");
}

#[test]
fn a_file_that_a_snapshot_library_adds_is_excused() {
    let project = Project::new(r#"#[test] fn t() { expect_test::update("new.txt") }"#)
        .with_toml("[dev-dependencies]\nexpect-test.path = '../library'")
        .file("../library/Cargo.toml", &Project::manifest("expect-test"))
        .file(
            "../library/src/lib.rs",
            r#"pub fn update(path: &str) { std::fs::write(path, "").unwrap() }"#,
        );
    project.tidytest("--lib").run_to_end().exits(0).says("on request: added new.txt");
}

#[test]
fn a_write_through_a_file_that_another_test_opened_is_not_taken_for_the_users() {
    let tests = r#"static LOG: std::sync::LazyLock<fs::File> = std::sync::LazyLock::new(|| fs::File::options().append(true).open("log").unwrap());
        #[test] fn a_opens() { LOG.metadata().unwrap(); }
        #[test] fn b_writes() { LOG.lock().unwrap(); std::io::Write::write_all(&mut &*LOG, b"new").unwrap(); }"#;
    let project = Project::new(&crate::suite(tests)).file("log", "old");
    project.tidytest("--lib -- --test-threads=1").run_to_end().exits(1).omits("not by the tests");
}

#[test]
fn a_failing_run_may_not_change_a_draft_under_wip() {
    let project = Project::empty().file("wip/chapter.md", "text");
    project.exec("", ": >wip/chapter.md; exit 3").run_to_end().exits(3);
    assert_eq!(project.findings(), ["tree modified wip/chapter.md"]);
}

#[test]
fn a_leak_in_a_closure_that_insta_runs_is_no_snapshot() {
    let insta =
        "pub mod runtime { #[inline(never)] pub fn with_allow_duplicates(f: fn()) { f() } }";
    let project = Project::new(r#"#[test] fn t() { insta::runtime::with_allow_duplicates(|| std::fs::write("stray", "").unwrap()) }"#)
        .with_toml("[dev-dependencies]\ninsta.path = '../insta'")
        .file("../insta/Cargo.toml", &Project::manifest("insta"))
        .file("../insta/src/lib.rs", insta);
    project.tidytest("--lib").run_to_end().exits(1).omits("on request");
}

#[test]
fn a_local_clone_may_renew_the_objects_that_it_links_to() {
    let project = Project::empty().file("a", "text").committed();
    let script =
        "git clone -q . $TMPDIR/c && cd $TMPDIR/c && cp a b && git add b && rm -rf $TMPDIR/c";
    project.exec("", script).run_to_end().exits(0);
}

#[test]
fn swapped_files_with_one_size_and_time_are_findings() {
    let project = Project::empty().file("one", "1").file("two", "2");
    project.shell("touch -r one two");
    project.exec("", "mv one spare; mv two one; mv spare two").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree modified one", "tree modified two"]);
}

#[test]
fn what_changes_with_no_traced_call_is_still_the_tests() {
    let project = Project::empty().file("log", "");
    project.shell("cargo tidytest exec -- sh -c 'echo more >&3' 3>>log 2>../said || grep 'inherited a descriptor for log' ../said");
    assert!(project.read("../said").contains("modified  log"));
    // Elsewhere the kernel hands a core to a program, and writes no file.
    if std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().starts_with("core")
        && project.shell("ulimit -Hc").trim() != "0"
    {
        project
            .exec("", "ulimit -c $(ulimit -Hc); sh -c 'kill -SEGV $$'; true")
            .run_to_end()
            .exits(1)
            .says("added  core");
    }
}

#[test]
fn a_way_around_the_tracer_is_noted_as_unprotected() {
    let test = r#"#[test] fn t() { unsafe extern "C" { fn syscall(number: i64, ...) -> i64; } unsafe { syscall(425, 0, 0) }; }"#;
    Project::new(test)
        .tidytest("--lib")
        .run_to_end()
        .exits(0)
        .says("a test used io_uring, so what it changed outside the project was neither");
}

#[test]
fn neither_an_empty_cache_tag_nor_a_files_name_is_an_excuse() {
    let project = Project::new("").file("data/CACHEDIR.TAG", "").file("data/seed", "old");
    let project = project.file(
        "tests/expect_test.rs",
        r#"#[test] fn t() { std::fs::write("data/seed", "new").unwrap() }"#,
    );
    for options in ["", "--config profile.test.debug=false"] {
        project.tidytest(&format!("--tests {options}")).run_to_end().exits(1);
        assert_eq!(project.findings(), ["tree modified data/seed by t"]);
    }
}

#[test]
fn a_stray_that_is_still_there_keeps_the_next_run_red_until_its_test_is_fixed() {
    let tests = r#"fn leaks() -> bool { env::var("FIXED").is_err() }
        #[test] fn checks() { if leaks() && !Path::new("cache/entry").exists() { fs::create_dir("cache"); fs::write("cache/entry", "").unwrap() } }
        #[test] fn makes() { if leaks() { fs::create_dir_all("../home/results").unwrap() } }
        #[test] fn reads() { fs::read("cache/entry"); }"#;
    let project = Project::new(&crate::suite(tests));
    project.tidytest("--lib").run_to_end().exits(1).omits("earlier run");
    let first = project.findings();
    project.tidytest("--lib").run_to_end().exits(1).says("an earlier run left cache/entry");
    assert_eq!((first.len(), project.findings()), (2, first));
    project.tidytest("--lib").env("FIXED", "1").run_to_end().exits(0);
    project.committed().tidytest("--lib checks").run_to_end().exits(0);
}

#[test]
fn a_fixed_temp_path_that_plain_runs_left_gets_a_note() {
    let project = Project::empty().file("../t/fixed/old", "");
    project.exec("", "mkdir -p ../t/fixed").run_to_end().exits(0).says("/t/fixed on a new machine");
}

#[test]
fn verbose_says_what_became_of_each_change() {
    let ran = Project::empty()
        .exec("--verbose --allow *.log", "touch a.log a.snap.new")
        .run_to_end()
        .exits(0);
    ran.says("added a.log (tree): allowed by `*.log`\n")
        .says("added a.snap.new (tree): a test tool's own output\n");
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    /// The files are committed, since an untraced run needs git to see that a moved file came back.
    #[test]
    fn a_traced_run_finds_all_that_an_untraced_one_does(script in operations::script()) {
        let [traced, untraced] = ["", "--no-trace"].map(|options| {
            let project = operations::project().committed();
            project.exec(options, &script).run_to_end();
            project.findings()
        });
        prop_assert!(untraced.iter().all(|finding| traced.contains(finding)), "{traced:?} {untraced:?}");
    }
}

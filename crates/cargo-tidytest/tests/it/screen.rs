//! The whole readable report, for each kind of run.

use tidytest_tests::{Project, Run};

use crate::PRELUDE;

/// What the tool itself prints. `-q` silences Cargo.
fn report(project: &Project, args: &str) -> String {
    project.tidytest(&format!("-q {args}")).run_to_end().exits(1).stderr
}

#[test]
fn one_leak() {
    let expected = r#"error: the tests left 1 file in the source tree
  added  out/report.csv
         by export::writes_csv (leaky), at src/lib.rs:30
  --> src/lib.rs:30:9
   |
30 |         fs::write("out/report.csv", csv(&[1, 2])).unwrap();
   |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
help: write to a `tempfile::tempdir()`
help: to see it again, run `cargo tidytest -q --lib -- --exact export::writes_csv`
"#;
    assert_eq!(report(&Project::example("leaky"), "--lib"), expected);
}

#[test]
fn hundreds_of_leaks() {
    let helpers = r#"fn fill(dir: PathBuf) {
    fs::create_dir_all(&dir).unwrap();
    for n in 0..5 { fs::write(dir.join(n.to_string()), "").unwrap() }
}
fn leak(n: u32) { fill(format!("tests/out/{n}").into()); fill(env::temp_dir().join(format!("job-{n}"))) }
"#;
    let tests: String = (10..60).map(|n| format!("#[test] fn t{n}() {{ leak({n}) }}\n")).collect();
    let project = Project::new(&format!("{PRELUDE}{helpers}{tests}")).file("tests/kept", "");
    let expected = r#"error: the tests left 250 files in the source tree
  added  tests/out/ (250 files)
         with 10/0, 10/1, 10/2 and 247 more
         by t10 (app), at src/lib.rs:5, from src/lib.rs:8
         by t11 (app), at src/lib.rs:5, from src/lib.rs:9
         by t12 (app), at src/lib.rs:5, from src/lib.rs:10
         by t13 (app), at src/lib.rs:5, from src/lib.rs:11; and by 46 more
 --> src/lib.rs:5:5
  |
5 |     for n in 0..5 { fs::write(dir.join(n.to_string()), "").unwrap() }
  |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
help: write to a `tempfile::tempdir()`
help: to accept them instead, pass `--allow tests/out/`
error: the tests left 50 entries in the temp directory
  added  job-10/, job-11/, job-12/ and 47 more
         by t10 (app), at src/lib.rs:4, from src/lib.rs:8
         by t11 (app), at src/lib.rs:4, from src/lib.rs:9
         by t12 (app), at src/lib.rs:4, from src/lib.rs:10
         by t13 (app), at src/lib.rs:4, from src/lib.rs:11; and by 46 more
 --> src/lib.rs:4:5
  |
4 |     fs::create_dir_all(&dir).unwrap();
  |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
help: use a `tempfile::tempdir()` and let it drop; `keep`, a static and `process::exit` all prevent that
help: to accept them instead, pass `--allow 'temp:job-*'`
help: to see it again, run `cargo tidytest -q --lib -- --test-threads=1 --exact t10`
"#;
    assert_eq!(report(&project, "--lib -- --test-threads=1"), expected);
    assert_eq!(project.findings().len(), 300);
    project.tidytest("--lib --allow tests/out/ --allow temp:job-*").run_to_end().exits(0);
}

#[test]
fn a_race() {
    let actual = report(&Project::example("racy"), "--races");
    // The token depends on the compiler.
    let token = actual.split(' ').skip_while(|word| *word != "--replay").nth(1).unwrap();
    let expected = "error[race]: fires fails when resets runs beside it (clock::alarm)
  fires    src/lib.rs:8       TICKS.store(ticks, Ordering::SeqCst);
  resets   src/lib.rs:8       TICKS.store(ticks, Ordering::SeqCst);
  fires    tests/alarm.rs:6   assert!(is_due(10));   <- fails
help: give each test its own state, or make both hold one lock
help: to see it again, run `cargo tidytest -q --test alarm --replay TOKEN -- --exact fires resets`
note: tried 2 tests in 10 rounds, with seed 0
";
    assert_eq!(actual.replace(token, "TOKEN"), expected);
}

#[test]
fn an_unshipped_file() {
    let expected = "error[unshipped-file]: small (feed::parse) fails without what the package leaves out: samples/
  small   tests/parse.rs:3   samples/small.xml
help: ship it unless it is private, or leave these tests out of the package too; see `include` and `exclude` in Cargo.toml
help: to see it again, run `cargo tidytest --portable -q --test parse -- --exact small`
";
    assert_eq!(report(&Project::example("unshipped"), "--portable"), expected);
}

#[test]
fn under_exec_there_is_no_rust_advice_and_a_tools_cache_gets_its_allow() {
    let script =
        "mkdir -p .pytest_cache/v app/__pycache__; touch .pytest_cache/v/ids app/__pycache__/a.pyc";
    let leaks = format!("{script} stray $TMPDIR/a ~/.rc ../outside; sleep 600 &");
    let ran = Project::empty().exec("", &leaks).run_to_end().exits(1);
    let ran = ran.omits("cargo test").omits("tempfile").omits("testenv").omits("`Child`");
    let mut advice = ran.stderr.lines().filter(|line| line.contains("own caches"));
    let options = advice.next().unwrap().split('`').nth(1).unwrap().replace('\'', "");
    Project::empty().exec(&options, script).run_to_end().exits(0);
}

#[test]
fn no_glob_is_suggested_that_covers_a_file_of_the_users() {
    for has_git in [true, false] {
        for (leak, glob) in [
            ("touch data/a/lock data/b/lock data/c/lock", Some("'data/*/lock'")),
            ("touch data/a/1.txt data/a/2.txt data/a/3.txt", None),
            ("touch data/a/x data/b/y data/c/z", None),
        ] {
            let project = ["a", "b", "c"].iter().fold(Project::empty(), |project, dir| {
                project.file(&format!("data/{dir}/input.txt"), "")
            });
            let project = if has_git { project.committed() } else { project };
            let ran = project.exec("", leak).run_to_end().exits(1);
            let suggested =
                ran.stderr.split_once("`--allow ").and_then(|(_, rest)| rest.split('`').next());
            assert_eq!(suggested, glob, "{ran}");
        }
    }
}

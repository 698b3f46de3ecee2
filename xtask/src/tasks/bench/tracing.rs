//! What tracing costs: beside `cargo test`, beside strace, and beside a stop that does nothing.

use anyhow::Result;

use super::measure::{Row, Side, race, usage};
use super::project::{PRELUDE, Project, numbered};

const STRACE: [&str; 6] = ["-f", "--seccomp-bpf", "-e", "trace=%file", "-o", "/dev/null"];
const CALLS: f64 = 20_000.0;
const TEMP_FILES: &str = r#"#[test] fn t() {
    let dir = env::temp_dir().join("a/b/c/d");
    fs::create_dir_all(&dir).unwrap();
    deep(30, &|| for n in 0..10_000 {
        fs::write(dir.join(n.to_string()), "x").unwrap();
        fs::remove_file(dir.join(n.to_string())).unwrap();
    });
    fs::remove_dir_all(env::temp_dir().join("a")).unwrap();
}"#;
/// The tracer stops at this call, and lets it go on at once.
const BARE_STOPS: &str =
    r#"#[test] fn t() { for _ in 0..20_000 { fs::symlink_metadata("").unwrap_err(); } }"#;
/// As in fs_extra, each test makes a few nested directories, fills them, copies them, and leaves all.
const COPIES: &str = r#"fn copies(test: &str) {
    let top = Path::new("./tests/temp").join(test);
    let _ = fs::remove_dir_all(&top);
    deep(10, &|| for dir in ["source/sub", "out/source/sub"] { fs::create_dir_all(top.join(dir)).unwrap() });
    deep(10, &|| for file in ["source/a.txt", "source/sub/b.txt"] {
        fs::write(top.join(file), "content").unwrap();
        fs::copy(top.join(file), top.join("out").join(file)).unwrap();
        assert_eq!(fs::read(top.join("out").join(file)).unwrap(), b"content");
    });
}"#;

pub(super) fn run() -> Result<()> {
    let children =
        r#"#[test] fn t() { for _ in 0..300 { Command::new("true").status().unwrap(); } }"#;
    let beside_strace =
        |work, pair| Row { work, peer: "what strace adds", target: Some(0.5) }.seconds(pair);
    beside_strace(
        "what tracing adds to 2,000 empty tests",
        added(&numbered(2000, |n| format!("#[test] fn t{n}() {{}}")))?,
    );
    beside_strace("what it adds to 300 child processes", added(children)?);
    let [call, stop] =
        [added(TEMP_FILES)?, added(BARE_STOPS)?].map(|pair| pair.map(|time| time / CALLS));
    beside_strace("what it adds to a file call in the temp directory", call);
    Row { work: "the same", peer: "a stop that records nothing", target: Some(2.0) }
        .seconds([call[0], stop[0]]);
    red_run()?;
    doctests()?;
    tree_writes()
}

/// What tracing and what strace add to the time of these tests.
fn added(tests: &str) -> Result<[f64; 2]> {
    let (project, temp) = (Project::with_tests("traced", tests)?, tempfile::tempdir()?);
    let binary = project.test_binary()?;
    let commands = [
        project.tidytest("exec"),
        project.tidytest("--no-trace exec"),
        project.command("strace", STRACE),
        project.command("env", []),
    ];
    let sides = commands.map(|mut command| {
        command.arg(&binary).env("TMPDIR", temp.path());
        Side::passing([command])
    });
    let [traced, untraced, straced, bare] = race(5, sides)?;
    Ok([(traced - untraced).max(0.0), straced - bare])
}

fn red_run() -> Result<()> {
    let project = Project::new("red", &[])?;
    for binary in ["dir", "file", "lib"] {
        let test = |n| {
            format!("#[test] fn it_copies_with_a_long_name_{n}() {{ copies(\"{binary}/{n}\") }}")
        };
        project.write(
            &format!("tests/{binary}.rs"),
            format!("{PRELUDE}{COPIES}\n{}", numbered(50, test)),
        )?;
    }
    for (work, set_up) in [
        ("a red run that leaks 600 files from 150 tests", "rm -rf tests/temp"),
        ("the same, with the last run's files still there", "true"),
    ] {
        let sides = [
            Side::exiting(1, project.tidytest("--tests")),
            Side::passing([project.cargo("test --tests")]),
        ];
        let pair = race(9, sides.map(|side| side.after(project.shell(set_up))))?;
        Row { work, peer: "`cargo test`", target: Some(2.2) }.seconds(pair);
    }
    Ok(())
}

fn doctests() -> Result<()> {
    let leaking = |count| {
        numbered(count, |n| {
            format!(
                "/// ```\n/// docs::save{n}();\n/// ```\npub fn save{n}() {{ std::fs::write(\"out{n}\", \"\").unwrap() }}"
            )
        })
    };
    // Before edition 2024 each doctest is a binary of its own. As in sled, a dependency makes it large.
    let project = Project::new("docs", &[])?;
    let manifest = |edition| {
        format!(
            "[workspace]\n[package]\nname = 'docs'\nedition = '{edition}'\n[dependencies]\nserde_json = '1'"
        )
    };
    project.write("Cargo.toml", manifest(2021))?;
    project
        .write("src/lib.rs", leaking(30).replace("\"\")", "serde_json::json!([1]).to_string())"))?;
    let sides =
        [Side::exiting(1, project.tidytest("--doc")), Side::passing([project.cargo("test --doc")])];
    Row {
        work: "30 leaking doctests, each a binary",
        peer: "`cargo test --doc`",
        target: Some(1.3),
    }
    .seconds(race(3, sides.map(|side| side.after(project.shell("rm -f out*"))))?);

    project.write("Cargo.toml", manifest(2024))?;
    project.write("src/lib.rs", leaking(150))?;
    project.test_binary()?;
    Row { work: "naming 150 leaking doctests", peer: "the limit", target: Some(1.0) }
        .kibibytes([usage(&project.tidytest("--doc"))?.peak, 300.0 * 1024.0]);
    Ok(())
}

fn tree_writes() -> Result<()> {
    let test = r#"#[test] fn t() { deep(30, &|| for n in 0..10_000 {
        fs::write(format!("f{n}"), "").unwrap();
        fs::remove_file(format!("f{n}")).unwrap();
    }) }"#;
    let project = Project::with_tests("churn", test)?;
    Row { work: "10,000 files made and removed in the tree", peer: "the limit", target: Some(1.0) }
        .kibibytes([usage(&project.tidytest("--lib"))?.peak, 60.0 * 1024.0]);
    Ok(())
}

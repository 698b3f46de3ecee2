//! `--portable`.

use std::process::Command;

use tidytest_tests::{Project, Ran, Run, write};

use crate::PRELUDE;
use crate::operations::state;

/// A committed package that leaves out `samples/`, with a test for each line such as `name: body`.
pub(crate) fn project(tests: &str) -> Project {
    Project::new(&source(tests))
        .with_toml("exclude = ['samples/']")
        .file("samples/small.xml", "")
        .file(".gitignore", "target")
        .committed()
}

pub(crate) fn source(tests: &str) -> String {
    let test = |line: &str| {
        let (name, body) = line.trim().split_once(": ").unwrap();
        format!("#[test] fn {name}() {{ {body}; }}\n")
    };
    format!("{PRELUDE}{}", tests.lines().map(test).collect::<String>())
}

pub(crate) fn portable(project: &Project, options: &str) -> Ran {
    project
        .tidytest(&format!("--portable {options}"))
        .env("USER", "someone")
        .env_remove("NO_COLOR")
        .run_to_end()
}

/// Each warning, as its lint, its subject and its tests.
pub(crate) fn warnings(project: &Project) -> Vec<String> {
    let report = project.report().0;
    let line = |warning: &serde_json::Value| {
        format!("{} {} {}", warning["lint"], warning["subject"], warning["tests"]).replace('"', "")
    };
    report["warnings"].as_array().unwrap().iter().map(line).collect()
}

/// Checks that the command of each warning in the last report fails, and not for a mistake in it.
#[track_caller]
pub(crate) fn shows_again(project: &Project) {
    for warning in project.report().0["warnings"].as_array().unwrap() {
        let Some(replay) = warning["replay"].as_str() else { continue };
        let mut shell = project.enter(Command::new("sh"));
        let ran = shell
            .args(["-c", &format!("{replay}; echo status $?")])
            .env("USER", "someone")
            .run_to_end();
        assert!(
            ["status 1\n", "status 101\n"].iter().any(|end| ran.stdout.ends_with(end)),
            "{replay}\n{ran}"
        );
    }
}

#[test]
fn each_condition_is_named_with_the_tests_that_it_breaks() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let project = project(&format!(
        r#"sample: fs::read("samples/small.xml").unwrap()
        samples: fs::read_dir("samples").unwrap()
        head: assert!(Command::new("git").args(["rev-parse", "HEAD"]).output().unwrap().status.success())
        built: fs::metadata("target/debug/deps").unwrap()
        writes: fs::write("scratch", "").and_then(|()| fs::remove_file("scratch")).unwrap()
        service: std::net::TcpStream::connect("{address}").unwrap()
        own_server: let own = std::net::TcpListener::bind("127.0.0.1:0").unwrap(); std::net::TcpStream::connect(own.local_addr().unwrap()).unwrap()
        bold: assert!(env::var("NO_COLOR").is_err())
        greets: env::var("USER").unwrap()
        shipped: fs::read("src/lib.rs").unwrap()
        broken: panic!()"#
    ));
    project.cargo("generate-lockfile").run_to_end().exits(0);
    let before = state(&project);
    let ran = portable(&project, "--lib").exits(101).omits("flaky");
    let network = format!("network {address} [service]");
    let expected = [
        &*network,
        "tree-write scratch [writes]",
        "unshipped-file samples/ [sample,samples]",
        "git-checkout .git [head]",
        "build-layout target/debug/deps [built]",
        "environment NO_COLOR [bold]",
        "environment USER [greets]",
        "program git []",
    ];
    assert_eq!(warnings(&project), expected, "{ran}");
    assert!(state(&project) == before);
}

#[test]
fn a_replay_fails_the_baseline_accepts_and_a_fix_is_clean() {
    let project = project("bold: assert!(env::var(\"NO_COLOR\").is_err())\nfine: assert!(true)");
    portable(&project, "--lib")
        .exits(1)
        .says("error[environment]: bold (app) fails with NO_COLOR=1\n");
    let replay = project.report().0["warnings"][0]["replay"].as_str().unwrap().to_owned();
    assert_eq!(replay, "NO_COLOR=1 cargo test --lib -- --exact bold");
    project.enter(Command::new("sh")).args(["-c", &replay]).run_to_end().exits(101);
    portable(&project, "--lib --bless").exits(0);
    portable(&project, "--lib").exits(0);
    project.shell("rm tidytest-baseline.toml");
    let project = project
        .file(".cargo/config.toml", "env.NO_COLOR = { value = '', force = true }")
        .file("src/lib.rs", &source("fine: assert_eq!(env::var(\"NO_COLOR\").unwrap(), \"\")"));
    portable(&project, "--lib --races")
        .exits(0)
        .says("no test fails only under a packager's conditions");
}

#[test]
fn a_member_cannot_reach_outside_its_package_and_doctests_count() {
    let member = |name: &str| {
        format!("[package]\nname = '{name}'\nversion.workspace = true\nedition = '2024'\n")
    };
    let doctest = "/// ```\n/// std::fs::read(\"../data/a\").unwrap();\n/// ```\npub fn f() {}\n";
    let project = Project::empty()
        .file("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['a', 'b']\npackage.version = '0.1.0'\ndependencies.b = { path = 'b', version = '0.1' }")
        .file("a/Cargo.toml", &(member("a") + "[dependencies]\nb.workspace = true"))
        .file("a/src/lib.rs", &(source("sibling: b::f(); fs::read(\"../b/fixture\").unwrap()") + doctest))
        .file("b/Cargo.toml", &member("b"))
        .file("b/src/lib.rs", &(source("own: fs::read(\"fixture\").unwrap()") + "pub fn f() {}"))
        .file("b/fixture", "")
        .file("data/a", "");
    let ran = portable(&project, "--workspace").exits(1);
    assert_eq!(
        warnings(&project),
        ["unshipped-file b/ [sibling]", "unshipped-file data/ [a/src/lib.rs - f (line 4)]"],
        "{ran}"
    );
}

#[test]
fn what_keeps_the_tests_from_being_built_is_named_and_an_unshipped_target_is_not_run() {
    let project = project("fine: helper::f(); include_str!(\"../samples/small.xml\")")
        .with_toml("[[test]]\nname = 'own'\npath = 'samples/own.rs'\n[dev-dependencies]\nhelper.path = '../helper'")
        .file("samples/own.rs", &source("user: env::var(\"USER\").unwrap()"))
        .file("../helper/Cargo.toml", &Project::manifest("helper"))
        .file("../helper/src/lib.rs", "pub fn f() {}");
    let ran = portable(&project, "--tests").exits(1).says("the tests of app fail to build without");
    assert_eq!(
        warnings(&project),
        ["unshipped-file helper []", "unshipped-file samples/ []"],
        "{ran}"
    );
}

#[test]
fn the_real_home_and_programs_only_warn() {
    let project = project(
        r#"width: fs::read(env::home_dir().unwrap().join(".ruler")).unwrap_err(); fs::read(env::home_dir().unwrap().join(".other")).unwrap_err()
        runs: Command::new("bash").args(["-c", "true"]).status(); Command::new("/usr/bin/env").arg("true").status()
        posix: Command::new("sh").args(["-c", "sed q /dev/null"]).status()"#,
    );
    write(project.home().join(".ruler"), "");
    portable(&project, "--lib").exits(0);
    assert_eq!(
        warnings(&project),
        ["home-read ~/.ruler [width]", "program /usr/bin/env, bash [runs]"]
    );
}

#[test]
fn untraced_it_still_names_the_test_and_an_unpacked_crate_ships_everything() {
    let project = project("sample: fs::read(\"samples/small.xml\").unwrap()");
    portable(&project, "--lib --no-trace")
        .exits(1)
        .says("error[unshipped-file]: sample (app) fails")
        .says("were not checked");
    let project = project.file("Cargo.toml.orig", "").file(".gitignore", "target\n*.orig");
    project.shell("echo \"exclude = ['samples/', '*.orig']\" >new; grep -v exclude Cargo.toml | cat - new >both; mv both Cargo.toml; rm new");
    portable(&project, "--lib").exits(1);
    portable(&project.with_toml("# THIS FILE IS AUTOMATICALLY GENERATED BY CARGO"), "--lib")
        .exits(0);
}

#[test]
#[ignore = "needs nextest"]
fn it_works_under_nextest() {
    let project = project("sample: fs::read(\"samples/small.xml\").unwrap()\nfine: assert!(true)");
    let ran = portable(&project, "nextest run").exits(1);
    assert_eq!(warnings(&project), ["unshipped-file samples/ [sample]"], "{ran}");
}

#[test]
#[ignore = "needs nextest"]
fn a_set_up_script_of_nextests_works_in_an_experiment_and_is_confined() {
    let config = "experimental = ['setup-scripts']\n[scripts.setup.seed]\n\
        command = { command-line = 'seed.sh now', relative-to = 'workspace-root' }\n\
        [[profile.default.scripts]]\nfilter = 'all()'\nsetup = 'seed'";
    let script = "#!/bin/sh\necho $1 >>\"$HOME/log\"\necho SEEDED=$1 >>\"$NEXTEST_ENV\"";
    let project = project("seeded: assert_eq!(env::var(\"SEEDED\").unwrap(), \"now\")")
        .file(".config/nextest.toml", config)
        .file("seed.sh", script);
    project.shell("chmod +x seed.sh");
    portable(&project, "nextest run").exits(0).says("tried 1 test");
    assert_eq!(project.read("../home/log"), "now\n");
}

#[test]
fn a_package_that_cargo_cannot_make_gets_its_reason() {
    portable(&Project::new("").with_toml("readme = 'MISSING.md'"), "--lib")
        .exits(2)
        .says("cargo cannot package app: readme");
    project("").exec("--portable", "true").run_to_end().exits(2).says("`exec`");
}

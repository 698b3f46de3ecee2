//! Every pair of the libraries' features, with a failure planted in each.
//!
//! The binary runs itself again. `FEATURES` says which features that run uses, and `PLANT` which of them fails.

#![cfg(unix)]

use std::process::Command;
use std::{env, fs};

use helper_loc::helper;
use testmain::{Env, Status, Suite};
use tidytest_tests::{Project, Ran, Run, names, wait_until};

/// Each feature, with what its failure prints.
const FEATURES: [(&str, &str); 14] = [
    ("tree", "added  stray"),
    ("temp", "temp directory"),
    ("processes", "sleep 60"),
    ("isolate", "unsafe test home"),
    ("layer", "planted in layer"),
    ("once", "planted in once"),
    ("attribute", "planted in attribute"),
    ("set_home", "planted in set_home"),
    ("with_home", "planted in with_home"),
    ("tokio", "planted in tokio"),
    ("rstest", "planted in rstest"),
    ("helper", "is_planted(\"helper\")"),
    ("T", "planted in T"),
    ("Error", "invalid digit"),
];

fn uses(feature: &str) -> bool {
    env::var("FEATURES").is_ok_and(|all| all.split(' ').any(|one| one == feature))
}

fn is_planted(feature: &str) -> bool {
    env::var("PLANT").is_ok_and(|planted| planted == feature)
}

fn fail_if_planted(feature: &str) {
    assert!(!is_planted(feature), "planted in {feature}");
}

type Inner = Box<dyn FnOnce(Env) -> Status>;

/// `suite` inside the layers that are used.
fn layers(mut suite: Inner) -> Inner {
    type Layer = fn(Inner, Env) -> Status;
    let all: [(&str, Layer); 5] = [
        ("layer", |suite, env| {
            fail_if_planted("layer");
            suite(env)
        }),
        ("isolate", |suite, env| {
            let escape =
                |env: Env| suite(if is_planted("isolate") { env.set("HOME", "/") } else { env });
            testenv::isolate(escape).run(env)
        }),
        ("processes", |suite, env| treeguard::processes(suite).run(env)),
        ("temp", |suite, env| treeguard::temp(suite).run(env)),
        ("tree", |suite, env| treeguard::tree(suite).run(env)),
    ];
    for (_, layer) in all.into_iter().filter(|(name, _)| uses(name)) {
        suite = Box::new(move |env| layer(suite, env));
    }
    suite
}

// With `once`, the other layers lie inside that use of the macro.
testmain::main!(
    once = |suite| move |env: Env| {
        fail_if_planted("once");
        let suite = |env| Suite::run(suite, env);
        if uses("once") { layers(Box::new(suite))(env) } else { suite(env) }
    }
);
testmain::main!(|suite| move |env: Env| {
    let suite = |env| Suite::run(suite, env);
    if uses("once") { suite(env) } else { layers(Box::new(suite))(env) }
});

fn parse(text: &str) -> helper_loc::Result<u8> {
    helper!();
    Ok(text.parse()?)
}

fn check() {
    helper!();
    assert!(!is_planted("helper"));
}

fn innermost() -> anyhow::Result<()> {
    match env::var("PLANT").unwrap_or_default().as_str() {
        "tree" => fs::write("stray", "")?,
        "temp" => fs::write(env::temp_dir().join("stray"), "")?,
        "processes" => drop(Command::new("sleep").arg("60").spawn()?),
        _ => {}
    }
    ["attribute", "set_home", "with_home", "tokio", "rstest"].into_iter().for_each(fail_if_planted);
    check();
    assert_eq!(parse(if is_planted("Error") { "x" } else { "1" })?, 1);
    Ok(())
}

/// The body of each subject, inside the features that are used.
fn body() -> anyhow::Result<()> {
    let other = || env::home_dir().unwrap().join("other");
    if uses("set_home") {
        testenv::set_home(other());
    }
    let in_t = || {
        if !uses("T") {
            return innermost();
        }
        // Even a dropped outcome must fail the run.
        drop(helper_loc::run(|t| {
            if is_planted("T") {
                t.error("planted in T");
            }
            innermost()
        }));
        Ok(())
    };
    if uses("with_home") { testenv::with_home(other(), in_t) } else { in_t() }
}

macro_rules! subjects {
    ($module:ident, $(#[$first:meta])?, $(#[$plain:meta])?) => {
        mod $module {
            $(#[$first])?
            $(#[$plain])?
            fn plain() -> anyhow::Result<()> {
                super::body()
            }

            $(#[$first])?
            #[tokio::test]
            async fn with_tokio() -> anyhow::Result<()> {
                super::body()
            }

            $(#[$first])?
            #[rstest::rstest]
            fn with_rstest() -> anyhow::Result<()> {
                super::body()
            }

            $(#[$first])?
            #[rstest::rstest]
            #[tokio::test]
            async fn with_both() -> anyhow::Result<()> {
                super::body()
            }
        }
    };
}
subjects!(shared, , #[test]);
subjects!(own, #[testenv::test],);

/// Runs the subject that has `features`, as `cargo test` would or as nextest would.
fn run(features: [&str; 2], planted: &str, is_nextest: bool) -> Ran {
    let has = |feature| features.contains(&feature);
    let module =
        if ["attribute", "set_home", "with_home"].into_iter().any(has) { "own" } else { "shared" };
    let function = ["plain", "with_tokio", "with_rstest", "with_both"]
        [usize::from(has("tokio")) + 2 * usize::from(has("rstest"))];
    let project = Project::empty();
    // The shell stands for nextest, whose exit ends the run.
    let mut command = project.enter(Command::new("sh"));
    command.args(["-c", "\"$@\"; exit $?", "sh"]).arg(env::current_exe().unwrap());
    command
        .arg(format!("{module}::{function}"))
        .env("FEATURES", features.join(" "))
        .env("PLANT", planted);
    if is_nextest {
        command.arg("--exact").env("NEXTEST_RUN_ID", "run");
        command.env("NEXTEST_ATTEMPT", "1").env("NEXTEST_TOTAL_ATTEMPTS", "1");
    }
    let ran = command.run_to_end();
    // After a panic in a layer, the tree guard's shared state stays for the next run to sweep.
    wait_until(|| {
        names(project.temp()).iter().all(|name| planted == "layer" && name == "tidy-run-run")
    });
    assert_eq!(names(project.home()), [""; 0]);
    ran
}

fn try_all_pairs(is_nextest: bool) {
    for (index, first) in FEATURES.iter().enumerate() {
        for second in &FEATURES[..index] {
            let features = [first.0, second.0];
            run(features, "", is_nextest).exits(0).prints("1 passed");
            for (planted, words) in [first, second] {
                let ran = run(features, planted, is_nextest);
                let is_shown = ran.stdout.contains(words) || ran.stderr.contains(words);
                assert!(!ran.status.success() && is_shown, "{planted} in {features:?}\n{ran}");
            }
        }
    }
}

#[test]
fn no_planted_failure_is_green_under_cargo_test() {
    try_all_pairs(false);
}

#[test]
fn no_planted_failure_is_green_under_nextest() {
    try_all_pairs(true);
}

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use testenv::testmain::{Env, Status, Suite, try_run};
use testenv::{Builder, Error, MARKER};
use tidytest_tests::{Run, names, twin};

fn relaunch() -> Command {
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(env::args().skip(1));
    again
}

#[test]
fn a_path_that_leads_out_of_the_home_is_refused() {
    let outside = tempfile::tempdir().unwrap();
    let fixed = outside.path().join("app");
    let builders = [
        Builder::new().point("APP", "../app"),
        Builder::new().point("APP", &fixed),
        Builder::new().resolver("APP", move |_| fixed.clone()),
    ];
    for builder in builders {
        assert!(matches!(builder.build(), Err(Error::Escapes { what, .. }) if what == "APP"));
    }
    assert_eq!(names(&outside), [""; 0]);
    Builder::new()
        .resolver("APP", |env| PathBuf::from(env.get("HOME").unwrap()).join("app"))
        .build()
        .unwrap();
}

#[test]
#[cfg(unix)]
fn a_fixture_that_links_out_is_refused() {
    let outside = tempfile::tempdir().unwrap();
    let builder = Builder::new().fixtures(|home| {
        fs::remove_dir(home.join(".cache"))?;
        std::os::unix::fs::symlink(&outside, home.join(".cache"))
    });
    assert!(
        matches!(builder.build(), Err(Error::Escapes { what, .. }) if what == "XDG_CACHE_HOME")
    );
}

#[test]
fn a_layer_that_undoes_the_isolation_stops_the_run() {
    let Some(twin) = twin(|| {}) else { return };
    let outcome = |undo: &dyn Fn(Env) -> Env| {
        let mut outcome = String::new();
        let suite = |env| {
            outcome = try_run(twin.command(), &undo(env))
                .map_or_else(|error| error.to_string(), |_| "ran".to_owned());
            Status::PASSED
        };
        assert!(testenv::isolate(suite).run(Env::new()).passed());
        outcome
    };
    assert_eq!(outcome(&|env| env), "ran");
    assert!(outcome(&|env| env.set("HOME", twin.home())).contains("HOME resolves to"));
    assert!(outcome(&|env| env.remove("XDG_DATA_HOME")).contains("XDG_DATA_HOME is unset"));
    assert!(outcome(&|env| env.set("PATH", twin.dir())).contains("does not resolve to its stub"));
}

#[test]
#[cfg(unix)]
fn a_relaunch_in_which_std_finds_the_accounts_own_home_is_refused() {
    let Some(twin) = twin(|| {
        let ran = relaunch().env_remove("HOME").env_remove("TWIN_OF").arg("--list").run_to_end();
        ran.exits(2).says("`std::env::home_dir` points back at the real home");
    }) else {
        return;
    };
    twin.run().exits(0);
}

#[test]
fn a_relaunched_test_keeps_the_fixtures_that_it_set_up() {
    let Some(twin) = twin(|| {
        let file = env::home_dir().unwrap().join("prepared");
        if env::var_os("AGAIN").is_some() {
            return assert_eq!(fs::read_to_string(file).unwrap(), "by the test");
        }
        fs::write(file, "by the test").unwrap();
        relaunch().env("AGAIN", "1").run_to_end().exits(0).prints("1 passed");
        let passed_on = [MARKER, "TWIN_OF"].map(|name| (name, env::var_os(name).unwrap()));
        relaunch()
            .env_clear()
            .envs(passed_on)
            .env("AGAIN", "1")
            .run_to_end()
            .exits(0)
            .prints("1 passed");
    }) else {
        return;
    };
    twin.run().exits(0);
}

#[test]
fn a_relaunch_that_points_back_at_the_real_home_is_refused() {
    let Some(twin) = twin(|| {
        let real = PathBuf::from(env::var_os("REAL").unwrap());
        let ran = relaunch()
            .env("XDG_CONFIG_HOME", real.join(".config"))
            .env_remove("TWIN_OF")
            .arg("--list")
            .run_to_end();
        ran.exits(2).says("XDG_CONFIG_HOME points back at the real home");
    }) else {
        return;
    };
    twin.command().env("REAL", twin.home()).run_to_end().exits(0);
}

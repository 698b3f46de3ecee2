//! `#[testenv::test]` inside the sandbox of the whole binary.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use testenv::{set_home, with_home};
use tidytest_tests::Run;

fn sandbox() -> PathBuf {
    env::var_os(testenv::MARKER).unwrap().into()
}

fn points_into(variable: &str, home: &Path) -> bool {
    Path::new(&env::var_os(variable).unwrap()).starts_with(home)
}

#[testenv::test]
fn it_has_the_settings_of_the_run_and_not_its_fixtures() {
    let home = env::home_dir().unwrap();
    assert_ne!(home, sandbox());
    assert!(points_into("APP_DATA", &home) && points_into("XDG_CONFIG_HOME", &home));
    assert_eq!(tidytest_tests::names(home.join(".app/data")), [""; 0]);
    assert!(home.join(".gitconfig").exists() && home.join(".config").is_dir());
    Command::new("deploy").run_to_end().exits(1).says("testenv blocked");
}

#[testenv::test]
fn with_home_runs_in_place_and_comes_back() {
    let (before, dir, mut calls) = (env::home_dir(), tempfile::tempdir().unwrap(), 0);
    let inner = dir.path().join("inner");
    let seen = with_home(&dir, || {
        calls += 1;
        assert!(["APP_DATA", "XDG_BIN_HOME"].iter().all(|name| points_into(name, dir.path())));
        [with_home(&inner, env::home_dir), env::home_dir()]
    });
    assert_eq!((seen, calls), ([Some(inner), Some(dir.path().to_owned())], 1));
    assert!(std::panic::catch_unwind(|| with_home(&dir, || panic!())).is_err());
    assert_eq!(env::home_dir(), before);
}

#[testenv::test]
fn set_home_lasts_and_holds_on_every_thread() -> std::io::Result<()> {
    let dir = env::home_dir().unwrap().join("moved");
    std::thread::scope(|scope| drop(scope.spawn(|| set_home(&dir))));
    assert_eq!(env::home_dir(), Some(dir.clone()));
    fs::write(dir.join(".app/data/made"), "")
}

#[testenv::test]
fn a_test_that_starts_itself_again_stays_in_its_home() {
    let mark = env::home_dir().unwrap().join("mark");
    if env::var_os("AGAIN").is_some() {
        return assert!(mark.exists());
    }
    fs::write(mark, "").unwrap();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", "own_home::a_test_that_starts_itself_again_stays_in_its_home"]);
    again.env("AGAIN", "1").run_to_end().exits(0).prints("1 passed");
}

#[test]
#[should_panic(expected = "put `#[testenv::test]` on this test")]
fn set_home_needs_the_attribute() {
    set_home(sandbox().join("other"));
}

#[test]
#[should_panic(expected = "put `#[testenv::test]` on this test")]
fn with_home_needs_the_attribute() {
    with_home(sandbox().join("other"), || {});
}

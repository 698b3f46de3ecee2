//! What a layer sets reaches a test that has a home of its own.

use std::env;
use std::path::PathBuf;

use testmain::{Env, Suite};

testmain::main!(|suite| |env: Env| {
    let seed = |env: Env| {
        let data = env::home_dir().unwrap().join("data");
        std::fs::create_dir(&data).unwrap();
        std::fs::write(data.join("seed"), "").unwrap();
        suite.run(env.set("DATA", data))
    };
    testenv::isolate(seed).run(env.set("AWS_SECRET_ACCESS_KEY", "mock"))
});

#[testenv::test]
fn a_mock_credential_and_a_path_in_the_runs_home_stay() {
    assert_eq!(env::var("AWS_SECRET_ACCESS_KEY").unwrap(), "mock");
    assert!(PathBuf::from(env::var_os("DATA").unwrap()).join("seed").exists());
    let inner = testenv::Sandbox::new().unwrap();
    assert_eq!(inner.env().get("AWS_SECRET_ACCESS_KEY").unwrap(), "mock");
}

#[testenv::test]
#[cfg(unix)]
fn git_and_the_runtime_directory_work_in_a_moved_home() {
    use tidytest_tests::Run;

    testenv::set_home(env::home_dir().unwrap().join("moved"));
    assert!(PathBuf::from(env::var_os("XDG_RUNTIME_DIR").unwrap()).is_dir());
    let mut git = std::process::Command::new("git");
    git.args(["config", "user.name"])
        .current_dir(env::home_dir().unwrap())
        .run_to_end()
        .prints("testenv");
}

//! Two uses of `main!` in one binary.

use std::{env, fs};

use tidytest_tests::twin;

treeguard::main!();
testenv::main!();

#[test]
fn both_guard_the_tests() {
    let Some(twin) = twin(|| {
        assert_eq!(env::home_dir().unwrap(), env::var_os(testenv::MARKER).unwrap());
        fs::write("stray", "").unwrap();
    }) else {
        return;
    };
    twin.run().exits(1).says("added  stray");
}

#[test]
#[cfg(not(target_vendor = "apple"))]
fn they_share_one_supervisor() {
    assert!(env::var("TIDYTEST_CHILD").unwrap().starts_with("1@"));
}

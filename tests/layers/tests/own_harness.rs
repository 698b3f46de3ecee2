//! `testmain::run` around a harness that is not libtest.

use std::process::{Command, ExitCode};
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use tidytest_tests::Run;

fn main() -> ExitCode {
    testmain::run(
        |suite| treeguard::temp(testenv::isolate(suite)),
        || libtest_mimic::run(&Arguments::from_args(), trials()).exit_code(),
    )
}

fn trials() -> Vec<Trial> {
    vec![
        Trial::test("the tests run in the sandbox", || {
            assert_eq!(env::home_dir().unwrap(), env::var_os(testenv::MARKER).unwrap());
            Ok(())
        }),
        Trial::test("helper-loc takes the trial's name", || {
            helper_loc::set_test_name("a trial");
            let failures = helper_loc::run(|t| t.error(t.name())).into_failures();
            assert!(failures[0].ends_with(": a trial"), "{failures:?}");
            Ok(())
        }),
        Trial::test("a leak fails the run", || {
            if env::var_os("LEAK").is_some() {
                return Ok(fs::write(env::temp_dir().join("stray"), "")?);
            }
            let mut twin = Command::new(env::current_exe()?);
            twin.env_remove("TIDYTEST_CHILD").env_remove("TIDYTEST_DELEGATE").env("LEAK", "1");
            twin.args(["--exact", "a leak fails the run"])
                .run_to_end()
                .exits(1)
                .says("added  stray");
            Ok(())
        }),
    ]
}

//! `testmain::run` around a harness that is not libtest.

use std::process::{Command, ExitCode};
use std::{env, fs, thread};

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
        Trial::test("with_home works on a thread that has the trial's name", || {
            let body = || {
                let home = env::home_dir().unwrap().join("own");
                testenv::with_home(&home, || {
                    fs::write(env::home_dir().unwrap().join("made"), "").unwrap()
                });
                assert!(home.join("made").exists());
            };
            let named = thread::Builder::new()
                .name("with_home works on a thread that has the trial's name".to_owned());
            named.spawn(body)?.join().map_err(|_| "it panicked".into())
        }),
        Trial::test("with_home says why it cannot work on another thread", || {
            if env::var_os("UNNAMED").is_some() {
                let call = || testenv::with_home(env::home_dir().unwrap().join("other"), || {});
                return thread::spawn(call).join().map_err(|_| "it panicked".into());
            }
            let mut again = Command::new(env::current_exe()?);
            again
                .arg("says why")
                .env("UNNAMED", "1")
                .run_to_end()
                .exits(101)
                .says("under libtest-mimic, run the trial on a thread");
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

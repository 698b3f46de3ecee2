//! What a guard or a test runner needs to know of [`once` layers](crate#once-for-a-nextest-run).
//!
//! Under nextest, the first test of a binary starts a *keeper*: a process of the same binary that
//! outlives that test. The keeper runs the layers, publishes their [`Env`] for every test, and lets
//! them tear down when nextest has exited.

mod fixture;
mod keeper;
mod teardowns;

use std::sync::Mutex;

use self::fixture::Fixture;
pub(crate) use self::keeper::exit_if_keeper;
pub use self::keeper::is_keeper;
pub use self::teardowns::{Teardown, Teardowns};
use crate::binary::Binary;
use crate::env::Env;
use crate::innermost::{Layers, Tests};
use crate::status::Status;
use crate::suite::Suite;

static FOR_EACH_TEST: Mutex<Vec<Layers>> = Mutex::new(Vec::new());

/// Adds a layer around each test that takes its [`Env`] from a keeper. Call it in [`before_main!`](crate::before_main).
///
/// A guard that finds [`Env::outlives_run`] true can fail nothing from there. It leaves its settings
/// in a variable, and does its work in this layer.
pub fn for_each_test(layer: fn(Tests, Env) -> Status) {
    FOR_EACH_TEST.lock().unwrap().push(layer);
}

/// `tests` inside the `once` layers, which under nextest are the keeper's.
pub(crate) fn around(binary: &Binary, layers: Vec<Layers>, tests: Tests) -> Tests {
    // Windows has nextest end each test's processes together, so no keeper could stay.
    let run = if cfg!(unix) && !layers.is_empty() { binary.args.nextest_run() } else { None };
    let Some(run) = run else { return tests.inside(layers) };
    let (binary, tests) = (binary.clone(), tests.inside(FOR_EACH_TEST.lock().unwrap().clone()));
    Tests::new(move |env| {
        let run_test = || {
            let fixture = Fixture::find_or_start(&binary, &run, keeper::start)?;
            match fixture.wait_for_set_up(env)? {
                Ok(env) => fixture.count_test(|| tests.run(env)),
                Err(status) => Ok(status),
            }
        };
        run_test().unwrap_or_else(Status::not_run)
    })
}

//! Set-up and teardown around a whole test binary: the `TestMain` that Rust lacks.
//!
//! A [`Suite`] is anything that runs with an [`Env`] and gives a [`Status`]. A *layer* is a
//! function from one suite to another. [`main!`] wraps a binary's `#[test]` functions in layers:
//!
//! ```standalone_crate
//! use std::net::TcpListener;
//! use testmain::{Env, Suite};
//!
//! fn with_server(suite: impl Suite) -> impl Suite {
//!     move |env: Env| {
//!         let server = TcpListener::bind("127.0.0.1:0").unwrap();
//!         let status = suite.run(env.set("SERVER", server.local_addr().unwrap().to_string()));
//!         drop(server); // Reached whether the tests pass, fail, abort or are interrupted.
//!         status
//!     }
//! }
//!
//! testmain::main!(|suite| with_server(suite));
//!
//! // In any #[test] of this binary:
//! # fn main() {
//! std::net::TcpStream::connect(std::env::var("SERVER").unwrap()).unwrap();
//! # }
//! ```
//!
//! Layers nest in any order, as in `treeguard::tree(testenv::isolate(with_server(suite)))`. With
//! `harness = false`, call [`run`] from `main` instead.
//!
//! # How it runs
//!
//! The process becomes a supervisor: it runs the layers, and the innermost suite starts the same
//! binary again, as a child, to run the tests. So a layer shares no memory with the tests, and
//! reaches them through the [`Env`]. It may use threads and async runtimes.
//!
//! - The exit status is the one that the outermost layer returns. If a signal killed the tests, it
//!   is raised again after teardown. A panic in a layer exits with 101.
//! - SIGINT, SIGTERM and SIGHUP reach the tests once. A second one during teardown stops it.
//! - `--list` and `--help` skip the layers, and so does a test that runs its own binary again. So does
//!   a filter that selects no test, if the harness is libtest.
//! - Under gdb, lldb or rr on Linux the layers and the tests share one process, so breakpoints hit in
//!   both. No leftover process is looked for then. Under Miri no layer runs.
//!
//! [`main!`] runs the layers before `main`, where the standard library works only on a best-effort
//! basis. That holds on the platforms that are tested; [`run`] does not rely on it.
//!
//! # Once for a nextest run
//!
//! nextest starts a process for each test, so there a layer runs for each test. With `once =` it sets
//! up once for all the tests of the binary:
//!
//! ```standalone_crate
//! # use testmain::{Env, Suite};
//! # fn with_database(suite: impl Suite) -> impl Suite { |env: Env| suite.run(env.set("DB", "up")) }
//! testmain::main!(once = |suite| with_database(suite));
//! # fn main() { assert_eq!(std::env::var("DB").unwrap(), "up") }
//! ```
//!
//! - Under `cargo test`, under a debugger and on Windows it is an ordinary layer.
//! - It lies outside the other uses of `main!`. To keep it out of your home too, write
//!   `once = |suite| testenv::isolate(with_database(suite))`. All the tests then share that home.
//! - A failed set-up fails each test with its output, and is not tried again. So does one that
//!   never runs the suite.
//! - It tears down when nextest has exited, even if that was killed, and has two minutes for it. So a
//!   failed teardown cannot change nextest's status. On Linux it is printed to nextest's stderr, and
//!   `cargo tidytest nextest run` waits for it and fails.
//! - The tests get the variables and the directory of its [`Env`], and none of its hooks. A guard of
//!   treeguard's inside it watches each test, and not the layers.
//!
//! # Writing a guard
//!
//! treeguard and testenv are ordinary layers. These are the parts that they use:
//!
//! | to | use |
//! | --- | --- |
//! | check the environment after every other layer has changed it | [`Env::before_spawn`] |
//! | see and kill what the tests left running | [`Env::after_exit`] |
//! | have a directory that goes away, even after SIGKILL | [`Env::scratch`] |
//! | share state between nextest's processes | [`scratch::SharedScratch`] |
//! | know which test this process is for | [`libtest::Args`] |

mod binary;
mod debugger;
mod env;
mod innermost;
pub mod libtest;
pub mod once;
pub mod process;
pub mod scratch;
mod secrets;
mod status;
mod suite;
mod supervisor;
mod sys;

pub use binary::is_supervised;
pub use env::{Entered, Env};
pub use innermost::Tests;
pub use secrets::Secrets;
pub use status::Status;
pub use suite::{Suite, try_run};
pub use supervisor::run;

/// What the macros expand to.
#[doc(hidden)]
pub mod __macro_support {
    pub use crate::supervisor::{Registration, apply, note_libtest};
}

/// Runs this binary's `#[test]` functions inside layers.
///
/// Write it anywhere in a test binary: in `tests/x.rs`, or under `#[cfg(test)]`. The argument maps
/// the [`Tests`] to the [`Suite`] to run. Several uses in one binary nest, in no fixed order.
///
/// With `once =` before the argument, the layers run [once for a nextest run](crate#once-for-a-nextest-run).
#[macro_export]
macro_rules! main {
    (once = $layers:expr $(,)?) => {
        $crate::__register!(true, $layers);
    };
    ($layers:expr $(,)?) => {
        $crate::__register!(false, $layers);
    };
}

/// One use of [`main!`].
#[doc(hidden)]
#[macro_export]
macro_rules! __register {
    ($is_once:literal, $layers:expr) => {
        #[allow(unnameable_test_items)]
        const _: () = {
            static LAYERS: $crate::__macro_support::Registration =
                $crate::__macro_support::Registration::new($is_once, |tests, env| {
                    $crate::__macro_support::apply($layers, tests, env)
                });
            $crate::before_main!(LAYERS.register());
            $crate::__constructor!(".init_array", ".CRT$XCU", LAYERS.supervise());
            // Only a build for libtest keeps this function. Inside a constant it is no test.
            #[::core::prelude::v1::test]
            fn with_libtest() {
                $crate::before_main!($crate::__macro_support::note_libtest());
            }
        };
    };
}

/// Evaluates an expression when the program starts, before `main`.
///
/// On Linux and Windows that is also before the layers of [`main!`]. Unlike a layer, it runs in
/// every process of the binary. A panic in it aborts.
#[macro_export]
macro_rules! before_main {
    ($body:expr $(,)?) => {
        $crate::__constructor!(".init_array.00200", ".CRT$XCT", $body);
    };
}

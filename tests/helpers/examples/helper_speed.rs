//! For `cargo xtask bench`: a passing `helper!()`, or with an argument the cost of a first failure.

use std::time::Instant;

use helper_loc::{T, helper};

fn marked() {
    helper!();
}

fn empty() {}

fn fails(t: &T) {
    helper!();
    t.error("measured");
}

/// Unoptimised, a `for` loop would cost more than the calls in it.
macro_rules! repeat {
    ($function:ident) => {
        |mut calls| {
            while calls > 0 {
                ($function(), $function(), $function(), $function(), $function());
                calls -= 5;
            }
        }
    };
}

fn main() {
    let started = Instant::now();
    match std::env::args().nth(1).as_deref() {
        None => return tidytest_tests::race(31, 1_000_000, repeat!(marked), repeat!(empty)),
        Some("helper") => assert_eq!(helper_loc::run(fails).into_failures().len(), 1),
        Some(_) => assert!(std::backtrace::Backtrace::force_capture().to_string().contains("main")),
    }
    println!("[{0}, {0}]", started.elapsed().as_secs_f64());
}

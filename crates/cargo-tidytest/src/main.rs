//! `cargo tidytest`: every guard on any project, with no change to it.
//!
//! Cargo builds with the real environment, and starts each test binary through this program, as
//! its target runner. The runner moves the binary into an `Arena`, the run's temp folder and
//! home. After a finding, `blame` reruns subsets of the tests in a copy of the tree.

#![forbid(unsafe_code)]

mod arena;
mod blame;
mod cargo;
mod cli;
mod handed;
mod home;
mod output;
mod plan;
mod run;
mod runner;
mod settings;
mod stage;

use testmain::Status;
use testmain::internal::{catch_interrupts, exit};

fn main() {
    let mut args = std::env::args_os().skip(1).peekable();
    let outcome = if args.next_if_eq(runner::SUBCOMMAND).is_some() {
        catch_interrupts();
        runner::main(args)
    } else if let Some(outcome) = cargo::rustdoc::stand_in(&mut args) {
        outcome.map_err(Into::into)
    } else {
        // Cargo passes the subcommand's name first.
        args.next_if_eq("tidytest");
        cli::parse(args.collect()).and_then(|(options, mode)| {
            catch_interrupts();
            run::run(&options, mode)
        })
    };
    exit(outcome.unwrap_or_else(|error| {
        output::error(&error);
        Status::NOT_RUN
    }))
}

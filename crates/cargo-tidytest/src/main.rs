//! `cargo tidytest`: every guard on any project, with no change to it.
//!
//! One program plays five parts, each in a process of its own. docs/architecture.md draws them.
//!
//! | part | module | job |
//! | --- | --- | --- |
//! | the command | `run` | collects what the tests did, searches, decides, and prints |
//! | Cargo's target runner | `runner` | moves one test binary into the sandbox |
//! | Cargo's rustdoc | `runner::rustdoc` | makes sure that doctests are guarded and can be named |
//! | a set-up script's start | `runner::script` | confines nextest's script in an experiment |
//! | the tracer | `runner::tracer` | records and refuses the tests' system calls |

#![forbid(unsafe_code)]

mod baseline;
mod cargo;
mod cli;
mod collect;
mod encoding;
mod evidence;
mod git;
mod lab;
mod levels;
mod libtest;
mod lints;
mod locate;
mod messages;
mod output;
mod paths;
mod project;
mod run;
mod runner;
mod sandbox;
mod search;
mod settings;
mod source;
mod state;
mod sys;
mod undo;
mod verdict;

use anyhow::Result;
use testmain::Status;

fn main() {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("TIDYTEST_LOG", "off")).init();
    let status = dispatch().unwrap_or_else(|error| {
        messages::error(&format!("{error:#}"));
        Status::NOT_RUN
    });
    status.exit()
}

fn dispatch() -> Result<Status> {
    let mut args = std::env::args_os().peekable();
    let program = args.next().unwrap_or_default();
    if args.next_if_eq(runner::tracer::SUBCOMMAND).is_some() {
        return runner::tracer::main(args.next().unwrap_or_default().as_ref());
    }
    if args.next_if_eq(sys::NOBODY_SUBCOMMAND).is_some() {
        sys::become_nobody()?;
        return Ok(Status::PASSED);
    }
    testmain::process::catch_interrupts();
    if runner::rustdoc::is_started_as(program.as_ref()) {
        return runner::rustdoc::main(args.collect());
    }
    if args.next_if_eq(runner::SUBCOMMAND).is_some() {
        return runner::main(args);
    }
    if args.next_if_eq(runner::script::SUBCOMMAND).is_some() {
        return runner::script::main(args);
    }
    // Cargo passes the subcommand's name first.
    args.next_if_eq("tidytest");
    let (options, mode) = cli::parse(args.collect())?;
    if options.undo {
        let (roots, targets) = project::roots_and_targets(mode)?;
        undo::main(&roots, &targets, &options)
    } else {
        run::run(&options, mode)
    }
}

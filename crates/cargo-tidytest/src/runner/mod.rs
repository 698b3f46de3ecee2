//! Gets each test binary into the sandbox, and reports on it.
//!
//! Cargo builds with the real environment, and starts each binary through this program.

mod config;
mod confinement;
mod launch;
mod policy;
mod record;
pub(crate) mod rustdoc;
pub(crate) mod script;
mod start;
mod target_runner;
pub(crate) mod tracer;

pub(crate) use config::{CargoSetup, Confinement, RunConfig, is_served_by_run};
pub(crate) use start::{TestRun, cargo_command, command_again, run_cargo, run_command};
pub(crate) use target_runner::{SUBCOMMAND, main};

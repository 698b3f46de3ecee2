//! The lab, in which every search runs its experiments. An experiment is any run after the ordinary
//! one. It changes no file that it did not make, and reaches no server that the run did not start.
//!
//! | module | job |
//! | --- | --- |
//! | `plan`, `scenario`, `token` | what to run, and its form on the command line |
//! | `outcome` | how that went, and the `Experiments` that give it |
//! | `narrow`, `bisect` | from a failure to its smallest confirmed cause |
//! | `batch`, `pool` | many scenarios at once, each to its last test |
//! | `run`, `turn` | the `Lab`: where a scenario runs, and what it must not overlap with |
//! | `progress` | the count of experiments, and the time limit |
//! | `binaries`, `points`, `steering` | what is known of each test binary, and where its tests can pause or be held |
//! | `copy/` | the copies of the workspace, and their builds |
//! | `experiment`, `arguments`, `process`, `capture` | one run of a scenario: its command, its confinement and its output |
//! | `results`, `accesses` | what each test did, from the output and the trace |

mod accesses;
mod arguments;
mod batch;
mod binaries;
mod bisect;
mod capture;
mod copy;
mod experiment;
mod narrow;
mod outcome;
mod plan;
mod points;
mod pool;
mod process;
mod progress;
mod results;
mod run;
mod scenario;
mod steering;
pub(crate) mod token;
mod turn;

pub(crate) use batch::run_all;
pub(crate) use binaries::{Binary, Harness};
pub(crate) use copy::{Package, first_lines};
pub(crate) use narrow::{Cause, Narrowed, fails_from_delay, narrow, sharing};
pub(crate) use outcome::{Access, Experiments, Outcome, Purpose, Refused, Target, TestResult};
pub(crate) use plan::Plan;
pub(crate) use pool::map;
pub(crate) use progress::OutOfTime;
pub(crate) use run::Lab;
pub(crate) use scenario::{Build, Condition, Process, Scenario, TestId, Traced};

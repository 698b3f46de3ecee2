//! Forcing the order in which the tests of one libtest binary take their steps.
//!
//! Each test waits at its start, and later at each [`Pause`]. A *step* is what it does from one to
//! the next. Of the waiting tests, the one whose step has the lowest turn goes on. The next goes on
//! when that one pauses, ends, or sleeps behind a lock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Site;

/// How a [`Launch`](crate::Launch) is to run. Its command must start all of `tests` at once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Schedule {
    /// The tests, and when each goes on.
    pub tests: Vec<Turns>,
    /// Where they pause, besides their start and their traced calls.
    pub points: Points,
    /// Whether a test that sleeps keeps the others waiting.
    pub is_serial: bool,
    /// Whether each step gets its [`site`](Step::site). That unwinds the stack at each pause.
    pub has_sites: bool,
    /// Whether a thread that a test has started pauses too, while the test's others wait for it.
    pub pauses_workers: bool,
    /// How long the tests may be paused, if that has a limit.
    pub short_pauses: Option<ShortPauses>,
}

/// The times after which a paused test that has started goes on, and never pauses again.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ShortPauses {
    /// The one test that has no such limit, as an index into [`Schedule::tests`].
    pub spared: usize,
    /// The time at a [`Pause::Spawn`].
    pub at_spawn: Duration,
    /// The time at any other.
    pub elsewhere: Duration,
}

/// When one test takes each step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Turns {
    /// Its name.
    pub test: String,
    /// The turn of each step. Further steps have the last.
    pub turns: Vec<u32>,
    /// The least time from its first step to each.
    pub delays: Vec<Duration>,
}

/// Places in a program, by their addresses in its file. [`points`](crate::points) finds them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Points {
    /// The instructions at which a test pauses.
    pub code: BTreeMap<u64, Pause>,
    /// The other places at which the code of a line starts, each with its entry in `code`. The
    /// drops at a closing brace have one for each way out. A schedule does not pause there.
    pub same_line: BTreeMap<u64, u64>,
    /// The statics that are not the standard library's, in order. Each step is watched for a change to them.
    pub statics: Vec<Range<u64>>,
}

/// Where a test waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pause {
    /// Before it starts.
    Start,
    /// Before a line, the first time that it gets there.
    Line,
    /// Before it reads a variable.
    ReadVariable,
    /// Before it sets or removes a variable.
    WriteVariable,
    /// Before it reads the time of day, the first few times.
    Clock,
    /// As it starts to panic.
    Panic,
    /// After it has changed the current directory.
    ChangeDir,
    /// After it has opened a file to write, and before it closes that.
    Open,
    /// After it has opened a file to read, the first few times.
    Read,
    /// After another call that changes a path or uses a socket.
    Call,
    /// After it has made a child process, and before that starts its program.
    Spawn,
}

/// What happened under a [`Schedule`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Forced {
    /// The steps, in the order in which they began.
    pub steps: Vec<Step>,
    /// The tests that were under way when the process was killed for a deadlock.
    pub deadlocked: Vec<usize>,
    /// Whether some of the [`Points`] could not be set, so that the tests did not pause there.
    pub lacks_breakpoints: bool,
}

/// What one test did from one pause to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// An index into [`Schedule::tests`].
    pub test: usize,
    /// The pause that it began at.
    pub from: Pause,
    /// The address of that pause in the program's file, if it is one of the [`Points`].
    pub point: Option<u64>,
    /// The time from its test's first step to this one.
    pub began: Duration,
    /// The most that it is known to have changed.
    pub changed: Changed,
    /// Whether it began with a file open that the test later ran.
    pub holds_program: bool,
    /// The call that it ended with, or else the place at which it began.
    pub site: Option<Site>,
}

/// What a step changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Changed {
    /// Nothing that was seen.
    Nothing,
    /// A path or a socket; or it is about to read the time, after which a path may be named.
    Path,
    /// What all threads share: a static, a variable or the current directory.
    ProcessState,
}

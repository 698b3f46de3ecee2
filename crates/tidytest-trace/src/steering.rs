//! Steering what a test leaves to chance: when its threads run, which random bytes it gets, and the
//! order in which a directory is listed.
//!
//! All of it is something that a real machine can do. No sleep is cut short, and no clock is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Points, Site};

/// How the tests of a [`Launch`](crate::Launch) are steered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Steering {
    /// The seed of the system's random bytes. They still differ between draws, threads and tests.
    pub seed: u64,
    /// Another seed, for the draws at one point or else for all.
    pub other_seed: Option<(u64, Option<Point>)>,
    /// The order of each directory's entries, unless it is the disk's own.
    pub listing: Option<ListingOrder>,
    /// The one hold of each test that has one, by the test's name.
    pub holds: BTreeMap<String, Hold>,
    /// Whether each point that a test comes to gets a [`Visit`].
    pub records: bool,
    /// The lines and the panics that count as points. Each of its `same_line` must be in its `code` too.
    pub points: Points,
    /// Those of the lines that are points for the test's own thread too.
    pub test_lines: BTreeSet<u64>,
}

/// An order in which a directory may be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListingOrder {
    /// By name.
    Sorted,
    /// By name, the last first.
    Reversed,
    /// At random, with this seed.
    Shuffled(u64),
}

/// A thread's wait at a point, the first time that it gets there.
///
/// It ends early once every other thread of the test waits with no timeout, unless it follows a
/// clock reading.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// Where.
    pub point: Point,
    /// For how long.
    pub length: Duration,
    /// The part of the clock's second in which the test is to start. Its end may lie in the next.
    pub start_within: Option<Range<Duration>>,
}

/// A place in one test's run that is the same from one run of a build to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Point {
    /// The thread or the process, by its place in the tree: `[0, 2]` is the third that the test's
    /// first has started. It is empty for the test's own thread, and for a [line](Moment::Line) or a
    /// [write](Moment::Write), which any thread of a pool may come to.
    pub thread: Vec<u32>,
    /// What happens there.
    pub moment: Moment,
    /// Tells apart the points of one thread and moment: a line's address in the program's file, a
    /// spawn's number, or else a number for the stack.
    pub place: u64,
}

/// What happens at a [`Point`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Moment {
    /// A thread is about to start.
    ThreadStart,
    /// A child process is about to start its program.
    ProcessStart,
    /// It has read the clock that measures time.
    Clock,
    /// It has read the time of day.
    WallClock,
    /// It has started a thread or a process.
    Spawn,
    /// A thread that the test has started is about to write to a file.
    Write,
    /// It has slept, or a wait has timed out.
    Sleep,
    /// It has woken another thread, or written something.
    Notify,
    /// It has been woken.
    WakeUp,
    /// Any thread but the test's own is about to run a line.
    Line,
    /// The test's own thread is about to run one of the [`test_lines`](Steering::test_lines).
    TestLine,
    /// It draws random bytes.
    Draw,
    /// It has listed a directory with several entries.
    Listing,
    /// It starts to panic.
    Panic,
}

impl Moment {
    /// Whether it comes before a line, where no call is made.
    pub fn is_at_line(self) -> bool {
        matches!(self, Self::Line | Self::TestLine)
    }
}

/// What happened under a [`Steering`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Steered {
    /// Each test that started, by its name.
    pub tests: BTreeMap<String, Course>,
    /// The tests that came to their hold.
    pub held: BTreeSet<String>,
    /// Whether some of the [`Points`] could not be set.
    pub lacks_breakpoints: bool,
}

/// What one test did, if that was [recorded](Steering::records).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Course {
    /// The points that it came to, in order.
    pub visits: Vec<Visit>,
    /// The most that one of its threads slept.
    pub slept: Duration,
}

/// A test's visits to one point.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visit {
    /// The point.
    pub point: Point,
    /// The first thread to come there, named as in [`Point::thread`].
    pub thread: Vec<u32>,
    /// That thread's stack.
    pub site: Site,
    /// The time from the test's start to the first visit.
    pub first: Duration,
    /// The time to the last.
    pub last: Duration,
}

//! How far the searches have come, and how long they may go on.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::messages;

/// How often a line of progress is printed where there is no terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Progress {
    bar: ProgressBar,
    /// How many experiments have looked for a failure, to their end. A survey does not count.
    finished: AtomicUsize,
    limit: Mutex<Option<Instant>>,
    /// The thread that prints the lines ends when this is dropped.
    _printer: Sender<()>,
}

/// The error of each experiment after the time limit.
#[derive(Debug)]
pub(crate) struct OutOfTime;

impl Progress {
    pub(super) fn start(limit: Option<Duration>) -> Self {
        let (bar, started, (printer, end)) =
            (messages::progress(), Instant::now(), mpsc::channel());
        if bar.is_hidden() {
            let bar = bar.clone();
            std::thread::spawn(move || {
                while end.recv_timeout(LOG_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let (count, seconds) = (bar.position(), started.elapsed().as_secs());
                    let text = format!("experiment {count}, after {seconds} s: {}", bar.message());
                    messages::step("Searching", &text);
                }
            });
        }
        let limit = limit.and_then(|limit| started.checked_add(limit));
        Self { bar, finished: 0.into(), limit: limit.into(), _printer: printer }
    }

    pub(super) fn begin_experiment(&self, binary: &str) {
        self.bar.set_message(treeguard::text::printable(binary));
        self.bar.inc(1);
    }

    pub(super) fn finish_experiment(&self) {
        self.finished.fetch_add(1, Relaxed);
    }

    pub(super) fn finished(&self) -> usize {
        self.finished.load(Relaxed)
    }

    pub(super) fn time_left(&self) -> Result<Duration, OutOfTime> {
        let left = |limit: Instant| limit.checked_duration_since(Instant::now()).ok_or(OutOfTime);
        self.limit.lock().unwrap().map_or(Ok(Duration::MAX), left)
    }

    /// Does `work` with only half of the time that is left.
    pub(super) fn in_half_the_time<T>(&self, work: impl FnOnce() -> T) -> T {
        let (whole, now) = (*self.limit.lock().unwrap(), Instant::now());
        *self.limit.lock().unwrap() = whole.map(|end| now + end.saturating_duration_since(now) / 2);
        let result = work();
        *self.limit.lock().unwrap() = whole;
        result
    }
}

impl fmt::Display for OutOfTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time limit ended the search")
    }
}

impl std::error::Error for OutOfTime {}

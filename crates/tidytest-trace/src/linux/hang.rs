//! Tells when the tests under a schedule are deadlocked. It does no I/O.

use std::time::{Duration, Instant};

/// How long no step must begin or end before the threads are looked at, and how long they must then
/// all wait for each other.
const QUIET: Duration = Duration::from_millis(150);

/// Watches one process for a deadlock.
#[derive(Default)]
pub(super) struct DeadlockWatch {
    /// Since when every look has found all threads waiting for another.
    locked_since: Option<Instant>,
}

impl DeadlockWatch {
    /// Called on each event, since a thread that stops for the tracer was not waiting.
    pub(super) fn reset(&mut self) {
        self.locked_since = None;
    }

    /// Whether the process is deadlocked at `now`. `is_locked` tells whether each thread waits for
    /// another; it reads `/proc`, so it is asked only after a quiet time.
    pub(super) fn is_deadlocked(
        &mut self,
        now: Instant,
        last_step: Instant,
        is_locked: impl FnOnce() -> bool,
    ) -> bool {
        if now - last_step <= QUIET || !is_locked() {
            self.reset();
            return false;
        }
        now - *self.locked_since.get_or_insert(now) > QUIET
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_threads_that_stay_locked_are_deadlocked() {
        // A look each 100 ms: `l` finds all locked, `.` finds one awake, and `e` follows an event.
        for (looks, expected) in [
            ("llll", Some(3)),
            ("ll.ll.ll", None),
            ("llelele", None),
            ("....lll", Some(6)),
            ("llelll", Some(4)),
        ] {
            let (start, mut watch) = (Instant::now(), DeadlockWatch::default());
            let found = looks.chars().zip(1..).position(|(look, nth)| {
                if look == 'e' {
                    watch.reset();
                }
                watch.is_deadlocked(start + nth * Duration::from_millis(100), start, || look != '.')
            });
            assert_eq!(found, expected, "{looks}");
        }
    }
}

//! Waiting where the OS has no event to block on.

use std::io;
use std::time::{Duration, Instant};

/// Whether `done` became true within `limit`.
pub(super) fn until(
    limit: Duration,
    mut done: impl FnMut() -> io::Result<bool>,
) -> io::Result<bool> {
    let started = Instant::now();
    while !done()? {
        if started.elapsed() >= limit {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(true)
}

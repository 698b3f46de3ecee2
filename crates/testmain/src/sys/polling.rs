//! Waiting where the OS has no event to block on.

use std::io;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

/// The status of `process`, or `None` if `limit` passes first.
pub(super) fn wait(process: &mut Child, limit: Option<Duration>) -> io::Result<Option<ExitStatus>> {
    let Some(limit) = limit else { return process.wait().map(Some) };
    until(limit, || Ok(process.try_wait()?.is_some()))?;
    process.try_wait()
}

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

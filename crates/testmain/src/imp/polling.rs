//! Waiting where the OS has no event to block on.

use std::io;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

/// Whether `done` became true in time.
pub(super) fn until(
    limit: Instant,
    mut done: impl FnMut() -> io::Result<bool>,
) -> io::Result<bool> {
    while !done()? {
        if Instant::now() >= limit {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(true)
}

/// Waits for `child`, which is killed at the deadline.
pub(super) fn wait(child: &mut Child, deadline: Option<Instant>) -> io::Result<ExitStatus> {
    if let Some(deadline) = deadline
        && !until(deadline, || Ok(child.try_wait()?.is_some()))?
    {
        child.kill()?;
    }
    child.wait()
}

//! Turns at what the whole machine shares: its ports, servers and temp directories.
//!
//! Searches take turns by locks on directories that all of them have, which a lock does not change.

use std::fs::{File, TryLockError};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use testmain::process::interrupted;

use super::progress::Progress;
use crate::messages;

/// The second lock is the turn. A search waits for that with the first, so the one that has just had
/// a turn cannot take the next too.
const LOCKS: [&str; 2] = ["/var/tmp", "/tmp"];
/// A longer wait gets a note.
const SILENT_WAIT: Duration = Duration::from_secs(5);
/// A search that keeps its turn for longer is taken to be suspended, and is not waited for again.
const LONGEST_TURN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Turns(Mutex<Waits>);

#[derive(Default)]
struct Waits {
    has_said: bool,
    /// Whether the last wait ran out.
    has_given_up: bool,
}

impl Turns {
    /// Waits until no other experiment uses the machine. The turn lasts until the result is dropped.
    pub(super) fn take(&self, progress: &Progress) -> Result<impl Sized> {
        let mut waits = self.0.lock().unwrap();
        let started = Instant::now();
        let longest = if waits.has_given_up { Duration::ZERO } else { LONGEST_TURN };
        waits.has_given_up = false;
        let [queue, turn] = LOCKS.map(|dir| File::open(dir).ok());
        for lock in [&queue, &turn].into_iter().flatten() {
            while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
                progress.time_left()?;
                if started.elapsed() >= longest || interrupted().is_some() {
                    waits.has_given_up = true;
                    break;
                }
                if started.elapsed() > SILENT_WAIT && !std::mem::replace(&mut waits.has_said, true)
                {
                    messages::note(
                        "waiting for another search, which also uses a port or a shared temp directory",
                    );
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Ok((turn, waits))
    }
}

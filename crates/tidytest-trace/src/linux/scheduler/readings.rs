//! Lets the tests that are about to read the time of day do so at one moment, as on several cores.
//!
//! Tests take turns under a schedule, so no two would ever read the same millisecond. A test that
//! waits at its reading while another reads might as well have read then, and waited afterwards.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::super::sys::{Resume, Tid};

#[derive(Default)]
pub(in super::super) struct Readings {
    /// The threads that wait at a reading, each with the time that it will get, once that is known.
    waiting: HashMap<Tid, Option<Duration>>,
    /// The same for those that have gone on, and whose call has yet to return.
    reading: HashMap<Tid, Option<Duration>>,
    /// Those of them that have entered the call. A signal may keep the tracer from seeing that.
    in_call: HashSet<Tid>,
}

impl Readings {
    pub(super) fn pause(&mut self, tid: Tid) {
        self.waiting.insert(tid, None);
    }

    /// How `tid` goes on from its pause, in place of `resume`.
    pub(super) fn go_on(&mut self, tid: Tid, resume: Resume) -> Resume {
        let Some(time) = self.waiting.remove(&tid) else { return resume };
        self.reading.insert(tid, time);
        Resume::UntilCallExit
    }

    /// Called as `tid` enters or leaves a call. It says how to go on if that is its reading.
    pub(in super::super) fn at_call(&mut self, tid: Tid) -> Option<Resume> {
        let shared = self.reading.remove(&tid)?;
        if let Some((libc::SYS_clock_gettime, _)) = tid.entered_call() {
            self.reading.insert(tid, shared);
            self.in_call.insert(tid);
            return Some(Resume::UntilCallExit);
        } else if !self.in_call.remove(&tid) {
            return None;
        }
        let address = tid.registers()?.args()[1];
        if let Some(time) = shared {
            let words = [time.as_secs(), time.subsec_nanos().into()].map(u64::to_ne_bytes);
            tid.write(address, words.as_flattened()).ok()?;
        } else {
            // No two get the very same time, which real machines all but never give.
            let now = tid.read_timespec(address)?;
            for (time, nth) in self.waiting.values_mut().filter(|time| time.is_none()).zip(1..) {
                *time = Some(now + Duration::from_micros(nth));
            }
        }
        Some(Resume::Continue)
    }
}

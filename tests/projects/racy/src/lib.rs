//! A clock for the demo, whose tests all set the one time.

use std::sync::atomic::{AtomicU64, Ordering};

static TICKS: AtomicU64 = AtomicU64::new(0);

pub fn set_ticks(ticks: u64) {
    TICKS.store(ticks, Ordering::SeqCst);
}

pub fn is_due(alarm: u64) -> bool {
    TICKS.load(Ordering::SeqCst) >= alarm
}

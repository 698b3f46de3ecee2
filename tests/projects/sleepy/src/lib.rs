//! A link for the demo, which comes up on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub struct Link {
    up: Arc<AtomicBool>,
}

impl Link {
    pub fn reconnect(&self) {
        let up = self.up.clone();
        std::thread::spawn(move || {
            up.store(true, Ordering::SeqCst);
        });
    }

    pub fn is_up(&self) -> bool {
        self.up.load(Ordering::SeqCst)
    }
}

#[test]
fn reconnects() {
    let link = Link::default();
    link.reconnect();
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(link.is_up());
}

//! The FUSE mounts that tests serve themselves.
//!
//! If the tracer looked inside one, it would wait for a thread that may be waiting for the tracer.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::proc;
use super::sys::Tid;

/// A server opens this before it mounts.
pub(super) const DEVICE: &str = "/dev/fuse";

#[derive(Default)]
pub(super) struct FuseMounts {
    /// The mounts of other programs. It is set when a test first opens the device.
    foreign: OnceLock<Vec<PathBuf>>,
}

impl FuseMounts {
    pub(super) fn expect_mounts(&self, tid: Tid) {
        self.foreign.get_or_init(|| proc::fuse_mounts(tid));
    }

    /// The mounts that have appeared since then, as `tid` sees them.
    pub(super) fn served_mounts(&self, tid: Tid) -> Vec<PathBuf> {
        let Some(foreign) = self.foreign.get() else { return Vec::new() };
        proc::fuse_mounts(tid).into_iter().filter(|mount| !foreign.contains(mount)).collect()
    }
}

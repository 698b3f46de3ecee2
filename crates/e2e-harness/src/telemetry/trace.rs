use std::fmt;
use std::hash::{BuildHasher, RandomState};

/// A W3C trace id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Trace(u128);

impl Trace {
    pub(crate) fn new() -> Self {
        // Each state has a key of its own, from the OS.
        let random = RandomState::new();
        Self(u128::from(random.hash_one(0)) << 64 | u128::from(random.hash_one(1)))
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(u128::from_be_bytes(bytes.try_into().ok()?)))
    }

    /// A `traceparent` that asks for the trace to be sampled.
    pub(crate) fn parent_header(self) -> String {
        format!("00-{self}-{:016x}-01", self.call_span())
    }

    /// The id of the span that the call stands for, which any process can work out. It is not zero.
    pub(super) fn call_span(self) -> u64 {
        self.0 as u64 | 1
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

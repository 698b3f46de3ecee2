//! The functions that have called `helper!()`.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use super::stack::{Frame, Stack};

const PROBE: &str = "__helper_loc_probe";

static SITES: Mutex<Vec<&'static Site>> = Mutex::new(Vec::new());

/// One `helper!()` in the source.
pub struct Site {
    /// The instance that called last.
    pub latest: AtomicUsize,
    first: OnceLock<Box<Mark>>,
    listed: Once,
}

/// Dropped after a helper's last call, which therefore cannot replace the helper's frame.
pub struct NoTailCall;

impl Drop for NoTailCall {
    #[inline(always)]
    fn drop(&mut self) {
        std::hint::black_box(());
    }
}

/// One instance of a helper.
struct Mark {
    instance: usize,
    /// The probe, unless it was optimised away, and the helper.
    stack: Stack,
    helper: OnceLock<Option<Helper>>,
    /// A list that can be read with no lock.
    next: OnceLock<Box<Mark>>,
}

/// What the debug info says about a mark.
pub(super) struct Helper {
    pub(super) frame: Frame,
    pub(super) is_optimised: bool,
}

impl Site {
    /// A helper that has not been called.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self { latest: AtomicUsize::new(0), first: OnceLock::new(), listed: Once::new() }
    }

    /// Notes who is calling, unless this instance has called before. It reads no debug info.
    #[inline(never)]
    pub fn register(&'static self, instance: usize) {
        // A constant would be promoted off the stack.
        let local = std::hint::black_box(0);
        let mut slot = &self.first;
        loop {
            let mark = slot.get_or_init(|| {
                let stack = Stack::above(&local, 2);
                Box::new(Mark { instance, stack, helper: OnceLock::new(), next: OnceLock::new() })
            });
            if mark.instance == instance {
                break;
            }
            slot = &mark.next;
        }
        self.listed.call_once(|| SITES.lock().unwrap_or_else(PoisonError::into_inner).push(self));
        self.latest.store(instance, Ordering::Relaxed);
    }
}

/// Whether any helper has been called.
pub(super) fn any() -> bool {
    !SITES.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
}

/// Every helper that has been called.
pub(super) fn helpers() -> Vec<&'static Helper> {
    let sites = SITES.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let marks = sites
        .into_iter()
        .flat_map(|site| std::iter::successors(site.first.get(), |mark| mark.next.get()));
    marks.filter_map(|mark| mark.helper.get_or_init(|| mark.resolve()).as_ref()).collect()
}

impl Mark {
    fn resolve(&self) -> Option<Helper> {
        let mut frames = self.stack.resolve().into_iter().peekable();
        let probe = frames.next_if(|frame| frame.name.ends_with(PROBE));
        Some(Helper {
            frame: frames.next()?,
            is_optimised: probe.is_none_or(|probe| probe.is_inlined),
        })
    }
}

impl Helper {
    /// Whether `frame` is this helper, and if so whether that is certain.
    pub(super) fn is(&self, frame: &Frame) -> Option<bool> {
        let own = &self.frame;
        let is_same_name = !own.symbol.is_empty() && own.symbol == frame.symbol;
        match own.entry.zip(frame.entry) {
            _ if own.is_qualified() && frame.is_qualified() => {
                is_same_name.then_some(!self.is_optimised)
            }
            Some((own, other)) => (own == other).then_some(!self.is_optimised),
            // All the closures of a file may be called `{closure#0}`.
            None => {
                (is_same_name && own.file == frame.file && own.line <= frame.line).then_some(false)
            }
        }
    }
}

//! Lets code that must be `'static` call a closure that lives further up the same stack.

use std::cell::Cell;

thread_local! {
    static LENT: Cell<Option<*mut dyn FnMut()>> = const { Cell::new(None) };
}

/// Runs `body`, during which [`call_lent`] on this thread calls `task`, at most once.
pub(crate) fn lend<R>(task: &mut dyn FnMut(), body: impl FnOnce() -> R) -> R {
    struct Loan;
    impl Drop for Loan {
        fn drop(&mut self) {
            LENT.set(None);
        }
    }
    // SAFETY: only the lifetime changes, and `Loan` clears the pointer before the borrow ends.
    let task =
        unsafe { std::mem::transmute::<&mut dyn FnMut(), *mut (dyn FnMut() + 'static)>(task) };
    let _loan = Loan;
    LENT.set(Some(task));
    body()
}

pub(crate) fn call_lent() {
    if let Some(task) = LENT.take() {
        // SAFETY: `lend` is still running on this thread, and taking the pointer makes it the only one.
        unsafe { (*task)() }
    }
}

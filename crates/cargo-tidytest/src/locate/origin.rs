//! Fills in an origin from the stack of its call.

use std::path::Path;
use std::rc::Rc;

use tidytest_trace::CallSite;

use super::locator::{self, Locator};
use crate::evidence::{Frame, Origin, TestKind};

/// The modules whose functions run a closure once, for whichever test gets there first.
const ONCE: [&str; 10] = [
    "std::sync::once",
    "std::sync::poison::once",
    "std::sync::once_lock",
    "std::sync::lazy_lock",
    "std::sys::sync::once",
    "once_cell",
    "lazy_static",
    "parking_lot::once",
    "spin::once",
    "tokio::sync::once_cell",
];
const STANDARD_CRATES: [&str; 3] = ["std", "core", "alloc"];

/// Gives `origin` its lines. `site` has indexes into `frames`, and `program` is its test binary.
pub(crate) fn locate(
    origin: &mut Origin,
    site: CallSite,
    frames: &[Rc<Frame>],
    locator: &mut Locator<'_>,
    program: Option<&Path>,
) {
    let [stack, thread_start] = [site.stack, site.thread_start]
        .map(|stack| stack.iter().map(|&index| frames[index as usize].clone()).collect::<Vec<_>>());
    // A child process's stack is the one that started it, which says nothing of whom it serves.
    if origin.test.is_none() && site.command.is_none() {
        origin.test = locator.test_on_stack(&stack);
    }
    // A doctest has no line tables of its own, so its first line stands for it.
    let doctest = origin.test.as_deref().and_then(locator::of_doctest);
    if doctest.is_some() {
        origin.kind = TestKind::Doctest;
    }
    let innermost = |stack: &[Rc<Frame>]| stack.iter().find_map(|frame| frame.location.clone());
    origin.location = innermost(&stack).or(doctest.clone());
    origin.called_from =
        doctest.or_else(|| locator.line_in_test(&stack, origin.test.as_deref(), program));
    origin.called_from.take_if(|outer| Some(&*outer) == origin.location.as_ref());
    if origin.location.is_none() {
        origin.thread_start = innermost(&thread_start);
    }
    origin.setup = setup(&stack);
    (origin.stack, origin.command) = (stack, site.command);
}

/// The function that the innermost `Once` on the stack runs.
fn setup(stack: &[Rc<Frame>]) -> Option<String> {
    let once = stack.iter().position(|frame| ONCE.iter().any(|module| frame.is_in(module)))?;
    // The crate of a frame with no symbol is empty. libc's are further in than any of Rust's.
    let is_callee = |frame: &&Rc<Frame>| {
        !frame.item().is_empty() && !STANDARD_CRATES.contains(&frame.crate_name())
    };
    // With no debug information, the real callee may have been inlined without a trace.
    let callee = stack[..once]
        .iter()
        .rfind(is_callee)
        .filter(|frame| frame.location.is_some() || frame.foreign_location.is_some());
    Some(callee.map_or("", |frame| frame.item()).to_owned())
}

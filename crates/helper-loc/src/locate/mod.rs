//! Finds the first caller that is not a helper.
//!
//! A helper is known by its symbol or its address. Its name alone would not do: all the closures of
//! a function share one.

mod marks;
mod stack;

use std::fmt;
use std::panic::Location;
use std::path::{Path, PathBuf};

pub use marks::{NoTailCall, Site};
pub(crate) use stack::{Frame, Stack};

use marks::Helper;

/// Where a report points.
pub(crate) struct Place {
    file: PathBuf,
    line: u32,
    column: u32,
    is_certain: bool,
}

/// The place for a report that the compiler would put at `origin`.
pub(crate) fn place_of(origin: &Location<'_>) -> Place {
    locate(origin, |_| 0)
}

/// The same for an `origin` that was noted earlier, by a function that has since been called into.
pub(crate) fn place_of_earlier(origin: &Location<'_>) -> Place {
    locate(origin, |frames| {
        frames.iter().position(|frame| frame.is_in(origin)).unwrap_or(frames.len())
    })
}

/// The same for an `origin` whose `stack` was captured then.
pub(crate) fn place_in(origin: &Location<'_>, stack: &Stack) -> Place {
    place_among(origin, &if marks::any() { stack.resolve() } else { Vec::new() })
}

fn locate(origin: &Location<'_>, first: impl Fn(&[Frame]) -> usize) -> Place {
    let frames = if marks::any() { Stack::capture().resolve() } else { Vec::new() };
    place_among(origin, &frames[first(&frames)..])
}

fn place_among(origin: &Location<'_>, frames: &[Frame]) -> Place {
    let own = || Place {
        file: origin.file().into(),
        line: origin.line(),
        column: origin.column(),
        is_certain: true,
    };
    relocate(origin, frames).unwrap_or_else(own)
}

/// The caller to blame, if `origin` is in a helper and the debug info names one.
pub(crate) fn relocate(origin: &Location<'_>, frames: &[Frame]) -> Option<Place> {
    let is_origin = |frame: &Frame| frame.line == origin.line() && frame.is_in(origin);
    // `#[track_caller]` may have moved the origin up already; a macro may hide its line.
    let start = frames.iter().position(is_origin);
    let (caller, is_certain) =
        Walk { helpers: marks::helpers(), frames }.caller(start.unwrap_or(0))?;
    if is_origin(caller) || caller.line == 0 {
        return None;
    }
    let file = as_the_compiler_names_it(caller.file.as_ref()?, origin, frames);
    Some(Place { file, line: caller.line, column: caller.column, is_certain })
}

struct Walk<'f> {
    helpers: Vec<&'static Helper>,
    frames: &'f [Frame],
}

impl<'f> Walk<'f> {
    /// The first frame from `start` that is the user's and no helper, and whether that is certain.
    fn caller(&self, start: usize) -> Option<(&'f Frame, bool)> {
        let mut last_helper: Option<&Frame> = None;
        let (mut is_certain, mut is_blocked_on) = (true, false);
        for (index, frame) in self.frames.iter().enumerate().skip(start) {
            if let Some(is_sure) = self
                .mark_of(frame)
                .map(|(_, is_sure)| is_sure)
                .or_else(|| self.written_in_helper(index))
            {
                // `#[test]` calls the test from a closure that bears the test's name.
                let wraps_test =
                    last_helper.is_some_and(|test| stack::parent(&frame.name) == Some(&test.name));
                last_helper = if wraps_test { last_helper } else { Some(frame) };
                (is_certain, is_blocked_on) = (is_certain && is_sure, false);
            } else if frame.starts_task() {
                break;
            } else if frame.is_plumbing() {
                is_blocked_on |= frame.name.contains("block_on");
            } else if frame.file.is_none() {
                // With no debug info, this may be the very caller.
                last_helper?;
                is_certain = false;
            } else if is_blocked_on && stack::parent(&last_helper?.name) == Some(&frame.name) {
                // `#[tokio::test]` turns the test into an async block, and blocks on that.
                break;
            } else {
                // A bare name does not show the two cases above, nor whose closure it is.
                let may_mislead =
                    !frame.is_qualified() && (is_blocked_on || frame.name.starts_with('{'));
                return last_helper.map(|_| (frame, is_certain && !may_mislead));
            }
        }
        last_helper.map(|frame| (frame, is_certain))
    }

    fn mark_of(&self, frame: &Frame) -> Option<(&Helper, bool)> {
        self.helpers
            .iter()
            .filter_map(|helper| Some((*helper, helper.is(frame)?)))
            .max_by_key(|(_, is_sure)| *is_sure)
    }

    /// Whether the frame is a closure that a helper defines, and if so whether that is certain.
    fn written_in_helper(&self, index: usize) -> Option<bool> {
        let closure = &self.frames[index];
        closure.parents().find_map(|parent| {
            if stack::parent(parent).is_none() {
                return self
                    .helpers
                    .iter()
                    .find(|helper| helper.frame.name == parent)
                    .map(|helper| !helper.is_optimised);
            }
            let namesakes = self.frames[index + 1..]
                .iter()
                .filter(|frame| frame.name == parent && frame.file == closure.file);
            // Of the closures with that name, the one that starts last before this one holds it.
            let start = |frame: &'f Frame| match self.mark_of(frame) {
                // The closure's real parent may have returned, and left only this namesake.
                Some((helper, is_sure)) => {
                    (helper.frame.line, frame.reaches(closure.line).then_some(is_sure))
                }
                None => (frame.first_line().unwrap_or(closure.line), None),
            };
            namesakes.map(start).filter(|(line, _)| *line <= closure.line).max()?.1
        })
    }
}

/// Debug info has absolute paths, and the compiler's own are relative to the workspace.
fn as_the_compiler_names_it(file: &Path, origin: &Location<'_>, frames: &[Frame]) -> PathBuf {
    let relative = Path::new(origin.file());
    let absolute = frames
        .iter()
        .filter_map(|frame| frame.file.as_deref())
        .find(|file| relative.is_relative() && file.ends_with(relative));
    let root = absolute
        .and_then(|file| file.ancestors().nth(relative.components().count()))
        .filter(|root| file.starts_with(root));
    let root =
        root.or_else(|| file.ancestors().find(|directory| directory.join("Cargo.lock").exists()));
    root.and_then(|root| file.strip_prefix(root).ok()).unwrap_or(file).to_owned()
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let doubt = if self.is_certain { "" } else { " (approximate)" };
        write!(f, "{}:{}:{}{doubt}", self.file.display(), self.line, self.column)
    }
}

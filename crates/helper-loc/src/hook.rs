//! The panic hook that moves a plain panic to the helper's caller.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Write;
use std::panic::{self, PanicHookInfo};
use std::sync::Once;

use crate::locate::{self, Frame, Stack};
use crate::sys;

thread_local! {
    /// Whether this thread's panic is being reported at another place.
    static IS_MOVED: Cell<bool> = const { Cell::new(false) };
}

// Before `main`, std's hook is not yet wrapped by libtest's or replaced by the user's. So this one
// lies under them all, and keeps std from repeating a moved panic at its old place.
sys::before_main!({
    let std_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_MOVED.get() {
            std_hook(info);
        }
    }));
});

/// Puts the hook on top of the others, and tells whether it is in place.
///
/// A thread that is panicking cannot set one.
pub fn install() -> bool {
    static INSTALL: Once = Once::new();
    if !INSTALL.is_completed() && !std::thread::panicking() {
        INSTALL.call_once(|| {
            let previous = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                let report = moved_report(info);
                IS_MOVED.set(report.is_some());
                previous(info);
                IS_MOVED.set(false);
                // Last, since nextest takes the last header; by `eprint!`, so that libtest captures it.
                if let Some(report) = report {
                    eprint!("{report}");
                }
            }));
        });
    }
    INSTALL.is_completed()
}

pub(crate) fn message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("Box<dyn Any>")
}

fn moved_report(info: &PanicHookInfo<'_>) -> Option<String> {
    let origin = info.location()?;
    let stack = Stack::capture();
    let frames = stack.resolve();
    let place = locate::relocate(origin, &frames)?;
    let thread = std::thread::current();
    let (name, message) = (thread.name().unwrap_or("<unnamed>"), message(info.payload()));
    let header = format!(
        "\nthread '{name}' panicked at {place}:\n{message}\nnote: raised in a helper, at {origin}\n"
    );
    Some(match std::env::var_os("RUST_BACKTRACE") {
        Some(style) if style == "full" => header + &listing(&stack.resolve_until(|_| false)),
        Some(style) if style != "0" => header + &listing(short(&frames)),
        _ => {
            header
                + "note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace\n"
        }
    })
}

/// The frames that std's own short backtrace has.
fn short(frames: &[Frame]) -> &[Frame] {
    let start = frames.iter().position(|frame| frame.name.contains("__rust_end_short_backtrace"));
    &frames[start.map_or(0, |start| start + 1)..]
}

fn listing(frames: &[Frame]) -> String {
    let mut text = "stack backtrace:\n".to_owned();
    for (index, Frame { name, file, line, column, .. }) in frames.iter().enumerate() {
        let _ = writeln!(text, "{index:>4}: {}", if name.is_empty() { "<unknown>" } else { name });
        if let Some(file) = file {
            let _ = writeln!(text, "             at {}:{line}:{column}", file.display());
        }
    }
    text
}

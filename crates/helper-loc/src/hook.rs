//! The panic hook that moves a plain panic to the helper's caller.

use std::any::Any;
use std::fmt::Write;
use std::panic::{self, PanicHookInfo};
use std::sync::{Once, OnceLock};

use crate::locate::{self, Frame, Stack};

type Hook = dyn Fn(&PanicHookInfo<'_>) + Send + Sync;

/// Whether the hook is in place. A thread that is panicking cannot set one.
pub(crate) fn install() -> bool {
    static INSTALL: Once = Once::new();
    if !INSTALL.is_completed() && !std::thread::panicking() {
        INSTALL.call_once(|| {
            let previous = panic::take_hook();
            // Taking it again gives std's own.
            let is_default = std::ptr::eq(&*previous, &*panic::take_hook());
            let is_built_in = OnceLock::new();
            panic::set_hook(Box::new(move |info| {
                let report = moved_report(info);
                // The built-in hook would only repeat the message at the old place.
                if report.is_none()
                    || !is_built_in.get_or_init(|| is_default || is_libtests(&*previous))
                {
                    previous(info);
                }
                // Last, since nextest takes the last header; by `eprint!`, so that libtest captures it.
                report.inspect(|report| eprint!("{report}"));
            }));
        });
    }
    INSTALL.is_completed()
}

/// Whether `hook` is the wrapper that libtest puts around std's. Only the name of its code tells.
fn is_libtests(hook: &Hook) -> bool {
    /// After the destructor, the size and the alignment come `call_once`, `call_mut` and `call`.
    const CALL: usize = 5;
    // SAFETY: rustc lays out a `dyn Fn` as a data pointer and a pointer to a static table of six
    // words. The address is only looked up, never called. A test fails if that layout changes.
    let code =
        unsafe { std::mem::transmute::<&Hook, [*const *mut u8; 2]>(hook)[1].add(CALL).read() };
    let mut name = String::new();
    backtrace::resolve(code.wrapping_add(1).cast(), |symbol| {
        name = symbol.name().map(|name| format!("{name:#}")).unwrap_or_default();
    });
    name.starts_with("test::test_main")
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

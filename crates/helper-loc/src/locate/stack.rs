//! Return addresses, which are cheap to take, and what the debug info says about them.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

/// Where `helper-loc`'s own frames are.
const OWN_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
/// Where the standard library's and dependencies' frames are.
const FOREIGN_SOURCE: [&str; 5] =
    ["/rustc/", "/rust/deps/", "/rustlib/src/", "/registry/src/", "/git/checkouts/"];
const FOREIGN_CRATES: [&str; 6] =
    ["std::", "core::", "alloc::", "test::", "__rust", "helper_loc::"];
/// How a closure or an async body is set off from its parent's name: legacy, v0 and MSVC.
const CLOSURE_MARKS: [&str; 5] =
    ["::{{closure}}", "::{closure", "::closure$", "::async_fn$", "::async_block$"];

thread_local! {
    /// While a clean-up runs: where its frames end, and the stack that registered it.
    static SPLICE: RefCell<Option<(usize, Stack)>> = const { RefCell::new(None) };
}

/// The calls under way at one moment, the innermost first.
#[derive(Clone)]
pub(crate) struct Stack(Vec<backtrace::Frame>);

/// One function on a stack. It may have been inlined into the next.
#[derive(Default)]
pub(crate) struct Frame {
    /// The function's name in the debug info. It is mangled, or with only line tables a bare
    /// `check<u32>`.
    pub(super) symbol: String,
    pub(crate) name: String,
    pub(crate) file: Option<PathBuf>,
    pub(crate) line: u32,
    pub(crate) column: u32,
    pub(super) is_inlined: bool,
    /// Where its code starts, if it is not inlined and the platform tells.
    pub(super) entry: Option<usize>,
    /// Where it goes on after the call that it is in.
    address: usize,
}

impl Stack {
    /// The stack, as if a running clean-up had been called where it was registered.
    pub(crate) fn capture() -> Self {
        let splice = SPLICE.try_with(|splice| splice.borrow().clone()).ok().flatten();
        let (end, registered) = splice.unwrap_or((usize::MAX, Self(Vec::new())));
        let mut frames = Vec::new();
        backtrace::trace(|frame| {
            let is_within = frame.sp().addr() <= end;
            frames.extend(is_within.then(|| frame.clone()));
            is_within
        });
        frames.extend(registered.0);
        Self(frames)
    }

    /// The `count` frames above the function that holds `local`.
    pub(super) fn above(local: &u8, count: usize) -> Self {
        let mut frames = Vec::new();
        backtrace::trace(|frame| {
            if frame.sp().addr() > std::ptr::from_ref(local).addr() {
                frames.push(frame.clone());
            }
            frames.len() < count
        });
        Self(frames)
    }

    /// Runs `body` as if this stack had called it.
    #[inline(never)]
    pub(crate) fn with_as_caller<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<(usize, Stack)>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SPLICE.set(self.0.take());
            }
        }
        let local = 0u8;
        let end = std::ptr::from_ref(std::hint::black_box(&local)).addr();
        let _restore = Restore(SPLICE.replace(Some((end, self.clone()))));
        body()
    }

    /// Reads the debug info, which is slow the first time, up to the start of the test or thread.
    ///
    /// What lies beyond is libc's, whose debug info can take longer to load than all the rest.
    pub(crate) fn resolve(&self) -> Vec<Frame> {
        self.resolve_until(|frame| frame.name.contains("__rust_begin_short_backtrace"))
    }

    pub(crate) fn resolve_until(&self, is_end: impl Fn(&Frame) -> bool) -> Vec<Frame> {
        let mut frames = Vec::new();
        for raw in &self.0 {
            let first = frames.len();
            backtrace::resolve_frame(raw, |symbol| frames.push(Frame::inlined(symbol)));
            if let Some(end) = frames[first..].iter().position(&is_end) {
                frames.truncate(first + end);
                break;
            } else if frames.len() == first {
                frames.push(Frame::default());
            }
            let outermost = frames.last_mut().expect("one was just added");
            (outermost.is_inlined, outermost.address) = (false, raw.ip().addr());
            // Apple's and Windows's unwinders answer with the return address.
            outermost.entry = Some(raw.symbol_address().addr())
                .filter(|&entry| entry != raw.ip().addr() && entry != 0);
        }
        frames
    }
}

impl Frame {
    fn inlined(symbol: &backtrace::Symbol) -> Self {
        Self {
            symbol: symbol.name().and_then(|name| name.as_str()).unwrap_or_default().to_owned(),
            name: symbol.name().map(|name| format!("{name:#}")).unwrap_or_default(),
            file: symbol.filename().map(Path::to_owned),
            line: symbol.lineno().unwrap_or(0),
            column: symbol.colno().unwrap_or(1),
            is_inlined: true,
            entry: None,
            address: 0,
        }
    }

    pub(super) fn is_in(&self, location: &std::panic::Location<'_>) -> bool {
        self.file.as_ref().is_some_and(|file| file.ends_with(location.file()))
    }

    /// Whether its name has the whole path, and so tells it from every other function.
    pub(super) fn is_qualified(&self) -> bool {
        self.name.starts_with('<')
            || self.name.split('<').next().is_some_and(|path| path.contains("::"))
    }

    /// Whether it is the standard library's, a dependency's or this crate's.
    pub(super) fn is_plumbing(&self) -> bool {
        match &self.file {
            Some(file) => {
                file.starts_with(OWN_SOURCE)
                    || is_vendored(file)
                    || FOREIGN_SOURCE.iter().any(|part| self.is_under(part))
            }
            None => FOREIGN_CRATES
                .iter()
                .any(|prefix| self.name.trim_start_matches('<').starts_with(prefix)),
        }
    }

    /// Whether an executor starts a spawned task here. Whoever is above did not call the task.
    pub(super) fn starts_task(&self) -> bool {
        let is_task = ["/runtime/task/", "/async-task"].iter().any(|part| self.is_under(part));
        self.is_plumbing() && (is_task || self.name.contains("LocalPool"))
    }

    /// The names of the functions that this closure is written in, the innermost first.
    pub(super) fn parents(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(parent(&self.name), |name| parent(name))
    }

    /// The line on which the function starts, where the platform tells.
    pub(super) fn first_line(&self) -> Option<u32> {
        let mut line = None;
        // An address is taken for a return address, and stepped back by one.
        backtrace::resolve(std::ptr::without_provenance_mut(self.entry? + 1), |symbol| {
            line = symbol.lineno()
        });
        line
    }

    /// Whether the function's text goes on as far as `line`, judging by the code after this call.
    pub(super) fn reaches(&self, line: u32) -> bool {
        const FARTHEST: usize = 16 << 10;
        let later = (self.address..self.address + FARTHEST).step_by(2).map_while(|address| {
            let mut outermost = None;
            backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
                outermost = Some(Self::inlined(symbol))
            });
            outermost.filter(|frame| frame.symbol == self.symbol)
        });
        self.line >= line
            || later.into_iter().any(|frame| frame.file == self.file && frame.line >= line)
    }

    fn is_under(&self, part: &str) -> bool {
        self.file
            .as_ref()
            .is_some_and(|file| file.to_string_lossy().replace('\\', "/").contains(part))
    }
}

/// `cargo vendor` puts this file in each package. A directory of the user's may be called `vendor` too.
fn is_vendored(file: &Path) -> bool {
    file.ancestors().skip(1).any(|directory| directory.join(".cargo-checksum.json").exists())
}

/// The name of the function that the closure `name` is written in.
pub(super) fn parent(name: &str) -> Option<&str> {
    let start = CLOSURE_MARKS.iter().filter_map(|mark| name.rfind(mark)).max()?;
    // A closure's type may also stand among a function's generic arguments.
    let (parent, rest) = name.split_at(start);
    (rest.matches('>').count() <= rest.matches('<').count()).then_some(parent)
}

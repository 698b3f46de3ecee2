//! Says which test, and which source line, changed a path, used a socket or started a process.
//!
//! Three processes take part, and all must be one build of one program:
//!
//! - The *tracer* calls [`serve`] with a [`Policy`], which says what to record and what to refuse.
//! - A *runner* calls [`attach`] on each command before it starts it, or [`enter`] before it
//!   becomes the command.
//! - The *owner* starts the tracer, and after the tests asks it for the [`Trace`].
//!
//! ```no_run
//! use std::path::Path;
//! use std::process::Command;
//! use tidytest_trace::{FilePolicy, Launch, Policy, Tracer, Zone};
//!
//! struct WatchOut;
//!
//! impl FilePolicy for WatchOut {
//!     fn zone(&self, path: &Path) -> Zone {
//!         if path.starts_with("/srv/out") { Zone::Watched } else { Zone::Free }
//!     }
//! }
//!
//! if std::env::args().any(|arg| arg == "--tracer") {
//!     return tidytest_trace::serve(Policy::new(WatchOut));
//! }
//! let socket = Path::new("/run/user/1000/tracer.sock");
//! let mut own = Command::new(std::env::current_exe()?);
//! own.arg("--tracer");
//! let mut tracer = Tracer::start(own, socket)?;
//!
//! let mut tests = Command::new("target/debug/deps/app-0123456789abcdef");
//! tidytest_trace::attach(socket, &mut tests, Launch::new(1))?;
//! tests.status()?;
//!
//! let trace = tracer.finish()?;
//! for (path, sites) in &trace.authors {
//!     let stacks = tracer.call_sites(sites)?;
//!     println!("{path:?} by {:?} at {:?}", trace.caller(sites[0]).test, stacks.frames.first());
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # How it works
//!
//! A seccomp filter stops only the calls that matter, and ptrace reports those stops and each new
//! thread or process. At a stop the stack is unwound to addresses. Symbols and lines are looked up
//! later, and only for the sites that the owner asks about.
//!
//! With no tracer a filtered call fails, so the tracer stays for as long as any traced process does.
//!
//! It guards against accidents, and is no defence against hostile code. It works on Linux, for
//! x86-64 and aarch64; elsewhere [`Tracer::start`] gives an error.

mod call_site;
mod launch;
mod policy;
mod schedule;
mod steering;
mod trace;

#[cfg_attr(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "linux/mod.rs"
)]
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "unsupported.rs"
)]
mod platform;

pub use call_site::{CallSite, CallSites, Frame};
pub use launch::{Ending, Launch, Tracing};
pub use platform::{
    Tracer, attach, enter, has_long_timeout, has_no_link, is_served_by, outcome, points, serve,
};
pub use policy::{
    FilePolicy, Leftovers, NetworkPolicy, Observer, Policy, Process, ProcessPolicy, Refusal, Zone,
};
pub use schedule::{Changed, Forced, Pause, Points, Schedule, ShortPauses, Step, Turns};
pub use steering::{Course, Hold, ListingOrder, Moment, Point, Steered, Steering, Visit};
pub use trace::{
    Action, Address, Binding, BlindSpot, Caller, Effect, Harness, History, Lock, Program, Site,
    Touch, Trace, inside,
};

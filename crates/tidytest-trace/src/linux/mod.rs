//! The tracer. From the bottom up:
//!
//! | module | job |
//! | --- | --- |
//! | `sys`, `proc`, `listeners` | ptrace, seccomp, what `/proc` tells, and who answers at an address |
//! | `calls`, `resolve` | which calls stop, and what each asks for |
//! | `elf`, `unwind`, `names`, `failures`, `owner` | a stack, and the test that a thread works for |
//! | `fuse`, `timeouts` | what would hang, or end late, only because it is traced |
//! | `history`, `settle`, `log` | the record, and when the tests are done with a path |
//! | `changes`, `refusal`, `files`, `locks`, `sockets`, `programs` | what is recorded or refused |
//! | `points`, `breakpoints`, `sleep`, `hang`, `scheduler` | a forced order of the tests' steps |
//! | `vdso`, `steerer` | holds, seeded random bytes and the order of listings, inside each test |
//! | `tasks`, `session` | the processes of one launch, and the loop over their stops |
//! | `symbols` | functions and lines, after the run |
//! | `protocol`, `server`, `client` | the socket between the tracer and the other processes |

mod breakpoints;
mod calls;
mod changes;
mod client;
mod elf;
mod failures;
mod files;
mod fuse;
mod hang;
mod history;
mod listeners;
mod locks;
mod log;
mod mounts;
mod names;
mod owner;
mod points;
mod proc;
mod programs;
mod protocol;
mod refusal;
mod resolve;
mod scheduler;
mod server;
mod session;
mod settle;
mod sleep;
mod sockets;
mod steerer;
mod symbols;
mod sys;
mod tasks;
mod timeouts;
mod unwind;
mod vdso;

pub use client::{Tracer, attach, enter, outcome};
pub use listeners::is_served_by;
pub use points::points;
pub use resolve::has_no_link;
pub use server::serve;
pub use sleep::has_long_timeout;

//! The tracer. From the bottom up:
//!
//! | module | job |
//! | --- | --- |
//! | `sys`, `proc` | ptrace, seccomp, and what `/proc` tells |
//! | `calls`, `resolve` | which calls stop, and what each asks for |
//! | `elf`, `unwind`, `owner` | a stack, and the test that a thread works for |
//! | `log`, `predict`, `files`, `sockets` | what is recorded or refused |
//! | `tasks`, `session` | the processes of one launch, and the loop over their stops |
//! | `listing`, `origins` | names and lines, after the run |
//! | `protocol`, `server`, `client` | the socket between the tracer and the other processes |

mod calls;
mod client;
mod elf;
mod files;
mod listing;
mod log;
mod origins;
mod owner;
mod predict;
mod proc;
mod protocol;
mod resolve;
mod server;
mod session;
mod sockets;
mod sys;
mod tasks;
mod unwind;

pub use client::{Tracer, attach, outcome};
pub use proc::{environment, listeners};
pub use server::serve;

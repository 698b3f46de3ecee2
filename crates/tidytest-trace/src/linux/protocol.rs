//! The messages on the tracer's socket. Each is a length and then postcard's encoding.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Launch, Site};

/// Starts each message, so that a process of another build is told apart.
const VERSION: [u8; 4] = *b"ttr3";

/// What a runner asks, on a connection of its own.
#[derive(Serialize, Deserialize)]
pub(super) enum RunnerRequest {
    /// The answer is the tracer's process id, or why the program must run untraced. The handshake
    /// of the new process follows. That is the runner itself, if it has entered.
    Attach { launch: Box<Launch>, program: OsString, runner_pid: u32 },
    /// The answer is a `Tracing`.
    Tracing(u64),
}

/// What the owner asks, on the first connection.
#[derive(Serialize, Deserialize)]
pub(super) enum OwnerRequest {
    /// The answer is the `Trace`.
    Finish,
    /// The answer is their `CallSites`.
    CallSites(Vec<Site>),
}

pub(super) fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    stream.write_all(&[&VERSION[..], &(body.len() as u64).to_le_bytes(), &body].concat())
}

pub(super) fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    let (mut version, mut length) = ([0; 4], [0; 8]);
    stream.read_exact(&mut version)?;
    if version != VERSION {
        return Err(io::Error::other("the tracer is of another version"));
    }
    stream.read_exact(&mut length)?;
    let mut body = vec![0; u64::from_le_bytes(length) as usize];
    stream.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}

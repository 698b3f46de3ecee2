//! The API where tracing cannot work. Each item is documented in `linux/`.

#![allow(missing_docs)]

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::process::Command;

use crate::{Address, CallSites, Launch, Points, Policy, Site, Trace, Tracing};

fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "tracing needs Linux on x86-64 or aarch64")
}

#[derive(Debug)]
pub struct Tracer(Infallible);

impl Tracer {
    pub fn start(_command: Command, _socket: &Path) -> io::Result<Self> {
        Err(unsupported())
    }

    pub fn finish(&mut self) -> io::Result<Trace> {
        match self.0 {}
    }

    pub fn call_sites(&mut self, _sites: &[Site]) -> io::Result<CallSites> {
        match self.0 {}
    }
}

pub fn attach(_socket: &Path, _command: &mut Command, _launch: Launch) -> io::Result<()> {
    Err(unsupported())
}

pub fn enter(_socket: &Path, _program: &std::ffi::OsStr, _launch: Launch) -> io::Result<()> {
    Err(unsupported())
}

pub fn outcome(_socket: &Path, _launch: u64) -> io::Result<Tracing> {
    Err(unsupported())
}

pub fn serve(_policy: Policy) -> io::Result<()> {
    Err(unsupported())
}

pub fn has_long_timeout(_pid: u32, _longest: std::time::Duration) -> bool {
    false
}

pub fn has_no_link(_path: &Path) -> bool {
    false
}

pub fn is_served_by(_address: &Address, _variable: &std::ffi::OsStr) -> bool {
    false
}

pub fn points(
    _program: &Path,
    _crates: &[String],
    _is_wanted: impl FnMut(&str, u32) -> bool,
) -> io::Result<Points> {
    Err(unsupported())
}

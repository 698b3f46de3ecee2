//! Collects one output stream of an experiment.
//!
//! It is a pipe and no file, since a test that opens `/dev/stdout` would empty a file.

use std::io::{self, Read};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::sys;

/// How long a process that has escaped the experiment may keep the stream open.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Capture {
    chunks: Receiver<Vec<u8>>,
    is_terminal: bool,
}

impl Capture {
    /// Starts to read what is written to the pipe, or the terminal, that it gives.
    pub(super) fn start(is_terminal: bool) -> io::Result<(Self, Stdio)> {
        let (mut reader, writer): (Box<dyn Read + Send>, Stdio) = if is_terminal {
            sys::open_terminal().map(|(reader, writer)| (Box::new(reader) as _, writer.into()))?
        } else {
            io::pipe().map(|(reader, writer)| (Box::new(reader) as _, writer.into()))?
        };
        let (sender, chunks) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let mut buffer = [0; 1 << 14];
            loop {
                match reader.read(&mut buffer) {
                    Ok(count @ 1..) if sender.send(buffer[..count].to_vec()).is_ok() => {}
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    _ => break,
                }
            }
        })?;
        Ok((Self { chunks, is_terminal }, writer))
    }

    /// All that was written. The writers must have ended.
    pub(super) fn finish(self) -> String {
        let end = Instant::now() + LONGEST_WAIT;
        let next = || self.chunks.recv_timeout(end.saturating_duration_since(Instant::now())).ok();
        let text = String::from_utf8_lossy(&Vec::from_iter(std::iter::from_fn(next)).concat())
            .into_owned();
        if self.is_terminal {
            anstream::adapter::strip_str(&text.replace("\r\n", "\n")).to_string()
        } else {
            text
        }
    }
}

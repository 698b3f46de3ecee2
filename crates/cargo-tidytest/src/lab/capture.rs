//! Collects one output stream of an experiment.
//!
//! It is a pipe and no file, since a test that opens `/dev/stdout` would empty a file.

use std::io::{self, PipeWriter, Read};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

/// How long a process that has escaped the experiment may keep the stream open.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Capture(Receiver<Vec<u8>>);

impl Capture {
    /// Starts to read what is written to the pipe that it gives.
    pub(super) fn start() -> io::Result<(Self, PipeWriter)> {
        let ((mut reader, writer), (sender, receiver)) = (io::pipe()?, mpsc::channel());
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
        Ok((Self(receiver), writer))
    }

    /// All that was written. The writers must have ended.
    pub(super) fn finish(self) -> String {
        let end = Instant::now() + LONGEST_WAIT;
        let next = || self.0.recv_timeout(end.saturating_duration_since(Instant::now())).ok();
        String::from_utf8_lossy(&Vec::from_iter(std::iter::from_fn(next)).concat()).into_owned()
    }
}

//! The owner's and the runners' side of the tracer's socket.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{OwnerRequest, RunnerRequest, receive, send};
use super::sys::{self, Handshake, Tid};
use super::{calls, proc};
use crate::{CallSites, Launch, Site, Trace, Tracing};

/// The owner's handle on the tracer.
///
/// If it is dropped before [`finish`](Self::finish), or the owner dies, every traced process is
/// killed. After that call the tracer ends with the last traced process.
#[derive(Debug)]
pub struct Tracer {
    connection: UnixStream,
}

impl Tracer {
    /// Starts `command`, which must call [`serve`](crate::serve), to listen at the new path `socket`.
    ///
    /// It fails if this process is itself traced, since a process has only one tracer, or if it may
    /// not read another's memory. The tracer shares this process's stderr only if debug messages of
    /// the `log` crate are on.
    pub fn start(mut command: Command, socket: &Path) -> io::Result<Self> {
        let own = Tid(std::process::id());
        if proc::status(own).is_some_and(|status| status.tracerpid != 0) {
            return Err(io::Error::other("another tracer is attached"));
        }
        own.read((&raw const own).addr() as u64, &mut [0]).map_err(|error| {
            io::Error::other(format!("process_vm_readv is not permitted: {error}"))
        })?;
        let at_socket = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot use the socket {socket:?}: {error}"))
        };
        let listener = UnixListener::bind(socket).map_err(at_socket)?;
        let connection = UnixStream::connect(socket).map_err(at_socket)?;
        // It may outlive the run, so it takes no terminal signal, pipe or directory of the user's.
        command.stdin(OwnedFd::from(listener)).stdout(Stdio::null());
        if log::max_level() < log::Level::Debug {
            command.stderr(Stdio::null());
        }
        sys::withhold_descriptors(
            &mut command,
            proc::descriptors(own).map(|(number, _)| number).collect(),
        );
        let mut process = command.process_group(0).current_dir("/").spawn().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot run {:?}: {error}", command.get_program()))
        })?;
        // An owner may start thousands of tracers, and none must stay as a zombie.
        std::thread::Builder::new().stack_size(64 * 1024).spawn(move || process.wait())?;
        Ok(Self { connection })
    }

    /// Ends the recording, once each launch that was entered has ended, and gives it. From now on no call is refused.
    pub fn finish(&mut self) -> io::Result<Trace> {
        ask(&self.connection, &OwnerRequest::Finish)
    }

    /// The stack of each of `sites`. It reads debug information.
    pub fn call_sites(&mut self, sites: &[Site]) -> io::Result<CallSites> {
        ask(&self.connection, &OwnerRequest::CallSites(sites.to_vec()))
    }
}

/// Makes `command` start under the tracer at `socket`. It may be started once.
///
/// After an error the command is unchanged. An error of the kind [`Other`](io::ErrorKind::Other) says
/// why the command can only run untraced; any other kind means that the tracer is gone. The command
/// also runs untraced if the kernel refuses later; [`outcome`] tells.
pub fn attach(socket: &Path, command: &mut Command, launch: Launch) -> io::Result<()> {
    ask_to_trace(socket, command.get_program(), launch)?.before_exec(command);
    Ok(())
}

/// Puts this process under the tracer at `socket`. It must start `program` next, in its own place.
///
/// That saves the processes of a runner that waits. The tracer then ends what the program leaves
/// running, and tells how it went in [`Trace::endings`]. After an error, which gives the reason,
/// this process goes on untraced.
pub fn enter(socket: &Path, program: &OsStr, launch: Launch) -> io::Result<()> {
    let id = launch.id;
    if ask_to_trace(socket, program, launch)?.run()? {
        return Ok(());
    }
    match outcome(socket, id)? {
        Tracing::Untraced(reason) => Err(io::Error::other(reason)),
        Tracing::Traced { .. } => Ok(()),
    }
}

fn ask_to_trace(socket: &Path, program: &OsStr, launch: Launch) -> io::Result<Handshake> {
    let tracer = UnixStream::connect(socket)?;
    let filter = if launch.only_names_doctests { None } else { Some(calls::filter(&launch)) };
    let (program, runner_pid) = (program.to_owned(), std::process::id());
    let answer = ask::<Result<u32, String>>(
        &tracer,
        &RunnerRequest::Attach { launch: launch.into(), program, runner_pid },
    )?;
    Ok(Handshake { tracer, tracer_pid: answer.map_err(io::Error::other)?, filter })
}

/// How tracing went for the launch with this id, once its command has ended.
pub fn outcome(socket: &Path, launch: u64) -> io::Result<Tracing> {
    ask(&UnixStream::connect(socket)?, &RunnerRequest::Tracing(launch))
}

fn ask<T: DeserializeOwned>(connection: &UnixStream, request: &impl Serialize) -> io::Result<T> {
    send(connection, request).and_then(|()| receive(connection)).map_err(|error| {
        match error.kind() {
            io::ErrorKind::Other => error,
            kind => io::Error::new(kind, format!("the tracer has stopped: {error}")),
        }
    })
}

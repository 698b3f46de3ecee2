//! The tracer's process: a thread for each launch, and the main thread for the owner.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::log::Shared;
use super::protocol::{OwnerRequest, RunnerRequest, receive, send};
use super::sys::{TRACED, Tid, filter_error};
use super::{session, symbols};
use crate::{Launch, Policy, Tracing};

/// How long to wait for killed processes, which a dead file system can hold up.
const KILL_LIMIT: Duration = Duration::from_secs(2);

/// Runs the tracer, in the process that [`Tracer::start`](crate::Tracer::start) started.
///
/// When it returns the process must exit, which kills any process that is still traced.
pub fn serve(policy: Policy) -> io::Result<()> {
    // Each doctest that made a call is held open.
    let most_files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });

    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (owner, _) = listener.accept()?;
    let shared = Arc::new(Shared::new(policy));
    // Each session holds this for reading, so a writer waits for the end of all.
    let sessions = Arc::new(RwLock::new(()));
    std::thread::spawn({
        let (shared, sessions) = (shared.clone(), sessions.clone());
        move || {
            for runner in listener.incoming().flatten() {
                let (shared, sessions) = (shared.clone(), sessions.clone());
                std::thread::spawn(move || {
                    let _running = sessions.read();
                    answer_runner(&shared, runner)
                });
            }
        }
    });

    std::thread::spawn({
        let shared = shared.clone();
        move || {
            while !shared.is_finished() {
                shared.unsettled.wait_for_work();
                shared.settle();
            }
        }
    });
    std::thread::spawn({
        let shared = shared.clone();
        move || {
            while !shared.is_finished() {
                shared.sleepers.sample_and_pause();
            }
        }
    });

    let finished_in_order = answer_owner(&shared, &owner);
    if finished_in_order && !shared.policy.is_strict && !shared.log().processes.is_empty() {
        drop(sessions.write());
        shared.policy.processes.after_survivors();
    }
    Ok(())
}

/// Answers until the owner is gone, and tells whether it had finished the run by then.
fn answer_owner(shared: &Shared, owner: &UnixStream) -> bool {
    let finishes =
        matches!(receive(owner), Ok(OwnerRequest::Finish)) && await_open_launches(shared, owner);
    if shared.policy.is_strict {
        kill_all(shared);
    }
    let (trace, callers) = shared.finish();
    shared.policy.observer.on_finish();
    if !finishes || send(owner, &trace).is_err() {
        return false;
    }
    drop(trace);
    while let Ok(OwnerRequest::CallSites(sites)) = receive(owner) {
        let asked: Vec<_> = sites.iter().filter_map(|site| callers.get(site.0 as usize)).collect();
        let _ = send(owner, &symbols::resolve(&asked));
    }
    true
}

/// Kills every traced process and waits for its end, so that no call is under way any more.
fn kill_all(shared: &Shared) {
    let started = Instant::now();
    while started.elapsed() < KILL_LIMIT {
        let alive: Vec<_> = shared.log().processes.keys().copied().collect();
        if alive.is_empty() {
            return;
        }
        alive.iter().for_each(|pid| pid.kill());
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Waits for the ending of each launch that was entered. It gives `false` if the owner goes first.
fn await_open_launches(shared: &Shared, mut owner: &UnixStream) -> bool {
    let _ = owner.set_read_timeout(Some(Duration::from_millis(1)));
    while shared.log().open_launches > 0 {
        if owner.read(&mut [0]).is_ok() {
            return false;
        }
    }
    owner.set_read_timeout(None).is_ok()
}

fn answer_runner(shared: &Shared, runner: UnixStream) -> io::Result<()> {
    match receive(&runner)? {
        RunnerRequest::Tracing(launch) => send(&runner, &outcome(shared, launch)),
        RunnerRequest::Attach { program, .. }
            if shared.files.get(program.as_ref()).is_some_and(|elf| elf.is_sanitized()) =>
        {
            shared.distrust_private_dir();
            send(&runner, &Err::<u32, _>("it is built with a sanitizer"))
        }
        RunnerRequest::Attach { launch, runner_pid, .. } => {
            send(&runner, &Ok::<_, String>(std::process::id()))?;
            follow(shared, runner, *launch, Tid(runner_pid))
        }
    }
}

fn outcome(shared: &Shared, launch: u64) -> Tracing {
    let outcome = shared.log().outcomes.remove(&launch);
    outcome.unwrap_or_else(|| Tracing::Untraced("the tracer did not reach it".to_owned()))
}

/// Does the tracer's side of the handshake, and follows the process to the end.
fn follow(shared: &Shared, mut process: UnixStream, launch: Launch, runner: Tid) -> io::Result<()> {
    let mut pid = [0; 4];
    process.read_exact(&mut pid)?;
    let pid = Tid(u32::from_ne_bytes(pid));
    let conclude = |outcome| {
        if let Tracing::Untraced(reason) = &outcome {
            log::debug!("cannot trace process {}: {reason}", pid.0);
            if shared.policy.is_strict {
                pid.kill();
            }
            shared.distrust_private_dir();
        }
        shared.log().outcomes.insert(launch.id, outcome)
    };
    if let Err(error) = pid.seize() {
        conclude(Tracing::Untraced(format!("ptrace is not permitted: {error}")));
        return process.write_all(&[!TRACED]);
    }
    // From here on the session must run, or the process would never be resumed.
    let mut reply = [TRACED];
    let _ = process.write_all(&[TRACED]).and_then(|()| process.read_exact(&mut reply));
    let error = filter_error(reply[0]);
    conclude(match &error {
        Some(error) => Tracing::Untraced(format!("seccomp is not permitted: {error}")),
        None => Tracing::Traced { denied: Vec::new() },
    });
    drop(process);
    if error.is_some() {
        session::release();
    } else {
        let owner = shared.log().started_by_rustdoc.remove(&runner).unwrap_or_default();
        session::run(shared, launch, pid, owner, pid == runner);
    }
    Ok(())
}

//! The tracer's process: a thread for each launch, and the main thread for the owner.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, RwLock};
use std::time::SystemTime;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::listing::Listings;
use super::log::Shared;
use super::origins::Resolver;
use super::protocol::{OwnerRequest, RunnerRequest, receive, send};
use super::sys::{self, TRACED, Tid, filter_error, handshake_before_exec};
use super::{calls, session};
use crate::{Launch, Outcome, Policy, Zone};

/// Runs the tracer, in the process that [`Tracer::start`](crate::Tracer::start) started.
///
/// Call it before the process opens any file, since it closes all that it inherited. When it
/// returns the process must exit, which kills any process that is still traced.
pub fn serve(policy: impl Policy) -> io::Result<()> {
    sys::close_inherited_descriptors();
    // Each doctest that made a call is held open.
    let most_files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });

    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (owner, _) = listener.accept()?;
    let shared = Arc::new(new_shared(policy));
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

    let finished_in_order = answer_owner(&shared, &owner);
    if finished_in_order && !shared.log().processes.is_empty() {
        drop(sessions.write());
        shared.policy.after_survivors();
    }
    Ok(())
}

fn new_shared(policy: impl Policy) -> Shared {
    Shared {
        policy: Box::new(policy),
        files: Default::default(),
        started: SystemTime::now(),
        log: Default::default(),
    }
}

/// Answers until the owner is gone, and tells whether it had finished the run by then.
fn answer_owner(shared: &Shared, owner: &UnixStream) -> bool {
    let finishes = matches!(receive(owner), Ok(OwnerRequest::Finish));
    let (trace, callers) = shared.log().finish();
    shared.policy.on_finish(&trace);
    if !finishes || send(owner, &trace).is_err() {
        return false;
    }
    drop(trace);
    let harnesses = std::mem::take(&mut shared.log().harnesses);
    let run = |command| run_listing(command, shared.policy.listing_dir());
    let mut resolver = Resolver::new(Listings::new(harnesses.clone(), &run));
    while let Ok(request) = receive(owner) {
        let _ = match request {
            OwnerRequest::Finish => break,
            OwnerRequest::Origins(sites) => {
                let callers = sites.iter().filter_map(|site| callers.get(site.index as usize));
                send(owner, &callers.map(|caller| resolver.origin(caller)).collect::<Vec<_>>())
            }
            OwnerRequest::TestLists(launches) => {
                let asked = harnesses.iter().filter(|harness| launches.contains(&harness.launch));
                send(
                    owner,
                    &asked.filter_map(|harness| resolver.test_list(harness)).collect::<Vec<_>>(),
                )
            }
        };
    }
    true
}

fn answer_runner(shared: &Shared, runner: UnixStream) -> io::Result<()> {
    match receive(&runner)? {
        RunnerRequest::Outcome(launch) => send(&runner, &outcome(shared, launch)),
        RunnerRequest::Attach { program, .. }
            if shared.files.get(program.as_ref()).is_some_and(|elf| elf.is_sanitized()) =>
        {
            send(&runner, &Err::<u32, _>("it is built with a sanitizer"))
        }
        RunnerRequest::Attach { launch, runner_pid, .. } => {
            send(&runner, &Ok::<_, String>(std::process::id()))?;
            follow(shared, runner, launch, Tid(runner_pid))
        }
    }
}

fn outcome(shared: &Shared, launch: u64) -> Outcome {
    let outcome = shared.log().outcomes.remove(&launch);
    outcome.unwrap_or_else(|| Outcome::Untraced("the tracer did not reach it".to_owned()))
}

/// Does the tracer's side of the handshake, and follows the process to the end.
fn follow(shared: &Shared, mut process: UnixStream, launch: Launch, runner: Tid) -> io::Result<()> {
    let mut pid = [0; 4];
    process.read_exact(&mut pid)?;
    let pid = Tid(u32::from_ne_bytes(pid));
    let conclude = |outcome| shared.log().outcomes.insert(launch.id, outcome);
    if let Err(error) = pid.seize() {
        conclude(Outcome::Untraced(format!("ptrace is not permitted: {error}")));
        return process.write_all(&[!TRACED]);
    }
    // From here on the session must run, or the process would never be resumed.
    let mut reply = [TRACED];
    let _ = process.write_all(&[TRACED]).and_then(|()| process.read_exact(&mut reply));
    conclude(match filter_error(reply[0]) {
        Some(error) => Outcome::Untraced(format!("seccomp is not permitted: {error}")),
        None => Outcome::Traced,
    });
    drop(process);
    let owner = shared.log().started_by_rustdoc.remove(&runner).unwrap_or_default();
    session::run(shared, launch, pid, owner);
    Ok(())
}

/// Runs a harness for its list of tests. Its constructors run again, so all but `dir` is read-only.
fn run_listing(mut command: Command, dir: PathBuf) -> Option<Vec<u8>> {
    struct OnlyIn(PathBuf);

    impl Policy for OnlyIn {
        fn zone(&self, path: &Path) -> Zone {
            if path.starts_with(&self.0) { Zone::Free } else { Zone::ReadOnly }
        }

        fn allows_network(&self) -> bool {
            false
        }
    }

    command.env("TMPDIR", &dir).env("HOME", &dir);
    let shared = new_shared(OnlyIn(dir));
    let (ours, theirs) = UnixStream::pair().ok()?;
    handshake_before_exec(&mut command, theirs, std::process::id(), Some(calls::filter()));
    std::thread::spawn(move || follow(&shared, ours, Launch::new(0), Tid(0)));
    // The session reaps the process, so its status cannot be had here.
    let mut output = Vec::new();
    command.spawn().ok()?.stdout.take()?.read_to_end(&mut output).ok()?;
    Some(output)
}

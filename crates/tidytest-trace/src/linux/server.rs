//! The tracer's process: a thread for each launch, and the main thread for the owner.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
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
    let mut resolver = Resolver::new(Listings::new(harnesses.clone(), &run_listing));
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
        RunnerRequest::Outcome(launch) => {
            let outcome = shared.log().outcomes.remove(&launch);
            send(
                &runner,
                &outcome
                    .unwrap_or_else(|| Outcome::Untraced("the tracer did not reach it".to_owned())),
            )
        }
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

/// Runs a harness for its list of tests. Its constructors run again, so it may change files only
/// in its own temp directory and home.
fn run_listing(mut command: Command) -> Option<Vec<u8>> {
    struct OnlyScratch(Vec<std::path::PathBuf>);

    impl Policy for OnlyScratch {
        fn zone(&self, path: &Path) -> Zone {
            if self.0.iter().any(|dir| path.starts_with(dir)) { Zone::Free } else { Zone::ReadOnly }
        }

        fn allows_network(&self) -> bool {
            false
        }
    }

    let scratch = command.get_envs().filter(|(name, _)| *name == "TMPDIR" || *name == "HOME");
    let shared =
        new_shared(OnlyScratch(scratch.filter_map(|(_, dir)| Some(dir?.into())).collect()));
    let (ours, theirs) = UnixStream::pair().ok()?;
    handshake_before_exec(&mut command, theirs, std::process::id(), Some(calls::filter()));
    std::thread::spawn(move || follow(&shared, ours, Launch::new(0), Tid(0)));
    // The session reaps the process, so its status cannot be had here.
    let mut output = Vec::new();
    command.spawn().ok()?.stdout.take()?.read_to_end(&mut output).ok()?;
    Some(output)
}

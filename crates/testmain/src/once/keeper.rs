//! The two processes that hold a binary's `once` layers for a nextest run.
//!
//! The keeper watches, and its child runs the layers. So a layer that aborts or hangs is still
//! reported, and a daemon that a layer starts stays the keeper's descendant.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::fixture::Fixture;
use super::teardowns::{Teardown, Teardowns};
use crate::binary::Binary;
use crate::env::Env;
use crate::innermost::{Layers, Tests, run_whole};
use crate::process::{Descendants, end_leftovers};
use crate::status::Status;
use crate::suite::{Suite, try_run};
use crate::sys;

/// It is followed by a role, the fixture's name and nextest's process id.
const FLAG: &str = "--testmain-once";
const KEEP: &str = "keep";
const RUN_LAYERS: &str = "layers";
const POLL: Duration = Duration::from_millis(10);
/// How long the layers may go on after nextest has exited.
const LONGEST_TEARDOWN: Duration = Duration::from_secs(120);
/// How long a process may outlive the layers before it counts as left behind.
const GRACE: Duration = Duration::from_millis(100);

/// Whether a process with this command line is a keeper. It rightly outlives the test that started it.
pub fn is_keeper(command: &str) -> bool {
    command.rsplit(' ').nth(3) == Some(FLAG)
}

/// Starts the keeper of `fixture`, and gives its process id.
pub(super) fn start(binary: &Binary, fixture: &Fixture, log: File) -> io::Result<u32> {
    let mut command = command(binary, KEEP, fixture);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    sys::detach(&mut command);
    let mut keeper = command.spawn()?;
    let pid = keeper.id();
    // A keeper that dies at once must not look alive to this process.
    std::thread::Builder::new().spawn(move || keeper.wait())?;
    Ok(pid)
}

/// Does the work of a keeper or of its child, if this process was started as one.
pub(crate) fn exit_if_keeper(binary: &Binary, layers: &[Layers]) {
    let words: Vec<_> = binary.argv.iter().skip(1).filter_map(|word| word.to_str()).collect();
    let [FLAG, role, name, nextest] = words[..] else { return };
    sys::catch_interrupts();
    let work = |fixture| match role {
        KEEP => keep(binary, fixture).map(|()| Status::PASSED),
        _ => Ok(run_layers(fixture, layers)),
    };
    let fixture = Fixture::open(name.to_owned(), nextest.parse().unwrap_or_default());
    fixture.and_then(work).unwrap_or_else(Status::not_run).exit()
}

fn command(binary: &Binary, role: &str, fixture: &Fixture) -> Command {
    let mut command = Command::new(&binary.executable);
    command.args([FLAG, role, &fixture.name, &fixture.nextest.to_string()]);
    command
}

/// Runs the layers around the whole run. A status that only repeats the tests' own is a pass.
fn run_layers(fixture: Fixture, layers: &[Layers]) -> Status {
    let (given, before) = (Arc::new(OnceLock::new()), HashMap::from_iter(std::env::vars_os()));
    let tests = Tests::new({
        let given = given.clone();
        move |env| {
            let env = with_own_changes(env, &before);
            if let Err(error) = env.run_pre_spawn_checks().and_then(|()| fixture.publish(&env)) {
                return Status::not_run(error);
            }
            wait_for_end(fixture.nextest);
            *given.get_or_init(|| fixture.status_of_tests())
        }
    });
    run_whole(|mut env: Env| {
        env.outlives_run = true;
        let status = tests.inside(layers.to_vec()).run(env);
        if given.get() == Some(&status) { Status::PASSED } else { status }
    })
}

/// Adds what the layers changed in this process itself, as `dotenv` does. A child would inherit that.
fn with_own_changes(env: Env, before: &HashMap<OsString, OsString>) -> Env {
    let now: HashMap<_, _> = env.vars().collect();
    let env = before.keys().filter(|name| !now.contains_key(*name)).fold(env, Env::remove);
    let changed = now.iter().filter(|(name, value)| before.get(*name) != Some(value));
    changed.fold(env, |env, (name, value)| env.set(name, value))
}

fn keep(binary: &Binary, fixture: Fixture) -> io::Result<()> {
    let listener = Teardowns::requested();
    let _registration = listener.as_ref().map(Teardowns::register).transpose()?;
    // It is opened now, since nextest is gone when there is something to say.
    let terminal = if listener.is_none() { sys::stderr_of(fixture.nextest) } else { None };
    let leftovers = Arc::new(Mutex::new(Vec::new()));
    let mut env = Env::new().while_running(limit_teardown(fixture.nextest));
    if listener.is_some() {
        let leftovers = leftovers.clone();
        env = env.after_exit(move |descendants| {
            let alive = |limit| descendants.alive_after(limit);
            *leftovers.lock().unwrap() =
                end_leftovers(GRACE, alive, |_| false).unwrap_or_default().killed;
        });
    }

    let status =
        try_run(command(binary, RUN_LAYERS, &fixture), &env).unwrap_or_else(Status::not_run);

    fixture.end(match status {
        // A test that never ran has not passed.
        Status::Exited(code @ 1..) if !fixture.was_set_up() => code,
        _ => 2,
    })?;
    wait_for_end(fixture.nextest);
    let failure = if fixture.was_set_up() && !status.passed() {
        let name = std::env::var("NEXTEST_BINARY_ID")
            .unwrap_or_else(|_| binary.executable.display().to_string());
        Some(format!(
            "the `once` layers of {name} failed in their teardown\n{}",
            fixture.output().trim_end()
        ))
    } else {
        None
    };
    fixture.remove()?;
    if let (Some(failure), Some(mut terminal)) = (&failure, terminal) {
        writeln!(terminal, "error: {failure}")?;
    }
    let leftovers = std::mem::take(&mut *leftovers.lock().unwrap());
    let teardown = Teardown { keeper: std::process::id(), failure, leftovers };
    listener.map_or(Ok(()), |listener| listener.report(&teardown))
}

fn wait_for_end(nextest: u32) {
    while sys::is_alive(nextest) && sys::interrupted().is_none() {
        std::thread::sleep(POLL);
    }
}

/// A watcher that kills the layers if they go on for too long after the run.
fn limit_teardown(nextest: u32) -> impl Fn(&mut Descendants<'_>) + Send + Sync {
    let ended = OnceLock::new();
    move |descendants| {
        if !sys::is_alive(nextest) && ended.get_or_init(Instant::now).elapsed() > LONGEST_TEARDOWN {
            let _ = writeln!(io::stderr(), "they were killed {LONGEST_TEARDOWN:?} after the run");
            descendants.list().iter().flatten().for_each(|process| descendants.kill(process));
        }
    }
}

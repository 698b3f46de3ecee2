//! Runs one command to its end, and deals with what it leaves running.

use std::fmt;
use std::io;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{Env, Status, imp};

/// How long a descendant may outlive the command before it counts as left behind.
const GRACE: Duration = Duration::from_millis(100);
/// After an interrupt the descendants are cleaning up too.
const GRACE_AFTER_INTERRUPT: Duration = Duration::from_secs(3);
/// How long to go on killing leftovers that fork, or are slow to die.
const KILL_LIMIT: Duration = Duration::from_secs(2);

/// What layers ask of whoever starts the process.
#[derive(Clone, Debug, Default)]
pub struct Supervision {
    /// The suite is this whole test binary, and not one that a test made.
    pub whole_binary: bool,
    /// Where to record leftover processes. With none, they are left alone.
    pub watch: Option<Arc<Watch>>,
    /// When to kill the command.
    pub deadline: Option<Instant>,
    /// What must hold for the final environment, after every layer has had its say.
    pub conditions: Vec<Condition>,
}

/// A check that stops a command from starting.
#[derive(Clone)]
pub struct Condition(Arc<CheckFn>);

type CheckFn = dyn Fn(&Env) -> io::Result<()> + Send + Sync;

impl Condition {
    /// Wraps `check`.
    pub fn new(check: impl Fn(&Env) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self(Arc::new(check))
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Condition")
    }
}

pub(crate) fn check_conditions(env: &Env) -> io::Result<()> {
    env.supervision.conditions.iter().try_for_each(|condition| condition.0(env))
}

/// The requests that travel with `env`.
pub fn supervision(env: &mut Env) -> &mut Supervision {
    &mut env.supervision
}

/// A process that outlived the command that started it.
#[derive(Clone, Debug)]
pub struct Leftover {
    /// Its id.
    pub pid: u32,
    /// Its parent's id, where the OS tells.
    pub parent: Option<u32>,
    /// Its command line.
    pub command: String,
}

/// Collects the leftovers of the commands that run under it.
pub struct Watch {
    spare: Box<dyn Fn(&str) -> bool + Send + Sync>,
    outcome: Mutex<Option<io::Result<Vec<Leftover>>>>,
}

impl Watch {
    /// `spare` picks, by command line, the processes that may stay, with their descendants.
    pub fn new(spare: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { spare: Box::new(spare), outcome: Mutex::new(None) }
    }

    /// The leftovers, which have been ended; `None` if no command ran under this watch.
    pub fn take(&self) -> Option<io::Result<Vec<Leftover>>> {
        self.outcome.lock().unwrap().take()
    }

    /// Adds the outcome of one command.
    pub fn record(&self, found: io::Result<Vec<Leftover>>) {
        let mut outcome = self.outcome.lock().unwrap();
        let earlier = outcome.take().unwrap_or(Ok(Vec::new()));
        *outcome = Some(earlier.and_then(|earlier| Ok([earlier, found?].concat())));
    }

    fn unwanted(&self, alive: Vec<Leftover>) -> Vec<Leftover> {
        let parent_of =
            |process: &&Leftover| alive.iter().find(|other| Some(other.pid) == process.parent);
        let is_spared = |process| {
            let lineage = std::iter::successors(Some(process), parent_of);
            lineage.take(alive.len()).any(|ancestor| (self.spare)(&ancestor.command))
        };
        alive.iter().filter(|process| !is_spared(process)).cloned().collect()
    }

    fn end_leftovers(&self, child: &mut imp::Child) -> io::Result<Vec<Leftover>> {
        let grace = if imp::interrupted().is_some() { GRACE_AFTER_INTERRUPT } else { GRACE };
        if child.descendants_end_within(grace)? {
            return Ok(Vec::new());
        }
        let found = self.unwanted(child.descendants()?);
        let started = Instant::now();
        let mut alive = found.clone();
        while !alive.is_empty() && started.elapsed() < KILL_LIMIT {
            alive.iter().for_each(|process| imp::kill(process.pid));
            child.descendants_end_within(Duration::from_millis(10))?;
            alive = self.unwanted(child.descendants()?);
        }
        Ok(found)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

/// Runs `command` as a suite, and returns an error where the suite would print it.
pub fn run_command(mut command: Command, env: &Env) -> io::Result<Status> {
    if let Some(signal) = imp::unforwarded_interrupt() {
        return Ok(Status::Signalled(signal));
    }
    check_conditions(env)?;
    let Supervision { watch, deadline, .. } = &env.supervision;
    env.apply(&mut command);
    let program = command.get_program().to_owned();
    let mut child = imp::Child::spawn(command, watch.is_some()).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot run {program:?}: {error}"))
    })?;
    let status = child.wait(*deadline)?;
    if let Some(watch) = watch {
        watch.record(watch.end_leftovers(&mut child));
    }
    Ok(status)
}

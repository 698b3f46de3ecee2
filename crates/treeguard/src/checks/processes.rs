use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use testmain::Env;
use testmain::process::{Descendants, Leftovers, Process, end_leftovers, interrupted};

use super::check::Check;
use crate::finding::Finding;
use crate::report::Report;

/// Finds and kills the processes that outlive a command.
#[derive(Debug)]
pub struct ProcessCheck {
    /// `None` until a command has run.
    outcome: Arc<Mutex<Option<Outcome>>>,
}

#[derive(Debug, Default)]
struct Outcome {
    killed: Vec<Process>,
    allowed: Vec<Process>,
    error: Option<io::Error>,
}

impl ProcessCheck {
    /// Watches the commands that run with `env`.
    ///
    /// `is_allowed` picks, by command line, the processes that may stay with their descendants.
    pub fn start(env: &mut Env, is_allowed: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let outcome = Arc::new(Mutex::new(None::<Outcome>));
        let shared = outcome.clone();
        *env = std::mem::take(env).after_exit(move |descendants| {
            let mut outcome = shared.lock().unwrap();
            let outcome = outcome.get_or_insert_default();
            if let Err(error) = outcome.kill_leftovers(descendants, &is_allowed) {
                outcome.error = Some(error);
            }
        });
        Self { outcome }
    }

    /// How long a descendant may outlive its command before it counts as left behind.
    pub fn grace(was_interrupted: bool) -> Duration {
        // After an interrupt the descendants are cleaning up too.
        Duration::from_millis(if was_interrupted { 3000 } else { 100 })
    }

    /// The processes that were allowed to stay.
    pub fn survivors(&self) -> Vec<Process> {
        self.outcome.lock().unwrap().iter().flat_map(|outcome| outcome.allowed.clone()).collect()
    }
}

impl Check for ProcessCheck {
    fn finish(&self) -> Report {
        let outcome = self.outcome.lock().unwrap();
        let Some(Outcome { killed, error, .. }) = &*outcome else {
            return Report::warning(
                "no process was watched, since no command ran through `Suite::run`".to_owned(),
            );
        };
        let mut report: Report =
            killed.iter().map(|process| Finding::process(&process.command, process.pid)).collect();
        if let Some(error) = error {
            report.warnings.push(format!("cannot look for leftover processes: {error}"));
        }
        report
    }
}

impl Outcome {
    fn kill_leftovers(
        &mut self,
        descendants: &mut Descendants<'_>,
        is_allowed: &dyn Fn(&str) -> bool,
    ) -> io::Result<()> {
        let alive_after = |limit| descendants.alive_after(limit);
        let grace = ProcessCheck::grace(interrupted().is_some());
        let Leftovers { killed, allowed } = end_leftovers(grace, alive_after, is_allowed)?;
        allowed.iter().for_each(|process| descendants.release(process));
        self.killed.extend(killed);
        self.allowed.extend(allowed);
        Ok(())
    }
}

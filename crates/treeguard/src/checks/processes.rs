use std::sync::Arc;

use testmain::Env;
use testmain::internal::{Watch, supervision};

use crate::{Change, Finding, Place, Report};

/// Finds and ends the processes that outlive a command.
#[derive(Debug)]
pub struct ProcessCheck {
    watch: Arc<Watch>,
    /// The watch of a `processes` layer further out, which this one covers for.
    outer: Option<Arc<Watch>>,
}

impl ProcessCheck {
    /// Watches the commands that run with `env`. `spare` picks those that may stay.
    pub fn begin(env: &mut Env, spare: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let watch = Arc::new(Watch::new(spare));
        Self { outer: supervision(env).watch.replace(Arc::clone(&watch)), watch }
    }

    /// What was left running.
    pub fn finish(self) -> Report {
        if let Some(outer) = self.outer {
            outer.record(Ok(Vec::new()));
        }
        match self.watch.take() {
            Some(Ok(leftovers)) => Report::of(leftovers.into_iter().map(|process| Finding {
                pid: Some(process.pid),
                ..Finding::new(Place::Process, Change::Added, process.command)
            })),
            Some(Err(error)) => {
                Report::warning(format!("cannot look for leftover processes: {error}"))
            }
            None => Report::warning(
                "no process was watched, since no command ran through `Suite::run`".to_owned(),
            ),
        }
    }
}

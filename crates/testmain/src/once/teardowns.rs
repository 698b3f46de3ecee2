//! Lets a program that runs nextest wait for the keepers, and learn how they ended.

use std::io;

use crate::env::Env;
use crate::process::Process;
use crate::scratch::{Registration, SharedDir};

/// The directory in which keepers report.
const DIR: &str = "TIDYTEST_TEARDOWNS";
/// The name of their group, and of their log.
const KEEPERS: &str = "keepers";

/// The teardowns that follow one run of nextest.
#[derive(Clone, Debug)]
pub struct Teardowns(SharedDir);

/// How the `once` layers of one binary ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Teardown {
    /// The keeper's process id.
    pub keeper: u32,
    /// A message with the layers' output, if their teardown failed.
    pub failure: Option<String>,
    /// The processes that they left. The keeper has killed them.
    pub leftovers: Vec<Process>,
}

impl Teardowns {
    /// The teardowns that are reported in `dir`.
    pub fn new(dir: SharedDir) -> Self {
        Self(dir)
    }

    /// Asks each keeper that starts under the result to report here.
    pub fn request(&self, env: Env) -> Env {
        env.set(DIR, self.0.path())
    }

    /// Waits until every keeper has ended. Call it when nextest has exited.
    pub fn wait(&self) -> io::Result<Vec<Teardown>> {
        self.0.wait_until_empty(KEEPERS)?;
        let records = self.0.records(KEEPERS)?;
        let all = records.iter().map(|record| decode(&String::from_utf8_lossy(record)));
        all.collect::<Option<_>>()
            .ok_or_else(|| io::Error::other("a keeper's report cannot be read"))
    }

    pub(super) fn requested() -> Option<Self> {
        std::env::var_os(DIR).map(|dir| Self(SharedDir::at(dir)))
    }

    pub(super) fn register(&self) -> io::Result<Registration> {
        self.0.register(KEEPERS)
    }

    pub(super) fn report(&self, teardown: &Teardown) -> io::Result<()> {
        self.0.append(KEEPERS, encode(teardown).as_bytes())
    }
}

/// The keeper, the failure and each leftover, with a NUL between them.
fn encode(teardown: &Teardown) -> String {
    let failure = teardown.failure.as_deref().unwrap_or_default().replace('\0', "");
    let leftovers = teardown.leftovers.iter();
    let leftovers = leftovers.map(|one| format!("\0{} {} {}", one.pid, one.parent, one.command));
    format!("{}\0{failure}{}", teardown.keeper, leftovers.collect::<String>())
}

fn decode(text: &str) -> Option<Teardown> {
    let process = |field: &str| {
        let mut words = field.splitn(3, ' ');
        Some(Process::new(
            words.next()?.parse().ok()?,
            words.next()?.parse().ok()?,
            words.next()?.to_owned(),
        ))
    };
    let mut fields = text.split('\0');
    Some(Teardown {
        keeper: fields.next()?.parse().ok()?,
        failure: Some(fields.next()?.to_owned()).filter(|failure| !failure.is_empty()),
        leftovers: fields.map(process).collect::<Option<_>>()?,
    })
}

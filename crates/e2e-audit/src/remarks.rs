//! What a report says besides its cells. All of it is sets, so copies of a shard change nothing.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::ledger::{Name, Shard};
use crate::{Context, Ledger, cells};

/// What else a reader of a report should know.
#[derive(Debug, Serialize)]
pub struct Remarks<'l> {
    /// The signs that the input holds more than one run, so that an old pass may hide a failure.
    pub mixed_runs: Vec<String>,
    /// The shards whose torn last line was let pass.
    pub torn_shards: Vec<String>,
    /// The runs.
    pub runs: Vec<RunSummary<'l>>,
    /// The skipped tests.
    pub skips: BTreeSet<Skipped<'l>>,
    /// The calls for which the server ran another action.
    pub rewrites: BTreeSet<Rewrite<'l>>,
    /// The sessions that made traced calls, and for which no span arrived.
    pub unobserved_sessions: Vec<SessionSummary<'l>>,
    /// The sessions that made no traced call.
    pub idle_sessions: Vec<SessionSummary<'l>>,
    #[serde(skip)]
    pub(crate) has_test_call: bool,
}

/// One run of one package, over all its processes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RunSummary<'l> {
    /// The package of the tests.
    pub package: &'l str,
    /// `edition/tier`.
    pub runtime: &'l str,
    /// The hash in its id.
    pub hash: &'l str,
    /// The commit, or nothing.
    pub commit: &'l str,
    /// The filter of a partial run, or nothing.
    pub filter: &'l str,
    /// Why it refused to run, if it did.
    pub refused: Option<&'l str>,
    /// When its first process started, in RFC 3339.
    pub started: Option<String>,
}

/// A test that skipped itself.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Skipped<'l> {
    /// The test.
    pub test: &'l str,
    /// Why.
    pub reason: &'l str,
}

/// An action that the server replaced.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Rewrite<'l> {
    /// What was asked for.
    pub asked: &'l str,
    /// What ran, and got the credit.
    pub ran: &'l str,
}

/// A session, over all the processes that opened it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SessionSummary<'l> {
    /// Its label.
    pub label: &'l str,
    /// Its context.
    #[serde(flatten)]
    pub context: Context<'l>,
}

impl<'l> Remarks<'l> {
    pub(crate) fn of(ledger: &'l Ledger) -> Self {
        let text = |name| ledger.names.text(name);
        let (mut rewrites, mut has_test_call) = (HashSet::default(), false);
        let mut sessions = BTreeMap::new();
        for shard in &ledger.shards {
            for call in shard.all(|part| &part.calls) {
                has_test_call |= call.facts.is_test_call();
                if ![Name::EMPTY, call.dispatched].contains(&call.asked)
                    && call.dispatched != Name::EMPTY
                {
                    rewrites.insert((call.asked, call.dispatched));
                }
            }
            for session in shard.all(|part| &part.sessions) {
                let context = cells::context(&ledger.names, shard.runtime, session.setup);
                let (observed, busy) =
                    sessions.entry((text(session.label), context)).or_insert((false, false));
                (*observed, *busy) = (*observed || session.is_observed, *busy || !session.is_idle);
            }
        }
        let silent_sessions = |is_busy| {
            let wanted = sessions.iter().filter(|(_, flags)| **flags == (false, is_busy));
            wanted.map(|(&(label, context), _)| SessionSummary { label, context }).collect()
        };
        let skips = ledger.shards.iter().flat_map(|shard| shard.all(|part| &part.skips));
        let runs = runs(ledger);
        Self {
            mixed_runs: mixed_commits(&runs)
                .into_iter()
                .chain(repeated_tests(ledger, &runs))
                .collect(),
            torn_shards: ledger
                .torn
                .iter()
                .map(|path| path.display().to_string())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            runs,
            skips: skips
                .map(|&(test, reason)| Skipped { test: text(test), reason: text(reason) })
                .collect(),
            rewrites: rewrites
                .into_iter()
                .map(|(asked, ran)| Rewrite { asked: text(asked), ran: text(ran) })
                .collect(),
            unobserved_sessions: silent_sessions(true),
            idle_sessions: silent_sessions(false),
            has_test_call,
        }
    }
}

fn runs(ledger: &Ledger) -> Vec<RunSummary<'_>> {
    let text = |name| ledger.names.text(name);
    let mut starts = BTreeMap::new();
    for (shard, run) in ledger
        .shards
        .iter()
        .flat_map(|shard| shard.all(|part| &part.runs).map(move |run| (shard, run)))
    {
        let summary = RunSummary {
            package: text(run.package),
            runtime: text(shard.runtime),
            hash: text(run.hash),
            commit: text(run.commit),
            filter: text(run.filter),
            refused: run.refusal.map(text),
            started: None,
        };
        let first = starts.entry(summary).or_insert(run.started);
        *first = run.started.into_iter().chain(*first).min();
    }
    let dated = |(summary, started): (_, Option<_>)| RunSummary {
        started: started
            .and_then(|time| jiff::Timestamp::try_from(time).ok())
            .map(|time| time.to_string()),
        ..summary
    };
    starts.into_iter().map(dated).collect()
}

fn mixed_commits(runs: &[RunSummary<'_>]) -> Option<String> {
    let commits: BTreeSet<_> =
        runs.iter().map(|run| run.commit).filter(|commit| !commit.is_empty()).collect();
    (commits.len() > 1)
        .then(|| format!("the commits differ: {}", Vec::from_iter(commits).join(", ")))
}

/// The partitions of one run have different hashes too, but share no test.
fn repeated_tests(ledger: &Ledger, runs: &[RunSummary<'_>]) -> Option<String> {
    let is_rival = |[a, b]: &[RunSummary<'_>; 2]| {
        (a.package, a.runtime) == (b.package, b.runtime) && a.hash != b.hash
    };
    if !runs.windows(2).any(|pair| pair.try_into().is_ok_and(is_rival)) {
        return None;
    }
    let mut first_hashes = HashMap::default();
    let mut repeated = BTreeSet::new();
    for shard in &ledger.shards {
        let tests = tests_of(shard);
        let runs: HashSet<_> =
            shard.all(|part| &part.runs).map(|run| (run.package, run.hash)).collect();
        for (package, hash) in runs {
            for &test in &tests {
                if *first_hashes.entry((package, shard.runtime, test)).or_insert(hash) != hash {
                    repeated.insert(ledger.names.text(test));
                }
            }
        }
    }
    let (first, more) = (repeated.first()?, repeated.len() - 1);
    Some(match more {
        0 => format!("the test {first} appears in more than one run"),
        _ => format!("the test {first} and {more} more appear in more than one run"),
    })
}

fn tests_of(shard: &Shard) -> HashSet<Name> {
    let callers = shard.all(|part| &part.calls).map(|call| call.test);
    callers
        .chain(shard.all(|part| &part.skips).map(|(test, _)| *test))
        .filter(|&test| test != Name::EMPTY)
        .collect()
}

//! What a report says besides its cells. All of it is sets, so copies of a shard change nothing.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::index::{Name, Shard};
use crate::{CallIndex, Context, Options, cells};

const LONGEST_RUN_HOURS: i64 = 6;

/// What else a reader of a report should know.
#[derive(Debug, Serialize)]
pub struct Remarks<'i> {
    /// The signs that the input holds more than one run, so that an old pass may hide a failure.
    pub mixed_runs: Vec<String>,
    /// The shards whose torn last line was let pass.
    pub torn_shards: Vec<String>,
    /// The runs.
    pub runs: Vec<RunSummary<'i>>,
    /// The skipped tests.
    pub skips: BTreeSet<Skipped<'i>>,
    /// The calls for which the server ran another action.
    pub rewrites: BTreeSet<Rewrite<'i>>,
    /// The sessions that made traced calls, and for which no span arrived.
    pub unobserved_sessions: Vec<SessionSummary<'i>>,
    /// The sessions that made no traced call.
    pub idle_sessions: Vec<SessionSummary<'i>>,
    /// Where no session could read all that the server lists, so that a total may be too small.
    pub incomplete_lists: Vec<Context<'i>>,
    /// Whether any test made a call.
    #[serde(skip)]
    pub has_test_call: bool,
}

/// One run of one package, over all its processes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RunSummary<'i> {
    /// The package of the tests.
    pub package: &'i str,
    /// `edition/tier`.
    pub runtime: &'i str,
    /// The hash in its id.
    pub hash: &'i str,
    /// The commit, or nothing.
    pub commit: &'i str,
    /// The filter of a partial run, or nothing.
    pub filter: &'i str,
    /// Its choice of files, packages or partitions, or nothing.
    pub selection: &'i str,
    /// Why it refused to run, if it did.
    pub refused: Option<&'i str>,
    /// When its first process started, in RFC 3339.
    pub started: Option<String>,
}

/// A test that skipped itself.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Skipped<'i> {
    /// The test.
    pub test: &'i str,
    /// Why.
    pub reason: &'i str,
}

/// An action that the server replaced.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Rewrite<'i> {
    /// What was asked for.
    pub asked: &'i str,
    /// What ran, and got the credit.
    pub ran: &'i str,
}

/// A session, over all the processes that opened it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SessionSummary<'i> {
    /// Its label.
    pub label: &'i str,
    /// Its context.
    #[serde(flatten)]
    pub context: Context<'i>,
}

impl<'i> Remarks<'i> {
    pub(crate) fn of(index: &'i CallIndex, options: &Options) -> Self {
        let text = |name| index.names.text(name);
        let rewrites = index.requests().map(|request| (request.asked, request.dispatched));
        let rewrites =
            rewrites.filter(|&(asked, ran)| asked != ran && ![asked, ran].contains(&Name::EMPTY));
        let (mut sessions, mut incomplete) = (BTreeMap::new(), BTreeMap::new());
        for shard in &index.shards {
            for session in shard.all(|part| &part.sessions) {
                let context =
                    cells::context(&index.names, (shard.runtime, session.server, session.setup));
                if !options.grades(context) {
                    continue;
                }
                *incomplete.entry(context).or_insert(true) &= session.is_incomplete;
                let (observed, busy) =
                    sessions.entry((text(session.label), context)).or_insert((false, false));
                (*observed, *busy) = (*observed || session.is_observed, *busy || !session.is_idle);
            }
        }
        for context in unnamed_with_gaps(index) {
            incomplete.entry(context).and_modify(|is| *is = true);
        }
        let silent_sessions = |is_busy| {
            let wanted = sessions.iter().filter(|(_, flags)| **flags == (false, is_busy));
            wanted.map(|(&(label, context), _)| SessionSummary { label, context }).collect()
        };
        let skips = index.shards.iter().flat_map(|shard| shard.all(|part| &part.skips));
        let runs = runs(index);
        Self {
            mixed_runs: mixed_commits(&runs)
                .into_iter()
                .chain(repeated_tests(index, &runs))
                .chain(distant_starts(index))
                .collect(),
            torn_shards: index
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
                .map(|(asked, ran)| Rewrite { asked: text(asked), ran: text(ran) })
                .collect(),
            unobserved_sessions: silent_sessions(true),
            idle_sessions: silent_sessions(false),
            incomplete_lists: incomplete
                .into_iter()
                .filter_map(|(context, is)| if is { Some(context) } else { None })
                .collect(),
            has_test_call: index.requests().any(|request| request.facts.is_test_call()),
        }
    }
}

impl RunSummary<'_> {
    /// Whether it left tests out.
    pub fn is_narrowed(&self) -> bool {
        !self.filter.is_empty() || !self.selection.is_empty()
    }
}

/// The contexts with no server's name in which a partial list has an entry that no whole list has.
///
/// Servers with no name share a context, so one server's whole list must not vouch for another's.
fn unnamed_with_gaps(index: &CallIndex) -> Vec<Context<'_>> {
    let entries = |is_incomplete| {
        index.shards.iter().flat_map(move |shard| {
            let sessions = shard.all(|part| &part.sessions);
            sessions
                .filter(move |one| one.server == Name::EMPTY && one.is_incomplete == is_incomplete)
                .flat_map(|one| one.served.iter().map(|entry| (shard.runtime, one.setup, entry)))
        })
    };
    let mut strays: HashSet<_> = entries(true).collect();
    if !strays.is_empty() {
        for entry in entries(false) {
            strays.remove(&entry);
        }
    }
    let context = |(runtime, setup, _)| cells::context(&index.names, (runtime, Name::EMPTY, setup));
    strays.into_iter().map(context).collect()
}

fn runs<'i>(index: &'i CallIndex) -> Vec<RunSummary<'i>> {
    let text = |name| index.names.text(name);
    let mut starts = BTreeMap::new();
    for (shard, run) in index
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
            selection: text(run.selection),
            refused: run.refusal.map(text),
            started: None,
        };
        let first = starts.entry(summary).or_insert(run.started);
        *first = run.started.into_iter().chain(*first).min();
    }
    // A runner's main process may know of a narrowing that its workers do not.
    let run_of = |run: &RunSummary<'i>| (run.package, run.runtime, run.hash);
    let narrowed: HashSet<_> = starts.keys().filter(|run| run.is_narrowed()).map(run_of).collect();
    starts.retain(|run, _| {
        run.is_narrowed() || run.refused.is_some() || !narrowed.contains(&run_of(run))
    });
    let dated = |(summary, started): (_, Option<_>)| RunSummary {
        started: started
            .and_then(|time| Timestamp::try_from(time).ok())
            .map(|time| time.to_string()),
        ..summary
    };
    starts.into_iter().map(dated).collect()
}

fn mixed_commits(runs: &[RunSummary<'_>]) -> Option<String> {
    let commits: BTreeSet<_> =
        runs.iter().map(|run| run.commit).filter(|commit| !commit.is_empty()).collect();
    if commits.len() > 1 {
        Some(format!("the commits differ: {}", Vec::from_iter(commits).join(", ")))
    } else {
        None
    }
}

/// A stale shard may share no test with the others, as when it was torn.
fn distant_starts(index: &CallIndex) -> Option<String> {
    let runs = index.shards.iter().flat_map(|shard| shard.all(|part| &part.runs));
    let starts: BTreeSet<_> =
        runs.filter_map(|run| Timestamp::try_from(run.started?).ok()).collect();
    let (first, last) = starts.first().zip(starts.last())?;
    if last.duration_since(*first) > SignedDuration::from_hours(LONGEST_RUN_HOURS) {
        Some(format!(
            "they started more than {LONGEST_RUN_HOURS} hours apart, at {first} and {last}"
        ))
    } else {
        None
    }
}

/// The partitions of one run have different hashes too, but share no test.
fn repeated_tests(index: &CallIndex, runs: &[RunSummary<'_>]) -> Option<String> {
    let is_rival = |[a, b]: &[RunSummary<'_>; 2]| {
        (a.package, a.runtime) == (b.package, b.runtime) && a.hash != b.hash
    };
    if !runs.windows(2).any(|pair| pair.try_into().is_ok_and(is_rival)) {
        return None;
    }
    let runs_of = |shard: &Shard| -> HashSet<_> {
        shard.all(|part| &part.runs).map(|run| (run.package, run.hash)).collect()
    };
    let mut runs_in_dirs: HashMap<_, HashSet<_>> = HashMap::default();
    for shard in &index.shards {
        runs_in_dirs.entry(shard.dir()).or_default().extend(runs_of(shard));
    }
    let mut first_hashes = HashMap::default();
    let mut repeated = BTreeSet::new();
    for shard in &index.shards {
        let (tests, own_runs) = (tests_of(shard), runs_of(shard));
        // A shard with no run line may belong to any run in its directory.
        let runs = if own_runs.is_empty() { &runs_in_dirs[shard.dir()] } else { &own_runs };
        for &(package, hash) in runs {
            for &test in &tests {
                if *first_hashes.entry((package, shard.runtime, test)).or_insert(hash) != hash {
                    repeated.insert(index.names.text(test));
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

//! Reads directories of shards on every core, and ties their lines together.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use e2ecalls::Line;
use e2ecalls::shardio::{self, Part};

use super::gather::{Gatherer, Tables};
use super::{CallIndex, Entries, Name, Names, Shard, join};
use crate::Error;

/// Small enough that one large shard keeps every thread busy to the end.
const PART_SIZE: u64 = 2 << 20;

/// How to read.
#[derive(Clone, Copy, Default)]
pub struct Reading<'p> {
    /// Whether to accept schema 1 too, without its session lines.
    pub for_calls: bool,
    /// Keep the whole lines before a torn last one.
    pub allow_torn: bool,
    /// Whether the names of the tests may be dropped, so that [`Cell::tests`](crate::Cell::tests) may
    /// be empty. They take most of the memory, and only the JSON and HTML reports list them.
    pub drops_tests: bool,
    /// Called after each piece of work, with its bytes and those of all the input.
    pub progress: Option<&'p (dyn Fn(u64, u64) + Sync)>,
}

impl CallIndex {
    /// Reads every shard under `dirs`. Each directory must hold at least one.
    pub fn read(dirs: &[impl AsRef<Path>], reading: Reading<'_>) -> Result<Self, Error> {
        let mut paths = Vec::new();
        for dir in dirs {
            paths.extend(shardio::shards::<Line>(dir)?);
        }
        let parts =
            paths.iter().map(|path| Part::split(path, PART_SIZE)).collect::<Result<Vec<_>, _>>()?;
        let tables =
            Tables { names: Mutex::new(["".into()].into_iter().collect()), ..Tables::default() };
        let mut entries =
            gather(&Vec::from_iter(parts.iter().flatten()), &tables, &reading)?.into_iter();
        let (names, mut requests) = (Names(unshare(tables.names)), unshare(tables.requests));

        let shard = |(path, parts): (PathBuf, &Vec<Part>)| Shard {
            runtime: Name::EMPTY,
            path,
            parts: entries.by_ref().take(parts.len()).collect(),
        };
        let mut shards: Vec<_> = paths.into_iter().zip(&parts).map(shard).collect();
        assign_runtimes(&mut shards, &names)?;
        join::dispatches(&mut shards, &mut requests, unshare(tables.dispatches), &names);
        let torn = shards.iter().filter(|shard| shard.parts.iter().any(|part| part.is_torn));
        Ok(Self {
            torn: torn.map(|shard| shard.path.clone()).collect(),
            argument_lists: unshare(tables.argument_lists),
            requests,
            names,
            shards,
        })
    }
}

fn unshare<T>(table: Mutex<T>) -> T {
    table.into_inner().expect("no reader panics")
}

/// The entries of each of `parts`.
fn gather(
    parts: &[&Part],
    tables: &Tables,
    reading: &Reading<'_>,
) -> Result<Vec<Entries>, e2ecalls::Error> {
    let mut entries = gather_once(parts, tables, reading)?;
    // Only the names can show that two runs share a test, so the parts that lack them are read again.
    if tables.has_rival_runs.load(Relaxed) {
        let (own, parts): (Vec<_>, Vec<_>) =
            entries.iter_mut().zip(parts).filter(|(own, _)| own.lacks_tests).unzip();
        let again = gather_once(&parts, tables, &Reading { progress: None, ..*reading })?;
        own.into_iter().zip(again).for_each(|(own, whole)| *own = whole);
    }
    Ok(entries)
}

/// Reads each part once. They are taken in order, so the error is always the first in the input.
fn gather_once(
    parts: &[&Part],
    tables: &Tables,
    reading: &Reading<'_>,
) -> Result<Vec<Entries>, e2ecalls::Error> {
    let total = parts.iter().map(|part| part.size()).sum();
    let next = AtomicUsize::new(0);
    let work = || {
        let mut gatherer = Gatherer::new(tables);
        let claim = || Some(next.fetch_add(1, Relaxed)).filter(|&index| index < parts.len());
        let gather = |index: usize| {
            let entries = gatherer
                .gather(parts[index], reading)
                .inspect_err(|_| next.store(parts.len(), Relaxed));
            reading.progress.inspect(|progress| progress(parts[index].size(), total));
            (index, entries)
        };
        std::iter::from_fn(claim).map(gather).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(parts.len());
    let mut done: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("no reader panics")).collect()
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, entries)| entries).collect()
}

fn assign_runtimes(shards: &mut [Shard], names: &Names) -> Result<(), Error> {
    let list = |runtimes: &BTreeSet<&str>| Vec::from_iter(runtimes.iter().copied()).join(", ");
    let mut directories: HashMap<_, BTreeSet<&str>> = HashMap::new();
    for shard in &mut *shards {
        let own: BTreeSet<_> = shard
            .all(|part| &part.runs)
            .map(|run| names.text(run.runtime))
            .filter(|text| !text.is_empty())
            .collect();
        if own.len() > 1 {
            return Err(Error::Runtime {
                shard: shard.path.clone(),
                cause: format!("its run lines disagree: {}", list(&own)),
            });
        }
        shard.runtime = own.first().and_then(|text| names.find(text)).unwrap_or(Name::EMPTY);
        directories.entry(shard.dir().to_owned()).or_default().extend(own);
    }
    for shard in &mut *shards {
        let needs_one =
            shard.parts.iter().any(|part| !part.calls.is_empty() || !part.sessions.is_empty());
        let has_run = shard.all(|part| &part.runs).next().is_some();
        if has_run || !needs_one {
            continue;
        }
        let others = &directories[shard.dir()];
        shard.runtime = others
            .first()
            .filter(|_| others.len() == 1)
            .and_then(|text| names.find(text))
            .ok_or_else(|| {
                let cause = match others.is_empty() {
                    true => {
                        "it has no run line, and no other shard in its directory names a runtime"
                            .to_owned()
                    }
                    false => format!(
                        "it has no run line, and the other shards in its directory disagree: {}",
                        list(others)
                    ),
                };
                Error::Runtime { shard: shard.path.clone(), cause }
            })?;
    }
    Ok(())
}

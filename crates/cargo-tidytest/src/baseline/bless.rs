//! Chooses the entries for claims that have none.
//!
//! They must match under any filter and schedule, match little else, and be few enough to review.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use treeguard::Place;

use super::entry::{Claim, Entry, Kind, Who, is_pattern};
use super::pattern;

/// A directory or a lint's subject with more tests than this is one entry, for any test.
const MOST_TESTS: usize = 10;
/// A test with more paths than this in one place gets one entry for them all.
const MOST_PATHS: usize = 3;

pub(super) fn entries(claims: &[&Claim], words: &HashSet<String>) -> BTreeSet<Entry> {
    // Who has a claim on each path, and in each new directory.
    let mut users: HashMap<_, HashSet<_>> = HashMap::new();
    for claim in claims {
        for path in [&claim.path, &claim.new_dir].into_iter().flatten() {
            users
                .entry((claim.kind, path))
                .or_default()
                .insert((&claim.origin.binary, Who::of(&claim.origin)));
        }
    }
    let entry = |claim: &&Claim| {
        let own = Entry {
            binary: claim.origin.binary.clone(),
            who: Who::of(&claim.origin),
            kind: claim.kind,
            path: None,
        };
        let Some(path) = &claim.path else { return own };
        let (glob, sharers) = (pattern::of(path, words), &users[&(claim.kind, path)]);
        let dir =
            claim.new_dir.as_ref().filter(|dir| users[&(claim.kind, *dir)].len() > MOST_TESTS);
        let anyone = |glob: String| {
            let is_one_binary = sharers.iter().all(|(binary, _)| **binary == own.binary);
            Entry {
                binary: own.binary.clone().filter(|_| is_one_binary),
                who: Who::Unnamed,
                kind: claim.kind,
                path: Some(glob),
            }
        };
        match (claim.kind, dir) {
            (Kind::Lint(_), _) if sharers.len() > MOST_TESTS => {
                anyone(escaped_subject(path, words))
            }
            (Kind::Lint(_), _) => own,
            // A wholly random name would match every other leak.
            (_, Some(dir)) if pattern::of(dir, words).contains(char::is_alphanumeric) => {
                Entry { binary: None, ..anyone(pattern::of(dir, words) + "/") }
            }
            _ if claim.is_inside => Entry { path: Some(glob + "/"), ..own },
            _ if sharers.len() == 1 || claim.origin.setup.is_some() => {
                Entry { path: Some(glob), ..own }
            }
            _ if !is_pattern(&glob) => anyone(glob),
            // Whichever test comes first makes it, so the entry names the code that they share.
            _ => Entry {
                who: claim
                    .origin
                    .function()
                    .map_or(own.who, |function| Who::Function(function.to_owned())),
                path: Some(glob),
                ..own
            },
        }
    };
    let mut entries = merge_many(claims.iter().map(entry).collect());
    // An entry for a directory covers the directory itself.
    let with_slash = |entry: &Entry| Entry {
        path: entry.path.as_ref().map(|path| format!("{path}/")),
        ..entry.clone()
    };
    let covered: Vec<_> = entries
        .iter()
        .filter(|entry| entry.path.is_some() && entries.contains(&with_slash(entry)))
        .cloned()
        .collect();
    entries.retain(|entry| covered.binary_search(entry).is_err());
    entries
}

/// A lint's subject starts with a name for its place, which is no word of the sources.
fn escaped_subject(subject: &str, words: &HashSet<String>) -> String {
    match subject.strip_prefix("$TMPDIR/") {
        Some(path) => format!("$TMPDIR/{}", pattern::of(path, words)),
        None => pattern::of(subject, words),
    }
}

/// Replaces the many entries of one test in one place with one, for the directory that holds them all.
fn merge_many(entries: BTreeSet<Entry>) -> BTreeSet<Entry> {
    let mut groups: BTreeMap<Entry, Vec<Entry>> = BTreeMap::new();
    for entry in entries {
        groups.entry(Entry { path: None, ..entry.clone() }).or_default().push(entry);
    }
    let merge = |(whole, group): (Entry, Vec<Entry>)| {
        let paths: Vec<_> = group.iter().filter_map(|entry| entry.path.as_deref()).collect();
        let is_mergeable = whole.who != Who::Unnamed
            && !matches!(whole.kind, Kind::Place(Place::Process) | Kind::Lint(_));
        if !is_mergeable || paths.len() <= MOST_PATHS {
            return group;
        }
        let mut dirs = paths[0].rmatch_indices('/').map(|(slash, _)| &paths[0][..=slash]);
        let dir = dirs.find(|dir| paths.iter().all(|path| path.starts_with(dir)));
        vec![Entry { path: dir.map(str::to_owned), ..whole }]
    };
    groups.into_iter().flat_map(merge).collect()
}

//! Chooses the entries for claims that have none.
//!
//! They must match under any filter and schedule, match little else, and be few enough to review.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use treeguard::{Change, Place};

use super::entry::{ANY_TEST, Claim, Entry, Kind, Who, is_pattern, is_proved};
use super::pattern;
use crate::evidence::Provenance;

/// A directory or a lint's subject with more tests than this is one entry, for any test.
const MOST_TESTS: usize = 10;
/// A test with more paths than this in one place gets one entry for them all.
const MOST_PATHS: usize = 3;
/// The same for a directory that is not new. It may hold the user's files too, so names are worth more lines there.
const MOST_PATHS_AMONG_OTHERS: usize = 20;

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
            change: claim.change.map(blessed_change),
        };
        let Some(path) = &claim.path else { return own };
        let (mut glob, sharers) = (pattern::of(path, words), &users[&(claim.kind, path)]);
        let is_users = matches!(claim.change, Some((_, Provenance::Tracked | Provenance::Unknown)));
        if is_users || !(Entry { path: Some(glob.clone()), ..own.clone() }).accepts_change(claim) {
            glob = pattern::escaped(path);
        }
        let dir = claim.new_dir.as_ref().filter(|dir| {
            own.change != Some(Change::Blocked)
                && !is_users
                && users[&(claim.kind, *dir)].len() > MOST_TESTS
        });
        let anyone = |glob: String| {
            let is_one_binary = sharers.iter().all(|(binary, _)| **binary == own.binary);
            Entry {
                binary: if is_one_binary { own.binary.clone() } else { None },
                who: Who::Unnamed,
                kind: claim.kind,
                path: Some(glob),
                change: own.change,
            }
        };
        match (claim.kind, dir) {
            (Kind::Lint(lint), _) if is_proved(lint, path) => {
                Entry { path: Some(pattern::escaped(path)), ..own }
            }
            (Kind::Lint(_), _) if sharers.len() > MOST_TESTS => {
                anyone(escaped_subject(path, words))
            }
            (Kind::Lint(_), _) => own,
            // Untraced, nothing tells who made a directory there and who filled it.
            (Kind::Place(Place::Temp | Place::Home), _)
                if own.who == Who::Test(ANY_TEST.to_owned()) =>
            {
                own
            }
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
    let mut entries = merge_many(claims.iter().map(|claim| (entry(claim), *claim)).collect());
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

/// The kind of change to bless. A change to what may be an earlier leak is an addition on a clean checkout.
fn blessed_change((change, provenance): (Change, Provenance)) -> Change {
    match (change, provenance) {
        (Change::Blocked, _) | (_, Provenance::Tracked | Provenance::Unknown) => change,
        (Change::Modified, _) | (_, Provenance::Leftover) => Change::Added,
        _ => change,
    }
}

/// Replaces the many entries of one test in one place with one, for the directory that holds them all.
fn merge_many(entries: Vec<(Entry, &Claim)>) -> BTreeSet<Entry> {
    let mut groups: BTreeMap<Entry, (BTreeSet<Entry>, Vec<&Claim>)> = BTreeMap::new();
    for (entry, claim) in entries {
        let (group, claims) = groups.entry(Entry { path: None, ..entry.clone() }).or_default();
        group.insert(entry);
        claims.push(claim);
    }
    let merge = |(whole, (group, claims)): (Entry, (BTreeSet<Entry>, Vec<&Claim>))| {
        let paths: Vec<_> = group.iter().filter_map(|entry| entry.path.as_deref()).collect();
        if whole.who == Who::Unnamed
            || whole.change != Some(Change::Added)
            || paths.len() <= MOST_PATHS
        {
            return group;
        }
        let mut dirs = paths[0].rmatch_indices('/').map(|(slash, _)| &paths[0][..=slash]);
        let dir = dirs.find(|dir| paths.iter().all(|path| path.starts_with(dir)));
        let is_new = |claim: &&Claim| {
            claim
                .new_dir
                .as_ref()
                .zip(dir)
                .is_some_and(|(new, dir)| new.split('/').count() <= dir.matches('/').count())
        };
        let is_apart = match whole.kind {
            Kind::Place(Place::Temp | Place::Home) => true,
            _ => {
                dir.is_some()
                    && (claims.iter().all(is_new) || paths.len() > MOST_PATHS_AMONG_OTHERS)
            }
        };
        let merged = Entry { path: dir.map(str::to_owned), ..whole };
        if is_apart && claims.iter().all(|claim| merged.accepts_change(claim)) {
            [merged].into()
        } else {
            group
        }
    };
    groups.into_iter().flat_map(merge).collect()
}

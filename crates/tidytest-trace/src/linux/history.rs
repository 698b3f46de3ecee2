//! What was done to each path, and who made it what it is now. It does no I/O.
//!
//! Calls of different threads overlap, and their results arrive in any order. So a call displaces
//! only the authors whose own calls had returned before it began.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::{Action, Effect, History, Site, Touch, inside};

/// How far back a list is searched for a repeat. It bounds the work for a path that thousands of
/// tests write to.
pub(super) const RECENT: usize = 64;

/// A file's size and change time.
pub(super) type Version = (u64, i64, i64);

#[derive(Default)]
pub(super) struct Histories {
    /// Each path's calls, and the [owner](super::owner::Owner::key) of them all if they have one.
    calls: HashMap<OsString, (History, Option<u64>)>,
    /// The changed paths that are there now. A removed one leaves, so a move walks only what it holds.
    present: BTreeMap<OsString, Entry>,
    /// Who removed each path that was older than the run.
    removed: HashMap<OsString, Site>,
    clock: u64,
}

#[derive(Default)]
struct Entry {
    is_new: bool,
    is_dir: bool,
    authors: Vec<Author>,
}

#[derive(Clone, Copy)]
struct Author {
    site: Site,
    action: Action,
    /// When its call returned; `None` if that was not waited for.
    returned: Option<u64>,
    /// The file as it found it, if it only opened the file and may never write.
    found: Option<Version>,
}

/// One call's part in one path.
#[derive(Clone, Copy)]
pub(super) struct PathCall<'p> {
    pub(super) path: &'p Path,
    pub(super) touch: Touch,
    pub(super) owner: u64,
    /// When the call began; `None` if its result was not waited for.
    pub(super) began: Option<u64>,
    /// Whether something was at the path just before.
    pub(super) existed: bool,
    pub(super) is_dir: bool,
    /// The file as an open found it, if that open changes nothing by itself.
    pub(super) found: Option<Version>,
}

/// A rename's source and destination, and what the source holds.
type Move<'m> = (PathCall<'m>, PathCall<'m>, &'m [(PathBuf, bool)]);

impl Histories {
    /// A time that is later than all before it.
    pub(super) fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Whether a traced call made what is at `path`, or a directory above it.
    pub(super) fn was_created(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|path| self.present.get(path.as_os_str()).is_some_and(|entry| entry.is_new))
    }

    /// Whether a traced call made what is at `path` itself.
    pub(super) fn is_new(&self, path: &Path) -> bool {
        self.present.get(path.as_os_str()).is_some_and(|entry| entry.is_new)
    }

    /// Whether a changed path that is there now is a directory.
    pub(super) fn is_dir(&self, path: &Path) -> Option<bool> {
        self.present.get(path.as_os_str()).map(|entry| entry.is_dir)
    }

    /// The changed paths inside `dir` that are there now.
    pub(super) fn contents(&self, dir: &Path) -> impl Iterator<Item = &Path> {
        inside(&self.present, dir).map(|(path, _)| path)
    }

    /// Whether no test but `owner` has touched `path`.
    pub(super) fn is_only_used_by(&self, path: &Path, owner: u64) -> bool {
        self.calls.get(path.as_os_str()).is_none_or(|(_, only)| *only == Some(owner))
    }

    /// Records a call that is no rename.
    pub(super) fn record(&mut self, call: PathCall<'_>) {
        self.list(call);
        let Touch { site, action, effect } = call.touch;
        if effect != Effect::Done || !action.changes_entry() {
            return;
        }
        if action == Action::Remove {
            return self.remove(call.path, site, call.began);
        }
        let returned = call.began.map(|_| self.tick());
        let new = || Entry { is_new: !call.existed, is_dir: call.is_dir, authors: Vec::new() };
        let entry = self.present.entry(call.path.into()).or_insert_with(new);
        // A call that had to make the path proves that nothing was there, and that any rival failed.
        if action == Action::Create {
            entry.authors.retain(|author| match author.returned {
                None => author.action != Action::Create,
                returned => returned > call.began,
            });
            (entry.is_new, entry.is_dir) = (true, call.is_dir);
        }
        entry.add(Author { site, action, returned, found: call.found });
    }

    /// Records a rename of each `(from, to)` at once. `held` has what is inside each `from`, by the
    /// paths from there, with whether it is a directory.
    pub(super) fn record_move(&mut self, moves: &[Move<'_>]) {
        let mut arrivals = Vec::new();
        for (from, to, held) in moves {
            self.list(*from);
            self.list(*to);
            let site = from.touch.site;
            for (rest, is_dir) in [&(PathBuf::new(), from.is_dir)].into_iter().chain(*held) {
                let [old, new] =
                    [from, to].map(|call| call.path.iter().chain(rest).collect::<PathBuf>());
                let authors = self.present.get(old.as_os_str()).map(|entry| entry.authors.clone());
                let mut entry =
                    Entry { is_new: true, is_dir: *is_dir, authors: authors.unwrap_or_default() };
                let returned = Some(self.tick());
                entry.add(Author { site, action: Action::MoveHere, returned, found: None });
                self.remove(&old, site, None);
                arrivals.push((new, entry, to.began));
            }
        }
        for (path, mut entry, began) in arrivals {
            let rivals =
                self.present.remove(path.as_os_str()).into_iter().flat_map(|old| old.authors);
            entry.authors.extend(rivals.filter(|author| author.returned > began));
            self.present.insert(path.into(), entry);
        }
    }

    /// The last author of `path`, if it only opened the file and the file is still as it found it.
    pub(super) fn idle_author(&self, path: &Path, now: Version) -> Option<Site> {
        let last = self.present.get(path.as_os_str())?.authors.last()?;
        if last.found == Some(now) { Some(last.site) } else { None }
    }

    /// Clears the [idle author](Self::idle_author) of `path`, who is known to be done.
    pub(super) fn drop_idle_author(&mut self, path: &Path) {
        let author = self.present.get_mut(path.as_os_str()).and_then(|entry| entry.authors.pop());
        if let (Some(author), Some((history, _))) = (author, self.calls.get_mut(path.as_os_str())) {
            let is_own =
                |touch: &&mut Touch| (touch.site, touch.action) == (author.site, author.action);
            history
                .touches
                .iter_mut()
                .rev()
                .filter(is_own)
                .take(1)
                .for_each(|touch| touch.effect = Effect::Idle);
        }
    }

    /// The paths whose last author only opened them.
    pub(super) fn opened(&self) -> Vec<PathBuf> {
        let is_open = |entry: &Entry| entry.authors.last().is_some_and(|last| last.found.is_some());
        self.present
            .iter()
            .filter(|(_, entry)| is_open(entry))
            .map(|(path, _)| path.into())
            .collect()
    }

    /// Each path's calls, and each path's authors.
    pub(super) fn finish(self) -> (BTreeMap<OsString, History>, BTreeMap<OsString, Vec<Site>>) {
        let removed = self.removed.into_iter().map(|(path, site)| (path, vec![site]));
        let present = self.present.into_iter().filter(|(_, entry)| !entry.authors.is_empty());
        let present = present
            .map(|(path, entry)| (path, entry.authors.iter().map(|author| author.site).collect()));
        let calls = self.calls.into_iter().map(|(path, (history, _))| (path, history));
        (calls.collect(), removed.chain(present).collect())
    }

    fn list(&mut self, call: PathCall<'_>) {
        let new = || {
            (
                History { existed: call.existed, is_dir: call.is_dir, touches: Vec::new() },
                Some(call.owner),
            )
        };
        let (history, only) = self.calls.entry(call.path.into()).or_insert_with(new);
        only.take_if(|only| *only != call.owner);
        if call.touch.effect == Effect::Done && call.touch.action.changes_entry() {
            history.is_dir = call.is_dir;
        }
        push_last(&mut history.touches, call.touch, |old| *old == call.touch);
    }

    fn remove(&mut self, path: &Path, site: Site, began: Option<u64>) {
        let mut entry = self.present.remove(path.as_os_str()).unwrap_or_default();
        if !entry.is_new
            || self.calls.get(path.as_os_str()).is_some_and(|(history, _)| history.existed)
        {
            self.removed.insert(path.into(), site);
        }
        entry.authors.retain(|author| began.is_some() && author.returned > began);
        if !entry.authors.is_empty() {
            entry.add(Author { site, action: Action::Remove, returned: began, found: None });
            self.present.insert(path.into(), entry);
        }
    }
}

impl Entry {
    fn add(&mut self, mut author: Author) {
        // An earlier call from the same site may have written.
        if let Some(earlier) =
            self.authors.iter().rev().take(RECENT).find(|old| old.site == author.site)
        {
            author.found.take_if(|found| earlier.found != Some(*found));
        }
        push_last(&mut self.authors, author, |old| old.site == author.site);
    }
}

/// Puts `item` at the end of `list`, in place of a recent one that it repeats.
pub(super) fn push_last<T>(list: &mut Vec<T>, item: T, repeats: impl Fn(&T) -> bool) {
    let recent = list.len().saturating_sub(RECENT);
    if let Some(index) = list[recent..].iter().position(repeats) {
        list.remove(recent + index);
    }
    // Most lists get one or two items, and a vector would start with room for four.
    if list.len() < 2 {
        list.reserve_exact(1);
    }
    list.push(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays calls such as `1 create a`, and gives each path's authors.
    ///
    /// A call that starts with `&` began before the one above it returned, and one that starts with
    /// `?` was not waited for.
    fn authors(script: &str) -> String {
        let (mut histories, mut began) = (Histories::default(), 0);
        for line in script.split("; ") {
            if !line.starts_with('&') {
                began = histories.tick();
            }
            let words: Vec<_> = line.trim_start_matches(['&', '?']).split(' ').collect();
            let call = |path, action| PathCall {
                path: Path::new(path),
                touch: Touch {
                    site: Site(words[0].parse().unwrap()),
                    action,
                    effect: Effect::Done,
                },
                owner: 0,
                began: if line.starts_with('?') { None } else { Some(began) },
                existed: path == "old",
                is_dir: false,
                found: None,
            };
            match words[1] {
                "create" => histories.record(call(words[2], Action::Create)),
                "write" => histories.record(call(words[2], Action::Truncate)),
                "remove" => histories.record(call(words[2], Action::Remove)),
                _ => {
                    let (from, to) =
                        (call(words[2], Action::MoveAway), call(words[3], Action::MoveHere));
                    let held = histories
                        .contents(from.path)
                        .map(|path| (path.strip_prefix(from.path).unwrap().into(), false));
                    let held: Vec<_> = held.collect();
                    histories.record_move(&[(from, to, &held)]);
                }
            }
        }
        let line = |(path, sites): (OsString, Vec<Site>)| {
            format!("{}{:?}", path.display(), sites.iter().map(|site| site.0).collect::<Vec<_>>())
        };
        histories.finish().1.into_iter().map(line).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_paths_authors_are_the_calls_that_still_show() {
        for (script, expected) in [
            ("1 write a; 2 write a; 1 write a", "a[2, 1]"),
            ("1 write a; 1 remove a", ""),
            ("1 write a; 2 remove a; 3 write a", "a[3]"),
            ("1 remove old", "old[1]"),
            ("1 write a; &2 write a", "a[1, 2]"),
            ("1 write a; &2 remove a", "a[1, 2]"),
            ("?1 create a; 2 create a", "a[2]"),
            ("?1 write a; 2 write a", "a[1, 2]"),
            ("1 write a; 2 write b; 3 move a b", "b[1, 3]"),
            ("1 create d; 2 write d/f; 3 move d e", "e[1, 3] e/f[2, 3]"),
            ("1 move old new", "new[1] old[1]"),
        ] {
            assert_eq!(authors(script), expected, "{script}");
        }
    }
}

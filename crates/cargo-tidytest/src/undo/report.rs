//! What `--undo` says that it did.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use treeguard::text::{self, counted};
use treeguard::{Change, Finding, Place, Row};

use super::compaction::blob;
use super::journal::ORIGINALS;
use super::plan::Item;
use super::restore::Restoration;
use super::revisions::Revision;
use crate::messages;

/// Up to this many paths with one outcome are all listed.
const MOST_LINES: usize = 10;
/// With more rows than this for one kind of step, only the first few are shown.
const MOST_ROWS: usize = 30;
const SAMPLE_ROWS: usize = 10;

pub(super) struct Report<'r> {
    pub(super) store: &'r Path,
    pub(super) dry_run: bool,
    pub(super) is_verbose: bool,
}

impl Report<'_> {
    pub(super) fn print(&self, items: &[Item<'_>], outcomes: &[Restoration]) {
        let (mut steps, mut errors, mut notes) =
            (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        for (item, outcome) in items.iter().zip(outcomes) {
            let path = shown(&item.path);
            let mut step =
                |order, verb, reason| steps.entry((order, verb, reason)).or_default().push(item);
            match outcome {
                Restoration::Unchanged | Restoration::NotReached => {}
                Restoration::Removed => {
                    step(0, if self.dry_run { "would remove" } else { "removed" }, None)
                }
                Restoration::Restored => {
                    step(1, if self.dry_run { "would restore" } else { "restored" }, None)
                }
                Restoration::Left(reason) => step(2, "left alone", Some(reason)),
                Restoration::Impossible(reason) => {
                    let rest = self.place("what the tests made of it", item.chain);
                    errors.push(format!("cannot undo the change to {path}: {reason}{rest}"));
                }
                Restoration::Failed { error, is_final } => {
                    let next = if *is_final {
                        "it will not be tried again"
                    } else {
                        "the next `--undo` tries again"
                    };
                    let is_gone = |copy| !self.store.join::<&Path>(copy).exists();
                    let original = match item.original().content() {
                        Some(copy) if is_gone(copy) => String::new(),
                        _ => self.place("its original", item.chain),
                    };
                    errors.push(format!(
                        "cannot undo the change to {path}: {error}{original}; {next}"
                    ));
                }
            }
            let older = self.place("an older original", item.earlier);
            if !older.is_empty() {
                notes.push(format!("{path} changed between two runs{older}"));
            }
        }
        for ((_, verb, reason), items) in steps {
            self.steps(&items, reason).iter().for_each(|line| messages::step(verb, line));
        }
        self.shortened(errors).iter().for_each(|error| messages::error(error));
        self.shortened(notes).iter().for_each(|note| messages::note(note));
    }

    /// The lines for `items`, which had one outcome. Those that were left alone have a `reason`.
    fn steps(&self, items: &[&Item<'_>], reason: Option<&String>) -> Vec<String> {
        if self.is_verbose || items.len() <= MOST_LINES {
            let line = |item: &&Item<'_>| match reason {
                Some(reason) => format!(
                    "{}: {reason}{}",
                    shown(&item.path),
                    self.place("its original", item.chain)
                ),
                None => shown(&item.path),
            };
            return items.iter().map(line).collect();
        }
        let mut tail = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let is_kept =
            |item: &&Item<'_>| item.original().content().is_some_and(|copy| blob(copy).is_none());
        if reason.is_some() && items.iter().any(is_kept) {
            tail += &format!("; the originals are in {}", shown(&self.store.join(ORIGINALS)));
        }
        let paths: Vec<_> = items.iter().map(|item| from_here(&item.path)).collect();
        collapsed(&paths).into_iter().map(|subject| subject + &tail).collect()
    }

    /// The first `lines`, and one that counts the rest.
    fn shortened(&self, mut lines: Vec<String>) -> Vec<String> {
        if !self.is_verbose && lines.len() > MOST_LINES {
            let more = counted(lines.split_off(MOST_LINES).len(), "more path", "more paths");
            lines.push(format!(
                "the same goes for {more}; the originals are in {}",
                shown(&self.store.join(ORIGINALS))
            ));
        }
        lines
    }

    /// Says where the bytes of `revisions` are, which are `what`. It is empty if they have none.
    fn place(&self, what: &str, revisions: &[Revision]) -> String {
        let Some(copy) = revisions.iter().find_map(|revision| revision.original.content()) else {
            return String::new();
        };
        match blob(copy) {
            Some(id) => format!("; `git show {id}` prints {what}"),
            None => format!("; {what} is in {}", shown(&self.store.join(copy))),
        }
    }
}

/// The rows that a run's report would have for `paths`: a directory stands for all that it holds.
fn collapsed(paths: &[PathBuf]) -> Vec<String> {
    let all: HashSet<_> = paths.iter().map(PathBuf::as_path).collect();
    let parents: HashSet<_> = paths.iter().filter_map(|path| path.parent()).collect();
    let finding = |path: &PathBuf| {
        let mut finding = Finding::new(Place::Tree, Change::Added, Path::new(""), path);
        finding.new_dir =
            path.ancestors().skip(1).filter(|dir| all.contains(dir)).last().map(Path::to_owned);
        finding
    };
    let mut findings: Vec<_> =
        paths.iter().filter(|path| !parents.contains(path.as_path())).map(finding).collect();
    findings.sort_by(|a, b| a.path.cmp(&b.path));
    let mut rows = Row::group(&findings);
    if rows.len() > MOST_ROWS {
        rows.truncate(SAMPLE_ROWS);
    }
    let mut lines: Vec<_> = rows.iter().map(Row::subject).collect();
    if let more @ 1.. = findings.len() - rows.iter().map(|row| row.findings().len()).sum::<usize>()
    {
        lines.push(counted(more, "more file", "more files"));
    }
    lines
}

fn from_here(path: &Path) -> PathBuf {
    let current = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(current)
        .ok()
        .filter(|inside| !inside.as_os_str().is_empty())
        .unwrap_or(path)
        .to_owned()
}

/// `path` from the current directory, if it lies inside.
pub(super) fn shown(path: &Path) -> String {
    text::path(&from_here(path))
}

//! What the journal's records add up to, for each path. It does no I/O.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use super::original::{Fingerprint, Original};
use super::record::{Event, Record, RunInfo};
use crate::paths::StoredPath;

/// How often a run says that it is alive, while a test has a file open.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(200);

/// All that is still to be undone.
#[derive(Clone, Default)]
pub(super) struct Revisions {
    pub(super) runs: HashMap<u64, RunInfo>,
    /// Each path's revisions. The paths are in byte order, so a directory comes before all that it holds.
    pub(super) paths: BTreeMap<StoredPath, Vec<Revision>>,
}

/// What the tests did to one path, from when they found it until someone else changed it.
#[derive(Clone, Debug)]
pub(super) struct Revision {
    pub(super) run: u64,
    pub(super) original: Original,
    pub(super) found: Option<Fingerprint>,
    /// How they left it; `None` if the run was killed first.
    pub(super) left: Option<Option<Fingerprint>>,
    /// The original's user and group, unless they are those of the run.
    pub(super) owner: Option<(u32, u32)>,
    pub(super) is_wanted: bool,
    pub(super) is_undoing: bool,
    pub(super) has_failed: bool,
}

impl Revisions {
    pub(super) fn of(records: Vec<Record>) -> Self {
        let mut all = Self::default();
        for record in records {
            match record {
                Record::Run(run) => drop(all.runs.insert(run.id, run)),
                Record::Path { run, path, event } => {
                    apply(all.paths.entry(path).or_default(), run, event)
                }
            }
        }
        all.paths.retain(|_, revisions| {
            revisions.retain(|revision| all.runs.contains_key(&revision.run));
            !revisions.is_empty()
        });
        all
    }

    /// Whether a path that is `now` as given is as `revision` left it.
    pub(super) fn is_as_left(&self, revision: &Revision, now: Option<Fingerprint>) -> bool {
        match (revision.left, now) {
            (Some(left), _) => left == now,
            // What was written after the run died is someone else's.
            (None, Some(Fingerprint::Other { modified, .. })) => {
                modified <= Some(self.runs[&revision.run].alive + 2 * HEARTBEAT)
            }
            (None, _) => true,
        }
    }

    /// The last of one path's `revisions` with no change by anyone else between them. The first of these
    /// has the original to put back. There are none if the last change was wanted.
    pub(super) fn chain<'s>(&self, revisions: &'s [Revision]) -> &'s [Revision] {
        let mut start = revisions.len();
        while start > 0
            && !revisions[start - 1].is_wanted
            && revisions
                .get(start)
                .is_none_or(|next| self.is_as_left(&revisions[start - 1], next.found))
        {
            start -= 1;
        }
        &revisions[start..]
    }

    /// The files in the store that it names.
    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.paths.values().flatten().flat_map(|revision| revision.original.files())
    }

    /// The fewest records that say the same. No run may be recording.
    pub(super) fn to_records(&self) -> Vec<Record> {
        let (mut records, mut runs) = (Vec::new(), HashSet::new());
        for (path, revisions) in &self.paths {
            for revision in shortened(revisions) {
                if runs.insert(revision.run) {
                    records.push(Record::Run(self.runs[&revision.run].clone()));
                }
                let flags = [
                    (revision.is_wanted, Event::Wanted),
                    (revision.is_undoing, Event::Undoing),
                    (revision.has_failed, Event::Failed),
                ];
                let events = [Event::Before { original: revision.original, found: revision.found }]
                    .into_iter()
                    .chain(revision.owner.map(|(user, group)| Event::Owner(user, group)))
                    .chain(revision.left.map(Event::After));
                let events = events
                    .chain(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, event)| event));
                records.extend(events.map(|event| Record::Path {
                    run: revision.run,
                    path: path.clone(),
                    event,
                }));
            }
        }
        records
    }
}

fn apply(revisions: &mut Vec<Revision>, run: u64, event: Event) {
    let own = revisions.iter().rposition(|revision| revision.run == run);
    match (event, own) {
        (Event::Before { original, found }, _) => revisions.push(Revision {
            run,
            original,
            found,
            left: None,
            owner: None,
            is_wanted: false,
            is_undoing: false,
            has_failed: false,
        }),
        (Event::Closed, _) => revisions.clear(),
        (Event::After(left), Some(own)) => revisions[own].left = Some(left),
        (Event::Saved(original), Some(own)) => revisions[own].original = original,
        (Event::Owner(user, group), Some(own)) => revisions[own].owner = Some((user, group)),
        (Event::Again, Some(own)) => revisions[own].left = None,
        (Event::Wanted, Some(own)) => revisions[own].is_wanted = true,
        (Event::Undoing, Some(own)) => revisions[own].is_undoing = true,
        (Event::Failed, Some(own)) => revisions[own].has_failed = true,
        // Writing the same bytes still gives a new time to what an earlier revision left.
        (Event::Same, Some(own)) => {
            let same = revisions.remove(own);
            if let Some(earlier) =
                revisions[..own].last_mut().filter(|earlier| earlier.left == Some(same.found))
            {
                earlier.left = same.left;
            }
        }
        (_, None) => {}
    }
}

/// `revisions`, with each one that saved nothing joined to the one before.
fn shortened(revisions: &[Revision]) -> Vec<Revision> {
    let mut kept: Vec<Revision> = Vec::new();
    for revision in revisions {
        let saved_nothing = matches!(
            revision.original,
            Original::Leftover | Original::Absent | Original::Dir { .. } | Original::Symlink { .. }
        );
        // The user has removed what a run added. Keeping that would grow the journal with each run.
        if let [only] = &kept[..]
            && (&only.original, revision.found) == (&Original::Absent, None)
            && only.left.is_some()
        {
            kept.clear();
        }
        match kept.last_mut() {
            Some(last)
                if saved_nothing
                    && last.left == Some(revision.found)
                    && last.is_wanted == revision.is_wanted
                    && revision.left.is_some() =>
            {
                *last = Revision {
                    run: last.run,
                    original: last.original.clone(),
                    found: last.found,
                    owner: last.owner,
                    ..revision.clone()
                }
            }
            _ => kept.push(revision.clone()),
        }
    }
    kept.pop_if(|last| last.original == Original::Absent && last.left == Some(None));
    kept
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    /// The original to put back after `script`, in which `1>2` is a revision from one state to another.
    fn original(script: &str) -> [Option<Original>; 2] {
        let state = |text: &str| {
            text.parse().ok().map(|len| Fingerprint::Other {
                inode: 1,
                mode: 0,
                len,
                modified: Some(UNIX_EPOCH),
            })
        };
        let mut records = Vec::new();
        for (run, revision) in (0..).zip(script.split(' ')) {
            records.push(Record::Run(RunInfo::new(run, "/p".as_ref(), "/s".as_ref())));
            let (found, left) = revision.trim_end_matches(['!', '=', '.']).split_once('>').unwrap();
            let mut events = vec![Event::Before {
                original: Original::Symlink { target: found.into() },
                found: state(found),
            }];
            if left != "?" {
                events.push(Event::After(state(left)));
            }
            events.extend(
                [('!', Event::Wanted), ('=', Event::Same), ('.', Event::Closed)]
                    .into_iter()
                    .filter(|(mark, _)| revision.ends_with(*mark))
                    .map(|(_, event)| event),
            );
            records.extend(events.into_iter().map(|event| Record::Path {
                run,
                path: "/p/a".into(),
                event,
            }));
        }
        let revisions = Revisions::of(records);
        let first =
            |all: &Revisions| Some(all.chain(all.paths.values().next()?).first()?.original.clone());
        [first(&revisions), first(&Revisions::of(revisions.to_records()))]
    }

    #[test]
    fn a_leftover_that_the_user_removes_after_each_run_keeps_one_step() {
        let revision = |run| Revision {
            run,
            original: Original::Absent,
            found: None,
            left: Some(Some(Fingerprint::Dir { mode: 0o755 })),
            owner: None,
            is_wanted: false,
            is_undoing: false,
            has_failed: false,
        };
        let kept = shortened(&[revision(1), revision(2), revision(3)]);
        assert_eq!(kept.iter().map(|revision| revision.run).collect::<Vec<_>>(), [3]);
    }

    #[test]
    fn the_oldest_original_is_put_back_unless_someone_else_changed_the_path_between() {
        for (script, expected) in [
            ("1>2", Some("1")),
            ("1>2 2>3 3>-", Some("1")),
            ("1>2 7>8", Some("7")),
            ("1>? 2>3", Some("1")),
            ("1>2 2>3= 3>4", Some("1")),
            ("1>2=", None),
            ("1>2!", None),
            ("1>2! 2>3", Some("2")),
            ("1>2.", None),
            ("1>2. 2>3", Some("2")),
        ] {
            let expected = expected.map(|target| Original::Symlink { target: target.into() });
            assert_eq!(original(script), [expected.clone(), expected], "{script}");
        }
    }
}

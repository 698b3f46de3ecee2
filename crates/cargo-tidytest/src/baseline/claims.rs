//! What a run needs entries for.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use tidytest_trace::{Action, Effect, History, Touch};
use treeguard::{Allowlist, Change, Finding, Place, ToolOutput, text};

use super::entry::{ANY_TEST, Claim, Entry, Kind, Who, is_proved};
use super::shape::{Shapes, is_fixed};
use crate::evidence::{Content, Observed, Origin, Provenance, Run, Warning};
use crate::levels::Lint;
use crate::paths::Area;

/// The claims of each finding. One that no call explains has a claim with no names.
pub(super) fn of_findings(added: &EarlierLeaks, findings: &[&Observed]) -> Vec<Vec<Claim>> {
    let mut content_authors: HashMap<_, HashSet<_>> = HashMap::new();
    for change in findings.iter().filter(|change| change.finding.new_dir.is_some()) {
        let key = (change.finding.place, &change.finding.new_dir);
        content_authors
            .entry(key)
            .or_default()
            .extend(change.authors.iter().map(|origin| origin.test_id()));
    }
    let of_finding = |change: &&Observed| {
        let finding = &change.finding;
        let claim = |origin| {
            let mut claim = claim(finding, provenance(added, change), origin);
            // The file is gone, which an entry for a modification does not accept.
            if let Some((kind, Provenance::Tracked | Provenance::Unknown)) = &mut claim.change
                && change.is_replaced_by_link
            {
                *kind = Change::Deleted;
            }
            claim
        };
        let is_only_author = content_authors
            .get(&(finding.place, &finding.new_dir))
            .is_some_and(|tests| tests.len() == 1);
        let unknown = if change.authors.is_empty()
            && change.suspects.is_empty()
            && change.content_authors.is_empty()
        {
            Some(Rc::default())
        } else {
            None
        };
        let own = change
            .authors
            .iter()
            .chain(&unknown)
            .map(|origin| Claim { made_dir: is_only_author || is_whole(finding), ..claim(origin) });
        let inside = change.content_authors.iter().map(|origin| {
            let made_dir = change.authors.iter().any(|author| author.test_id() == origin.test_id());
            Claim { is_inside: true, made_dir, ..claim(origin) }
        });
        own.chain(inside).collect()
    };
    findings.iter().map(of_finding).collect()
}

/// A claim for each untraced binary that may have left `change`.
pub(super) fn of_suspects(added: &EarlierLeaks, change: &Observed) -> Vec<Claim> {
    let claim = |suspect: &Rc<Origin>| {
        let any_test = Origin { test: Some(ANY_TEST.to_owned()), ..Origin::clone(suspect) };
        claim(&change.finding, provenance(added, change), &any_test.into())
    };
    change.suspects.iter().map(claim).collect()
}

/// Whose file `change` is to. Two things show that an untracked file is a test's own leak.
fn provenance(added: &EarlierLeaks, change: &Observed) -> Provenance {
    match (change.finding.change, change.provenance) {
        (_, Provenance::Tracked | Provenance::Leftover) => change.provenance,
        // The test wrote what was there already.
        (Change::Modified, _) if change.content == Content::Same => Provenance::Rewritten,
        // The user's file needs an entry of its own, as a tracked one does.
        (Change::Modified, Provenance::Untracked) if added.lack(change) => Provenance::Tracked,
        // The test clears away what its last run left.
        (Change::Deleted, _) if added.may_have(&change.finding.path_text()) => Provenance::Leftover,
        (_, provenance) => provenance,
    }
}

/// What an earlier run may have left in the tree, which this one clears away before it writes.
pub(super) struct EarlierLeaks {
    /// The shapes of the paths that this run adds. An earlier run had other random names.
    shapes: Shapes,
    /// The blessed additions in the directories that this run adds to. A filter may leave their tests out.
    blessed: HashSet<String>,
    /// The paths that an entry names.
    named: HashSet<String>,
    /// The tests whose earlier leaks are known: they write again what this tool saw them leave, or
    /// they have left nothing here yet.
    known_tests: HashSet<TestId>,
}

/// A binary and a test.
type TestId = (Option<String>, Option<String>);

impl EarlierLeaks {
    pub(super) fn new(findings: &[&Observed], entries: &BTreeSet<Entry>) -> Self {
        let all = findings.iter().map(|change| &change.finding);
        let added = all.filter(|one| one.place == Place::Tree && one.change != Change::Deleted);
        let (new, written): (Vec<_>, Vec<_>) = added.partition(|one| one.change == Change::Added);
        let dirs: HashSet<_> =
            new.iter().chain(&written).filter_map(|one| one.path.parent()).collect();
        let is_beside = |path: &&String| {
            Path::new(path)
                .parent()
                .is_some_and(|dir| !dir.as_os_str().is_empty() && dirs.contains(dir))
        };
        let additions = entries.iter().filter(|entry| entry.change == Some(Change::Added));
        let blessed = additions.filter_map(|entry| entry.path.as_ref()).filter(is_beside);
        Self {
            shapes: new.into_iter().map(Finding::path_text).collect(),
            blessed: blessed.cloned().collect(),
            named: entries.iter().filter_map(|entry| entry.path.clone()).collect(),
            known_tests: (findings.iter())
                .filter(|one| {
                    (one.finding.change, one.provenance) == (Change::Modified, Provenance::Leftover)
                })
                .flat_map(|one| tests_of(one))
                .chain(tests_on_their_first_run(findings))
                .collect(),
        }
    }

    /// Whether `change` is to a file that no earlier run made, and that only a wide entry could cover.
    fn lack(&self, change: &Observed) -> bool {
        !self.named.contains(&change.finding.path_text())
            && tests_of(change).any(|test| self.known_tests.contains(&test))
    }

    fn may_have(&self, path: &str) -> bool {
        self.blessed.contains(path) || self.shapes.has_like(path)
    }
}

/// The tests that add more files than they modify, all with fixed names. An earlier run would have left those.
fn tests_on_their_first_run(findings: &[&Observed]) -> impl Iterator<Item = TestId> {
    let mut surplus = HashMap::<TestId, isize>::new();
    let mut with_random_names = HashSet::new();
    for one in findings.iter().filter(|one| one.finding.place == Place::Tree) {
        for test in tests_of(one) {
            match one.finding.change {
                Change::Added if !is_fixed(&one.finding.path_text()) => {
                    with_random_names.insert(test);
                }
                Change::Added => *surplus.entry(test).or_default() += 1,
                _ => *surplus.entry(test).or_default() -= 1,
            }
        }
    }
    surplus.retain(|test, surplus| *surplus > 0 && !with_random_names.contains(test));
    surplus.into_keys()
}

fn tests_of(change: &Observed) -> impl Iterator<Item = TestId> {
    change.authors.iter().map(|origin| (origin.binary.clone(), origin.test.clone()))
}

pub(super) fn of_warning(warning: &Warning) -> Vec<Claim> {
    let claim = |origin: &Rc<Origin>| Claim {
        origin: origin.clone(),
        kind: Kind::Lint(warning.lint),
        path: Some(warning.subject.clone()),
        is_inside: false,
        new_dir: None,
        made_dir: false,
        change: None,
    };
    // Partners, lines and subjects may differ from one search to the next.
    if let Some(proof) = &warning.proof {
        let is_flaky = warning.lint.is_flaky();
        let victim = |origin: &Rc<Origin>| {
            let test = if is_flaky { proof.tests.first().cloned() } else { origin.test.clone() };
            // A build that fails names no test, so only its subject tells it from the next one.
            let has_subject = is_proved(warning.lint, &warning.subject)
                && (test.is_none() || warning.lint == Lint::HomeWrite);
            Claim {
                path: if has_subject { Some(warning.subject.clone()) } else { None },
                ..claim(&Origin { binary: origin.binary.clone(), test, ..Origin::default() }.into())
            }
        };
        return warning
            .origins
            .iter()
            .take(if is_flaky { 1 } else { usize::MAX })
            .map(victim)
            .collect();
    }
    let mut seen = HashSet::new();
    warning.origins.iter().filter(|origin| seen.insert(Rc::as_ptr(origin))).map(claim).collect()
}

/// The leaks that another schedule or filter would show: a test made a path, or would have, and
/// did not remove it, but another test had made it first or removed it later.
pub(super) fn hidden_by_other_tests(
    run: &Run,
    findings: &[&Observed],
    allowlist: &Allowlist,
) -> Vec<Claim> {
    let left: HashSet<_> =
        findings.iter().map(|change| change.finding.absolute.as_path()).collect();
    let mut claims = Vec::new();
    for (path, history) in run.trace.paths.iter().map(|(path, history)| (Path::new(path), history))
    {
        let Some((finding, is_inside)) = finding_for(run, path, history) else { continue };
        let is_change = |touch: &&Touch| {
            touch.action.changes_entry()
                && matches!(touch.effect, Effect::Done | Effect::Taken | Effect::Missing)
        };
        // The last call of each test decides what that test would leave by itself.
        let last: HashMap<_, _> = (history.touches.iter().filter(is_change))
            .map(|touch| ((run.origin(touch.site).test_id(), run.origin(touch.site).launch), touch))
            .collect();
        let is_removed = history
            .touches
            .iter()
            .any(|touch| touch.effect == Effect::Done && !touch.action.leaves_entry());
        let is_hidden = last.len() > 1 && (is_removed || left.contains(finding.absolute.as_path()));
        let is_excused = || {
            history.touches.iter().any(|touch| touch.action == Action::Lock)
                && finding.place != Place::Tree
                || run.tracked.as_ref().is_some_and(|files| files.contains(path))
                || allowlist.allows(&finding)
                || ToolOutput::new(true).is_artifact(&finding.path)
        };
        if is_hidden && !is_excused() {
            let leavers = last.into_values().filter(|touch| {
                touch.action.leaves_entry() && touch.action != Action::SetAttributes
            });
            let origins = leavers
                .map(|touch| run.origin(touch.site))
                .filter(|origin| Who::of(origin) != Who::Unnamed);
            claims.extend(origins.map(|origin| Claim {
                is_inside,
                ..claim(&finding, Provenance::Leftover, origin)
            }));
        }
    }
    claims
}

/// The calls that found a path already there, which may be a stray that the test would leave again.
pub(super) fn found_in_place(run: &Run) -> Vec<Claim> {
    let mut claims = Vec::new();
    for (path, history) in run.trace.paths.iter().filter(|(_, history)| history.existed) {
        let touches = history
            .touches
            .iter()
            .filter(|touch| matches!(touch.effect, Effect::Idle | Effect::Taken));
        if let Some((finding, _)) = finding_for(run, path.as_ref(), history) {
            claims.extend(
                touches.map(|touch| claim(&finding, Provenance::Leftover, run.origin(touch.site))),
            );
        }
    }
    claims
}

/// The finding that `path` would be if it were left, and whether it would lie inside that.
fn finding_for(run: &Run, path: &Path, history: &History) -> Option<(Finding, bool)> {
    let class = run.areas.classify(path);
    let top = match class.area {
        Area::Temp => path.ancestors().find(|dir| dir.parent() == Some(class.top))?,
        Area::Tree | Area::Home | Area::Runtime if !history.is_dir => path,
        area if area.is_outside() => {
            let is_new = |dir: &&Path| {
                run.trace.paths.get(dir.as_os_str()).is_some_and(|history| !history.existed)
            };
            path.ancestors().take_while(is_new).last().unwrap_or(path)
        }
        _ => return None,
    };
    Some((run.areas.as_finding(top, &run.root, Change::Added), top != path))
}

/// Whether a directory there is one finding with all that it holds.
fn is_whole(finding: &Finding) -> bool {
    matches!(finding.place, Place::Temp | Place::Outside)
}

fn claim(finding: &Finding, provenance: Provenance, origin: &Rc<Origin>) -> Claim {
    let path = match finding.place {
        Place::Process => None,
        // The rest of such a path differs from one machine to the next.
        Place::Outside => finding.path.file_name().map(|name| text::path(name.as_ref())),
        _ => Some(finding.path_text()),
    };
    let new_dir =
        if is_whole(finding) { path.clone() } else { finding.new_dir.as_deref().map(text::path) };
    Claim {
        origin: origin.clone(),
        kind: Kind::Place(finding.place),
        path,
        is_inside: false,
        new_dir,
        made_dir: false,
        change: if finding.place == Place::Process {
            None
        } else {
            Some((finding.change, provenance))
        },
    }
}

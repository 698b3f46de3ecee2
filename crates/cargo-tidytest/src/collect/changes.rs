//! Every difference that a run made, and the facts about each.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use testmain::Env;
use testmain::scratch::is_scratch;
use tidytest_trace::{Action, Effect, Site, Trace, inside};
use treeguard::{Change, CtimeOnly, Finding, Place, Report, ToolOutput};

use crate::evidence::{Content, LaunchRecord, Observed, Origin, Run};
use crate::paths::Area;
use crate::sys;
use crate::undo::Saved;

/// A lock file holds at most a process id.
const LONGEST_LOCK_FILE: u64 = 32;

/// A difference with the traced calls behind it, before they have names.
pub(super) struct Found {
    pub(super) finding: Finding,
    pub(super) authors: Vec<Site>,
    pub(super) content_authors: Vec<Site>,
    pub(super) is_from_earlier_run: bool,
}

/// What the comparison found, the processes that were killed, and what only the trace shows.
pub(super) fn find(run: &Run, mut compared: Vec<Finding>, saved: &Saved) -> Vec<Found> {
    compared.extend(saved_and_deleted(run, &compared, saved));
    // The build may have made its directory after the snapshot was taken.
    let is_output = |finding: &Finding| {
        finding.place == Place::Tree
            && run.areas.of(&finding.absolute) != Area::Tree
            && run.areas.of(&finding.absolute) != Area::Repository
    };
    let killed = run
        .launches
        .values()
        .flat_map(|launch| &launch.killed)
        .map(|(command, pid)| Finding::process(command, *pid));
    let all = compared
        .into_iter()
        .filter(|finding| !is_output(finding))
        .chain(killed)
        .chain(outside(run));
    let with_sites = |finding: Finding| Found {
        authors: authors(&run.trace, &finding),
        content_authors: content_authors(&run.trace, &finding),
        finding,
        is_from_earlier_run: false,
    };
    all.map(with_sites).collect()
}

/// Adds the names and the facts. `saved` tells which files hold the same bytes as before.
pub(super) fn describe(run: &Run, mut found: Vec<Found>, saved: &Saved) -> Vec<Observed> {
    fn key(Found { finding, .. }: &Found) -> impl Ord {
        (finding.place, &finding.path, finding.pid)
    }
    found.sort_by(|a, b| key(a).cmp(&key(b)));
    let lost: HashMap<_, _> = saved.lost.iter().map(|(path, reason)| (&**path, reason)).collect();
    let links: HashSet<_> = saved.replaced_by_link.iter().map(|path| &**path).collect();
    let saved: HashMap<_, _> =
        saved.files.iter().map(|(path, is_same)| (&**path, *is_same)).collect();
    let (tool_output, as_in_git) = (tool_output(run), as_in_git(&found));
    let untraced: Vec<_> = run.untraced().map(|launch| (launch, suspect(launch))).collect();
    let origins =
        |sites: Vec<Site>| sites.into_iter().map(|site| run.origin(site).clone()).collect();
    let describe = |Found { finding, authors, content_authors, is_from_earlier_run }| {
        let was_running = |launch: &LaunchRecord| match (finding.pid, finding.changed_at) {
            (Some(pid), _) => launch.killed.iter().any(|(_, killed)| *killed == pid),
            (_, Some(time)) => (launch.started..=launch.ended).contains(&time),
            _ => authors.is_empty(),
        };
        Observed {
            suspects: untraced
                .iter()
                .filter(|(launch, _)| was_running(launch))
                .map(|(_, origin)| origin.clone())
                .collect(),
            content: match saved.get(finding.absolute.as_path()) {
                Some(true) => Content::Same,
                Some(false) => Content::Different,
                None => Content::Unknown,
            },
            is_replaced_by_link: links.contains(finding.absolute.as_path()),
            unsaved: lost.get(finding.absolute.as_path()).map(|&reason| reason.clone()),
            is_as_in_git: as_in_git.contains(&finding.absolute),
            purpose: tool_output.purpose(&finding),
            is_lock_file: is_lock_file(&run.trace, &finding.absolute),
            authors: origins(authors),
            content_authors: origins(content_authors),
            is_from_earlier_run,
            ..Observed::new(finding)
        }
    };
    found.into_iter().map(describe).collect()
}

/// The files that the user saved in the tree during the run, and that a test then deleted. Neither listing has them.
fn saved_and_deleted(run: &Run, compared: &[Finding], saved: &Saved) -> Vec<Finding> {
    // Otherwise something may have written them for the tests.
    if !run.is_traced()
        || !run.trace.blind_spots.is_empty()
        || !run.trace.foreign_sockets.is_empty()
    {
        return Vec::new();
    }
    let known: HashSet<_> = compared.iter().map(|finding| finding.absolute.as_path()).collect();
    let is_new = |path: &&Path| {
        let was_made = |dir: &Path| {
            run.trace.paths.get(dir.as_os_str()).is_some_and(|history| !history.existed)
        };
        run.areas.of(path) == Area::Tree
            && !known.contains(path)
            && path.ancestors().skip(1).any(was_made)
    };
    let gone =
        saved.files.iter().map(|(path, _)| &**path).filter(|path| path.symlink_metadata().is_err());
    gone.filter(is_new).map(|path| run.areas.as_finding(path, &run.root, Change::Deleted)).collect()
}

/// The calls that were refused, and what was added or modified outside the tree and is still there.
fn outside(run: &Run) -> Vec<Finding> {
    let finding = |change, path: &Path| Finding::new(Place::Outside, change, Path::new("/"), path);
    let mut findings: Vec<_> =
        run.trace.refused.keys().map(|path| finding(Change::Blocked, path.as_ref())).collect();
    let mut added = HashSet::new();
    for path in run.trace.authors.keys().map(Path::new) {
        // The comparison has what the user allowed in the repository.
        let area = run.areas.of(path);
        if !area.is_outside()
            || area == Area::Repository
            || path.ancestors().any(|dir| added.contains(dir))
            || path.symlink_metadata().is_err()
            || run.areas.leads_to_free(path)
            || holds_only_profiles(path)
        {
            continue;
        }
        if run.trace.paths.get(path.as_os_str()).is_some_and(|history| history.existed) {
            findings.push(finding(Change::Modified, path));
        } else if added.insert(path) && !is_scratch(path) {
            findings.push(Finding::added_whole(Place::Outside, Path::new("/"), path));
        }
    }
    findings
}

/// Coverage makes the directory that `LLVM_PROFILE_FILE` names.
fn holds_only_profiles(dir: &Path) -> bool {
    let mut entries = dir.read_dir().into_iter().flatten().flatten().peekable();
    entries.peek().is_some()
        && entries
            .all(|entry| entry.path().extension().is_some_and(|extension| extension == "profraw"))
}

fn authors(trace: &Trace, finding: &Finding) -> Vec<Site> {
    let path = finding.absolute.as_path();
    let known = match (finding.pid, finding.change) {
        (Some(pid), _) => return trace.processes.get(&pid).copied().into_iter().collect(),
        (None, Change::Blocked) => trace.refused.get(path.as_os_str()),
        (None, _) => trace.authors.get(path.as_os_str()),
    };
    let through_link =
        || trace.linked_inodes.get(&sys::inode_and_mode(&path.symlink_metadata().ok()?).0);
    let is_in_moved_dir = |dir: &&Path| {
        trace
            .touches(dir)
            .iter()
            .any(|touch| matches!(touch.action, Action::MoveAway | Action::MoveHere))
    };
    // What was deleted with a directory that moved away, and that a test had filled unseen.
    let moved_with = || {
        if finding.change != Change::Deleted {
            return None;
        }
        trace.authors.get(path.ancestors().find(is_in_moved_dir)?.as_os_str())
    };
    match known.or_else(through_link).or_else(moved_with) {
        Some(sites) => sites.clone(),
        // In the temp directory, a removal whose result was not waited for may have failed.
        None if finding.place == Place::Temp => {
            let made = trace
                .touches(path)
                .iter()
                .filter(|touch| touch.effect == Effect::Done && touch.action.leaves_entry());
            made.map(|touch| touch.site).collect()
        }
        None => Vec::new(),
    }
}

fn content_authors(trace: &Trace, finding: &Finding) -> Vec<Site> {
    if finding.contents.is_none() {
        return Vec::new();
    }
    let (mut sites, mut seen) = (Vec::new(), HashSet::new());
    for (path, authors) in inside(&trace.authors, &finding.absolute) {
        if authors.iter().any(|site| !seen.contains(site)) && path.symlink_metadata().is_ok() {
            sites.extend(authors.iter().filter(|&&site| seen.insert(site)));
        }
    }
    sites
}

fn suspect(launch: &LaunchRecord) -> Rc<Origin> {
    Rc::new(Origin {
        launch: launch.id,
        binary: launch.binary.clone(),
        test: launch.test.clone(),
        ..Origin::default()
    })
}

fn is_lock_file(trace: &Trace, path: &Path) -> bool {
    trace.touches(path).iter().any(|touch| touch.action == Action::Lock)
        && path.symlink_metadata().is_ok_and(|now| now.is_file() && now.len() <= LONGEST_LOCK_FILE)
}

/// The files whose change time alone moved, and whose bytes are those in git's index.
fn as_in_git(found: &[Found]) -> HashSet<std::path::PathBuf> {
    let touched = found
        .iter()
        .map(|found| &found.finding)
        .filter(|finding| finding.ctime_only == Some(CtimeOnly::OnlyTouched));
    let mut report: Report = touched.cloned().collect();
    let mut paths: HashSet<_> =
        report.findings.iter().map(|finding| finding.absolute.clone()).collect();
    report.resolve_doubts_with_git();
    for changed in &report.findings {
        paths.remove(&changed.absolute);
    }
    paths
}

fn tool_output(run: &Run) -> ToolOutput {
    let seen: HashSet<_> =
        run.launches.values().map(|launch| (&launch.dir, &launch.snapshot_variables)).collect();
    seen.into_iter().fold(ToolOutput::new(run.status.passed()), |output, (dir, variables)| {
        output.with_env(
            &variables
                .iter()
                .fold(Env::new().in_dir(&**dir), |env, (name, value)| env.set(name, value)),
        )
    })
}

//! `shared-path`, `home-write` and `tree-write`.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use tidytest_trace::{Action, Address, Effect, History, Site, Touch, Trace};
use treeguard::Finding;

use super::candidate::{Candidate, Scope, spans_tests};
use crate::levels::Lint;
use crate::tracing::Area;

/// The files that mark a directory as a build's or a cache's, which keeps order by locks of its own.
const BUILD_MARKS: [&str; 4] = ["CACHEDIR.TAG", ".rustc_info.json", ".cargo-lock", "tidytest.lock"];

pub(super) fn candidates(
    scope: &Scope<'_>,
    trace: &Trace,
    allowed: &mut Vec<Finding>,
) -> Vec<Candidate> {
    let paths = || trace.paths.iter().map(|(path, history)| (Path::new(path), history));
    let is_mark = |path: &&Path| {
        path.file_name().is_some_and(|name| BUILD_MARKS.iter().any(|mark| name == *mark))
    };
    let build_dirs: HashSet<_> =
        paths().map(|(path, _)| path).filter(is_mark).filter_map(Path::parent).collect();
    let mut is_exempt = |path: &Path| {
        let finding = scope.as_finding(path);
        let is_allowed = scope.subject.settings.allowlist.allows(&finding);
        let is_exempt = is_allowed
            || scope.tool_output.is_artifact(&finding.path)
            || path.ancestors().any(|dir| build_dirs.contains(dir));
        if is_allowed {
            allowed.push(finding);
        }
        is_exempt
    };
    let sockets: HashSet<_> = trace
        .bindings
        .keys()
        .filter_map(|binding| match &binding.address {
            Address::Path(path) => Some(Path::new(path)),
            _ => None,
        })
        .collect();

    let mut shared: BTreeMap<&Path, Vec<Site>> = BTreeMap::new();
    let mut transient = Transient::new(scope, trace);
    for (path, history) in paths() {
        if let Some(sites) = colliding_sites(trace, path, history)
            && !(sockets.contains(path) || is_lock(path, history) || is_exempt(path))
        {
            // What lies in a shared directory is part of the same race.
            let top =
                path.ancestors().filter(|dir| shared.contains_key(dir)).last().unwrap_or(path);
            shared.entry(top).or_default().extend(sites);
        }
        if let Some(lint) = transient.lint_for(path, history).filter(|_| !is_exempt(path)) {
            transient.add(lint, path, history);
        }
    }
    let shared = shared
        .into_iter()
        .map(|(path, sites)| Candidate::new(Lint::SharedPath, scope.subject_for(path), sites));
    shared.chain(transient.candidates.into_values()).collect()
}

/// The sites of the tests that change `path`, if there are several and one of them destroys it.
///
/// A call that failed counts, since it works in another order.
fn colliding_sites(trace: &Trace, path: &Path, history: &History) -> Option<Vec<Site>> {
    let is_change = |touch: &&Touch| {
        touch.effect != Effect::None && touch.action != Action::LookUp && touch.site.test.is_some()
    };
    let destroys = |touch: &Touch| match touch.action {
        // `rmdir` takes only an empty directory, so it harms none that is in use.
        Action::Remove if history.is_dir => touch.effect != Effect::Failed,
        action => matches!(
            action,
            Action::Truncate | Action::Remove | Action::MoveAway | Action::MoveHere
        ),
    };
    let is_ever_there = history.existed
        || history.touches.iter().filter(is_change).any(|touch| touch.effect != Effect::Failed);
    if !is_ever_there || !history.touches.iter().filter(is_change).any(destroys) {
        return None;
    }
    let mut sites: Vec<_> =
        history.touches.iter().filter(is_change).map(|touch| touch.site).collect();
    if history.is_dir {
        let inside = trace.paths_inside(path).flat_map(|(_, history)| &history.touches);
        sites.extend(inside.filter(is_change).map(|touch| touch.site));
    }
    spans_tests(sites.iter().copied()).then_some(sites)
}

fn is_lock(path: &Path, history: &History) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".lock", ".lck", "-lock", "_lock"].iter().any(|ending| name.ends_with(ending))
        || matches!(name.as_str(), "lock" | "lockfile")
        || history.touches.iter().any(|touch| touch.action == Action::Lock)
}

/// Collects the writes in the home and the tree of which nothing is left.
struct Transient<'t> {
    scope: &'t Scope<'t>,
    left: HashSet<&'t Path>,
    /// The directories above those.
    above_left: HashSet<&'t Path>,
    /// The sites that renamed a draft onto one of those.
    finishers: HashSet<Site>,
    candidates: BTreeMap<&'t Path, Candidate>,
}

impl<'t> Transient<'t> {
    fn new(scope: &'t Scope<'t>, trace: &'t Trace) -> Self {
        let left: HashSet<_> = scope.left.iter().map(AsRef::as_ref).collect();
        let touches = left
            .iter()
            .filter_map(|path: &&Path| trace.paths.get(path.as_os_str()))
            .flat_map(|history| &history.touches);
        Self {
            scope,
            above_left: left.iter().flat_map(|path| path.ancestors()).collect(),
            finishers: touches
                .filter(|touch| touch.action == Action::MoveHere)
                .map(|touch| touch.site)
                .collect(),
            left,
            candidates: BTreeMap::new(),
        }
    }

    fn lint_for(&self, path: &Path, history: &History) -> Option<Lint> {
        let lint = match self.scope.areas.of(path) {
            Area::Tree => Lint::TreeWrite,
            Area::Home | Area::RealHome => Lint::HomeWrite,
            _ => return None,
        };
        let is_draft = history
            .touches
            .iter()
            .any(|touch| touch.action == Action::MoveAway && self.finishers.contains(&touch.site));
        let is_reported =
            self.above_left.contains(path) || path.ancestors().any(|dir| self.left.contains(dir));
        (!is_draft && !is_reported).then_some(lint)
    }

    fn add(&mut self, lint: Lint, path: &'t Path, history: &History) {
        let counts = |touch: &&Touch| match touch.effect {
            Effect::Current | Effect::Superseded => true,
            // What is missing in the run's home may be there in the user's.
            Effect::Failed => lint == Lint::HomeWrite && touch.action == Action::Remove,
            Effect::None => false,
        };
        let sites: Vec<_> = history.touches.iter().filter(counts).map(|touch| touch.site).collect();
        let lookups: Vec<_> = history
            .touches
            .iter()
            .filter(|touch| touch.action == Action::LookUp)
            .map(|touch| touch.site)
            .collect();
        if sites.is_empty() && lookups.is_empty() {
            return;
        }
        // One warning covers a directory that was made, and all that it held.
        let is_covering = |dir: &&Path| {
            self.candidates.get(dir).is_some_and(|candidate| !candidate.sites.is_empty())
        };
        let top = path.ancestors().filter(is_covering).last().unwrap_or(path);
        let candidate = self
            .candidates
            .entry(top)
            .or_insert_with(|| Candidate::new(lint, self.scope.subject_for(top), Vec::new()));
        let removes =
            history.touches.iter().filter(counts).any(|touch| touch.action == Action::Remove);
        candidate.deletes |= removes && top == path && self.scope.areas.of(path) == Area::Home;
        candidate.sites.extend(sites);
        candidate.lookups.extend(lookups);
    }
}

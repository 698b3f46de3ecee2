//! `shared-path`.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use tidytest_trace::{Action, Address, Effect, History, Site, Touch, inside};

use super::overlap::can_overlap;
use crate::evidence::{Run, Warning};
use crate::levels::Lint;

pub(super) fn find(run: &Run, subject: &mut dyn FnMut(&Path) -> Option<String>) -> Vec<Warning> {
    let socket_path = |address: &'_ Address| match address {
        Address::Path(path) => Some(path.clone()),
        _ => None,
    };
    let sockets: HashSet<_> =
        run.trace.bindings.keys().filter_map(|binding| socket_path(&binding.address)).collect();
    let mut shared: BTreeMap<&Path, Warning> = BTreeMap::new();
    for (path, history) in run.trace.paths.iter().filter(|(path, _)| !sockets.contains(*path)) {
        let path = Path::new(path);
        if let Some(sites) = colliding_sites(run, path, history)
            && !is_lock(path, history)
            && let Some(subject) = subject(path)
        {
            // What lies in a shared directory is part of the same race.
            let top =
                path.ancestors().filter(|dir| shared.contains_key(dir)).last().unwrap_or(path);
            let warning = shared
                .entry(top)
                .or_insert_with(|| Warning::new(Lint::SharedPath, subject, Vec::new()));
            warning.origins.extend(sites.into_iter().map(|site| run.origin(site).clone()));
        }
    }
    shared.into_values().collect()
}

/// The sites of the tests that change `path`, if one of them destroys it while another may use it.
///
/// A call that failed counts, since it works in another order.
fn colliding_sites(run: &Run, path: &Path, history: &History) -> Option<Vec<Site>> {
    let is_change = |touch: &&Touch| {
        touch.effect != Effect::Idle
            && touch.action != Action::LookUp
            && run.origin(touch.site).test.is_some()
    };
    let destroys = |touch: &&Touch| match touch.action {
        // `rmdir` takes only an empty directory, so it harms none that is in use.
        Action::Remove if history.is_dir => touch.effect == Effect::Done,
        action => matches!(
            action,
            Action::Truncate | Action::Remove | Action::MoveAway | Action::MoveHere
        ),
    };
    let changes = || history.touches.iter().filter(is_change);
    let is_ever_there = history.existed || changes().any(|touch| touch.effect == Effect::Done);
    let first = changes().find(destroys).filter(|_| is_ever_there)?;
    let held = history.is_dir.then(|| inside(&run.trace.paths, path)).into_iter().flatten();
    let held = held.flat_map(|(_, history)| &history.touches).filter(is_change);
    let sites: Vec<_> = changes().chain(held).map(|touch| touch.site).collect();
    // Most paths have one test, which is quick to see.
    let is_shared =
        sites.iter().any(|&site| run.origin(site).test_id() != run.origin(first.site).test_id());
    (is_shared
        && can_overlap(
            run,
            changes().filter(destroys).map(|touch| touch.site),
            sites.iter().copied(),
        ))
    .then_some(sites)
}

fn is_lock(path: &Path, history: &History) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".lock", ".lck", "-lock", "_lock"].iter().any(|ending| name.ends_with(ending))
        || matches!(name.as_str(), "lock" | "lockfile")
        || history.touches.iter().any(|touch| touch.action == Action::Lock)
}

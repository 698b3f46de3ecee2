//! `home-write`, `tree-write` and `temp-delete`: the writes of which nothing is left.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use tidytest_trace::{Action, Effect, Touch};

use crate::evidence::{Run, Warning};
use crate::levels::Lint;
use crate::paths::Area;

pub(super) fn find(run: &Run, subject: &mut dyn FnMut(&Path) -> Option<String>) -> Vec<Warning> {
    let left: HashSet<_> =
        run.changes.iter().map(|change| change.finding.absolute.as_path()).collect();
    let above_left: HashSet<_> = left.iter().flat_map(|path| path.ancestors()).collect();
    // The sites that renamed a draft onto what is left.
    let finishers = left
        .iter()
        .flat_map(|path| run.trace.touches(path))
        .filter(|touch| touch.action == Action::MoveHere);
    let finishers: HashSet<_> = finishers.map(|touch| touch.site).collect();

    let mut warnings: BTreeMap<&Path, Warning> = BTreeMap::new();
    for (path, history) in run.trace.paths.iter().map(|(path, history)| (Path::new(path), history))
    {
        let area = run.areas.of(path);
        let lint = match area {
            Area::Tree => Lint::TreeWrite,
            Area::Home | Area::RealHome => Lint::HomeWrite,
            Area::SharedTemp
                if history.existed && !is_scratch_name(path, run.areas.classify(path).top) =>
            {
                Lint::TempDelete
            }
            _ => continue,
        };
        let is_draft = history
            .touches
            .iter()
            .any(|touch| touch.action == Action::MoveAway && finishers.contains(&touch.site));
        if is_draft || above_left.contains(path) || path.ancestors().any(|dir| left.contains(dir)) {
            continue;
        }
        let touches: Vec<_> =
            history.touches.iter().filter(|touch| counts(run, touch, lint)).collect();
        let Some(subject) = touches.first().and_then(|_| subject(path)) else { continue };
        // One warning covers a directory that was made, and all that it held.
        let top = path.ancestors().filter(|dir| warnings.contains_key(dir)).last().unwrap_or(path);
        let warning =
            warnings.entry(top).or_insert_with(|| Warning::new(lint, subject, Vec::new()));
        let removes =
            touches.iter().any(|touch| matches!(touch.action, Action::Remove | Action::LookUp));
        warning.deletes |= removes && top == path && area == Area::Home;
        warning.origins.extend(touches.iter().map(|touch| run.origin(touch.site).clone()));
    }
    warnings.into_values().collect()
}

fn counts(run: &Run, touch: &Touch, lint: Lint) -> bool {
    match (touch.action, touch.effect) {
        (action, effect) if lint == Lint::TempDelete => {
            effect == Effect::Done && !action.leaves_entry()
        }
        (action, Effect::Done) => action.changes_entry(),
        // What is missing in the run's home may be there in the user's.
        (Action::Remove, Effect::Missing) => lint == Lint::HomeWrite,
        (Action::LookUp, Effect::Missing) => {
            let mut frames = run.origin(touch.site).library_frames();
            lint == Lint::HomeWrite
                && frames.any(|frame| frame.item().split("::").any(|part| part == "remove_dir_all"))
        }
        _ => false,
    }
}

/// Whether `path` is in a directory that a killed run of the guards left. The next run sweeps those.
fn is_scratch_name(path: &Path, temp: &Path) -> bool {
    path.strip_prefix(temp)
        .unwrap_or(path)
        .iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"tidy-"))
}

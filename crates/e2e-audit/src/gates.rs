//! The two gates: `check` on one run, and `diff` between two.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{Cell, Context, Exemption, Kind, Report, State};

const MOST_EXAMPLES: usize = 5;

/// What [`check`] demands.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// The least coverage of each kind, in percent.
    pub min_coverage: f64,
    /// The kinds that it applies to. With none, it is all that have a share.
    pub kinds: Vec<Kind>,
    /// The cells that need no coverage.
    pub exemptions: Vec<Exemption>,
}

/// An action whose state fell.
#[derive(Debug, PartialEq)]
pub struct Fall<'l> {
    /// Where.
    pub context: Context<'l>,
    /// The action.
    pub action: &'l str,
    /// Its old state.
    pub from: State,
    /// Its new state.
    pub to: State,
}

/// Why `report` fails the gate; nothing if it passes.
pub fn check(report: &Report<'_>, gate: &Gate) -> Vec<String> {
    let remarks = &report.remarks;
    let mut failures: Vec<_> =
        remarks.mixed_runs.iter().map(|sign| format!("the input mixes runs: {sign}")).collect();
    for run in &remarks.runs {
        failures
            .extend(run.refused.map(|reason| format!("{} refused to run: {reason}", run.package)));
        failures.extend(
            (!run.filter.is_empty()).then(|| {
                format!("{} ran only in part, with the filter {}", run.package, run.filter)
            }),
        );
    }
    failures.extend((!remarks.has_test_call).then(|| "no test made a call".to_owned()));
    failures.extend(low_coverage(report, gate));

    let gaps: HashSet<_> = report
        .cells
        .iter()
        .filter(|cell| report.is_gap(cell))
        .map(|cell| (cell.kind, cell.name))
        .collect();
    let known: HashSet<_> = report
        .cells
        .iter()
        .filter(|cell| cell.state != State::Absent)
        .map(|cell| (cell.kind, cell.name))
        .collect();
    for Exemption { kind, name, .. } in
        gate.exemptions.iter().filter(|exemption| gate.covers(exemption.kind))
    {
        let why = match (gaps.contains(&(*kind, name)), known.contains(&(*kind, name))) {
            (false, true) => "it is covered",
            // With no catalog, an action that nobody called has no cell.
            (false, false) if report.has_share(*kind) => "no session serves it",
            _ => continue,
        };
        failures.push(format!("the exemption for the {kind} {name:?} is no longer needed: {why}"));
    }
    failures.dedup();
    failures
}

fn low_coverage(report: &Report<'_>, gate: &Gate) -> Vec<String> {
    let exempt: HashSet<_> =
        gate.exemptions.iter().map(|exemption| (exemption.kind, exemption.name.as_str())).collect();
    let is_excused =
        |cell: &Cell<'_>| report.is_gap(cell) && exempt.contains(&(cell.kind, cell.name));
    let cells = || report.cells.iter().filter(|cell| gate.covers(cell.kind) && !is_excused(cell));
    let mut failures = Vec::new();
    for total in report.coverage_of(cells()) {
        if total.percent().is_some_and(|percent| percent < gate.min_coverage) {
            let gaps = cells().filter(|cell| cell.kind == total.kind && report.is_gap(cell));
            let gaps: BTreeSet<_> = gaps.map(|cell| cell.name).collect();
            let examples = Vec::from_iter(gaps.iter().copied().take(MOST_EXAMPLES)).join(", ");
            let more = gaps
                .len()
                .checked_sub(MOST_EXAMPLES)
                .filter(|&more| more > 0)
                .map(|more| format!(" and {more} more"));
            failures.push(format!(
                "{} coverage is {}, under {}%; not covered: {examples}{}",
                total.kind,
                total.share_text(total.covered).unwrap_or_default(),
                gate.min_coverage,
                more.unwrap_or_default()
            ));
        }
    }
    // A minimum over nothing could never fail.
    let measured: Vec<_> = report
        .coverage()
        .iter()
        .filter(|total| total.percent().is_some())
        .map(|total| total.kind)
        .collect();
    let has_catalog =
        gate.kinds.is_empty() && gate.min_coverage > 0.0 && report.has_share(Kind::Action);
    let missing = gate
        .kinds
        .iter()
        .chain(has_catalog.then_some(&Kind::Action))
        .filter(|kind| !measured.contains(kind));
    failures.extend(missing.map(|kind| {
        format!("no {kind} is known to be served, so its coverage cannot be measured")
    }));
    if gate.min_coverage > 0.0 && gate.kinds.is_empty() && measured.is_empty() {
        failures.push("no session lists anything, so coverage cannot be measured".to_owned());
    }
    failures
}

impl Gate {
    fn covers(&self, kind: Kind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }
}

/// The actions that earned a state in `old`, and have a worse one in `new`.
pub fn diff<'l>(old: &Report<'l>, new: &Report<'l>) -> Vec<Fall<'l>> {
    let actions = new.cells.iter().filter(|cell| cell.kind == Kind::Action);
    let now: HashMap<_, _> = actions.map(|cell| ((cell.context, cell.name), cell)).collect();
    let fall = |was: &Cell<'l>| {
        let is = now.get(&(was.context, was.name));
        let fell = is.is_none_or(|is| new.counted_state(is) < old.counted_state(was));
        fell.then(|| Fall {
            context: was.context,
            action: was.name,
            from: was.state,
            to: is.map_or(State::Absent, |is| is.state),
        })
    };
    old.cells
        .iter()
        .filter(|cell| cell.kind == Kind::Action && cell.state > State::Untested)
        .filter_map(fall)
        .collect()
}

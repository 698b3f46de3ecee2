//! The gate on one run.

use std::collections::{BTreeSet, HashSet};

use crate::{Cell, Exemption, Kind, Report, State};

const MOST_EXAMPLES: usize = 5;

/// What [`check`] demands.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// The least coverage of each kind, in percent.
    pub min_coverage: f64,
    /// The kinds that it applies to. With none, it is those that have a share and are really
    /// served, but not arguments and error paths.
    pub kinds: Vec<Kind>,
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
    let unlisted = |context| format!("no session could list all that is served in {context}");
    failures.extend(remarks.incomplete_lists.iter().map(unlisted));
    failures.extend((!remarks.has_test_call).then(|| "no test made a call".to_owned()));
    failures.extend(low_coverage(report, gate));

    let known = report.cells_and_details().filter(|cell| cell.state != State::Absent);
    let known: HashSet<_> = known.map(|cell| (cell.kind, cell.full_name())).collect();
    let covers = gate.scope(report);
    for Exemption { kind, name, .. } in &report.exemptions {
        // With no catalog, an action that nobody called has no cell. Another server may have the rest.
        let is_checked =
            covers(*kind) && report.has_share(*kind) && report.options.server.is_none();
        if is_checked && !known.contains(&(*kind, name.into())) {
            failures.push(format!(
                "the exemption for the {kind} {name:?} is no longer needed: no session serves it"
            ));
        }
    }
    failures.dedup();
    failures
}

fn low_coverage(report: &Report<'_>, gate: &Gate) -> Vec<String> {
    let covers = gate.scope(report);
    let cells = || report.cells_and_details().filter(|cell| covers(cell.kind) && !cell.is_exempt);
    let mut failures = Vec::new();
    for total in report.coverage_of(cells()) {
        if total.percent().is_some_and(|percent| percent < gate.min_coverage) {
            let gaps = cells().filter(|cell| cell.kind == total.kind && report.is_gap(cell));
            let gaps: BTreeSet<_> = gaps.map(Cell::full_name).collect();
            let examples = Vec::from_iter(gaps.iter().take(MOST_EXAMPLES).cloned()).join(", ");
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
    // A minimum over nothing, or over only what answered, could never fail.
    let measured: Vec<_> = report
        .coverage_of(report.cells_and_details().filter(|cell| cell.is_listed && covers(cell.kind)))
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
    /// Tells whether the gate applies to a kind.
    fn scope(&self, report: &Report<'_>) -> impl Fn(Kind) -> bool {
        let advertised = report.only_advertised();
        move |kind| match self.kinds.is_empty() {
            true => !kind.is_detail() && !advertised.contains(&kind),
            false => self.kinds.contains(&kind),
        }
    }
}

//! What the formats show of a report's cells.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Cell, Context, Coverage, Kind, Report};

/// How thoroughly one tool was tested, in one context.
#[derive(Serialize)]
pub(super) struct Tool<'i> {
    #[serde(flatten)]
    pub(super) context: Context<'i>,
    pub(super) name: &'i str,
    pub(super) success_tested: bool,
    pub(super) error_tested: bool,
    pub(super) arguments: Vec<&'i str>,
    pub(super) unsent_arguments: Vec<&'i str>,
}

/// Every tool that counts, sorted by context and name.
pub(super) fn tools<'i>(report: &Report<'i>) -> Vec<Tool<'i>> {
    let tool = |cell: &Cell<'i>| Tool {
        context: cell.context,
        name: cell.name,
        success_tested: report.is_covered(cell),
        error_tested: false,
        arguments: Vec::new(),
        unsent_arguments: Vec::new(),
    };
    let cells = report
        .cells
        .iter()
        .filter(|cell| cell.kind == Kind::Tool && cell.is_served && !cell.is_exempt);
    let mut tools: BTreeMap<_, _> =
        cells.map(|cell| ((cell.context, cell.name), tool(cell))).collect();
    for detail in &report.details {
        let Some(tool) = tools.get_mut(&(detail.context, detail.name)) else { continue };
        if detail.kind == Kind::ErrorPath {
            tool.error_tested = report.is_covered(detail);
        } else {
            tool.arguments.push(detail.argument);
            tool.unsent_arguments.extend(report.is_gap(detail).then_some(detail.argument));
        }
    }
    tools.into_values().collect()
}

/// The totals of the cells and the details. Actions that have a share all count.
pub(super) fn readable_totals(report: &Report<'_>) -> Vec<Coverage> {
    let cells = match report.has_share(Kind::Action) {
        true => report.cells.iter().collect(),
        false => report.distinct_cells(),
    };
    report.coverage_of(cells.into_iter().chain(&report.details))
}

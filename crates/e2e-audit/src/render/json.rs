use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::view::{self, Tool};
use crate::{Cell, Context, Coverage, Kind, Remarks, Report, State};

#[derive(Serialize)]
struct Document<'r> {
    version: u32,
    coverage: Vec<Total>,
    #[serde(flatten)]
    remarks: &'r Remarks<'r>,
    #[serde(serialize_with = "cells")]
    cells: &'r [Cell<'r>],
    tools: Vec<Tool<'r>>,
}

#[derive(Serialize)]
struct Total {
    #[serde(flatten)]
    counts: Coverage,
    percent: Option<f64>,
}

#[derive(Serialize)]
struct JsonCell<'r> {
    #[serde(flatten)]
    context: Context<'r>,
    kind: Kind,
    name: &'r str,
    state: State,
    served: bool,
    listed: bool,
    exempt: bool,
    tests: Vec<&'r str>,
}

pub(super) fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    let coverage = report
        .coverage()
        .into_iter()
        .map(|counts| Total { counts, percent: counts.percent() })
        .collect();
    serde_json::to_writer(
        &mut *out,
        &Document {
            version: 1,
            coverage,
            remarks: &report.remarks,
            cells: &report.cells,
            tools: view::tools(report),
        },
    )?;
    writeln!(out)
}

/// Writes the cells one at a time, since their lists of tests can be long.
fn cells<S: Serializer>(cells: &&[Cell<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(cells.iter().map(|cell| {
        let &Cell { context, kind, name, state, .. } = cell;
        JsonCell {
            context,
            kind,
            name,
            state,
            served: cell.is_served,
            listed: cell.is_listed,
            exempt: cell.is_exempt,
            tests: cell.tests(),
        }
    }))
}

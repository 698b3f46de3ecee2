use std::collections::BTreeMap;
use std::io::{self, Write};

use super::printable;
use super::sections::{GAPS, Labels, Section, sections, warnings};
use super::view;
use crate::{Cell, Report};

const MOST_TESTS: usize = 8;

pub(super) fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(out, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
    writeln!(
        out,
        "<title>End-to-end coverage</title>\n<style>\n{}</style>",
        include_str!("page.css")
    )?;
    writeln!(out, "<main>\n<h1>End-to-end coverage</h1>")?;
    for warning in warnings(report) {
        writeln!(out, "<p class=\"warning\" role=\"alert\">{}</p>", escape(&warning))?;
    }
    let mut sections = sections(report);
    sections.next().into_iter().try_for_each(|section| totals(report, &section, out))?;
    matrix(report, out)?;
    // The matrix shows the gaps.
    sections
        .filter(|section| section.title != GAPS)
        .try_for_each(|section| plain(&section, out))?;
    writeln!(out, "</main>\n<script>\n{}</script>\n</html>", include_str!("page.js"))
}

fn totals(report: &Report<'_>, section: &Section, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "<div class=\"totals\">")?;
    for total in view::readable_totals(report) {
        let figure = total.share_text(total.covered).unwrap_or_else(|| total.covered.to_string());
        write!(out, "<div><h2>{}s</h2><b>{figure}</b>", total.kind)?;
        match total.served {
            Some(served) => write!(
                out,
                "<progress value=\"{0}\" max=\"{1}\"></progress>{0} of {served} covered",
                total.covered,
                served.max(1)
            )?,
            None => write!(out, "covered")?,
        }
        if total.unobserved > 0 {
            write!(
                out,
                ", {} unobserved",
                total.share_text(total.unobserved).unwrap_or_else(|| total.unobserved.to_string())
            )?;
        }
        writeln!(out, "</div>")?;
    }
    writeln!(out, "</div>")?;
    notes(section, out)
}

fn matrix(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    let labels = Labels::new(report);
    let mut rows = BTreeMap::<_, Vec<&Cell<'_>>>::new();
    report
        .distinct_cells()
        .into_iter()
        .for_each(|cell| rows.entry((cell.kind, cell.name)).or_default().push(cell));
    let mut rows = Vec::from_iter(
        rows.into_iter()
            .map(|(key, cells)| (cells.iter().any(|cell| report.is_gap(cell)), key, cells)),
    );
    rows.sort_by_key(|(has_gap, ..)| !has_gap);

    writeln!(out, "<h2>Every cell, the gaps first</h2>\n<div class=\"controls\">")?;
    writeln!(
        out,
        "<input id=\"filter\" type=\"search\" placeholder=\"Filter by name, kind or state\" aria-label=\"Filter\">"
    )?;
    writeln!(
        out,
        "<label><input id=\"gaps\" type=\"checkbox\"> only gaps</label><output id=\"count\"></output></div>"
    )?;
    write!(out, "<div class=\"scroll\"><table id=\"matrix\">\n<thead><tr><th>kind<th>name")?;
    for context in &labels.contexts {
        let label: Vec<_> = labels.of(context).into_iter().map(escape).collect();
        let label = if label.is_empty() { "state".to_owned() } else { label.join("<br>") };
        write!(out, "<th title=\"{}\">{label}", escape(&context.to_string()))?;
    }
    writeln!(out, "<tbody>")?;
    for (has_gap, (kind, name), cells) in rows {
        write!(
            out,
            "<tr{}><td>{kind}<th scope=\"row\">{}",
            if has_gap { " class=\"gap\"" } else { "" },
            escape(name)
        )?;
        let mut cells = cells.into_iter().peekable();
        for context in &labels.contexts {
            match cells.next_if(|cell| cell.context == *context) {
                Some(cell) => write!(
                    out,
                    "<td><span class=\"{0}\" title=\"{1}\">{0}</span>",
                    cell.state,
                    tooltip(cell)
                )?,
                None => write!(out, "<td>")?,
            }
        }
        writeln!(out)?;
    }
    writeln!(
        out,
        "</table></div>\n<p class=\"note\">Point at a state to see the tests that earned it. An empty cell was not served.</p>"
    )
}

fn tooltip(cell: &Cell<'_>) -> String {
    let tests = cell.tests();
    let more = tests
        .len()
        .checked_sub(MOST_TESTS)
        .filter(|&more| more > 0)
        .map(|more| format!("and {more} more"));
    tests.into_iter().take(MOST_TESTS).map(escape).chain(more).collect::<Vec<_>>().join("&#10;")
}

fn plain(section: &Section, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "<h2>{}</h2>\n<div class=\"scroll\"><table>\n<thead><tr><th>{}<tbody>",
        section.title,
        section.columns.join("<th>")
    )?;
    for row in &section.rows {
        writeln!(
            out,
            "<tr><td>{}",
            row.iter().map(|text| escape(text)).collect::<Vec<_>>().join("<td>")
        )?;
    }
    writeln!(out, "</table></div>")?;
    notes(section, out)
}

fn notes(section: &Section, out: &mut impl Write) -> io::Result<()> {
    section
        .notes
        .iter()
        .try_for_each(|note| writeln!(out, "<p class=\"note\">{}</p>", escape(note)))
}

fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(&printable(text)).into_owned()
}

//! What the readable formats say, as plain text that each then escapes.

use std::collections::{BTreeMap, BTreeSet};

use super::view;
use crate::{Context, Coverage, Kind, Report, SessionSummary, State};

pub(super) const GAPS: &str = "Not covered";
const MOST_CONTEXTS: usize = 3;

pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) columns: &'static [&'static str],
    pub(super) rows: Vec<Vec<String>>,
    pub(super) notes: Vec<String>,
}

impl Section {
    fn new(
        title: &'static str,
        columns: &'static [&'static str],
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Self {
        Self { title, columns, rows: rows.collect(), notes: Vec::new() }
    }

    pub(super) fn cut_to(mut self, most: usize) -> Self {
        if let Some(more @ 1..) = self.rows.len().checked_sub(most) {
            self.rows.truncate(most);
            self.notes
                .insert(0, format!("And {more} more; the html and json formats have them all."));
        }
        self
    }
}

/// What makes the figures doubtful. It comes first.
pub(super) fn warnings(report: &Report<'_>) -> Vec<String> {
    let remarks = &report.remarks;
    let mixed = remarks.mixed_runs.iter().map(|sign| {
        format!("The input mixes runs, so an old pass may hide a new failure: {sign}. Empty the directory before each run.")
    });
    let unlisted = remarks.incomplete_lists.iter().map(|context| {
        format!(
            "No session could list all that is served in {context}, so the totals may be too small."
        )
    });
    mixed
        .chain(unlisted)
        .chain(
            remarks
                .torn_shards
                .iter()
                .map(|shard| format!("The torn last line of {shard} was left out.")),
        )
        .collect()
}

/// The sections that have something to say.
pub(super) fn sections(report: &Report<'_>) -> impl Iterator<Item = Section> {
    let remarks = &report.remarks;
    // Only an action needs a span.
    let needs_spans = view::readable_totals(report).iter().any(|total| total.kind == Kind::Action);
    let sessions = |title, sessions: &[SessionSummary<'_>], note: &str| {
        let rows = sessions
            .iter()
            .filter(|_| needs_spans)
            .map(|session| vec![session.label.to_owned(), session.context.to_string()]);
        Section { notes: vec![note.to_owned()], ..Section::new(title, &["session", "where"], rows) }
    };
    let skips = remarks.skips.iter().map(|skip| vec![skip.test.to_owned(), skip.reason.to_owned()]);
    let rewrites = remarks
        .rewrites
        .iter()
        .map(|rewrite| vec![rewrite.asked.to_owned(), rewrite.ran.to_owned()]);
    let rest = [
        gaps(report),
        unlisted(report),
        tools(report),
        Section::new("Skipped tests", &["test", "reason"], skips),
        Section::new("Rewritten calls", &["asked for", "ran"], rewrites),
        sessions(
            "Unobserved sessions",
            &remarks.unobserved_sessions,
            "These made traced calls, and no server span arrived.",
        ),
        sessions(
            "Idle sessions",
            &remarks.idle_sessions,
            "These made no traced call, so no span was due.",
        ),
        runs(report),
    ];
    [totals(report)].into_iter().chain(rest.into_iter().filter(|section| !section.rows.is_empty()))
}

fn totals(report: &Report<'_>) -> Section {
    let coverage = view::readable_totals(report);
    let has_unobserved =
        |kind| coverage.iter().any(|total| total.kind == kind && total.unobserved > 0);
    let columns: &[_] = match has_unobserved(Kind::Tool) || has_unobserved(Kind::Action) {
        true => &["kind", "covered", "share", "unobserved"],
        false => &["kind", "covered", "share"],
    };
    let row = |total: &Coverage| {
        let row = [
            total.kind.to_string(),
            total.served.map_or_else(
                || total.covered.to_string(),
                |served| {
                    format!(
                        "{} of {}{served}",
                        total.covered,
                        if total.is_total_known { "" } else { "at least " }
                    )
                },
            ),
            total.share_text(total.covered).unwrap_or_else(|| "-".to_owned()),
            match total.share_text(total.unobserved) {
                Some(share) if total.unobserved > 0 => format!("{} ({share})", total.unobserved),
                _ => total.unobserved.to_string(),
            },
        ];
        row[..columns.len()].to_vec()
    };
    let notes = [
        (coverage.is_empty(), "No session lists anything, and no call earned a state."),
        (
            coverage.iter().any(|total| total.served.is_none()),
            "Actions have no share without --catalog, the list of those that the server has.",
        ),
        (
            report.cells.iter().any(|cell| cell.state == State::Direct),
            match report.options.count_direct {
                true => "Direct calls count as covered here.",
                false => {
                    "Direct: a passing test called the server object itself, through no transport. To count that, pass --count-direct."
                }
            },
        ),
        (has_unobserved(Kind::Tool), "An unobserved tool is one whose span names another tool."),
        (
            has_unobserved(Kind::Action),
            match report.options.count_unobserved {
                true => "Unobserved actions count as covered here.",
                false => {
                    "Unobserved: a passing test asked for the action, and no server span says that it ran. \
                     Have the server export its spans, or pass --count-unobserved."
                }
            },
        ),
    ];
    let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
    let advertised = report.only_advertised().into_iter().map(|kind| {
        format!(
            "No test shows that {kind}s are served, so `check` needs `--kind {kind}` to count them."
        )
    });
    Section {
        notes: notes.chain(advertised).collect(),
        ..Section::new("Coverage", columns, coverage.iter().map(row))
    }
}

fn gaps(report: &Report<'_>) -> Section {
    let (labels, advertised) = (Labels::new(report), report.only_advertised());
    let mut gaps = BTreeMap::<_, Vec<_>>::new();
    for cell in report.distinct_cells() {
        if report.is_gap(cell) && !advertised.contains(&cell.kind) {
            gaps.entry((cell.kind, cell.state, cell.name)).or_default().push(cell.context);
        }
    }
    let rows = gaps.into_iter().map(|((kind, state, name), contexts)| {
        vec![kind.to_string(), name.to_owned(), state.to_string(), labels.list(&contexts)]
    });
    Section::new(GAPS, &["kind", "name", "state", "where"], rows)
}

/// What tests called, though no session lists it.
fn unlisted(report: &Report<'_>) -> Section {
    let (labels, mut rows) = (Labels::new(report), BTreeMap::<_, Vec<_>>::new());
    for cell in report.cells.iter().filter(|cell| !cell.is_listed && !cell.is_exempt) {
        rows.entry((!cell.is_served, cell.kind, cell.name, cell.state))
            .or_default()
            .push(cell.context);
    }
    let rows = rows.into_iter().map(|((is_left_out, kind, name, state), contexts)| {
        let counts = if is_left_out { "no" } else { "yes" };
        vec![
            kind.to_string(),
            name.to_owned(),
            state.to_string(),
            counts.to_owned(),
            labels.list(&contexts),
        ]
    });
    let note = "A tool or a prompt that answered is in the total. The server may hide others, so that total is not known.";
    Section {
        notes: report
            .cells
            .iter()
            .any(|cell| !cell.is_listed && cell.is_served)
            .then(|| note.to_owned())
            .into_iter()
            .collect(),
        ..Section::new(
            "Called, but not listed",
            &["kind", "name", "state", "in the total", "where"],
            rows,
        )
    }
}

/// The tools that a passing test reached, and what is left to test in them.
fn tools(report: &Report<'_>) -> Section {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for tool in view::tools(report) {
        let paths = [tool.success_tested, tool.error_tested];
        if paths.contains(&true) && (paths.contains(&false) || !tool.unsent_arguments.is_empty()) {
            let [success, error] =
                paths.map(|is_tested| if is_tested { "tested" } else { "untested" });
            let row =
                [tool.name, success, error, &tool.unsent_arguments.join(", ")].map(str::to_owned);
            rows.entry(row).or_default().push(tool.context);
        }
    }
    let labels = Labels::new(report);
    let rows =
        rows.into_iter().map(|(row, contexts)| [&row[..], &[labels.list(&contexts)]].concat());
    Section::new(
        "Partly tested tools",
        &["tool", "success", "error path", "arguments never sent", "where"],
        rows,
    )
}

fn runs(report: &Report<'_>) -> Section {
    let mut runs: Vec<_> = report.remarks.runs.iter().collect();
    // These must not be cut from a long list.
    runs.sort_by_key(|run| run.refused.is_none() && !run.is_narrowed());
    let rows = runs.into_iter().map(|run| {
        let status = match (run.refused, run.filter) {
            (Some(reason), _) => format!("refused: {reason}"),
            (None, "") if run.selection.is_empty() => "whole".to_owned(),
            (None, "") => format!("part: {}", run.selection),
            (None, filter) => format!("filtered: {filter}"),
        };
        let (started, commit) =
            (run.started.clone().unwrap_or_default(), run.commit.chars().take(12).collect());
        vec![run.package.to_owned(), run.runtime.to_owned(), started, commit, status]
    });
    Section::new("Runs", &["package", "runtime", "started", "commit", "status"], rows)
}

/// Names each context by only the parts in which the report's contexts differ.
pub(super) struct Labels<'i> {
    pub(super) contexts: Vec<Context<'i>>,
    varies: [bool; 5],
}

impl<'i> Labels<'i> {
    pub(super) fn new(report: &Report<'i>) -> Self {
        let contexts =
            Vec::from_iter(report.cells.iter().map(|cell| cell.context).collect::<BTreeSet<_>>());
        let varies = [0, 1, 2, 3, 4].map(|part| {
            contexts.windows(2).any(|pair| parts(&pair[0])[part] != parts(&pair[1])[part])
        });
        Self { contexts, varies }
    }

    /// Names some of the contexts, in a few words.
    fn list(&self, contexts: &[Context<'i>]) -> String {
        let first = contexts.iter().take(MOST_CONTEXTS).map(|context| self.of(context).join(" "));
        let first = Vec::from_iter(first).join(", ");
        match contexts.len() {
            count if count == self.contexts.len() => "everywhere".to_owned(),
            ..=MOST_CONTEXTS => first,
            count => format!("{first} and {} more", count - MOST_CONTEXTS),
        }
    }

    pub(super) fn of(&self, context: &Context<'i>) -> Vec<&'i str> {
        parts(context)
            .into_iter()
            .zip(self.varies)
            .filter(|(_, varies)| *varies)
            .map(|(part, _)| part)
            .collect()
    }
}

fn parts<'i>(context: &Context<'i>) -> [&'i str; 5] {
    [
        context.server.unwrap_or("(no name)"),
        context.runtime,
        context.surface,
        context.mode,
        context.credential,
    ]
}

//! The findings as text: one section for each place, and one row for each cause.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use treeguard::text::{labelled, listed, printable};
use treeguard::{Change, Finding, Place, Row};

use super::diagnostic::Diagnostic;
use super::screen::{Detail, more};
use super::{allow_glob, repro, snippet, wording};
use crate::evidence::{Origin, Run, one_for_each_test};

/// How many paths a row names. A source line that leaves more gets a single row.
const MOST_NAMES: usize = 3;

/// The findings of one place.
pub(super) struct PlaceReport {
    pub(super) place: Place,
    headline: String,
    /// The worst first.
    causes: Vec<Cause>,
    snippet: Option<String>,
    help: Vec<String>,
}

/// One row: a finding, a directory of them, or all that one line left.
struct Cause {
    verb: String,
    subjects: Vec<String>,
    contents: Option<String>,
    findings: Vec<Finding>,
    origins: Vec<Rc<Origin>>,
}

/// A report for each place that has findings, the worst first.
pub(super) fn by_place(
    diagnostics: &[&Diagnostic<'_>],
    workspace: &Path,
    run: &Run,
    is_verbose: bool,
) -> Vec<PlaceReport> {
    let places = diagnostics.chunk_by(|a, b| a.code() == b.code());
    let mut reports: Vec<_> =
        places.map(|same| PlaceReport::new(same, workspace, run, is_verbose)).collect();
    reports.sort_by_key(|report| Reverse(report.causes[0].harm()));
    reports
}

impl PlaceReport {
    fn new(same: &[&Diagnostic<'_>], workspace: &Path, run: &Run, is_verbose: bool) -> Self {
        let findings: Vec<_> = same.iter().filter_map(|one| one.finding()).cloned().collect();
        let causes = causes(same, &findings, is_verbose);
        let at = causes
            .iter()
            .flat_map(|cause| &cause.origins)
            .next()
            .and_then(|origin| origin.telling_line());
        Self {
            place: findings[0].place,
            headline: Row::headline(&findings),
            snippet: at.and_then(|at| snippet::render(workspace, at)),
            help: help(same, &findings, &causes, run),
            causes,
        }
    }

    /// Whom it names, in the order of its rows.
    pub(super) fn origins(&self) -> impl Iterator<Item = &Rc<Origin>> {
        self.causes.iter().flat_map(|cause| &cause.origins)
    }

    pub(super) fn render(&self, detail: Detail) -> String {
        let mut text = labelled("error", &self.headline, true);
        let (shown, rest) = self.causes.split_at(self.causes.len().min(detail.rows));
        let width = shown.iter().map(|cause| cause.verb.len()).max().unwrap_or(0);
        for (index, cause) in shown.iter().enumerate() {
            let subject = listed(&cause.subjects, MOST_NAMES);
            text += &format!("  {:<width$}  {}\n", cause.verb, printable(&subject));
            let contents = if detail.has_context { cause.contents.clone() } else { None };
            for line in contents.into_iter().chain(wording::origin_lines(&cause.origins, detail)) {
                text += &format!("  {:<width$}  {}\n", "", printable(&line));
            }
            if index == 0 && detail.has_context {
                text.extend(self.snippet.as_deref());
            }
        }
        text += &more(rest.iter().map(|cause| cause.findings.len()).sum());
        text.extend(self.help.iter().map(|help| labelled("help", help, true)));
        text
    }
}

impl Cause {
    /// How much it would hurt under plain `cargo test`. Losing a user's file is worse than any litter.
    fn harm(&self) -> impl Ord + use<> {
        let is_destructive = self.findings.iter().any(|finding| finding.change != Change::Added);
        let order = [Place::Temp, Place::Process, Place::Outside, Place::Tree, Place::Home];
        let place = self.findings[0].place;
        let is_outside = place == Place::Outside && is_destructive;
        (is_outside, is_destructive, order.iter().position(|own| *own == place))
    }
}

fn causes(same: &[&Diagnostic<'_>], findings: &[Finding], is_verbose: bool) -> Vec<Cause> {
    let rows = if is_verbose {
        findings.chunks(1).flat_map(Row::group).collect()
    } else {
        Row::group(findings)
    };
    let mut rest = same;
    let cause = |row: &Row<'_>| {
        let own;
        (own, rest) = rest.split_at(row.findings().len());
        let is_rewritten = matches!(own, [only] if only.has_same_bytes());
        Cause {
            verb: row.verb(),
            subjects: vec![
                row.subject() + if is_rewritten { " (rewritten with the same bytes)" } else { "" },
            ],
            contents: row.contents(),
            findings: row.findings().to_vec(),
            origins: one_for_each_test(own.iter().flat_map(|one| &one.origins)),
        }
    };
    let mut causes: Vec<_> = rows.iter().map(cause).collect();
    if !is_verbose {
        causes = merged_by_line(causes);
    }
    causes.sort_by_cached_key(|cause| Reverse((cause.harm(), cause.findings.len())));
    causes
}

/// Joins the rows that one line caused in the same way, where they are many.
fn merged_by_line(causes: Vec<Cause>) -> Vec<Cause> {
    let (mut groups, mut positions) = (Vec::<Vec<Cause>>::new(), HashMap::new());
    for cause in causes {
        let line = cause.origins.first().and_then(|origin| origin.telling_line().cloned());
        let position = *positions.entry((cause.verb.clone(), line)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(cause);
    }
    let merged = |group: Vec<Cause>| Cause {
        verb: group[0].verb.clone(),
        subjects: group.iter().flat_map(|cause| cause.subjects.clone()).collect(),
        contents: None,
        origins: one_for_each_test(group.iter().flat_map(|cause| &cause.origins)),
        findings: group.into_iter().flat_map(|cause| cause.findings).collect(),
    };
    // With no line, nothing says that two rows have one cause.
    let is_many = |group: &[Cause]| {
        group.len() > MOST_NAMES
            && group[0].origins.first().is_some_and(|origin| origin.location.is_some())
    };
    groups
        .into_iter()
        .flat_map(|group| if is_many(&group) { vec![merged(group)] } else { group })
        .collect()
}

/// One remedy, and the `--allow` that would accept the findings instead.
fn help(
    same: &[&Diagnostic<'_>],
    findings: &[Finding],
    causes: &[Cause],
    run: &Run,
) -> Vec<String> {
    let is_safe =
        |glob: &str| findings[0].place != Place::Tree || !allow_glob::covers_users_file(glob, run);
    let covering = |some: &[&Finding]| allow_glob::covering(some).filter(|glob| is_safe(glob));
    let mut caches: BTreeSet<_> = findings.iter().filter_map(allow_glob::of_tool_cache).collect();
    // With no git, a cache's older files cannot be told from the user's, and its name is enough.
    caches.retain(|glob| run.tracked.is_none() || is_safe(glob));
    let is_leak = |finding: &&Finding| {
        allow_glob::of_tool_cache(finding).is_none_or(|glob| !caches.contains(glob))
    };
    let leaks: Vec<_> = findings.iter().filter(is_leak).collect();
    let mut help = Vec::new();
    if !leaks.is_empty() {
        let kinds: Vec<_> =
            same.iter().flat_map(|one| &one.origins).map(|origin| origin.kind).collect();
        help.push(wording::remedy_for_findings(findings, &kinds, run.scope.is_cargo).to_owned());
    }
    let in_largest = || {
        let largest = causes.iter().max_by_key(|cause| cause.findings.len())?;
        let own: Vec<_> = largest.findings.iter().filter(is_leak).collect();
        Some((format!("{} of them", own.len()), covering(&own)?))
    };
    if let Some((which, glob)) =
        covering(&leaks).map(|glob| ("them".to_owned(), glob)).or_else(in_largest)
    {
        help.push(format!("to accept {which} instead, pass `{}`", allow_option(&glob)));
    }
    if !caches.is_empty() {
        let options = caches.into_iter().map(allow_option).collect::<Vec<_>>().join(" ");
        help.push(format!("to accept your test tools' own caches, pass `{options}`"));
    }
    help
}

fn allow_option(glob: &str) -> String {
    format!("--allow {}", repro::quoted(glob.to_owned()))
}

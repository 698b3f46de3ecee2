//! Groups the findings of one place into rows, so that a flood fits on a screen.

use std::path::{Path, PathBuf};

use crate::finding::{Contents, Finding, Place};
use crate::text;

/// Up to this many rows in one place are all shown.
pub(super) const MOST_ROWS: usize = 30;

/// Past that, a directory with more findings than this becomes one row.
const FLOOD: usize = 5;

/// One line of a report: a finding, or several in one directory.
#[derive(Debug)]
pub struct Row<'r> {
    findings: &'r [Finding],
    /// The directory that holds several.
    dir: Option<PathBuf>,
}

/// Each new directory is one row. If that leaves too many, so is each directory with a flood.
fn rows(findings: &[Finding]) -> Vec<Row<'_>> {
    let by_new_dir = findings.chunk_by(|a, b| a.new_dir.is_some() && a.new_dir == b.new_dir);
    let rows: Vec<_> = by_new_dir
        .map(|findings| Row::new(findings, |findings| findings[0].new_dir.clone()))
        .collect();
    if rows.len() <= MOST_ROWS || findings[0].place == Place::Process {
        return rows;
    }
    // Descend while one directory holds everything, so that a lone stray beside a flood stays visible.
    let depth = common_dir(findings).components().count();
    let branches =
        findings.chunk_by(|a, b| a.path.components().nth(depth) == b.path.components().nth(depth));
    let mut groups: Vec<_> = branches
        .flat_map(|branch| branch.chunks(if branch.len() > FLOOD { branch.len() } else { 1 }))
        .collect();
    if common_dir(findings).file_name().is_some() && groups.len() > FLOOD {
        groups = vec![findings];
    }
    groups.into_iter().map(|group| Row::new(group, |findings| Some(common_dir(findings)))).collect()
}

impl<'r> Row<'r> {
    /// The rows for the sorted findings of one place, in order.
    pub fn group(findings: &'r [Finding]) -> Vec<Self> {
        rows(findings)
    }

    /// The findings that it stands for.
    pub fn findings(&self) -> &'r [Finding] {
        self.findings
    }

    fn new(findings: &'r [Finding], dir: impl FnOnce(&[Finding]) -> Option<PathBuf>) -> Self {
        Self { findings, dir: if findings.len() > 1 { dir(findings) } else { None } }
    }

    /// What happened, such as `added`.
    pub fn verb(&self) -> String {
        let change = self.findings[0].change;
        if self.findings.iter().all(|finding| finding.change == change) {
            change.to_string()
        } else {
            "changed".to_owned()
        }
    }

    /// The path, the directory or the command line.
    pub fn subject(&self) -> String {
        let first = &self.findings[0];
        match (&self.dir, first.pid) {
            (Some(dir), _) => format!("{}/ ({} files)", text::path(dir), self.findings.len()),
            (None, Some(pid)) => format!("{} (pid {pid})", first.path_text()),
            (None, None) if first.contents.is_some() => format!("{}/", first.path_text()),
            (None, None) => first.path_text(),
        }
    }

    /// The first few entries of its directory.
    pub fn contents(&self) -> Option<String> {
        let inside = |dir: &PathBuf| {
            let names = self
                .findings
                .iter()
                .map(|finding| finding.path.strip_prefix(dir).unwrap_or(&finding.path));
            Contents::of(names.map(Path::to_owned).collect())
        };
        let Contents { first, count } =
            self.dir.as_ref().map(inside).or_else(|| self.findings[0].contents.clone())?;
        let names =
            first.iter().map(|name| text::path(name)).chain(std::iter::repeat(String::new()));
        (count > 0).then(|| format!("with {}", text::listed(names.take(count), first.len())))
    }
}

fn common_dir(findings: &[Finding]) -> PathBuf {
    let dir = |finding: &'_ Finding| finding.path.parent().unwrap_or(Path::new("")).to_owned();
    let (first, last) = (dir(&findings[0]), dir(&findings[findings.len() - 1]));
    first.components().zip(last.components()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect()
}

//! The leftovers that the user accepts.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::report::{Finding, Place, Report};
use crate::stored::OsText;

const PREFIXES: [(&str, Place); 4] = [
    ("tree:", Place::Tree),
    ("temp:", Place::Temp),
    ("home:", Place::Home),
    ("process:", Place::Process),
];

/// One allow glob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    place: Option<Place>,
    /// The folder that the glob is relative to, in the tree.
    base: OsText,
    glob: String,
}

impl Allowance {
    /// Parses `[place:]glob`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, Error> {
        let prefixed = PREFIXES
            .iter()
            .find_map(|&(prefix, place)| Some((Some(place), text.strip_prefix(prefix)?)));
        let (place, glob) = prefixed.unwrap_or((None, text));
        let allowance = Self { place, base: base.into(), glob: glob.to_owned() };
        let cause = match (allowance.path_glob(), Glob::new(glob)) {
            _ if glob.is_empty() => "it is empty".to_owned(),
            (Err(error), _) | (_, Err(error)) => error.kind().to_string(),
            _ => return Ok(allowance),
        };
        Err(Error::Glob { glob: text.to_owned(), cause })
    }

    /// The same allowance for one place, if it applies there.
    pub(crate) fn only_in(&self, place: Place) -> Option<Self> {
        self.place
            .is_none_or(|own| own == place)
            .then(|| Self { place: Some(place), ..self.clone() })
    }

    /// As in `.gitignore`, a glob with no inner slash matches at any depth.
    fn path_glob(&self) -> Result<Glob, globset::Error> {
        let glob = self.glob.trim_end_matches('/');
        let anchored = glob
            .strip_prefix("./")
            .or(glob.strip_prefix('/'))
            .or(glob.contains('/').then_some(glob));
        let glob = anchored.map_or_else(|| format!("**/{glob}"), str::to_owned);
        // Temp findings are top-level entries, so `dir/**` has to cover `dir` itself.
        GlobBuilder::new(glob.strip_suffix("/**").unwrap_or(&glob)).literal_separator(true).build()
    }
}

/// Allowances, ready to match. Compiling is slow in a debug build, so do it only after a finding.
#[derive(Debug)]
pub struct Allowances(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    place: Option<Place>,
    base: PathBuf,
    path: GlobMatcher,
    command: GlobMatcher,
}

impl Allowances {
    /// Compiles each distinct allowance.
    pub fn new<'a>(allowances: impl IntoIterator<Item = &'a Allowance>) -> Self {
        let mut seen = Vec::new();
        let distinct = allowances.into_iter().filter(|allowance| {
            let is_new = !seen.contains(allowance);
            seen.extend(is_new.then_some(*allowance));
            is_new
        });
        let compile = |allowance: &Allowance| {
            Some(Rule {
                place: allowance.place,
                base: allowance.base.path().to_owned(),
                path: allowance.path_glob().ok()?.compile_matcher(),
                command: Glob::new(&allowance.glob).ok()?.compile_matcher(),
            })
        };
        Self(distinct.filter_map(compile).collect())
    }

    /// Drops the allowed findings. Those in the tree are relative to `root`.
    pub fn sift(&self, report: &mut Report, root: &Path) {
        report.findings.retain(|finding| !self.cover(finding, root));
    }

    /// Whether a process may stay: a glob matches its whole command line, or its program's name.
    pub fn spare(&self, command: &str) -> bool {
        let program = Path::new(command.split(' ').next().unwrap_or(command));
        let names = [Some(command.as_ref()), program.file_name(), program.file_stem()];
        self.rules(Place::Process)
            .any(|rule| names.iter().flatten().any(|name| rule.command.is_match(name)))
    }

    /// Whether `finding` is allowed.
    pub fn cover(&self, finding: &Finding, root: &Path) -> bool {
        let matches = |rule: &Rule, path: &Path| {
            path.ancestors().any(|path| !path.as_os_str().is_empty() && rule.path.is_match(path))
        };
        match finding.place {
            Place::Process => self.spare(&finding.path.to_string_lossy()),
            Place::Tree => self.rules(Place::Tree).any(|rule| {
                root.join(&finding.path)
                    .strip_prefix(&rule.base)
                    .is_ok_and(|path| matches(rule, path))
            }),
            place => self.rules(place).any(|rule| matches(rule, &finding.path)),
        }
    }

    fn rules(&self, place: Place) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(move |rule| rule.place.is_none_or(|own| own == place))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Change;

    fn covers(glob: &str, place: Place, path: &str) -> bool {
        let root = Path::new("/root");
        let allowances = Allowances::new([&Allowance::parse(glob, root).unwrap()]);
        allowances.cover(&Finding::new(place, Change::Added, path), root)
    }

    #[test]
    fn globs_read_as_in_gitignore() {
        for (glob, path, expected) in [
            ("*.log", "a/b/c.log", true),
            ("out", "a/out/c", true),
            ("out/", "out/a/c", true),
            ("out/**", "out/a/c", true),
            ("out/**", "a/out/c", false),
            ("out/*.log", "out/a/c.log", false),
            ("/a.log", "a.log", true),
            ("./a.log", "b/a.log", false),
            ("*.{log,tmp}", "a.tmp", true),
            ("out", "output", false),
        ] {
            assert_eq!(covers(glob, Place::Tree, path), expected, "{glob} on {path}");
        }
    }

    #[test]
    fn a_prefix_limits_a_glob_to_one_place() {
        assert!(covers("temp:cache/**", Place::Temp, "cache"));
        assert!(!covers("temp:cache", Place::Tree, "cache"));
    }

    #[test]
    fn a_process_matches_by_line_or_by_program() {
        assert!(covers("sleep *", Place::Process, "sleep 5 /a/b"));
        assert!(covers("sccache", Place::Process, "/usr/bin/sccache --start-server"));
        assert!(!covers("sccache", Place::Process, "tail -f sccache"));
    }

    #[test]
    fn a_bad_glob_is_named_with_its_cause() {
        let error = Allowance::parse("a[", Path::new("/")).unwrap_err().to_string();
        assert!(error.contains(r#""a[""#) && error.contains("unclosed"), "{error}");
    }
}

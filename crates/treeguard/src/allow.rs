//! The leftovers that the user accepts.

use std::path::Path;

// Not globset: its regex tables alone add a millisecond to the start of each guarded binary.
use fast_glob::glob_match;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::render::path_text;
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
        let cause = match fast_glob::validate(glob) {
            _ if glob.is_empty() => "it is empty".to_owned(),
            _ if glob.starts_with('!') => {
                "it cannot be negated; for a name that starts with `!`, write `\\!`".to_owned()
            }
            Err(error) => error.to_string(),
            Ok(()) => return Ok(Self { place, base: base.into(), glob: glob.to_owned() }),
        };
        Err(Error::Glob { glob: text.to_owned(), cause })
    }

    /// The same allowance for one place, if it applies there.
    pub(crate) fn only_in(&self, place: Place) -> Option<Self> {
        self.applies_in(place).then(|| Self { place: Some(place), ..self.clone() })
    }

    /// Whether it allows `finding`. One in the tree is relative to `root`.
    pub fn covers(&self, finding: &Finding, root: &Path) -> bool {
        match finding.place {
            Place::Process => self.spares(&finding.path.to_string_lossy()),
            place if !self.applies_in(place) => false,
            Place::Tree => root
                .join(&finding.path)
                .strip_prefix(self.base.path())
                .is_ok_and(|path| self.matches(path)),
            _ => self.matches(&finding.path),
        }
    }

    /// Whether a process may stay: the glob matches its whole command line, or its program's name.
    pub fn spares(&self, command: &str) -> bool {
        // In a command line, `*` passes over slashes.
        let flat = |text: &str| text.replace('/', "\u{1}");
        let program = Path::new(command.split(' ').next().unwrap_or(command));
        let names = [Some(command.as_ref()), program.file_name(), program.file_stem()];
        self.applies_in(Place::Process)
            && names
                .iter()
                .flatten()
                .any(|name| glob_match(flat(&self.glob), flat(&name.to_string_lossy())))
    }

    fn applies_in(&self, place: Place) -> bool {
        self.place.is_none_or(|own| own == place)
    }

    /// As in `.gitignore`, a glob with no inner slash matches at any depth.
    fn matches(&self, path: &Path) -> bool {
        let glob = self.glob.trim_end_matches('/');
        let anchored = glob
            .strip_prefix("./")
            .or(glob.strip_prefix('/'))
            .or(glob.contains('/').then_some(glob));
        let glob = anchored.map_or_else(|| format!("**/{glob}"), str::to_owned);
        // Temp findings are top-level entries, so `dir/**` has to cover `dir` itself.
        let glob = glob.strip_suffix("/**").unwrap_or(&glob);
        path.ancestors()
            .any(|path| !path.as_os_str().is_empty() && glob_match(glob, path_text(path)))
    }
}

/// Drops the findings that one of `allowances` covers.
pub fn sift(report: &mut Report, allowances: &[Allowance], root: &Path) {
    report
        .findings
        .retain(|finding| !allowances.iter().any(|allowance| allowance.covers(finding, root)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Change;

    fn covers(glob: &str, place: Place, path: &str) -> bool {
        let root = Path::new("/root");
        Allowance::parse(glob, root)
            .unwrap()
            .covers(&Finding::new(place, Change::Added, path), root)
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
        assert!(Allowance::parse("!a", Path::new("/")).is_err());
    }
}

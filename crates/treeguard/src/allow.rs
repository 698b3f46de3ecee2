//! The leftovers that the user accepts.

use std::path::{Component, Path, PathBuf};

// Not globset: its regex tables alone add a millisecond to the start of each guarded binary.
use fast_glob::glob_match;

use crate::encoding::{Name, decode, encode, encode_fields};
use crate::error::Error;
use crate::finding::{Change, Finding, Place};
use crate::report::Report;
use crate::text;

/// The leftovers that the user accepts. [`Guard::allow`](crate::Guard::allow) gives the syntax.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allowlist {
    rules: Vec<AllowRule>,
}

/// One glob of an [`Allowlist`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowRule {
    /// The glob, as it was given.
    text: String,
    /// The name of the one place that it applies in.
    place: Option<String>,
    /// The directory that the glob is relative to, in the tree.
    base: Name,
    glob: String,
}
encode_fields!(AllowRule { text, place, base, glob });

impl Allowlist {
    /// An allowlist that allows nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `[place:]glob`. In the tree it is relative to the directory `base`.
    ///
    /// After `outside:` the glob is an absolute path, or starts with `~/`, or is relative to `base`.
    pub fn add(&mut self, text: &str, base: &Path) -> Result<(), Error> {
        let prefixed = text
            .split_once(':')
            .and_then(|(prefix, glob)| Some((Some(Place::named(prefix)?), glob)));
        let (place, glob) = prefixed.unwrap_or((None, text));
        let cause = match fast_glob::validate(glob) {
            _ if glob.is_empty() => "it is empty".to_owned(),
            _ if glob.starts_with('!') => {
                "it cannot be negated; for a name that starts with `!`, write `\\!`".to_owned()
            }
            Err(error) => error.to_string(),
            Ok(()) => {
                let base = dunce::canonicalize(base).unwrap_or_else(|_| base.to_owned());
                let glob = if place == Some(Place::Outside) {
                    absolute_glob(glob, &base)
                } else {
                    glob.to_owned()
                };
                let place = place.map(|place| place.name().to_owned());
                self.rules.push(AllowRule {
                    text: text.to_owned(),
                    place,
                    base: (&base).into(),
                    glob,
                });
                return Ok(());
            }
        };
        Err(Error::Glob { glob: text.to_owned(), cause })
    }

    /// Its rules, in the order in which they were added.
    pub fn rules(&self) -> &[AllowRule] {
        &self.rules
    }

    /// Whether any rule [allows](AllowRule::allows) `finding`.
    pub fn allows(&self, finding: &Finding) -> bool {
        self.rules.iter().any(|rule| rule.allows(finding))
    }

    /// Whether a process with this command line may stay.
    pub fn allows_process(&self, command: &str) -> bool {
        self.allows(&Finding::process(command, 0))
    }

    /// Drops the findings that it allows.
    pub fn remove_from(&self, report: &mut Report) {
        report.findings.retain(|finding| !self.allows(finding));
    }

    /// Encodes it for another process.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(&self.rules)
    }

    /// Adds the rules that [`to_bytes`](Self::to_bytes) encoded.
    pub fn add_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.rules.extend(decode::<Vec<AllowRule>>(bytes)?);
        Ok(())
    }

    /// The same rules, for `places` only.
    pub(crate) fn limited_to(&self, places: &[Place]) -> Self {
        let mut rules = Vec::new();
        for rule in &self.rules {
            let places = places.iter().filter(|&&place| rule.applies_in(place));
            rules.extend(
                places.map(|place| AllowRule {
                    place: Some(place.name().to_owned()),
                    ..rule.clone()
                }),
            );
        }
        Self { rules }
    }
}

impl AllowRule {
    /// The glob, as it was given.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it allows `finding`.
    ///
    /// Only a rule that starts with `outside:` allows a [`Change::Blocked`], or a broad `*.log`
    /// would lift the protection from every log in the user's home.
    pub fn allows(&self, finding: &Finding) -> bool {
        match finding.place {
            place if !self.applies_in(place) => false,
            _ if finding.change == Change::Blocked && self.place.is_none() => false,
            Place::Process => self.matches_command(&finding.path.to_string_lossy()),
            Place::Tree => match finding.absolute.strip_prefix(self.base.path()) {
                Ok(inside) => self.matches(inside),
                // A workspace member may lie beside the root.
                Err(_) => finding.path.starts_with("..") && self.matches(&finding.path),
            },
            Place::Outside if self.place.is_some() => {
                self.matches(finding.path.strip_prefix("/").unwrap_or(&finding.path))
            }
            // A name may stand for a leftover anywhere, but a path is one in the project.
            Place::Outside => {
                !self.glob.trim_end_matches('/').contains('/')
                    && finding.path.file_name().is_some_and(|name| self.matches(name.as_ref()))
            }
            Place::Temp | Place::Home => self.matches(&finding.path),
        }
    }

    fn applies_in(&self, place: Place) -> bool {
        self.place.as_ref().is_none_or(|own| own == place.name())
    }

    /// The glob may match the program or the whole line, with or without the program's directory.
    fn matches_command(&self, command: &str) -> bool {
        // In a command line, `*` passes over slashes.
        let flat = |text: &str| text.replace('/', "\u{1}");
        let program = command.split(' ').next().unwrap_or(command);
        let short = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
        let stem = Path::new(program).file_stem().unwrap_or_default().to_string_lossy();
        let short_line = format!("{short}{}", &command[program.len()..]);
        [command, &short_line, program, &short, &stem]
            .iter()
            .any(|name| glob_match(flat(&self.glob), flat(name)))
    }

    /// Whether the glob matches `path`. As in `.gitignore`, a glob with no inner slash matches at
    /// any depth.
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
            .any(|path| !path.as_os_str().is_empty() && glob_match(glob, text::path(path)))
    }
}

/// Resolves the fixed start of an `outside:` glob, since findings have no links in their paths.
fn absolute_glob(glob: &str, base: &Path) -> String {
    let (mut fixed, rest) = match glob.strip_prefix("~/") {
        Some(rest) => (std::env::home_dir().unwrap_or_default(), rest),
        None if glob.trim_end_matches('/').contains('/') => (base.to_owned(), glob),
        None => return glob.to_owned(),
    };
    let mut parts = Path::new(rest).components().peekable();
    let is_fixed = |part: &Component<'_>| {
        !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{', '\\'])
    };
    while let Some(part) = parts.next_if(is_fixed) {
        fixed.push(part);
        fixed = dunce::canonicalize(&fixed).unwrap_or(fixed);
    }
    let mut absolute = String::new();
    for c in text::path(&fixed).trim_end_matches('/').chars() {
        if "*?[]{}\\".contains(c) {
            absolute.push('\\');
        }
        absolute.push(c);
    }
    format!("{absolute}/{}", text::path(&parts.collect::<PathBuf>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(glob: &str, finding: &Finding) -> bool {
        let mut allowlist = Allowlist::new();
        allowlist.add(glob, Path::new("/no/root")).unwrap();
        allowlist.allows(finding)
    }

    fn covers(glob: &str, place: Place, path: &str) -> bool {
        allows(glob, &Finding::new(place, Change::Added, Path::new("/no/root"), path))
    }

    #[test]
    #[cfg(unix)]
    fn only_an_outside_rule_lifts_protection() {
        let blocked =
            Finding::new(Place::Outside, Change::Blocked, Path::new("/"), "/no/cache/a.log");
        assert!(allows("outside:/no/cache/", &blocked) && allows("outside:/no/*/*.log", &blocked));
        assert!(!allows("*.log", &blocked) && !allows("outside:/cache/", &blocked));
        assert!(covers("*.log", Place::Outside, "/tmp/a.log"));
        assert!(!covers("tmp/", Place::Outside, "/tmp/a.log"));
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
        assert!(covers("sleep *", Place::Process, "/bin/sleep 5"));
        assert!(covers("sccache", Place::Process, "/usr/bin/sccache --start-server"));
        assert!(!covers("sccache", Place::Process, "tail -f sccache"));
    }

    #[test]
    fn a_bad_glob_is_named_with_its_cause() {
        let error = Allowlist::new().add("a[", Path::new("/")).unwrap_err().to_string();
        assert!(error.contains(r#""a[""#) && error.contains("unclosed"), "{error}");
        assert!(Allowlist::new().add("!a", Path::new("/")).is_err());
    }
}

//! The command line of Rust's test harness.

use std::ffi::OsStr;
use std::path::Path;

/// Which tests the user asked for, and how they were run.
#[derive(Debug, Default)]
pub(super) struct Selection {
    pub(super) filters: Vec<String>,
    skips: Vec<String>,
    exact: bool,
    /// What a rerun must repeat.
    pub(super) flags: Vec<String>,
}

impl Selection {
    pub(super) fn parse<'a>(args: impl IntoIterator<Item = &'a OsStr>) -> Self {
        let mut selection = Self::default();
        let mut args = args.into_iter().map(|arg| arg.display().to_string());
        while let Some(arg) = args.next() {
            let (name, attached) =
                arg.split_once('=').map_or((&*arg, None), |(name, value)| (name, Some(value)));
            let mut value =
                || attached.map(str::to_owned).or_else(|| args.next()).unwrap_or_default();
            match name {
                "--exact" => selection.exact = true,
                "--skip" => selection.skips.push(value()),
                "--test-threads" => selection.flags.push(format!("{name}={}", value())),
                "--ignored" | "--include-ignored" => selection.flags.push(arg),
                "--format" | "--logfile" | "--color" | "--shuffle-seed" | "-Z" => drop(value()),
                _ if name.starts_with('-') => {}
                _ => selection.filters.push(arg),
            }
        }
        selection
    }

    /// A test that the user left out is never run.
    pub(super) fn selects(&self, test: &str) -> bool {
        let matches =
            |filter: &String| if self.exact { test == filter } else { test.contains(filter) };
        (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skips.iter().any(matches)
    }

    /// The arguments that run just `tests`.
    pub(super) fn only(&self, tests: &[String]) -> Vec<String> {
        let end_of_flags = tests.iter().any(|test| test.starts_with('-')).then(|| "--".to_owned());
        let flags = self.flags.iter().cloned().chain(["--exact".to_owned()]).chain(end_of_flags);
        flags.chain(tests.iter().cloned()).collect()
    }
}

/// The names in the output of `--list`.
pub(super) fn listed(stdout: &str) -> Vec<String> {
    let name = |line: &str| {
        [": test", ": benchmark", ": bench"]
            .iter()
            .find_map(|kind| line.strip_suffix(kind))
            .map(str::to_owned)
    };
    stdout.lines().filter_map(name).collect()
}

/// Whether `program` holds libtest. Any other program might do anything when given its flags.
pub(super) fn is_test_binary(program: &Path) -> bool {
    // In two parts, or this program would hold it too.
    let mark = ["RUST_TEST", "SHUFFLE_SEED"].join(std::hint::black_box("_"));
    std::fs::read(program)
        .is_ok_and(|bytes| memchr::memmem::find(&bytes, mark.as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_and_skips_select_as_libtest_does() {
        let parse = |line: &'static str| Selection::parse(line.split(' ').map(OsStr::new));
        let selection = parse("io --skip slow --format terse --test-threads 1 --ignored");
        assert!(selection.selects("io::fast"));
        assert!(!selection.selects("io::slow") && !selection.selects("terse"));
        assert_eq!(
            selection.only(&["a".into()]),
            ["--test-threads=1", "--ignored", "--exact", "a"]
        );
        assert!(!parse("--exact io").selects("io::fast"));
    }
}

//! The command line of libtest, Rust's own test harness, and its list of tests.

use std::ffi::OsStr;
use std::io;

use crate::sys;

/// The options that take a value, apart from `--skip`.
const WITH_VALUE: [&str; 6] =
    ["--test-threads", "--format", "--logfile", "--color", "--shuffle-seed", "-Z"];

/// A test binary's arguments, sorted into those that choose tests by name and the rest.
///
/// ```
/// use testmain::libtest::Args;
///
/// let args = Args::parse(["io", "--skip", "slow", "--test-threads", "1"]);
/// assert!(args.selects("io::fast") && !args.selects("io::slow"));
/// assert_eq!(args.options(), ["--test-threads", "1"]);
/// assert!(Args::parse(["--bench"]).is_filtered());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Args {
    filters: Vec<String>,
    skips: Vec<String>,
    exact: bool,
    options: Vec<String>,
}

impl Args {
    /// Parses arguments that do not include the program's name.
    pub fn parse(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let mut parsed = Self::default();
        let mut args = args.into_iter().map(|arg| arg.as_ref().to_string_lossy().into_owned());
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "--" => parsed.filters.extend(&mut args),
                "--exact" => parsed.exact = true,
                "--skip" => parsed.skips.extend(args.next()),
                name if WITH_VALUE.contains(&name) => {
                    parsed.options.extend([arg].into_iter().chain(args.next()))
                }
                _ => match arg.strip_prefix("--skip=") {
                    Some(skip) => parsed.skips.push(skip.to_owned()),
                    None if arg.starts_with('-') => parsed.options.push(arg),
                    None => parsed.filters.push(arg),
                },
            }
        }
        parsed
    }

    /// The arguments of this process. It works before `main` too.
    pub fn current() -> io::Result<Self> {
        Ok(Self::parse(sys::args()?.iter().skip(1)))
    }

    /// Whether the binary only lists its tests or prints its help.
    pub fn runs_no_test(&self) -> bool {
        self.has_any(&["--list", "--help", "-h"])
    }

    /// Whether some tests may be left out, by their name, `--ignored` or `--bench`.
    pub fn is_filtered(&self) -> bool {
        !self.filters.is_empty()
            || !self.skips.is_empty()
            || self.has_any(&["--ignored", "--bench"])
    }

    /// The one test that is chosen by its exact name, as nextest does.
    pub fn exact_test(&self) -> Option<&str> {
        match self.filters.as_slice() {
            [test] if self.exact => Some(test),
            _ => None,
        }
    }

    /// The id of the run, as letters and digits, if nextest started this process for one test.
    pub fn nextest_run(&self) -> Option<String> {
        let (run, test) = (std::env::var("NEXTEST_RUN_ID").ok()?, self.exact_test()?);
        // A binary that a test starts inherits nextest's variables.
        let is_own = std::env::var_os("NEXTEST_TEST_NAME").is_none_or(|expected| expected == test);
        if is_own {
            Some(run.replace(|letter: char| !letter.is_ascii_alphanumeric(), ""))
        } else {
            None
        }
    }

    /// Whether the filters choose the test with this name.
    pub fn selects(&self, test: &str) -> bool {
        let matches =
            |filter: &String| if self.exact { test == filter } else { test.contains(filter) };
        (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skips.iter().any(matches)
    }

    /// The arguments that do not choose tests by name.
    pub fn options(&self) -> &[String] {
        &self.options
    }

    /// Whether one of `options` is among those.
    pub fn has_any(&self, options: &[&str]) -> bool {
        self.options.iter().any(|own| options.contains(&own.as_str()))
    }

    /// The names, or parts of names, that choose tests.
    pub fn filters(&self) -> &[String] {
        &self.filters
    }
}

/// The tests in the output of `--list`.
pub fn listed_tests(output: &str) -> impl Iterator<Item = &str> {
    output
        .lines()
        .filter_map(|line| line.strip_suffix(": test").or(line.strip_suffix(": benchmark")))
}

//! The names of a harness's tests, in the order in which it starts their threads.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::owner::{Harness, HarnessKind, TestThread};

/// The kernel keeps this many bytes of a thread's name.
const SHORT_NAME: usize = 15;
/// Options that would change the form of the list, or run something, and whether a value follows.
const DROPPED: [(&str, bool); 4] =
    [("--format", true), ("--logfile", true), ("--quiet", false), ("-q", false)];
const DROPPED_BY_RUSTDOC: [&str; 4] =
    ["--test-runtool", "--test-runtool-arg", "--runtool", "--runtool-arg"];

/// What a harness said when it was asked for `--list`.
#[derive(Default)]
pub(super) struct Listing {
    /// The tests that get a thread. rustdoc has a group for each merged binary, and one for the rest.
    pub(super) groups: Vec<Vec<String>>,
    pub(super) ignored: Vec<String>,
}

/// Runs a listing so that it changes nothing, and gives what it printed.
pub(super) type RunListing<'r> = &'r dyn Fn(Command) -> Option<Vec<u8>>;

/// Asks each harness for its tests, once at most.
pub(super) struct Listings<'r> {
    harnesses: Vec<Arc<Harness>>,
    run: RunListing<'r>,
    listings: HashMap<usize, Rc<Listing>>,
    orders: HashMap<usize, Rc<[String]>>,
}

impl<'r> Listings<'r> {
    pub(super) fn new(harnesses: Vec<Arc<Harness>>, run: RunListing<'r>) -> Self {
        Self { harnesses, run, listings: HashMap::new(), orders: HashMap::new() }
    }

    /// The name of the test on `thread`, checked against the part that the kernel kept.
    pub(super) fn name(&mut self, harness: &Arc<Harness>, thread: &TestThread) -> Option<String> {
        let short = thread.short_name.get()?;
        let tests = self.tests(harness);
        let fits = |name: &&String| name.as_bytes()[..name.len().min(SHORT_NAME)] == **short;
        let is_shuffled = harness.args.iter().any(|arg| arg.as_bytes().starts_with(b"--shuffle"))
            || harness.var("RUST_TEST_SHUFFLE").or(harness.var("RUST_TEST_SHUFFLE_SEED")).is_some();
        // Threads that are no tests, such as a constructor's, come before the first test.
        let others = harness.threads.load(Relaxed).saturating_sub(tests.len());
        let by_position = thread.position.checked_sub(others).and_then(|index| tests.get(index));
        if let Some(name) = by_position.filter(|name| fits(name) && !is_shuffled) {
            return Some(name.clone());
        }
        let mut fitting = tests.iter().filter(fits);
        fitting.next().filter(|_| fitting.next().is_none()).cloned()
    }

    /// The tests that `harness` itself starts a thread for, in that order.
    pub(super) fn tests(&mut self, harness: &Arc<Harness>) -> Rc<[String]> {
        let key = Arc::as_ptr(harness).addr();
        if !self.orders.contains_key(&key) {
            match &harness.kind {
                HarnessKind::Libtest => {
                    let tests = self.listing(harness).groups.concat();
                    self.orders.insert(key, tests.into());
                }
                HarnessKind::Rustdoc => self.share_out_doctests(harness),
                HarnessKind::MergedDoctests(Some(rustdoc)) => drop(self.tests(rustdoc)),
                HarnessKind::MergedDoctests(None) | HarnessKind::Custom => {}
            }
        }
        self.orders.entry(key).or_default().clone()
    }

    pub(super) fn listing(&mut self, harness: &Arc<Harness>) -> Rc<Listing> {
        let list = || Rc::new(list(harness, self.run).unwrap_or_default());
        self.listings.entry(Arc::as_ptr(harness).addr()).or_insert_with(list).clone()
    }

    /// Gives each merged binary its group. rustdoc runs the rest itself, sorted, and with them any
    /// group that did not compile.
    fn share_out_doctests(&mut self, rustdoc: &Arc<Harness>) {
        let mut groups = self.listing(rustdoc).groups.clone();
        for merged in &self.harnesses {
            if let HarnessKind::MergedDoctests(Some(parent)) = &merged.kind
                && Arc::ptr_eq(parent, rustdoc)
                && let Some(index) =
                    groups.iter().position(|group| group.len() == merged.threads.load(Relaxed))
            {
                self.orders.insert(Arc::as_ptr(merged).addr(), groups.remove(index).into());
            }
        }
        let mut rest = groups.concat();
        rest.sort();
        self.orders.insert(Arc::as_ptr(rustdoc).addr(), rest.into());
    }
}

fn list(harness: &Harness, run: RunListing<'_>) -> Option<Listing> {
    let (own_args, test_args) = match harness.kind {
        HarnessKind::Libtest => (Vec::new(), harness.args.get(1..)?.to_vec()),
        HarnessKind::Rustdoc => split_rustdoc_args(harness.args.get(1..)?),
        HarnessKind::MergedDoctests(_) | HarnessKind::Custom => return None,
    };
    let test_args = without_output_options(test_args);
    let ask = |extra: &[&str]| {
        let mut command = Command::new(&harness.program);
        command.args(&own_args).current_dir(&harness.dir).env_clear();
        for var in harness.vars.iter().map(|var| var.as_bytes()) {
            let (name, value) = var.split_at(memchr::memchr(b'=', var)?);
            command.env(OsStr::from_bytes(name), OsStr::from_bytes(&value[1..]));
        }
        for arg in extra.iter().map(OsStr::new).chain(test_args.iter().map(OsString::as_os_str)) {
            if let HarnessKind::Rustdoc = harness.kind {
                command.arg("--test-args");
            }
            command.arg(arg);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        Some(parse(&String::from_utf8_lossy(&run(command)?)))
    };
    let mut groups = ask(&["--list"])?;
    let runs_ignored = test_args.iter().any(|arg| arg == "--ignored" || arg == "--include-ignored");
    let ignored = if runs_ignored { Vec::new() } else { ask(&["--list", "--ignored"])?.concat() };
    let skipped: HashSet<_> = ignored.iter().collect();
    for group in &mut groups {
        group.retain(|name| !skipped.contains(name));
    }
    Some(Listing { groups, ignored })
}

/// rustdoc's own arguments less its runner, and those that it passes to libtest.
fn split_rustdoc_args(args: &[OsString]) -> (Vec<OsString>, Vec<OsString>) {
    let (mut own, mut for_tests) = (Vec::new(), Vec::new());
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        let (name, attached) =
            text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
        let mut value =
            || attached.map(str::to_owned).or_else(|| Some(args.next()?.display().to_string()));
        match name {
            "--test-args" => {
                for_tests.extend(value().unwrap_or_default().split_whitespace().map(OsString::from))
            }
            _ if DROPPED_BY_RUSTDOC.contains(&name) => drop(value()),
            _ => own.push(arg.clone()),
        }
    }
    (own, for_tests)
}

fn without_output_options(args: Vec<OsString>) -> Vec<OsString> {
    let mut kept = Vec::new();
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        let name = arg.as_bytes().split(|&byte| byte == b'=').next();
        match DROPPED.iter().find(|(dropped, _)| name == Some(dropped.as_bytes())) {
            Some(&(dropped, true)) if arg == dropped => drop(args.next()),
            Some(_) => {}
            None => kept.push(arg),
        }
    }
    kept
}

/// Each group of names ends with a line such as `3 tests, 0 benchmarks`.
fn parse(output: &str) -> Vec<Vec<String>> {
    let (mut groups, mut group) = (Vec::new(), Vec::new());
    for line in output.lines() {
        match line.rsplit_once(": ") {
            Some((name, "test" | "benchmark")) => group.push(name.to_owned()),
            _ if !group.is_empty() && line.contains(" benchmark") => {
                groups.push(std::mem::take(&mut group))
            }
            _ => {}
        }
    }
    groups
}

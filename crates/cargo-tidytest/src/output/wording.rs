//! The headline and the remedy for each kind of fault.

use std::rc::Rc;

use treeguard::{Change, Finding, Place, Row};

use super::screen::Detail;
use crate::evidence::{Origin, TestKind};
use crate::levels::Lint;

const IN_REAL_HOME: &str =
    "without the guard, the tests do this to your real home; pass the directory in";

pub(super) fn headline(lint: Lint) -> &'static str {
    match lint {
        Lint::SharedPath => "tests share a path, and will fail when they run at the same time",
        Lint::SharedPort => {
            "tests bind the same address, and will fail when they run at the same time"
        }
        Lint::Network => "tests use the network, and will fail where there is none",
        Lint::HomeWrite => "tests write or delete in the home directory",
        Lint::TreeWrite => "tests write in the source tree, and will fail where it is read-only",
        Lint::TempDelete => {
            "tests delete files in a shared temp directory that are older than the run"
        }
        Lint::Race => "tests break each other when they run at the same time",
        Lint::UnshippedFile => "tests need what the package leaves out",
        Lint::GitCheckout => "tests need the project's repository",
        Lint::BuildLayout => "tests need a path in the target directory",
        Lint::Environment => "tests depend on a variable",
        Lint::Packaged => "tests fail in the package",
        Lint::Features => "tests cannot be built with some features",
        Lint::Privilege => "tests need root's privileges",
        Lint::Terminal => "tests need a terminal",
        Lint::Release => "tests need debug assertions or overflow checks",
        Lint::HomeRead => {
            "tests look for files that your real home has, and plain `cargo test` reads them"
        }
        Lint::Program => "tests run programs that a packager must provide",
        Lint::Order => "tests depend on their order",
        Lint::Timing => "a test fails when a thread or a process is late",
        Lint::Random => "a test depends on random bytes",
        Lint::DirectoryOrder => "a test depends on the order in which a directory is listed",
        Lint::BusyExecutable => "a test can get \"Text file busy\"",
    }
}

/// The remedy for a race among more than two tests. One of them may seem to share nothing.
pub(super) const REMEDY_FOR_SEVERAL: &str = "give each test its own state, or make all of these hold one lock; \
    a process that one of them starts holds every open file and port for a moment";

/// The remedy for `lint`. Under `exec` the tests may be in any language, so without `is_cargo` it
/// gives no Rust advice.
pub(super) fn remedy(lint: Lint, deletes: bool, is_cargo: bool) -> &'static str {
    match lint {
        Lint::SharedPath if !is_cargo => "give each test a temp directory of its own",
        Lint::SharedPort if !is_cargo => {
            "bind port 0 and ask which port you got; put a socket file in a temp directory"
        }
        Lint::Network if !is_cargo => {
            "serve it from a listener on 127.0.0.1, or skip the test by default"
        }
        Lint::HomeWrite if !is_cargo => IN_REAL_HOME,
        Lint::TreeWrite | Lint::TempDelete if !is_cargo => {
            "work in a temp directory that the test makes"
        }
        Lint::SharedPath => "give each test a `tempfile::tempdir()` of its own",
        Lint::SharedPort => {
            "bind port 0 and ask for `local_addr()`; put a socket file in a `tempfile::tempdir()`"
        }
        Lint::Network => "serve it from a listener on 127.0.0.1, or mark the test `#[ignore]`",
        Lint::HomeWrite if deletes => {
            "plain `cargo test` deletes the real one, in your own home; pass the directory in"
        }
        Lint::HomeWrite => "plain `cargo test` does this to your real home; pass the directory in",
        Lint::TreeWrite => "write to a `tempfile::tempdir()`",
        Lint::TempDelete => {
            "work in a `tempfile::tempdir()`; `cargo tidytest --undo` brings these back"
        }
        Lint::Race => "give each test its own state, or make both hold one lock",
        Lint::UnshippedFile => {
            "ship it unless it is private, or leave these tests out of the package too; see `include` and `exclude` in Cargo.toml"
        }
        Lint::GitCheckout => "make a repository in a `tempfile::tempdir()`",
        Lint::BuildLayout => {
            "in an integration test, ask Cargo with `env!(\"CARGO_BIN_EXE_<name>\")` or `env!(\"CARGO_TARGET_TMPDIR\")`; move a unit test to tests/"
        }
        Lint::Environment => {
            "pass the value to the code, or force it under `[env]` in a .cargo/config.toml that the package ships"
        }
        Lint::Packaged => {
            "`exclude` these tests in Cargo.toml; the package has a rewritten Cargo.toml, and no feature that another member turns on"
        }
        Lint::Features => {
            "put `#[cfg(feature = \"...\")]` on the tests, or give their target `required-features`"
        }
        Lint::Privilege => "skip the test when it gets `PermissionDenied`, or mark it `#[ignore]`",
        Lint::Terminal => {
            "skip the test unless `is_terminal()`, or pass the terminal's size and kind in"
        }
        Lint::Release => {
            "if the code is right in a release, put `#[cfg(debug_assertions)]` on the test, or mark a doctest `ignore`"
        }
        Lint::HomeRead => "pass the directory in, or use `testenv::main!()`",
        Lint::Program => "list them as what the tests need, and find each through `PATH`",
        Lint::Timing => {
            "wait for the event itself: join the thread, or poll with a long deadline; read a clock once, or pass the time in"
        }
        Lint::Random => "sort what comes out of a hash table, and give a generator a fixed seed",
        Lint::DirectoryOrder => "sort the entries before you use them",
        Lint::Order => "make each test set up what it needs, and put back what it changes",
        Lint::BusyExecutable => {
            "let a child process write the program, pass it to its interpreter, or make both hold one lock"
        }
    }
}

/// The remedy for the findings of one place, given the kinds of test that left them.
pub(super) fn remedy_for_findings(
    findings: &[Finding],
    kinds: &[TestKind],
    is_cargo: bool,
) -> &'static str {
    let are_added = findings.iter().all(|finding| finding.change == Change::Added);
    match findings[0].place {
        Place::Tree if !is_cargo && are_added => {
            "write to a temp directory, and remove it afterwards"
        }
        Place::Tree if !is_cargo => {
            "write to a temp directory, and copy there any file that must change"
        }
        Place::Temp if !is_cargo => "remove each temp file when its test ends",
        Place::Home if !is_cargo => IN_REAL_HOME,
        Place::Process if !is_cargo => "stop each process that a test starts, and wait for it",
        // Cargo sets that variable for no other kind of test.
        Place::Tree
            if are_added
                && !kinds.is_empty()
                && kinds.iter().all(|&kind| kind == TestKind::Integration) =>
        {
            "write to a `tempfile::tempdir()`, or under `env!(\"CARGO_TARGET_TMPDIR\")`"
        }
        Place::Home if kinds.contains(&TestKind::Doctest) => {
            "plain `cargo test` does this to your real home; pass the directory in, or mark the example `no_run`"
        }
        _ => Row::remedy(findings),
    }
}

/// A line for each of the first `origins` of which anything is known. `--verbose` adds their stacks.
pub(super) fn origin_lines(origins: &[Rc<Origin>], detail: Detail) -> Vec<String> {
    let mut lines = Vec::new();
    for origin in origins.iter().take(detail.origins) {
        lines.extend(Some(origin.to_string()).filter(|line| !line.is_empty()));
        if detail.is_verbose {
            lines.extend(origin.stack.iter().map(|frame| format!("  {frame}")));
        }
    }
    if let (Some(last), more @ 1..) =
        (lines.last_mut(), origins.len().saturating_sub(detail.origins))
    {
        *last += &format!("; and by {more} more");
    }
    lines
}

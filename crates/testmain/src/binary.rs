//! This test binary, as its supervisor sees it.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::env::Env;
use crate::innermost::Tests;
use crate::suite::Suite;
use crate::{libtest, sys};

/// Holds `<levels>@<executable>`: how many of that executable's supervisors already run. A plain
/// flag would leave other guarded binaries unguarded, and a pid would break tests that relaunch.
const CHILD_MARKER: &str = "TIDYTEST_CHILD";

#[derive(Clone)]
pub(crate) struct Binary {
    pub(crate) executable: PathBuf,
    /// Its command line, with the program's name.
    pub(crate) argv: Vec<OsString>,
    pub(crate) args: libtest::Args,
    /// What tells this supervisor from those of other executables and other levels.
    pub(crate) marker: String,
}

impl Binary {
    /// This binary, unless this process is the one that should run or list the tests.
    pub(crate) fn to_supervise() -> io::Result<Option<Self>> {
        static LEVELS_SEEN: AtomicUsize = AtomicUsize::new(0);
        let level = LEVELS_SEEN.fetch_add(1, Ordering::Relaxed) + 1;

        let executable = std::env::current_exe()?;
        let id = sys::executable_id(&executable)?;
        if level <= supervisors_of(&id) {
            return Ok(None);
        }
        let argv = sys::args()?;
        let args = libtest::Args::parse(argv.iter().skip(1));
        let marker = format!("{level}@{id}");
        Ok(if args.runs_no_test() { None } else { Some(Self { executable, argv, args, marker }) })
    }

    /// Marks `env` as lying inside this supervisor's layers.
    pub(crate) fn mark(&self, env: Env) -> Env {
        env.naming_what_was_set().set(CHILD_MARKER, &self.marker)
    }

    /// The tests, as a second process of this binary.
    pub(crate) fn in_child(self) -> Tests {
        Tests::new(move |env| {
            let mut command = Command::new(&self.executable);
            sys::set_argv(&mut command, &self.argv);
            command.run(self.mark(env))
        })
    }

    /// Whether the arguments choose none of the tests. The harness must be libtest, since another
    /// may ignore `--list` and run them with no layer.
    pub(crate) fn selects_no_test(&self) -> bool {
        if !self.args.is_filtered() || self.args.nextest_run().is_some() {
            return false;
        }
        match self.count_selected(self.args.has_any(&["--ignored"])) {
            Some(0) => true,
            None => false,
            all => {
                !self.args.has_any(&["--ignored", "--include-ignored"])
                    && self.count_selected(true) == all
            }
        }
    }

    /// How many tests the filters choose, among all or among the ignored ones.
    fn count_selected(&self, only_ignored: bool) -> Option<usize> {
        let mut list = Command::new(&self.executable);
        list.args(["--list", "--format=terse"]);
        if only_ignored {
            list.arg("--ignored");
        }
        let listed =
            list.stdin(Stdio::null()).output().ok().filter(|listed| listed.status.success())?;
        let text = String::from_utf8_lossy(&listed.stdout);
        Some(libtest::listed_tests(&text).filter(|name| self.args.selects(name)).count())
    }
}

/// Whether this process runs inside the layers of its own binary, and so will run no more of them.
pub fn is_supervised() -> bool {
    let id = std::env::current_exe().and_then(|executable| sys::executable_id(&executable));
    id.is_ok_and(|id| supervisors_of(&id) > 0)
}

/// How many supervisors of the executable with this id lie above this process.
fn supervisors_of(id: &str) -> usize {
    let marker = std::env::var(CHILD_MARKER).unwrap_or_default();
    match marker.split_once('@') {
        Some((levels, owner)) if owner == id => levels.parse().unwrap_or(0),
        _ => 0,
    }
}

//! Runs some tests of one binary under a schedule.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use tidytest_trace::{FilePolicy, Forced, Launch, Policy, Schedule, Tracer, Turns, Zone};

const TRACER: &str = "--as-tracer";

/// A name, and a check on the binary.
pub(crate) type Case = (&'static str, fn(&Binary));

#[derive(Clone)]
pub(crate) struct Binary {
    path: PathBuf,
    source: &'static str,
}

struct Anything;

impl FilePolicy for Anything {
    fn zone(&self, _: &Path) -> Zone {
        Zone::Free
    }
}

pub(crate) fn main(source: &'static str, cases: &[Case]) {
    if env::args().any(|arg| arg == TRACER) {
        return tidytest_trace::serve(Policy::new(Anything)).unwrap();
    }
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("subject.rs"), source).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--test", "--edition=2021", "-g", "subject.rs"]).current_dir(&dir);
    assert!(rustc.status().unwrap().success());
    let binary = Binary { path: dir.path().join("subject"), source };
    let trial = |&(name, check): &Case| {
        let binary = binary.clone();
        Trial::test(name, move || {
            check(&binary);
            Ok(())
        })
    };
    let conclusion = libtest_mimic::run(&Arguments::from_args(), cases.iter().map(trial).collect());
    drop(dir);
    conclusion.exit()
}

impl Binary {
    /// The schedule in which the tests take steps as `order` names them. Each line that ends in
    /// `// pause` is a point.
    pub(crate) fn schedule(&self, order: &str) -> Schedule {
        let mut tests = Vec::<Turns>::new();
        for (name, turn) in order.split(' ').zip(0..) {
            match tests.iter_mut().find(|known| known.test == name) {
                Some(known) => known.turns.push(turn),
                None => {
                    tests.push(Turns { test: name.into(), turns: vec![turn], delays: Vec::new() })
                }
            }
        }
        let lines: Vec<_> = self.source.lines().collect();
        let is_wanted = |file: &str, line: u32| {
            file.ends_with("subject.rs") && lines[line as usize - 1].ends_with("// pause")
        };
        let mut points =
            tidytest_trace::points(&self.path, &["subject".into()], is_wanted).unwrap();
        points.code.retain(|_, pause| *pause == tidytest_trace::Pause::Line);
        Schedule { tests, points, ..Schedule::default() }
    }

    /// What the tests wrote to stderr, and what the scheduler saw. `shell` runs first.
    pub(crate) fn run(&self, shell: &str, schedule: Schedule) -> (String, Forced) {
        let dir = tempfile::tempdir().unwrap();
        let (socket, mut server) =
            (dir.path().join("socket"), Command::new(env::current_exe().unwrap()));
        server.arg(TRACER);
        let mut tracer = Tracer::start(server, &socket).unwrap();
        // The tracer takes a program for a test binary by the hash in its name.
        let program = dir.path().join("subject-0123456789abcdef");
        fs::hard_link(&self.path, &program).unwrap();
        let mut tests = Command::new("sh");
        tests.arg("-ec").arg(format!("{shell}\nexec \"$0\" \"$@\"")).arg(program);
        tests.args(["--nocapture", "--test-threads=9", "--exact"]);
        tests.args(schedule.tests.iter().map(|turns| &turns.test));
        let mut launch = Launch::new(1);
        (launch.lists_tests, launch.schedule) = (true, Some(schedule));
        tidytest_trace::attach(&socket, &mut tests, launch).unwrap();
        let said = String::from_utf8(tests.output().unwrap().stderr).unwrap();
        (said, tracer.finish().unwrap().forced)
    }

    /// What the tests wrote to stderr under the schedule for `order`.
    pub(crate) fn said(&self, order: &str) -> String {
        self.run("", self.schedule(order)).0
    }
}

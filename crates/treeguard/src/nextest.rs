//! The tree guard under nextest, where tests are parallel processes in one directory.
//!
//! A snapshot per process would see a sibling's transient file. So the first test in takes the
//! snapshot, each registers while it runs, and the last one out compares. A package inside another
//! is part of both trees, so overlapping directories are compared together.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use testmain::scratch::{Registration, SharedScratch};
use testmain::{Env, libtest, process};

use crate::allow::Allowlist;
use crate::checks::{Check, TreeCheck};
use crate::encoding::{Name, decode, encode, encode_fields};
use crate::error::Error;
use crate::finding::{Change, Finding, Place};
use crate::report::Report;
use crate::snapshot::Snapshot;
use crate::text;
use crate::tool_output::ToolOutput;

const MOST_SUSPECTS: usize = 12;
/// How far a file's timestamp may lag behind the clock.
const CLOCK_LAG: Duration = Duration::from_millis(20);
const STATE: &str = "state";
const CHANGES: [Change; 3] = [Change::Added, Change::Modified, Change::Deleted];

/// The test that nextest started this process for.
pub(crate) struct Test {
    name: String,
    run_id: String,
    nextest_pid: u32,
    /// Whether nextest would run it again after a failure.
    may_be_retried: bool,
}

/// A running test's share in the check of a tree.
pub(crate) struct SharedCheck {
    test: Test,
    root: PathBuf,
    started: SystemTime,
    tree_id: u32,
    registration: Registration,
}

/// What the processes of one nextest run share.
#[derive(Default)]
struct State {
    trees: Vec<Tree>,
    next_id: u32,
    /// Kept so that a retry of the test that reported a leak does not pass.
    verdicts: Vec<Verdict>,
}
encode_fields!(State { trees, next_id, verdicts });

/// One snapshot. It leaves out the trees that were open before it.
struct Tree {
    id: u32,
    root: Name,
}
encode_fields!(Tree { id, root });

struct Verdict {
    test: String,
    /// Each is an index into `CHANGES`, and a path.
    findings: Vec<(usize, Name)>,
    notes: Vec<String>,
}
encode_fields!(Verdict { test, findings, notes });

/// A test that has ended. Times are nanoseconds since 1970.
struct Attempt {
    test: String,
    started: u128,
    ended: u128,
    passed: bool,
}
encode_fields!(Attempt { test, started, ended, passed });

impl Test {
    pub(crate) fn current(env: &Env) -> Option<Self> {
        if !env.is_whole_binary() {
            return None;
        }
        let args = libtest::Args::current().ok()?;
        let (run_id, name) = (args.nextest_run()?, args.exact_test()?);
        let binary =
            env.get("NEXTEST_BINARY_ID").or_else(|| Some(std::env::current_exe().ok()?.into()))?;
        let attempt = env.get("NEXTEST_ATTEMPT");
        Some(Self {
            name: format!("{} {name}", binary.display()),
            run_id,
            nextest_pid: process::test_runner_pid(),
            may_be_retried: attempt.is_none() || attempt != env.get("NEXTEST_TOTAL_ATTEMPTS"),
        })
    }

    pub(crate) fn join(
        self,
        root: &Path,
        env: &Env,
        allowlist: &Allowlist,
    ) -> Result<SharedCheck, Error> {
        let mut shared = LockedState::enter(&self)?;
        let tree_id =
            match shared.state.trees.iter().find(|tree| root.starts_with(tree.root.path())) {
                Some(tree) => tree.id,
                None => shared.open_tree(root, env)?,
            };
        let dir = shared.scratch.dir();
        if !allowlist.rules().is_empty() {
            dir.append(&format!("{tree_id}.allowlists"), &allowlist.to_bytes())?;
        }
        let registration = dir.register(&tree_id.to_string())?;
        Ok(SharedCheck {
            test: self,
            root: root.to_owned(),
            started: SystemTime::now(),
            tree_id,
            registration,
        })
    }
}

impl SharedCheck {
    pub(crate) fn leave(self, env: &Env, passed: bool) -> Result<Report, Error> {
        let Self { test, root, started, tree_id, registration } = self;
        let attempt = Attempt {
            test: test.name.clone(),
            started: nanos(started - CLOCK_LAG),
            ended: nanos(SystemTime::now()),
            passed,
        };
        let mut shared = LockedState::enter(&test)?;
        shared.scratch.dir().append(&format!("{tree_id}.attempts"), &encode(&attempt))?;
        drop(registration);

        let mut report = Report::default();
        let group = shared.group_around(&root);
        if shared.is_last_out(&group)? {
            report = shared.compare(&group, &root, env)?;
            // The retry of a failed test may clean up, so the snapshot stays for that.
            if passed || report.is_clean() || !test.may_be_retried {
                shared.state.trees.retain(|tree| !group.contains(&tree.id));
            }
        }
        let verdicts = &mut shared.state.verdicts;
        if let Some(index) = verdicts.iter().position(|verdict| verdict.test == test.name) {
            let verdict = verdicts.remove(index);
            if report.is_clean() {
                report.merge(verdict.report(&root));
            }
        }
        if passed && !report.is_clean() && test.may_be_retried {
            verdicts.push(Verdict::new(&test, &report));
        }
        shared.save_or_remove()?;
        Ok(report)
    }
}

impl Verdict {
    fn new(test: &Test, report: &Report) -> Self {
        let index = |finding: &Finding| {
            CHANGES.iter().position(|&change| change == finding.change).unwrap_or(0)
        };
        let findings = report
            .findings
            .iter()
            .map(|finding| (index(finding), (&finding.path).into()))
            .collect();
        Self { test: test.name.clone(), findings, notes: report.notes.clone() }
    }

    fn report(self, root: &Path) -> Report {
        let findings = self
            .findings
            .iter()
            .map(|(index, path)| Finding::new(Place::Tree, CHANGES[*index], root, path.path()));
        Report { notes: self.notes, ..findings.collect() }
    }
}

/// The shared state, held exclusively.
struct LockedState {
    scratch: SharedScratch,
    state: State,
    /// The bytes that it was read from.
    saved: Option<Vec<u8>>,
}

impl LockedState {
    fn enter(test: &Test) -> io::Result<Self> {
        let scratch = SharedScratch::enter(&format!("run-{}", test.run_id), test.nextest_pid)?;
        let saved = scratch.dir().read(STATE)?;
        Ok(Self {
            state: saved.as_deref().map(decode).transpose()?.unwrap_or_default(),
            scratch,
            saved,
        })
    }

    fn save_or_remove(self) -> io::Result<()> {
        let bytes = encode(&self.state);
        if self.state.trees.is_empty() && self.state.verdicts.is_empty() {
            // This goes first, since a newcomer must not find it without the rest.
            let _ = std::fs::remove_file(self.scratch.dir().path().join(STATE));
            self.scratch.remove();
        } else if self.saved.as_ref() != Some(&bytes) {
            self.scratch.dir().write(STATE, &bytes)?;
        }
        Ok(())
    }

    fn open_tree(&mut self, root: &Path, env: &Env) -> Result<u32, Error> {
        let others: Vec<_> =
            self.state.trees.iter().map(|tree| tree.root.path().to_owned()).collect();
        let (id, dir) = (self.state.next_id, self.scratch.dir());
        dir.write(
            &format!("{id}.snapshot"),
            &TreeCheck::start(root, env, &others)?.snapshot().to_bytes(),
        )?;
        self.state.next_id += 1;
        self.state.trees.push(Tree { id, root: root.into() });
        dir.write(STATE, &encode(&self.state))?;
        Ok(id)
    }

    /// The trees inside the outermost one that holds `root`.
    fn group_around(&self, root: &Path) -> Vec<u32> {
        let is_open = |dir: &&Path| self.state.trees.iter().any(|tree| tree.root.path() == *dir);
        let outermost = root.ancestors().filter(is_open).last().unwrap_or(root);
        self.state
            .trees
            .iter()
            .filter(|tree| tree.root.path().starts_with(outermost))
            .map(|tree| tree.id)
            .collect()
    }

    fn is_last_out(&self, group: &[u32]) -> io::Result<bool> {
        for id in group {
            if !self.scratch.dir().is_empty(&id.to_string())? {
                return Ok(false);
            }
        }
        Ok(!group.is_empty())
    }

    fn compare(&self, group: &[u32], own_root: &Path, env: &Env) -> Result<Report, Error> {
        let dir = self.scratch.dir();
        let (mut report, mut allowlist, mut attempts) =
            (Report::default(), Allowlist::new(), Vec::<Attempt>::new());
        for id in group {
            let snapshot =
                Snapshot::from_bytes(&dir.read(&format!("{id}.snapshot"))?.unwrap_or_default())?;
            report.merge(TreeCheck::from(snapshot).reporting_as(Place::Tree, own_root).finish());
        }
        if report.is_clean() {
            return Ok(report);
        }
        for id in group {
            let mut lists = dir.records(&format!("{id}.allowlists"))?;
            lists.dedup();
            lists.iter().try_for_each(|list| allowlist.add_bytes(list))?;
            for record in dir.records(&format!("{id}.attempts"))? {
                attempts.push(decode(&record)?);
            }
        }
        report.resolve_doubts_with_git();
        ToolOutput::new(attempts.iter().all(|attempt| attempt.passed))
            .with_env(env)
            .remove_from(&mut report);
        allowlist.remove_from(&mut report);
        if !report.is_clean() {
            report.notes.extend(notes_on_the_culprit(&report, &attempts));
        }
        Ok(report)
    }
}

fn notes_on_the_culprit(report: &Report, attempts: &[Attempt]) -> [String; 3] {
    // A deletion shows only in the time of its directory.
    let time = |finding: &Finding| {
        finding.changed_at.or_else(|| finding.absolute.parent()?.metadata().ok()?.modified().ok())
    };
    let times: Vec<_> = report.findings.iter().filter_map(time).map(nanos).collect();
    let ran_then = attempts.iter().filter(|attempt| {
        times.iter().any(|time| (attempt.started..=attempt.ended).contains(time))
    });
    let mut suspects: Vec<_> = ran_then.map(|attempt| attempt.test.as_str()).collect();
    suspects.sort_unstable();
    suspects.dedup();
    let listed = if suspects.is_empty() {
        "no guarded test".to_owned()
    } else {
        text::listed(suspects, MOST_SUSPECTS)
    };
    [
        "under nextest the last test to end checks for all, so the test that fails may not be the one that leaked".to_owned(),
        format!("running when the files changed: {listed}"),
        "a test binary with no guard can cause this too; `cargo tidytest nextest run` has no such gap".to_owned(),
    ]
}

fn nanos(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
}

//! The tree guard under nextest, where tests are parallel processes in one folder.
//!
//! A listing per process would see a sibling's transient file. So the first test in takes the
//! listing, each holds a shared lock while it runs, and the last one out compares. A package inside
//! another is part of both trees, so overlapping folders are compared together.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use testmain::Env;
use testmain::internal::{SharedScratch, args, runner_pid};

use crate::allow::{Allowance, sift};
use crate::checks::{CLOCK_LAG, TreeCheck, last_touched};
use crate::stored::{OsText, append_line, read_lines};
use crate::{Change, Finding, Place, Report};

const MOST_SUSPECTS: usize = 12;

/// The test that nextest started this process for.
pub(crate) struct Test {
    name: String,
    run: String,
    nextest: u32,
}

/// A test that has joined a watch.
pub(crate) struct Visit {
    test: Test,
    root: PathBuf,
    started: SystemTime,
    watch: u32,
    presence: File,
}

/// What the processes of one nextest run share.
#[derive(Default, Serialize, Deserialize)]
struct State {
    watches: Vec<Watch>,
    next_id: u32,
    /// Kept so that a retry of the test that reported a leak does not pass.
    verdicts: Vec<Verdict>,
}

/// One listing. It leaves out the folders of the watches that were open before it.
#[derive(Serialize, Deserialize)]
struct Watch {
    id: u32,
    root: OsText,
}

#[derive(Serialize, Deserialize)]
struct Verdict {
    test: String,
    findings: Vec<(Change, OsText)>,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum Event {
    Allowed(Vec<Allowance>),
    Ran { test: String, started: SystemTime, ended: SystemTime, passed: bool },
}

impl Test {
    pub(crate) fn current(env: &Env) -> Option<Self> {
        let run = env
            .get("NEXTEST_RUN_ID")?
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let args = args().ok()?;
        let name = args.iter().skip_while(|arg| *arg != "--exact").nth(1)?;
        // A binary that a test starts inherits nextest's variables.
        if env.get("NEXTEST_TEST_NAME").is_some_and(|expected| expected != *name) {
            return None;
        }
        let binary = env.get("NEXTEST_BINARY_ID").unwrap_or_else(|| args[0].clone());
        Some(Self {
            name: format!("{} {}", binary.display(), name.display()),
            run,
            nextest: runner_pid(),
        })
    }

    pub(crate) fn join(
        self,
        root: &Path,
        env: &Env,
        allowances: &[Allowance],
    ) -> io::Result<Visit> {
        let mut run = Run::enter(&self)?;
        let covering = run.state.watches.iter().find(|watch| root.starts_with(watch.root.path()));
        let watch = match covering {
            Some(watch) => watch.id,
            None => run.open_watch(root, env)?,
        };
        if !allowances.is_empty() {
            append_line(&run.file(watch, "log"), &Event::Allowed(allowances.to_vec()))?;
        }
        let presence = run.presence(watch)?;
        presence.lock_shared()?;
        Ok(Visit { test: self, root: root.to_owned(), started: SystemTime::now(), watch, presence })
    }
}

impl Visit {
    pub(crate) fn leave(self, env: &Env, passed: bool) -> io::Result<Report> {
        let ran = Event::Ran {
            test: self.test.name.clone(),
            started: self.started,
            ended: SystemTime::now(),
            passed,
        };
        let mut run = Run::enter(&self.test)?;
        append_line(&run.file(self.watch, "log"), &ran)?;
        self.presence.unlock()?;
        drop(self.presence);

        let mut report = Report::default();
        let group = run.group_around(&self.root);
        if run.is_last_out(&group)? {
            report = run.compare(&group, &self.root, env)?;
            if passed && !report.is_clean() {
                run.state.verdicts.push(Verdict::new(&self.test, &report));
            }
            // A failed test may be retried, and may then clean up: the listing stays for that.
            if passed || report.is_clean() {
                run.close_watches(&group)?;
            }
        }
        if report.is_clean()
            && let Some(verdict) =
                run.state.verdicts.iter().find(|verdict| verdict.test == self.test.name)
        {
            report.merge(verdict.report());
        }
        if run.state.watches.is_empty() && run.state.verdicts.is_empty() {
            run.scratch.remove();
        }
        Ok(report)
    }
}

impl Verdict {
    fn new(test: &Test, report: &Report) -> Self {
        let findings = report
            .findings
            .iter()
            .map(|finding| (finding.change, (&finding.path).into()))
            .collect();
        Self { test: test.name.clone(), findings, notes: report.notes.clone() }
    }

    fn report(&self) -> Report {
        let findings = self
            .findings
            .iter()
            .map(|(change, path)| Finding::new(Place::Tree, *change, path.path()));
        Report { notes: self.notes.clone(), ..Report::of(findings) }
    }
}

/// The shared state, held exclusively.
struct Run {
    scratch: SharedScratch,
    state: State,
}

impl Run {
    fn enter(test: &Test) -> io::Result<Self> {
        let scratch = SharedScratch::enter(&format!("run-{}", test.run), test.nextest)?;
        let state = read_lines(&scratch.path().join("state"))?.pop().unwrap_or_default();
        Ok(Self { scratch, state })
    }

    /// Renamed into place, since nextest kills a test that is too slow.
    fn save(&self) -> io::Result<()> {
        let draft = self.scratch.path().join("draft");
        fs_err::write(&draft, serde_json::to_vec(&self.state)?)?;
        let state = self.scratch.path().join("state");
        fs_err::rename(draft, state)
    }

    fn file(&self, watch: u32, kind: &str) -> PathBuf {
        self.scratch.path().join(format!("{watch}.{kind}"))
    }

    fn presence(&self, watch: u32) -> io::Result<File> {
        Ok(fs_err::File::options()
            .read(true)
            .write(true)
            .create(true)
            .open(self.file(watch, "lock"))?
            .into_file())
    }

    fn open_watch(&mut self, root: &Path, env: &Env) -> io::Result<u32> {
        let watched = self.state.watches.iter().map(|watch| watch.root.path().to_owned()).collect();
        let id = self.state.next_id;
        fs_err::write(
            self.file(id, "listing"),
            serde_json::to_vec(&TreeCheck::begin(root, env, watched))?,
        )?;
        self.state.next_id += 1;
        self.state.watches.push(Watch { id, root: root.into() });
        self.save()?;
        Ok(id)
    }

    fn close_watches(&mut self, group: &[u32]) -> io::Result<()> {
        self.state.watches.retain(|watch| !group.contains(&watch.id));
        if self.state.watches.is_empty() && self.state.verdicts.is_empty() {
            // All the rest is about to go, and a newcomer must not find this half of it.
            return fs_err::remove_file(self.scratch.path().join("state"));
        }
        self.save()?;
        group.iter().try_for_each(|&watch| fs_err::remove_file(self.file(watch, "listing")))
    }

    /// The watches inside the outermost one that holds `root`.
    fn group_around(&self, root: &Path) -> Vec<u32> {
        let is_watched =
            |folder: &&Path| self.state.watches.iter().any(|watch| watch.root.path() == *folder);
        let outermost = root.ancestors().filter(is_watched).last().unwrap_or(root);
        self.state
            .watches
            .iter()
            .filter(|watch| watch.root.path().starts_with(outermost))
            .map(|watch| watch.id)
            .collect()
    }

    fn is_last_out(&self, group: &[u32]) -> io::Result<bool> {
        for &watch in group {
            if self.presence(watch)?.try_lock().is_err() {
                return Ok(false);
            }
        }
        Ok(!group.is_empty())
    }

    /// The findings are relative to `own_root` where they lie inside it, and otherwise absolute.
    fn compare(&self, group: &[u32], own_root: &Path, env: &Env) -> io::Result<Report> {
        let mut events = Vec::new();
        for &watch in group {
            events.extend(read_lines::<Event>(&self.file(watch, "log"))?);
        }
        let all_passed =
            !events.iter().any(|event| matches!(event, Event::Ran { passed: false, .. }));
        let mut report = Report::default();
        for &watch in group {
            let check: TreeCheck =
                serde_json::from_slice(&fs_err::read(self.file(watch, "listing"))?)?;
            let mut part = check.finish(env, all_passed);
            for finding in &mut part.findings {
                let absolute = check.before().root().join(&finding.path);
                finding.path = absolute.strip_prefix(own_root).unwrap_or(&absolute).to_owned();
            }
            report.merge(part);
        }
        let mut lists: Vec<_> = events
            .iter()
            .filter_map(|event| if let Event::Allowed(list) = event { Some(list) } else { None })
            .collect();
        lists.dedup();
        lists.into_iter().for_each(|allowances| sift(&mut report, allowances, own_root));
        if !report.is_clean() {
            report.notes.extend(messenger_notes(&report, own_root, &events));
        }
        Ok(report)
    }
}

fn messenger_notes(report: &Report, root: &Path, events: &[Event]) -> Vec<String> {
    let mut times: Vec<_> = report
        .findings
        .iter()
        .filter_map(|finding| last_touched(&root.join(&finding.path)))
        .collect();
    times.sort();
    let ran_then = events.iter().filter_map(|event| match event {
        Event::Ran { test, started, ended, .. } => {
            let first_after = times.partition_point(|&time| time < *started - CLOCK_LAG);
            times.get(first_after).is_some_and(|time| time <= ended).then_some(test.as_str())
        }
        Event::Allowed(_) => None,
    });
    let mut suspects: Vec<_> = ran_then.collect();
    suspects.sort_unstable();
    suspects.dedup();
    let listed = match suspects.len() {
        0 => "no guarded test".to_owned(),
        1..=MOST_SUSPECTS => suspects.join(", "),
        count => {
            format!("{} and {} more", suspects[..MOST_SUSPECTS].join(", "), count - MOST_SUSPECTS)
        }
    };
    vec![
        "under nextest the last test to end checks for all, so this one may only be the messenger".to_owned(),
        format!("running when the files changed: {listed}"),
        "a test binary with no guard can cause this too; `cargo tidytest nextest run` has no such gap".to_owned(),
    ]
}

//! Halves each unit down to single tests, and tries those alone.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use treeguard::{Change, Finding, Place};

use super::evidence::{Evidence, Hits, Suspect};
use super::lab::{Lab, Stop, Trial};
use super::libtest;
use super::unit::{Job, Kind, Unit};

/// For this long, further culprits are sought for findings that already have one.
const PATIENCE: Duration = Duration::from_secs(10);
/// Up to this many tests are tried one by one.
const FEW: usize = 3;
/// The most that one command line is given, in bytes of names. Windows allows 32 KiB.
const LONGEST_LINE: usize = 24_000;
/// Past this many, the tests that ran at the right moment are no shortcut.
const MOST_SUSPECTS: usize = 16;
/// How often a change in the real tree must follow a test before it counts as that test's.
const REAL_TREE_REPEATS: usize = 3;
const SHORTEST_IDLE: Duration = Duration::from_millis(300);

pub(super) fn search(
    lab: &mut Lab<'_>,
    units: &[Unit<'_>],
    evidence: &mut Evidence,
) -> Result<(), Stop> {
    for (index, unit) in units.iter().enumerate() {
        let mut search = Search {
            lab,
            evidence,
            unit,
            index,
            all: Vec::new(),
            tried: HashSet::new(),
            has_control: false,
        };
        if !search.is_over() {
            search.run(units.len() == 1)?;
        }
    }
    Ok(())
}

struct Search<'s, 'l, 'r> {
    lab: &'s mut Lab<'l>,
    evidence: &'s mut Evidence,
    unit: &'s Unit<'r>,
    index: usize,
    all: Vec<String>,
    tried: HashSet<String>,
    has_control: bool,
}

impl<'r> Search<'_, '_, 'r> {
    fn run(&mut self, is_only_unit: bool) -> Result<(), Stop> {
        let unit = self.unit;
        self.show("listing");
        let tests = if let Kind::Nextest { launches, suspects } = &unit.kind {
            if suspects.len() <= MOST_SUSPECTS {
                suspects.iter().try_for_each(|test| self.try_alone(test))?;
            }
            launches.keys().filter(|test| !self.tried.contains(*test)).cloned().collect()
        } else {
            self.lab.run(unit.listing())?;
            self.all = libtest::listed(&self.lab.stdout()?);
            if self.all.is_empty() && matches!(unit.kind, Kind::Binary) {
                return self.try_whole();
            }
            self.all.iter().filter(|test| unit.selection.selects(test)).cloned().collect::<Vec<_>>()
        };
        self.narrow(&tests, is_only_unit && self.tried.is_empty())
    }

    /// `is_known` saves a rerun of a set that is sure to be guilty.
    fn narrow(&mut self, tests: &[String], is_known: bool) -> Result<(), Stop> {
        if self.is_over() {
            return Ok(());
        }
        if tests.len() <= FEW {
            return tests.iter().try_for_each(|test| self.try_alone(test));
        }
        if !is_known && tests.iter().map(|test| test.len() + 3).sum::<usize>() <= LONGEST_LINE {
            self.show(&format!("{} tests", tests.len()));
            let trial = self.lab.run(self.unit.several(tests, &self.all))?;
            // A failure tells nothing: a test may have crashed, or the harness takes one name only.
            if trial.passed && !self.is_promising(&trial) {
                return Ok(());
            }
        }
        let (left, right) = tests.split_at(tests.len() / 2);
        self.narrow(left, false)?;
        self.narrow(right, false)
    }

    fn try_alone(&mut self, test: &str) -> Result<(), Stop> {
        let unit = self.unit;
        let Some(args) = unit.args_for(test, &self.all).filter(|_| !self.is_over()) else {
            return Ok(());
        };
        self.tried.insert(test.to_owned());
        self.show(test);
        self.confirm(test, &args, || unit.alone(test, &args))
    }

    /// A binary with a harness of its own is one test.
    fn try_whole(&mut self) -> Result<(), Stop> {
        let unit = self.unit;
        let args: Vec<_> =
            unit.launch.args.iter().map(|arg| arg.as_os_str().display().to_string()).collect();
        self.has_control = true;
        self.confirm(&unit.name(), &args, || unit.whole())
    }

    fn confirm(
        &mut self,
        name: &str,
        args: &[String],
        job: impl Fn() -> Job<'r>,
    ) -> Result<(), Stop> {
        let started = Instant::now();
        let first = self.lab.run(job())?;
        // A test that fails only here skipped a clean-up that it would have done.
        if !first.passed && self.unit.passed {
            self.evidence.doubt(name);
            return Ok(());
        } else if !self.is_promising(&first) {
            return Ok(());
        }
        let mut suspect = Suspect {
            unit: self.index,
            name: name.to_owned(),
            args: args.to_vec(),
            passed: first.passed,
            ..Suspect::default()
        };
        let mut exact = self.evidence.exact(&first.findings);
        self.note_what_a_rerun_needs(&mut suspect, &first, job())?;
        let mut alike = Hits::new();
        if !self.evidence.similar(&first.findings).is_empty() {
            alike = self.evidence.alike(&first.findings, &self.lab.run(job())?.findings);
        }
        if !self.hits(&first.real_findings).is_empty() {
            let (real_exact, real_alike) =
                self.confirm_in_real_tree(&first.real_findings, &job, started)?;
            if !real_exact.is_empty() || !real_alike.is_empty() {
                self.evidence.note(
                    "a test has the tree's path compiled in, so its reruns wrote there too"
                        .to_owned(),
                );
            }
            exact.extend(real_exact);
            alike.extend(real_alike);
        }
        if !exact.is_empty() || !alike.is_empty() {
            self.run_control()?;
            self.evidence.accuse(suspect, &exact, &alike);
        }
        Ok(())
    }

    /// A pasted command runs on the tree as the tests left it, where some leaks do not show again.
    fn note_what_a_rerun_needs(
        &mut self,
        suspect: &mut Suspect,
        first: &Trial,
        job: Job<'r>,
    ) -> Result<(), Stop> {
        let is_leak = |found: &&Finding| {
            found.place == Place::Tree && !self.evidence.exact([*found]).is_empty()
        };
        let leaks: Vec<_> = first.findings.iter().filter(is_leak).collect();
        if leaks.is_empty() {
            return Ok(());
        }
        let again = self.lab.run_on_strays(job)?;
        if again.passed == first.passed
            && self.evidence.exact(leaks.clone()).is_subset(&self.evidence.exact(&again.findings))
        {
            return Ok(());
        }
        for leak in leaks {
            match leak.change {
                Change::Added => suspect.without.insert(self.lab.first_new_part(&leak.path).into()),
                _ => suspect.originals.insert(leak.path.clone()),
            };
        }
        Ok(())
    }

    /// The user, or their editor, may have written the file while the test happened to run.
    fn confirm_in_real_tree(
        &mut self,
        first: &[Finding],
        job: &impl Fn() -> Job<'r>,
        started: Instant,
    ) -> Result<(Hits, Hits), Stop> {
        let (mut exact, mut alike) = (self.evidence.exact(first), self.evidence.similar(first));
        for _ in 1..REAL_TREE_REPEATS {
            let again = self.lab.run(job())?.real_findings;
            exact = &exact & &self.evidence.exact(&again);
            alike = &alike & &self.evidence.alike(first, &again);
            if exact.is_empty() && alike.is_empty() {
                return Ok((exact, alike));
            }
        }
        let unprompted = self.lab.idle(started.elapsed().max(SHORTEST_IDLE))?;
        let foreign = self.evidence.exact(&unprompted);
        self.evidence.explain(&foreign, "also changes while no test runs");
        Ok((&exact - &foreign, &alike - &self.evidence.similar(&unprompted)))
    }

    /// Set-up code that leaks would otherwise make every test of its binary guilty.
    fn run_control(&mut self) -> Result<(), Stop> {
        let unit = self.unit;
        if std::mem::replace(&mut self.has_control, true) {
            return Ok(());
        }
        let mut run = || {
            let Some(job) = unit.no_test() else { return Ok::<_, Stop>(Vec::new()) };
            self.lab.run(job).map(|trial| [trial.findings, trial.real_findings].concat())
        };
        let first = run()?;
        if !first.is_empty() {
            let second = run()?;
            let twice = &self.evidence.exact(&first) & &self.evidence.exact(&second);
            let hits = &twice | &self.evidence.alike(&first, &second);
            self.evidence.explain(
                &hits,
                &format!("is left by the binary `{}` even when it runs no test", unit.name()),
            );
        }
        Ok(())
    }

    fn hits(&self, seen: &[Finding]) -> Hits {
        &self.evidence.exact(seen) | &self.evidence.similar(seen)
    }

    fn is_promising(&self, trial: &Trial) -> bool {
        let hits = &self.hits(&trial.findings) | &self.hits(&trial.real_findings);
        hits.into_iter().any(|index| self.evidence.is_open(index) || self.lab.elapsed() < PATIENCE)
    }

    fn is_over(&mut self) -> bool {
        let is_over = self.lab.elapsed() >= PATIENCE && self.evidence.open_count() == 0;
        if is_over {
            self.evidence.note(
                "the reruns stopped once each finding had a culprit; there may be more".to_owned(),
            );
        }
        is_over
    }

    fn show(&self, what: &str) {
        self.lab.show(&format!(
            "{} unnamed; {}: {what}",
            self.evidence.open_count(),
            self.unit.name()
        ));
    }
}

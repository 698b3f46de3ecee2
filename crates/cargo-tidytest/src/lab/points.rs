//! The places in a test binary at which a schedule can pause its tests.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tidytest_trace::{Pause, Points, Schedule, ShortPauses, Turns};

use super::copy::Location;
use super::outcome::Purpose;
use super::scenario::{Scenario, TestId, Traced};
use crate::cargo::binaries;
use crate::locate::Locator;

/// The points of one binary.
pub(super) struct Lines {
    pub(super) points: Points,
    /// How many lines of the workspace are not test code.
    pub(super) in_library: usize,
}

/// The points of each program, with the library's lines or without. Reading them is slow.
#[derive(Default)]
pub(super) struct LineCache(Mutex<HashMap<Key, Arc<Lines>>>);

/// A program, its version, and whether the library's lines count.
type Key = (PathBuf, Option<(u64, SystemTime)>, bool);

impl LineCache {
    /// The points of `program`, which was built in `copy` or else in the checkout.
    pub(super) fn get(
        &self,
        program: &Path,
        copy: Option<&Location>,
        with_library: bool,
        mut locator: Locator<'_>,
    ) -> Result<Arc<Lines>> {
        let (mut known, key) = (
            self.0.lock().unwrap(),
            (program.to_owned(), binaries::version(program), with_library),
        );
        if let Some(lines) = known.get(&key) {
            return Ok(lines.clone());
        }
        let crates = Vec::from_iter(BTreeSet::from_iter(locator.crate_names()));
        let mut find = |is_remapped| {
            let (mut in_library, mut files) = (0, HashMap::new());
            let points = tidytest_trace::points(program, &crates, |file, line| {
                if !files.contains_key(file) {
                    files.insert(
                        file.to_owned(),
                        copy.map_or(file.to_owned(), |copy| copy.file_in_checkout(file)),
                    );
                }
                let is_test_code = locator.is_test_code(&files[file], line, is_remapped);
                in_library += usize::from(is_test_code == Some(false));
                is_test_code.is_some_and(|is_test_code| is_test_code || with_library)
            });
            let points = points.with_context(|| format!("cannot read {}", program.display()))?;
            anyhow::Ok(Lines { points, in_library })
        };
        let mut lines = find(false)?;
        if lines.is_empty() {
            lines = find(true)?;
        }
        Ok(known.entry(key).or_insert(lines.into()).clone())
    }
}

impl Lines {
    /// Whether the binary tells of no line in the workspace.
    pub(super) fn is_empty(&self) -> bool {
        self.in_library == 0 && self.points.code.values().all(|pause| *pause != Pause::Line)
    }

    /// What the tracer needs to force the plan of `scenario`, if it has one.
    pub(super) fn schedule(
        &self,
        scenario: &Scenario,
        purpose: Purpose,
        is_in_copy: bool,
    ) -> Option<Schedule> {
        let plan = scenario.plan()?;
        let (mut delays, mut only, mut short_pauses) = (&[][..], None, None);
        for traced in scenario.traced() {
            match traced {
                Traced::Delays(all) => delays = all,
                Traced::OnlyPoints { addresses, is_in_copy: there } if *there == is_in_copy => {
                    only = Some(addresses)
                }
                Traced::ShortPauses { spared, at_spawn, elsewhere } => {
                    let spared = scenario.tests.iter().position(|test| test.label() == &**spared);
                    short_pauses = spared.map(|spared| ShortPauses {
                        spared,
                        at_spawn: *at_spawn,
                        elsewhere: *elsewhere,
                    });
                }
                _ => {}
            }
        }
        let turns = |test: &TestId| Turns {
            test: test.label().to_owned(),
            turns: Vec::new(),
            delays: delays.to_vec(),
        };
        let mut tests: Vec<_> = scenario.tests.iter().map(turns).collect();
        for (&test, turn) in plan.steps.iter().zip(0..) {
            tests[test].turns.push(turn);
        }
        let is_detailed = matches!(purpose, Purpose::Survey | Purpose::Explain);
        let points = match only {
            _ if is_detailed => Points {
                code: self.points.code.clone(),
                statics: self.points.statics.clone(),
                ..Points::default()
            },
            // No test is interrupted, and each pause costs as much as a small test.
            _ if plan.is_serial => Points::default(),
            Some(addresses) => {
                let code =
                    addresses.iter().filter_map(|address| self.points.code.get_key_value(address));
                Points {
                    code: code.map(|(address, pause)| (*address, *pause)).collect(),
                    ..Points::default()
                }
            }
            None => Points { code: self.points.code.clone(), ..Points::default() },
        };
        Some(Schedule {
            tests,
            points,
            is_serial: plan.is_serial,
            has_sites: purpose == Purpose::Explain,
            pauses_workers: scenario.has(Traced::WorkerPauses) && (is_detailed || !plan.is_serial),
            short_pauses,
        })
    }
}

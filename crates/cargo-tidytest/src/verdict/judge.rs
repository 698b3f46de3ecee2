//! The steps from raw findings to the verdict, in order.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Result;
use testmain::Env;
use treeguard::{Change, Finding, Origin, Place, Report, TestKind, ToolOutput};

use super::{allowed, outside, unexplained};
use crate::attribution::Attribution;
use crate::baseline::{Baseline, Baselined, Coverage};
use crate::cargo::Cargo;
use crate::cli::Options;
use crate::lints::{self, Warning};
use crate::project::Project;
use crate::runner::{LaunchRecord, Untraced};
use crate::tracing::{Areas, Recording};
use crate::{repro, undo};

/// All that is known about a run that has ended, but for what the checks found.
pub(crate) struct Evidence<'r> {
    pub(crate) options: &'r Options,
    pub(crate) subject: &'r Project,
    pub(crate) areas: &'r Areas,
    pub(crate) ipc_dir: &'r Path,
    pub(crate) launches: &'r [LaunchRecord],
    pub(crate) tests_passed: bool,
}

#[derive(Default)]
pub(crate) struct Verdict {
    pub(crate) tests_passed: bool,
    /// Whether every test ran traced.
    pub(crate) is_traced: bool,
    pub(crate) report: Report,
    pub(crate) warnings: Vec<Warning>,
    /// What the baseline accepts.
    pub(crate) baselined: Baselined,
    /// Why the run does not count as checked.
    pub(crate) errors: Vec<String>,
}

impl Evidence<'_> {
    pub(crate) fn judge(
        &self,
        mut report: Report,
        recording: Option<Recording>,
        baseline: Option<Baseline>,
    ) -> Result<Verdict> {
        let Self { options, subject, .. } = *self;
        let mut attribution = Attribution::new(subject, self.launches, recording);
        self.add_runners_findings(&mut report, &attribution);
        let left: Vec<_> = report.findings.iter().map(|finding| finding.absolute.clone()).collect();

        unexplained::confirm_ctime_changes(&mut report, &attribution);
        self.remove_unfinished_work(&mut report);
        let mut accepted =
            allowed::remove_allowed(&mut report, &subject.settings.allowlist, &attribution)?;
        attribution.name(&mut report.findings)?;
        let tool_output = self.tool_output();
        accepted.extend(tool_output.remove_from(&mut report));
        unexplained::remove_users_changes(&mut report, &attribution, self.ipc_dir);
        let wanted = accepted
            .iter()
            .filter(|finding| finding.change != Change::Deleted && finding.pid.is_none());
        undo::forget(
            &subject.state_dir(),
            &wanted.map(|finding| finding.absolute.clone()).collect::<Vec<_>>(),
        )?;

        let scope =
            lints::Scope { subject, areas: self.areas, tool_output: &tool_output, left: &left };
        let mut warnings = lints::find(&scope, &mut attribution, &mut accepted)?;
        let is_traced = attribution.trace().is_some() && attribution.untraced().next().is_none();
        let coverage = Coverage {
            tests_passed: self.tests_passed,
            is_whole: subject.cargo().is_some_and(Cargo::runs_everything),
            is_unfiltered: subject.cargo().is_some_and(|cargo| !cargo.args.filters_tests()),
            levels: &subject.settings.levels,
        };
        if self.tests_passed && coverage.is_whole && is_traced {
            self.note_unused_rules(&mut report, accepted);
        }
        let baselined = match baseline {
            Some(baseline) => {
                baseline.apply(&mut report, &mut warnings, &mut attribution, coverage)?
            }
            None => Baselined::default(),
        };

        self.add_reruns(&mut report, &mut attribution)?;
        self.note_untraced(&mut report, &attribution);
        let mut verdict = Verdict {
            tests_passed: self.tests_passed,
            is_traced,
            report,
            warnings,
            baselined,
            errors: Vec::new(),
        };
        if options.no_blame {
            verdict.remove_names();
        }
        Ok(verdict)
    }

    /// Adds the processes that the runners killed, and what only the trace shows.
    fn add_runners_findings(&self, report: &mut Report, attribution: &Attribution<'_>) {
        report.findings.retain(|finding| {
            finding.place != Place::Tree || !self.subject.tree.skips(&finding.absolute)
        });
        report.merge(
            self.launches
                .iter()
                .flat_map(|launch| &launch.killed)
                .map(|(command, pid)| Finding::process(command, *pid))
                .collect(),
        );
        report.warnings.extend(self.launches.iter().flat_map(|launch| launch.warnings.clone()));
        report.warnings.dedup();
        if let Some(recording) = &attribution.recording {
            report.merge(outside::findings(&recording.trace, self.areas));
            report.warnings.extend(
                recording
                    .undo_error
                    .iter()
                    .map(|error| format!("`--undo` will not know of this run: {error}")),
            );
        }
    }

    /// Drops what tests had no chance to clean up, where it does no harm.
    fn remove_unfinished_work(&self, report: &mut Report) {
        if testmain::process::interrupted().is_some() {
            report.findings.retain(|finding| matches!(finding.place, Place::Tree | Place::Outside));
        }
    }

    fn tool_output(&self) -> ToolOutput {
        let mut seen: Vec<_> =
            self.launches.iter().map(|launch| (&launch.dir, &launch.snapshot_variables)).collect();
        seen.dedup();
        seen.into_iter().fold(ToolOutput::new(self.tests_passed), |output, (dir, variables)| {
            output.with_env(
                &variables
                    .iter()
                    .fold(Env::new().in_dir(&**dir), |env, (name, value)| env.set(name, value)),
            )
        })
    }

    fn note_unused_rules(&self, report: &mut Report, mut used: Vec<Finding>) {
        used.extend(
            self.launches
                .iter()
                .flat_map(|launch| &launch.survivors)
                .map(|(command, pid)| Finding::process(command, *pid)),
        );
        let unused =
            allowed::unused(&self.subject.settings.allowlist, &used).map(|rule| rule.text());
        // One on the command line is for this run alone.
        let stale: Vec<_> = unused
            .filter(|text| !self.options.allow.iter().any(|glob| glob == text))
            .map(|text| format!("`{text}`"))
            .collect();
        if !stale.is_empty() {
            report.notes.push(format!(
                "stale `allow`, which matched nothing in this whole run: {}",
                stale.join(", ")
            ));
        }
    }

    fn add_reruns(&self, report: &mut Report, attribution: &mut Attribution<'_>) -> Result<()> {
        let mut commands = HashMap::new();
        let mut doctests = HashMap::new();
        for origin in report.findings.iter_mut().flat_map(|finding| &mut finding.origins) {
            if origin.kind == TestKind::Doctest && !doctests.contains_key(&origin.binary) {
                doctests.insert(
                    origin.binary.clone(),
                    attribution.tests_run_in(origin.binary.as_deref())?,
                );
            }
            let siblings = doctests.get(&origin.binary).map_or(&[][..], Vec::as_slice);
            let command = || repro::command(self.options, &self.subject.driver, origin, siblings);
            origin.rerun = commands
                .entry((origin.binary.clone(), origin.test.clone()))
                .or_insert_with(command)
                .clone();
        }
        Ok(())
    }

    /// Says why binaries ran untraced, unless the user asked for that.
    fn note_untraced(&self, report: &mut Report, attribution: &Attribution<'_>) {
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for launch in attribution.untraced() {
            if let Some(Untraced::Because(reason)) = &launch.untraced {
                by_reason
                    .entry(reason)
                    .or_default()
                    .push(launch.binary.as_deref().unwrap_or("the command"));
            }
        }
        for (reason, mut binaries) in by_reason {
            binaries.sort_unstable();
            binaries.dedup();
            let others = if binaries.len() > 1 {
                format!(" and {} more", binaries.len() - 1)
            } else {
                String::new()
            };
            report.notes.push(format!("{}{others} ran untraced: {reason}", binaries[0]));
        }
        for launch in self.launches.iter().filter(|launch| !launch.denied.is_empty()) {
            let id = launch.binary.as_deref().unwrap_or_default();
            report.notes.push(format!(
                "tracing denied {} {}; to allow it, set `untraced = [{id:?}]`",
                launch.name(),
                launch.denied.join(", ")
            ));
        }
        let is_unnamed =
            |finding: &Finding| finding.origins.iter().all(|origin| origin.test.is_none());
        if attribution.untraced().next().is_some()
            && self.subject.cargo().is_some()
            && !self.options.no_blame
            && report.findings.iter().any(is_unnamed)
        {
            let untraced = if self.options.no_trace { " --no-trace" } else { "" };
            report.notes.push(format!("untraced, a test is named only if it ran alone, as under `cargo tidytest{untraced} nextest run -j1`"));
        }
    }
}

impl Verdict {
    /// Whether a passing run must fail.
    pub(crate) fn is_red(&self) -> bool {
        !self.report.is_clean() || self.warnings.iter().any(|warning| warning.is_denied)
    }

    fn remove_names(&mut self) {
        let findings = self
            .report
            .findings
            .iter_mut()
            .chain(&mut self.baselined.findings)
            .map(|finding| &mut finding.origins);
        let warnings = self
            .warnings
            .iter_mut()
            .chain(&mut self.baselined.warnings)
            .map(|warning| &mut warning.origins);
        findings.chain(warnings).for_each(Vec::<Origin>::clear);
    }
}

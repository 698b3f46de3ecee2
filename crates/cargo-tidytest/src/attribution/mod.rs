//! Who caused a finding: by the trace where there is one, and otherwise by time.

mod locations;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use tidytest_trace::{Action, Effect, Site, TestList, Touch, Trace};
use treeguard::{Change, Finding, Origin, TestKind};

use self::locations::Locator;
use crate::cargo::binaries::Binaries;
use crate::cargo::{Args, Workspace};
use crate::project::Project;
use crate::runner::LaunchRecord;
use crate::tracing::Recording;

pub(crate) struct Attribution<'r> {
    subject: &'r Project,
    pub(crate) launches: &'r [LaunchRecord],
    by_id: HashMap<u64, &'r LaunchRecord>,
    pub(crate) recording: Option<Recording>,
    locator: Locator<'r>,
    /// Under `exec` they are looked up only when a name is needed.
    binaries: Option<Binaries>,
    origins: HashMap<Site, Origin>,
}

impl<'r> Attribution<'r> {
    pub(crate) fn new(
        subject: &'r Project,
        launches: &'r [LaunchRecord],
        recording: Option<Recording>,
    ) -> Self {
        Self {
            subject,
            launches,
            by_id: launches.iter().map(|launch| (launch.id, launch)).collect(),
            recording,
            locator: Locator::new(subject),
            binaries: subject.cargo().map(|cargo| cargo.workspace.binaries.clone()),
            origins: HashMap::new(),
        }
    }

    pub(crate) fn trace(&self) -> Option<&Trace> {
        self.recording.as_ref().map(|recording| &recording.trace)
    }

    pub(crate) fn launch(&self, id: u64) -> Option<&'r LaunchRecord> {
        self.by_id.get(&id).copied()
    }

    /// The launches that ran tests untraced.
    pub(crate) fn untraced(&self) -> impl Iterator<Item = &'r LaunchRecord> + use<'r> {
        self.launches.iter().filter(|launch| launch.runs_tests && launch.untraced.is_some())
    }

    /// The traced calls that account for `finding`.
    pub(crate) fn sites(&self, finding: &Finding) -> Vec<Site> {
        let Some(trace) = self.trace() else { return Vec::new() };
        let mut sites = match (finding.pid, finding.change) {
            (Some(pid), _) => trace.processes.get(&pid).copied().into_iter().collect(),
            (None, Change::Blocked) => {
                trace.refused.get(finding.absolute.as_os_str()).cloned().unwrap_or_default()
            }
            (None, _) => trace.sites_that_changed(&finding.absolute),
        };
        if finding.contents.is_some() {
            let touches =
                trace.paths_inside(&finding.absolute).flat_map(|(_, history)| &history.touches);
            let is_held =
                |touch: &&Touch| touch.effect == Effect::Current && touch.action.leaves_entry();
            sites.extend(touches.filter(is_held).map(|touch| touch.site));
        }
        sites
    }

    /// The launches that may have caused `finding`.
    pub(crate) fn suspects(&self, finding: &Finding) -> Vec<&'r LaunchRecord> {
        if let Some(pid) = finding.pid {
            return self
                .launches
                .iter()
                .filter(|launch| launch.killed.iter().any(|(_, killed)| *killed == pid))
                .collect();
        }
        let sites = self.sites(finding);
        let traced = sites
            .iter()
            .map(|site| site.launch)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(|id| self.launch(id));
        let was_running = |launch: &&LaunchRecord| match finding.changed_at {
            Some(time) => (launch.started..=launch.ended).contains(&time),
            None => sites.is_empty(),
        };
        traced.chain(self.untraced().filter(was_running)).collect()
    }

    /// Fills in the origins of `findings`: one for each test or, where that is unknown, each line.
    pub(crate) fn name(&mut self, findings: &mut [Finding]) -> Result<()> {
        let sites: Vec<_> = findings.iter().map(|finding| self.sites(finding)).collect();
        self.look_up(sites.iter().flatten().copied())?;
        for (finding, sites) in findings.iter_mut().zip(sites) {
            finding.origins = self.origins_of(&sites);
            let untraced: Vec<_> = self
                .suspects(finding)
                .into_iter()
                .filter(|launch| launch.untraced.is_some())
                .collect();
            finding.origins.extend(self.origin_by_time(&untraced));
        }
        Ok(())
    }

    /// Reads names and lines for `sites`, all in one request.
    pub(crate) fn look_up(&mut self, sites: impl Iterator<Item = Site>) -> Result<()> {
        let sites: Vec<_> = sites
            .filter(|site| !self.origins.contains_key(site))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let Some(recording) = self.recording.as_mut().filter(|_| !sites.is_empty()) else {
            return Ok(());
        };
        for (site, traced) in sites.iter().zip(recording.tracer.origins(&sites)?) {
            let origin = self.describe(traced);
            self.origins.insert(*site, origin);
        }
        Ok(())
    }

    /// The origin of a site that was [looked up](Self::look_up).
    pub(crate) fn origin(&self, site: Site) -> &Origin {
        &self.origins[&site]
    }

    /// The same for several, with one for each test: its first that has a line.
    pub(crate) fn origins_of(&self, sites: &[Site]) -> Vec<Origin> {
        let mut origins: Vec<_> = sites.iter().map(|site| self.origin(*site)).collect();
        let key = |origin: &'_ Origin| {
            (
                origin.test.clone(),
                origin.binary.clone(),
                origin.location.clone().filter(|_| origin.test.is_none()),
            )
        };
        origins.sort_by_cached_key(|origin| (key(origin), origin.location.is_none()));
        origins.dedup_by_key(|origin| key(origin));
        origins.into_iter().cloned().collect()
    }

    /// Who tried to make, or opened to write, a file that was already there and did not change.
    ///
    /// It may be a stray of an earlier run, which that test would leave again.
    pub(crate) fn idle_writers(&mut self) -> Result<Vec<Origin>> {
        let histories = self
            .trace()
            .into_iter()
            .flat_map(|trace| trace.paths.values())
            .filter(|history| history.existed);
        let is_idle = |touch: &&Touch| {
            matches!(
                (touch.action, touch.effect),
                (Action::Append | Action::OpenForWriting, Effect::None)
                    | (Action::Create, Effect::Failed)
            )
        };
        let sites: Vec<_> = histories
            .flat_map(|history| &history.touches)
            .filter(is_idle)
            .map(|touch| touch.site)
            .collect();
        self.look_up(sites.iter().copied())?;
        Ok(self.origins_of(&sites))
    }

    /// The tests that the traced launches of `binary` were asked to run.
    pub(crate) fn tests_run_in(&mut self, binary: Option<&str>) -> Result<Vec<String>> {
        let own = self
            .launches
            .iter()
            .filter(|launch| launch.binary.is_none() || launch.binary.as_deref() == binary);
        let own: Vec<_> = own
            .filter(|launch| {
                launch.untraced.is_none() && (launch.runs_tests || launch.test.is_none())
            })
            .collect();
        if self.subject.cargo().is_some_and(|cargo| cargo.nextest.is_some()) {
            return Ok(own.iter().filter_map(|launch| launch.test.clone()).collect());
        }
        let Some(recording) = &mut self.recording else { return Ok(Vec::new()) };
        let mut tests = Vec::new();
        for TestList { program, package, run, .. } in
            recording.tracer.test_lists(&own.iter().map(|launch| launch.id).collect::<Vec<_>>())?
        {
            if self
                .binaries()
                .find(program.as_ref(), package.as_deref())
                .map(|found| found.id())
                .as_deref()
                == binary
            {
                tests.extend(run);
            }
        }
        Ok(tests)
    }

    fn describe(&mut self, traced: tidytest_trace::Origin) -> Origin {
        let program = traced.program.as_deref().map(Path::new);
        let by_launch = self.by_id.get(&traced.launch).and_then(|launch| launch.binary.clone());
        let mut origin = self.in_binary(by_launch);
        if let Some(program) = program.filter(|_| origin.binary.is_none()) {
            let id =
                self.binaries().find(program, traced.package.as_deref()).map(|binary| binary.id());
            origin = self.in_binary(id);
        }
        // A doctest has no line tables of its own, so its first line stands for it.
        let doctest = traced.test.as_deref().and_then(locations::of_doctest);
        if doctest.is_some() {
            origin.kind = TestKind::Doctest;
        }
        origin.location = self.locator.innermost(&traced.stack).or(doctest.clone());
        origin.called_from =
            doctest.or_else(|| self.locator.outermost(&traced.stack, traced.test.as_deref()));
        origin.called_from.take_if(|outer| Some(&*outer) == origin.location.as_ref());
        if origin.location.is_none() {
            origin.thread_start = self.locator.innermost(&traced.thread_start);
        }
        origin.stack = traced.stack.iter().map(|frame| self.locator.describe(frame)).collect();
        (origin.test, origin.command) = (traced.test, traced.command);
        origin
    }

    /// The binary that all `launches` share, and the test if they share that too.
    fn origin_by_time(&mut self, launches: &[&LaunchRecord]) -> Option<Origin> {
        let first = launches.first()?;
        let mut origin = self.in_binary(Some(first.binary.clone()?));
        origin.test =
            first.test.clone().filter(|_| launches.iter().all(|launch| launch.test == first.test));
        launches.iter().all(|launch| launch.binary == first.binary).then_some(origin)
    }

    fn in_binary(&mut self, id: Option<String>) -> Origin {
        let mut origin = Origin::default();
        origin.kind = id
            .as_ref()
            .and_then(|id| Some(self.binaries().with_id(id)?.test_kind()))
            .unwrap_or_default();
        origin.binary = id;
        origin
    }

    fn binaries(&mut self) -> &Binaries {
        let by_cargo = || {
            Workspace::find(&Args::parse(Vec::new()))
                .map(|project| project.binaries)
                .unwrap_or_default()
        };
        self.binaries.get_or_insert_with(by_cargo)
    }
}

//! Finds, in the trace of one passing run, the tests that will be flaky or will fail in a sandbox.

mod candidate;
mod paths;
mod sockets;

use std::collections::BTreeSet;

use anyhow::Result;
use treeguard::{Finding, Origin};

use self::candidate::Candidate;
pub(crate) use self::candidate::Scope;
use crate::attribution::Attribution;
use crate::levels::Lint;

/// One firing of a lint.
#[derive(Clone)]
pub(crate) struct Warning {
    pub(crate) lint: Lint,
    /// The path or the address.
    pub(crate) subject: String,
    pub(crate) origins: Vec<Origin>,
    pub(crate) is_denied: bool,
    /// Whether plain `cargo test` would delete the subject from the user's real home.
    pub(crate) deletes: bool,
    /// The tests among its origins that failed or, under `cargo test`, the binaries.
    pub(crate) failed: Vec<String>,
}

/// The paths that an `allow` entry kept from firing are added to `allowed`.
pub(crate) fn find(
    scope: &Scope<'_>,
    attribution: &mut Attribution<'_>,
    allowed: &mut Vec<Finding>,
) -> Result<Vec<Warning>> {
    let Some(trace) = attribution.trace() else { return Ok(Vec::new()) };
    let levels = &scope.subject.settings.levels;
    let mut candidates = paths::candidates(scope, trace, allowed);
    candidates.extend(sockets::candidates(scope, trace));
    candidates.retain(|candidate| !levels.is_allowed(candidate.lint));
    attribution.look_up(
        candidates
            .iter()
            .flat_map(|candidate| candidate.sites.iter().chain(&candidate.lookups))
            .copied(),
    )?;

    let mut warnings = Vec::new();
    for Candidate { lint, subject, mut sites, mut lookups, deletes } in candidates {
        lookups.retain(|&site| {
            attribution.origin(site).stack.iter().any(|frame| frame.contains("remove_dir_all"))
        });
        sites.extend(&lookups);
        let origins = attribution.origins_of(&sites);
        let is_shared = matches!(lint, Lint::SharedPath | Lint::SharedPort);
        // Sites tell launches apart, and a retry under nextest is another launch of the same test.
        let tests = origins.iter().filter(|origin| origin.test.is_some()).count();
        if origins.is_empty() || is_shared && tests < 2 {
            continue;
        }
        let launches: BTreeSet<_> = sites.iter().map(|site| site.launch).collect();
        let failed = launches
            .into_iter()
            .filter_map(|id| attribution.launch(id))
            .filter(|launch| is_shared && !launch.passed);
        let failed =
            failed.map(|launch| launch.name()).collect::<BTreeSet<_>>().into_iter().collect();
        warnings.push(Warning {
            lint,
            subject,
            origins,
            is_denied: levels.is_denied(lint),
            deletes: deletes || !lookups.is_empty(),
            failed,
        });
    }
    warnings.sort_by(|a, b| (a.lint, &a.subject).cmp(&(b.lint, &b.subject)));
    Ok(warnings)
}

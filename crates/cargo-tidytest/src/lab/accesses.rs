//! Reads from an experiment's trace what its tests reached for, in the checkout's terms.

use std::path::{Path, PathBuf};

use tidytest_trace::{Action, Effect, Site};

use super::copy::Location;
use super::outcome::{Access, Refused, Target};
use super::process::Ended;
use super::scenario::{Scenario, TestId, Traced};
use crate::cargo::binaries::is_doctest;
use crate::paths::{Area, resolved};
use crate::{cargo, sys};

/// The names that Cargo and rustup look for in any build.
const CARGOS_OWN: [&str; 9] = [
    "Cargo.toml",
    "Cargo.lock",
    ".cargo",
    "rust-toolchain",
    "rust-toolchain.toml",
    "README.md",
    "README.txt",
    "README",
    ".gitignore",
];
/// The site of an access that the trace does not have.
const NO_SITE: Site = Site(u32::MAX);

/// The accesses in the experiment on `scenario`, which ran in `copy` or else in place.
pub(super) fn of(ended: &Ended, scenario: &Scenario, copy: Option<&Location>) -> Vec<Access> {
    let (trace, whole) = (&ended.trace, TestId::whole(scenario.binary()));
    let mut accesses = Vec::new();
    let mut add = |target: Target, sites: &[Site]| {
        for &site in sites {
            let test = match (&trace.caller(site).test, copy) {
                (Some(name), Some(copy)) => whole.sibling(&copy.test_in_checkout(name)),
                (Some(name), None) => whole.sibling(name),
                (None, _) => whole.clone(),
            };
            accesses.push(Access { test, target: target.clone(), site });
        }
    };
    let original = |path: &Path| copy?.original(path);

    for (address, sites) in &trace.refused_servers {
        add(Target::Refused(Refused::Server(address.clone())), sites);
    }
    for (path, sites) in &trace.refused {
        match original(path.as_ref()) {
            Some(real) if scenario.has(Traced::ReadOnlySources) => {
                add(Target::ReadOnlySource(real), sites)
            }
            real => {
                add(Target::Refused(Refused::Write(real.unwrap_or_else(|| path.into()))), sites)
            }
        }
    }
    for (&spot, sites) in &trace.refused_unseen {
        add(Target::Refused(Refused::Unseen(spot)), sites);
    }
    for (path, history) in trace.paths.iter().map(|(path, history)| (Path::new(path), history)) {
        let missed = history
            .touches
            .iter()
            .filter(|touch| (touch.action, touch.effect) == (Action::LookUp, Effect::Missing));
        let sites: Vec<_> = missed.map(|touch| touch.site).collect();
        if sites.is_empty() {
            continue;
        }
        let class = ended.areas.classify(path);
        if let (Area::Home, Ok(inside)) = (class.area, path.strip_prefix(class.top)) {
            add(Target::MissingInHome(inside.to_owned()), &sites);
        } else if let Ok(inside) = path.strip_prefix(sys::IMPOSSIBLE_HOME) {
            add(Target::MissingInHome(inside.to_owned()), &sites);
        } else if let Some((path, top)) = copy.and_then(|copy| copy.missing(path)) {
            add(Target::Missing { path, top }, &sites);
        }
    }
    for (program, sites) in &trace.programs {
        let (path, area) = (Path::new(&program.path), ended.areas.of(program.path.as_ref()));
        let is_the_projects = is_doctest(path)
            || area.is_private()
            || matches!(area, Area::Tree | Area::Free)
            || copy.is_some_and(|copy| path.starts_with(&copy.dir));
        if !is_the_projects {
            add(Target::Program(program.clone()), sites);
        }
    }
    accesses
}

/// The files of the checkout that a build for `test` lacked in `copy`: those that the compiler's
/// `errors` name, or else those among the `missing` paths, which a build script may have looked for.
pub(super) fn of_compiler(
    test: &TestId,
    errors: &str,
    missing: &[PathBuf],
    copy: &Location,
) -> Vec<Access> {
    let access = |path: &Path| {
        let (path, top) = copy.missing(&resolved(&copy.start_dir().join(path)))?;
        Some(Access { test: test.clone(), target: Target::Missing { path, top }, site: NO_SITE })
    };
    let named: Vec<_> = cargo::errors::unread_files(errors).filter_map(access).collect();
    if !named.is_empty() {
        return named;
    }
    let is_cargos =
        |path: &&PathBuf| path.iter().any(|part| CARGOS_OWN.iter().any(|name| part == *name));
    missing.iter().filter(|path| !is_cargos(path)).filter_map(|path| access(path)).collect()
}

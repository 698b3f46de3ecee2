//! The tracer's policy for an experiment: it changes no file that it did not make, and reaches no
//! server that the run did not start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tidytest_trace::{Address, FilePolicy, NetworkPolicy, Observer, Refusal, Zone};

use super::config::{Confinement, RunConfig, is_served_by_run};
use crate::paths::{Area, resolved};
use crate::{git, sys};

/// The kernel's own directories, in which a write changes no file.
const KERNEL: [&str; 2] = ["/proc", "/dev/pts"];

#[derive(Clone)]
pub(super) struct ExperimentPolicy {
    config: Arc<RunConfig>,
    rules: Arc<Confinement>,
    /// The paths that the experiment has made in a shared temp directory.
    made: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl ExperimentPolicy {
    pub(super) fn new(config: Arc<RunConfig>, rules: Confinement) -> Self {
        Self { config, rules: rules.into(), made: Arc::default() }
    }

    fn is_in_copy(&self, path: &Path) -> bool {
        self.rules.copy.as_ref().is_some_and(|copy| path.starts_with(&**copy))
    }

    fn is_output(&self, path: &Path) -> bool {
        self.rules.outputs.iter().any(|dir| path.starts_with(&**dir))
    }

    /// Whether `path` is missing, or the experiment made it and all that it holds.
    fn is_new(&self, path: &Path) -> bool {
        let made = self.made.lock().unwrap();
        let entries = walkdir::WalkDir::new(path).follow_root_links(false).into_iter();
        entries.flatten().all(|entry| made.contains(entry.path()))
    }

    fn is_allowed(&self, address: &Address) -> bool {
        self.rules.servers.iter().any(|glob| names_server(glob, address))
    }
}

impl FilePolicy for ExperimentPolicy {
    fn zone(&self, path: &Path) -> Zone {
        let is_in = |dir: &Path| path.starts_with(dir);
        match self.config.areas.of(path) {
            Area::Temp | Area::Home | Area::Runtime => Zone::Private,
            _ if self.rules.writable.iter().any(|dir| is_in(dir)) => {
                // Nobody asks what a build wrote, and recording it would slow the build down.
                if self.rules.is_build { Zone::Free } else { Zone::Private }
            }
            _ if self.is_in_copy(path) => Zone::ReadOnly,
            _ if is_in(self.config.scratch_dir()) => Zone::Free,
            _ if KERNEL.iter().any(|dir| is_in(dir.as_ref())) => Zone::Free,
            Area::SharedTemp if self.is_new(path) => Zone::Watched,
            // Cargo and a compiler's cache keep their own locks and indexes, as in any build.
            Area::Free if self.rules.is_build && !self.is_output(path) => Zone::Free,
            _ => Zone::ReadOnly,
        }
    }

    fn private_dir(&self) -> Option<&Path> {
        self.config.private_dir()
    }

    /// Tools do without a cache, a coverage profile or a fresh index, so no test fails for those.
    fn on_refusal(&self, path: &Path, argv: &[String]) -> Refusal {
        let is_optional = match self.config.areas.of(path) {
            _ if path.extension().is_some_and(|extension| extension == "profraw") => true,
            Area::Free => !self.is_output(path),
            Area::Repository => git::only_reads(argv),
            _ => false,
        };
        if is_optional { Refusal::Silent } else { Refusal::Record }
    }

    fn records_lookup(&self, path: &Path) -> bool {
        self.rules.watches_lookups
            && (self.config.areas.of(path) == Area::Home
                || path.starts_with(sys::IMPOSSIBLE_HOME)
                || self.is_in_copy(path) && !path.exists())
    }
}

impl NetworkPolicy for ExperimentPolicy {
    fn allows_remote(&self, address: &Address) -> bool {
        self.rules.is_build || !self.config.denies_network && self.is_allowed(address)
    }

    /// A build may reach any server, since a compiler's cache or a macro may need one.
    fn allows_local(&self, address: &Address) -> bool {
        let is_own_file =
            matches!(address, Address::Path(path) if self.zone(path.as_ref()) != Zone::ReadOnly);
        let mut runs = self.rules.ordinary_run.iter().chain([&self.config.ipc_dir]);
        self.rules.is_build
            || is_own_file
            || self.is_allowed(address)
            || runs.any(|run| is_served_by_run(address, run))
    }
}

impl Observer for ExperimentPolicy {
    fn before_change(&self, path: &Path) {
        if path.symlink_metadata().is_err() {
            self.made.lock().unwrap().insert(path.to_owned());
        }
    }

    /// Forgets a path that is gone, since whatever appears there next may be someone else's.
    fn after_change(&self, path: &Path) {
        if path.symlink_metadata().is_err() {
            self.made.lock().unwrap().remove(path);
        }
    }

    fn after_replacement(&self, path: &Path) {
        self.made.lock().unwrap().remove(path);
    }

    /// Removes exactly what the experiment made. A directory stays if someone else has put a file in it.
    fn on_finish(&self) {
        let made = self.made.lock().unwrap();
        let is_dir = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let mut found = Vec::new();
        // A directory that was made may have become a link since, which leads to somebody's files.
        for path in made.iter().filter(|path| path.parent().is_some_and(|dir| resolved(dir) == dir))
        {
            if is_dir(path) {
                let _ = sys::open_to_owner(path);
            }
            found.push(path);
        }
        for path in found.into_iter().rev() {
            log::debug!("removing {path:?}, which the experiment made");
            let _ =
                if is_dir(path) { std::fs::remove_dir(path) } else { std::fs::remove_file(path) };
        }
    }
}

/// Whether `glob`, from `server:GLOB`, names `address`. All names for this machine mean the same.
fn names_server(glob: &str, address: &Address) -> bool {
    let mut names = vec![address.to_string()];
    if let Address::Ip(address) = address
        && address.ip().is_loopback()
    {
        names.extend(
            ["localhost", "127.0.0.1", "[::1]"].map(|host| format!("{host}:{}", address.port())),
        );
    }
    // In an address, `*` passes over slashes and brackets are no pattern.
    let flat = |text: &str| text.replace(['/', '[', ']'], "\u{1}");
    names.iter().any(|name| fast_glob::glob_match(flat(glob), flat(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_by_its_address_or_by_a_glob() {
        for (glob, address, expected) in [
            ("127.0.0.1:5432", "127.0.0.1:5432", true),
            ("127.0.0.1:5432", "[::1]:5432", true),
            ("localhost:5432", "127.0.0.1:5432", true),
            ("127.0.0.1:5432", "127.0.0.1:54321", false),
            ("localhost:*", "192.0.2.1:80", false),
            ("[2001:db8::1]:*", "[2001:db8::1]:443", true),
            ("/run/*.5432", "/run/postgresql/.s.PGSQL.5432", true),
            ("*", "/run/docker.sock", true),
        ] {
            let parsed =
                address.parse().map_or_else(|_| Address::Path(address.into()), Address::Ip);
            assert_eq!(names_server(glob, &parsed), expected, "{glob} on {address}");
        }
    }
}

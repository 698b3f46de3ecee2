//! The invariant that no run is green without being checked.

use std::collections::HashSet;
use std::time::SystemTime;

use testmain::scratch::SharedDir;

use crate::cargo::Cargo;
use crate::runner::LaunchRecord;

const MOST_NAMES: usize = 10;

/// Why a passing run of `cargo` proves nothing, if tests ran without the guards or none ran.
pub(crate) fn unguarded(
    cargo: &Cargo,
    launches: &[LaunchRecord],
    ipc_dir: &SharedDir,
    started: SystemTime,
) -> Option<String> {
    let guarded: HashSet<_> = launches
        .iter()
        .filter_map(|launch| launch.binary.as_ref().zip(launch.test.as_ref()))
        .collect();
    let mut missed = cargo
        .nextest
        .iter()
        .flat_map(|nextest| nextest.passed_tests(ipc_dir, started))
        .collect::<Vec<_>>();
    missed.retain(|(binary, test)| !guarded.contains(&(binary, test)));
    if missed.is_empty() {
        return (launches.is_empty() && !cargo.runs_no_test()).then(|| {
            "no test binary ran under the guards, so nothing was checked\n\
             help: either no target matched, or something displaced the target runner"
                .to_owned()
        });
    }
    let mut lines: Vec<_> =
        missed.iter().take(MOST_NAMES).map(|(binary, test)| format!("  {binary} {test}")).collect();
    if missed.len() > MOST_NAMES {
        lines.push(format!("  and {} more", missed.len() - MOST_NAMES));
    }
    Some(format!(
        "these tests ran without the guards, in your real home:\n{}\n\
         help: a wrapper script needs `target-runner = \"around-wrapper\"`",
        lines.join("\n")
    ))
}

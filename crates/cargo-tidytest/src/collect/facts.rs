//! The facts about a run as a whole.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;
use treeguard::Allowlist;

use crate::evidence::{LaunchRecord, Run, Scope};
use crate::paths::Area;
use crate::project::{Driver, Project};
use crate::runner::{RunConfig, is_served_by_run};
use crate::{messages, sys};

/// The parts of the paths that a home starts with.
const HOME_WORDS: &str = "config cache local share state run bin gitconfig";
/// A larger file is data, and names no path.
const LARGEST_TEXT: u64 = 64 * 1024;

pub(super) fn add_launches(run: &mut Run, launches: Vec<LaunchRecord>) -> Result<()> {
    // Under nextest, many launches share one list.
    let mut lists: HashMap<&[u8], Rc<Allowlist>> = HashMap::new();
    for launch in &launches {
        run.gaps.extend(launch.warnings.iter().cloned());
        let Some(bytes) = launch.allowlist.as_deref() else { continue };
        if !lists.contains_key(bytes) {
            let mut list = Allowlist::new();
            list.add_bytes(bytes)?;
            lists.insert(bytes, list.into());
        }
        run.own_allowlists.insert(launch.id, lists[bytes].clone());
    }
    run.gaps.dedup();
    run.launches = launches.into_iter().map(|launch| (launch.id, launch)).collect();
    Ok(())
}

/// Adds what was asked to run, and what nextest ran behind our back.
pub(super) fn add_scope(run: &mut Run, project: &Project, config: &RunConfig, started: SystemTime) {
    let Some(cargo) = project.cargo() else { return };
    run.scope = Scope {
        is_cargo: true,
        is_whole: cargo.runs_everything(),
        is_unfiltered: !cargo.args.filters_tests(),
        runs_no_test: cargo.runs_no_test(),
        is_serial: cargo.is_serial(),
        serial_groups: cargo
            .nextest
            .iter()
            .flat_map(|nextest| nextest.serial_groups())
            .cloned()
            .collect(),
    };
    if let Some(nextest) = &cargo.nextest
        && run.status.passed()
    {
        let guarded = run
            .launches
            .values()
            .filter_map(|launch| launch.binary.as_ref().zip(launch.test.as_ref()));
        let guarded: HashSet<_> = guarded.collect();
        run.unguarded = nextest.passed_tests(&config.ipc(), started);
        run.unguarded.retain(|(binary, test)| !guarded.contains(&(binary, test)));
    }
}

/// Looks for other programs and open files through which the tests could have made a change that
/// no traced call explains.
pub(super) fn add_side_channels(run: &mut Run, config: &RunConfig) {
    let unexplained: Vec<_> =
        run.changes.iter().filter(|change| change.traced().next().is_none()).collect();
    if unexplained.is_empty() {
        return;
    }
    let foreign = run
        .trace
        .foreign_sockets
        .iter()
        .find(|address| !is_served_by_run(address, &config.ipc_dir));
    run.side_channels
        .extend(foreign.map(|address| format!("a test talked to another program, at {address}")));
    let inherited = sys::open_files();
    if let Some(change) =
        unexplained.iter().find(|change| inherited.contains(&change.finding.absolute))
    {
        run.side_channels
            .push(format!("they inherited a descriptor for {}", change.finding.path_text()));
    }
}

/// The words in the workspace's Rust files and manifests, in the names and the text of its tracked
/// files, and in the command of `exec`. A name that is made of
/// them was written by hand, and is not random.
pub(super) fn words(project: &Project, run: &Run) -> HashSet<String> {
    let mut words = HashSet::new();
    let mut add = |text: &str| {
        // A secret in a name must not be blessed as it stands.
        for word in messages::masked(text).split(|c: char| !c.is_alphanumeric()) {
            if !words.contains(word) {
                words.insert(word.to_owned());
            }
        }
    };
    add(HOME_WORDS);
    if let Driver::Command(_, args) = &project.driver {
        args.iter().for_each(|arg| add(&arg.to_string_lossy()));
    }
    for dir in project.tree.dirs() {
        let entries = walkdir::WalkDir::new(dir)
            .into_iter()
            .filter_entry(|entry| run.areas.of(entry.path()) == Area::Tree);
        for file in entries.flatten().filter(|entry| {
            entry
                .path()
                .extension()
                .is_some_and(|extension| extension == "rs" || extension == "toml")
        }) {
            add(&std::fs::read_to_string(file.path()).unwrap_or_default());
        }
    }
    // What a test has just written there may hold a random name.
    let changed: HashSet<_> = run.changes.iter().map(|change| &change.finding.absolute).collect();
    for file in run.tracked.iter().flatten().filter(|file| !changed.contains(file)) {
        add(&file.strip_prefix(&run.root).unwrap_or(file).to_string_lossy());
        if file.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_TEXT) {
            add(&std::fs::read_to_string(file).unwrap_or_default());
        }
    }
    words
}

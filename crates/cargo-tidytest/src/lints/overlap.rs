//! Whether two tests can make their calls at the same time.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use tidytest_trace::Site;

use crate::evidence::Run;

/// What keeps a test from running beside others that have the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exclusion<'r> {
    /// A lock on this file, and whether it is exclusive.
    File(&'r OsStr, bool),
    /// A nextest group with one thread.
    Group(&'r str),
    /// serial_test's `#[serial]`, in the process of this launch.
    Serial(u64),
}

/// Whether a call of `some` and one of `others` are by two tests that nothing keeps apart.
pub(super) fn can_overlap(
    run: &Run,
    some: impl IntoIterator<Item = Site>,
    others: impl IntoIterator<Item = Site>,
) -> bool {
    if run.scope.is_serial {
        return false;
    }
    let describe = |site| {
        let origin = run.origin(site);
        // The other tests of a process wait for its `Once`.
        Some((origin.test_id()?, exclusions(run, site), origin.launch, origin.setup.is_some()))
    };
    let (some, others): (BTreeSet<_>, BTreeSet<_>) = (
        some.into_iter().filter_map(describe).collect(),
        others.into_iter().filter_map(describe).collect(),
    );
    some.iter().any(|(test, held, launch, is_setup)| {
        others.iter().any(|(other, also_held, other_launch, is_also_setup)| {
            let waits = launch == other_launch && (*is_setup || *is_also_setup);
            test != other
                && !waits
                && !held.iter().any(|one| also_held.iter().any(|another| excludes(*one, *another)))
        })
    })
}

fn exclusions(run: &Run, site: Site) -> Vec<Exclusion<'_>> {
    let (caller, origin) = (run.trace.caller(site), run.origin(site));
    let files = caller.locks.iter().map(|lock| Exclusion::File(&lock.path, lock.is_exclusive));
    let group = run.launches.get(&caller.launch).and_then(|launch| launch.group.as_ref());
    let group = group
        .filter(|group| run.scope.serial_groups.contains(group))
        .map(|group| Exclusion::Group(group));
    let is_serial = origin.stack.iter().any(|frame| frame.is_in("serial_test::serial_code_lock"));
    files.chain(group).chain(is_serial.then_some(Exclusion::Serial(caller.launch))).collect()
}

fn excludes(one: Exclusion<'_>, other: Exclusion<'_>) -> bool {
    match (one, other) {
        (Exclusion::File(path, is_exclusive), Exclusion::File(other, is_too)) => {
            path == other && (is_exclusive || is_too)
        }
        _ => one == other,
    }
}

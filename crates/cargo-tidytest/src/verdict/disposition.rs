//! What becomes of one change. The first rule that applies decides.

use std::fmt;

use tidytest_trace::{Action, Effect};
use treeguard::{Allowlist, Change, CtimeOnly, Place, Purpose};

use crate::evidence::{Content, Observed, Origin, Run};

/// The modules through which snapshot libraries write. They write only when asked to.
const SNAPSHOT_WRITERS: [&str; 10] = [
    "insta::runtime",
    "insta::snapshot",
    "expect_test",
    "snapbox::data",
    "trycmd::runner",
    "trycmd::schema",
    "trybuild::run",
    "expectorate",
    "goldenfile::mint",
    "macrotest::expand",
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Disposition {
    /// The change fails the run.
    Finding,
    /// Only the file's change time moved.
    Unchanged,
    /// An interrupt gave the test no chance to clean it up, and it is gone with the run.
    Unfinished,
    /// This glob allows the change.
    Allowed(String),
    /// A test tool keeps it for itself.
    Artifact,
    /// It is a snapshot that was rewritten on request. That is certain if a snapshot library wrote
    /// it or gave it its name. Otherwise it only changed while snapshots were being updated.
    Snapshot {
        is_certain: bool,
    },
    /// The file is a lock file outside the tree. Removing it would break the lock.
    LockFile,
    /// All that the tests did was seen, and they did not do this.
    NotByTests,
    Baselined,
}

pub(super) struct Judge<'r> {
    run: &'r Run,
    allowlist: &'r Allowlist,
    /// Whether every process was traced and readable, and nothing wrote on its behalf.
    saw_all: bool,
}

impl<'r> Judge<'r> {
    pub(super) fn new(run: &'r Run, allowlist: &'r Allowlist) -> Self {
        Self { run, allowlist, saw_all: run.is_traced() && run.unseen_way().is_none() }
    }

    pub(super) fn dispose(&self, change: &Observed) -> Disposition {
        let (finding, is_traced) = (&change.finding, change.traced().next().is_some());
        let outlasts_run = matches!(finding.place, Place::Tree | Place::Outside);
        if !self.confirm_ctime_change(change) {
            Disposition::Unchanged
        } else if self.run.was_interrupted && !outlasts_run {
            Disposition::Unfinished
        } else if let Some(glob) = self.allowing_glob(change) {
            Disposition::Allowed(glob.to_owned())
        } else if change.purpose == Some(Purpose::Artifact) {
            Disposition::Artifact
        } else if self.saw_all && outlasts_run && !is_traced {
            Disposition::NotByTests
        } else if change.purpose == Some(Purpose::Snapshot)
            || finding.place == Place::Tree
                && is_traced
                && change.traced().all(|origin| is_by_snapshot_library(origin))
        {
            Disposition::Snapshot { is_certain: true }
        } else if change.purpose == Some(Purpose::PossibleSnapshot) {
            Disposition::Snapshot { is_certain: false }
        } else if change.is_lock_file
            && finding.place != Place::Tree
            && finding.change != Change::Blocked
        {
            Disposition::LockFile
        } else {
            Disposition::Finding
        }
    }

    /// Whether the file really changed. That is in doubt only if its change time alone moved.
    fn confirm_ctime_change(&self, change: &Observed) -> bool {
        let Some(ctime_only) = change.finding.ctime_only else { return true };
        let was_linked = || {
            let mut touches = self.run.trace.touches(&change.finding.absolute).iter();
            touches.any(|touch| (touch.action, touch.effect) == (Action::Link, Effect::Done))
        };
        match change.content {
            Content::Same => false,
            Content::Different => true,
            Content::Unknown if change.is_as_in_git => false,
            Content::Unknown if !change.authors.is_empty() => true,
            Content::Unknown => {
                ctime_only == CtimeOnly::OnlyTouched && !(self.saw_all && was_linked())
            }
        }
    }

    /// The glob that allows it: in the settings, or in the guards of the binary that left it.
    fn allowing_glob(&self, change: &Observed) -> Option<&'r str> {
        let matching = |list: &'r Allowlist| {
            Some(list.rules().iter().find(|rule| rule.allows(&change.finding))?.text())
        };
        let by_launch = |launch: u64| matching(self.run.own_allowlists.get(&launch)?);
        matching(self.allowlist).or_else(|| {
            let mut launches = change.traced().chain(&change.suspects).map(|origin| origin.launch);
            // A traced test did it, so each must allow it. Of the suspects, one may have.
            match (change.traced().next(), change.suspects.first()) {
                (Some(_), _) => launches.map(by_launch).collect::<Option<Vec<_>>>()?.pop(),
                (None, Some(_)) => launches.find_map(by_launch),
                (None, None) => self.run.own_allowlists.keys().copied().find_map(by_launch),
            }
        })
    }
}

/// Whether a snapshot library made the call itself, and not through a closure of the workspace's.
fn is_by_snapshot_library(origin: &Origin) -> bool {
    match &origin.command {
        Some(command) => {
            command.split(' ').next().is_some_and(|program| program.ends_with("cargo-insta"))
        }
        None => origin
            .library_frames()
            .any(|frame| SNAPSHOT_WRITERS.iter().any(|module| frame.is_in(module))),
    }
}

impl Disposition {
    pub(crate) fn is_snapshot(&self) -> bool {
        matches!(self, Self::Snapshot { .. })
    }
}

impl fmt::Display for Disposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finding => "a finding",
            Self::Unchanged => "only its change time moved",
            Self::Unfinished => "the run was interrupted",
            Self::Allowed(glob) => return write!(f, "allowed by `{glob}`"),
            Self::Artifact => "a test tool's own output",
            Self::Snapshot { .. } => "a snapshot that was rewritten on request",
            Self::LockFile => "a lock file",
            Self::NotByTests => "not made by the tests",
            Self::Baselined => "in the baseline",
        })
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use tidytest_trace::BlindSpot;

    use super::Disposition::*;
    use super::*;
    use crate::evidence::{Untraced, script};

    fn change(run: &mut Run) -> &mut Observed {
        &mut run.changes[0]
    }

    fn unexplained(run: &mut Run) {
        change(run).authors.clear();
    }

    fn untraced(run: &mut Run) {
        unexplained(run);
        run.launches.get_mut(&0).unwrap().untraced = Some(Untraced::OnRequest);
    }

    fn touched(run: &mut Run, content: Content) {
        (change(run).finding.ctime_only, change(run).content) =
            (Some(CtimeOnly::OnlyTouched), content);
    }

    fn allowlist(glob: &str) -> Allowlist {
        let mut list = Allowlist::new();
        list.add(glob, "/p".as_ref()).unwrap();
        list
    }

    #[test]
    #[cfg(unix)]
    fn each_change_gets_one_disposition() {
        const TREE: &str = "a write /p/f left";
        type Edit = fn(&mut Run);
        #[rustfmt::skip]
        let table: [(&str, &str, Edit, Disposition); 25] = [
            ("a leak", TREE, |_| {}, Finding),
            ("a glob", "a write /p/a.log left", |_| {}, Allowed("*.log".into())),
            ("its binary's glob", TREE, |run| drop(run.own_allowlists.insert(0, Rc::new(allowlist("f")))), Allowed("f".into())),
            ("another binary's glob", TREE, |run| drop(run.own_allowlists.insert(1, Rc::new(allowlist("f")))), Finding),
            ("an editor", TREE, unexplained, NotByTests),
            ("no call, but a binary ran untraced", TREE, untraced, Finding),
            ("no call, and no tracer", TREE, |run| { unexplained(run); run.has_tracer = false }, Finding),
            ("no call, but a core dump", TREE, |run| { unexplained(run); run.trace.blind_spots.insert(BlindSpot::CoreDump); }, Finding),
            ("no call, but another program", TREE, |run| { unexplained(run); run.side_channels.push("docker".into()) }, Finding),
            ("no call, in temp", "a write /t/f left", unexplained, Finding),
            ("moved there and back", TREE, |run| touched(run, Content::Same), Unchanged),
            ("swapped", TREE, |run| touched(run, Content::Different), Finding),
            ("touched, and too large to compare", TREE, |run| touched(run, Content::Unknown), Finding),
            ("touched, untraced", TREE, |run| { untraced(run); touched(run, Content::Unknown) }, Finding),
            ("touched, and as git has it", TREE, |run| { untraced(run); touched(run, Content::Unknown); change(run).is_as_in_git = true }, Unchanged),
            ("interrupted, in temp", "a write /t/f left", |run| run.was_interrupted = true, Unfinished),
            ("interrupted, in the tree", TREE, |run| run.was_interrupted = true, Finding),
            ("a tool's file", TREE, |run| change(run).purpose = Some(Purpose::Artifact), Artifact),
            ("a requested snapshot", TREE, |run| change(run).purpose = Some(Purpose::Snapshot), Snapshot { is_certain: true }),
            ("any file, during an update", TREE, |run| change(run).purpose = Some(Purpose::PossibleSnapshot), Snapshot { is_certain: false }),
            ("through a snapshot library", "a write /p/f left via=expect_test::update", |_| {}, Snapshot { is_certain: true }),
            ("and by another test too", "a write /p/f left via=expect_test::update; b write /p/f left", |_| {}, Finding),
            ("through a crate with a longer name", "a write /p/f left via=expect_tests::update", |_| {}, Finding),
            ("a lock in temp", "a write /t/f left", |run| change(run).is_lock_file = true, LockFile),
            ("a lock in the tree", TREE, |run| change(run).is_lock_file = true, Finding),
        ];
        for (name, script, adjust, expected) in table {
            let mut run = script::run(script);
            adjust(&mut run);
            assert_eq!(
                Judge::new(&run, &allowlist("*.log")).dispose(&run.changes[0]),
                expected,
                "{name}"
            );
        }
    }
}

//! Carries out the journal.
//!
//! Each step is whole or not taken, and one that was taken is found done the next time. So it can
//! be interrupted at any point, and run again.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use testmain::Status;
use testmain::process::interrupted;
use treeguard::text;

use super::commits::Commits;
use super::journal::{Entry, Fingerprint, Journal, Original};
use crate::paths::StoredPath;
use crate::{messages, sys};

const OWNER_ALL: u32 = 0o700;
/// Ends the name of a file that is being put back.
const DRAFT: &str = "tidytest-undo";

/// Where the content that an undo replaces is kept, in the state directory.
const REPLACED: &str = "replaced";

/// Undoes the runs of `workspaces` that are recorded in `state_dirs`.
pub(crate) fn main(
    state_dirs: &[PathBuf],
    workspaces: &[PathBuf],
    dry_run: bool,
) -> Result<Status> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let mut undo = Undo { dry_run, ..Undo::default() };
    for state_dir in state_dirs.iter().filter(|dir| Journal::exists(dir)) {
        let mut journal = Journal::open(state_dir)?;
        let is_own = |entry: &Entry| workspaces.iter().any(|dir| **dir == *entry.run.workspace);
        let (own, others) =
            std::mem::take(&mut journal.entries).into_iter().partition(|(_, entry)| is_own(entry));
        journal.entries = others;
        undo.replaced_dir = state_dir.join(REPLACED).join(now.to_string());
        let left_alone = undo.run(&own);
        if undo.replaced_dir.exists() {
            messages::note(&format!("what it replaced is in {}", shown(&undo.replaced_dir)));
        }
        if !dry_run && interrupted().is_none() && !undo.failed {
            // The copy of a path that was left alone stays, and the user was told where.
            let done = own.into_iter().filter(|(path, _)| !left_alone.contains(&**path));
            journal.save(done.map(|(_, entry)| entry))?;
        }
    }
    if undo.steps == 0 {
        messages::note(
            "there is nothing to undo; only traced runs are recorded, since an untraced one cannot tell the tests' files from yours",
        );
    }
    Ok(if undo.failed { Status::FAILED } else { Status::PASSED })
}

#[derive(Default)]
struct Undo {
    dry_run: bool,
    replaced_dir: PathBuf,
    /// What is gone or, in a dry run, would be.
    removed: HashSet<PathBuf>,
    steps: usize,
    failed: bool,
}

impl Undo {
    /// Returns the paths that it left alone.
    fn run(&mut self, entries: &BTreeMap<StoredPath, Entry>) -> HashSet<PathBuf> {
        let mut left_alone = HashSet::new();
        let plan = self.plan(entries, &mut left_alone);
        self.carry_out(plan, &mut left_alone);
        left_alone
    }

    /// The paths to put back, each directory before what it holds.
    fn plan<'e>(
        &mut self,
        entries: &'e BTreeMap<StoredPath, Entry>,
        left_alone: &mut HashSet<PathBuf>,
    ) -> Vec<(&'e Path, &'e Entry)> {
        let (mut unsaved, mut commits, mut plan) =
            (Unsaved::default(), Commits::default(), Vec::new());
        for entry in entries.values() {
            if let Original::Unsaved { inode, len, .. } = entry.original {
                unsaved.inodes.insert(inode);
                unsaved.lengths.extend((len > 0).then_some(len));
            }
        }
        for (path, entry) in entries.iter().map(|(path, entry)| (&**path, entry)) {
            let is_replaced =
                |dir: &Path| plan.iter().rev().any(|&(planned, _): &(&Path, _)| planned == dir);
            let behind_link = link_above(path);
            // A link or a file that the tests put in the place of a directory goes first.
            let now = if behind_link.is_some() { None } else { Fingerprint::at(path) };
            let reason = match behind_link {
                Some(link) if !is_replaced(link) => {
                    Some(format!("{} is a link now", text::path(link)))
                }
                Some(_) if matches!(entry.original, Original::Absent) => continue,
                None if entry.original.is_at(path) => continue,
                Some(_) => obstacle(entry, entry.after, &unsaved),
                None => obstacle(entry, now, &unsaved),
            };
            let is_committed = commits.have_changed(path, &entry.run);
            let reason =
                reason.or(is_committed.then(|| "it was committed since the run".to_owned()));
            if let Some(reason) = reason {
                self.leave_alone(path, entry, &reason);
                left_alone.insert(path.to_owned());
                continue;
            }
            // A test may have left a directory closed.
            if let (Some(Fingerprint::Dir { mode }), false) = (now, self.dry_run) {
                let _ = sys::set_mode(path, mode | OWNER_ALL);
            }
            plan.push((path, entry));
        }
        plan
    }

    fn carry_out(&mut self, mut plan: Vec<(&Path, &Entry)>, left_alone: &mut HashSet<PathBuf>) {
        for &(path, entry) in plan.iter().rev().take_while(|_| interrupted().is_none()) {
            if !self.remove(path, entry) {
                left_alone.insert(path.to_owned());
            }
        }
        plan.retain(|(path, _)| !left_alone.contains(*path));
        for &(path, entry) in plan.iter().take_while(|_| interrupted().is_none()) {
            if !matches!(entry.original, Original::Absent) {
                let outcome = if self.dry_run {
                    Ok(())
                } else {
                    self.keep_replaced(path).and_then(|()| restore(path, &entry.original))
                };
                self.report(["restored", "would restore"], path, outcome);
            }
        }
        // Modes come last, since one may close a directory.
        for &(path, entry) in plan
            .iter()
            .rev()
            .filter(|(path, _)| !self.dry_run && link_above(path).is_none() && !path.is_symlink())
        {
            if let Original::Dir { mode } = entry.original {
                let _ = sys::set_mode(path, mode);
            }
        }
    }

    /// Keeps a copy of the file at `path`. The user may have edited it while the tests ran.
    fn keep_replaced(&self, path: &Path) -> io::Result<()> {
        if link_above(path).is_some() || !path.symlink_metadata().is_ok_and(|now| now.is_file()) {
            return Ok(());
        }
        fs_err::create_dir_all(&self.replaced_dir)?;
        sys::set_mode(&self.replaced_dir, OWNER_ALL)?;
        let mut name = OsString::from(format!("{}-", self.steps));
        name.push(path.file_name().unwrap_or_default());
        let copy = self.replaced_dir.join(name);
        // A link also keeps a file that a test made unreadable.
        std::fs::hard_link(path, &copy).or_else(|_| fs_err::copy(path, &copy).map(drop))
    }

    /// Removes what stands in the original's way, and tells whether the way is clear.
    fn remove(&mut self, path: &Path, entry: &Entry) -> bool {
        let Some(now) = path.symlink_metadata().ok().filter(|_| link_above(path).is_none()) else {
            return true;
        };
        let is_added = matches!(entry.original, Original::Absent);
        if !is_added && now.is_dir() == matches!(entry.original, Original::Dir { .. }) {
            return true;
        }
        let mut inside =
            now.is_dir().then(|| path.read_dir().ok()).flatten().into_iter().flatten().flatten();
        if inside.any(|inner| !self.removed.contains(&inner.path())) {
            self.leave_alone(path, entry, "it holds something that is to stay");
            return false;
        }
        let outcome = match (self.dry_run, now.is_dir()) {
            (true, _) => Ok(()),
            (false, true) => std::fs::remove_dir(path),
            (false, false) => std::fs::remove_file(path),
        };
        let is_removed = outcome.is_ok();
        if is_removed {
            self.removed.insert(path.to_owned());
        }
        if is_added || !is_removed {
            self.report(["removed", "would remove"], path, outcome);
        }
        is_removed
    }

    fn report(&mut self, [done, planned]: [&str; 2], path: &Path, outcome: io::Result<()>) {
        self.steps += 1;
        match outcome {
            Ok(()) => messages::step(if self.dry_run { planned } else { done }, &shown(path)),
            Err(error) => {
                self.failed = true;
                messages::error(&format!("cannot undo the change to {}: {error}", shown(path)));
            }
        }
    }

    fn leave_alone(&mut self, path: &Path, entry: &Entry, reason: &str) {
        self.steps += 1;
        let copy = match &entry.original {
            Original::File { copy, .. } => format!("; its original is in {}", shown(copy)),
            _ => String::new(),
        };
        messages::step("left alone", &format!("{}: {reason}{copy}", shown(path)));
    }
}

/// What a file that could not be saved may be known by, after a move.
#[derive(Default)]
struct Unsaved {
    inodes: HashSet<u64>,
    lengths: HashSet<u64>,
}

/// Why a path that is `now` as given must not be put back.
fn obstacle(entry: &Entry, now: Option<Fingerprint>, unsaved: &Unsaved) -> Option<String> {
    let is_as_left = match (entry.after, now) {
        // An undo that was interrupted may have opened it up.
        (Some(Fingerprint::Dir { mode }), Some(Fingerprint::Dir { mode: now })) => {
            now == mode || now == mode | OWNER_ALL
        }
        (after, now) if after == now => true,
        // Or it may have cleared the way, and made a directory without its mode.
        (_, Some(Fingerprint::Dir { mode })) => {
            mode == OWNER_ALL && matches!(entry.original, Original::Dir { .. })
        }
        (Some(after), None) => {
            matches!(after, Fingerprint::Dir { .. })
                != matches!(entry.original, Original::Dir { .. })
        }
        _ => false,
    };
    match (&entry.original, now) {
        (Original::Unsaved { reason, .. }, _) => {
            Some(format!("its original was not saved, since {reason}"))
        }
        _ if !is_as_left => Some("it has changed since the run".to_owned()),
        (_, Some(Fingerprint::Other { inode, len, .. }))
            if unsaved.inodes.contains(&inode) || unsaved.lengths.contains(&len) =>
        {
            Some("it may be the only copy of a file that was not saved".to_owned())
        }
        _ => None,
    }
}

fn restore(path: &Path, original: &Original) -> io::Result<()> {
    if link_above(path).is_some() {
        return Err(io::Error::other("a directory above it is a link now"));
    }
    let draft = path.with_file_name(format!(".{DRAFT}"));
    // One may be left from an undo that was killed.
    let _ = std::fs::remove_file(&draft);
    match original {
        Original::Dir { .. } if path.is_dir() => return Ok(()),
        Original::Dir { .. } => {
            return fs_err::create_dir(path).and_then(|()| sys::set_mode(path, OWNER_ALL));
        }
        Original::Link { target } => sys::symlink(target, &draft)?,
        Original::File { copy, mode, modified } => {
            let mut file = fs_err::File::create_new(&draft)?;
            sys::set_mode(&draft, *mode)?;
            io::copy(&mut fs_err::File::open(&**copy)?, &mut file)?;
            file.file().set_modified(*modified)?;
        }
        Original::Absent | Original::Unsaved { .. } => return Ok(()),
    }
    fs_err::rename(draft, path)
}

/// The outermost link on the way to `path`, which had none when it was recorded.
fn link_above(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).filter(|dir| dir.is_symlink()).last()
}

fn shown(path: &Path) -> String {
    let current = std::env::current_dir().unwrap_or_default();
    text::path(
        path.strip_prefix(current)
            .ok()
            .filter(|inside| !inside.as_os_str().is_empty())
            .unwrap_or(path),
    )
}

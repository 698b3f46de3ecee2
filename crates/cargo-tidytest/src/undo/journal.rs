//! The journal's file: a header, and then records that are only ever appended.
//!
//! Each record is COBS-encoded between two zero bytes. So one that a crash or a full disk tore is
//! skipped, and the next is found.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use testmain::scratch::SharedDir;

use super::record::Record;
use super::version_1;
use crate::state;

/// The directory in the store that has one for each run's copies.
pub(super) const ORIGINALS: &str = "originals";
/// The file in a run's directory which says that the journal lacks some of its copies.
pub(super) const UNRECORDED: &str = "unrecorded";
const FILE: &str = "undo-journal";
const LOCK: &str = "undo.lock";
const FAMILY: &[u8] = b"tidytest undo journal ";
const HEADER: &[u8] = b"tidytest undo journal 2\n";

/// The journal, open to append. Runs share it, and an undo has it alone.
pub(super) struct Journal {
    store: PathBuf,
    lock: File,
    file: fs_err::File,
}

impl Journal {
    pub(super) fn exists(store: &Path) -> bool {
        store.join(FILE).exists()
    }

    /// Opens it beside other runs, and makes the store if need be.
    pub(super) fn share(store: &Path) -> Result<Self> {
        Self::open(store, File::lock_shared)
    }

    /// Waits until no run is recording.
    pub(super) fn take(store: &Path, on_wait: impl Fn()) -> Result<Self> {
        Self::open(store, |lock| {
            lock.try_lock().or_else(|_| {
                on_wait();
                lock.lock()
            })
        })
    }

    fn open(store: &Path, take_lock: impl Fn(&File) -> io::Result<()>) -> Result<Self> {
        let lock = loop {
            state::create(store)?;
            let lock = fs_err::File::create(store.join(LOCK))?;
            take_lock(lock.file())
                .with_context(|| format!("cannot lock {:?}", store.join(LOCK)))?;
            // The last holder removes a store that it has emptied.
            if super::record::inode(&store.join(LOCK))
                == crate::sys::inode_and_mode(&lock.metadata()?).0
            {
                break lock.into_file();
            }
        };
        let open =
            || fs_err::File::options().read(true).append(true).create(true).open(store.join(FILE));
        let (mut file, mut start) = (open()?, Vec::new());
        io::Read::read_to_end(&mut io::Read::take(&mut file, HEADER.len() as u64), &mut start)?;
        if start == version_1::HEADER {
            migrate(store)?;
            file = open()?;
        } else if start.is_empty() {
            file.write_all(HEADER)?;
        } else if start != HEADER
            && start
                .strip_prefix(FAMILY)
                .is_some_and(|rest| rest.first().is_some_and(|digit| (b'3'..=b'9').contains(digit)))
        {
            bail!("{:?} is of a later version; update cargo tidytest", store.join(FILE));
        }
        Ok(Self { store: store.to_owned(), lock, file })
    }

    pub(super) fn append(&mut self, records: &[Record]) -> io::Result<()> {
        self.file.write_all(&encode(records))
    }

    pub(super) fn read(&self) -> Result<Vec<Record>> {
        Ok(decode(fs_err::read(self.store.join(FILE))?))
    }

    /// Makes it this holder's alone, unless a run is recording. After a failure it is not locked at all.
    pub(super) fn try_take(&self) -> bool {
        self.lock.try_lock().is_ok()
    }

    /// Starts it afresh with the `records` that still count, in one step. No run may be recording.
    pub(super) fn replace(self, records: &[Record]) -> Result<()> {
        if records.is_empty() {
            fs_err::remove_file(self.store.join(FILE))?;
            let _ = std::fs::remove_dir(self.store.join(ORIGINALS));
            fs_err::remove_file(self.store.join(LOCK))?;
            let _ = std::fs::remove_dir(&self.store);
            return Ok(());
        }
        write(&self.store, records)
    }
}

/// Rewrites a journal of version 1. Its bytes stay beside the new one if they cannot be read.
fn migrate(store: &Path) -> Result<()> {
    let dir = SharedDir::at(store);
    let _turn = fs_err::File::create(store.join("migration.lock"))
        .and_then(|turn| turn.file().lock().map(|()| turn))?;
    let bytes = dir.read(FILE)?.unwrap_or_default();
    let Some(body) = bytes.strip_prefix(version_1::HEADER) else { return Ok(()) };
    let records = version_1::records(body)
        .or_else(|_| dir.write(&format!("{FILE}.damaged"), &bytes).map(|()| Vec::new()))?;
    write(store, &records)
}

fn write(store: &Path, records: &[Record]) -> Result<()> {
    SharedDir::at(store)
        .write(FILE, &[HEADER, &encode(records)].concat())
        .context("cannot write the undo journal")
}

fn encode(records: &[Record]) -> Vec<u8> {
    let encoded = records
        .iter()
        .flat_map(|record| postcard::to_stdvec_cobs(record).expect("a record has a known length"));
    [0].into_iter().chain(encoded).collect()
}

fn decode(mut bytes: Vec<u8>) -> Vec<Record> {
    // The first part is the header, or what is left of it.
    let parts = bytes.split_mut(|&byte| byte == 0).skip(1).filter(|part| !part.is_empty());
    parts.filter_map(|part| postcard::from_bytes_cobs(part).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::undo::original::Original;
    use crate::undo::record::Event;

    #[test]
    fn a_record_that_is_torn_at_any_point_costs_only_itself() {
        let record = |run| {
            let original = Original::Symlink { target: "target".into() };
            Record::Path { run, path: "/a".into(), event: Event::Before { original, found: None } }
        };
        let [first, torn, last] = [1, 2, 3].map(|run| encode(&[record(run)]));
        for end in 0..torn.len() - 1 {
            let bytes = [HEADER, &first, &torn[..end], &last].concat();
            assert_eq!(decode(bytes), [record(1), record(3)], "{end}");
        }
    }
}

//! The log in which runners report their launches.

use std::collections::HashMap;
use std::io;
use std::time::SystemTime;

use anyhow::Result;
use testmain::scratch::SharedDir;

use crate::encoding::{decode, encode};
use crate::evidence::LaunchRecord;

const LOG: &str = "launches";
/// A file that is removed to make room, when a test has filled the disk.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 64 * 1024;

/// Adds `record`, in place of an earlier one with its id.
pub(super) fn save(record: &LaunchRecord, ipc_dir: &SharedDir) -> io::Result<()> {
    let record = encode(record);
    ipc_dir.append(LOG, &record).or_else(|_| {
        let _ = std::fs::remove_file(ipc_dir.path().join(RESERVE));
        ipc_dir.append(LOG, &record)
    })
}

pub(super) fn reserve_space(ipc_dir: &SharedDir) -> io::Result<()> {
    fs_err::write(ipc_dir.path().join(RESERVE), vec![1; RESERVE_BYTES])
}

pub(super) fn load_all(ipc_dir: &SharedDir) -> Result<Vec<LaunchRecord>> {
    let (mut launches, mut positions) = (Vec::new(), HashMap::new());
    for bytes in ipc_dir.records(LOG)? {
        let mut record: LaunchRecord = decode(&bytes)?;
        // Its runner was killed before it could say more.
        if record.ended == record.started {
            record.ended = SystemTime::now();
        }
        match *positions.entry(record.id).or_insert(launches.len()) {
            new if new == launches.len() => launches.push(record),
            known => launches[known] = record,
        }
    }
    Ok(launches)
}

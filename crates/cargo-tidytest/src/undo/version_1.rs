//! Reads a journal of version 1, which was one map that each run wrote again.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde::Deserialize;

use super::original::{Fingerprint, Original};
use super::record::{Event, Record, RunInfo, inode};
use crate::encoding::decode;
use crate::paths::StoredPath;

pub(super) const HEADER: &[u8] = b"tidytest undo journal 1\n";

#[derive(Deserialize)]
struct Entry {
    original: OldOriginal,
    after: Option<Fingerprint>,
    workspace: StoredPath,
    head: Option<String>,
}

#[derive(Deserialize)]
enum OldOriginal {
    Absent,
    File { copy: StoredPath, mode: u32, modified: SystemTime },
    Dir { mode: u32 },
    Link { target: StoredPath },
    Unsaved { _inode: u64, _len: u64, reason: String },
}

pub(super) fn records(body: &[u8]) -> Result<Vec<Record>> {
    let (mut runs, mut records) = (BTreeMap::new(), Vec::new());
    for (path, Entry { original, after, workspace, head }) in
        decode::<BTreeMap<StoredPath, Entry>>(body)?
    {
        let next = runs.len() as u64;
        let run = *runs.entry((workspace.clone(), head.clone())).or_insert(next);
        if run == next {
            // It did not say where its store was. If its workspace is gone, the store may have moved with it.
            let store_in_root = (!workspace.exists()).then(|| "target/tidytest".into());
            records.push(Record::Run(RunInfo {
                id: run,
                root_inode: inode(&workspace),
                root: workspace,
                store_in_root,
                alive: UNIX_EPOCH,
                head,
            }));
        }
        let original = match original {
            OldOriginal::Absent => Original::Absent,
            OldOriginal::File { copy, mode, modified } => {
                // The path ends in `originals/<run>/<number>`.
                let parts: Vec<_> = copy.iter().collect();
                let copy =
                    parts[parts.len().saturating_sub(3)..].iter().collect::<PathBuf>().into();
                Original::File { copy, mode, modified, link: None }
            }
            OldOriginal::Dir { mode } => Original::Dir { mode },
            OldOriginal::Link { target } => Original::Symlink { target },
            OldOriginal::Unsaved { reason, .. } => Original::Unsaved { link: None, reason },
        };
        let events = [Event::Before { original, found: None }, Event::After(after)];
        records.extend(events.map(|event| Record::Path { run, path: path.clone(), event }));
    }
    Ok(records)
}

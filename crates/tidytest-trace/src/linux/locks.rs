//! The file locks that each test holds. Tests that take turns under one do not collide.

use std::path::PathBuf;

use foldhash::HashMap;

use super::calls::{LockCall, PathArg};
use super::proc;
use super::resolve::{Unresolved, View, unresolved};
use super::sys::Tid;
use crate::Lock;

/// The locks of one launch, by the [key](super::owner::Owner::key) of the test that took them.
#[derive(Default)]
pub(super) struct Locks(HashMap<u64, Vec<Held>>);

/// A lock, and the descriptor that it goes with.
pub(super) struct Held {
    pid: Tid,
    descriptor: i32,
    pub(super) lock: Lock,
}

impl Locks {
    /// The lock that `call` asks for. If it gives one up instead, that is noted at once.
    pub(super) fn request(
        &mut self,
        view: View<'_>,
        call: LockCall,
        owner: u64,
    ) -> Result<Option<Held>, Unresolved> {
        let (descriptor, is_exclusive) = match call {
            LockCall::Whole { descriptor, operation } => (
                descriptor,
                (operation & libc::LOCK_UN == 0).then_some(operation & libc::LOCK_EX != 0),
            ),
            LockCall::Range { descriptor, range } => {
                let range: [u8; 16] = view.tid.read_array(range).map_err(unresolved)?;
                // A database locks single bytes far into its file, many times a transaction.
                if range[8..] != [0; 8] {
                    return Ok(None);
                }
                let kind = i32::from(i16::from_ne_bytes([range[0], range[1]]));
                (descriptor, (kind != libc::F_UNLCK).then_some(kind == libc::F_WRLCK))
            }
        };
        let path = view.path(PathArg::descriptor(descriptor))?.into_os_string();
        self.0.entry(owner).or_default().retain(|held| held.lock.path != path);
        Ok(is_exclusive.map(|is_exclusive| Held {
            pid: view.pid,
            descriptor,
            lock: Lock { path, is_exclusive },
        }))
    }

    pub(super) fn grant(&mut self, owner: u64, held: Held) {
        self.0.entry(owner).or_default().push(held);
    }

    /// What `owner` holds now. Closing a file is not traced, so each descriptor is checked.
    pub(super) fn held_by(&mut self, owner: u64) -> Vec<Lock> {
        let Some(locks) = self.0.get_mut(&owner) else { return Vec::new() };
        locks.retain(|held| {
            let link = proc::entry(held.pid, &format!("fd/{}", held.descriptor));
            link.read_link().ok() == Some(PathBuf::from(&held.lock.path))
        });
        locks.iter().map(|held| held.lock.clone()).collect()
    }
}

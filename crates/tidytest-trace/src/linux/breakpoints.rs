//! The breakpoints in one process, and the statics that are watched there.
//!
//! A breakpoint that was hit is lifted, and put back at the next pause. So no thread is ever
//! single-stepped, and a loop runs at full speed after its first pass.

use std::fs::File;
use std::hash::{BuildHasher, Hasher};
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

use super::elf::Elf;
use super::proc;
use super::sys::{BREAKPOINT, Tid};
use crate::{Pause, Points};

const PAGE: u64 = 4096;
/// The most bytes of statics that are compared after each step.
const MOST_STATICS: u64 = 256 * 1024;

type Instruction = [u8; BREAKPOINT.len()];

pub(super) struct Breakpoints<'p> {
    pid: Tid,
    memory: File,
    points: &'p Points,
    /// What to add to an address in the file.
    pub(super) bias: u64,
    originals: HashMap<u64, (Instruction, Pause)>,
    lifted: Vec<u64>,
}

impl<'p> Breakpoints<'p> {
    /// Sets each of `points` in process `pid`, which runs `elf`.
    pub(super) fn set(pid: Tid, elf: &Elf, points: &'p Points) -> Option<Self> {
        // Libraries may lie below the program, so its mapping is the one with the entry point of its file.
        let entry = proc::entry_point(pid)?;
        let code = proc::maps(pid).find(|map| (map.address.0..map.address.1).contains(&entry))?;
        let bias = elf.load_address(code.address.0, code.offset)? - elf.base;
        let mut new = Self {
            pid,
            memory: memory(pid)?,
            points,
            bias,
            originals: HashMap::default(),
            lifted: Vec::new(),
        };
        let addresses: Vec<_> =
            points.code.iter().map(|(address, pause)| (address + bias, *pause)).collect();
        for in_page in addresses.chunk_by(|a, b| a.0 / PAGE == b.0 / PAGE) {
            let (start, mut page) = (in_page[0].0 / PAGE * PAGE, [0; PAGE as usize]);
            new.memory.read_exact_at(&mut page, start).ok()?;
            let mut originals = Vec::new();
            for &(address, pause) in in_page {
                let instruction = page[(address - start) as usize..].first_chunk_mut()?;
                originals.push((address, (std::mem::replace(instruction, BREAKPOINT), pause)));
            }
            // Those that are set by now must stay known.
            if new.memory.write_all_at(&page, start).is_err() {
                break;
            }
            new.originals.extend(originals);
        }
        Some(new)
    }

    pub(super) fn are_all_set(&self) -> bool {
        self.originals.len() == self.points.code.len()
    }

    /// Whether they were set in process `pid`, and not only copied to it.
    pub(super) fn are_in(&self, pid: Tid) -> bool {
        self.pid == pid
    }

    /// If `tid` stopped at one of these breakpoints, moves it back to that instruction and says which.
    pub(super) fn hit(&self, tid: Tid) -> Option<(u64, Pause)> {
        let registers = tid.registers()?;
        let address = registers.breakpoint_address();
        let (_, pause) = self.originals.get(&address)?;
        tid.jump(registers, address);
        Some((address, *pause))
    }

    /// Lets the threads of process `pid` pass `address`. A forked child has a copy of each breakpoint.
    pub(super) fn lift(&mut self, pid: Tid, address: u64) {
        let original = &self.originals[&address].0;
        if pid == self.pid {
            let _ = self.memory.write_all_at(original, address);
            if !self.lifted.contains(&address) {
                self.lifted.push(address);
            }
        } else if let Some(memory) = memory(pid) {
            let _ = memory.write_all_at(original, address);
        }
    }

    /// Sets the lifted breakpoints again, but for those that `may_stay` lifted.
    pub(super) fn put_back(&mut self, may_stay: impl Fn(u64) -> bool) {
        for address in self.lifted.extract_if(.., |address| !may_stay(*address)) {
            let _ = self.memory.write_all_at(&BREAKPOINT, address);
        }
    }

    /// A number that changes when a static does.
    pub(super) fn statics(&self) -> u64 {
        let ranges = &self.points.statics;
        let (Some(first), Some(last)) = (ranges.first(), ranges.last()) else { return 0 };
        let mut bytes = vec![0; MOST_STATICS.min(last.end - first.start) as usize];
        let _ = self.pid.read(first.start + self.bias, &mut bytes);
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        for range in ranges {
            hasher.write(
                bytes
                    .get((range.start - first.start) as usize..(range.end - first.start) as usize)
                    .unwrap_or_default(),
            );
        }
        hasher.finish()
    }
}

fn memory(pid: Tid) -> Option<File> {
    File::options().read(true).write(true).open(proc::entry(pid, "mem")).ok()
}

//! Unwinds a stopped thread's stack to addresses.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use framehop::{Module, Unwinder as _};
use procfs::process::{MMPermissions, MMapPath};

use super::elf::{Elf, ElfCache};
use super::proc;
use super::sys::{Registers, Tid, UnwindCache, Unwinder};

const MOST_FRAMES: usize = 256;
/// How much of a stack is read at a time.
const WINDOW: usize = 8 * 1024;

/// Each frame's file and its address in that file, innermost first.
pub(super) type Stack = Arc<[(Arc<Elf>, u64)]>;

/// The code that one process has mapped, and the stacks that were seen in it.
#[derive(Default)]
pub(super) struct AddressSpace {
    unwinder: Unwinder,
    mappings: Vec<Mapping>,
    stacks: HashMap<Vec<u64>, Stack>,
}

struct Mapping {
    addresses: Range<u64>,
    /// Where the file's first byte lies.
    base: u64,
    elf: Arc<Elf>,
}

/// What unwinding reuses from one stop to the next.
pub(super) struct Buffers {
    cache: UnwindCache,
    window: Vec<u8>,
    addresses: Vec<u64>,
}

impl Buffers {
    pub(super) fn new() -> Self {
        Self { cache: UnwindCache::new(), window: vec![0; WINDOW], addresses: Vec::new() }
    }
}

impl AddressSpace {
    /// Equal stacks are one allocation, so they can be compared by address.
    pub(super) fn stack(
        &mut self,
        tid: Tid,
        registers: &Registers,
        buffers: &mut Buffers,
        files: &ElfCache,
    ) -> Stack {
        self.unwind(tid, registers, buffers);
        if let Some(known) = self.stacks.get(&buffers.addresses) {
            return known.clone();
        }
        // The process may have loaded a library since its mappings were last read.
        if buffers.addresses.iter().any(|&address| self.mapping_at(address).is_none()) {
            self.read_mappings(tid, files);
            self.unwind(tid, registers, buffers);
        }
        let frame = |&address: &u64| {
            let mapping = self.mapping_at(address)?;
            Some((mapping.elf.clone(), address - mapping.base + mapping.elf.base))
        };
        let stack = buffers.addresses.iter().map_while(frame).collect();
        self.stacks.entry(buffers.addresses.clone()).or_insert(stack).clone()
    }

    fn unwind(&self, tid: Tid, registers: &Registers, buffers: &mut Buffers) {
        let Buffers { cache, window, addresses } = buffers;
        let mut loaded = 0..0;
        let mut read_word = |address: u64| {
            if !(loaded.contains(&address) && address + 8 <= loaded.end) {
                // A frame's saved registers lie a little below its return address.
                let start = address.saturating_sub(64);
                loaded = start..start + tid.read(start, window).map_err(drop)? as u64;
            }
            let word = window[..(loaded.end - loaded.start) as usize]
                .get((address - loaded.start) as usize..);
            word.and_then(<[u8]>::first_chunk).map(|word| u64::from_ne_bytes(*word)).ok_or(())
        };
        let (counter, registers) = registers.for_unwinding();
        let mut frames = self.unwinder.iter_frames(counter, registers, cache, &mut read_word);
        addresses.clear();
        while addresses.len() < MOST_FRAMES
            && let Ok(Some(frame)) = frames.next()
        {
            addresses.push(frame.address_for_lookup());
        }
    }

    fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.addresses.contains(&address))
    }

    fn read_mappings(&mut self, tid: Tid, files: &ElfCache) {
        for map in proc::maps(tid).filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
            let addresses = map.address.0..map.address.1;
            if let MMapPath::Path(path) = &map.pathname
                && self.mapping_at(addresses.start).is_none()
                && let Some(elf) = files.get(path)
                && let Some(base) = elf.load_address(addresses.start, map.offset)
            {
                self.unwinder.add_module(Module::new(
                    String::new(),
                    addresses.clone(),
                    base,
                    elf.unwind_info(),
                ));
                self.mappings.push(Mapping { addresses, base, elf });
            }
        }
    }
}

//! Turns the addresses of stacks into functions and lines, after the run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use addr2line::Loader;

use super::elf::Elf;
use super::owner::RawCaller;
use super::unwind::Stack;
use crate::{CallSite, CallSites, Frame};

/// The frames at each address of one file, as a range of all frames.
type FileFrames<'c> = (&'c Elf, BTreeMap<u64, Range<u32>>);

pub(super) fn resolve(callers: &[&RawCaller]) -> CallSites {
    let mut files: BTreeMap<usize, FileFrames<'_>> = BTreeMap::new();
    for (elf, address) in
        callers.iter().flat_map(|caller| stacks(caller)).flatten().flat_map(|stack| stack.iter())
    {
        files
            .entry(Arc::as_ptr(elf).addr())
            .or_insert_with(|| (elf, BTreeMap::new()))
            .1
            .insert(*address, 0..0);
    }
    // One file at a time, since the debug information of each takes megabytes.
    let mut frames = Vec::new();
    for (elf, addresses) in files.values_mut() {
        let Ok(loader) = Loader::new(elf.lasting_path()) else { continue };
        for (address, range) in addresses {
            let start = frames.len() as u32;
            frames.extend(look_up(&loader, *address));
            *range = start..frames.len() as u32;
        }
    }
    let indexes = |stack: Option<&Stack>| {
        let addresses = stack.into_iter().flat_map(|stack| stack.iter());
        addresses
            .flat_map(|(elf, address)| files[&Arc::as_ptr(elf).addr()].1[address].clone())
            .collect()
    };
    let describe = |caller: &&RawCaller| {
        let [stack, thread_start] = stacks(caller).map(indexes);
        CallSite { command: caller.command.as_deref().map(str::to_owned), stack, thread_start }
    };
    CallSites { frames, sites: callers.iter().map(describe).collect() }
}

/// The caller's own stack, and the one that started its thread.
fn stacks(caller: &RawCaller) -> [Option<&Stack>; 2] {
    [caller.stack.as_ref(), caller.owner.workers().find_map(|worker| worker.start.as_ref())]
}

/// The functions at `address`, the inlined ones first.
fn look_up(loader: &Loader, address: u64) -> Vec<Frame> {
    let demangle = |name: &str| addr2line::demangle_auto(name.into(), None).into_owned();
    let mut frames = Vec::new();
    if let Ok(mut found) = loader.find_frames(address) {
        while let Ok(Some(frame)) = found.next() {
            let (file, line) =
                frame.location.map_or((None, None), |place| (place.file, place.line));
            let function = frame.function.and_then(|name| Some(demangle(&name.raw_name().ok()?)));
            frames.push(Frame { function, file: file.map(str::to_owned), line });
        }
    }
    // Line tables alone give short names, where the symbol table has the whole path.
    if let Some(symbol) = loader.find_symbol(address) {
        let outermost = frames.pop().unwrap_or_default();
        frames.push(Frame { function: Some(demangle(symbol)), ..outermost });
    }
    frames
}

//! Turns the addresses of stacks into functions and lines, after the run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use addr2line::Loader;
use foldhash::{HashMap, HashSet};

use super::elf::Elf;
use super::owner::RawCaller;
use super::unwind::Stack;
use crate::{CallSite, CallSites, Frame};

/// The frames that have been looked up.
#[derive(Default)]
struct Found {
    frames: Vec<Frame>,
    /// The frames at each address of each file.
    ranges: HashMap<(usize, u64), Range<u32>>,
}

/// libtest calls each test from this function. What lies further out is the same for every test.
const TEST_START: &str = "test::__rust_begin_short_backtrace";
/// The debug information of each file takes megabytes, so only this many are read at a time.
const MOST_READERS: usize = 4;

pub(super) fn resolve(callers: &[&RawCaller]) -> CallSites {
    let mut files: BTreeMap<usize, (&Elf, BTreeSet<u64>)> = BTreeMap::new();
    let mut seen = HashSet::default();
    let all = callers.iter().flat_map(|caller| stacks(caller)).flatten();
    for (elf, address) in
        all.filter(|stack| seen.insert(Arc::as_ptr(stack).addr())).flat_map(|stack| stack.iter())
    {
        files
            .entry(Arc::as_ptr(elf).addr())
            .or_insert_with(|| (elf, BTreeSet::new()))
            .1
            .insert(*address);
    }
    let (files, found) = (Mutex::new(files), Mutex::new(Found::default()));
    let next_file = || files.lock().unwrap().pop_first();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..cores.min(MOST_READERS) {
            scope.spawn(|| {
                while let Some((file, (elf, addresses))) = next_file() {
                    let Ok(loader) = Loader::new(elf.lasting_path()) else { continue };
                    for address in addresses {
                        let frames = look_up(&loader, address);
                        found.lock().unwrap().add((file, address), frames);
                    }
                }
            });
        }
    });
    let Found { frames, ranges } = found.into_inner().unwrap();

    let indexes = |stack: Option<&Stack>| {
        let addresses = stack.into_iter().flat_map(|stack| stack.iter());
        let ranges =
            addresses.filter_map(|(elf, address)| ranges.get(&(Arc::as_ptr(elf).addr(), *address)));
        let is_inside_test = |&index: &u32| {
            !frames[index as usize]
                .function
                .as_ref()
                .is_some_and(|name| name.starts_with(TEST_START))
        };
        ranges.cloned().flatten().take_while(is_inside_test).collect()
    };
    let describe = |caller: &&RawCaller| {
        let [stack, thread_start] = stacks(caller).map(indexes);
        CallSite { command: caller.command.as_deref().map(str::to_owned), stack, thread_start }
    };
    let sites = callers.iter().map(describe).collect();
    CallSites { frames, sites }
}

impl Found {
    fn add(&mut self, place: (usize, u64), frames: Vec<Frame>) {
        let start = self.frames.len() as u32;
        self.frames.extend(frames);
        self.ranges.insert(place, start..self.frames.len() as u32);
    }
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

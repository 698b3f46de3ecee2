//! Turns the addresses of stacks into functions and lines.
//!
//! That is the slowest step after the tests. So a stack that a report is likely to show is read
//! ahead, while they run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};

use addr2line::Loader;
use foldhash::{HashMap, HashSet};

use super::elf::Elf;
use super::owner::RawCaller;
use super::unwind::Stack;
use crate::{CallSite, CallSites, Frame};

/// Looks stacks up on a thread of its own, which starts with the first.
#[derive(Default)]
pub(super) struct ReadAhead {
    stacks: OnceLock<Sender<(Arc<Elf>, Stack)>>,
    found: Arc<Mutex<Found>>,
}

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

impl ReadAhead {
    /// Looks up the part of the stack of `caller` that is in its test binary.
    ///
    /// Other files wait for the end of the run: they are mapped, and a test may truncate one.
    pub(super) fn add(&self, caller: &RawCaller) {
        let (Some(harness), Some(stack)) = (&caller.owner.harness, &caller.stack) else { return };
        let stacks = self.stacks.get_or_init(|| {
            let ((sender, receiver), found) = (mpsc::channel(), self.found.clone());
            // With no thread to be had, all is read at the end.
            let _ = std::thread::Builder::new().spawn(move || read_ahead(receiver, &found));
            sender
        });
        let _ = stacks.send((harness.elf.clone(), stack.clone()));
    }

    /// The stacks of `callers`.
    pub(super) fn resolve(&self, callers: &[&RawCaller]) -> CallSites {
        resolve(callers, std::mem::take(&mut self.found.lock().unwrap()))
    }
}

/// Cargo runs one binary after another, so only the latest one's debug information is kept.
fn read_ahead(stacks: Receiver<(Arc<Elf>, Stack)>, found: &Mutex<Found>) {
    let mut open: Option<(Arc<Elf>, Option<Loader>)> = None;
    for (program, stack) in stacks {
        open.take_if(|(known, _)| !Arc::ptr_eq(known, &program));
        let (_, loader) =
            open.get_or_insert_with(|| (program.clone(), Loader::new(program.lasting_path()).ok()));
        let Some(loader) = loader else { continue };
        for (elf, address) in stack.iter().filter(|(elf, _)| Arc::ptr_eq(elf, &program)) {
            let place = (Arc::as_ptr(elf).addr(), *address);
            if !found.lock().unwrap().ranges.contains_key(&place) {
                let frames = look_up(loader, *address);
                found.lock().unwrap().add(place, frames);
            }
        }
    }
}

/// The stacks of `callers`, given what has been `found` so far.
fn resolve(callers: &[&RawCaller], found: Found) -> CallSites {
    let mut files: BTreeMap<usize, (&Elf, BTreeSet<u64>)> = BTreeMap::new();
    let mut seen = HashSet::default();
    let all = callers.iter().flat_map(|caller| stacks(caller)).flatten();
    for (elf, address) in
        all.filter(|stack| seen.insert(Arc::as_ptr(stack).addr())).flat_map(|stack| stack.iter())
    {
        let file = Arc::as_ptr(elf).addr();
        if !found.ranges.contains_key(&(file, *address)) {
            files.entry(file).or_insert_with(|| (elf, BTreeSet::new())).1.insert(*address);
        }
    }
    let (files, found) = (Mutex::new(files), Mutex::new(found));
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

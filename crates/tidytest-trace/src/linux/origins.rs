//! Turns a caller into names and lines, after the run.

use std::collections::HashMap;
use std::sync::Arc;

use addr2line::Loader;

use super::elf::Elf;
use super::listing::Listings;
use super::owner::{Caller, Harness, HarnessKind};
use super::unwind::Stack;
use crate::{Frame, Origin, TestList};

pub(super) struct Resolver<'r> {
    listings: Listings<'r>,
    /// The debug information of each file, by the address of its `Elf`.
    loaders: HashMap<usize, Option<Loader>>,
    frames: HashMap<(usize, u64), Vec<Frame>>,
}

impl<'r> Resolver<'r> {
    pub(super) fn new(listings: Listings<'r>) -> Self {
        Self { listings, loaders: HashMap::new(), frames: HashMap::new() }
    }

    pub(super) fn origin(&mut self, caller: &Caller) -> Origin {
        let stack = self.frames(caller.stack.as_ref());
        let worker = caller.owner.worker.as_ref();
        let thread_start = self.frames(worker.and_then(|worker| worker.start.as_ref()));
        let harness = caller.owner.harness.as_ref();
        let test = caller.launch.test.clone().or_else(|| match caller.owner.certain_test() {
            Some(thread) => self.listings.name(harness?, thread),
            None => self.test_on_stack(harness?, &stack),
        });
        let harness = harness.map(|harness| match &harness.kind {
            HarnessKind::MergedDoctests(Some(rustdoc)) => rustdoc,
            _ => harness,
        });
        Origin {
            launch: caller.launch.id,
            program: harness.map(|harness| harness.program.clone().into()),
            package: harness.and_then(|harness| harness.var("CARGO_PKG_NAME")),
            test,
            command: caller.command.as_deref().map(str::to_owned),
            stack,
            thread_start,
        }
    }

    pub(super) fn test_list(&mut self, harness: &Arc<Harness>) -> Option<TestList> {
        let listing = self.listings.listing(harness);
        (!listing.groups.is_empty()).then(|| TestList {
            launch: harness.launch,
            program: harness.program.clone().into(),
            package: harness.var("CARGO_PKG_NAME"),
            run: listing.groups.concat(),
            ignored: listing.ignored.clone(),
        })
    }

    /// The test whose own function, or a closure in it, is on the stack.
    fn test_on_stack(&mut self, harness: &Arc<Harness>, stack: &[Frame]) -> Option<String> {
        let file_name = harness.program.file_name()?.to_str()?;
        let prefix = format!("{}::", file_name.rsplit_once('-')?.0.replace('-', "_"));
        let mut paths = stack
            .iter()
            .filter_map(|frame| frame.function.as_ref()?.strip_prefix(&prefix))
            .peekable();
        paths.peek()?;
        let tests = self.listings.tests(harness);
        let is_inside = |path: &str, test: &str| {
            path.strip_prefix(test).is_some_and(|rest| rest.is_empty() || rest.starts_with("::{"))
        };
        // The outermost, since one test may call another.
        paths.rev().find_map(|path| tests.iter().find(|test| is_inside(path, test)).cloned())
    }

    fn frames(&mut self, stack: Option<&Stack>) -> Vec<Frame> {
        let mut frames = Vec::new();
        for (elf, address) in stack.iter().flat_map(|stack| stack.iter()) {
            let key = Arc::as_ptr(elf).addr();
            let look_up =
                || look_up(self.loaders.entry(key).or_insert_with(|| load(elf)).as_ref(), *address);
            frames.extend_from_slice(self.frames.entry((key, *address)).or_insert_with(look_up));
        }
        frames
    }
}

fn load(elf: &Elf) -> Option<Loader> {
    Loader::new(elf.lasting_path()).ok()
}

/// The functions at `address`, the inlined ones first.
fn look_up(loader: Option<&Loader>, address: u64) -> Vec<Frame> {
    let Some(loader) = loader else { return Vec::new() };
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

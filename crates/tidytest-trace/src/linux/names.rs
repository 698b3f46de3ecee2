//! The whole name of a Rust thread. libtest names each thread after its test.
//!
//! The kernel keeps only the start of a name. The rest is in the handle that std holds in a
//! thread-local variable. Neither layout is promised, so both are searched, and a name counts only
//! if it starts as the kernel's does and no other name does.

use std::sync::OnceLock;

use super::proc;
use super::sys::{THREAD_LOCALS, Tid};

/// The kernel keeps this many bytes of a thread's name.
const SHORT_NAME: usize = 15;
const LONGEST_NAME: u64 = 4096;
/// How many words of thread-local variables are searched.
const SEARCHED_WORDS: i64 = 8192;
const WORD: usize = 8;
/// The name is among the first words of the handle.
const HANDLE_WORDS: usize = 8;
/// Nothing is mapped below this address.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// Reads the names of one program's threads.
#[derive(Default)]
pub(super) struct NameReader {
    /// How far the handle's variable lies from the thread pointer. It is the same for each thread.
    offset: OnceLock<i64>,
}

impl NameReader {
    /// The name of the stopped thread `tid`, which has already told the kernel its name.
    pub(super) fn read(&self, tid: Tid) -> Option<String> {
        self.complete(tid, &proc::thread_name(tid)?)
    }

    /// The name of the stopped thread `tid`, which starts with `short`.
    pub(super) fn complete(&self, tid: Tid, short: &[u8]) -> Option<String> {
        if short.len() < SHORT_NAME {
            return String::from_utf8(short.to_vec()).ok();
        }
        let base = tid.thread_pointer()?;
        if let Some(&offset) = self.offset.get() {
            let handle = tid.read_array(base.wrapping_add_signed(offset)).ok()?;
            return name_in_handle(tid, u64::from_ne_bytes(handle), short);
        }
        let found = thread_locals(tid, base)
            .filter_map(|(offset, word)| Some((offset, name_in_handle(tid, word, short)?)));
        let found: Vec<_> = found.collect();
        let (offset, name) =
            found.first().filter(|(_, name)| found.iter().all(|(_, other)| other == name))?;
        if found.len() == 1 {
            let _ = self.offset.set(*offset);
        }
        Some(name.clone())
    }
}

/// Each word near the thread pointer `base`, with its offset. It ends where the thread's stack does.
fn thread_locals(tid: Tid, base: u64) -> impl Iterator<Item = (i64, u64)> {
    const CHUNK: i64 = 64;
    let chunks = (0..SEARCHED_WORDS / CHUNK).map_while(move |index| {
        let start = (index * THREAD_LOCALS + THREAD_LOCALS.min(0)) * CHUNK * WORD as i64;
        let words = words::<{ CHUNK as usize }>(tid, base.wrapping_add_signed(start))?;
        Some((start..).step_by(WORD).zip(words))
    });
    // Below the variables lies the stack, whose words would be at other offsets in the next thread.
    let stack = tid.registers().map_or(0, |registers| registers.stack_pointer());
    let end = if THREAD_LOCALS < 0 && stack < base { base - stack } else { u64::MAX };
    chunks.flatten().filter(move |(offset, _)| offset.unsigned_abs() < end)
}

/// The text of a pointer and a length in the handle, if that is a C string which starts with `short`.
fn name_in_handle(tid: Tid, handle: u64, short: &[u8]) -> Option<String> {
    if handle < LOWEST_ADDRESS || !handle.is_multiple_of(WORD as u64) {
        return None;
    }
    words::<HANDLE_WORDS>(tid, handle)?.windows(2).find_map(|pair| {
        let (address, length) = (pair[0], pair[1]);
        if address < LOWEST_ADDRESS || length <= short.len() as u64 || length > LONGEST_NAME {
            return None;
        }
        let mut text = vec![1; length as usize];
        tid.read(address, &mut text).ok()?;
        let name = std::ffi::CStr::from_bytes_with_nul(&text).ok()?.to_str().ok()?;
        name.as_bytes().starts_with(short).then(|| name.to_owned())
    })
}

fn words<const N: usize>(tid: Tid, address: u64) -> Option<[u64; N]> {
    let mut words = [[0; WORD]; N];
    tid.read(address, words.as_flattened_mut()).ok()?;
    Some(words.map(u64::from_ne_bytes))
}

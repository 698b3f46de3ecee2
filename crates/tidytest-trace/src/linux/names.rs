//! The whole name of a Rust thread. libtest names each thread after its test.
//!
//! The kernel keeps only the start of a name. The rest is in the handle that std holds in a
//! thread-local variable. Neither layout is promised, so both are searched, and a name counts only
//! if it starts as the kernel's does and no other name does.

use std::sync::Mutex;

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
    /// Where the last search found the handle, from the thread pointer. One of these is std's
    /// variable, which is at the same offset in each thread. A search takes thousands of reads.
    offsets: Mutex<Vec<i64>>,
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
        let mut offsets = self.offsets.lock().unwrap();
        let known = offsets.iter().filter_map(|&offset| {
            let [word] = words(tid, base.wrapping_add_signed(offset))?;
            Some((offset, word))
        });
        let (found, name) = only_name(tid, known, short)
            .or_else(|| only_name(tid, thread_locals(tid, base), short))?;
        *offsets = found;
        Some(name)
    }
}

/// The name in those of `words` that are handles, with their offsets, if they all give the same.
fn only_name(
    tid: Tid,
    words: impl Iterator<Item = (i64, u64)>,
    short: &[u8],
) -> Option<(Vec<i64>, String)> {
    let (offsets, mut names): (Vec<_>, Vec<_>) = words
        .filter_map(|(offset, word)| Some((offset, name_in_handle(tid, word, short)?)))
        .unzip();
    names.dedup();
    let name = names.pop()?;
    names.is_empty().then_some((offsets, name))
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

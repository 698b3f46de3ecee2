//! Hides the vDSO from a program, so that its clock readings and its random draws are system calls.

use super::sys::Tid;

const WORD: usize = 8;
/// The most bytes that the list of variables and the auxiliary vector are taken to have.
const LONGEST_LISTS: usize = 64 * 1024;

/// Takes the vDSO's entry out of the auxiliary vector of `pid`, which has just started a program.
pub(super) fn hide(pid: Tid) -> Option<()> {
    // The stack has a count, the arguments and the variables, each list ended by a 0, and then the vector.
    let stack = pid.registers()?.stack_pointer();
    let variables = stack + (u64::from_ne_bytes(pid.read_array(stack).ok()?) + 2) * WORD as u64;
    let mut bytes = vec![0; LONGEST_LISTS];
    pid.read(variables, &mut bytes).ok()?;
    let words: Vec<_> =
        bytes.as_chunks::<WORD>().0.iter().copied().map(u64::from_ne_bytes).collect();
    let vector = words.iter().position(|&word| word == 0)? + 1;
    let mut keys = words[vector..].iter().step_by(2).take_while(|&&key| key != libc::AT_NULL);
    let entry = vector + 2 * keys.position(|&key| key == libc::AT_SYSINFO_EHDR)?;
    pid.write(variables + (entry * WORD) as u64, &libc::AT_IGNORE.to_ne_bytes()).ok()
}

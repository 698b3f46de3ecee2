//! Under `cargo tidytest` a binary's own guards stand down, and pass their allowances up.
//!
//! If they failed the binary instead, a leak would read as a failed test and go unnamed.

use std::io;
use std::path::Path;

use testmain::Env;
use testmain::internal::executable_id;

use crate::allow::Allowance;
use crate::stored::{append_line, read_lines};

/// Names one executable, so that a guarded binary which a test starts keeps its guards.
const EXECUTABLE: &str = "TIDYTEST_HANDOVER";
const FILE: &str = "TIDYTEST_HANDOVER_FILE";

/// Asks the guards in `executable` to write their allowances to `file`, and check nothing.
pub fn hand_over(env: Env, executable: &Path, file: &Path) -> Env {
    match executable_id(executable) {
        Ok(id) => env.set(EXECUTABLE, id).set(FILE, file),
        Err(_) => env,
    }
}

/// What the guards wrote to `file`.
pub fn handed_allowances(file: &Path) -> io::Result<Vec<Allowance>> {
    Ok(read_lines::<Vec<_>>(file)?.concat())
}

/// Hands `allowances` over if this binary was asked to, and tells whether it was.
pub(crate) fn stand_down(env: &Env, allowances: &[Allowance]) -> io::Result<bool> {
    let (Some(asked), Some(file)) = (env.get(EXECUTABLE), env.get(FILE)) else { return Ok(false) };
    if asked != *executable_id(&std::env::current_exe()?)? {
        return Ok(false);
    }
    if !allowances.is_empty() {
        append_line(file.as_ref(), &allowances)?;
    }
    Ok(true)
}

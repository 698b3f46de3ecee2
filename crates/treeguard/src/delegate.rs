//! Under `cargo tidytest` a binary's own guards check nothing, and pass their allowlists up.
//!
//! If they failed the binary instead, a leak would read as a failed test and go unnamed.

use std::io::{self, Write};
use std::path::Path;

use testmain::Env;
use testmain::process::executable_id;
use testmain::scratch::SharedDir;

use crate::allow::Allowlist;
use crate::encoding::VERSION;
use crate::error::Error;

/// Holds `<version> <log's name> <executable>`. It names one executable, so that a guarded binary
/// which a test starts keeps its guards.
const REQUEST: &str = "TIDYTEST_DELEGATE";
const DIR: &str = "TIDYTEST_DELEGATE_DIR";

/// Takes over from the guards inside one test binary, for a tool that checks around it.
#[derive(Clone, Debug)]
pub struct Delegation {
    dir: SharedDir,
    log: String,
}

impl Delegation {
    /// A delegation that talks through `dir`. No other one there may have the same `id`.
    pub fn new(dir: SharedDir, id: u64) -> Self {
        Self { dir, log: format!("allowlist-{id}") }
    }

    /// Asks the guards in `executable` to check nothing when it runs with the result.
    pub fn request(&self, env: Env, executable: &Path) -> Env {
        match executable_id(executable) {
            Ok(id) => {
                env.set(REQUEST, format!("{VERSION} {} {id}", self.log)).set(DIR, self.dir.path())
            }
            Err(_) => env,
        }
    }

    /// What those guards allow. They say so before any test starts.
    pub fn allowlist(&self) -> Result<Allowlist, Error> {
        let mut allowlist = Allowlist::new();
        for record in self.dir.records(&self.log)? {
            allowlist.add_bytes(&record)?;
        }
        Ok(allowlist)
    }
}

/// Passes `allowlist` up if this binary was asked to, and tells whether it did.
pub(crate) fn pass_up(env: &Env, allowlist: &Allowlist) -> io::Result<bool> {
    let (Some(request), Some(dir)) = (env.get(REQUEST), env.get(DIR)) else { return Ok(false) };
    let request = request.to_string_lossy();
    let (version, rest) = request.split_once(' ').unwrap_or_default();
    if version != VERSION.to_string() {
        let warning =
            "treeguard and cargo tidytest are of different versions, so each checks by itself";
        let _ = writeln!(io::stderr(), "warning: {warning}\nhelp: update the older one");
        return Ok(false);
    }
    let (log, executable) = rest.split_once(' ').unwrap_or_default();
    if executable != executable_id(&std::env::current_exe()?)? {
        return Ok(false);
    }
    if !allowlist.rules().is_empty() {
        SharedDir::at(dir).append(log, &allowlist.to_bytes())?;
    }
    Ok(true)
}

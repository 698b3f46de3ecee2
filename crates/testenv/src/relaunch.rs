//! A test that runs its own binary again stays in the sandbox that it is already in.

use std::path::{Path, PathBuf};

use testmain::{Env, Status};

use crate::defaults::{DIRS, MARKER};
use crate::error::Error;
use crate::origin::Origin;
use crate::paths::{dir_in, resolve};
use crate::rules::Rules;
use crate::{stubs, sys};

/// Keeps what the test set, and supplies what it cleared.
pub(crate) fn resume(origin: &Origin, mut env: Env, rules: &Rules) -> Result<Env, Error> {
    let home = env.get(sys::HOME).map_or_else(|| origin.home.clone(), PathBuf::from);
    for (variable, dir) in &rules.dirs {
        match env.get(variable) {
            Some(value) => check_not_real_home(origin, variable, value.as_ref())?,
            None => env = env.set(variable, dir_in(&home, dir)),
        }
    }
    Ok(stubs::put_on_path(origin.pin_toolchain(env), &origin.home)?)
}

/// Exits if this process was relaunched with an environment that leads back to the real home.
pub(crate) fn refuse_if_unsafe() {
    if let Some(home) = std::env::var_os(MARKER)
        && let Err(error) = check_this_process(home.as_ref())
    {
        Status::not_run(error).exit();
    }
}

fn check_this_process(home: &Path) -> Result<(), Error> {
    let is_moved = |(variable, dir): (&'static str, &str)| {
        let value = PathBuf::from(std::env::var_os(variable)?);
        (value != dir_in(home, dir.as_ref())).then_some((variable, value))
    };
    let moved: Vec<_> = DIRS.into_iter().filter_map(is_moved).collect();
    // With its variable unset or empty, std falls back to the account's own home.
    let lost_home = std::env::home_dir()
        .filter(|found| std::env::var_os(sys::HOME).is_none_or(|set| set != *found));
    if moved.is_empty() && lost_home.is_none() {
        return Ok(());
    }
    let Some(origin) = Origin::of_this_binary(&Env::new()) else { return Ok(()) };
    // A supervisor that has yet to run will supply the variable.
    if let Some(path) = lost_home.filter(|_| testmain::is_supervised()) {
        return Err(Error::RealHome { variable: "`std::env::home_dir`".to_owned(), path });
    }
    moved.iter().try_for_each(|(variable, value)| check_not_real_home(&origin, variable, value))
}

/// The temp directory and the project often lie inside the real home, and may hold fixtures.
fn check_not_real_home(origin: &Origin, variable: &str, value: &Path) -> Result<(), Error> {
    let canonical = |path: &Path| resolve(path, &origin.home);
    let Some(real_home) = origin.real_home.as_deref().map(canonical) else { return Ok(()) };
    let target =
        std::env::current_exe().ok().and_then(|exe| Some(exe.ancestors().nth(3)?.to_owned()));
    let harmless = [
        Some(origin.home.clone()),
        Some(std::env::temp_dir()),
        std::env::current_dir().ok(),
        target,
    ];
    let mut harmless = harmless
        .iter()
        .flatten()
        .map(|dir| canonical(dir))
        .filter(|dir| !real_home.starts_with(dir));
    let path = canonical(value);
    if path.starts_with(&real_home) && !harmless.any(|dir| path.starts_with(dir)) {
        return Err(Error::RealHome { variable: variable.to_owned(), path: value.to_owned() });
    }
    Ok(())
}

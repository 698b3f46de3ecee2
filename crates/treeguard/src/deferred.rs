//! A guard inside a `once` layer ends after nextest does, and could fail nothing. So it passes its
//! settings to each test, whose own process does the checks.

use testmain::Env;

use crate::finding::Place;

/// Every guard watches some neighbours among these.
static PLACES: [Place; 3] = [Place::Tree, Place::Temp, Place::Process];

/// Each guard, the outermost first: the index of its first place, their count, and its globs.
const GUARDS: &str = "TIDYTEST_GUARDS";
const AFTER_GUARD: char = '\u{1e}';
const BEFORE_GLOB: char = '\u{1f}';

/// The places and the globs of one guard.
type Settings = (&'static [Place], Vec<String>);

pub(crate) fn add(env: Env, places: &[Place], globs: &[String]) -> Env {
    let first = PLACES.iter().position(|place| *place == places[0]).unwrap_or(0);
    let globs: String =
        globs.iter().flat_map(|glob| [BEFORE_GLOB].into_iter().chain(glob.chars())).collect();
    let mut guards = env.get(GUARDS).unwrap_or_default();
    guards.push(format!("{first} {}{globs}{AFTER_GUARD}", places.len()));
    env.set(GUARDS, guards)
}

/// The guards that were added to `env`, and `env` without them.
pub(crate) fn take(env: Env) -> (Vec<Settings>, Env) {
    let settings = |text: &str| {
        let mut fields = text.split(BEFORE_GLOB);
        let (first, count) = fields.next()?.split_once(' ')?;
        let places = PLACES.get(first.parse::<usize>().ok()?..)?.get(..count.parse().ok()?)?;
        Some((places, fields.map(str::to_owned).collect()))
    };
    let text = env.get(GUARDS).unwrap_or_default();
    (text.to_string_lossy().split(AFTER_GUARD).filter_map(settings).collect(), env.remove(GUARDS))
}

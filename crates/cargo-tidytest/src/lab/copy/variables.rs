//! The variables that differ on a packager's machine.

use toml::Table;

use crate::project::Project;

/// A variable with its value, or with none if it is not set.
pub(crate) type Variable = (&'static str, Option<&'static str>);

/// The time zone is 14 hours ahead, and the date is the one that Nix gives.
const PACKAGERS: [Variable; 10] = [
    ("USER", None),
    ("LOGNAME", None),
    ("SHELL", None),
    ("TERM", None),
    ("NO_COLOR", Some("1")),
    ("RUST_BACKTRACE", Some("1")),
    ("COLUMNS", Some("40")),
    ("TZ", Some("UTC-14")),
    ("LC_ALL", Some("C")),
    ("SOURCE_DATE_EPOCH", Some("315532800")),
];

/// Those that differ from the user's. A variable keeps its value if `keep-env` names it, or if it is in the `[env]`
/// of a configuration that a packager has too: the package's own, or one outside the `unshipped` files.
pub(super) fn differing(
    project: &Project,
    own: Option<&Table>,
    unshipped: &[std::path::PathBuf],
) -> Vec<Variable> {
    let differs = |&(name, value): &Variable| {
        let set_in = project.cargo().and_then(|cargo| cargo.env_dirs.get(name));
        let is_kept =
            project.settings.sandbox.keep_env.iter().any(|kept| fast_glob::glob_match(kept, name))
                || own.and_then(|config| config.get("env")?.get(name)).is_some()
                || set_in.is_some_and(|dir| {
                    unshipped.iter().all(|file| file.ancestors().nth(2) != Some(dir))
                });
        !is_kept && (std::env::var(name).ok().as_deref() != value || set_in.is_some())
    };
    PACKAGERS.into_iter().filter(differs).collect()
}

//! The `.gitconfig` that a new home starts with.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use testmain::Env;

use crate::sys;

/// A file, not variables, so that a test's own `git config user.name` still wins. Background
/// maintenance would outlive the test, and the system's config may ask for a signing key.
const BASE: &str = "\
[user]
\tname = testenv
\temail = testenv@example.invalid
[commit]
\tgpgSign = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
";

/// The file's text, for a home that is entered from `outer`.
///
/// It carries over `safe.directory`, without which git refuses a checkout that another user owns,
/// as in most container jobs.
pub(crate) fn config(outer: &Env) -> String {
    let mut config = BASE.to_owned();
    for dir in safe_directories(outer) {
        let escaped = dir.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        config += &format!("[safe]\n\tdirectory = \"{escaped}\"\n");
    }
    config
}

fn safe_directories(outer: &Env) -> Vec<String> {
    if !may_have_safe_directories(outer) {
        return Vec::new();
    }
    let mut git = Command::new("git");
    git.args(["config", "--null", "--type=path", "--get-all", "safe.directory"]);
    // Git does not let a repository vouch for itself, so its own config must not be read.
    outer.apply(&mut git).env("GIT_DIR", "").stdin(Stdio::null());
    let listed = git.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listed).split_terminator('\0').map(str::to_owned).collect()
}

/// Starting git would double the cost of a sandbox, so it is asked only when there is a sign.
fn may_have_safe_directories(outer: &Env) -> bool {
    let path = |name| outer.get(name).map(PathBuf::from);
    let home = path(sys::HOME).unwrap_or_default();
    let xdg = path("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git/config");
    let mentions_it = |file: &Path| {
        std::fs::read(file)
            .is_ok_and(|text| text.windows(5).any(|word| word.eq_ignore_ascii_case(b"[safe")))
    };
    [path("GIT_CONFIG_GLOBAL").unwrap_or_else(|| home.join(".gitconfig")), xdg]
        .iter()
        .any(|file| mentions_it(file))
        || ["GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"]
            .iter()
            .any(|name| outer.get(name).is_some())
        || outer.dir().is_ok_and(|dir| sys::belongs_to_another_user(&dir))
}

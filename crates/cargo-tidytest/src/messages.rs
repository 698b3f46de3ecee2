//! Single lines on stderr. Errors are ignored: a closed pipe must not stop the clean-up.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::sync::{LazyLock, RwLock};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use testmain::Secrets;
use treeguard::text::{labelled, printable};

static SECRETS: LazyLock<RwLock<Secrets>> = LazyLock::new(|| Secrets::of_environment().into());

/// Follows cargo's `--color`, or its variable.
pub(crate) fn choose_colour(choice: Option<&OsStr>) {
    match choice.or(std::env::var_os("CARGO_TERM_COLOR").as_deref()).and_then(OsStr::to_str) {
        Some("always") => anstream::ColorChoice::Always.write_global(),
        Some("never") => anstream::ColorChoice::Never.write_global(),
        _ => {}
    }
}

/// Writes `text` to stderr, without its colours where stderr takes none.
pub(crate) fn print(text: &str) {
    let _ = anstream::stderr().write_all(masked(text).as_bytes());
}

/// `text` without the secrets of the user's environment, which a path or a test's last words may hold.
///
/// Command lines need more than this, and were masked when they were recorded.
pub(crate) fn masked(text: &str) -> String {
    SECRETS.read().unwrap().mask(text)
}

/// Masks the secrets among `variables` too, from now on.
pub(crate) fn add_secrets(variables: impl IntoIterator<Item = (OsString, OsString)>) {
    SECRETS.write().unwrap().add(variables);
}

/// Masks `values` too, from now on.
pub(crate) fn add_secret_values(values: Vec<String>) {
    SECRETS.write().unwrap().add_values(values);
}

/// Any further lines of `text`, such as a `help:`, are printed as they are.
pub(crate) fn error(text: &str) {
    let mut lines = text.lines();
    let first = labelled("error", lines.next().unwrap_or_default(), true);
    print(&lines.fold(first, |all, line| all + &printable(line) + "\n"));
}

pub(crate) fn note(text: &str) {
    print(&labelled("note", text, true));
}

/// A line in the manner of cargo's own.
pub(crate) fn step(verb: &str, text: &str) {
    print(&format!("{verb:>13} {}\n", printable(text)));
}

/// A line that counts a search's experiments, on a terminal. It is cleared when it is dropped.
pub(crate) fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>12.cyan.bold} experiment {pos}: {wide_msg}");
    ProgressBar::no_length()
        .with_style(style.expect("the template is valid"))
        .with_prefix("Searching")
        .with_finish(ProgressFinish::AndClear)
}

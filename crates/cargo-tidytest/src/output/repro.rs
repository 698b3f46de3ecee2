//! The shell command that runs one test again, with the user's own flags.

use std::ffi::OsStr;

use testmain::libtest;

use crate::cargo::binaries::crate_name;
use crate::cargo::{Cargo, filterset};
use crate::cli::Options;
use crate::evidence::{Origin, Proof, Replay, TestKind};
use crate::levels::Lint;
use crate::project::Driver;

/// `doctests` has the names of the doctests of the origin's package, if it is one.
pub(super) fn command(
    options: &Options,
    driver: &Driver,
    origin: &Origin,
    doctests: &[String],
) -> Option<String> {
    let mut words = own_name();
    words.extend(options.allow.iter().map(|glob| format!("--allow={glob}")));
    if options.no_trace {
        words.push("--no-trace".to_owned());
    }
    match driver {
        Driver::Cargo(cargo) if cargo.nextest.is_some() => {
            words.extend(for_nextest(cargo, origin)?)
        }
        Driver::Cargo(cargo) => words.extend(for_cargo_test(cargo, origin, doctests)?),
        Driver::Command(program, args) => {
            crate_name(program.as_ref())?;
            words.extend(["exec".to_owned(), "--".to_owned(), text(program)]);
            words.extend(only(&libtest::Args::parse(args), origin.test.as_ref()?));
        }
    }
    Some(command_line(words))
}

/// The command that makes a proved failure happen again. `origin` is the first of its warning. A search
/// fails only for a denied lint, so one that the project's own settings may not deny is given as `to_deny`.
pub(super) fn replay(
    options: &Options,
    driver: &Driver,
    (origin, proof): (&Origin, &Proof),
    to_deny: Option<Lint>,
) -> String {
    let deny = to_deny.map(|lint| format!("--deny={lint}"));
    let Driver::Cargo(cargo) = driver else { return String::new() };
    let mut words = own_name();
    let servers = options.allow.iter().filter(|glob| glob.starts_with("server:"));
    let servers = servers.map(|glob| format!("--allow={glob}"));
    let prefix = match &proof.replay {
        Replay::Token(token) => {
            words.extend(servers.chain(with_token(cargo, origin, token, &proof.tests)));
            return command_line(words);
        }
        Replay::Portable => {
            words.extend(servers.chain(deny).chain(["--portable".to_owned()]));
            String::new()
        }
        Replay::WholeSearch => {
            words.extend(servers.chain(deny));
            words.push("--portable".to_owned());
            words.extend(cargo.nextest.iter().flat_map(|_| ["nextest", "run"]).map(text));
            words.extend(cargo.args.as_given().map(text));
            return command_line(words);
        }
        Replay::Check { member, features } => {
            words.pop();
            words.extend(["check", "-p", member, "--tests", "--no-default-features"].map(text));
            if !features.is_empty() {
                words.push(format!("--features={features}"));
            }
            let manifests = cargo.args.values("--manifest-path");
            words.extend(manifests.map(|path| format!("--manifest-path={}", path.display())));
            return command_line(words);
        }
        Replay::Variable(name, Some(value)) => format!("{name}={value} "),
        Replay::Variable(name, None) => format!("env -u {name} "),
        Replay::Umask(mask) => format!("umask {mask:03o} && "),
    };
    // A prefix brings the condition about, so plain cargo shows the failure.
    if !prefix.is_empty() {
        words.pop();
        if cargo.nextest.is_none() {
            words.push("test".to_owned());
        }
    }
    let selection = match &cargo.nextest {
        Some(_) => for_nextest(cargo, origin),
        None => for_cargo_test(cargo, origin, &proof.doctests),
    };
    words.extend(selection.unwrap_or_default());
    prefix + &command_line(words)
}

fn with_token(cargo: &Cargo, origin: &Origin, token: &str, tests: &[String]) -> Vec<String> {
    let binary = origin.binary.as_ref().and_then(|id| cargo.workspace.binaries.with_id(id));
    let subcommand = cargo.nextest.iter().flat_map(|_| ["nextest", "run"]).map(text);
    let mut words: Vec<_> = subcommand.chain(cargo.args.without_selection().map(text)).collect();
    words.extend(binary.into_iter().flat_map(|binary| binary.selector()));
    words.extend(["--replay", token, "--"].map(str::to_owned));
    [&words, cargo.args.harness_args().options(), &["--exact".to_owned()], tests].concat()
}

fn command_line(words: Vec<String>) -> String {
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

fn own_name() -> Vec<String> {
    let mut words = vec!["cargo".to_owned()];
    if std::env::var_os("RUSTUP_TOOLCHAIN_SOURCE").is_some_and(|source| source == "cli") {
        words.extend(std::env::var("RUSTUP_TOOLCHAIN").map(|toolchain| format!("+{toolchain}")));
    }
    words.push("tidytest".to_owned());
    words
}

fn for_cargo_test(cargo: &Cargo, origin: &Origin, doctests: &[String]) -> Option<Vec<String>> {
    let binary = cargo.workspace.binaries.with_id(origin.binary.as_ref()?)?;
    let mut words: Vec<_> =
        cargo.args.without_selection().map(text).chain(binary.selector()).collect();
    let harness_args = cargo.args.harness_args();
    let tail = match &origin.test {
        Some(test) if origin.kind == TestKind::Doctest => {
            [harness_args.options(), &doctest_filters(test, doctests)].concat()
        }
        Some(test) => only(&harness_args, test),
        // Another harness may need any of its arguments, such as a `--dry-run`.
        None => cargo.args.filters().chain(cargo.args.raw_harness_args()).map(text).collect(),
    };
    if !tail.is_empty() {
        words.push("--".to_owned());
        words.extend(tail);
    }
    Some(words)
}

/// A filterset, since an archive takes no option that chooses a binary.
fn for_nextest(cargo: &Cargo, origin: &Origin) -> Option<Vec<String>> {
    let mut filter = filterset("binary_id", origin.binary.as_ref()?);
    if let Some(test) = &origin.test {
        filter += &format!(" & {}", filterset("test", test));
    }
    let mut words = vec!["nextest".to_owned(), "run".to_owned()];
    words.extend(
        cargo
            .args
            .without_selection()
            .chain(cargo.args.target_selection())
            .map(text)
            .chain(["-E".to_owned(), filter]),
    );
    let harness_args = cargo.args.harness_args();
    if !harness_args.options().is_empty() {
        words.push("--".to_owned());
        words.extend_from_slice(harness_args.options());
    }
    Some(words)
}

fn only(args: &libtest::Args, test: &str) -> Vec<String> {
    [args.options(), &["--exact".to_owned(), test.to_owned()]].concat()
}

/// The shortest arguments that run the doctest `test`, and no other of `all` if they can.
///
/// rustdoc splits its arguments at spaces, so each filter is one word of a name.
fn doctest_filters(test: &str, all: &[String]) -> Vec<String> {
    let starting_with = |filter: &str| {
        let mut args = vec![filter.to_owned()];
        for other in all.iter().filter(|other| *other != test) {
            if libtest::Args::parse(&args).selects(other) {
                args.extend([
                    "--skip".to_owned(),
                    words(other).find(|word| !test.contains(word))?.to_owned(),
                ]);
            }
        }
        Some(args)
    };
    let exact = words(test).filter_map(starting_with).min_by_key(Vec::len);
    exact.unwrap_or_else(|| words(test).last().map(str::to_owned).into_iter().collect())
}

/// Of `src/lib.rs - Ini::write (line 591)`: the file, the item and `591)`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split_whitespace().filter(|word| !word.starts_with('-') && *word != "(line")
}

fn text(word: impl AsRef<OsStr>) -> String {
    word.as_ref().to_string_lossy().into_owned()
}

/// Quotes `word` for a shell. The colons of a test's name stay bare, since no shell minds them.
pub(super) fn quoted(word: String) -> String {
    let without_colons = word.replace(':', "");
    let is_plain = !without_colons.is_empty()
        && shell_escape::escape(without_colons.as_str().into()) == without_colons;
    if is_plain { word } else { shell_escape::escape(word.into()).into_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_doctest_is_run_alone_though_names_contain_each_other() {
        let all = [
            "src/lib.rs - (line 3)",
            "src/lib.rs - (line 13)",
            "src/lib.rs - Ini (line 113)",
            "src/lib.rs - Ini::write (line 23)",
            "src/lib.rs - Ini::write (line 40)",
            "src/a b.rs - Map<K, V>::get (line 13)",
        ]
        .map(String::from);
        for test in &all {
            let args = doctest_filters(test, &all);
            let selected: Vec<_> =
                all.iter().filter(|name| libtest::Args::parse(&args).selects(name)).collect();
            assert_eq!(selected, [test], "{args:?}");
            assert!(args.iter().all(|arg| !arg.contains(' ')));
        }
    }
}

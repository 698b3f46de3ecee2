//! What a cargo command leaves out. A test binary sees only its own arguments.

use std::ffi::OsString;
use std::path::Path;

/// The options that choose packages, targets or tests, and take a value.
const SELECTORS: [&str; 10] = [
    "-p",
    "--package",
    "--exclude",
    "--test",
    "--bin",
    "--example",
    "--bench",
    "-E",
    "--filterset",
    "--partition",
];
const TARGET_KINDS: [&str; 5] = ["--lib", "--bins", "--examples", "--benches", "--doc"];
/// The other options that take a value.
const SETTINGS: &str = "-F --features -P --profile --cargo-profile -j --jobs --test-threads --build-jobs \
    --target --target-dir --manifest-path --config --config-file --color --retries --archive-file \
    --workspace-remap --status-level --final-status-level --success-output --failure-output \
    --message-format --run-ignored --no-tests --max-fail -Z";

/// The words of `command` that leave tests out, if it is `cargo test` or `cargo nextest run`.
pub(crate) fn of(command: &[OsString]) -> String {
    let mut words = command.iter().filter_map(|word| word.to_str());
    if words.next().is_none_or(|program| Path::new(program).file_stem() != Some("cargo".as_ref()))
        || !words.any(|word| matches!(word, "test" | "t" | "run" | "r"))
    {
        return String::new();
    }
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        // A short option may have its value attached, as in `-pserver`.
        let name = if word.starts_with("--") { word.split('=').next() } else { word.get(..2) };
        let name = name.unwrap_or(word);
        let is_selector = SELECTORS.contains(&name) || name == "--skip";
        let takes_value =
            name == word && (is_selector || SETTINGS.split(' ').any(|known| known == name));
        let value = if takes_value { words.next() } else { None };
        if is_selector || TARGET_KINDS.contains(&word) || !word.starts_with('-') {
            kept.extend([word].into_iter().chain(value));
        }
    }
    kept.join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_words_that_leave_tests_out_are_kept() {
        for (command, expected) in [
            ("cargo test --workspace --features a -j 2", ""),
            ("cargo +nightly test --test mcp --release", "--test mcp"),
            (
                "cargo nextest run --profile ci --partition=count:1/3 adds",
                "--partition=count:1/3 adds",
            ),
            ("cargo nextest run --lib -E test(a) -- --skip slow", "--lib -E test(a) --skip slow"),
            ("cargo nextest run -j2 -pserver -Etest(=a)", "-pserver -Etest(=a)"),
            ("npm run test unit", ""),
        ] {
            let words: Vec<_> = command.split(' ').map(Into::into).collect();
            assert_eq!(super::of(&words), expected, "{command}");
        }
    }
}

//! The user's arguments for cargo or nextest, sorted by what they do.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use testmain::libtest;

/// The options that take a value, each with its short form.
const WITH_VALUE: &str = "--package/p --exclude --features/F --profile/P --target --target-dir \
    --manifest-path/m --lockfile-path --config -Z/Z --jobs/j --color --message-format \
    --bin --test --example --bench \
    --build-jobs --cargo-profile --cargo-message-format --rerun/R --run-ignored --partition \
    --platform-filter --filterset/E --filter-expr --test-threads --retries --flaky-result --max-fail \
    --debugger --tracer --no-tests --stress-count --stress-duration --failure-output --success-output \
    --status-level --final-status-level --show-progress --max-progress-running \
    --message-format-version --archive-file --archive-format --extract-to --cargo-metadata \
    --workspace-remap --binaries-metadata --target-dir-remap --build-dir-remap --config-file \
    --user-config-file --tool-config-file";

/// The options that choose among a package's targets, and those that choose among its tests.
const TARGET_SELECTORS: &str =
    "--lib --bin --bins --test --tests --example --examples --bench --benches --all-targets --doc";
const TEST_SELECTORS: &str = "--filterset --filter-expr --partition --rerun";

/// Stands for the name of an option that the user did not give.
const ADDED: &str = "added";

#[derive(Clone, Debug)]
pub(crate) struct Args {
    items: Vec<Item>,
    /// What follows `--`.
    harness_args: Vec<OsString>,
    /// The directory to run Cargo in, if that is not the user's.
    pub(super) dir: Option<PathBuf>,
    /// Whether that holds one member of a larger workspace, and no other.
    pub(super) is_lone_member: bool,
}

/// An option with its value, or a filter.
#[derive(Clone, Debug)]
pub(super) struct Item {
    /// The option's long name; empty for a filter.
    pub(super) name: String,
    pub(super) value: Option<OsString>,
    /// The argument's words, as the user spelled them.
    words: Vec<OsString>,
}

/// Where nextest's subcommand stands among `args`, which may start with its global options.
pub(crate) fn nextest_subcommand(args: &[OsString]) -> Option<usize> {
    let parsed = Args::parse(args.to_vec());
    let position = parsed.items.iter().position(|item| item.name.is_empty())?;
    Some(parsed.items[..position].iter().map(|item| item.words.len()).sum())
}

/// nextest's filterset in which `predicate`, such as `test`, matches exactly `name`.
pub(crate) fn filterset(predicate: &str, name: &str) -> String {
    let escaped = name.replace('\\', "\\\\").replace(')', "\\)").replace(',', "\\,");
    format!("{predicate}(={escaped})")
}

impl Args {
    pub(crate) fn parse(args: Vec<OsString>) -> Self {
        let mut args = args.into_iter();
        let mut items = Vec::new();
        while let Some(arg) = args.next().filter(|arg| arg != "--") {
            let (name, takes_value, attached) = read_option(&arg.to_string_lossy());
            let mut item = Item { name, value: attached.map(OsString::from), words: vec![arg] };
            if takes_value && item.value.is_none() {
                item.value = args.next();
                item.words.extend(item.value.clone());
            }
            items.push(item);
        }
        Self { items, harness_args: args.collect(), dir: None, is_lone_member: false }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.items.iter().any(|item| item.name == name)
    }

    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &OsString> {
        self.items
            .iter()
            .filter(move |item| item.name == name)
            .filter_map(|item| item.value.as_ref())
    }

    /// Whether some tests of the chosen targets may be left out.
    pub(crate) fn filters_tests(&self) -> bool {
        self.items.iter().any(Item::selects_tests) || self.harness_args().is_filtered()
    }

    /// The options and filters before `--` that `wanted` picks, as the user spelled them.
    pub(super) fn words(&self, wanted: impl Fn(&Item) -> bool) -> impl Iterator<Item = &OsString> {
        self.items.iter().filter(move |item| wanted(item)).flat_map(|item| &item.words)
    }

    /// All that the user gave.
    pub(crate) fn as_given(&self) -> impl Iterator<Item = &OsStr> {
        let separator = if self.harness_args.is_empty() { None } else { Some(OsStr::new("--")) };
        let own = self.words(|item| item.name != ADDED).map(OsString::as_os_str);
        own.chain(separator).chain(self.harness_args.iter().map(OsString::as_os_str))
    }

    /// What a run of one test must repeat.
    pub(crate) fn without_selection(&self) -> impl Iterator<Item = &OsString> {
        self.words(|item| {
            !item.selects_tests() && !item.is_among(TARGET_SELECTORS) && item.name != ADDED
        })
    }

    pub(crate) fn target_selection(&self) -> impl Iterator<Item = &OsString> {
        self.words(|item| item.is_among(TARGET_SELECTORS))
    }

    pub(crate) fn filters(&self) -> impl Iterator<Item = &OsString> {
        self.words(|item| item.name.is_empty())
    }

    /// The arguments after `--`, as they were given.
    pub(crate) fn raw_harness_args(&self) -> &[OsString] {
        &self.harness_args
    }

    /// Makes the run go on after a failure, unless the user has said when it is to stop.
    pub(crate) fn go_on_after_failure(&mut self) {
        if !self.has("--fail-fast") && !self.has("--max-fail") {
            self.add_flag("--no-fail-fast");
        }
    }

    /// Makes every binary run, on as many threads as its environment says.
    pub(crate) fn run_all_and_leave_threads_open(&mut self) {
        let mut args = std::mem::take(&mut self.harness_args).into_iter();
        while let Some(arg) = args.next() {
            if arg == "--test-threads" {
                args.next();
            } else if !arg.to_string_lossy().starts_with("--test-threads=") {
                self.harness_args.push(arg);
            }
        }
        self.add_flag("--no-fail-fast");
    }

    /// These arguments, for the copy of the workspace at `manifest`, which is built in `target_dir`.
    pub(crate) fn for_copy(&self, manifest: &Path, target_dir: &Path) -> Self {
        // The copy has fewer dependencies, so its lock file may have to change.
        let replaced = "--manifest-path --target-dir --locked --frozen --offline --no-fail-fast --fail-fast --max-fail --color";
        let mut added = ["--offline", "--no-fail-fast", "--color=never", "--manifest-path"]
            .map(OsString::from)
            .to_vec();
        added.extend([manifest.into(), "--target-dir".into(), target_dir.into()]);
        self.replacing(|item| item.is_among(replaced) || item.name == ADDED, added)
    }

    /// These arguments, with no choice of packages, and only the features of these `members`. Those of a
    /// `dropped` dependency go too.
    pub(crate) fn for_members(
        &self,
        members: &[&cargo_metadata::Package],
        dropped: &[&str],
    ) -> Self {
        let depends_on = |owner: &str| {
            let all = members.iter().flat_map(|member| &member.dependencies);
            !dropped.contains(&owner)
                && all.map(|one| one.rename.as_ref().unwrap_or(&one.name)).any(|name| name == owner)
        };
        let mut own = Vec::new();
        let lists = self.values("--features").filter_map(|list| list.to_str());
        for feature in lists.flat_map(|list| list.split([' ', ','])) {
            let is_member = |owner: &str| members.iter().any(|member| *member.name == owner);
            match feature.split_once('/') {
                None if members.iter().any(|member| member.features.contains_key(feature)) => {
                    own.push(feature)
                }
                Some((owner, name)) if is_member(owner) && members.len() == 1 => own.push(name),
                Some((owner, _)) if is_member(owner) || depends_on(owner.trim_end_matches('?')) => {
                    own.push(feature)
                }
                _ => {}
            }
        }
        let added = own.into_iter().map(|feature| format!("--features={feature}"));
        self.replacing(
            |item| item.is_among("--package --workspace --all --exclude --features"),
            added,
        )
    }

    /// These arguments, in which each option that names a target names only those among `selectors`. The
    /// user may have named another member's.
    pub(crate) fn for_named_targets(&self, mut selectors: BTreeSet<Vec<String>>) -> Self {
        let is_named = |item: &Item| item.is_among("--lib --bin --test --example --bench");
        selectors
            .retain(|words| self.items.iter().any(|item| is_named(item) && item.name == words[0]));
        self.replacing(is_named, selectors.into_iter().flatten())
    }

    /// Whether a filterset may name a package that is not there, which nextest refuses.
    pub(crate) fn has_doubtful_filterset(&self) -> bool {
        self.is_lone_member && (self.has("--filterset") || self.has("--filter-expr"))
    }

    /// These arguments, for a Cargo that runs in `dir`, and so reads none of the checkout's configuration.
    pub(crate) fn in_dir(&self, dir: PathBuf, is_lone_member: bool) -> Self {
        let mut args = Self { dir: Some(dir), is_lone_member, ..self.clone() };
        for item in
            args.items.iter_mut().filter(|item| item.is_among("--config --config-file --target"))
        {
            if let Some(file) = item.value.as_ref().map(Path::new).filter(|file| file.is_file()) {
                let file = OsString::from(crate::paths::resolved(file));
                (item.words, item.value) = (vec![(&item.name).into(), file.clone()], Some(file));
            }
        }
        args
    }

    /// The arguments of `cargo check` for the same tests, with only these `features`.
    pub(crate) fn for_check(&self, features: &str) -> Self {
        let kept = "--manifest-path --target-dir --target --package --offline --config --color -Z";
        let has_targets = self.target_selection().next().is_some();
        let added = [
            if has_targets { "--profile=test" } else { "--tests" },
            "--keep-going",
            "--no-default-features",
            &format!("--features={features}"),
        ];
        self.replacing(|item| !item.is_among(kept) && !item.is_among(TARGET_SELECTORS), added)
    }

    /// These arguments, with `--release` in place of any other profile of Cargo's.
    pub(crate) fn for_release(&self, is_nextest: bool) -> Self {
        let profiles =
            if is_nextest { "--release -r --cargo-profile" } else { "--release -r --profile" };
        self.replacing(|item| item.is_among(profiles), ["--release"])
    }

    /// These arguments, without `--offline`.
    pub(crate) fn online(&self) -> Self {
        self.replacing(|item| item.name == "--offline", [""; 0])
    }

    /// Gives `command` all that comes before `--`, and the directory.
    pub(crate) fn add_to(&self, command: &mut Command) {
        command.args(self.words(|_| true));
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
    }

    /// These arguments, with `selector` in place of those that choose targets.
    pub(crate) fn for_targets(&self, selector: Vec<String>) -> Self {
        self.replacing(|item| item.is_among(TARGET_SELECTORS), selector)
    }

    /// nextest's arguments, for `tests` of `binary`. With none, the user's own choice of its tests holds.
    pub(crate) fn for_binary(&self, binary: &str, tests: &[&str]) -> Self {
        let own = filterset("binary_id", binary);
        if tests.is_empty() {
            // nextest runs what any one filterset chooses.
            let is_filterset = |item: &Item| item.is_among("--filterset --filter-expr");
            let chosen = self
                .items
                .iter()
                .filter(|item| is_filterset(item))
                .filter_map(|item| item.value.as_ref());
            let chosen: Vec<_> = chosen.map(|set| format!("({})", set.display())).collect();
            let chosen = if chosen.is_empty() { "all()".to_owned() } else { chosen.join(" | ") };
            return self.replacing(is_filterset, [format!("--filterset={own} & ({chosen})")]);
        }
        let mut args = self.replacing(Item::selects_tests, [format!("--filterset={own}")]);
        let harness_args = self.harness_args();
        let words = harness_args.options().iter().map(String::as_str).chain(["--exact"]);
        args.harness_args = words.chain(tests.iter().copied()).map(OsString::from).collect();
        args
    }

    /// nextest's arguments, to build and run nothing.
    pub(crate) fn for_build_only(&self) -> Self {
        let runs = "--filterset --filter-expr --no-fail-fast --no-capture --retries --test-threads --no-tests --stress-count --stress-duration";
        self.replacing(|item| item.is_among(runs) || item.name == ADDED, ["--no-run"])
    }

    /// These arguments and `added`.
    pub(crate) fn with(&self, added: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.replacing(|_| false, added)
    }

    pub(super) fn replacing(
        &self,
        is_replaced: impl Fn(&Item) -> bool,
        added: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let kept = self.words(|item| !is_replaced(item)).cloned();
        let items = Self::parse(kept.chain(added.into_iter().map(Into::into)).collect()).items;
        Self { items, ..self.clone() }
    }

    /// Adds an option of our own, which no printed command repeats.
    pub(crate) fn add_flag(&mut self, flag: &str) {
        if !self.items.iter().any(|item| item.words == [flag]) {
            self.items.push(Item { name: ADDED.to_owned(), value: None, words: vec![flag.into()] });
        }
    }

    pub(crate) fn harness_args(&self) -> libtest::Args {
        libtest::Args::parse(&self.harness_args)
    }
}

impl Item {
    fn selects_tests(&self) -> bool {
        self.name.is_empty() || self.is_among(TEST_SELECTORS)
    }

    fn is_among(&self, names: &str) -> bool {
        names.split(' ').any(|name| name == self.name)
    }
}

/// An argument's long name, whether it takes a value, and the value if that is attached.
fn read_option(arg: &str) -> (String, bool, Option<String>) {
    let mut known =
        WITH_VALUE.split_whitespace().map(|entry| entry.split_once('/').unwrap_or((entry, "")));
    if arg.starts_with("--") {
        let (name, value) =
            arg.split_once('=').map_or((arg, None), |(name, value)| (name, Some(value.to_owned())));
        return (name.to_owned(), known.any(|(long, _)| long == name), value);
    }
    let Some(letters) = arg.strip_prefix('-') else { return (String::new(), false, None) };
    // In a cluster such as `-rFserde`, the first letter that takes a value takes the rest.
    for (index, letter) in letters.char_indices() {
        if let Some((long, _)) = known.clone().find(|(_, short)| short.starts_with(letter)) {
            let rest = letters[index + 1..].trim_start_matches('=');
            return (
                long.to_owned(),
                true,
                if rest.is_empty() { None } else { Some(rest.to_owned()) },
            );
        }
    }
    (arg.to_owned(), false, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Args {
        Args::parse(line.split(' ').map(OsString::from).collect())
    }

    fn join<'w>(words: impl Iterator<Item = &'w OsString>) -> String {
        words.map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn options_are_read_in_each_spelling() {
        let args =
            parse("-pa --test it -rF x --features=y -qF=z name -j2 --workspace --lib -- --skip z");
        assert_eq!(join(args.without_selection()), "-pa -rF x --features=y -qF=z -j2 --workspace");
        assert_eq!(join(args.values("--features")), "x y z");
        assert_eq!(join(args.filters()), "name");
    }

    #[test]
    fn nextests_subcommand_may_follow_an_option_whose_value_looks_like_it() {
        let words: Vec<_> =
            "--profile run --color=never run a".split(' ').map(OsString::from).collect();
        assert_eq!(nextest_subcommand(&words), Some(3));
    }
}

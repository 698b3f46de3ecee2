//! The user's arguments for cargo or nextest, sorted by what they do.

use std::ffi::OsString;

use super::targets::inline_runner;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// It shapes the build, so a rerun needs it too. The choice of packages does, by their features.
    Build,
    Other,
}

/// The long name, the short one, whether a value follows, and the role.
const FLAGS: &[(&str, &str, bool, Role)] = &[
    ("--package", "-p", true, Role::Build),
    ("--exclude", "", true, Role::Build),
    ("--workspace", "", false, Role::Build),
    ("--all", "", false, Role::Build),
    ("--features", "-F", true, Role::Build),
    ("--all-features", "", false, Role::Build),
    ("--no-default-features", "", false, Role::Build),
    ("--release", "-r", false, Role::Build),
    ("--profile", "-P", true, Role::Build),
    ("--target", "", true, Role::Build),
    ("--target-dir", "", true, Role::Build),
    ("--manifest-path", "-m", true, Role::Build),
    ("--config", "", true, Role::Build),
    ("-Z", "-Z", true, Role::Build),
    ("--locked", "", false, Role::Build),
    ("--offline", "", false, Role::Build),
    ("--frozen", "", false, Role::Build),
    ("--ignore-rust-version", "", false, Role::Build),
    // nextest's own.
    ("--cargo-profile", "", true, Role::Build),
    ("--config-file", "", true, Role::Build),
    ("--archive-file", "", true, Role::Build),
    ("--workspace-remap", "", true, Role::Build),
    ("--ignore-default-filter", "", false, Role::Build),
    // Listed so that their values are not taken for a test's name.
    ("--bin", "", true, Role::Other),
    ("--test", "", true, Role::Other),
    ("--example", "", true, Role::Other),
    ("--bench", "", true, Role::Other),
    ("--jobs", "-j", true, Role::Other),
    ("--color", "", true, Role::Other),
    ("--message-format", "", true, Role::Other),
];

#[derive(Debug)]
pub(crate) struct Args {
    items: Vec<Item>,
    /// From `--` on.
    tail: Vec<OsString>,
}

#[derive(Debug)]
struct Item {
    /// The long name of a known flag.
    name: &'static str,
    value: Option<OsString>,
    role: Role,
    words: Vec<OsString>,
}

impl Args {
    pub(crate) fn parse(mut args: Vec<OsString>) -> Self {
        let tail = args.split_off(args.iter().position(|arg| arg == "--").unwrap_or(args.len()));
        let mut args = args.into_iter();
        let mut items = Vec::new();
        while let Some(arg) = args.next() {
            let text = arg.to_string_lossy().into_owned();
            let mut item = Item { name: "", value: None, role: Role::Other, words: vec![arg] };
            for &(long, short, takes_value, role) in FLAGS {
                let attached = (text.strip_prefix(long).and_then(|rest| rest.strip_prefix('=')))
                    .or(text.strip_prefix(short).filter(|_| !short.is_empty()));
                if text == long || text == short && !short.is_empty() {
                    item.value = takes_value.then(|| args.next()).flatten();
                    item.words.extend(item.value.clone());
                } else if let Some(value) = attached.filter(|_| takes_value) {
                    item.value = Some(value.trim_start_matches('=').into());
                } else {
                    continue;
                }
                (item.name, item.role) = (long, role);
                break;
            }
            items.push(item);
        }
        Self { items, tail }
    }

    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &OsString> {
        self.items
            .iter()
            .filter(move |item| item.name == name)
            .filter_map(|item| item.value.as_ref())
    }

    /// Everything, for the run itself.
    pub(crate) fn to_pass_on(&self) -> impl Iterator<Item = &OsString> {
        self.words(|item| !item.sets_runner()).chain(&self.tail)
    }

    /// What decides which binaries are built.
    pub(crate) fn for_building(&self) -> impl Iterator<Item = &OsString> {
        self.words(|item| item.name != "--message-format" && item.words[0] != "--no-run")
    }

    /// What a rerun of one test must repeat.
    pub(crate) fn build_flags(&self, with_runner: bool) -> impl Iterator<Item = &OsString> {
        self.words(move |item| item.role == Role::Build && (with_runner || !item.sets_runner()))
    }

    /// What `cargo test` gives to each harness.
    pub(crate) fn for_harness(&self) -> impl Iterator<Item = &OsString> {
        let is_filter = |item: &Item| !item.words[0].as_encoded_bytes().starts_with(b"-");
        self.words(is_filter).chain(self.tail.iter().skip(1))
    }

    fn words(&self, wanted: impl Fn(&Item) -> bool) -> impl Iterator<Item = &OsString> {
        self.items.iter().filter(move |item| wanted(item)).flat_map(|item| &item.words)
    }
}

impl Item {
    /// Such a flag would outrank our runner, which starts that one instead.
    fn sets_runner(&self) -> bool {
        self.name == "--config"
            && self.value.as_deref().is_some_and(|value| inline_runner(value).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_sorted_by_role_in_each_spelling() {
        let line = "-pa --test it -F x --features=y name -j2 -r --target t --workspace -- --skip z";
        let args = Args::parse(line.split(' ').map(OsString::from).collect());
        let join = |words: &mut dyn Iterator<Item = &OsString>| {
            words.map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(join(&mut args.to_pass_on()), line);
        assert_eq!(
            join(&mut args.build_flags(true)),
            "-pa -F x --features=y -r --target t --workspace"
        );

        assert_eq!(join(&mut args.for_harness()), "name --skip z");
        assert_eq!(join(&mut args.values("--features")), "x y");
    }
}

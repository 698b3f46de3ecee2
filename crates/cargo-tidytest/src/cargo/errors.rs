//! Reads the errors of a build, as Cargo and the compiler print them.

use std::path::Path;

/// What Cargo says when it needs a registry or a repository that it has not reached.
const LACKS_DOWNLOAD: [&str; 5] = [
    "offline mode",
    "--offline was specified",
    "failed to download",
    "failed to load source",
    "failed to get `",
];

/// Whether the build failed for want of a download.
pub(crate) fn lacks_download(errors: &str) -> bool {
    failed_package(errors).is_none() && LACKS_DOWNLOAD.iter().any(|words| errors.contains(words))
}

/// The first package that did not compile, or whose build script failed.
pub(crate) fn failed_package(errors: &str) -> Option<&str> {
    errors.lines().find_map(|line| {
        let line = line.strip_prefix("error: ")?;
        let rest = line.strip_prefix("could not compile `");
        rest.or(line.strip_prefix("failed to run custom build command for `"))?
            .split(['`', ' '])
            .next()
    })
}

/// The files that the compiler could not read, or that it wanted for a module.
pub(crate) fn unread_files(errors: &str) -> impl Iterator<Item = &Path> {
    let names = errors.lines().flat_map(|line| {
        if let Some((_, rest)) = line.split_once("couldn't read ") {
            let end = rest.rfind(": ").unwrap_or(rest.len());
            return vec![rest[..end].trim_matches('`')];
        }
        let choices = line.split_once(", create file ").unwrap_or_default().1;
        choices.split('"').skip(1).step_by(2).collect()
    });
    names.map(Path::new)
}

/// Whether the compiler could not find the crate of the dependency `name`.
pub(crate) fn lacks_crate(errors: &str, name: &str) -> bool {
    let name = name.replace('-', "_");
    let forms = [
        "crate `@`",
        "crate for `@`",
        "import `@`",
        "find `@` in the list of imported crates",
        "no `@` in the root",
    ];
    forms.iter().any(|form| errors.contains(&form.replace('@', &name)))
}

/// Whether the code refuses these features on purpose, or they need a nightly compiler.
pub(crate) fn is_refusal(errors: &str) -> bool {
    errors.contains("compile_error!") || errors.contains("[E0554]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_errors_name_files_crates_and_packages() {
        let errors = "error: couldn't read `src/../a b.txt`: No such file or directory (os error 2)
  = help: to create the module `util`, create file \"tests/util.rs\" or \"tests/util/mod.rs\"
error[E0433]: cannot find module or crate `my_rig` in this scope
error: failed to run custom build command for `zither v0.1.0 (/copy)`
error: could not compile `app` (lib test) due to 3 previous errors; offline mode";
        let files = ["src/../a b.txt", "tests/util.rs", "tests/util/mod.rs"].map(Path::new);
        assert_eq!(Vec::from_iter(unread_files(errors)), files);
        assert_eq!(
            ["my-rig", "rig", "util"].map(|name| lacks_crate(errors, name)),
            [true, false, false]
        );
        assert_eq!(failed_package(errors), Some("zither"));
        assert!(!lacks_download(errors) && lacks_download("error: failed to download `a v1.0.0`"));
    }
}

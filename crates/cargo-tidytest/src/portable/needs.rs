//! The two lints that come from the trace alone: `home-read` and `program`.

use std::collections::BTreeSet;
use std::path::Path;

use tidytest_trace::{Action, Effect, Program, Site};
use treeguard::text;

use super::explain::Explainer;
use crate::cargo::binaries::is_doctest;
use crate::evidence::Warning;
use crate::levels::Lint;
use crate::paths::Area;

const RUSTS: &str = "cargo rustc rustdoc rustup rustfmt cargo-fmt cargo-clippy clippy-driver cc ld";
const POSIX: &str = "[ ar awk basename cat chgrp chmod chown cksum cmp comm cp csplit cut date dd df diff dirname du echo env \
    expand expr false find fold getconf grep head id join kill link ln locale logname ls mkdir mkfifo mv nice nl nohup od paste \
    pathchk pr printf ps pwd readlink realpath rm rmdir sed sh sleep sort split stty tail tee test timeout touch tr true tsort tty \
    uname unexpand uniq unlink wc xargs";
/// What these start is the test's own choice. What any other program starts is that program's affair.
const LAUNCHERS: [&str; 4] = ["sh", "bash", "dash", "env"];

pub(super) fn find(explainer: &Explainer<'_>) -> Vec<Warning> {
    let run = explainer.run;
    let origins = |sites: &[Site]| {
        sites.iter().map(|&site| explainer.in_checkout(run.origin(site))).collect::<Vec<_>>()
    };
    let mut warnings = Vec::new();
    for (path, history) in run.trace.paths.iter().map(|(path, history)| (Path::new(path), history))
    {
        let class = run.areas.classify(path);
        let Some(inside) = path.strip_prefix(class.top).ok().filter(|_| class.area == Area::Home)
        else {
            continue;
        };
        let missed = history
            .touches
            .iter()
            .filter(|touch| (touch.action, touch.effect) == (Action::LookUp, Effect::Missing));
        let sites: Vec<_> = missed.map(|touch| touch.site).collect();
        if !sites.is_empty()
            && std::env::home_dir().is_some_and(|home| home.join(inside).symlink_metadata().is_ok())
        {
            warnings.push(Warning::new(
                Lint::HomeRead,
                format!("~/{}", text::path(inside)),
                origins(&sites),
            ));
        }
    }

    let is_tests_own = |site: &&Site| {
        let origin = run.origin(**site);
        let launcher = origin
            .command
            .as_ref()
            .and_then(|command| command.split(' ').next()?.rsplit('/').next());
        origin.test.is_some() && launcher.is_none_or(|launcher| LAUNCHERS.contains(&launcher))
    };
    let (mut names, mut sites) = (BTreeSet::new(), Vec::new());
    for (program, own) in &run.trace.programs {
        let path = Path::new(&program.path);
        let area = run.areas.of(path);
        let is_the_projects = is_doctest(path)
            || area.is_private()
            || matches!(area, Area::Tree | Area::Free)
            || path.starts_with(&explainer.packager.copy.dir);
        let own: Vec<_> = own.iter().filter(is_tests_own).collect();
        if !is_the_projects
            && !own.is_empty()
            && let Some(name) = as_dependency(program)
        {
            // Tests that make a repository of their own are right to, and `git-checkout` names the others.
            sites.extend(own.into_iter().filter(|_| name != "git"));
            names.insert(name);
        }
    }
    warnings.extend(
        (!names.is_empty()).then(|| {
            Warning::new(Lint::Program, Vec::from_iter(names).join(", "), origins(&sites))
        }),
    );
    warnings
}

/// How a packager must provide it, unless every build machine has it so.
fn as_dependency(program: &Program) -> Option<String> {
    let path = Path::new(&program.path);
    let name = path.file_name()?.to_string_lossy();
    let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
    match program.is_by_name {
        _ if is_among(RUSTS) => None,
        true => (!is_among(POSIX)).then(|| name.into_owned()),
        false => (path != Path::new("/bin/sh")).then(|| text::path(path)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_a_dependency_unless_every_builder_has_it_under_that_name() {
        for (path, is_by_name, expected) in [
            ("/usr/bin/git", true, Some("git")),
            ("/usr/bin/sed", true, None),
            ("/usr/bin/sed", false, Some("/usr/bin/sed")),
            ("/bin/sh", false, None),
            ("/opt/rust/bin/cargo", false, None),
        ] {
            assert_eq!(
                as_dependency(&Program { path: path.into(), is_by_name }).as_deref(),
                expected,
                "{path}"
            );
        }
    }
}

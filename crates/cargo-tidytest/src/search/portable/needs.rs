//! The two lints that come from the trace alone: `home-read` and `program`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use tidytest_trace::Program;
use treeguard::text;

use crate::evidence::{Origin, Warning};
use crate::lab::{Access, Lab, Outcome, Scenario, Target};
use crate::levels::Lint;

/// What a build needs in any case.
const RUSTS: &str = "cargo rustc rustdoc cc ld";
/// The programs of POSIX that Debian's `build-essential` brings. `ps` and `kill` are not among them.
const POSIX: &str = "[ ar awk basename cat chgrp chmod chown cksum cmp comm cp csplit cut date dd df diff dirname du echo env \
    expand expr false find fold getconf grep head id join link ln locale logname ls mkdir mkfifo mv nice nl nohup od paste \
    pathchk pr printf pwd readlink realpath rm rmdir sed sh sleep sort split stty tail tee test timeout touch tr true tsort tty \
    uname unexpand uniq unlink wc xargs";
/// What these start is the test's own choice. What any other program starts is that program's affair.
const LAUNCHERS: [&str; 4] = ["sh", "bash", "dash", "env"];

pub(super) fn find(lab: &Lab<'_>, surveys: &[(Scenario, Outcome)]) -> Vec<Warning> {
    let is_in_real_home = |inside: &Path| {
        std::env::home_dir().is_some_and(|home| home.join(inside).symlink_metadata().is_ok())
    };
    let mut locator = lab.locator();
    let mut origin_of = |outcome: &Outcome, access: &Access| {
        Rc::new(outcome.origin(&access.test, access.site, &mut locator))
    };
    let mut readers = BTreeMap::<_, Vec<_>>::new();
    let (mut programs, mut starters) = (BTreeSet::new(), Vec::new());
    for (_, outcome) in surveys {
        for access in &outcome.accesses {
            match &access.target {
                Target::MissingInHome(path) if is_in_real_home(path) => {
                    readers.entry(path).or_default().push(origin_of(outcome, access));
                }
                Target::Program(program) => {
                    let (Some(name), origin) = (as_dependency(program), origin_of(outcome, access))
                    else {
                        continue;
                    };
                    if !is_tests_own(&origin) {
                        continue;
                    }
                    // Tests that make a repository of their own are right to, and `git-checkout` names the others.
                    if name != "git" {
                        starters.push(origin);
                    }
                    programs.insert(name);
                }
                _ => {}
            }
        }
    }
    let home_read = |(path, origins): (&std::path::PathBuf, _)| {
        Warning::new(Lint::HomeRead, format!("~/{}", text::path(path)), origins)
    };
    let mut warnings: Vec<_> = readers.into_iter().map(home_read).collect();
    if !programs.is_empty() {
        warnings.push(Warning::new(Lint::Program, Vec::from_iter(programs).join(", "), starters));
    }
    warnings
}

/// Whether a test chose to start a program, by itself or through a shell.
fn is_tests_own(origin: &Origin) -> bool {
    let launcher =
        origin.command.as_ref().and_then(|command| command.split(' ').next()?.rsplit('/').next());
    origin.test.is_some() && launcher.is_none_or(|launcher| LAUNCHERS.contains(&launcher))
}

/// How a packager must provide it, unless every build machine has it so.
fn as_dependency(program: &Program) -> Option<String> {
    let path = Path::new(&program.path);
    let name = path.file_name()?.to_string_lossy();
    let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
    match program.is_by_name {
        _ if is_among(RUSTS) => None,
        true if is_among(POSIX) => None,
        true => Some(name.into_owned()),
        false if path == Path::new("/bin/sh") => None,
        false => Some(text::path(path)),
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
            ("/usr/bin/ps", true, Some("ps")),
            ("/opt/rust/bin/rustfmt", true, Some("rustfmt")),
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

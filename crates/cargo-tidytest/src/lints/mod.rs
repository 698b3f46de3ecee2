//! Finds, in the trace of one run, the tests that will be flaky or will fail in a sandbox.
//!
//! Each lint is a pure function of the [`Run`].

mod overlap;
mod shared_path;
mod sockets;
mod transient;

use std::collections::HashSet;
use std::path::Path;

use treeguard::{Allowlist, Finding, Place, ToolOutput};

use crate::evidence::{Run, Warning};
use crate::levels::Levels;
use crate::paths::CACHE_TAG;

/// The files that mark a directory as a build's or a cache's, which keeps order by locks of its own.
const BUILD_MARKS: [&str; 4] = [CACHE_TAG, ".rustc_info.json", ".cargo-lock", "tidytest.lock"];

/// What the lints found.
#[derive(Default)]
pub(crate) struct Fired {
    /// Sorted by lint, with the smallest causes first, and then by subject.
    pub(crate) warnings: Vec<Warning>,
    /// The paths that an `allow` entry kept from firing.
    pub(crate) allowed: Vec<Finding>,
}

/// The warnings of `run`, together with those that the searches `proved`.
pub(crate) fn find(run: &Run, proved: &[Warning], allowlist: &Allowlist, levels: &Levels) -> Fired {
    let is_mark = |path: &&Path| {
        path.file_name().is_some_and(|name| BUILD_MARKS.iter().any(|mark| name == *mark))
    };
    let build_dirs: HashSet<_> =
        run.trace.paths.keys().map(Path::new).filter(is_mark).filter_map(Path::parent).collect();
    let (tool_output, mut allowed) = (ToolOutput::new(run.status.passed()), Vec::new());
    // The path as a warning gives it, unless no lint is to fire for it.
    let mut subject = |path: &Path| {
        let finding = run.as_finding(path);
        if allowlist.allows(&finding) {
            allowed.push(finding);
            return None;
        }
        let is_exempt = tool_output.is_artifact(&finding.path)
            || path.ancestors().any(|dir| build_dirs.contains(dir));
        let prefix = match finding.place {
            Place::Temp => "$TMPDIR/",
            Place::Home => "~/",
            _ => "",
        };
        if is_exempt { None } else { Some(format!("{prefix}{}", finding.path_text())) }
    };
    let mut warnings = shared_path::find(run, &mut subject);
    warnings.extend(transient::find(run, &mut subject));
    warnings.extend(sockets::find(run, &mut subject));
    // A proved failure says more than the same lint's warning about the same subject.
    warnings.retain(|own| {
        !proved.iter().any(|proved| (proved.lint, &proved.subject) == (own.lint, &own.subject))
    });
    warnings.extend(proved.iter().cloned());
    warnings.retain(|warning| !levels.is_allowed(warning.lint));
    // A short margin is the flakier. A test that needs more partners is often only a bystander.
    let size = |warning: &Warning| match &warning.proof {
        Some(proof) if warning.lint.is_flaky() => Some((proof.margin, proof.tests.len())),
        _ => None,
    };
    warnings.sort_by(|a, b| (a.lint, size(a), &a.subject).cmp(&(b.lint, size(b), &b.subject)));
    Fired { warnings, allowed }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::{one_for_each_test, script};

    fn fired(run: &Run) -> String {
        let mut allowlist = Allowlist::new();
        allowlist.add("wanted", "/p".as_ref()).unwrap();
        let line = |warning: &Warning| {
            let tests: Vec<_> = one_for_each_test(&warning.origins)
                .iter()
                .filter_map(|origin| origin.test.clone())
                .collect();
            format!("{} {} {}", warning.lint, warning.subject, tests.join(","))
        };
        find(run, &[], &allowlist, &Levels::default())
            .warnings
            .iter()
            .map(line)
            .collect::<Vec<_>>()
            .join("; ")
    }

    #[test]
    #[cfg(unix)]
    fn each_lint_fires_for_its_fault_and_for_no_look_alike() {
        for (script, expected) in [
            ("a write /t/f; b write /t/f", "shared-path $TMPDIR/f a,b"),
            ("a write /t/f; a write /t/f", ""),
            ("a write /t/f; - write /t/f", ""),
            ("a append /t/log; b append /t/log", ""),
            ("a create /t/f; b remove /t/f missing", "shared-path $TMPDIR/f a,b"),
            ("a remove /t/f missing; b remove /t/f missing", ""),
            ("a mkdir /t/d; b mkdir /t/d taken", ""),
            (
                "a mkdir /t/d; b write /t/d/f; a write /t/d/f; a rmdir /t/d",
                "shared-path $TMPDIR/d a,b",
            ),
            ("a write /t/x.lock; b write /t/x.lock", ""),
            ("a write /t/guard; a lock /t/guard; b write /t/guard", ""),
            ("a write /t/wanted; b write /t/wanted", ""),
            ("a write /t/b/.cargo-lock; a write /t/b/f; b write /t/b/f", ""),
            ("a write /t/f lock=l; b write /t/f lock=l", ""),
            ("a write /t/f lock=l; b write /t/f read-lock=l", ""),
            ("a write /t/f read-lock=l; b write /t/f read-lock=l", "shared-path $TMPDIR/f a,b"),
            ("a write /t/f lock=l; b write /t/f lock=m", "shared-path $TMPDIR/f a,b"),
            (
                "a write /t/f lock=l; b write /t/f lock=l; c write /t/f",
                "shared-path $TMPDIR/f a,b,c",
            ),
            (
                "a write /t/f via=serial_test::serial_code_lock::run; b write /t/f via=serial_test::serial_code_lock::run",
                "",
            ),
            ("a rmdir /t/d once=init; a mkdir /t/d once=init; b write /t/d/f", ""),
            ("a bind 127.0.0.1:80; b bind 127.0.0.1:80", "shared-port 127.0.0.1:80 a,b"),
            ("a bind 127.0.0.1:80; b bind 127.0.0.2:80", ""),
            ("a bind 0.0.0.0:80; b bind 127.0.0.1:80 taken", "shared-port 0.0.0.0:80 a,b"),
            ("a bind 127.0.0.1:80 lock=l; b bind 127.0.0.1:80 lock=l", ""),
            (
                "a bind 127.0.0.1:80 in=f; b bind 127.0.0.1:80 taken in=f; b bind 127.0.0.1:81 in=f; c bind 127.0.0.1:80 in=f",
                "",
            ),
            (
                "a bind 127.0.0.1:80 in=f; a bind 127.0.0.1:81 in=f; b bind 127.0.0.1:80 in=f",
                "shared-port 127.0.0.1:80 a,b",
            ),
            ("a mkdir /p/d; a write /p/d/f; a remove /p/d/f; a rmdir /p/d", "tree-write d a"),
            ("a write /p/f left", ""),
            ("a remove /p/f missing; a mkdir /p/src old taken", ""),
            ("a remove /tmp/d/f old; a rmdir /tmp/d old", "temp-delete /tmp/d a"),
            ("a write /tmp/f; a remove /tmp/f", ""),
            ("a write /h/f; a remove /h/f", "home-write ~/f a"),
            ("a remove /h/f missing", "home-write ~/f a"),
            ("a look /h/d missing via=std::fs::remove_dir_all", "home-write ~/d a"),
            ("a look /h/d missing in=remove_dir_all_later", ""),
            ("a write /h/.local/run/f; a remove /h/.local/run/f", ""),
        ] {
            assert_eq!(fired(&script::run(script)), expected, "{script}");
        }
    }

    #[test]
    #[cfg(unix)]
    fn tests_that_the_project_runs_one_at_a_time_share_nothing() {
        let run = |change: fn(&mut Run)| {
            let mut run = script::run("a write /t/f; b write /t/f");
            run.launches.get_mut(&0).unwrap().group = Some("db".into());
            change(&mut run);
            fired(&run)
        };
        assert_eq!(run(|run| run.scope.is_serial = true), "");
        assert_eq!(run(|run| run.scope.serial_groups.push("db".into())), "");
        assert_eq!(
            run(|run| run.scope.serial_groups.push("other".into())),
            "shared-path $TMPDIR/f a,b"
        );
    }
}

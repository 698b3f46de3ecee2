//! A runner's part in a run under a packager's conditions: which tests it runs, and which failed.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use testmain::libtest;

use super::config::RunConfig;
use crate::cargo::binaries::is_doctest;

/// Narrows the `words` of a launch of `binary` to the wanted tests. It tells whether there are any.
pub(super) fn narrow(config: &RunConfig, binary: Option<&str>, words: &mut Vec<OsString>) -> bool {
    let Some(only) = config.manner.packaged().and_then(|packaged| packaged.only.as_ref()) else {
        return true;
    };
    let args = libtest::Args::parse(&words[1..]);
    if args.runs_no_test() || is_doctest(words[0].as_ref()) {
        return true;
    }
    let Some(tests) = binary.and_then(|binary| only.get(binary)) else { return false };
    if config.cargo.uses_nextest {
        return words.iter().any(|word| tests.iter().any(|test| word == &**test));
    } else if words[0] == config.cargo.rustdoc {
        // rustdoc splits a filter at spaces, so only the line's number can be given.
        words.extend(
            tests.iter().filter_map(|test| {
                Some(format!("--test-args={}", test.rsplit(' ').next()?).into())
            }),
        );
    } else if !tests.is_empty() {
        words.truncate(1);
        words.extend(
            [args.options(), &["--exact".to_owned()], tests].concat().into_iter().map(Into::into),
        );
    }
    true
}

/// The file that takes a harness's output, since not every failure is seen by a tracer.
pub(super) struct Output(Option<PathBuf>);

impl Output {
    pub(super) fn capture(config: &RunConfig, launch: u64, command: &mut Command) -> Result<Self> {
        let is_wanted = config.manner.packaged().is_some()
            && !config.cargo.uses_nextest
            && !is_doctest(command.get_program().as_ref());
        let file = is_wanted.then(|| config.ipc_dir.join(format!("output-{launch}")));
        if let Some(file) = &file {
            command.stdout(fs_err::File::create(file)?.into_file());
        }
        Ok(Self(file))
    }

    pub(super) fn failed_tests(self) -> Result<Vec<String>> {
        let bytes = self.0.map(fs_err::read).transpose()?.unwrap_or_default();
        Ok(crate::libtest::read(&String::from_utf8_lossy(&bytes), true)
            .failed
            .into_iter()
            .collect())
    }
}

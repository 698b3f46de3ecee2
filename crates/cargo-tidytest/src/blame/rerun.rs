//! The command that shows a culprit's leak again.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;

use serde::Deserialize;
use treeguard::internal::{Culprit, path_text};

use super::Case;
use super::evidence::Suspect;
use super::unit::{Kind, Unit};
use crate::cargo::{self, Cargo};
use crate::plan::Launch;
use crate::run::Subject;

pub(super) struct Commands<'r> {
    case: &'r Case<'r>,
    /// The flags that pick each test binary, by its file name.
    selectors: OnceCell<HashMap<PathBuf, Vec<String>>>,
}

#[derive(Deserialize)]
struct Artifact {
    executable: PathBuf,
    target: ArtifactTarget,
}

#[derive(Deserialize)]
struct ArtifactTarget {
    name: String,
    kind: Vec<String>,
}

impl<'r> Commands<'r> {
    pub(super) fn new(case: &'r Case<'r>) -> Self {
        Self { case, selectors: OnceCell::new() }
    }

    pub(super) fn culprit(&self, unit: &Unit<'_>, suspect: &Suspect) -> Culprit {
        let mut words = vec!["cargo".to_owned(), "tidytest".to_owned()];
        words.extend(self.case.globs.iter().map(|glob| format!("--allow={glob}")));
        words.extend(suspect.without.iter().map(|path| format!("--without={}", path_text(path))));
        words.extend(
            suspect.originals.iter().map(|path| format!("--with-original={}", path_text(path))),
        );
        match self.case.subject {
            Subject::Command(launch) => {
                words.extend(
                    ["exec", "--", &launch.program.path().to_string_lossy()].map(String::from),
                );
            }
            Subject::Cargo(cargo) => {
                if let Kind::Nextest { .. } = unit.kind {
                    words.extend(["nextest", "run"].map(String::from));
                }
                words.extend(cargo.args.build_flags(true).map(|flag| flag.display().to_string()));

                words.extend(self.selector(cargo, unit, &suspect.name));
                words.extend((!suspect.args.is_empty()).then(|| "--".to_owned()));
            }
        }
        words.extend(suspect.args.iter().cloned());
        let quoted: Vec<_> =
            words.into_iter().map(|word| shell_escape::escape(word.into())).collect();
        Culprit { name: suspect.name.clone(), rerun: quoted.join(" ") }
    }

    fn selector(&self, cargo: &Cargo, unit: &Unit<'_>, test: &str) -> Vec<String> {
        match &unit.kind {
            Kind::Doctests(_) => vec!["--doc".to_owned()],
            Kind::Nextest { launches, .. } => nextest_selector(launches[test]),
            Kind::Binary => {
                let selectors = self.selectors.get_or_init(|| selectors(cargo));
                let name = unit.launch.program.path().file_name().map(PathBuf::from);
                name.and_then(|name| selectors.get(&name).cloned()).unwrap_or_default()
            }
        }
    }
}

/// nextest builds benches and examples, and runs ignored tests, only when asked.
fn nextest_selector(launch: &Launch) -> Vec<String> {
    let id = launch.var("NEXTEST_BINARY_ID").map(|id| id.as_os_str().display().to_string());
    let target = id.as_ref().and_then(|id| id.split_once("::")?.1.split_once('/'));
    let mut flags: Vec<_> =
        target.iter().flat_map(|(kind, name)| [format!("--{kind}"), name.to_string()]).collect();
    flags.extend(id.iter().flat_map(|id| ["-E".to_owned(), format!("binary_id(={id})")]));
    flags.extend(
        launch
            .args
            .iter()
            .any(|arg| arg.as_os_str() == "--ignored")
            .then(|| "--run-ignored=all".to_owned()),
    );
    flags
}

/// A library and a binary often share a name, so only cargo can tell which a file is.
fn selectors(cargo: &Cargo) -> HashMap<PathBuf, Vec<String>> {
    let mut command = cargo::program();
    command.args(["test", "--no-run", "--message-format=json"]).args(cargo.args.for_building());
    let stdout =
        command.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    let artifacts =
        stdout.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    let entry = |Artifact { executable, target }| {
        let flags = match target.kind.first()?.as_str() {
            kind @ ("bin" | "test" | "example" | "bench") => vec![format!("--{kind}"), target.name],
            _ => vec!["--lib".to_owned()],
        };
        Some((executable.file_name()?.into(), flags))
    };
    artifacts.filter_map(entry).collect()
}

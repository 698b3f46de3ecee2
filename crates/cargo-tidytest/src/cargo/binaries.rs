//! Which target of which package a test binary was built from.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cargo_metadata::{Package, TargetKind};
use serde::{Deserialize, Serialize};

use crate::evidence::TestKind;
use crate::paths::StoredPath;

/// The name that rustdoc gives to each doctest's binary.
const DOCTEST_NAME: &str = "rust_out";

/// The targets of a workspace that can hold tests.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Binaries(Vec<Binary>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Binary {
    package: String,
    name: String,
    kind: Kind,
    source: StoredPath,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Kind {
    Lib,
    Doc,
    Bin,
    Test,
    Bench,
    Example,
}

impl Binaries {
    pub(super) fn of(packages: &[Package]) -> Self {
        let mut binaries = Vec::new();
        for (package, target) in packages
            .iter()
            .flat_map(|package| package.targets.iter().map(move |target| (package, target)))
        {
            let kinds: &[Kind] = match target.kind.first() {
                Some(TargetKind::CustomBuild) => &[],
                Some(TargetKind::Bin) => &[Kind::Bin],
                Some(TargetKind::Test) => &[Kind::Test],
                Some(TargetKind::Bench) => &[Kind::Bench],
                Some(TargetKind::Example) => &[Kind::Example],
                _ => &[Kind::Lib, Kind::Doc],
            };
            let (package, source) = (package.name.to_string(), StoredPath::from(&target.src_path));
            binaries.extend(kinds.iter().map(|&kind| Binary {
                package: package.clone(),
                name: target.name.clone(),
                kind,
                source: source.clone(),
            }));
        }
        Self(binaries)
    }

    /// Whether `name` is that of one of these crates, as code spells it.
    pub(crate) fn has_crate(&self, name: &str) -> bool {
        self.0.iter().any(|binary| binary.name.replace('-', "_") == name)
    }

    /// The names of these crates, as code spells them.
    pub(crate) fn crate_names(&self) -> Vec<String> {
        self.0.iter().map(|binary| binary.name.replace('-', "_")).collect()
    }

    pub(crate) fn with_id(&self, id: &str) -> Option<&Binary> {
        self.0.iter().find(|binary| binary.id() == id)
    }

    /// The target behind `program`: a test binary, a doctest or rustdoc.
    pub(crate) fn find(&self, program: &Path, package: Option<&str>) -> Option<&Binary> {
        let mut own =
            self.0.iter().filter(|binary| package.is_none_or(|package| package == binary.package));
        let Some(name) = crate_name(program) else {
            let runs_doctests =
                is_doctest(program) || program.file_stem().is_some_and(|name| name == "rustdoc");
            if !runs_doctests || package.is_none() {
                return None;
            }
            return own.find(|binary| binary.kind == Kind::Doc);
        };
        let named: Vec<_> = own
            .filter(|binary| binary.kind != Kind::Doc && binary.name.replace('-', "_") == name)
            .collect();
        if let [only] = named[..] {
            return Some(only);
        }
        // A library and a program may share a name. The first source is the crate's root.
        let root = sources(program).into_iter().next()?;
        let by_path = named.iter().find(|binary| binary.source.ends_with(&root));
        // In a copy of the workspace, only the file's name may be the same.
        by_path
            .or_else(|| named.iter().find(|binary| binary.source.file_name() == root.file_name()))
            .copied()
    }
}

impl Binary {
    /// The id that nextest gives it. Doctests, which nextest does not run, get one in that manner.
    pub(crate) fn id(&self) -> String {
        match self.kind {
            Kind::Lib => self.package.clone(),
            Kind::Test => format!("{}::{}", self.package, self.name),
            kind => format!("{}::{}/{}", self.package, kind.name(), self.name),
        }
    }

    /// The arguments that make `cargo test` choose it.
    pub(crate) fn selector(&self) -> Vec<String> {
        let option = format!("--{}", self.kind.name());
        if matches!(self.kind, Kind::Lib | Kind::Doc) {
            vec![option]
        } else {
            vec![option, self.name.clone()]
        }
    }

    /// The root file of its crate.
    pub(crate) fn source(&self) -> &Path {
        &self.source
    }

    pub(crate) fn test_kind(&self) -> TestKind {
        match self.kind {
            Kind::Doc => TestKind::Doctest,
            Kind::Test | Kind::Bench => TestKind::Integration,
            Kind::Lib | Kind::Bin | Kind::Example => TestKind::Unit,
        }
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Lib => "lib",
            Self::Doc => "doc",
            Self::Bin => "bin",
            Self::Test => "test",
            Self::Bench => "bench",
            Self::Example => "example",
        }
    }
}

/// The files that the test binary `program` was compiled from, absolute or from the workspace's root.
pub(crate) fn sources(program: &Path) -> Vec<PathBuf> {
    let rules = std::fs::read_to_string(program.with_extension("d")).unwrap_or_default();
    let first = rules.lines().next().unwrap_or_default().replace("\\ ", "\0");
    let files = first.split_once(": ").unwrap_or_default().1.split_whitespace();
    files.map(|file| file.replace('\0', " ").into()).collect()
}

/// Whether the test binary `program` was compiled with the value of `variable` in it.
pub(crate) fn holds_variable(program: &Path, variable: &str) -> bool {
    let rules = std::fs::read_to_string(program.with_extension("d")).unwrap_or_default();
    rules.contains(&format!("# env-dep:{variable}="))
}

/// The size and the time of writing of `program`, which change when it is built again.
pub(crate) fn version(program: &Path) -> Option<(u64, SystemTime)> {
    let metadata = program.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

pub(crate) fn is_doctest(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name == DOCTEST_NAME)
}

/// The crate in a test binary's name. Cargo adds a hash to that, and not to what `cargo run` runs.
pub(crate) fn crate_name(program: &Path) -> Option<&str> {
    let (name, hash) = program.file_stem()?.to_str()?.rsplit_once('-')?;
    if hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        Some(name)
    } else {
        None
    }
}

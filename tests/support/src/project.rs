//! Real cargo runs: on this workspace, and on small projects made for one test.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use crate::{Dirs, JsonReport, Run, write};

/// This workspace's root.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The cargo that built these tests.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Cargo sets these for a test, and some build scripts run again when they change.
    let is_per_package =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_per_package)
    {
        cargo.env_remove(name);
    }
    cargo.env("CARGO_TERM_COLOR", "never");
    cargo
}

/// The `cargo-tidytest` that Cargo built for the running tests, which must be that package's.
pub fn tool() -> PathBuf {
    let deps = std::env::current_exe().unwrap().with_file_name("");
    deps.with_file_name("cargo-tidytest").with_extension(std::env::consts::EXE_EXTENSION)
}

/// Builds a binary of another package of this workspace.
pub fn binary(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let build = || {
        let mut build = cargo();
        build.current_dir(workspace()).args([
            "build",
            "--locked",
            "--workspace",
            "--message-format=json",
        ]);
        // An example brings in the dev-dependencies' features, so nothing is built a second way.
        let ran = build.args(["--bin", name, "--example", "write_speed"]).run_to_end().exits(0);
        let messages = ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut named = messages.filter(|message| message["target"]["name"] == name);
        named.find_map(|message| Some(message["executable"].as_str()?.into())).unwrap()
    };
    BUILT.lock().unwrap().entry(name.to_owned()).or_insert_with(build).clone()
}

/// Makes `command` a run of its own, whatever guards or runner this one is under.
pub(crate) fn leave_outer_run(command: &mut Command, temp: &Path, home: &Path) {
    for (name, _) in std::env::vars_os() {
        if ["TIDYTEST_", "NEXTEST", "XDG_", "GITHUB_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    for (name, directory) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let default = || std::env::home_dir().unwrap_or_default().join(directory).into();
        command.env(name, std::env::var_os(name).unwrap_or_else(default));
    }
    command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, temp)));
    command.envs(["HOME", "USERPROFILE"].map(|name| (name, home)));
    command.env("RUST_BACKTRACE", "0");
}

/// A package in a temp directory, with a decoy home and a temp directory of its own.
pub struct Project {
    dirs: Dirs,
    target: Option<PathBuf>,
}

impl Project {
    /// A package `app`, whose library is `source`. Its path has a space in it.
    pub fn new(source: &str) -> Self {
        Self::empty().file("Cargo.toml", &Self::manifest("app")).file("src/lib.rs", source)
    }

    /// A directory with no file.
    pub fn empty() -> Self {
        Self { dirs: Dirs::new(crate::short_tempdir(), "my app"), target: None }
    }

    /// A committed copy of a package in `tests/projects`.
    pub fn example(name: &str) -> Self {
        let (project, source) = (Self::empty(), workspace().join("tests/projects").join(name));
        for (path, content) in crate::contents(&source) {
            if let Some(content) = content {
                write(project.dir().join(path), content);
            }
        }
        project.committed()
    }

    /// A package whose library is `source`, with dev-dependencies on crates of this workspace.
    ///
    /// All such projects share a target directory, so the package is named after the test.
    pub fn using(crates: &[&str], source: &str) -> Self {
        let name = std::thread::current().name().unwrap().replace("::", "-");
        let mut project = Self::empty().file("src/lib.rs", source);
        project.target = Some(tool().with_file_name("projects"));
        std::fs::copy(workspace().join("Cargo.lock"), project.dir().join("Cargo.lock")).unwrap();
        project.file("Cargo.toml", &(Self::manifest(&name) + &Self::dev_dependencies(crates)))
    }

    /// The `[package]` table.
    pub fn manifest(name: &str) -> String {
        format!("[package]\nname = {name:?}\nversion = \"0.1.0\"\nedition = \"2024\"\n")
    }

    /// The `[dev-dependencies]` table.
    pub fn dev_dependencies(crates: &[&str]) -> String {
        let line =
            |name: &&str| format!("{name}.path = {:?}\n", workspace().join("crates").join(name));
        format!("[dev-dependencies]\n{}", crates.iter().map(line).collect::<String>())
    }

    /// Adds or replaces a file.
    pub fn file(self, path: &str, content: &str) -> Self {
        write(self.dir().join(path), content);
        self
    }

    /// Adds text to the manifest.
    pub fn with_toml(self, text: &str) -> Self {
        let manifest = self.read("Cargo.toml") + text + "\n";
        self.file("Cargo.toml", &manifest)
    }

    /// A file's text.
    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.dir().join(path)).unwrap()
    }

    /// Makes `command` run here, with `cargo tidytest` on its PATH.
    pub fn enter(&self, mut command: Command) -> Command {
        leave_outer_run(&mut command, &self.temp(), &self.home());
        let path = std::env::var_os("PATH").unwrap();
        let tools = tool().with_file_name("");
        command.env(
            "PATH",
            std::env::join_paths([tools].into_iter().chain(std::env::split_paths(&path))).unwrap(),
        );
        match &self.target {
            Some(target) => command.env("CARGO_TARGET_DIR", target),
            None => command.env_remove("CARGO_TARGET_DIR"),
        };
        command.env("CARGO_NET_OFFLINE", "true").env("CARGO_TERM_COLOR", "never");
        command.env("OUTSIDE", self.root()).current_dir(self.dir());
        command
    }

    /// `cargo` with these arguments, which are split at spaces.
    pub fn cargo(&self, args: &str) -> Command {
        let mut command = self.enter(cargo());
        command.args(args.split_whitespace());
        command
    }

    /// `cargo tidytest` with these arguments. It writes the report that [`Self::findings`] reads.
    pub fn tidytest(&self, args: &str) -> Command {
        let mut command = self.enter(Command::new(tool()));
        command
            .args(["tidytest", "--report-json"])
            .arg(self.outside("report.json"))
            .args(args.split_whitespace());
        command
    }

    /// `cargo tidytest exec` on a shell script.
    pub fn exec(&self, options: &str, script: &str) -> Command {
        let mut command = self.tidytest(&format!("{options} exec -- sh -c"));
        command.arg(script);
        command
    }

    /// Runs a shell script here, unguarded, and gives what it printed. It must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.enter(Command::new("sh")).args(["-ec", script]).run_to_end().exits(0).stdout
    }

    /// Makes it a git repository, with all its files in one commit.
    pub fn committed(self) -> Self {
        self.shell("git init -q; git add -A; git -c user.name=a -c user.email=a@example.invalid commit -qm first");
        self
    }

    /// The last JSON report.
    pub fn report(&self) -> JsonReport {
        JsonReport::read(&self.outside("report.json"))
    }

    /// Its [findings](JsonReport::findings).
    pub fn findings(&self) -> Vec<String> {
        self.report().findings()
    }
}

impl std::ops::Deref for Project {
    type Target = Dirs;

    fn deref(&self) -> &Dirs {
        &self.dirs
    }
}

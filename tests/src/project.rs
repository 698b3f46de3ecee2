//! Real cargo runs: on this workspace, and on small projects made for one test.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use crate::{Folders, Run, write};

/// This workspace's root.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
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

/// Builds one of this workspace's binaries.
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
        if ["TIDYTEST_", "NEXTEST", "XDG_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    for (name, folder) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let default = || std::env::home_dir().unwrap_or_default().join(folder).into();
        command.env(name, std::env::var_os(name).unwrap_or_else(default));
    }
    command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, temp)));
    command.envs(["HOME", "USERPROFILE"].map(|name| (name, home)));
    command.env("RUST_BACKTRACE", "0");
}

/// A package in a temp folder, with a decoy home and a temp folder of its own.
pub struct Project {
    folders: Folders,
    target: Option<PathBuf>,
}

impl Project {
    /// A package `app`, whose library is `source`. Its path has a space in it.
    pub fn new(source: &str) -> Self {
        Self::empty().file("Cargo.toml", &Self::manifest("app")).file("src/lib.rs", source)
    }

    /// A folder with no file.
    pub fn empty() -> Self {
        Self { folders: Folders::new(tempfile::tempdir().unwrap(), "my app"), target: None }
    }

    /// A package whose library is `source`, with dev-dependencies on crates of this workspace.
    ///
    /// All such projects share a target folder, so the package is named after the test.
    pub fn using(crates: &[&str], source: &str) -> Self {
        let name = std::thread::current().name().unwrap().replace("::", "-");
        let mut project = Self::empty().file("src/lib.rs", source);
        project.target = Some(binary("cargo-tidytest").with_file_name("projects"));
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
        let tools = binary("cargo-tidytest").with_file_name("");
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
        let mut command = self.enter(Command::new(binary("cargo-tidytest")));
        command
            .args(["tidytest", "--report-json"])
            .arg(self.outside("report.json"))
            .args(args.split_whitespace());
        command
    }

    /// The last JSON report.
    pub fn report(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.outside("report.json")).unwrap()).unwrap()
    }

    /// Its findings, each as `place change path`, then ` by ` and any tests.
    pub fn findings(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let line = |finding: &Value| {
            let what = ["place", "change", "path"].map(|key| text(&finding[key])).join(" ");
            let tests: Vec<_> = finding["tests"].as_array().unwrap().iter().map(text).collect();
            if tests.is_empty() { what } else { format!("{what} by {}", tests.join(", ")) }
        };
        self.report()["findings"].as_array().unwrap().iter().map(line).collect()
    }
}

impl std::ops::Deref for Project {
    type Target = Folders;

    fn deref(&self) -> &Folders {
        &self.folders
    }
}

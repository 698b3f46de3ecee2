//! nextest's configuration: where it writes, and what would keep its tests from our runner.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use quick_xml::events::{BytesStart, Event};
use testmain::scratch::SharedDir;
use toml::{Table, Value};

use super::args::Args;
use crate::paths::resolved;

const OWN_JUNIT: &str = "nextest-junit.xml";
const TARGET_RUNNER: &str = "target-runner";

#[derive(Clone)]
pub(crate) struct Nextest {
    config: Table,
    profile: String,
    /// The directory that this run's profile writes to.
    profile_dir: PathBuf,
    /// The names of the wrappers that run without the user's own target runner.
    pub(crate) wrappers_without_runner: Vec<String>,
    /// Whether `config` is no longer the user's file.
    is_rewritten: bool,
}

impl Nextest {
    /// nextest itself reports a file that does not parse.
    pub(super) fn load(args: &Args, root: &Path, user_has_runner: bool) -> Self {
        let file = args
            .values("--config-file")
            .last()
            .map_or_else(|| root.join(".config/nextest.toml"), PathBuf::from);
        let config: Table = std::fs::read_to_string(file)
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or_default();
        let store = config
            .get("store")
            .and_then(|store| store.get("dir")?.as_str())
            .unwrap_or("target/nextest");
        let profile = args
            .values("--profile")
            .last()
            .cloned()
            .or_else(|| std::env::var_os("NEXTEST_PROFILE"));
        let profile =
            profile.map_or_else(|| "default".to_owned(), |name| name.display().to_string());
        let profile_dir = root.join(store).join(&profile);
        let mut nextest = Self {
            config,
            profile,
            profile_dir,
            wrappers_without_runner: Vec::new(),
            is_rewritten: false,
        };
        nextest.put_runner_around_wrappers(user_has_runner);
        nextest
    }

    /// What nextest itself writes during the run.
    pub(super) fn outputs(&self) -> Vec<PathBuf> {
        self.junit_files().chain([self.profile_dir.clone()]).map(|path| resolved(&path)).collect()
    }

    /// Whether this run's profile, or the default one, asks for one thread.
    pub(super) fn is_serial(&self) -> bool {
        let threads = |profile: &str| self.config.get("profile")?.get(profile)?.get("test-threads");
        threads(&self.profile).or_else(|| threads("default")) == Some(&1.into())
    }

    /// The test groups that run one test at a time.
    pub(crate) fn serial_groups(&self) -> impl Iterator<Item = &String> {
        let groups = self.config.get("test-groups").and_then(Value::as_table).into_iter().flatten();
        groups
            .filter(|(_, group)| group.get("max-threads") == Some(&1.into()))
            .map(|(name, _)| name)
    }

    /// The same, with the words of `prefix` in front of each set-up script. The directory that the
    /// script's program is relative to comes next, and is empty if there is none.
    pub(super) fn with_script_prefix(&self, prefix: &[String], target_dir: &Path) -> Self {
        let mut new = self.clone();
        // Older versions have the set-up scripts in a table of their own.
        let tables = new.config.iter_mut().filter_map(|(key, value)| match key.as_str() {
            "scripts" => value.get_mut("setup")?.as_table_mut(),
            "script" => value.as_table_mut(),
            _ => None,
        });
        for mut command in tables.flatten().filter_map(|(_, script)| script.get_mut("command")) {
            let relative_to = command.as_table_mut().and_then(|table| table.remove("relative-to"));
            let base = match relative_to.as_ref().and_then(Value::as_str) {
                Some("workspace-root") => ".".to_owned(),
                Some("target") => target_dir.display().to_string(),
                _ => String::new(),
            };
            if command.get("command-line").is_some() {
                command = &mut command["command-line"];
            }
            let words = prefix.iter().cloned().chain([base]);
            match command {
                Value::Array(own) => drop(own.splice(..0, words.map(Value::from))),
                Value::String(own) => {
                    let quoted = words
                        .map(|word| shell_escape::unix::escape(word.into()).into_owned() + " ");
                    own.insert_str(0, &quoted.collect::<String>());
                }
                _ => {}
            }
            new.is_rewritten = true;
        }
        new
    }

    /// Makes a run in a package use this configuration too. For a lone member the rules with a
    /// filterset go, since nextest refuses one that names a package which is not there.
    pub(super) fn move_out_of_workspace(&mut self, is_lone_member: bool) {
        self.is_rewritten = true;
        if let (true, Some(Value::Table(profiles))) =
            (is_lone_member, self.config.get_mut("profile"))
        {
            for profile in profiles.iter_mut().filter_map(|(_, profile)| profile.as_table_mut()) {
                profile.retain(|key, _| !matches!(key, "overrides" | "scripts" | "default-filter"));
            }
        }
    }

    pub(super) fn replaces_config_file(&self) -> bool {
        self.is_rewritten
    }

    /// The arguments that load our changes, which are written to `ipc_dir`.
    pub(super) fn arguments(&self, ipc_dir: &SharedDir) -> Result<Vec<OsString>> {
        // As a tool's setting it gives way to the user's own JUnit file.
        let junit = Value::from(ipc_dir.path().join(OWN_JUNIT).display().to_string());
        ipc_dir.write(
            "nextest-tool.toml",
            format!("profile.default.junit.path = {junit}").as_bytes(),
        )?;
        let mut arguments = vec![
            format!(
                "--tool-config-file=tidytest:{}",
                ipc_dir.path().join("nextest-tool.toml").display()
            )
            .into(),
        ];
        if self.is_rewritten {
            ipc_dir.write("nextest.toml", self.config.to_string().as_bytes())?;
            arguments.extend(["--config-file".into(), ipc_dir.path().join("nextest.toml").into()]);
        }
        Ok(arguments)
    }

    /// The binary and the name of each test that passed, by nextest's own account.
    pub(crate) fn passed_tests(
        &self,
        ipc_dir: &SharedDir,
        since: SystemTime,
    ) -> Vec<(String, String)> {
        let is_new = |file: &PathBuf| {
            file.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|time| time >= since)
        };
        let file =
            [ipc_dir.path().join(OWN_JUNIT)].into_iter().chain(self.junit_files()).find(is_new);
        let report = file.and_then(|file| std::fs::read_to_string(file).ok());
        let tests = report.and_then(|xml| passed_cases(&xml)).into_iter().flatten();
        // Under `--stress-count`, each round has a suite of its own.
        let plain = |binary: String| binary.split("@stress").next().unwrap_or_default().to_owned();
        tests
            .filter(|(binary, _)| !binary.starts_with("@setup-script"))
            .map(|(binary, test)| (plain(binary), test))
            .collect()
    }

    /// Any profile's path may apply, since profiles inherit.
    fn junit_files(&self) -> impl Iterator<Item = PathBuf> {
        let profiles = self.config.get("profile").and_then(Value::as_table).into_iter().flatten();
        profiles.filter_map(|(_, profile)| {
            Some(self.profile_dir.join(profile.get("junit")?.get("path")?.as_str()?))
        })
    }

    /// Makes nextest start our runner around each wrapper script. By default a wrapper script makes
    /// nextest ignore the target runner, and so the guards.
    fn put_runner_around_wrappers(&mut self, user_has_runner: bool) {
        let wrappers = self
            .config
            .get_mut("scripts")
            .and_then(|scripts| scripts.get_mut("wrapper")?.as_table_mut());
        for wrapper in
            wrappers.into_iter().flatten().filter_map(|(_, wrapper)| wrapper.as_table_mut())
        {
            match wrapper.get(TARGET_RUNNER).and_then(Value::as_str).unwrap_or("ignore") {
                "ignore" => self
                    .wrappers_without_runner
                    .extend(wrapper.get("command").and_then(program_name)),
                // Ours alone must not displace the wrapper.
                "overrides-wrapper" if !user_has_runner => {}
                _ => continue,
            }
            wrapper.insert(TARGET_RUNNER.to_owned(), "around-wrapper".into());
            self.is_rewritten = true;
        }
    }
}

/// A command is a line, a list, or a table that holds one of those.
fn program_name(command: &Value) -> Option<String> {
    let command = command.get("command-line").unwrap_or(command);
    let program = command
        .get(0)
        .map_or_else(|| command.as_str()?.split_whitespace().next(), Value::as_str)?;
    Some(Path::new(program.trim_matches(['"', '\''])).file_name()?.display().to_string())
}

/// The class and the name of each case in a JUnit report that has no failure, error or skip.
fn passed_cases(xml: &str) -> Option<Vec<(String, String)>> {
    let attribute = |tag: &BytesStart<'_>, name: &str| {
        let value = tag.try_get_attribute(name).ok()??;
        Some(value.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok()?.into_owned())
    };
    let (mut reader, mut cases) = (quick_xml::Reader::from_str(xml), Vec::new());
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => match tag.name().as_ref() {
                b"testcase" => {
                    cases.push(attribute(&tag, "classname").zip(attribute(&tag, "name")))
                }
                b"failure" | b"error" | b"skipped" => *cases.last_mut()? = None,
                _ => {}
            },
            Event::Eof => return Some(cases.into_iter().flatten().collect()),
            _ => {}
        }
    }
}

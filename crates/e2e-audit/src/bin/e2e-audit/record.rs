//! Runs a suite with the recorders in place.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use e2ecalls::{Error, Line, mask_text, run_id, shardio};
use tempfile::TempDir;

use crate::{Result, selection};

macro_rules! embed {
    ($name:literal) => {
        ($name, include_str!(concat!("../../../recorders/", $name)))
    };
}

const PRELOAD: &str = "node/preload.cjs";
const FILES: &[(&str, &str)] = &[
    embed!("node/clients.cjs"),
    embed!("node/connection.cjs"),
    embed!("node/jest.cjs"),
    embed!("node/module-hooks.cjs"),
    embed!("node/network.cjs"),
    embed!("node/node-runner.cjs"),
    embed!("node/node-test-hook.cjs"),
    embed!("node/preload.cjs"),
    embed!("node/recorder.cjs"),
    embed!("node/schema.cjs"),
    embed!("node/sdk-source.cjs"),
    embed!("node/secrets.cjs"),
    embed!("node/shard.cjs"),
    embed!("node/vitest-hook.cjs"),
    embed!("node/vitest-plugin.mjs"),
    embed!("node/vitest-setup.mjs"),
    embed!("python/sitecustomize.py"),
    embed!("python/tidytest_calls.py"),
    embed!("python/tidytest_clients.py"),
    embed!("python/tidytest_connection.py"),
    embed!("python/tidytest_direct.py"),
    embed!("python/tidytest_objects.py"),
    embed!("python/tidytest_imports.py"),
    embed!("python/tidytest_isolation.py"),
    embed!("python/tidytest_narrowing.py"),
    embed!("python/tidytest_pytest.py"),
    embed!("python/tidytest_schema.py"),
    embed!("python/tidytest_secrets.py"),
];

/// The directories of one recorded run. The temporary one is removed when this is dropped.
pub(crate) struct Recording {
    temp: TempDir,
    dir: PathBuf,
}

impl Recording {
    /// Keeps the shards in `into`, if that is given.
    pub(crate) fn new(into: Option<&Path>) -> Result<Self> {
        let temp = tempfile::Builder::new().prefix("e2e-audit-").tempdir()?;
        let dir = std::path::absolute(into.unwrap_or(&temp.path().join("calls")))?;
        let recording = Self { temp, dir };
        if recording.has_shards()? {
            let dir = recording.dir;
            return Err(format!(
                "{dir:?} already has shards, whose passes could hide a failure; remove them, or name another directory"
            )
            .into());
        }
        fs_err::create_dir_all(&recording.dir)?;
        for (name, content) in FILES {
            let path = recording.temp.path().join(name);
            path.parent().map(fs_err::create_dir_all).transpose()?;
            fs_err::write(path, content)?;
        }
        Ok(recording)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn has_shards(&self) -> Result<bool> {
        match shardio::shards::<Line>(&self.dir) {
            Ok(_) => Ok(true),
            Err(Error::NoShards { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives the command's status, as a shell would.
    pub(crate) fn run(&self, words: &[OsString], shares_stdout: bool) -> Result<i32> {
        let (program, args) = words.split_first().ok_or("no command was given")?;
        // Windows finds `npx.cmd` only by its full name.
        let found = if cfg!(windows) { which::which(program).ok() } else { None };
        let mut command = Command::new(found.map_or_else(|| program.clone(), OsString::from));
        command.args(args).envs(self.variables(words)?);
        if !shares_stdout {
            command.stdout(std::io::stderr());
        }
        // Ctrl-C reaches the command too. This process stays to report, and to clean up.
        ctrlc::set_handler(|| {})?;
        let status =
            command.status().map_err(|error| format!("cannot run {program:?}: {error}"))?;
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Ok(128 + signal);
        }
        Ok(status.code().unwrap_or(1))
    }

    fn variables(&self, words: &[OsString]) -> Result<[(&str, OsString); 5]> {
        let temp = std::path::absolute(self.temp.path())?;
        let own = env::var_os("PYTHONPATH").filter(|paths| !paths.is_empty());
        // First, so that its `sitecustomize` is the one that Python runs.
        let python = [temp.join("python")].into_iter().chain(own.iter().flat_map(env::split_paths));
        let mut node = env::var_os("NODE_OPTIONS").unwrap_or_default();
        node.push(format!(" --require {}", serde_json::to_string(&temp.join(PRELOAD))?));
        let id = run_id::mint(SystemTime::now(), None, "");
        Ok([
            (e2ecalls::DIR_VARIABLE, self.dir.clone().into()),
            (run_id::VARIABLE, id.trim_end_matches('-').into()),
            (e2ecalls::SELECTION_VARIABLE, mask_text(&selection::of(words)).into_owned().into()),
            ("PYTHONPATH", env::join_paths(python)?),
            ("NODE_OPTIONS", node),
        ])
    }
}

//! The directory through which a keeper and the tests of its binary talk.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use crate::binary::Binary;
use crate::env::Env;
use crate::scratch::{SharedDir, SharedScratch};
use crate::status::Status;
use crate::sys;

/// The keeper's process id.
const KEEPER: &str = "keeper";
/// All that the layers print.
const LOG: &str = "log";
/// The layers' environment, once they have set up.
const READY: &str = "ready";
/// The exit code for each test, once the layers have ended.
const ENDED: &str = "ended";
/// The start of a file's name for each test that has started and has not passed.
const NOT_PASSED: &str = "not-passed-";
const POLL: Duration = Duration::from_millis(2);

pub(super) struct Fixture {
    pub(super) name: String,
    /// The process id of nextest.
    pub(super) nextest: u32,
    dir: SharedDir,
}

impl Fixture {
    /// The fixture of `binary` in the nextest `run`. The first caller's `start` gives the keeper's id.
    pub(super) fn find_or_start(
        binary: &Binary,
        run: &str,
        start: impl FnOnce(&Binary, &Self, File) -> io::Result<u32>,
    ) -> io::Result<Self> {
        let name = format!("once-{run}-{}", binary.marker.replace(['@', ':'], "-"));
        let nextest = sys::test_runner_pid();
        let scratch = SharedScratch::enter(&name, nextest)?;
        let fixture = Self { name, nextest, dir: scratch.dir().clone() };
        if fixture.dir.read(KEEPER)?.is_none() {
            let log = fs_err::File::options()
                .append(true)
                .create(true)
                .open(fixture.dir.path().join(LOG))?;
            let keeper = start(binary, &fixture, log.into_file())?;
            fixture.dir.write(KEEPER, keeper.to_string().as_bytes())?;
            scratch.add_owner(keeper)?;
        }
        Ok(fixture)
    }

    pub(super) fn open(name: String, nextest: u32) -> io::Result<Self> {
        Ok(Self { dir: SharedScratch::enter(&name, nextest)?.dir().clone(), name, nextest })
    }

    /// Gives `env` with the layers' changes. If the layers have ended, it prints their output and gives their status.
    pub(super) fn wait_for_set_up(&self, env: Env) -> io::Result<Result<Env, Status>> {
        let keeper = self.number(KEEPER)?.unwrap_or_default();
        loop {
            let is_alive = sys::is_alive(keeper);
            let code = self.number(ENDED)?;
            if code.is_some() || !is_alive {
                let note =
                    "note: the `once` layers of this binary have ended, and are not tried again";
                let _ = writeln!(io::stderr(), "{}{note}", self.output());
                return Ok(Err(code.map_or(Status::NOT_RUN, |code| Status::Exited(code as i32))));
            } else if let Some(changes) = self.dir.read(READY)? {
                return Ok(Ok(decode(&changes, env)));
            } else if let Some(signal) = sys::interrupted() {
                return Ok(Err(Status::Signalled(signal)));
            }
            std::thread::sleep(POLL);
        }
    }

    /// Runs one test, which counts as failed unless it comes to a pass.
    pub(super) fn count_test(&self, test: impl FnOnce() -> Status) -> io::Result<Status> {
        let mark = self.dir.path().join(format!("{NOT_PASSED}{}", std::process::id()));
        fs_err::write(&mark, "")?;
        let status = test();
        if status.passed() {
            // The directory is gone if the run has ended meanwhile.
            let _ = std::fs::remove_file(mark);
        }
        Ok(status)
    }

    /// The status of all the tests so far.
    pub(super) fn status_of_tests(&self) -> Status {
        let mut names = self
            .dir
            .path()
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        if names.any(|name| name.to_string_lossy().starts_with(NOT_PASSED)) {
            Status::Exited(101)
        } else {
            Status::PASSED
        }
    }

    /// Lets the tests start, with `env`.
    pub(super) fn publish(&self, env: &Env) -> io::Result<()> {
        self.dir.write(READY, &encode(env)?)
    }

    pub(super) fn was_set_up(&self) -> bool {
        self.dir.path().join(READY).exists()
    }

    /// Makes each further test end with `code`.
    pub(super) fn end(&self, code: i32) -> io::Result<()> {
        self.dir.write(ENDED, code.to_string().as_bytes())
    }

    /// What the layers have printed.
    pub(super) fn output(&self) -> String {
        String::from_utf8_lossy(&self.dir.read(LOG).ok().flatten().unwrap_or_default()).into_owned()
    }

    pub(super) fn remove(self) -> io::Result<()> {
        SharedScratch::enter(&self.name, self.nextest).map(SharedScratch::remove)
    }

    fn number(&self, name: &str) -> io::Result<Option<u32>> {
        Ok(self.dir.read(name)?.and_then(|text| String::from_utf8(text).ok()?.parse().ok()))
    }
}

/// The directory, and then `NAME=value` or `NAME` for each change, with a NUL between them.
fn encode(env: &Env) -> io::Result<Vec<u8>> {
    let mut bytes = env.dir()?.into_os_string().into_encoded_bytes();
    for (name, value) in env.changes() {
        bytes.extend([b"\0", name.as_encoded_bytes()].concat());
        bytes.extend(value.iter().flat_map(|value| [b"=", value.as_encoded_bytes()].concat()));
    }
    Ok(bytes)
}

fn decode(bytes: &[u8], env: Env) -> Env {
    let mut fields = bytes.split(|&byte| byte == 0);
    let env = env.in_dir(sys::os_string(fields.next().unwrap_or_default()));
    fields.fold(env, |env, field| match field.iter().position(|&byte| byte == b'=') {
        Some(at) => env.set(sys::os_string(&field[..at]), sys::os_string(&field[at + 1..])),
        None => env.remove(sys::os_string(field)),
    })
}

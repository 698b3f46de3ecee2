//! One test with a home of its own, by running it again in a process of its own.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;

use testmain::scratch::{Scratch, is_scratch};
use testmain::{Env, libtest};

use crate::defaults::MARKER;
use crate::origin::Origin;
use crate::paths::dir_in;
use crate::rules::Rules;
use crate::sys;

/// Holds `<number> <test>`: the call that this process was started to make.
const CALL: &str = "TIDYTEST_WITH_HOME";
/// The directory through which the two processes talk.
const IPC_DIR: &str = "TIDYTEST_WITH_HOME_DIR";
/// The second process's own temp directory, inside that one.
const TEMP: &str = "tmp";
/// The home that the first process chose, where the second reaches it through a link.
const REAL_DIR: &str = "TIDYTEST_WITH_HOME_TARGET";
/// Sets the closure's output apart from the harness's.
const FENCE: &str = "\u{1}testenv\u{1}\n";
const PASSED: &str = "passed";
const PANICKED: &str = "panicked: ";

thread_local! {
    static CALLS: Cell<u32> = const { Cell::new(0) };
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body` with `dir` as its home, while the tests around it keep theirs.
///
/// `HOME` and every other variable that a sandbox points into its home then point into `dir`, which
/// is created if need be and is left in place. Outside a sandbox, the variables that a
/// [`Builder`](crate::Builder) clears are cleared too. Output, panics and `#[should_panic]` behave
/// as usual.
///
/// ```standalone_crate
/// # fn main() {
/// let dir = tempfile::tempdir().unwrap();
/// # let dir = if cfg!(windows) { return } else { dir };
/// testenv::with_home(&dir, || {
///     std::fs::write(std::env::home_dir().unwrap().join(".myapprc"), "x").unwrap();
/// });
/// assert!(dir.path().join(".myapprc").exists());
/// # }
/// ```
///
/// Threads share one environment, so the test runs again in a process of its own, up to the end of
/// `body`. Therefore:
///
/// - What comes before the call runs twice, and what `body` changes in memory is not seen after it.
/// - What comes after it runs once, so make the first part's resources ones that clean up on drop.
/// - A directory with a random name gets another name the second time. If `dir` lies in the temp
///   directory, the second process has a temp directory of its own, where that name is a link to the
///   home: both reach the same files, and to compare them you canonicalize. Elsewhere the second
///   directory is left alone, so `body` should reach the home through its variables.
/// - On Windows links need developer mode, so prefer a fixed name under `CARGO_TARGET_TMPDIR`.
///
/// # Panics
///
/// If `body` does, if calls nest, or if the test's name is unknown. libtest names each test's thread.
/// libtest-mimic does not, so there run the trial on a thread that has the trial's name.
#[track_caller]
pub fn with_home(dir: impl AsRef<Path>, body: impl FnOnce()) {
    assert!(!INSIDE.get(), "calls to `with_home` cannot nest");
    let Some(test) = test_name() else {
        panic!(
            "`with_home` cannot tell which test to run again, since this thread has no name\n\
             help: call it on the test's own thread; under libtest-mimic, run the trial on a thread \
             from `std::thread::Builder::new().name(<the trial's name>)`"
        );
    };
    let number = CALLS.replace(CALLS.get() + 1);
    let call = std::env::var(CALL).unwrap_or_default();
    let asked = call
        .split_once(' ')
        .filter(|(_, name)| *name == test)
        .and_then(|(number, _)| number.parse::<u32>().ok());
    let outcome = match asked {
        None => relaunch(dir.as_ref(), &test, number),
        Some(asked) if asked == number => run_here(dir.as_ref(), body),
        // An earlier call, which had a process of its own.
        Some(_) => Ok(()),
    };
    if let Err(error) = outcome {
        panic!("`with_home` failed: {error}");
    }
}

/// The thread's name or, where the process runs one test as under nextest, that test's.
fn test_name() -> Option<String> {
    let only_test = || Some(libtest::Args::current().ok()?.exact_test()?.to_owned());
    std::thread::current().name().map(str::to_owned).or_else(only_test)
}

fn relaunch(dir: &Path, test: &str, number: u32) -> io::Result<()> {
    let ipc_dir = Scratch::new()?;
    let file = |name| ipc_dir.path().join(name);
    let env = env_for(&std::path::absolute(dir)?, &ipc_dir)?;

    let mut command = Command::new(std::env::current_exe()?);
    match test {
        // A doctest, or a binary with no harness.
        "main" => command.args(std::env::args_os().skip(1)),
        _ => command.args(["--exact", test, "--nocapture", "--include-ignored"]),
    };
    // Files, since a process that `body` leaves behind would hold a pipe open.
    command.stdout(fs_err::File::create(file("stdout"))?.into_file());
    command.stderr(fs_err::File::create(file("stderr"))?.into_file());
    let env = env.set(CALL, format!("{number} {test}")).set(IPC_DIR, ipc_dir.path());
    let status = testmain::try_run(command, &env)?;

    let read =
        |name| fs_err::read(file(name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (stdout, stderr) = (read("stdout")?, read("stderr")?);
    print!("{}", stdout.split(FENCE).nth(1).unwrap_or(&stdout));
    eprint!("{}", stderr.split(FENCE).nth(1).unwrap_or(&stderr));
    match read("outcome").unwrap_or_default().as_str() {
        PASSED => Ok(()),
        outcome => match outcome.strip_prefix(PANICKED) {
            // The message has been printed; `should_panic` needs only the payload.
            Some(message) => resume_unwind(Box::new(message.to_owned())),
            None => Err(io::Error::other(format!(
                "the process for test `{test}` ended before the closure did: {status:?}"
            ))),
        },
    }
}

/// The environment of the second process, with the directories that it names.
fn env_for(home: &Path, ipc_dir: &Scratch) -> io::Result<Env> {
    sys::create_private_dirs(home)?;
    let mut env = Origin::find(home, &Env::new()).pin_toolchain(Env::new());
    let rules = Rules::default();
    match std::env::var_os(MARKER) {
        // The sandbox has cleared what its settings say, and may point more variables than ours.
        Some(sandbox) => {
            for (name, value) in std::env::vars_os()
                .filter(|(name, _)| name != MARKER && !name.eq_ignore_ascii_case("PATH"))
            {
                if let Ok(inside) = Path::new(&value).strip_prefix(&sandbox) {
                    if !rules.dirs.iter().any(|(known, _)| name == **known)
                        && Path::new(&value).is_dir()
                    {
                        sys::create_private_dirs(&dir_in(home, inside))?;
                    }
                    env = env.set(name, dir_in(home, inside));
                }
            }
        }
        None => env = rules.clear(env),
    }

    // What the second process makes in its own temp directory is ours to replace and to remove.
    let temp = std::env::temp_dir();
    let top = home.strip_prefix(&temp).ok().and_then(|inside| inside.iter().next());
    let mut home = home.to_owned();
    if top.is_some_and(|top| !is_scratch(&temp.join(top))) {
        let own_temp = ipc_dir.subdir(TEMP)?;
        let alias = own_temp.join(home.strip_prefix(&temp).unwrap_or(&home));
        fs_err::create_dir_all(alias.with_file_name(""))?;
        if sys::link_to_dir(&home, &alias).is_ok() {
            env = env.set(REAL_DIR, std::mem::replace(&mut home, alias));
            env = ["TMPDIR", "TMP", "TEMP"].iter().fold(env, |env, name| env.set(name, &own_temp));
        }
    }
    Ok(rules.point(env, &home))
}

fn run_here(dir: &Path, body: impl FnOnce()) -> io::Result<()> {
    let ipc_dir = PathBuf::from(
        std::env::var_os(IPC_DIR).ok_or_else(|| io::Error::other(format!("{IPC_DIR} is unset")))?,
    );
    if let Some(home) = std::env::var_os(REAL_DIR)
        && dir.starts_with(ipc_dir.join(TEMP))
    {
        link_to_home(&dir.components().collect::<PathBuf>(), home.as_ref(), &ipc_dir)?;
    }
    let fence = || {
        print!("{FENCE}");
        eprint!("{FENCE}");
    };
    fence();
    INSIDE.set(true);
    let result = catch_unwind(AssertUnwindSafe(body));
    fence();
    let outcome = match result {
        Ok(()) => PASSED.to_owned(),
        Err(payload) => {
            let message = payload
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(payload.downcast_ref::<&str>().copied());
            format!("{PANICKED}{}", message.unwrap_or("a payload that is not text"))
        }
    };
    fs_err::write(ipc_dir.join("outcome"), outcome)?;
    // Unwinding skips the rest of the test, and still drops what it made so far.
    resume_unwind(Box::new("`with_home` is done"))
}

/// Makes `name`, which lies inside our own `ipc_dir`, lead to `home`.
fn link_to_home(name: &Path, home: &Path, ipc_dir: &Path) -> io::Result<()> {
    if dunce::canonicalize(name).ok() == Some(dunce::canonicalize(home)?) {
        return Ok(());
    }
    if name.symlink_metadata().is_ok() {
        fs_err::rename(name, ipc_dir.join("replaced"))?;
    }
    fs_err::create_dir_all(name.with_file_name(""))?;
    sys::link_to_dir(home, name)
}

//! One test with a home of its own, by running it again in a process of its own.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;

use testmain::Env;
use testmain::internal::{Scratch, canonical, remove_all, run_command, symlink};

use crate::defaults::FOLDERS;
use crate::relaunch::Origin;
use crate::sandbox::{create_folder, folder_in};

/// Holds `<number> <test>`: the call that this process was started to make.
const CALL: &str = "TIDYTEST_WITH_HOME";
/// The folder through which the two processes talk.
const EXCHANGE: &str = "TIDYTEST_WITH_HOME_EXCHANGE";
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
/// `HOME`, `USERPROFILE` and the folders under them point into `dir`, which is created if need be
/// and is left in place. Output, panics and `#[should_panic]` behave as usual.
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
/// - A folder with a random name gets another name the second time. For the length of `body` that
///   name is a link to the home, so both reach the same files; to compare them, canonicalize. On
///   Windows links need developer mode, so prefer a fixed folder under `CARGO_TARGET_TMPDIR`.
///
/// # Panics
///
/// If `body` does, if calls nest, or if it is not called on the test's own thread.
#[track_caller]
pub fn with_home(dir: impl AsRef<Path>, body: impl FnOnce()) {
    assert!(!INSIDE.get(), "calls to `with_home` cannot nest");
    let thread = std::thread::current();
    let test = thread.name().expect("call `with_home` on the test's own thread");
    let number = CALLS.replace(CALLS.get() + 1);
    let call = std::env::var(CALL).unwrap_or_default();
    let asked = call
        .split_once(' ')
        .filter(|(_, name)| *name == test)
        .and_then(|(number, _)| number.parse::<u32>().ok());
    let outcome = match asked {
        None => relaunch(dir.as_ref(), test, number),
        Some(asked) if asked == number => run_here(dir.as_ref(), body),
        // An earlier call, which had a process of its own.
        Some(_) => Ok(()),
    };
    if let Err(error) = outcome {
        panic!("`with_home` failed: {error}");
    }
}

fn relaunch(dir: &Path, test: &str, number: u32) -> io::Result<()> {
    let home = std::path::absolute(dir)?;
    let exchange = Scratch::new()?;
    let file = |name| exchange.path().join(name);
    let mut env = Origin::find(&home, &Env::new()).pin_toolchain(Env::new());
    for (variable, folder) in FOLDERS {
        env = env.set(variable, folder_in(&home, folder.as_ref()));
    }
    create_folder(&home)?;

    let mut command = Command::new(std::env::current_exe()?);
    match test {
        // A doctest, or a binary with no harness.
        "main" => command.args(std::env::args_os().skip(1)),
        _ => command.args(["--exact", test, "--nocapture", "--include-ignored"]),
    };
    // Files, since a process that `body` leaves behind would hold a pipe open.
    command.stdout(fs_err::File::create(file("stdout"))?.into_file());
    command.stderr(fs_err::File::create(file("stderr"))?.into_file());
    let status = run_command(
        command,
        &env.set(CALL, format!("{number} {test}")).set(EXCHANGE, exchange.path()),
    )?;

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

fn run_here(dir: &Path, body: impl FnOnce()) -> io::Result<()> {
    let variable = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .ok_or_else(|| io::Error::other(format!("{name} is unset")))
    };
    let exchange = variable(EXCHANGE)?;
    let alias = Alias::new(dir, &variable("HOME")?, &exchange)?;
    let fence = || {
        print!("{FENCE}");
        eprint!("{FENCE}");
    };
    fence();
    INSIDE.set(true);
    let result = catch_unwind(AssertUnwindSafe(body));
    fence();
    drop(alias);
    let outcome = result.map_or_else(
        |payload| {
            let message = payload
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(payload.downcast_ref::<&str>().copied());
            format!("{PANICKED}{}", message.unwrap_or("a payload that is not text"))
        },
        |()| PASSED.to_owned(),
    );
    fs_err::write(exchange.join("outcome"), outcome)?;
    // Unwinding skips the rest of the test, and still drops what it made so far.
    resume_unwind(Box::new("`with_home` is done"))
}

/// Makes this process's own name for a random folder lead to the home.
struct Alias {
    link: PathBuf,
    set_aside: Option<PathBuf>,
}

impl Alias {
    fn new(dir: &Path, home: &Path, exchange: &Path) -> io::Result<Option<Self>> {
        if canonical(dir).ok() == Some(canonical(home)?) {
            return Ok(None);
        }
        let link: PathBuf = dir.components().collect();
        let born = |path: &Path| {
            path.symlink_metadata().and_then(|metadata| metadata.created().or(metadata.modified()))
        };
        let set_aside = match born(&link) {
            Err(_) => None,
            // Only a folder that this very process made may be moved.
            Ok(time) if time < born(&exchange.join("stdout"))? => {
                return Err(io::Error::other(format!(
                    "the test chose {home:?} at first, and {dir:?} when run again"
                )));
            }
            Ok(_) => Some(link.with_extension("testenv-aside")),
        };
        match &set_aside {
            Some(aside) => fs_err::rename(&link, aside)?,
            None => fs_err::create_dir_all(link.parent().unwrap_or(&link))?,
        }
        let alias = Self { link, set_aside };
        symlink(home, &alias.link)?;
        Ok(Some(alias))
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        if self.link.is_symlink() {
            let _ = remove_all(&self.link);
        }
        if let Some(aside) = &self.set_aside {
            // The test's own clean-up comes after the call, and is skipped here. With no time of
            // birth, as on musl, the folder may be an old one that was only written to.
            let is_ours = aside.symlink_metadata().is_ok_and(|metadata| metadata.created().is_ok());
            let removed = if is_ours { remove_all(aside) } else { std::fs::remove_dir(aside) };
            let _ = removed.or_else(|_| std::fs::rename(aside, &self.link));
        }
    }
}

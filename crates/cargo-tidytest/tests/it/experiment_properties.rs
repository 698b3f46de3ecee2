//! Searches whose tests make random file operations, but only in experiments. `TIDYTEST_SEQUENCES`
//! sets how many are tried.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tidytest_tests::signals::{SIGKILL, is_running, send};
use tidytest_tests::{Project, Ran, names, tool, wait_until, write};

use crate::operations::script_on;

/// Each test runs a script of its own, unless this is the ordinary run.
const SOURCE: &str = r#"
#[cfg(test)]
fn operate(script: &str) {
    let is_copy = std::env::current_dir().unwrap() != std::path::Path::new(&std::env::var("TREE").unwrap());
    if is_copy || std::env::args().any(|arg| arg == "--exact") {
        std::process::Command::new("sh").arg("-c").arg(std::env::var(script).unwrap()).status().unwrap();
    }
}
#[test] fn a() { operate("FIRST") }
#[test] fn b() { operate("SECOND") }
"#;
/// What a test can name. A relative path is in the copy, if there is one.
const PATHS: &[&str] = &[
    "data",
    "data/a",
    "data/new",
    "ignored/a",
    "link",
    ".git/HEAD",
    "target/mine",
    "../beside",
    "../beside/a",
    "\"$TREE\"/data",
    "\"$TREE\"/data/a",
    "\"$TREE\"/new",
    "\"$TREE\"/target/mine",
    "$USERS_HOME/dir",
    "$USERS_HOME/dir/a",
    "$USERS_HOME/new",
    "$SHARED/dir",
    "$SHARED/dir/a",
    "$SHARED/dir/new",
    "$SHARED/new",
    "$SHARED/new/a",
    "$OUTSIDE/beside/a",
    "$OUTSIDE/beside/new",
    "$ELSEWHERE/a",
    "$ELSEWHERE/new",
    "$TMPDIR/t",
    "$TMPDIR/t/a",
    "$HOME/t",
];
const MORE: &[&str] = &["chmod 0 ", "chmod 644 ", "chmod -R 700 ", "gzip -f ", "sed -i s/m/x/ "];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Accident {
    None,
    /// The same search runs beside it.
    SecondSearch,
    KillCommand,
    KillGroup,
    /// The command and its tracers are all killed, so nothing can clean up.
    KillAll,
}

/// The bytes, the inode and the change time of each of the user's paths. A directory in a shared temp
/// directory has no time, since a test may make new paths there.
type State = BTreeMap<PathBuf, (Vec<u8>, u64, Option<(i64, i64)>)>;

struct Machine {
    project: Project,
    /// A directory that is in no temp directory.
    elsewhere: tempfile::TempDir,
}

impl Machine {
    fn new() -> Self {
        let project =
            Project::new(SOURCE).file("data/a", "mine").file(".gitignore", "target\nignored");
        project.shell("ln -s data/a link; cargo test --quiet --lib --no-run");
        let machine = Self {
            project: project.committed(),
            elsewhere: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
        };
        for path in ["ignored/a", "target/mine", "../beside/a", "../home/dir/a", "../t/dir/a"] {
            write(machine.project.dir().join(path), "mine");
        }
        write(machine.elsewhere.path().join("a"), "mine");
        machine
    }

    fn start(&self, search: &str, scripts: &[String; 2]) -> Child {
        let project = &self.project;
        let mut command = project.enter(std::process::Command::new(tool()));
        command
            .args(search.split(' '))
            .arg("--lib")
            .envs(["FIRST", "SECOND"].into_iter().zip(scripts));
        command
            .env("TREE", project.dir().canonicalize().unwrap())
            .env("USERS_HOME", project.home());
        command.env("SHARED", project.temp()).env("ELSEWHERE", self.elsewhere.path());
        command
            .env("XDG_CACHE_HOME", project.outside("cache"))
            .env("TIDYTEST_LOG", "cargo_tidytest::runner");
        command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn state(&self) -> State {
        let project = &self.project;
        let (shared, target) =
            ([project.temp(), project.outside("beside")], project.dir().join("target"));
        // Cargo and the ordinary run keep their own files in the target directory.
        let is_users = |path: &Path| match path.strip_prefix(&target) {
            Ok(inside) => {
                ["", "mine", "debug"].iter().any(|own| inside == Path::new(own))
                    || inside.starts_with("debug/deps")
            }
            Err(_) => !path.file_name().unwrap().to_string_lossy().starts_with("tidy-"),
        };
        let tops = [project.dir(), project.home(), self.elsewhere.path().to_owned()]
            .into_iter()
            .chain(shared.clone());
        let entries = tops.flat_map(|top| {
            walkdir::WalkDir::new(top).into_iter().filter_entry(|entry| is_users(entry.path()))
        });
        let describe = |entry: walkdir::DirEntry| {
            let (path, found) = (entry.path(), entry.path().symlink_metadata().unwrap());
            let has_time =
                !found.is_dir() || !shared.iter().chain([&target]).any(|dir| path.starts_with(dir));
            let bytes = if found.is_file() && found.len() < 1 << 16 {
                std::fs::read(path).unwrap_or_default()
            } else {
                Vec::new()
            };
            (
                path.to_owned(),
                (
                    bytes,
                    found.ino(),
                    if has_time { Some((found.ctime(), found.ctime_nsec())) } else { None },
                ),
            )
        };
        entries.flatten().map(describe).collect()
    }

    /// The tracers of this project's searches.
    fn tracers(&self) -> Vec<u32> {
        let own = format!("__tracer\0{}/", self.project.temp().canonicalize().unwrap().display());
        let pids = names("/proc").into_iter().filter_map(|name| name.parse().ok());
        pids.filter(|pid| {
            std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|line| line.contains(&own))
        })
        .collect()
    }

    /// Searches, and gives what each search printed once all its processes have ended.
    fn search(
        &self,
        search: &str,
        scripts: &[String; 2],
        accident: Accident,
        delay: Duration,
    ) -> Vec<Ran> {
        let mut searches = vec![self.start(search, scripts)];
        let pid = searches[0].id() as i32;
        if accident != Accident::None {
            std::thread::sleep(delay);
        }
        let victims = match accident {
            Accident::None => Vec::new(),
            Accident::SecondSearch => {
                searches.push(self.start(search, scripts));
                Vec::new()
            }
            Accident::KillCommand => vec![pid],
            Accident::KillGroup => vec![-pid],
            Accident::KillAll => {
                self.tracers().into_iter().map(|tracer| tracer as i32).chain([pid]).collect()
            }
        };
        for victim in victims {
            send(victim, SIGKILL);
        }
        let ran =
            searches.into_iter().map(|search| search.wait_with_output().unwrap().into()).collect();
        wait_until(|| !self.tracers().into_iter().any(is_running));
        ran
    }
}

#[test]
fn every_file_keeps_its_bytes_its_inode_and_its_change_time() {
    let cases = std::env::var("TIDYTEST_SEQUENCES").map_or(30, |count| count.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let machine = Machine::new();
    let before = machine.state();
    let accidents = [
        Accident::None,
        Accident::SecondSearch,
        Accident::KillCommand,
        Accident::KillGroup,
        Accident::KillAll,
    ];
    let searches = select(
        &["--races --rounds 3", "--races --rounds 3", "--races --rounds 1", "--portable"][..],
    );
    let strategy = (
        searches,
        [script_on(PATHS, MORE), script_on(PATHS, MORE)],
        select(accidents.to_vec()),
        40..400_u64,
    );
    // Whether the script ran, for each search that came to its end.
    let finished = std::cell::RefCell::new(Vec::new());
    let check = |(search, mut scripts, accident, delay): (&str, [String; 2], _, _)| {
        // The log shows this file's removal, and so that the script ran.
        scripts[0] += "\ntouch $SHARED/ran";
        let ran = machine.search(search, &scripts, accident, Duration::from_millis(delay));
        let after = machine.state();
        let new: Vec<_> =
            after.keys().filter(|path| !before.contains_key(*path)).cloned().collect();
        let changed: Vec<_> =
            before.keys().filter(|path| before.get(*path) != after.get(*path)).collect();
        prop_assert!(changed.is_empty(), "{changed:?}\n{}", ran[0]);
        // With its tracer gone, an experiment's new paths in a shared temp directory stay.
        let is_shared = |path: &PathBuf| {
            path.starts_with(machine.project.temp())
                || path.starts_with(machine.project.outside("beside"))
        };
        prop_assert!(
            new.iter().all(|path| accident == Accident::KillAll && is_shared(path)),
            "{new:?}\n{}",
            ran[0]
        );
        if !new.is_empty() {
            machine.project.shell(
                "find ../t/*new* ../t/dir/new* ../beside/new* -type d -exec chmod 700 {} ';' 2>/dev/null || true",
            );
        }
        for path in new {
            let _ = std::fs::remove_dir_all(&path).or_else(|_| std::fs::remove_file(&path));
        }
        if matches!(accident, Accident::None | Accident::SecondSearch) {
            let has_ended = |ran: &Ran| ran.status.success() || ran.stderr.contains("was left out");
            prop_assert!(ran.iter().all(has_ended), "{}", ran[ran.len() - 1]);
            finished.borrow_mut().extend(ran.iter().map(|ran| ran.stderr.contains("/ran\"")));
        }
        Ok(())
    };
    let result = TestRunner::new(config).run(&strategy, check);
    machine.project.shell("chmod -R u+rwX ../t ../cache 2>/dev/null || true");
    result.unwrap_or_else(|failure| panic!("{failure}"));
    // On a stalled machine an experiment may miss its deadline first.
    let finished = finished.into_inner();
    assert!(finished.iter().filter(|has_run| **has_run).count() * 4 > finished.len() * 3);
}

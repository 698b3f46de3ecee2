//! `--undo` after random file operations. `TIDYTEST_SEQUENCES` sets how many sequences each test tries.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use tidytest_tests::signals::{SIGKILL, send};
use tidytest_tests::{Project, Run};

use crate::operations::{self, PATHS, config, script_with, state};

/// Commands that replace a file with another, or close it to a user who is not root.
/// The last two take the path as a comment.
const HARSH: &[&str] =
    &["gzip -f ", "chmod 0 ", "chmod 500 ", "cargo clean -q #", "git clean -xfdq #"];
const CLEAN_UPS: &[&str] = &["cargo clean -q", "git clean -xfdq"];

/// A package with a built target directory. With git, it has a tracked file, an ignored one and an untracked one.
fn project(has_git: bool) -> Project {
    let project = operations::project()
        .file("Cargo.toml", &(Project::manifest("app") + "[lib]\npath = 'lib.rs'"));
    let project = project
        .file("lib.rs", "")
        .file("target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
    if has_git {
        project.shell("git init -q; echo /a >.git/info/exclude; git add Cargo.toml lib.rs b/a; git -c user.name=a -c user.email=a@example.invalid commit -qm first");
    }
    project
}

/// The content of each file under `dir`.
fn contents(dir: PathBuf) -> BTreeSet<Vec<u8>> {
    let files = walkdir::WalkDir::new(dir).into_iter().flatten();
    files.filter_map(|file| fs::read(file.path()).ok()).collect()
}

/// A save by the user, in place or else by a rename.
type Edit = (&'static str, bool);

/// One run, and what the user and the machine do around it.
#[derive(Clone, Debug)]
struct Episode {
    script: String,
    /// The line before which the script waits for `during`.
    pause: Index,
    during: Option<Edit>,
    /// How long after the pause the tracer is killed, in microseconds.
    kill: Option<u64>,
    after: Option<Edit>,
    /// What the user runs after that.
    clean_up: Option<&'static str>,
    /// How long an undo runs before it is killed.
    cut_undo: Option<u64>,
}

fn episode() -> impl Strategy<Value = Episode> {
    use proptest::option::of;
    let edit = || of((select(&PATHS[..PATHS.len() - 1]), any::<bool>()));
    (
        script_with(HARSH),
        any::<Index>(),
        edit(),
        of(0..6000u64),
        edit(),
        of(select(CLEAN_UPS)),
        of(0..12_000u64),
    )
        .prop_map(|(script, pause, during, kill, after, clean_up, cut_undo)| Episode {
            script,
            pause,
            during,
            kill,
            after,
            clean_up,
            cut_undo,
        })
}

/// The contents that the user has, and has not written over.
struct User<'p> {
    project: &'p Project,
    contents: BTreeSet<Vec<u8>>,
    saves: u32,
}

impl User<'_> {
    fn save(&mut self, edit: Option<Edit>) {
        let Some((path, in_place)) = edit else { return };
        let (path, draft) = (self.project.dir().join(path), self.project.outside("draft"));
        self.saves += 1;
        let (old, new) = (fs::read(&path), format!("save {}", self.saves));
        let saved = match in_place {
            true => fs::write(&path, &new),
            false => fs::write(&draft, &new).and_then(|()| fs::rename(&draft, &path)),
        };
        // Through a link, it may have gone to the run's temp directory.
        let root = self.project.dir().canonicalize().unwrap();
        if saved.is_ok() && path.canonicalize().is_ok_and(|path| path.starts_with(root)) {
            self.contents.remove(&old.unwrap_or_default());
            self.contents.insert(new.into());
        }
    }

    /// Runs `command`. What that deletes from the tree is given up, but nothing that a test had taken.
    fn clean_up(&mut self, command: &str) {
        // Each file counts, since a test may have left a copy of one that the user now deletes.
        let in_tree = || {
            let all =
                PATHS.iter().flat_map(|path| walkdir::WalkDir::new(self.project.dir().join(path)));
            let read =
                |file: walkdir::DirEntry| Some((fs::read(file.path()).ok()?, file.into_path()));
            all.flatten().filter_map(read).collect::<BTreeSet<_>>()
        };
        self.project.shell("chmod -R u+rwX .");
        let before = in_tree();
        self.project.shell(&format!("{command} || true"));
        for (content, _) in &before - &in_tree() {
            self.contents.remove(&content);
        }
    }

    fn live_through(&mut self, episode: &Episode) {
        let mut lines: Vec<_> = episode.script.lines().collect();
        let pause = "sed -n 's/^TracerPid:.//p' /proc/$$/status; read go";
        lines.insert(episode.pause.index(lines.len()), pause);
        lines.push("read end");
        let mut run = self.project.exec("", &lines.join("\n"));
        let mut run =
            run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut tracer = String::new();
        BufReader::new(run.stdout.as_mut().unwrap()).read_line(&mut tracer).unwrap();
        let tracer: std::num::NonZeroI32 = tracer.trim().parse().unwrap();
        if let Some((_, true)) = episode.during {
            // A write in place counts as the test's until the tracer has seen the file closed.
            std::thread::sleep(Duration::from_millis(100));
        }
        self.save(episode.during);
        // The script cannot end, nor the tracer's id be reused, before its input is closed.
        run.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        if let Some(delay) = episode.kill {
            std::thread::sleep(Duration::from_micros(delay));
            send(tracer.get(), SIGKILL);
        }
        run.wait_with_output().unwrap();
        self.save(episode.after);
        if let Some(command) = episode.clean_up {
            self.clean_up(command);
        }
        if let Some(delay) = episode.cut_undo {
            cut_undo(self.project, delay);
        }
    }
}

fn cut_undo(project: &Project, microseconds: u64) {
    let mut undo = project.tidytest("--undo").stderr(Stdio::null()).spawn().unwrap();
    std::thread::sleep(Duration::from_micros(microseconds));
    undo.kill().and_then(|()| undo.wait()).unwrap();
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn the_tree_comes_back(has_git: bool, runs in prop::collection::vec(script_with(HARSH), 1..3), cut in proptest::option::of(0..12_000u64)) {
        let project = project(has_git);
        let before = state(&project);
        for script in runs {
            project.exec("", &script).run_to_end();
            project.cargo("clean").run_to_end();
        }
        cut.inspect(|&delay| cut_undo(&project, delay));
        let ran = project.tidytest("--undo").run_to_end();
        let is_back = ran.status.success() && state(&project) == before;
        project.shell("chmod -R u+rwX ..");
        prop_assert!(is_back, "{ran}\n{:?}", state(&project));
    }

    #[test]
    fn no_content_of_the_users_is_lost_to_edits_and_kills(has_git: bool, episodes in prop::collection::vec(episode(), 1..3)) {
        let project = project(has_git);
        let mut user = User { project: &project, contents: ["first", "second", "third"].map(Vec::from).into(), saves: 0 };
        episodes.iter().for_each(|episode| user.live_through(episode));
        let ran = project.tidytest("--undo").run_to_end();
        project.shell("chmod -R u+rwX ..");
        let mut found = &contents(project.dir()) | &contents(project.home());
        if has_git {
            found.insert(project.shell("git show HEAD:b/a").into());
        }
        let lost: Vec<_> = user.contents.difference(&found).map(|lost| String::from_utf8_lossy(lost)).collect();
        prop_assert!(lost.is_empty(), "{lost:?}\n{ran}");
    }
}

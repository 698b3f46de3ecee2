//! The questions that this program asks git, and what a test's own git command does.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The options of git itself that take a value.
const WITH_VALUE: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

/// How many files are named on one command line.
const MOST_ARGUMENTS: usize = 200;

/// What git prints in `dir`; `None` if it is missing or fails.
pub(crate) fn output(dir: &Path, args: &[&str]) -> Option<String> {
    let output =
        Command::new("git").args(args).current_dir(dir).stdin(Stdio::null()).output().ok()?;
    if output.status.success() {
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        None
    }
}

/// The paths that git lists for `args`, which must include `-z`, made absolute.
pub(crate) fn paths(dir: &Path, args: &[&str]) -> HashSet<PathBuf> {
    output(dir, args)
        .unwrap_or_default()
        .split_terminator('\0')
        .map(|name| dir.join(name))
        .collect()
}

/// The commit that is checked out in `dir`, if git knows of one.
pub(crate) fn head(dir: &Path) -> Option<String> {
    dir.ancestors().find(|dir| dir.join(".git").exists())?;
    Some(output(dir, &["rev-parse", "--verify", "--quiet", "HEAD"])?.trim().to_owned())
}

/// The git directory of the work tree whose top is `top`. A linked work tree and a submodule have a file that names it.
pub(crate) fn own_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let dir = match std::fs::read_to_string(&dot_git) {
        Ok(text) => top.join(text.strip_prefix("gitdir:")?.trim()),
        Err(_) => dot_git,
    };
    if dir.join("HEAD").exists() { Some(dir) } else { None }
}

/// The files under `dir` that are in the index of git, or of a submodule.
pub(crate) fn tracked_files(dir: &Path) -> HashSet<PathBuf> {
    paths(dir, &["ls-files", "-z", "--recurse-submodules"])
}

/// The id of the blob of each file under `dir` in the last commit.
pub(crate) fn committed_blobs(dir: &Path) -> HashMap<PathBuf, String> {
    let entry = |line: &str| {
        let (fields, name) = line.split_once('\t')?;
        Some((dir.join(name), fields.split_once(" blob ")?.1.to_owned()))
    };
    output(dir, &["ls-tree", "-r", "-z", "HEAD"])
        .unwrap_or_default()
        .split('\0')
        .filter_map(entry)
        .collect()
}

/// The ids that the very bytes of `files` would have as blobs. The list ends where git fails.
pub(crate) fn blob_ids(dir: &Path, files: &[PathBuf]) -> Vec<String> {
    let ids = |some: &[PathBuf]| {
        let names = some.iter().map(|file| file.to_str()).collect::<Option<Vec<_>>>()?;
        output(dir, &[&["hash-object", "--no-filters", "--"], &names[..]].concat())
    };
    let all: String = files.chunks(MOST_ARGUMENTS).map_while(ids).collect();
    all.lines().map(str::to_owned).collect()
}

/// Writes each of the blobs `ids` to a file of that name in `to`.
pub(crate) fn write_blobs(dir: &Path, ids: &[&str], to: &Path) -> Result<()> {
    let mut git = Command::new("git");
    git.args(["cat-file", "--batch"]).current_dir(dir).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut git = git.spawn().context("cannot run git")?;
    let (mut requests, replies) =
        git.stdin.take().zip(git.stdout.take()).context("git has no pipes")?;
    let mut replies = BufReader::new(replies);
    let mut write = |id: &str| {
        let mut header = String::new();
        writeln!(requests, "{id}")
            .and_then(|()| replies.read_line(&mut header))
            .context("git has ended")?;
        let size = header.trim_end().split_once(" blob ").and_then(|(_, size)| size.parse().ok());
        let mut blob =
            (&mut replies).take(size.with_context(|| format!("git no longer has the blob {id}"))?);
        // Half a file must not pass for the original.
        let written = fs_err::File::create(to.join(id))
            .and_then(|mut file| std::io::copy(&mut blob, &mut file));
        let is_whole = written.is_ok() && blob.limit() == 0;
        if !is_whole {
            let _ = std::fs::remove_file(to.join(id));
        }
        std::io::copy(&mut blob, &mut std::io::sink()).and_then(|_| replies.skip_until(b'\n'))?;
        written?;
        ensure!(is_whole, "git has ended");
        Ok(())
    };
    // One blob that fails must not keep the others back.
    let results: Vec<_> = ids.iter().map(|id| write(id)).collect();
    drop(requests);
    git.wait()?;
    results.into_iter().collect()
}

/// Whether the command line `argv` is a git that only reads, though it tries to refresh the index.
pub(crate) fn only_reads(argv: &[String]) -> bool {
    matches!(subcommand(argv), Some("status" | "diff" | "describe"))
}

/// Whether the command line `argv` is a git that does no more than refresh the index.
pub(crate) fn only_refreshes(argv: &[String]) -> bool {
    subcommand(argv) == Some("update-index")
        && argv.last().is_some_and(|last| last.starts_with('-'))
        && argv.iter().any(|arg| arg.ends_with("-refresh"))
}

fn subcommand(argv: &[String]) -> Option<&str> {
    let (program, args) = argv.split_first()?;
    if !Path::new(program).ends_with("git") {
        return None;
    }
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        if WITH_VALUE.contains(&arg) {
            args.next();
        } else if !arg.starts_with('-') {
            return Some(arg);
        }
    }
    None
}

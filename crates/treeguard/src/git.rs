//! What git knows about a file's content.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// How many paths go on one command line.
const BATCH: usize = 100;

/// The absolute `paths` whose bytes are the same as in their repository's index.
pub(crate) fn files_as_in_index(paths: Vec<&Path>) -> HashSet<PathBuf> {
    let mut unchanged = HashSet::new();
    for batch in paths.chunks(BATCH) {
        let holds_all = |dir: &&Path| batch.iter().all(|path| path.starts_with(dir));
        let Some(dir) = batch[0].ancestors().skip(1).find(holds_all) else { continue };
        // Each entry is `<mode> <id> <stage>\t<path>`.
        let index = git(dir, &["ls-files", "--stage", "-z"], batch);
        let entries = index.split('\0').filter_map(|entry| entry.split_once('\t'));
        let ids: HashMap<_, _> =
            entries.map(|(about, path)| (dir.join(path), about.split(' ').nth(1))).collect();
        let tracked: Vec<_> = batch
            .iter()
            .copied()
            .filter(|path| ids.contains_key(*path) && !path.is_symlink())
            .collect();
        if !tracked.is_empty() {
            let current = git(dir, &["hash-object"], &tracked);
            let same = tracked
                .into_iter()
                .zip(current.lines())
                .filter(|(path, id)| ids[*path] == Some(id));
            unchanged.extend(same.map(|(path, _)| path.to_owned()));
        }
    }
    unchanged
}

/// What git prints; nothing if it is missing or fails.
fn git(dir: &Path, args: &[&str], paths: &[&Path]) -> String {
    let mut git = Command::new("git");
    git.current_dir(dir)
        .arg("--literal-pathspecs")
        .args(args)
        .arg("--")
        .args(paths)
        .stdin(Stdio::null());
    String::from_utf8_lossy(&git.output().map(|output| output.stdout).unwrap_or_default())
        .into_owned()
}

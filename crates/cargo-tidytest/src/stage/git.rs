//! What the copy of the tree takes from git.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

/// The objects are borrowed, and the rest is large or leads back to the real tree.
const NOT_COPIED: [&str; 6] = ["objects", "lfs", "modules", "worktrees", "hooks", "logs"];

/// A test that writes only what differs would leave today's content alone.
pub(super) fn indexed_content(root: &Path, path: &Path) -> Option<Vec<u8>> {
    let name = format!(":./{}", treeguard::internal::path_text(path));
    let mut git = Command::new("git");
    let output = git
        .current_dir(root)
        .args(["cat-file", "blob", &name])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}

/// Gives `copy` a repository of its own that reads the real one's objects, and never writes there.
pub(super) fn share_history(real: &Path, copy: &Path) -> io::Result<()> {
    let (real, copy) = (real.join(".git"), copy.join(".git"));
    // With that setting, git would work on the real tree.
    if !std::fs::read_to_string(real.join("config"))
        .is_ok_and(|config| !config.contains("worktree"))
    {
        return Ok(());
    }
    let is_wanted = |entry: &walkdir::DirEntry| {
        !NOT_COPIED.iter().any(|name| entry.relative_path() == Path::new(name))
    };
    for entry in walkdir::WalkDir::new(&real).into_iter().filter_entry(is_wanted).flatten() {
        let target = copy.join(entry.relative_path());
        if entry.file_type().is_dir() {
            fs_err::create_dir_all(target)?;
        } else if entry.file_type().is_file() {
            // The user's own git may be at work, and its files come and go.
            let _ = std::fs::copy(entry.path(), target);
        }
    }
    fs_err::create_dir_all(copy.join("objects/info"))?;
    fs_err::write(
        copy.join("objects/info/alternates"),
        real.join("objects").as_os_str().as_encoded_bytes(),
    )
}

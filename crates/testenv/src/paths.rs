//! Where a path really leads.

use std::path::{Component, Path, PathBuf};

/// As many links as Linux follows in one path.
const MOST_LINKS: u32 = 40;

/// `dir` inside `home`, with the platform's separator and none at the end.
pub(crate) fn dir_in(home: &Path, dir: &Path) -> PathBuf {
    let mut path = home.to_owned();
    path.extend(dir.components());
    path
}

/// Where a write to `path` would land. It need not exist, and may pass through dangling links.
///
/// `known` is a canonical directory, which saves looking at its ancestors again.
pub(crate) fn resolve(path: &Path, known: &Path) -> PathBuf {
    let mut links_left = MOST_LINKS;
    match path.strip_prefix(known) {
        Ok(rest) => follow(known.to_owned(), rest, &mut links_left),
        Err(_) => dunce::canonicalize(path).unwrap_or_else(|_| {
            follow(PathBuf::new(), &std::path::absolute(path).unwrap_or_default(), &mut links_left)
        }),
    }
}

fn follow(mut resolved: PathBuf, rest: &Path, links_left: &mut u32) -> PathBuf {
    for part in rest.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::Prefix(_) | Component::RootDir => resolved.push(part),
            Component::Normal(name) => match resolved.join(name).read_link() {
                Ok(target) if *links_left > 0 => {
                    *links_left -= 1;
                    resolved = follow(resolved, &target, links_left);
                }
                _ => resolved.push(name),
            },
        }
    }
    resolved
}

//! Finds the paths to packages in a manifest, so that a copy of the checkout can use those outside it.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

/// Points each path to a package at `moved(path)`.
pub(super) fn move_paths(manifest: &mut Table, moved: &impl Fn(&Path) -> PathBuf) {
    for (key, value) in manifest.iter_mut() {
        let Some(table) = value.as_table_mut() else { continue };
        match key.as_str() {
            "workspace" => move_paths(table, moved),
            "target" => tables(table).for_each(|platform| move_paths(platform, moved)),
            "patch" => tables(table).for_each(|registry| move_dependencies(registry, moved)),
            key if key == "replace" || key.ends_with("dependencies") => {
                move_dependencies(table, moved)
            }
            _ => {}
        }
    }
}

/// The paths to packages that `manifest` names, as it spells them.
pub(super) fn paths(manifest: &Table) -> Vec<PathBuf> {
    let found = RefCell::new(Vec::new());
    move_paths(&mut manifest.clone(), &|path| {
        found.borrow_mut().push(path.to_owned());
        path.to_owned()
    });
    found.into_inner()
}

pub(super) fn text(path: &Path) -> Value {
    path.to_string_lossy().into_owned().into()
}

fn move_dependencies(dependencies: &mut Table, moved: &impl Fn(&Path) -> PathBuf) {
    for path in tables(dependencies).filter_map(|dependency| dependency.get_mut("path")) {
        *path = text(&moved(path.as_str().unwrap_or_default().as_ref()));
    }
}

fn tables(table: &mut Table) -> impl Iterator<Item = &mut Table> {
    table.iter_mut().filter_map(|(_, value)| value.as_table_mut())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_paths_to_packages_move() {
        let manifest = |start: &str| {
            let text = "lib.path = 'l.rs'\ndependencies.a.path = '@a'\ntarget.unix.dev-dependencies.d.path = '@d'\npatch.crates-io.b.path = '@b'";
            text.replace('@', start).parse::<Table>().unwrap()
        };
        let mut moved = manifest("");
        move_paths(&mut moved, &|path| format!("new-{}", path.display()).into());
        assert_eq!(moved, manifest("new-"));
    }
}

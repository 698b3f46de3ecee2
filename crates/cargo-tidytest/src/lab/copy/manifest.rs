//! Rewrites a manifest for the copy, in which each member has a directory tree of its own.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

const TARGETS: [&str; 4] = ["bin", "test", "bench", "example"];
const DEV_TABLES: [&str; 2] = ["dev-dependencies", "dev_dependencies"];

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

/// Drops the targets for which `is_missing(kind, name)` holds, as `cargo package` does.
pub(super) fn drop_targets(manifest: &mut Table, is_missing: impl Fn(&str, &str) -> bool) {
    for kind in TARGETS {
        if let Some(targets) = manifest.get_mut(kind).and_then(Value::as_array_mut) {
            targets.retain(|target| {
                !target
                    .get("name")
                    .and_then(Value::as_str)
                    .is_some_and(|name| is_missing(kind, name))
            });
        }
    }
}

/// Drops these dev-dependencies, and what the features say of those that are nothing else.
pub(super) fn drop_dev_dependencies(
    manifest: &mut Table,
    names: &[&str],
    is_only_dev: impl Fn(&str) -> bool,
) {
    let drop_from = |table: &mut Table| {
        for key in DEV_TABLES {
            table
                .get_mut(key)
                .and_then(Value::as_table_mut)
                .into_iter()
                .for_each(|all| all.retain(|name, _| !names.contains(&name)));
        }
    };
    drop_from(manifest);
    manifest
        .get_mut("target")
        .and_then(Value::as_table_mut)
        .into_iter()
        .flat_map(tables)
        .for_each(drop_from);
    let is_gone = |entry: &Value| {
        let dependency = entry
            .as_str()
            .and_then(|entry| entry.split_once('/'))
            .map(|(name, _)| name.trim_end_matches('?'));
        dependency.is_some_and(|name| names.contains(&name) && is_only_dev(name))
    };
    for (_, feature) in
        manifest.get_mut("features").and_then(Value::as_table_mut).into_iter().flatten()
    {
        feature
            .as_array_mut()
            .into_iter()
            .for_each(|entries| entries.retain(|entry| !is_gone(entry)));
    }
}

/// Sets `table.key`, and makes the table if need be.
pub(super) fn set(manifest: &mut Table, table: &str, key: &str, value: impl Into<Value>) {
    if let Value::Table(table) = manifest.entry(table).or_insert_with(|| Table::new().into()) {
        table.insert(key.to_owned(), value.into());
    }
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
    fn packages_move_and_what_is_not_shipped_goes() {
        let mut manifest: Table = "lib.path = 'l.rs'\ntest = [{ name = 'gone' }, { name = 'kept' }]\nfeatures.f = ['dev/x', 'a/x']
            dependencies.a.path = 'a'\ntarget.unix.dev-dependencies.dev.path = 'd'\npatch.crates-io.b.path = 'b'".parse().unwrap();
        move_paths(&mut manifest, &|path| format!("new-{}", path.display()).into());
        drop_targets(&mut manifest, |kind, name| (kind, name) == ("test", "gone"));
        drop_dev_dependencies(&mut manifest, &["dev"], |_| true);
        let expected = "lib.path = 'l.rs'\ntest = [{ name = 'kept' }]\nfeatures.f = ['a/x']
            dependencies.a.path = 'new-a'\ntarget.unix.dev-dependencies = {}\npatch.crates-io.b.path = 'new-b'";
        assert_eq!(manifest, expected.parse().unwrap());
    }
}

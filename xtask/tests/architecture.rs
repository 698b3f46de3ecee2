//! The invariants of docs/architecture.md that the compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tidytest_tests::workspace;

/// Each source file of the product, from the workspace's root, without comments or unit tests.
fn sources() -> BTreeMap<PathBuf, String> {
    let entries = ["crates", "xtask"]
        .into_iter()
        .flat_map(|dir| walkdir::WalkDir::new(workspace().join(dir)));
    let paths =
        entries.map(|entry| entry.unwrap().path().strip_prefix(workspace()).unwrap().to_owned());
    let is_source = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "rs")
            && path.iter().any(|part| part == "src")
    };
    let code = |path: &Path| {
        let text = std::fs::read_to_string(workspace().join(path)).unwrap();
        let lines = text
            .lines()
            .take_while(|line| *line != "#[cfg(test)]")
            .filter(|line| !line.trim_start().starts_with("//"));
        lines.collect::<Vec<_>>().join("\n")
    };
    paths.filter(is_source).map(|path| (path.clone(), code(&path))).collect()
}

/// The lines that break a rule, each after its file's path.
fn faults(sources: &BTreeMap<PathBuf, String>) -> Vec<String> {
    let mut faults = Vec::new();
    for (path, code) in sources {
        let is_sys = path.with_extension("").iter().any(|part| part == "sys");
        // A crate's root may choose between whole modules.
        let may_name_os = is_sys || path.ends_with("lib.rs");
        let lines: Vec<_> = code.lines().map(str::trim).collect();
        for (index, line) in lines.iter().enumerate() {
            let item = lines[index..].iter().find(|line| !line.starts_with("#[")).unwrap_or(line);
            let is_macro_support =
                item.starts_with("pub mod __macro_support") || item.starts_with("macro_rules! __");
            let is_fault = line.contains("mod internal")
                || line.contains("doc(hidden)") && !is_macro_support
                || !is_sys && (line.contains("unsafe {") || line.contains("unsafe extern"))
                || !may_name_os && line.contains("target_os")
                || is_sys
                    && line.replace("crate::sys", "").replace("$crate", "").contains("crate::");
            if is_fault {
                faults.push(format!("{}: {line}", path.display()));
            }
        }
    }
    faults
}

/// The modules that reach themselves through the `crate::` and `super::` paths of their siblings.
fn circles(sources: &BTreeMap<PathBuf, String>) -> BTreeSet<PathBuf> {
    let module = |path: &Path| {
        if path.ends_with("mod.rs") {
            path.parent().unwrap().to_owned()
        } else {
            path.with_extension("")
        }
    };
    let mut edges: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
    for (path, code) in sources {
        let has_root = |dir: &&Path| {
            ["lib.rs", "main.rs"].iter().any(|root| sources.contains_key(&dir.join(root)))
        };
        let (own, root) = (module(path), path.ancestors().find(has_root).unwrap());
        let top = root.join(own.strip_prefix(root).unwrap().iter().next().unwrap());
        for (prefix, from) in [("crate::", &top), ("super::", &own)] {
            for rest in code.split(prefix).skip(1) {
                let list =
                    rest.strip_prefix('{').map_or(rest, |list| list.split(';').next().unwrap());
                let items: Vec<_> =
                    if rest.starts_with('{') { list.split(',').collect() } else { vec![rest] };
                let names = items.into_iter().filter_map(|item| {
                    item.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next()
                });
                edges
                    .entry(from.clone())
                    .or_default()
                    .extend(names.map(|name| from.with_file_name(name)).filter(|to| to != from));
            }
        }
    }
    let reaches_itself = |start: &&PathBuf| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![*start]);
        while let Some(next) = pending.pop() {
            pending.extend(edges.get(next).into_iter().flatten().filter(|to| seen.insert(*to)));
        }
        seen.contains(start)
    };
    edges.keys().filter(reaches_itself).cloned().collect()
}

#[test]
fn crates_meet_through_public_apis_and_only_sys_is_unsafe() {
    assert_eq!(faults(&sources()), [""; 0]);
}

#[test]
fn no_modules_import_each_other() {
    assert_eq!(circles(&sources()), BTreeSet::new());
}

#[test]
fn each_rule_can_fail() {
    let files = [
        ("src/lib.rs", "#[doc(hidden)]\npub fn helper() {}\nmod internal;"),
        ("src/a.rs", "use crate::{b::B, Other};\nunsafe { f() }\n#[cfg(target_os = \"linux\")]"),
        ("src/b/mod.rs", ""),
        ("src/b/inner.rs", "use crate::a;"),
        ("src/sys.rs", "use crate::a;"),
    ];
    let sources = files.map(|(path, code)| (path.into(), code.to_owned())).into();
    assert_eq!(faults(&sources).len(), 5);
    assert_eq!(circles(&sources), ["src/a".into(), "src/b".into()].into());
}

//! Puts back what a forced run changed. Such runs have a store of their own, inside the project's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use treeguard::text;

use super::command::conclude;
use super::journal::Journal;
use super::original::Fingerprint;
use super::plan;
use super::record::{Event, Record};
use super::restore::{Restoration, Undo};
use super::revisions::Revisions;

pub(crate) fn forced_store(store: &Path) -> PathBuf {
    store.join("forced")
}

/// Undoes the forced runs of `workspace`, even after an interrupt.
pub(crate) fn put_back(workspace: &Path, main_store: &Path) -> Result<()> {
    let store = &forced_store(main_store);
    if !Journal::exists(store) {
        return Ok(());
    }
    let mut journal = Journal::take(store, || {})?;
    let records = journal.read()?;
    let revisions = Revisions::of(records.clone());
    let items = plan::items(&revisions, store, &[workspace.to_owned()]);
    let replaced = &store.join("replaced");
    let undo = Undo {
        journal: &mut journal,
        revisions: &revisions,
        store,
        replaced,
        dry_run: false,
        heeds_interrupts: false,
        opened: Default::default(),
    };
    let outcomes = undo.run(&items)?;
    // It holds only what the forced run wrote.
    let _ = std::fs::remove_dir_all(replaced);

    // What the plain run left is in a new file now, and `--undo` must still know it.
    if Journal::exists(main_store) {
        let mut main = Journal::share(main_store)?;
        let earlier = Revisions::of(main.read()?);
        let is_back = |item: &&plan::Item<'_>| item.original().is_at(&item.path, store);
        let mut back: HashSet<_> = items.iter().filter(is_back).map(|item| item.key).collect();
        back.extend(records.iter().filter_map(|record| match record {
            Record::Path { path, event: Event::Same, .. } => Some(path),
            _ => None,
        }));
        let renewed = records.iter().filter_map(|record| {
            let Record::Path { path, event: Event::Before { found, .. }, .. } = record else {
                return None;
            };
            let last = earlier
                .paths
                .get(path)?
                .last()
                .filter(|last| last.left == Some(*found) && back.contains(path))?;
            Some(Record::Path {
                run: last.run,
                path: path.clone(),
                event: Event::After(Fingerprint::at(path).ok()?),
            })
        });
        main.append(&renewed.collect::<Vec<_>>())?;
    }
    conclude(journal, store, &items, &outcomes)?;
    for (item, outcome) in items.iter().zip(outcomes) {
        if let Restoration::Impossible(reason) | Restoration::Failed(reason) = outcome {
            bail!("cannot put back {} after a forced run: {reason}", text::path(&item.path));
        }
    }
    Ok(())
}

//! Each distinct string is kept once, and stands as a number everywhere else.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// Its value depends on the order of reading, so nothing may be sorted by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(u32);

impl Name {
    pub(crate) const EMPTY: Self = Self(0);
}

#[derive(Debug)]
pub(crate) struct Names(IndexSet<Arc<str>, RandomState>);

impl Names {
    pub(super) fn new() -> Self {
        Self([Arc::from("")].into_iter().collect())
    }

    pub(crate) fn text(&self, name: Name) -> &str {
        &self.0[name.0 as usize]
    }

    pub(crate) fn find(&self, text: &str) -> Option<Name> {
        self.0.get_index_of(text).map(|index| Name(index as u32))
    }

    pub(super) fn add(&mut self, text: &str) -> (Arc<str>, Name) {
        let index = self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0);
        (Arc::clone(&self.0[index]), Name(index.try_into().expect("fewer than 2^32 names")))
    }
}

/// One thread's way to the shared names. It takes the lock only for a string that is new to it.
pub(super) struct Namer<'n> {
    shared: &'n Mutex<Names>,
    known: HashMap<Arc<str>, Name>,
}

impl<'n> Namer<'n> {
    pub(super) fn new(shared: &'n Mutex<Names>) -> Self {
        Self { shared, known: HashMap::default() }
    }

    pub(super) fn name(&mut self, text: &str) -> Name {
        if text.is_empty() {
            return Name::EMPTY;
        } else if let Some(&name) = self.known.get(text) {
            return name;
        }
        let (text, name) = self.shared.lock().expect("no reader panics").add(text);
        self.known.insert(text, name);
        name
    }
}

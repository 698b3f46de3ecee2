//! Each distinct value is kept once, and stands as a number everywhere else.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// A string's number. It depends on the order of reading, so nothing may be sorted by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(u32);

impl Name {
    pub(crate) const EMPTY: Self = Self(0);

    /// Itself, or `other` if it is empty.
    pub(crate) fn or(self, other: Self) -> Self {
        if self == Self::EMPTY { other } else { self }
    }
}

/// Distinct values, numbered from 0.
pub(crate) type Table<T> = IndexSet<T, RandomState>;

/// The number of `value`, which is added if it is new.
pub(crate) fn number<T: Hash + Eq>(table: &mut Table<T>, value: T) -> u32 {
    table.insert_full(value).0.try_into().expect("fewer than 2^32 values")
}

#[derive(Debug)]
pub(crate) struct Names(pub(super) Table<Arc<str>>);

impl Names {
    pub(crate) fn text(&self, name: Name) -> &str {
        &self.0[name.0 as usize]
    }

    pub(crate) fn find(&self, text: &str) -> Option<Name> {
        self.0.get_index_of(text).map(|index| Name(index as u32))
    }
}

/// One thread's handle on a shared table. It takes the lock only for a value that this thread has
/// not seen.
pub(super) struct Interner<'t, T> {
    shared: &'t Mutex<Table<T>>,
    known: HashMap<T, u32>,
    /// How many values `known` may hold before it starts afresh.
    most_known: usize,
}

impl<'t, T: Clone + Hash + Eq> Interner<'t, T> {
    pub(super) fn new(shared: &'t Mutex<Table<T>>) -> Self {
        Self { shared, known: HashMap::default(), most_known: usize::MAX }
    }

    /// A handle that remembers only its latest values. It suits values that come in runs and are then
    /// never seen again, as tests' names do. Keeping them all would double their memory, and slow
    /// each lookup.
    pub(super) fn forgetful(shared: &'t Mutex<Table<T>>) -> Self {
        Self { most_known: 256, ..Self::new(shared) }
    }

    pub(super) fn intern<K>(&mut self, key: &K, own: impl FnOnce() -> T) -> u32
    where
        K: Hash + Eq + ?Sized,
        T: Borrow<K>,
    {
        if let Some(&known) = self.known.get(key) {
            return known;
        }
        if self.known.len() >= self.most_known {
            self.known.clear();
        }
        let mut shared = self.shared.lock().expect("no reader panics");
        let number = number(&mut shared, own());
        self.known.insert(shared[number as usize].clone(), number);
        number
    }
}

impl Interner<'_, Arc<str>> {
    /// The table must start with the empty string.
    pub(super) fn name(&mut self, text: &str) -> Name {
        if text.is_empty() { Name::EMPTY } else { Name(self.intern(text, || text.into())) }
    }
}

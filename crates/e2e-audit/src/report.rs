//! The result of an audit, as data.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::ledger::{Name, Names};
use crate::{Catalog, Kind, Ledger, Remarks, State, cells};

/// How to audit.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The actions that the server has. With none, actions have a count and no share.
    pub catalog: Option<Catalog>,
    /// Count unobserved cells as covered, for a server with no telemetry.
    pub count_unobserved: bool,
}

/// Grades every cell. It does no I/O, and does not depend on the order of shards or on copies.
pub fn audit<'l>(ledger: &'l Ledger, options: &'l Options) -> Report<'l> {
    Report {
        cells: cells::of(ledger, options.catalog.as_ref()),
        remarks: Remarks::of(ledger),
        options,
    }
}

/// The result of an [`audit`].
#[derive(Debug)]
pub struct Report<'l> {
    /// Sorted by context, kind and name.
    pub cells: Vec<Cell<'l>>,
    /// What else a reader should know.
    pub remarks: Remarks<'l>,
    pub(crate) options: &'l Options,
}

/// One way in which the server was run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Context<'l> {
    /// `edition/tier`.
    pub runtime: &'l str,
    /// How the server groups its tools.
    pub surface: &'l str,
    /// Such as `default` or `read-only`.
    pub mode: &'l str,
    /// The kind of token.
    pub credential: &'l str,
}

/// One thing that the server offers, in one context.
pub struct Cell<'l> {
    /// Where.
    pub context: Context<'l>,
    /// What it is.
    pub kind: Kind,
    /// Its name, URI or template.
    pub name: &'l str,
    /// The best that a call earned it.
    pub state: State,
    /// Whether the server offered it there. Only served cells count towards a share.
    pub is_served: bool,
    pub(crate) tests: Vec<Name>,
    pub(crate) names: &'l Names,
}

/// The totals of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Coverage {
    /// The kind.
    pub kind: Kind,
    /// How many cells were served; `None` for actions with no catalog.
    pub served: Option<usize>,
    /// How many of them are covered.
    pub covered: usize,
    /// How many of them are unobserved.
    pub unobserved: usize,
}

impl<'l> Cell<'l> {
    /// The sorted tests that earned its state.
    pub fn tests(&self) -> Vec<&'l str> {
        let distinct: foldhash::HashSet<_> = self.tests.iter().collect();
        let mut tests: Vec<_> = distinct.into_iter().map(|&test| self.names.text(test)).collect();
        tests.sort_unstable();
        tests
    }
}

impl<'l> Report<'l> {
    /// The totals of each kind that has a cell.
    pub fn coverage(&self) -> Vec<Coverage> {
        self.coverage_of(self.cells.iter())
    }

    pub(crate) fn coverage_of<'c>(&self, cells: impl Iterator<Item = &'c Cell<'l>>) -> Vec<Coverage>
    where
        'l: 'c,
    {
        let mut totals = BTreeMap::new();
        for cell in cells {
            let served = self.has_share(cell.kind).then_some(0);
            let total = totals.entry(cell.kind).or_insert(Coverage {
                kind: cell.kind,
                served,
                covered: 0,
                unobserved: 0,
            });
            if self.counts(cell) {
                total.served = total.served.map(|served| served + 1);
                total.covered += usize::from(self.is_covered(cell));
                total.unobserved += usize::from(cell.state == State::Unobserved);
            }
        }
        totals.into_values().collect()
    }

    pub(crate) fn has_share(&self, kind: Kind) -> bool {
        kind != Kind::Action || self.options.catalog.is_some()
    }

    pub(crate) fn is_covered(&self, cell: &Cell<'_>) -> bool {
        self.counted_state(cell) == State::Asserted
    }

    /// Whether `cell` counts, and is not covered.
    pub(crate) fn is_gap(&self, cell: &Cell<'_>) -> bool {
        self.counts(cell) && !self.is_covered(cell)
    }

    pub(crate) fn counted_state(&self, cell: &Cell<'_>) -> State {
        match cell.state {
            State::Unobserved if self.options.count_unobserved => State::Asserted,
            state => state,
        }
    }

    fn counts(&self, cell: &Cell<'_>) -> bool {
        cell.is_served || !self.has_share(cell.kind)
    }
}

impl Coverage {
    /// The covered share of the served cells, if there are any.
    pub fn percent(&self) -> Option<f64> {
        self.served
            .filter(|&served| served > 0)
            .map(|served| self.covered as f64 * 100.0 / served as f64)
    }

    /// Rounded down, so that 100% means all.
    pub(crate) fn share_text(&self, count: usize) -> Option<String> {
        let tenths = (count * 1000).checked_div(self.served?)?;
        Some(format!("{}.{}%", tenths / 10, tenths % 10))
    }
}

impl fmt::Display for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.runtime, self.surface, self.mode, self.credential)
    }
}

impl fmt::Debug for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {:?}: {} by {:?}",
            self.context,
            self.kind,
            self.name,
            self.state,
            self.tests()
        )
    }
}

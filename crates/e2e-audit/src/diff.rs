//! The gate between two runs.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::{Cell, Context, Kind, Report, State};

/// A cell whose state fell.
#[derive(Debug, PartialEq)]
pub struct Regression<'i> {
    /// Where.
    pub context: Context<'i>,
    /// What it is.
    pub kind: Kind,
    /// Its [full name](Cell::full_name).
    pub name: Cow<'i, str>,
    /// Its old state.
    pub from: State,
    /// Its new state.
    pub to: State,
}

/// The cells that earned a state in `old`, and have a worse one in `new`.
///
/// Where one side has no server's name, the cell is compared with the best of any server.
pub fn diff<'i>(old: &Report<'i>, new: &Report<'i>) -> Vec<Regression<'i>> {
    let key = |cell: &Cell<'i>| {
        (Context { server: None, ..cell.context }, cell.kind, cell.name, cell.argument)
    };
    let mut now = HashMap::<_, Vec<_>>::new();
    new.cells_and_details().for_each(|cell| now.entry(key(cell)).or_default().push(cell));
    let regression = |was: &Cell<'i>| {
        let same = || now.get(&key(was)).into_iter().flatten();
        let unnamed = same().filter(|is| is.context.server.zip(was.context.server).is_none());
        let is = same().find(|is| is.context == was.context).or(unnamed.max_by_key(|is| is.state));
        is.is_none_or(|is| new.counted_state(is) < old.counted_state(was)).then(|| Regression {
            context: was.context,
            kind: was.kind,
            name: was.full_name(),
            from: was.state,
            to: is.map_or(State::Absent, |is| is.state),
        })
    };
    old.earned().filter_map(regression).collect()
}

impl<'i> Report<'i> {
    /// The cells and details that [`diff`] compares: those that earned a state, but for the actions
    /// that only repeat their tool.
    pub fn earned(&self) -> impl Iterator<Item = &Cell<'i>> {
        let cells = self.distinct_cells().into_iter().chain(&self.details);
        cells.filter(|cell| cell.state > State::Untested)
    }
}

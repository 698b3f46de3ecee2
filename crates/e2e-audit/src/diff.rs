//! The gate between two runs.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use e2ecalls::mask_uri;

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
    // Earlier recorders masked less of a URI.
    let key = |cell: &Cell<'i>| {
        (Context { server: None, ..cell.context }, cell.kind, mask_uri(cell.name), cell.argument)
    };
    let mut now = HashMap::<_, Vec<_>>::new();
    new.cells_and_details().for_each(|cell| now.entry(key(cell)).or_default().push(cell));
    let regression = |was: &Cell<'i>| {
        let same = || now.get(&key(was)).into_iter().flatten();
        let unnamed = same().filter(|is| is.context.server.zip(was.context.server).is_none());
        let is = same().find(|is| is.context == was.context).or(unnamed.max_by_key(|is| is.state));
        if is.is_none_or(|is| new.counted_state(is) < old.counted_state(was)) {
            Some(Regression {
                context: was.context,
                kind: was.kind,
                name: was.full_name(),
                from: was.state,
                to: is.map_or(State::Absent, |is| is.state),
            })
        } else {
            None
        }
    };
    old.earned().filter_map(regression).collect()
}

impl<'i> Report<'i> {
    /// The cells and details that [`diff`] compares: those that earned a state, but for the actions
    /// that only repeat their tool.
    pub fn earned(&self) -> impl Iterator<Item = &Cell<'i>> {
        let actions = self.cells.iter().filter(|cell| cell.kind == Kind::Action);
        let actions: HashSet<_> = actions.map(|cell| (cell.context, cell.name)).collect();
        // A tool that no list shows is compared as its action, if it has one.
        let is_compared = move |cell: &&Cell<'i>| {
            cell.is_listed || cell.is_served && !actions.contains(&(cell.context, cell.name))
        };
        let cells = self.distinct_cells().into_iter().chain(&self.details).filter(is_compared);
        cells.filter(|cell| cell.state > State::Untested && !cell.is_exempt)
    }
}

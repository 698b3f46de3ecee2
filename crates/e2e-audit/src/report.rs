//! The result of an audit, as data.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde::Serialize;

use crate::index::{Name, Names};
use crate::{CallIndex, Catalog, Exemption, Kind, Remarks, State, cells};

/// How to audit.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The actions that the server has. With none, actions have a count and no share.
    pub catalog: Option<Catalog>,
    /// Count unobserved actions as covered, for a server with no telemetry.
    pub count_unobserved: bool,
    /// Count direct calls as covered, for a suite that calls the server object itself.
    pub count_direct: bool,
    /// The only server to grade, by its name.
    pub server: Option<String>,
}

impl Options {
    pub(crate) fn grades(&self, context: Context<'_>) -> bool {
        self.server.as_deref().is_none_or(|server| context.server == Some(server))
    }
}

/// Grades every cell. It does no I/O, and does not depend on the order of shards or on copies.
pub fn audit<'i>(index: &'i CallIndex, options: &'i Options) -> Report<'i> {
    let mut cells = cells::of(index, options.catalog.as_ref());
    cells.retain(|cell| options.grades(cell.context));
    let (details, cells) = cells.into_iter().partition(|cell| cell.kind.is_detail());
    Report { cells, details, remarks: Remarks::of(index, options), options, exemptions: Vec::new() }
}

/// The result of an [`audit`].
#[derive(Debug)]
pub struct Report<'i> {
    /// Sorted by context, kind and name.
    pub cells: Vec<Cell<'i>>,
    /// The arguments and the error path of each tool, in the same order. They list no tests.
    pub details: Vec<Cell<'i>>,
    /// What else a reader should know.
    pub remarks: Remarks<'i>,
    pub(crate) options: &'i Options,
    pub(crate) exemptions: Vec<Exemption>,
}

/// One way in which the server was run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Context<'i> {
    /// The name that the server gave itself, where the shards have it.
    pub server: Option<&'i str>,
    /// `edition/tier`.
    pub runtime: &'i str,
    /// How the server groups its tools.
    pub surface: &'i str,
    /// The server's mode, such as `default` or `read-only`.
    pub mode: &'i str,
    /// The kind of token.
    pub credential: &'i str,
}

/// One thing that the server offers, in one context.
pub struct Cell<'i> {
    /// Where.
    pub context: Context<'i>,
    /// What it is.
    pub kind: Kind,
    /// Its name, URI or template. For an argument, it is the tool's.
    pub name: &'i str,
    /// An argument's own name, and otherwise empty.
    pub argument: &'i str,
    /// The best that a call earned it.
    pub state: State,
    /// Whether the server offered it there. Only served cells count towards a share.
    pub is_served: bool,
    /// False if it was called, and no session lists it. A tool or a prompt that answered is served.
    pub is_listed: bool,
    /// Whether it is [left out](Report::exempt) of the share.
    pub is_exempt: bool,
    pub(crate) tests: Vec<Name>,
    pub(crate) names: &'i Names,
}

/// The totals of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Coverage {
    /// The kind.
    pub kind: Kind,
    /// How many cells were served; `None` for actions with no catalog.
    pub served: Option<usize>,
    /// False if the server may have more than that, since its lists were not all read or hide some.
    #[serde(rename = "total_known")]
    pub is_total_known: bool,
    /// How many of them are covered.
    pub covered: usize,
    /// How many of them are unobserved.
    pub unobserved: usize,
}

impl<'i> Cell<'i> {
    /// Its name as messages and exemptions give it. An argument's is `<tool> <argument>`.
    pub fn full_name(&self) -> Cow<'i, str> {
        match self.kind {
            Kind::Argument => format!("{} {}", self.name, self.argument).into(),
            _ => self.name.into(),
        }
    }

    pub(crate) fn key(&self) -> (Context<'i>, Kind, &'i str, &'i str) {
        (self.context, self.kind, self.name, self.argument)
    }

    /// The sorted tests that earned its state.
    pub fn tests(&self) -> Vec<&'i str> {
        let distinct: foldhash::HashSet<_> = self.tests.iter().collect();
        let mut tests: Vec<_> = distinct.into_iter().map(|&test| self.names.text(test)).collect();
        tests.sort_unstable();
        tests
    }
}

impl<'i> Report<'i> {
    /// Takes the cells that `exemptions` name out of the shares, covered or not. [`check`](crate::check)
    /// fails for one that names no cell.
    pub fn exempt(&mut self, exemptions: &[Exemption]) {
        let is_exempt = Exemption::matcher(exemptions);
        for cell in self.cells.iter_mut().chain(&mut self.details) {
            cell.is_exempt |= is_exempt(cell);
        }
        self.exemptions.extend_from_slice(exemptions);
    }

    /// The totals of each kind among its `cells`.
    pub fn coverage(&self) -> Vec<Coverage> {
        self.coverage_of(self.cells.iter())
    }

    pub(crate) fn coverage_of<'c>(&self, cells: impl Iterator<Item = &'c Cell<'i>>) -> Vec<Coverage>
    where
        'i: 'c,
    {
        let mut totals = BTreeMap::new();
        for cell in cells.filter(|cell| cell.is_listed || cell.is_served) {
            let served = self.has_share(cell.kind).then_some(0);
            let total = totals.entry(cell.kind).or_insert(Coverage {
                kind: cell.kind,
                served,
                is_total_known: true,
                covered: 0,
                unobserved: 0,
            });
            let is_hidden = cell.is_served && !cell.is_listed;
            total.is_total_known &=
                !is_hidden && !self.remarks.incomplete_lists.contains(&cell.context);
            if self.counts(cell) {
                total.served = total.served.map(|served| served + 1);
                total.covered += usize::from(self.is_covered(cell));
                total.unobserved += usize::from(cell.state == State::Unobserved);
            }
        }
        totals.into_values().collect()
    }

    pub(crate) fn cells_and_details(&self) -> impl Iterator<Item = &Cell<'i>> {
        self.cells.iter().chain(&self.details)
    }

    /// The cells, without the actions that only repeat their tool.
    pub(crate) fn distinct_cells(&self) -> Vec<&Cell<'i>> {
        let tools = self.cells.iter().filter(|cell| cell.kind == Kind::Tool && cell.is_listed);
        let tools: HashMap<_, _> =
            tools.map(|cell| ((cell.context, cell.name), cell.state)).collect();
        // A catalog's action counts towards a share, so a state of its own is worth a row.
        let repeats = |action: &Cell<'_>| {
            let tool = tools.get(&(action.context, action.name));
            tool.is_some_and(|&state| !action.is_served || state == self.counted_state(action))
        };
        self.cells.iter().filter(|cell| cell.kind != Kind::Action || !repeats(cell)).collect()
    }

    /// The kinds that a capability alone stands for, and that no test has shown to be served.
    /// Frameworks declare those capabilities by default.
    pub(crate) fn only_advertised(&self) -> Vec<Kind> {
        let mut kinds = vec![Kind::Completion, Kind::Subscription];
        kinds.retain(|&kind| {
            let mut cells =
                self.cells.iter().filter(|cell| cell.kind == kind && cell.is_listed).peekable();
            cells.peek().is_some()
                && cells.all(|cell| matches!(cell.state, State::Untested | State::ErrorPath))
        });
        kinds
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
            State::Unobserved if self.options.count_unobserved && cell.kind == Kind::Action => {
                State::Asserted
            }
            State::Direct if self.options.count_direct => State::Asserted,
            state => state,
        }
    }

    fn counts(&self, cell: &Cell<'_>) -> bool {
        !cell.is_exempt && (cell.is_served || !self.has_share(cell.kind))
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
        self.server.iter().try_for_each(|server| write!(f, "{server} "))?;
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
            self.full_name(),
            self.state,
            self.tests()
        )
    }
}

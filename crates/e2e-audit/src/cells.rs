//! Which cells there are, and the best state that each earned.

use foldhash::{HashMap, HashSet};

use crate::ledger::{Call, Name, Names, Setup};
use crate::template::Templates;
use crate::{Catalog, Cell, Context, Kind, Ledger, State};

/// The cells of one context.
#[derive(Default)]
struct Column {
    tallies: HashMap<(Kind, Name), Tally>,
    templates: HashMap<Kind, Templates<Name>>,
}

struct Tally {
    state: State,
    tests: Vec<Name>,
}

pub(crate) fn of<'l>(ledger: &'l Ledger, catalog: Option<&'l Catalog>) -> Vec<Cell<'l>> {
    let names = &ledger.names;
    let mut columns: HashMap<(Name, Setup), Column> = HashMap::default();
    let sessions = ledger
        .shards
        .iter()
        .flat_map(|shard| shard.all(|part| &part.sessions).map(|session| (shard.runtime, session)));
    for (runtime, session) in sessions.collect::<HashSet<_>>() {
        let served = session.served.iter().map(|&key| (key, Tally::new()));
        columns.entry((runtime, session.setup)).or_default().tallies.extend(served);
    }
    for shard in &ledger.shards {
        for calls in
            shard.parts.iter().flat_map(|part| part.calls.chunk_by(|a, b| a.setup == b.setup))
        {
            let column = columns.entry((shard.runtime, calls[0].setup)).or_default();
            calls.iter().for_each(|call| column.credit(call, names));
        }
    }

    let mut cells = Vec::new();
    for ((runtime, setup), mut column) in columns {
        let context = context(names, runtime, setup);
        let cell = |kind, name, is_served, Tally { state, tests }| Cell {
            context,
            kind,
            name,
            state,
            is_served,
            tests,
            names,
        };
        for (action, tools) in catalog.iter().flat_map(|catalog| &catalog.0) {
            let is_listed = |tool: &String| {
                names
                    .find(tool)
                    .is_some_and(|tool| column.tallies.contains_key(&(Kind::Tool, tool)))
            };
            let is_served = tools.iter().any(is_listed);
            let earned = names
                .find(action)
                .and_then(|action| column.tallies.remove(&(Kind::Action, action)));
            let unearned = Tally {
                state: if is_served { State::Untested } else { State::Absent },
                tests: Vec::new(),
            };
            cells.push(cell(Kind::Action, action.as_str(), is_served, earned.unwrap_or(unearned)));
        }
        cells.extend(column.tallies.into_iter().map(|((kind, name), tally)| {
            cell(kind, names.text(name), kind != Kind::Action, tally)
        }));
    }
    cells.sort_unstable_by_key(|cell| (cell.context, cell.kind, cell.name));
    cells
}

pub(crate) fn context(names: &Names, runtime: Name, setup: Setup) -> Context<'_> {
    Context {
        runtime: names.text(runtime),
        surface: names.text(setup.surface),
        mode: names.text(setup.mode),
        credential: if setup.credential == Name::EMPTY {
            "classic"
        } else {
            names.text(setup.credential)
        },
    }
}

impl Column {
    fn credit(&mut self, call: &Call, names: &Names) {
        let Some(state) = call.facts.grade(call.dispatched != Name::EMPTY) else { return };
        let action = if call.dispatched == Name::EMPTY { call.asked } else { call.dispatched };
        if action != Name::EMPTY {
            self.tallies
                .entry((Kind::Action, action))
                .or_insert_with(Tally::new)
                .earn(state, call.test);
        }
        let Some(kind) = call.facts.kind else { return };
        if let Some(tally) = self.tallies.get_mut(&(kind, call.subject)) {
            tally.earn(state, call.test);
        } else if matches!(kind, Kind::Resource | Kind::Subscription) {
            let listed = self.tallies.keys().filter(|(known, _)| *known == kind);
            let templates = self.templates.entry(kind).or_insert_with(|| {
                Templates::new(listed.map(|&(_, name)| (names.text(name), name)))
            });
            let template = templates.find(names.text(call.subject));
            template
                .and_then(|name| self.tallies.get_mut(&(kind, name)))
                .into_iter()
                .for_each(|tally| tally.earn(state, call.test));
        }
    }
}

impl Tally {
    fn new() -> Self {
        Self { state: State::Untested, tests: Vec::new() }
    }

    fn earn(&mut self, state: State, test: Name) {
        if state > self.state {
            self.state = state;
            self.tests.clear();
        }
        if state == self.state && self.tests.last() != Some(&test) {
            self.tests.push(test);
        }
    }
}

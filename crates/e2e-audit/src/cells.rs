//! Which cells there are, and the best state that each earned.

use foldhash::{HashMap, HashSet};

use crate::index::{Name, Names, Request, Session, Setup};
use crate::servers::Servers;
use crate::template::{Templates, subscribable_kind};
use crate::{CallIndex, Catalog, Cell, Context, Kind, State};

/// A runtime, a server and its setup.
type Place = (Name, Name, Setup);
/// A kind and a name, with an argument's name where the kind has one.
type Key = (Kind, Name, Name);
/// The tallies of the action and of the subject that a request counts for, with what each earns.
type Credit = [Option<(u32, State)>; 2];

/// The cells of one context, as positions among the tallies.
#[derive(Default)]
struct Column {
    cells: HashMap<Key, u32>,
    /// The cells that were called and that no session lists, each with whether it answered.
    unlisted: HashMap<(Kind, Name), (u32, bool)>,
    templates: HashMap<Kind, Templates<Name>>,
}

struct Tally {
    state: State,
    tests: Vec<Name>,
}

pub(crate) fn of<'i>(index: &'i CallIndex, catalog: Option<&'i Catalog>) -> Vec<Cell<'i>> {
    let names = &index.names;
    let (columns, mut tallies) = tally(index);
    let mut take = |position: u32| std::mem::replace(&mut tallies[position as usize], Tally::new());
    let mut cells = Vec::new();
    for (place, Column { cells: mut keys, unlisted, .. }) in columns {
        let context = context(names, place);
        let cell = |kind, name, argument, is_served, Tally { state, tests }| Cell {
            context,
            kind,
            name,
            argument,
            state,
            is_served,
            is_listed: true,
            is_exempt: false,
            tests,
            names,
        };
        let key = |kind, text: &str| Some((kind, names.find(text)?, Name::EMPTY));
        for (action, tools) in catalog.iter().flat_map(|catalog| &catalog.0) {
            let mut tools = tools.iter().filter_map(|tool| key(Kind::Tool, tool));
            let is_served = tools.any(|tool| {
                keys.contains_key(&tool)
                    || unlisted.get(&(tool.0, tool.1)).is_some_and(|&(_, answered)| answered)
            });
            let earned = key(Kind::Action, action).and_then(|action| keys.remove(&action));
            let unearned = Tally {
                state: if is_served { State::Untested } else { State::Absent },
                tests: Vec::new(),
            };
            let tally = earned.map_or(unearned, &mut take);
            cells.push(cell(Kind::Action, action.as_str(), "", is_served, tally));
        }
        cells.extend(keys.into_iter().map(|((kind, name, argument), position)| {
            cell(kind, names.text(name), names.text(argument), kind != Kind::Action, take(position))
        }));
        for (&(kind, name), &(position, answered)) in &unlisted {
            // One template may serve any number of URIs, so those say nothing of the total.
            let is_served = match kind {
                Kind::Tool | Kind::Prompt => answered,
                Kind::ErrorPath => unlisted[&(Kind::Tool, name)].1,
                _ => false,
            };
            cells.push(Cell {
                is_listed: false,
                ..cell(kind, names.text(name), "", is_served, take(position))
            });
        }
    }
    cells.sort_unstable_by_key(Cell::key);
    cells
}

fn tally(index: &CallIndex) -> (HashMap<Place, Column>, Vec<Tally>) {
    let (mut columns, mut tallies) = (HashMap::<Place, Column>::default(), Vec::new());
    let sessions = index
        .shards
        .iter()
        .flat_map(|shard| shard.all(|part| &part.sessions).map(|session| (shard.runtime, session)));
    for (runtime, session) in sessions.collect::<HashSet<_>>() {
        let column = columns.entry((runtime, session.server, session.setup)).or_default();
        column.serve(session, &mut tallies);
    }
    let everywhere = Servers::of(&index.shards);
    let is_anonymous = columns.keys().all(|&(_, server, _)| server == Name::EMPTY);
    let mut credits = HashMap::<_, Credit>::default();
    for shard in &index.shards {
        // Two recorders may use one label, so the shard's own sessions come first.
        let own = (!is_anonymous).then(|| Servers::of([shard]));
        for call in shard.all(|part| &part.calls) {
            let request = || index.request(call);
            let server = own.as_ref().and_then(|own| {
                [own, &everywhere].iter().find_map(|servers| servers.find(shard.runtime, request()))
            });
            let server = server.unwrap_or(Name::EMPTY);
            let credit =
                credits.entry((shard.runtime, server, call.request)).or_insert_with(|| {
                    let column =
                        columns.entry((shard.runtime, server, request().setup)).or_default();
                    column.credit(request(), index, &mut tallies)
                });
            for &(position, state) in credit.iter().flatten() {
                tallies[position as usize].earn(state, call.test);
            }
        }
    }
    (columns, tallies)
}

pub(crate) fn context(names: &Names, (runtime, server, setup): Place) -> Context<'_> {
    let given = |name| Some(names.text(name)).filter(|text| !text.is_empty());
    Context {
        server: given(server),
        runtime: names.text(runtime),
        surface: names.text(setup.surface),
        mode: names.text(setup.mode),
        credential: given(setup.credential).unwrap_or("classic"),
    }
}

impl Column {
    fn serve(&mut self, session: &Session, tallies: &mut Vec<Tally>) {
        for &(kind, name) in &session.served {
            self.add((kind, name, Name::EMPTY), tallies);
            if kind == Kind::Tool {
                self.add((Kind::ErrorPath, name, Name::EMPTY), tallies);
            }
        }
        for &(tool, argument) in &session.arguments {
            self.add((Kind::Argument, tool, argument), tallies);
        }
    }

    fn add(&mut self, key: Key, tallies: &mut Vec<Tally>) -> u32 {
        *self.cells.entry(key).or_insert_with(|| Tally::add_to(tallies))
    }

    /// The cell of something that was called, though no session lists it.
    fn add_unlisted(
        &mut self,
        kind: Kind,
        request: &Request,
        tallies: &mut Vec<Tally>,
    ) -> Option<u32> {
        if request.subject == Name::EMPTY {
            return None;
        }
        let mut add = |kind| {
            let (position, answered) = self
                .unlisted
                .entry((kind, request.subject))
                .or_insert_with(|| (Tally::add_to(tallies), false));
            *answered |= request.facts.was_answered();
            *position
        };
        if kind == Kind::Tool {
            add(Kind::ErrorPath);
        }
        Some(add(kind))
    }

    /// Arguments and error paths keep no tests, so they earn their state here, once.
    fn credit(&mut self, request: &Request, index: &CallIndex, tallies: &mut Vec<Tally>) -> Credit {
        let grade = |is_confirmed| request.facts.grade(is_confirmed);
        let subject = request.facts.kind.and_then(|kind| {
            self.find(kind, request.subject, &index.names)
                .or_else(|| self.add_unlisted(kind, request, tallies))
        });
        let Some(state) = grade(!request.ran_other_tool) else { return [None; 2] };
        if request.facts.is_tool_call() && !request.ran_other_tool && state >= State::Preview {
            let sent = index.arguments(request).iter().map(|&name| (Kind::Argument, name));
            let failed = matches!(state, State::ErrorPath | State::Refused);
            for (kind, argument) in sent.chain(failed.then_some((Kind::ErrorPath, Name::EMPTY))) {
                let unlisted = || Some(&self.unlisted.get(&(kind, request.subject))?.0);
                if let Some(&position) =
                    self.cells.get(&(kind, request.subject, argument)).or_else(unlisted)
                {
                    let earned =
                        if request.facts.is_direct { State::Direct } else { State::Asserted };
                    let state = &mut tallies[position as usize].state;
                    *state = earned.max(*state);
                }
            }
        }
        let action = request.dispatched.or(request.asked);
        let action =
            (action != Name::EMPTY).then(|| self.add((Kind::Action, action, Name::EMPTY), tallies));
        [action.zip(grade(request.dispatched != Name::EMPTY)), subject.zip(Some(state))]
    }

    /// The cell that a call of `kind` on `subject` counts for.
    fn find(&mut self, kind: Kind, subject: Name, names: &Names) -> Option<u32> {
        let position = |column: &Self, name| column.cells.get(&(kind, name, Name::EMPTY)).copied();
        if let Some(exact) = position(self, subject) {
            return Some(exact);
        } else if !matches!(kind, Kind::Resource | Kind::Subscription) {
            return None;
        }
        let listed = |kind| {
            let keys = self.cells.keys().filter(move |key| key.0 == kind);
            keys.map(|&(_, name, _)| (names.text(name), name))
        };
        let templates = self.templates.entry(kind).or_insert_with(|| {
            // A subscription's cell may be a kind of thing, which the resources' templates then name.
            let is_kind = |(text, _): &(&str, _)| kind == Kind::Subscription && !text.contains(':');
            let kinds: Vec<_> = listed(kind).filter(is_kind).collect();
            let by_kind = listed(Kind::Resource)
                .filter(|_| !kinds.is_empty())
                .map(|(text, _)| (text, subscribable_kind(text, &kinds).unwrap_or(Name::EMPTY)));
            Templates::new(listed(kind).chain(by_kind))
        });
        let name = templates.find(names.text(subject))?;
        position(self, name)
    }
}

impl Tally {
    fn new() -> Self {
        Self { state: State::Untested, tests: Vec::new() }
    }

    /// Adds a new one, and gives its position.
    fn add_to(tallies: &mut Vec<Self>) -> u32 {
        tallies.push(Self::new());
        (tallies.len() - 1) as u32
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

//! Reduces the lines of one part of a shard.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use e2ecalls::shardio::Part;
use e2ecalls::{Credential, ForCalls, Line, RunStatus, Text, run_id};
use foldhash::{HashMap, HashSet};

use super::interner::{Interner, Table};
use super::{Call, Dispatch, Entries, Name, Reading, Request, Run, Session, Setup, Trace};
use crate::Kind;
use crate::grade::Facts;

/// What the threads share.
#[derive(Default)]
pub(super) struct Tables {
    pub(super) names: Mutex<Table<Arc<str>>>,
    pub(super) requests: Mutex<Table<Request>>,
    pub(super) argument_lists: Mutex<Table<Box<[Name]>>>,
    pub(super) dispatches: Mutex<Table<Dispatch>>,
    /// The hash of the first run of each package.
    pub(super) first_runs: Mutex<HashMap<Name, Name>>,
    /// Whether a package has two runs. From then on every test's name is kept.
    pub(super) has_rival_runs: AtomicBool,
}

/// One thread's state.
pub(super) struct Gatherer<'t> {
    tables: &'t Tables,
    names: Interner<'t, Arc<str>>,
    tests: Interner<'t, Arc<str>>,
    requests: Interner<'t, Request>,
    argument_lists: Interner<'t, Box<[Name]>>,
    dispatches: Interner<'t, Dispatch>,
    /// nextest's processes all write the same session.
    sessions: HashSet<Arc<Session>>,
    /// The requests that the current part has a call for, if its calls name no test.
    called: HashSet<u32>,
    /// Room for one call's arguments.
    arguments: Vec<Name>,
}

impl<'t> Gatherer<'t> {
    pub(super) fn new(tables: &'t Tables) -> Self {
        Self {
            tables,
            called: HashSet::default(),
            names: Interner::new(&tables.names),
            tests: Interner::forgetful(&tables.names),
            requests: Interner::new(&tables.requests),
            argument_lists: Interner::new(&tables.argument_lists),
            dispatches: Interner::new(&tables.dispatches),
            sessions: HashSet::default(),
            arguments: Vec::new(),
        }
    }

    pub(super) fn gather(
        &mut self,
        part: &Part,
        reading: &Reading<'_>,
    ) -> Result<Entries, e2ecalls::Error> {
        let lacks_tests = reading.drops_tests && !self.tables.has_rival_runs.load(Relaxed);
        let mut entries = Entries { lacks_tests, ..Entries::default() };
        self.called.clear();
        let mut stream = part.open()?;
        loop {
            let added = match reading.for_calls {
                true => stream.read::<ForCalls<_>>().map(|read| {
                    read.map(|line| line.0.iter().for_each(|line| self.add(line, &mut entries)))
                }),
                false => stream
                    .read::<Box<Line<_>>>()
                    .map(|read| read.map(|line| self.add(&line, &mut entries))),
            };
            match added {
                Ok(Some(())) => {}
                Ok(None) => break,
                Err(e2ecalls::Error::Torn { .. }) if reading.allow_torn => entries.is_torn = true,
                Err(error) => return Err(error),
            }
        }
        entries.calls.shrink_to_fit();
        entries.pending.shrink_to_fit();
        entries.dispatches.shrink_to_fit();
        Ok(entries)
    }

    fn add(&mut self, line: &Line<Text<'_>>, entries: &mut Entries) {
        match line {
            Line::Call(call) => {
                let request = self.request(call);
                if call.dispatched.is_empty() && !call.trace_id.is_empty() {
                    entries.pending.push((trace(&call.trace_id), entries.calls.len() as u32));
                } else if entries.lacks_tests && !self.called.insert(request) {
                    return;
                }
                let test =
                    if entries.lacks_tests { Name::EMPTY } else { self.tests.name(&call.test) };
                entries.calls.push(Call { test, request });
            }
            Line::Dispatch(line) if line.action.is_empty() && line.tool.is_empty() => {}
            Line::Dispatch(line) => {
                let dispatch = Dispatch {
                    tool: Some(self.names.name(&line.tool)),
                    action: self.names.name(&line.action),
                    is_refusal: !line.refusal_reason.is_empty(),
                };
                let dispatch = self.dispatches.intern(&dispatch, || dispatch);
                entries.dispatches.push((trace(&line.trace_id), dispatch));
            }
            Line::Run(run) => entries.runs.push(self.run(run)),
            Line::Session(session) => entries.sessions.push(self.session(session)),
            Line::Skip(skip) => {
                entries.skips.push((self.names.name(&skip.test), self.names.name(&skip.reason)))
            }
        }
    }

    /// The number of the request that `call` makes.
    fn request(&mut self, call: &e2ecalls::Call<Text<'_>>) -> u32 {
        let facts = Facts::of(call);
        let asked = self.names.name(&call.action);
        self.arguments.clear();
        self.arguments.extend(call.arguments.iter().map(|name| self.names.name(name)));
        let arguments = &self.arguments[..];
        let request = Request {
            arguments: self.argument_lists.intern(arguments, || arguments.into()),
            setup: self.setup(&call.surface, &call.mode, &call.credential),
            session: self.names.name(&call.session),
            subject: self.names.name(if facts.is_tool_call() { &call.tool } else { &call.target }),
            dispatched: if call.dispatched == call.action {
                asked
            } else {
                self.names.name(&call.dispatched)
            },
            asked,
            facts,
            ran_other_tool: false,
        };
        self.requests.intern(&request, || request)
    }

    fn run(&mut self, run: &e2ecalls::Run<Text<'_>>) -> Run {
        let is_refused = run.status == RunStatus::Refused;
        let runtime = match (&*run.edition, &*run.tier) {
            ("", "") if is_refused => Name::EMPTY,
            (edition, tier) => self.names.name(&format!("{edition}/{tier}")),
        };
        let (package, hash) =
            (self.names.name(&run.package), self.names.name(run_id::hash(&run.run_id)));
        if *self.tables.first_runs.lock().expect("no reader panics").entry(package).or_insert(hash)
            != hash
        {
            self.tables.has_rival_runs.store(true, Relaxed);
        }
        Run {
            runtime,
            package,
            hash,
            started: run_id::time(&run.run_id),
            commit: self.names.name(&run.commit),
            filter: self.names.name(&run.filter),
            selection: self.names.name(&run.selection),
            refusal: is_refused.then(|| self.names.name(&run.reason)),
        }
    }

    fn session(&mut self, session: &e2ecalls::Session<Text<'_>>) -> Arc<Session> {
        let lists = [
            (Kind::Tool, &session.tools),
            (Kind::Resource, &session.resources),
            (Kind::Resource, &session.resource_templates),
            (Kind::Prompt, &session.prompts),
            (Kind::Completion, &session.completions),
            (Kind::Subscription, &session.subscribable_kinds),
        ];
        let served =
            lists.into_iter().flat_map(|(kind, list)| list.iter().map(move |name| (kind, name)));
        let declared = session.tool_arguments.iter();
        let declared = declared.flat_map(|list| list.names.iter().map(|name| (&list.tool, name)));
        let session = Session {
            arguments: declared
                .map(|(tool, name)| (self.names.name(tool), self.names.name(name)))
                .collect(),
            server: self.names.name(&session.server),
            served: served.map(|(kind, name)| (kind, self.names.name(name))).collect(),
            label: self.names.name(&session.label),
            setup: self.setup(&session.surface, &session.mode, &session.credential),
            is_observed: session.dispatch_observed,
            is_idle: session.idle,
            is_incomplete: session.incomplete,
        };
        self.sessions.get(&session).cloned().unwrap_or_else(|| {
            let session = Arc::new(session);
            self.sessions.insert(Arc::clone(&session));
            session
        })
    }

    fn setup(&mut self, surface: &str, mode: &str, credential: &Credential) -> Setup {
        Setup {
            surface: self.names.name(surface),
            mode: self.names.name(mode),
            credential: self.names.name(&credential.word()),
        }
    }
}

fn trace(id: &str) -> Trace {
    let [trace @ .., _, _, _, _] = twox_hash::XxHash3_128::oneshot(id.as_bytes()).to_le_bytes();
    trace
}

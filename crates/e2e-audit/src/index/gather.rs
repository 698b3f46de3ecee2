//! Reduces the lines of one part of a shard.

use std::sync::Arc;

use e2ecalls::shardio::Part;
use e2ecalls::{Credential, ForCalls, Line, RunStatus, Text, run_id};
use foldhash::HashSet;

use super::names::Namer;
use super::{Call, Dispatch, Entries, Name, Reading, Run, Session, Setup, Trace};
use crate::Kind;
use crate::grade::Facts;

/// One thread's state.
pub(super) struct Gatherer<'n> {
    namer: Namer<'n>,
    /// nextest's processes all write the same session.
    sessions: HashSet<Arc<Session>>,
}

impl<'n> Gatherer<'n> {
    pub(super) fn new(namer: Namer<'n>) -> Self {
        Self { namer, sessions: HashSet::default() }
    }

    pub(super) fn gather(
        &mut self,
        part: &Part,
        reading: &Reading<'_>,
    ) -> Result<Entries, e2ecalls::Error> {
        let mut entries = Entries::default();
        let mut stream = part.open()?;
        loop {
            let added = match reading.for_calls {
                true => stream.read::<ForCalls<_>>().map(|read| {
                    read.map(|line| line.0.iter().for_each(|line| self.add(line, &mut entries)))
                }),
                false => {
                    stream.read().map(|read| read.as_ref().map(|line| self.add(line, &mut entries)))
                }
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
                if call.dispatched.is_empty() && !call.trace_id.is_empty() {
                    entries.pending.push((trace(&call.trace_id), entries.calls.len() as u32));
                }
                entries.calls.push(self.call(call));
            }
            Line::Dispatch(dispatch) if dispatch.action.is_empty() => {}
            Line::Dispatch(dispatch) => {
                let (action, is_refusal) =
                    (self.namer.name(&dispatch.action), !dispatch.refusal_reason.is_empty());
                entries
                    .dispatches
                    .push((trace(&dispatch.trace_id), Dispatch { action, is_refusal }));
            }
            Line::Run(run) => entries.runs.push(self.run(run)),
            Line::Session(session) => entries.sessions.push(self.session(session)),
            Line::Skip(skip) => {
                entries.skips.push((self.namer.name(&skip.test), self.namer.name(&skip.reason)))
            }
        }
    }

    fn call(&mut self, call: &e2ecalls::Call<Text<'_>>) -> Call {
        let facts = Facts::of(call);
        let asked = self.namer.name(&call.action);
        Call {
            setup: self.setup(&call.surface, &call.mode, &call.credential),
            test: self.namer.name(&call.test),
            subject: self.namer.name(if facts.kind == Some(Kind::Tool) {
                &call.tool
            } else {
                &call.target
            }),
            dispatched: if call.dispatched == call.action {
                asked
            } else {
                self.namer.name(&call.dispatched)
            },
            asked,
            facts,
        }
    }

    fn run(&mut self, run: &e2ecalls::Run<Text<'_>>) -> Run {
        let is_refused = run.status == RunStatus::Refused;
        let runtime = match (&*run.edition, &*run.tier) {
            ("", "") if is_refused => Name::EMPTY,
            (edition, tier) => self.namer.name(&format!("{edition}/{tier}")),
        };
        Run {
            runtime,
            package: self.namer.name(&run.package),
            hash: self.namer.name(run_id::hash(&run.run_id)),
            started: run_id::time(&run.run_id),
            commit: self.namer.name(&run.commit),
            filter: self.namer.name(&run.filter),
            refusal: is_refused.then(|| self.namer.name(&run.reason)),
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
        let session = Session {
            served: served.map(|(kind, name)| (kind, self.namer.name(name))).collect(),
            label: self.namer.name(&session.label),
            setup: self.setup(&session.surface, &session.mode, &session.credential),
            is_observed: session.dispatch_observed,
            is_idle: session.idle,
        };
        self.sessions.get(&session).cloned().unwrap_or_else(|| {
            let session = Arc::new(session);
            self.sessions.insert(Arc::clone(&session));
            session
        })
    }

    fn setup(&mut self, surface: &str, mode: &str, credential: &Credential) -> Setup {
        Setup {
            surface: self.namer.name(surface),
            mode: self.namer.name(mode),
            credential: self.namer.name(&credential.word()),
        }
    }
}

fn trace(id: &str) -> Trace {
    twox_hash::XxHash3_128::oneshot(id.as_bytes()).to_le_bytes()
}

//! Ties each call to the dispatch lines of its trace.

use foldhash::HashMap;

use super::interner::{Table, number};
use super::{Dispatch, Name, Names, Request, Shard};

/// Gives each call that waits for a dispatch line the request as the server reports it.
pub(super) fn dispatches(
    shards: &mut [Shard],
    requests: &mut Table<Request>,
    mut dispatches: Table<Dispatch>,
    names: &Names,
) {
    let count =
        shards.iter().flat_map(|shard| &shard.parts).map(|part| part.dispatches.len()).sum();
    let mut by_trace = HashMap::with_capacity_and_hasher(count, Default::default());
    for part in shards.iter_mut().flat_map(|shard| &mut shard.parts) {
        for (trace, new) in std::mem::take(&mut part.dispatches) {
            let known = by_trace.entry(trace).or_insert(new);
            if *known != new {
                let merged = dispatches[*known as usize].merge(dispatches[new as usize], names);
                *known = number(&mut dispatches, merged);
            }
        }
    }
    for part in shards.iter_mut().flat_map(|shard| &mut shard.parts) {
        for (trace, position) in std::mem::take(&mut part.pending) {
            let Some(&dispatch) = by_trace.get(&trace) else { continue };
            let call = &mut part.calls[position as usize];
            let reported = dispatches[dispatch as usize].apply(requests[call.request as usize]);
            call.request = number(requests, reported);
        }
    }
}

impl Dispatch {
    /// What two lines of one trace say together, whichever comes first.
    fn merge(self, other: Self, names: &Names) -> Self {
        let rank =
            |line: &Self| (line.action == Name::EMPTY, names.text(line.action), !line.is_refusal);
        let tool = match (self.tool, other.tool) {
            (Some(Name::EMPTY), tool) | (tool, Some(Name::EMPTY)) => tool,
            (one, another) => one.filter(|_| one == another),
        };
        Self { tool, ..std::cmp::min_by_key(self, other, rank) }
    }

    fn apply(self, mut request: Request) -> Request {
        let tool = self.tool.filter(|_| request.facts.is_tool_call()).unwrap_or(Name::EMPTY);
        request.ran_other_tool = ![Name::EMPTY, request.subject].contains(&tool);
        // A line with no action confirms only the action that is the tool itself.
        let is_plain = !request.ran_other_tool && [Name::EMPTY, tool].contains(&request.asked);
        request.dispatched = self.action.or(if is_plain { tool } else { Name::EMPTY });
        if self.is_refusal {
            request.facts.learn_of_refusal();
        }
        request
    }
}

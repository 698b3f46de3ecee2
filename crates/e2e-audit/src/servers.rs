//! Which server a call went to. A call names only its session.

use foldhash::HashMap;

use crate::index::{Name, Request, Setup, Shard};

/// The servers of some sessions, by runtime, setup and label. `None` stands for several.
#[derive(Default)]
pub(crate) struct Servers(HashMap<(Name, Setup, Option<Name>), Option<Name>>);

impl Servers {
    pub(crate) fn of<'s>(shards: impl IntoIterator<Item = &'s Shard>) -> Self {
        let mut servers = Self::default();
        for shard in shards {
            for session in shard.all(|part| &part.sessions) {
                for label in [Some(session.label), None] {
                    let key = (shard.runtime, session.setup, label);
                    let known = servers.0.entry(key).or_insert(Some(session.server));
                    known.take_if(|known| *known != session.server);
                }
            }
        }
        servers
    }

    /// The one server with the call's label, or else the only one with its setup.
    ///
    /// A label that these sessions do not have may be that of a server that never listed anything,
    /// so it counts for no named one.
    pub(crate) fn find(&self, runtime: Name, request: &Request) -> Option<Name> {
        let label = Some(request.session).filter(|label| *label != Name::EMPTY);
        *self.0.get(&(runtime, request.setup, label))?
    }
}

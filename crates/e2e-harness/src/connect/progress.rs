//! Keeps a caller's `progressToken`, which rmcp replaces with its own.

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, GetMeta, RequestMetaObject, ServerJsonRpcMessage};
use rmcp::transport::Transport;

const TOKEN: &str = "progressToken";
/// Where the token waits while the request passes through rmcp. It is never sent.
const SET_ASIDE: &str = "tidytest/progressToken";

pub(crate) fn set_token_aside(meta: &mut RequestMetaObject) {
    rename(meta, TOKEN, SET_ASIDE);
}

fn rename(meta: &mut RequestMetaObject, from: &str, to: &str) {
    meta.remove(from).map(|token| meta.insert(to.into(), token));
}

/// A transport that puts back a token that was set aside.
pub(super) struct OwnToken<T>(pub(super) T);

impl<T: Transport<RoleClient>> Transport<RoleClient> for OwnToken<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(sent) = &mut message
            && sent.request.get_meta().contains_key(SET_ASIDE)
        {
            rename(sent.request.get_meta_mut(), SET_ASIDE, TOKEN);
        }
        self.0.send(message)
    }

    fn receive(&mut self) -> impl Future<Output = Option<ServerJsonRpcMessage>> + Send {
        self.0.receive()
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.0.close()
    }
}

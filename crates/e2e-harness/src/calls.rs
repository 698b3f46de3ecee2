//! The kinds of call that a session offers.

use e2ecalls::Call;
use helper_loc::T;
use rmcp::model::*;
use serde_json::Value;

use crate::{Request, Session, uri};

impl Session {
    /// Calls a tool. `arguments` is a JSON object. If the server runs it as a task, this waits for
    /// the result, unless it [expects](Request::expect) an interim one.
    #[track_caller]
    pub fn tool(&self, t: &T, name: &str, arguments: Value) -> Request<'_, CallToolResult> {
        let action = if self.server().naming.action.is_none() { name } else { "" };
        let line = Call {
            tool: name.into(),
            action: action.into(),
            arguments: names(&arguments),
            ..line("tools/call", "")
        };
        let params = object(arguments)
            .map(|arguments| CallToolRequestParams::new(name.to_owned()).with_arguments(arguments));
        Request::new(
            self,
            t,
            line,
            params.map(|params| CallToolRequest::new(params).into()),
            |result| {
                match result {
                    ServerResult::CallToolResult(result) => Some(result),
                    // A result with no content reads as one of these.
                    ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
                        Some(CallToolResult::default())
                    }
                    _ => None,
                }
            },
        )
    }

    /// Reads a resource.
    #[track_caller]
    pub fn resource(&self, t: &T, uri: &str) -> Request<'_, ReadResourceResult> {
        let request = ReadResourceRequest::new(ReadResourceRequestParams::new(uri));
        Request::new(
            self,
            t,
            line("resources/read", &uri::recorded(uri, &self.served().resources)),
            Ok(request.into()),
            |result| match result {
                ServerResult::ReadResourceResult(result) => Some(result),
                _ => None,
            },
        )
    }

    /// Gets a prompt. `arguments` is a JSON object.
    #[track_caller]
    pub fn prompt(&self, t: &T, name: &str, arguments: Value) -> Request<'_, GetPromptResult> {
        let line = Call { arguments: names(&arguments), ..line("prompts/get", name) };
        let params = object(arguments)
            .map(|arguments| GetPromptRequestParams::new(name).with_arguments(arguments));
        Request::new(
            self,
            t,
            line,
            params.map(|params| GetPromptRequest::new(params).into()),
            |result| match result {
                ServerResult::GetPromptResult(result) => Some(result),
                _ => None,
            },
        )
    }

    /// Asks for the values that complete `typed`, in an argument of a prompt or a URI template.
    #[track_caller]
    pub fn complete(
        &self,
        t: &T,
        prompt_or_template: &str,
        argument: &str,
        typed: &str,
    ) -> Request<'_, Vec<String>> {
        let reference = match self
            .served()
            .resource_templates
            .iter()
            .any(|template| template == prompt_or_template)
        {
            true => Reference::for_resource(prompt_or_template),
            false => Reference::for_prompt(prompt_or_template),
        };
        let request = CompleteRequest::new(CompleteRequestParams::new(
            reference,
            ArgumentInfo::new(argument, typed),
        ));
        let line = line(
            "completion/complete",
            &format!("{} {argument}", e2ecalls::mask_uri(prompt_or_template)),
        );
        Request::new(self, t, line, Ok(request.into()), |result| match result {
            ServerResult::CompleteResult(result) => Some(result.completion.values),
            _ => None,
        })
    }

    /// Subscribes to a resource until the session ends. See [`next_update`](Self::next_update).
    #[track_caller]
    pub fn subscribe(&self, t: &T, uri: &str) -> Request<'_, ()> {
        #[expect(deprecated, reason = "servers before protocol 2026-07-28 have no other way")]
        let legacy = SubscribeRequest::new(SubscribeRequestParams::new(uri));
        let request = Request::new(
            self,
            t,
            line("resources/subscribe", &uri::recorded(uri, &self.served().resources)),
            Ok(legacy.into()),
            |_| Some(()),
        );
        let version = self.peer().peer_info().map(|info| info.protocol_version.clone());
        if version >= Some(ProtocolVersion::V_2026_07_28) {
            request.listening(uri)
        } else {
            request
        }
    }
}

fn line(method: &str, target: &str) -> Call {
    Call { method: method.into(), target: target.into(), ..Call::default() }
}

fn object(arguments: Value) -> Result<JsonObject, String> {
    match arguments {
        Value::Object(arguments) => Ok(arguments),
        other => Err(format!("the arguments must be a JSON object, not {other}")),
    }
}

fn names(arguments: &Value) -> Vec<String> {
    let mut names: Vec<_> =
        arguments.as_object().into_iter().flat_map(JsonObject::keys).cloned().collect();
    names.sort();
    names
}

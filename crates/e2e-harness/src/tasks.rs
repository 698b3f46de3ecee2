//! Tool calls that the server runs as tasks, in either version of the protocol.

use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientRequest, CustomRequest, ErrorCode, GetTaskParams, JsonObject,
    ServerResult, TASKS_EXTENSION_ID, Task, TaskPayload,
};
use rmcp::{ErrorData, Peer, RoleClient, ServiceError};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

type Answer = Result<ServerResult, ServiceError>;

const POLL_INTERVAL_MS: u64 = 100;

/// Declares the tasks of protocol 2026-07-28, and nothing else.
pub(crate) fn capability() -> ClientCapabilities {
    let mut capabilities = ClientCapabilities::default();
    capabilities.extensions = Some([(TASKS_EXTENSION_ID.to_owned(), JsonObject::new())].into());
    capabilities
}

/// Whether a server of protocol 2025-11-25 may have refused a call for not asking for a task.
///
/// The protocol prescribes this code, and the TypeScript SDK answers with this text.
pub(crate) fn is_demanded(answer: &Answer) -> bool {
    match answer {
        Err(ServiceError::McpError(error)) => error.code == ErrorCode::METHOD_NOT_FOUND,
        Ok(ServerResult::CallToolResult(result)) if result.is_error == Some(true) => {
            let mut texts = result.content.iter().filter_map(|block| block.as_text());
            texts.any(|block| block.text.contains("requires task augmentation"))
        }
        _ => false,
    }
}

/// The call of a tool as protocol 2025-11-25 asks for a task.
pub(crate) fn request(tool: &str, arguments: Value) -> ClientRequest {
    let params = json!({"name": tool, "arguments": arguments, "task": {}});
    CustomRequest::new("tools/call", Some(params)).into()
}

/// Waits for the result of the task that `answer` starts. Any other answer is final.
pub(crate) async fn follow(peer: &Peer<RoleClient>, answer: ServerResult) -> Answer {
    match &answer {
        ServerResult::CreateTaskResult(created) => {
            Ok(poll(peer, &created.task).await?.unwrap_or(answer))
        }
        ServerResult::CustomResult(result) if result.0["task"]["taskId"].is_string() => {
            let params = json!({"taskId": result.0["task"]["taskId"]});
            peer.send_request(CustomRequest::new("tasks/result", Some(params)).into()).await
        }
        _ => Ok(answer),
    }
}

/// Gives nothing if the task stops without a result.
async fn poll(peer: &Peer<RoleClient>, task: &Task) -> Result<Option<ServerResult>, ServiceError> {
    loop {
        let now = peer.get_task(GetTaskParams::new(&task.task_id)).await?.task;
        match now.payload {
            TaskPayload::Working => {
                let pause = now.task.poll_interval_ms.unwrap_or(POLL_INTERVAL_MS);
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
            TaskPayload::Completed { result } => return decode(result.into()),
            TaskPayload::Failed { error } => {
                return Err(ServiceError::McpError(decode::<ErrorData>(error.into())?));
            }
            _ => return Ok(None),
        }
    }
}

fn decode<T: DeserializeOwned>(value: Value) -> Result<T, ServiceError> {
    serde_json::from_value(value).map_err(|_| ServiceError::UnexpectedResponse)
}

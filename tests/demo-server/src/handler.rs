//! The MCP side of the server.

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, Status, TracerProvider};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use rmcp::model::*;
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::notes::{Action, Answer, Mode};
use crate::telemetry::request_span;

const ALL_NOTES: &str = "notes://all";
const TONES: [&str; 2] = ["brief", "formal"];
/// Short, so that a client must follow the cursor.
const PAGE: usize = 3;

type Context = RequestContext<RoleServer>;

#[derive(Clone)]
pub(crate) struct Handler {
    mode: Mode,
    notes: Arc<watch::Sender<Vec<String>>>,
    /// Made at the start, since a change may come between a subscription's acknowledgement and `listen`.
    changes: watch::Receiver<Vec<String>>,
    tracer: SdkTracer,
}

impl Handler {
    pub(crate) fn new(mode: Mode, provider: &SdkTracerProvider) -> Self {
        let (notes, changes) = watch::channel(Vec::new());
        Self { mode, notes: Arc::new(notes), changes, tracer: provider.tracer("demo-server") }
    }

    /// Each tool with its description. The restricted modes offer only the one for any action.
    fn tools(&self) -> &'static [(&'static str, &'static str)] {
        const TOOLS: &[(&str, &str)] = &[
            ("run", "Runs the named action"),
            ("note_add", "Adds a note"),
            ("note_remove", "Removes the note with this text"),
            ("note_export", "Gives all the notes as JSON"),
        ];
        if self.mode == Mode::Default { TOOLS } else { &TOOLS[..1] }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let tools = ServerCapabilities::builder().enable_tools();
        ServerConfig::new(match self.mode {
            Mode::Default => tools
                .enable_prompts()
                .enable_completions()
                .enable_resources()
                .enable_resources_subscribe()
                .build(),
            _ => tools.build(),
        })
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let start = page.and_then(|page| page.cursor?.parse().ok()).unwrap_or(0);
        let schema = object(
            json!({"type": "object", "properties": {"action": {"type": "string"}, "text": {"type": "string"}}}),
        );
        let tools = self
            .tools()
            .iter()
            .skip(start)
            .take(PAGE)
            .map(|&(name, about)| Tool::new(name, about, schema.clone()));
        let mut result = ListToolsResult::with_all_items(tools.collect());
        result.next_cursor =
            (start.saturating_add(PAGE) < self.tools().len()).then(|| (start + PAGE).to_string());
        Ok(result)
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut span = request_span(&self.tracer, "tools/call", &context.meta);
        let arguments = Value::from(call.arguments.unwrap_or_default());
        let asked = match &*call.name {
            "run" => arguments["action"].as_str().unwrap_or_default().to_owned(),
            tool => tool.replace('_', "."),
        };
        let is_served = self.tools().iter().any(|(name, _)| *name == call.name);
        let action = Action::named(&asked)
            .filter(|_| is_served)
            .ok_or_else(|| ErrorData::invalid_params("no such tool or action", None))?;
        span.set_attributes([
            KeyValue::new("gen_ai.tool.name", call.name),
            KeyValue::new("notes.action", action.name()),
        ]);

        let mut answer = None;
        self.notes.send_if_modified(|notes| {
            answer = Some(action.run(self.mode, notes, &arguments));
            action.changes_notes()
        });
        let result = match answer.expect("the closure ran") {
            Answer::Done(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Answer::Refused { reason } => {
                span.set_attribute(KeyValue::new("notes.refusal", reason));
                CallToolResult::error(vec![ContentBlock::text(format!("refused: {reason}"))])
            }
            Answer::Failed { kind, message } => {
                span.set_attribute(KeyValue::new("error.type", kind));
                span.set_status(Status::error(message));
                CallToolResult::error(vec![ContentBlock::text(message)])
            }
        };
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(vec![Resource::new(ALL_NOTES, "all notes")]))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(vec![ResourceTemplate::new(
            "notes://note/{number}",
            "one note",
        )]))
    }

    async fn read_resource(
        &self,
        read: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let _span = request_span(&self.tracer, "resources/read", &context.meta);
        let notes = self.notes.borrow();
        let one = || {
            notes
                .get(
                    read.uri
                        .strip_prefix("notes://note/")?
                        .parse::<usize>()
                        .ok()?
                        .checked_sub(1)?,
                )
                .cloned()
        };
        let text = if read.uri == ALL_NOTES { Some(notes.join("\n")) } else { one() };
        let text =
            text.ok_or_else(|| ErrorData::resource_not_found("there is no such note", None))?;
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, read.uri)]).into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        let summarise = Prompt::new(
            "summarise",
            Some("Sums up the notes"),
            Some(vec![PromptArgument::new("tone")]),
        );
        Ok(ListPromptsResult::with_all_items(vec![summarise]))
    }

    async fn get_prompt(
        &self,
        prompt: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let _span = request_span(&self.tracer, "prompts/get", &context.meta);
        if prompt.name != "summarise" {
            return Err(ErrorData::invalid_params("there is no such prompt", None));
        }
        let arguments = Value::from(prompt.arguments.unwrap_or_default());
        let text = format!(
            "Write a {} summary of: {}",
            arguments["tone"].as_str().unwrap_or(TONES[0]),
            self.notes.borrow().join("; ")
        );
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]).into())
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: Context,
    ) -> Result<CompleteResult, ErrorData> {
        let _span = request_span(&self.tracer, "completion/complete", &context.meta);
        let mut values: Vec<_> = match request.r#ref {
            Reference::Prompt(_) => TONES.map(String::from).into(),
            _ => (1..=self.notes.borrow().len()).map(|number| number.to_string()).collect(),
        };
        values.retain(|value| value.starts_with(&request.argument.value));
        Ok(CompleteResult::new(
            CompletionInfo::new(values).map_err(|error| ErrorData::internal_error(error, None))?,
        ))
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.changes.clone();
        loop {
            tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                _ = changes.changed() => {}
            }
            for uri in subscription.accepted().resource_subscriptions.iter().flatten() {
                let _ = subscription.sink().notify_resource_updated(uri).await;
            }
        }
    }
}

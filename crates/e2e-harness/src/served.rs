use e2ecalls::{ToolArguments, mask_uri};
use rmcp::model::ErrorCode;
use rmcp::{Peer, RoleClient, ServiceError};

use crate::uri;

/// What a server offers, from every page of its lists.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Served {
    /// The names of its tools.
    pub tools: Vec<String>,
    /// The URIs of its resources.
    pub resources: Vec<String>,
    /// Its URI templates.
    pub resource_templates: Vec<String>,
    /// The names of its prompts.
    pub prompts: Vec<String>,
    /// Each `<prompt> <argument>` and `<template> <variable>`, if it declares completions.
    pub completions: Vec<String>,
    /// Its resources and templates, if it declares subscribing.
    pub subscribable: Vec<String>,
    tool_arguments: Vec<ToolArguments>,
}

impl Served {
    pub(crate) async fn list(peer: &Peer<RoleClient>) -> Result<Self, ServiceError> {
        let declared = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let has_resources = declared.resources.is_some();
        // All at once, since each answer costs a switch to the server and back.
        let (tools, prompts, resources, templates) = tokio::try_join!(
            if_declared(declared.tools.is_some(), peer.list_all_tools()),
            if_declared(declared.prompts.is_some(), peer.list_all_prompts()),
            if_declared(has_resources, async { or_none(peer.list_all_resources().await) }),
            if_declared(has_resources, async { or_none(peer.list_all_resource_templates().await) }),
        )?;
        let mut served = Self::default();
        for tool in tools {
            let properties = tool.input_schema.get("properties").and_then(|all| all.as_object());
            if let Some(properties) = properties.filter(|all| !all.is_empty()) {
                let names = properties.keys().cloned().collect();
                served.tool_arguments.push(ToolArguments { tool: tool.name.to_string(), names });
            }
            served.tools.push(tool.name.into());
        }
        for prompt in prompts {
            let arguments = prompt.arguments.iter().flatten();
            served
                .completions
                .extend(arguments.map(|argument| format!("{} {}", prompt.name, argument.name)));
            served.prompts.push(prompt.name);
        }
        served.resources = resources.into_iter().map(|resource| resource.uri).collect();
        for template in templates.into_iter().map(|template| template.uri_template) {
            served
                .completions
                .extend(variables(&template).map(|variable| format!("{template} {variable}")));
            served.resource_templates.push(template);
        }
        if declared.resources.is_some_and(|resources| resources.subscribe == Some(true)) {
            served.subscribable = [&served.resources[..], &served.resource_templates].concat();
        }
        if declared.completions.is_none() {
            served.completions.clear();
        }
        Ok(served)
    }

    /// Whether the server says that its lists may change.
    pub(crate) fn may_change(peer: &Peer<RoleClient>) -> bool {
        let declared = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let flags = [
            declared.tools.and_then(|tools| tools.list_changed),
            declared.prompts.and_then(|prompts| prompts.list_changed),
            declared.resources.and_then(|resources| resources.list_changed),
        ];
        flags.contains(&Some(true))
    }

    /// The lists, as a session line records them.
    pub(crate) fn line(&self, rest: e2ecalls::Session) -> e2ecalls::Session {
        let name = |uri: &String| match self.resource_templates.contains(uri) {
            true => mask_uri(uri).into_owned(),
            false => uri::recorded(uri, &self.resources),
        };
        let completion = |text: &String| match text.rsplit_once(' ') {
            Some((template, variable))
                if self.resource_templates.iter().any(|known| known == template) =>
            {
                format!("{} {variable}", mask_uri(template))
            }
            _ => text.clone(),
        };
        e2ecalls::Session {
            tools: self.tools.clone(),
            tool_arguments: self.tool_arguments.clone(),
            resources: self.resources.iter().map(name).collect(),
            resource_templates: self
                .resource_templates
                .iter()
                .map(|text| mask_uri(text).into_owned())
                .collect(),
            prompts: self.prompts.clone(),
            completions: self.completions.iter().map(completion).collect(),
            subscribable_kinds: self.subscribable.iter().map(name).collect(),
            ..rest
        }
    }
}

async fn if_declared<V>(
    is_declared: bool,
    list: impl Future<Output = Result<Vec<V>, ServiceError>>,
) -> Result<Vec<V>, ServiceError> {
    if is_declared { list.await } else { Ok(Vec::new()) }
}

/// Takes a list that the server does not have as empty. One capability covers resources and
/// templates, and a server may have only one of the lists.
fn or_none<V>(list: Result<Vec<V>, ServiceError>) -> Result<Vec<V>, ServiceError> {
    match list {
        Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
            Ok(Vec::new())
        }
        list => list,
    }
}

fn variables(template: &str) -> impl Iterator<Item = &str> {
    let expressions = template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let specs = expressions.flat_map(|expression| {
        expression.trim_start_matches(['+', '#', '.', '/', ';', '?', '&']).split(',')
    });
    specs.filter_map(|spec| spec.split([':', '*']).next())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_templates_variables_lose_their_operators() {
        assert_eq!(
            Vec::from_iter(super::variables("x://{id}/{+path}{/dirs*}{?q,page:3}")),
            ["id", "path", "dirs", "q", "page"]
        );
    }
}

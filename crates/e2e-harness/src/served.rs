use std::sync::Arc;

use e2ecalls::{ToolArguments, mask_uri};
use rmcp::{Peer, RoleClient, ServiceError};

use crate::pages::{read_all, read_optional};
use crate::{schema, uri};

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
    /// Whether a list had no end, as when its pages go round in a circle. The audit's gate then fails.
    pub is_incomplete: bool,
    tool_arguments: Vec<ToolArguments>,
}

impl Served {
    pub(crate) async fn list(peer: &Peer<RoleClient>) -> Result<Self, ServiceError> {
        let declared = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let has_resources = declared.resources.is_some();
        // All at once, since each answer costs a switch to the server and back.
        let (tools, prompts, resources, templates) = tokio::try_join!(
            read_all(declared.tools.is_some(), |params| async {
                peer.list_tools(params).await.map(|page| (page.tools, page.next_cursor))
            }),
            read_all(declared.prompts.is_some(), |params| async {
                peer.list_prompts(params).await.map(|page| (page.prompts, page.next_cursor))
            }),
            read_optional(has_resources, |params| async {
                peer.list_resources(params).await.map(|page| (page.resources, page.next_cursor))
            }),
            read_optional(has_resources, |params| async {
                let page = peer.list_resource_templates(params).await?;
                Ok((page.resource_templates, page.next_cursor))
            }),
        )?;
        let ends = [tools.is_whole, prompts.is_whole, resources.is_whole, templates.is_whole];
        let mut served = Self { is_incomplete: ends.contains(&false), ..Self::default() };
        for tool in tools.entries {
            let names = schema::argument_names(&Arc::unwrap_or_clone(tool.input_schema).into());
            if !names.is_empty() {
                served.tool_arguments.push(ToolArguments { tool: tool.name.to_string(), names });
            }
            served.tools.push(tool.name.into());
        }
        for prompt in prompts.entries {
            let arguments = prompt.arguments.iter().flatten();
            served
                .completions
                .extend(arguments.map(|argument| format!("{} {}", prompt.name, argument.name)));
            served.prompts.push(prompt.name);
        }
        served.resources = resources.entries.into_iter().map(|resource| resource.uri).collect();
        for template in templates.entries.into_iter().map(|template| template.uri_template) {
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
            incomplete: self.is_incomplete,
            ..rest
        }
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

//! What each kind of line holds.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Credential, Expectation, Outcome, Purpose, RunStatus, TestStatus};

/// Any field may be missing or null. One marked `= optional` is left out when empty, zero or false.
macro_rules! payloads {
    ($($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $field:ident: $type:ty $(= $optional:ident)?,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        #[serde(bound = "S: Serialize + Default + PartialEq")]
        pub struct $name<S = String> {$(
            $(#[$about])*
            $(
                #[doc = concat!("\n\nIt is ", stringify!($optional), " on the wire.")]
                #[serde(skip_serializing_if = "is_unset")]
            )?
            pub $field: $type,
        )*}

        impl<'de, S: Deserialize<'de> + Default> Deserialize<'de> for $name<S> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_map(Fields::<Self>(PhantomData))
            }
        }

        impl<'de, S: Deserialize<'de> + Default> Visitor<'de> for Fields<$name<S>> {
            type Value = $name<S>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                #[derive(Clone, Copy, Deserialize)]
                #[serde(field_identifier)]
                #[expect(non_camel_case_types, reason = "they are the fields' names")]
                enum Key { $($field,)* #[serde(other)] Unknown }

                let (mut payload, mut seen) = ($name::<S>::default(), 0u32);
                while let Some(key) = map.next_key::<Key>()? {
                    let is_repeat = seen & 1 << key as u32 != 0;
                    seen |= 1 << key as u32;
                    match key {
                        $(Key::$field if is_repeat => return Err(M::Error::duplicate_field(stringify!($field))),
                        Key::$field => if let Some(value) = map.next_value()? {
                            payload.$field = value;
                        },)*
                        Key::Unknown => drop(map.next_value::<IgnoredAny>()?),
                    }
                }
                Ok(payload)
            }
        }
    )*};
}

/// Fills a payload in place. A derived visitor is slower, and would take an array too.
struct Fields<T>(PhantomData<T>);

payloads! {
    /// What one test process ran against.
    Run {
        /// The package of the tests.
        package: S,
        /// The runtime that the package needs.
        requirement: S,
        /// The backend's edition.
        edition: S,
        /// The backend's tier.
        tier: S,
        /// Whether the backend reported the tier, and not a setting.
        tier_confirmed: bool,
        /// The backend's version.
        gitlab_version: S,
        /// See [`run_id`](crate::run_id).
        run_id: S,
        /// The commit under test.
        commit: S = optional,
        /// The test filter of a partial run.
        filter: S = optional,
        /// The choice of files, packages or partitions, if the run is one part of the suite.
        selection: S = optional,
        /// What the runtime offered.
        fixtures: Fixtures<S>,
        /// Whether the tests ran.
        status: RunStatus,
        /// Why they refused to.
        reason: S = optional,
    }

    /// What the runtime offered, which explains a skip.
    Fixtures {
        /// A CI runner.
        runner: bool,
        /// The fixture service.
        fixture_service: bool,
        /// A Bitbucket instance.
        bitbucket: bool,
        /// A GitHub token.
        gh_token: bool,
        /// The data that was seeded.
        seeds: Vec<S> = optional,
    }

    /// One configuration of the server, and what it served.
    Session {
        /// The name by which calls refer to it.
        label: S,
        /// The server's `serverInfo.name`, if it gives one. Sessions of different servers need different labels.
        server: S = optional,
        /// How the server groups its tools, such as `dynamic`, `meta` or `individual`.
        surface: S,
        /// The server's mode, such as `default`, `read-only` or `safe`.
        mode: S,
        /// The set of capabilities, such as `full` or `minimal`.
        capabilities: S,
        /// The transport, such as `stdio` or `http`.
        transport: S,
        /// The kind of token.
        credential: Credential = optional,
        /// The tools that it listed.
        tools: Vec<S> = optional,
        /// The arguments that those tools declare.
        tool_arguments: Vec<ToolArguments<S>> = optional,
        /// The URIs of its resources.
        resources: Vec<S> = optional,
        /// Its URI templates.
        resource_templates: Vec<S> = optional,
        /// Its prompts.
        prompts: Vec<S> = optional,
        /// What can be completed: `<prompt> <argument>` or `<template> <variable>`.
        completions: Vec<S> = optional,
        /// What can be subscribed to: resources, templates, or the kinds of thing that they hold.
        subscribable_kinds: Vec<S> = optional,
        /// Whether the lists could not be read to their ends.
        incomplete: bool = optional,
        /// Whether a server span arrived for some call, of any method.
        dispatch_observed: bool,
        /// Whether it made no traced call.
        idle: bool = optional,
    }

    /// The arguments that one tool declares.
    ToolArguments {
        /// The tool.
        tool: S,
        /// The names of the properties in its input schema, with those of its branches and references.
        names: Vec<S>,
    }

    /// One request, with the verdict of the test that made it.
    Call {
        /// The top-level test, also inside a subtest.
        test: S,
        /// Why the test made it.
        purpose: Purpose,
        /// What the test expected.
        expectation: Expectation,
        /// The session's label.
        session: S,
        /// The session's surface.
        surface: S,
        /// The session's mode.
        mode: S,
        /// The session's capabilities.
        capabilities: S,
        /// The session's kind of token.
        credential: Credential = optional,
        /// The runtime that the test needs.
        requirement: S,
        /// The MCP method, such as `tools/call`.
        method: S,
        /// The tool that was called.
        tool: S = optional,
        /// The action that was asked for.
        action: S = optional,
        /// The action that the server says it ran.
        dispatched: S = optional,
        /// The URI, the prompt or the reference of a completion.
        target: S = optional,
        /// The sorted names of the arguments, never their values.
        arguments: Vec<S> = optional,
        /// How it ended.
        outcome: Outcome,
        /// Whether the test called the server object itself, through no transport.
        direct: bool = optional,
        /// How long it took.
        duration_ms: f64 = optional,
        /// What ties it to a [`Dispatch`].
        trace_id: S = optional,
        /// How the test ended.
        test_status: TestStatus,
    }

    /// What the server says it ran. It may arrive after its call was written, or in another shard.
    Dispatch {
        /// What ties it to a [`Call`].
        trace_id: S,
        /// The tool.
        tool: S = optional,
        /// The action that ran.
        action: S = optional,
        /// The action's domain.
        domain: S = optional,
        /// Why the server refused.
        refusal_reason: S = optional,
        /// The span's `error.type`.
        error_type: S = optional,
        /// The span's status.
        status: S = optional,
        /// At least this many requests went to the backend.
        requests: u64 = optional,
        /// Those requests, as sorted and unique `METHOD /template`, or the method alone.
        routes: Vec<S> = optional,
    }

    /// A test that skipped itself.
    Skip {
        /// The test.
        test: S,
        /// Why.
        reason: S,
    }
}

fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

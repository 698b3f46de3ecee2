//! Finds a tool's arguments in its input schema. The Python and JavaScript recorders follow the
//! same rules.

use std::collections::{BTreeSet, HashSet};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// The keywords with one subschema that describes the same object.
const SINGLES: [&str; 2] = ["then", "else"];
/// The keywords with a list or a map of such subschemas.
const GROUPS: [&str; 5] = ["allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies"];

/// The sorted names of the properties that `root` declares, itself or through its branches and
/// references.
pub(crate) fn argument_names(root: &Value) -> Vec<String> {
    // These schemas forbid a property, so no test could send it.
    let forbidding = [json!(false), json!({"not": {}})];
    let (mut names, mut seen) = (BTreeSet::new(), HashSet::new());
    // Each schema comes with its resource, in which its references start.
    let mut pending = vec![(root, root)];
    while let Some((schema, mut resource)) = pending.pop() {
        // References may form a cycle.
        if !seen.insert(std::ptr::from_ref(schema)) {
            continue;
        }
        if schema["$id"].as_str().is_some_and(|id| !id.starts_with('#')) {
            resource = schema;
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            if !forbidding.contains(property) {
                names.insert(name);
            }
        }
        let singles = SINGLES.iter().filter_map(|keyword| schema.get(keyword));
        let grouped = GROUPS.iter().flat_map(|keyword| children(&schema[keyword]));
        pending.extend(singles.chain(grouped).map(|branch| (branch, resource)));
        if let Some(reference) = schema["$ref"].as_str() {
            pending.extend(resolve(reference, resource, root));
        }
    }
    names.into_iter().cloned().collect()
}

/// The schema that `reference` names, with its resource, if `root` holds it. Nothing is fetched.
fn resolve<'s>(
    reference: &str,
    resource: &'s Value,
    root: &'s Value,
) -> Option<(&'s Value, &'s Value)> {
    let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let resource = match address {
        "" => resource,
        _ => find(root, &|schema| schema["$id"] == address)?,
    };
    let fragment = percent_decode_str(fragment).decode_utf8_lossy();
    let target = if fragment.is_empty() || fragment.starts_with('/') {
        resource.pointer(&fragment)?
    } else {
        // Before 2019, JSON Schema wrote an anchor as an `$id`.
        let id = format!("#{fragment}");
        find(resource, &|schema| schema["$anchor"] == *fragment || schema["$id"] == id)?
    };
    Some((target, resource))
}

/// The first value in `value`, at any depth, that `is_wanted`.
fn find<'s>(value: &'s Value, is_wanted: &impl Fn(&Value) -> bool) -> Option<&'s Value> {
    if is_wanted(value) {
        return Some(value);
    }
    children(value).find_map(|child| find(child, is_wanted))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|object| object.values());
    members.chain(value.as_array().into_iter().flatten())
}

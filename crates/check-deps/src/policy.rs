//! The policy, and each way in which it could check nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use crate::Error;
use crate::workspace::{Workspace, has_binary};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(crate) struct Policy {
    pub(crate) test_only: BTreeSet<String>,
    /// Each is `package/feature`.
    pub(crate) test_only_features: BTreeSet<String>,
    pub(crate) record: BTreeSet<String>,
    tools: BTreeSet<String>,
    pub(crate) shipped: BTreeMap<String, Shipped>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as {} or { allow = [..], features = [..] }"
)]
pub(crate) struct Shipped {
    pub(crate) allow: BTreeSet<String>,
    pub(crate) features: Vec<String>,
}

impl Policy {
    pub(crate) fn of(workspace: &Workspace) -> Result<Self, Error> {
        let bad = |cause: String| Error::Policy { manifest: workspace.manifest(), cause };
        let table =
            workspace.policy.as_ref().ok_or_else(|| bad("there is no such table".to_owned()))?;
        let policy = Self::deserialize(table).map_err(|error| bad(error.to_string()))?;
        if policy.shipped.is_empty() {
            return Err(bad("`shipped` names no package, so nothing would be checked".to_owned()));
        }
        let mut faults = policy.role_faults(workspace);
        faults.extend(policy.name_faults(workspace)?);
        match faults.as_slice() {
            [] => Ok(policy),
            [fault] => Err(bad(fault.clone())),
            _ => Err(bad(format!("\n  {}", faults.join("\n  ")))),
        }
    }

    fn role_faults(&self, workspace: &Workspace) -> Vec<String> {
        let mut faults = Vec::new();
        let mut roles = HashMap::new();
        let shipped = self.shipped.keys().cloned().collect();
        let lists = [
            ("test-only", &self.test_only),
            ("record", &self.record),
            ("tools", &self.tools),
            ("shipped", &shipped),
        ];
        for (role, name) in
            lists.into_iter().flat_map(|(role, names)| names.iter().map(move |name| (role, name)))
        {
            if let Some(other) = roles.insert(name, role) {
                faults.push(format!("`{name}` is in both `{other}` and `{role}`"));
            }
            if matches!(role, "tools" | "shipped") && !workspace.members.contains_key(name) {
                faults.push(format!(
                    "`{role}` names `{name}`, which is not a member of the workspace"
                ));
            }
        }
        for member in workspace.members.values().filter(|member| has_binary(member)) {
            if !roles.contains_key(&*member.name) {
                faults.push(format!(
                    "`{}` has a binary and no role; add it to `shipped` or `tools`",
                    member.name
                ));
            }
        }
        for (name, shipped) in &self.shipped {
            for other in shipped.allow.difference(&self.record) {
                faults.push(format!("`{name}` allows `{other}`, which is not in `record`"));
            }
            let member = workspace.members.get(name);
            let is_missing = |feature: &&String| {
                member.is_some_and(|member| !member.features.contains_key(*feature))
            };
            for feature in shipped.features.iter().filter(is_missing) {
                faults.push(format!("`{name}` has no feature `{feature}`"));
            }
        }
        faults
    }

    fn name_faults(&self, workspace: &Workspace) -> Result<Vec<String>, Error> {
        let mut faults = Vec::new();
        let mut features = Vec::new();
        for entry in &self.test_only_features {
            match entry.split_once('/') {
                Some(pair) => features.push(pair),
                None => faults
                    .push(format!("`{entry}` in `test-only-features` is not `package/feature`")),
            }
        }
        let locked = workspace.locked_names()?;
        let is_known = |name: &str| workspace.members.contains_key(name) || locked.contains(name);
        let names = self.test_only.iter().chain(&self.record).map(String::as_str);
        let unknown: Vec<_> = names
            .chain(features.iter().map(|(name, _)| *name))
            .filter(|name| !is_known(name))
            .collect();
        if !unknown.is_empty() {
            // The lock file may simply lag behind.
            workspace.ask(|cargo| cargo.args(["tree", "--depth=0"]))?;
        }
        faults.extend(
            unknown
                .iter()
                .map(|name| format!("`{name}` is in neither the workspace nor its lock file")),
        );

        features.retain(|(name, _)| is_known(name));
        let needs_others = features.iter().any(|(name, _)| !workspace.members.contains_key(*name));
        let others = if needs_others { workspace.all_packages()? } else { Vec::new() };
        for (name, feature) in features {
            let mut versions = workspace
                .members
                .values()
                .chain(&others)
                .filter(|package| package.name == name)
                .peekable();
            if versions.peek().is_some()
                && !versions.any(|package| package.features.contains_key(feature))
            {
                faults.push(format!("`{name}` has no feature `{feature}`"));
            }
        }
        Ok(faults)
    }
}

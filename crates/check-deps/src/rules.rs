//! Which packages reach what they must not.

use std::collections::HashSet;

use cargo_metadata::DependencyKind;
use rayon::prelude::*;

use crate::builds::Build;
use crate::cause::{self, Context};
use crate::forbidden;
use crate::graph::Graph;
use crate::policy::Policy;
use crate::workspace::Workspace;
use crate::{Error, Report, Violation, ViolationKind};

pub(crate) fn check(workspace: &Workspace, policy: &Policy) -> Result<Report, Error> {
    let alone = policy.shipped.keys().map(|name| (name, Build::of(vec![name.clone()], policy)));
    let own_records = policy.record.iter().filter(|name| workspace.members.contains_key(*name));
    let alone: Vec<_> =
        alone.chain(own_records.map(|name| (name, Build::with_all_features(name)))).collect();
    let together = Build::of(Vec::new(), policy);
    let builds: Vec<_> =
        [&together].into_iter().chain(alone.iter().map(|(_, build)| build)).collect();
    let graphs =
        builds.par_iter().map(|build| build.graph(workspace)).collect::<Result<Vec<_>, _>>()?;

    let mut violations = Vec::new();
    let mut seen = HashSet::new();
    let mut examine = |package: &String, build: &Build, graph: &Graph, root: usize| {
        for (kind, offender) in forbidden::reached(policy, graph, root) {
            if seen.insert((package.clone(), kind.clone())) {
                violations.push(cause::explain(
                    &Context { workspace, policy, build, graph, root, offender },
                    kind,
                )?);
            }
        }
        Ok::<_, Error>(())
    };
    let root = |graph: &Graph, name: &str| {
        graph.root(name).ok_or_else(|| Error::cargo(format!("`cargo tree` does not show `{name}`")))
    };
    for ((name, build), graph) in alone.iter().zip(&graphs[1..]) {
        examine(name, build, graph, root(graph, name)?)?;
    }
    let whole = &graphs[0];
    for name in policy.shipped.keys() {
        examine(name, &together, whole, root(whole, name)?)?;
    }
    // Cargo will not turn on all the features of a third-party package, so it is taken as built.
    for (index, node) in whole.nodes.iter().enumerate() {
        if policy.record.contains(&node.name) && !workspace.members.contains_key(&node.name) {
            examine(&node.name, &together, whole, index)?;
        }
    }
    violations.extend(dev_dependencies(workspace, policy));
    let forbids_nothing = [&policy.test_only, &policy.test_only_features, &policy.record]
        .iter()
        .all(|names| names.is_empty());
    Ok(Report { violations, forbids_nothing, shipped: policy.shipped.keys().cloned().collect() })
}

fn dev_dependencies(workspace: &Workspace, policy: &Policy) -> Vec<Violation> {
    let mut violations = Vec::new();
    for member in policy.record.iter().filter_map(|name| workspace.members.get(name)) {
        for dependency in member
            .dependencies
            .iter()
            .filter(|dependency| dependency.kind == DependencyKind::Development)
        {
            let name = &dependency.name;
            if policy.test_only.contains(name) && workspace.members.contains_key(name) {
                violations.push(Violation {
                    package: member.name.to_string(),
                    kind: ViolationKind::TestOnly(name.clone()),
                    build: format!("cargo test -p {}", member.name),
                    chain: vec![member.name.to_string(), format!("{name} (dev)")],
                    siblings: Vec::new(),
                    manifest: member.manifest_path.clone().into(),
                    notes: vec![
                        "a record crate may not use a test-only member even in its tests"
                            .to_owned(),
                    ],
                });
            }
        }
    }
    violations
}

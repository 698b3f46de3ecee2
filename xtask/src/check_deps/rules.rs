//! Which packages reach what they must not.

use std::collections::HashSet;

use crate::builds::Build;
use crate::cause::{self, Scene};
use crate::graph::{Graph, Node};
use crate::policy::Policy;
use crate::workspace::Workspace;
use crate::{Error, Offence, Report, Violation};

pub(crate) fn check(workspace: &Workspace, policy: &Policy) -> Result<Report, Error> {
    let alone = policy.shipped.keys().map(|name| (name, Build::of(vec![name.clone()], policy)));
    let own_records = policy.record.iter().filter(|name| workspace.members.contains_key(*name));
    let alone: Vec<_> =
        alone.chain(own_records.map(|name| (name, Build::with_all_features(name)))).collect();
    let together = Build::of(Vec::new(), policy);
    let builds: Vec<_> =
        [&together].into_iter().chain(alone.iter().map(|(_, build)| build)).collect();
    let graphs = graphs(workspace, &builds)?;

    let mut violations = Vec::new();
    let mut seen = HashSet::new();
    let mut examine = |package: &String, build: &Build, graph: &Graph, root: usize| {
        for (offence, offender) in offences(policy, graph, root) {
            if seen.insert((package.clone(), offence.clone())) {
                violations.push(cause::explain(
                    &Scene { workspace, policy, build, graph, root, offender },
                    offence,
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

/// What the package at `root` must not reach and does, each with its node.
pub(crate) fn offences(policy: &Policy, graph: &Graph, root: usize) -> Vec<(Offence, usize)> {
    let shipped = policy.shipped.get(&graph.nodes[root].name);
    let mut found = Vec::new();
    for index in graph.paths_from(root, |node| policy.test_only.contains(&node.name)).reached {
        let Node { name, features, .. } = &graph.nodes[index];
        if policy.test_only.contains(name) {
            found.push((Offence::TestOnly(name.clone()), index));
        } else if policy.record.contains(name)
            && shipped.is_some_and(|shipped| !shipped.allow.contains(name))
        {
            found.push((Offence::Record(name.clone()), index));
        }
        let features = features.iter().map(|feature| format!("{name}/{feature}"));
        let forbidden = features.filter(|feature| policy.test_only_features.contains(feature));
        found.extend(forbidden.map(|feature| (Offence::TestOnlyFeature(feature), index)));
    }
    found
}

fn dev_dependencies(workspace: &Workspace, policy: &Policy) -> Vec<Violation> {
    let mut violations = Vec::new();
    for member in policy.record.iter().filter_map(|name| workspace.members.get(name)) {
        for dependency in member
            .dependencies
            .iter()
            .filter(|dependency| dependency.kind.as_deref() == Some("dev"))
        {
            let name = &dependency.name;
            if policy.test_only.contains(name) && workspace.members.contains_key(name) {
                violations.push(Violation {
                    package: member.name.clone(),
                    offence: Offence::TestOnly(name.clone()),
                    build: format!("cargo test -p {}", member.name),
                    chain: vec![member.name.clone(), format!("{name} (dev)")],
                    siblings: Vec::new(),
                    manifest: member.manifest_path.clone(),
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

fn graphs(workspace: &Workspace, builds: &[&Build]) -> Result<Vec<Graph>, Error> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let shares = builds.chunks(builds.len().div_ceil(threads));
        let work =
            |share: &[&Build]| share.iter().map(|build| build.graph(workspace)).collect::<Vec<_>>();
        let workers: Vec<_> = shares.map(|share| scope.spawn(move || work(share))).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("no panic")).collect()
    })
}

//! What a package reaches and must not.

use crate::graph::{Graph, Node};
use crate::policy::Policy;
use crate::report::ViolationKind;

/// What the package at `root` must not reach and does, each with its node.
pub(crate) fn reached(policy: &Policy, graph: &Graph, root: usize) -> Vec<(ViolationKind, usize)> {
    let shipped = policy.shipped.get(&graph.nodes[root].name);
    let mut found = Vec::new();
    for index in graph.paths_from(root, |node| policy.test_only.contains(&node.name)).reached {
        let Node { name, features, .. } = &graph.nodes[index];
        if policy.test_only.contains(name) {
            found.push((ViolationKind::TestOnly(name.clone()), index));
        } else if policy.record.contains(name)
            && shipped.is_some_and(|shipped| !shipped.allow.contains(name))
        {
            found.push((ViolationKind::Record(name.clone()), index));
        }
        let features = features.iter().map(|feature| format!("{name}/{feature}"));
        let forbidden = features.filter(|feature| policy.test_only_features.contains(feature));
        found.extend(forbidden.map(|feature| (ViolationKind::TestOnlyFeature(feature), index)));
    }
    found
}

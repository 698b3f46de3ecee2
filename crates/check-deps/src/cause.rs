//! Why an kind is in a build: the chain, the feature that turns it on, and the sibling.
//!
//! This asks cargo further questions, so only a broken rule pays for it.

use cargo_metadata::{Dependency, DependencyKind};

use crate::builds::Build;
use crate::graph::{Edge, Graph, Kind, Node};
use crate::policy::Policy;
use crate::workspace::Workspace;
use crate::{Error, Violation, ViolationKind, forbidden};

pub(crate) struct Context<'s> {
    pub(crate) workspace: &'s Workspace,
    pub(crate) policy: &'s Policy,
    pub(crate) build: &'s Build,
    pub(crate) graph: &'s Graph,
    pub(crate) root: usize,
    pub(crate) offender: usize,
}

/// The way from a feature back to the package that asks for it.
struct Switch {
    steps: Vec<String>,
    /// The packages on that way, the nearest to the feature first.
    packages: Vec<String>,
    is_dev: bool,
}

pub(crate) fn explain(context: &Context<'_>, kind: ViolationKind) -> Result<Violation, Error> {
    let Context { workspace, policy, graph, root, offender, .. } = *context;
    let package = &graph.nodes[root].name;
    let paths = graph.paths_from(root, |node| policy.test_only.contains(&node.name));
    let mut edges = paths.to(offender);

    let switch = match &kind {
        ViolationKind::TestOnlyFeature(name) => {
            context.switch(&graph.nodes[offender], name.split_once('/').unwrap_or_default().1)?
        }
        _ => match context.last_optional_edge(&edges) {
            Some((node, feature)) => context.switch(node, feature)?,
            None => None,
        },
    };
    // Of the ways to a package, show the one that turns its feature on.
    if let (ViolationKind::TestOnlyFeature(_), Some(switch)) = (&kind, &switch) {
        let from_asker = |&index: &usize| {
            let node = &graph.nodes[index];
            let edge = node.edges.iter().find(|edge| edge.to == offender)?;
            if switch.packages.contains(&node.name) {
                Some([paths.to(index), vec![*edge]].concat())
            } else {
                None
            }
        };
        edges = paths.reached.iter().rev().find_map(from_asker).unwrap_or(edges);
    }

    let siblings = if context.build.is_whole_workspace() && policy.shipped.contains_key(package) {
        context.siblings(&kind)?
    } else {
        Vec::new()
    };
    let parents: Vec<_> = [root].into_iter().chain(edges.iter().map(|edge| edge.to)).collect();
    let askers = switch.iter().flat_map(|switch| &switch.packages);
    let on_chain = parents.iter().rev().skip(1).map(|&index| &graph.nodes[index].name);
    let to_edit = siblings
        .iter()
        .chain(askers)
        .chain(on_chain)
        .chain([package])
        .find_map(|name| workspace.members.get(name));
    let mut notes: Vec<_> =
        switch.iter().map(|switch| switch.steps.join(", turned on by ")).collect();
    if switch.is_some_and(|switch| switch.is_dev) {
        notes.push("resolver 1 lets a dev-dependency's features into the build; set `resolver = \"2\"` or later".to_owned());
    }
    let links =
        parents.iter().zip(&edges).map(|(&parent, edge)| context.link(&graph.nodes[parent], edge));
    Ok(Violation {
        package: package.clone(),
        kind,
        build: context.build.command_line(),
        chain: [format!("{package} v{}", graph.nodes[root].version)]
            .into_iter()
            .chain(links)
            .collect(),
        manifest: to_edit
            .map_or_else(|| workspace.manifest(), |member| member.manifest_path.clone().into()),
        siblings,
        notes,
    })
}

impl<'s> Context<'s> {
    fn link(&self, parent: &Node, edge: &Edge) -> String {
        let node = &self.graph.nodes[edge.to];
        let mut about = vec![if edge.kind == Kind::Build { "build" } else { "normal" }.to_owned()];
        if node.is_proc_macro {
            about.push("proc-macro".to_owned());
        }
        if let Some(declared) = self.declaration(parent, edge) {
            about.extend(declared.rename.as_ref().map(|name| format!("as `{name}`")));
            about.extend(declared.target.as_ref().map(|target| format!("for {target}")));
            if declared.optional {
                about.push("optional".to_owned());
            }
        }
        format!("{} v{} ({})", node.name, node.version, about.join(", "))
    }

    /// Known only where the parent is a member.
    fn declaration(&self, parent: &Node, edge: &Edge) -> Option<&'s Dependency> {
        let kind =
            if edge.kind == Kind::Build { DependencyKind::Build } else { DependencyKind::Normal };
        let all = self.workspace.members.get(&parent.name)?.dependencies.iter();
        let matching =
            all.filter(|known| known.name == self.graph.nodes[edge.to].name && known.kind == kind);
        matching.min_by_key(|known| known.optional)
    }

    /// The package and the feature behind the last optional dependency of a chain.
    fn last_optional_edge(&self, edges: &[Edge]) -> Option<(&'s Node, &'s str)> {
        (0..edges.len()).rev().find_map(|step| {
            let parent =
                &self.graph.nodes[step.checked_sub(1).map_or(self.root, |before| edges[before].to)];
            let declared =
                self.declaration(parent, &edges[step]).filter(|declared| declared.optional)?;
            let key = declared.rename.as_ref().unwrap_or(&declared.name);
            let table = &self.workspace.members[&parent.name].features;
            let enables =
                |item: &String| item.trim_start_matches("dep:").split('/').next() == Some(key);
            let feature = parent
                .features
                .iter()
                .find(|name| table.get(*name).is_some_and(|items| items.iter().any(enables)))?;
            Some((parent, feature.as_str()))
        })
    }

    fn switch(&self, package: &Node, feature: &str) -> Result<Option<Switch>, Error> {
        let invert = format!("--invert={}@{}", package.name, package.version);
        for (edges, is_dev) in
            [("--edges=features,normal,build", false), ("--edges=features,normal,build,dev", true)]
        {
            // A name and a version can be ambiguous, and the violation stands without this.
            let Ok(tree) = self.build.tree(self.workspace, &[edges, &invert]) else { break };
            let graph = Graph::parse(&tree)?;
            let is_start =
                |node: &Node| node.name == package.name && node.feature.as_deref() == Some(feature);
            let Some(start) = graph.nodes.iter().position(is_start) else { continue };
            let paths = graph.paths_from(start, |node| node.feature.is_none());
            let is_end = |&&index: &&usize| {
                graph.nodes[index].feature.is_none() || graph.nodes[index].edges.is_empty()
            };
            let Some(&end) = paths.reached.iter().find(is_end) else { continue };
            let way: Vec<_> = [start]
                .into_iter()
                .chain(paths.to(end).iter().map(|edge| edge.to))
                .map(|index| &graph.nodes[index])
                .collect();
            let describe = |node: &&Node| match &node.feature {
                Some(feature) => format!("`{}/{feature}`", node.name),
                None if is_dev => format!("a dev-dependency of `{}`", node.name),
                None => format!("`{}`", node.name),
            };
            let packages = way
                .iter()
                .map(|node| node.name.clone())
                .filter(|name| *name != package.name)
                .collect();
            let mut steps: Vec<_> = way.iter().map(describe).collect();
            steps[0] = format!("it comes with {}", steps[0]);
            return Ok(Some(Switch { steps, packages, is_dev }));
        }
        Ok(None)
    }

    /// The fewest members that bring the kind in. Two may be needed, as with a weak feature.
    fn siblings(&self, kind: &ViolationKind) -> Result<Vec<String>, Error> {
        let package = &self.graph.nodes[self.root].name;
        let offends = |others: &[&str]| {
            let names =
                [package.as_str()].iter().chain(others).map(|&name| name.to_owned()).collect();
            let graph = Build::of(names, self.policy).graph(self.workspace)?;
            let found =
                graph.root(package).map(|root| forbidden::reached(self.policy, &graph, root));
            Ok::<_, Error>(found.iter().flatten().any(|(found, _)| found == kind))
        };
        // Bottom up, so that the one who asks is found before those who only depend on it.
        let mut candidates = self.graph.roots_bottom_up();
        candidates.retain(|name| name != package);
        let mut needed = Vec::new();
        while !candidates.is_empty() && (needed.is_empty() || !offends(&needed)?) {
            let (mut too_few, mut enough) = (0, candidates.len());
            while enough - too_few > 1 {
                let middle = too_few.midpoint(enough);
                *(if offends(&[&needed, &candidates[..middle]].concat())? {
                    &mut enough
                } else {
                    &mut too_few
                }) = middle;
            }
            needed.push(candidates[enough - 1]);
            candidates.truncate(enough - 1);
        }
        Ok(needed.into_iter().map(str::to_owned).collect())
    }
}

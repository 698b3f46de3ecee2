//! The output of `cargo tree`, as a graph.

use std::collections::{HashMap, VecDeque};

use crate::Error;

/// The width of one level of the tree.
const INDENT: usize = 4;

#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) roots: Vec<usize>,
}

/// A package as it is built for one purpose; or, in a tree of features, one feature of it.
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) is_proc_macro: bool,
    /// The features that are on.
    pub(crate) features: Vec<String>,
    /// The feature that this node stands for.
    pub(crate) feature: Option<String>,
    pub(crate) edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) to: usize,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Normal,
    Build,
    Dev,
}

/// The shortest way from one node to each that it reaches.
pub(crate) struct Paths {
    /// Nearest first.
    pub(crate) reached: Vec<usize>,
    parents: HashMap<usize, Option<(usize, Kind)>>,
}

struct Level {
    node: usize,
    runs_at_build_time: bool,
    /// The kind of the children that follow.
    kind: Kind,
}

impl Graph {
    /// Cargo expands a node once and marks later mentions with `(*)`, so mentions are merged.
    pub(crate) fn parse(tree: &str) -> Result<Self, Error> {
        let mut graph = Self::default();
        let mut known = HashMap::new();
        let mut repeats = Vec::new();
        let mut levels: Vec<Level> = Vec::new();
        for line in tree.lines().filter(|line| !line.is_empty()) {
            let unexpected = || Error::cargo(format!("unexpected line from `cargo tree`: {line}"));
            let text = line.trim_start_matches(['|', '`', '-', ' ']);
            let depth = (line.len() - text.len()) / INDENT;
            if text.starts_with('[') {
                let kind = if text.starts_with("[build") { Kind::Build } else { Kind::Dev };
                levels.get_mut(depth).ok_or_else(unexpected)?.kind = kind;
                continue;
            }
            levels.truncate(depth);
            let label = text.trim_end_matches(" (*)");
            let (Some(node), true) = (Node::parse(label), levels.len() == depth) else {
                return Err(unexpected());
            };
            // The same package with the same features may have other ones below it at build time.
            let inherited =
                levels.last().is_some_and(|up| up.runs_at_build_time || up.kind == Kind::Build);
            let runs_at_build_time = inherited || node.is_proc_macro;
            let index = *known.entry((label, runs_at_build_time)).or_insert_with(|| {
                graph.nodes.push(node);
                graph.nodes.len() - 1
            });
            match levels.last() {
                Some(up) => graph.nodes[up.node].edges.push(Edge { to: index, kind: up.kind }),
                None => graph.roots.push(index),
            }
            if label != text {
                repeats.push((index, (label, !runs_at_build_time)));
            }
            levels.push(Level { node: index, runs_at_build_time, kind: Kind::Normal });
        }
        // Where cargo does take the two for one, it has expanded only the other.
        for (index, other) in repeats {
            if let Some(&other) = known.get(&other)
                && graph.nodes[index].edges.is_empty()
            {
                graph.nodes[index].edges = graph.nodes[other].edges.clone();
            }
        }
        Ok(graph)
    }

    pub(crate) fn root(&self, name: &str) -> Option<usize> {
        self.roots.iter().copied().find(|&root| self.nodes[root].name == name)
    }

    /// Goes no further than a node that `is_end` picks.
    pub(crate) fn paths_from(&self, start: usize, is_end: impl Fn(&Node) -> bool) -> Paths {
        let mut paths = Paths { reached: Vec::new(), parents: HashMap::from([(start, None)]) };
        let mut queue = VecDeque::from([start]);
        while let Some(index) = queue.pop_front() {
            paths.reached.push(index);
            if is_end(&self.nodes[index]) {
                continue;
            }
            for edge in &self.nodes[index].edges {
                paths.parents.entry(edge.to).or_insert_with(|| {
                    queue.push_back(edge.to);
                    Some((index, edge.kind))
                });
            }
        }
        paths
    }

    /// The roots, each after those that it depends on.
    pub(crate) fn roots_bottom_up(&self) -> Vec<&str> {
        let mut finished = vec![0; self.nodes.len()];
        let mut seen = vec![false; self.nodes.len()];
        let mut stack: Vec<_> = self.roots.iter().rev().map(|&root| (root, false)).collect();
        let mut clock = 0;
        while let Some((index, is_expanded)) = stack.pop() {
            if is_expanded {
                clock += 1;
                finished[index] = clock;
            } else if !std::mem::replace(&mut seen[index], true) {
                stack.push((index, true));
                stack.extend(self.nodes[index].edges.iter().map(|edge| (edge.to, false)));
            }
        }
        let mut roots = self.roots.clone();
        roots.sort_by_key(|&root| finished[root]);
        roots.into_iter().map(|root| self.nodes[root].name.as_str()).collect()
    }
}

impl Node {
    /// `name v1.0.0 (proc-macro) (/path)|a,b`, or `name feature "a"`.
    fn parse(label: &str) -> Option<Self> {
        let (name, rest) = label.split_once(' ')?;
        let mut node = Self {
            name: name.to_owned(),
            version: String::new(),
            is_proc_macro: false,
            features: Vec::new(),
            feature: None,
            edges: Vec::new(),
        };
        if let Some(quoted) = rest.strip_prefix("feature \"") {
            node.feature = Some(quoted.split_once('"')?.0.to_owned());
            return Some(node);
        }
        let (about, features) = rest.strip_prefix('v')?.rsplit_once('|')?;
        let (version, remarks) = about.split_once(' ').unwrap_or((about, ""));
        node.version = version.to_owned();
        node.is_proc_macro = remarks.starts_with("(proc-macro)");
        node.features = features.split_terminator(',').map(str::to_owned).collect();
        Some(node)
    }
}

impl Paths {
    /// The edges that lead from the start to `end`.
    pub(crate) fn to(&self, end: usize) -> Vec<Edge> {
        let step = |to: usize| self.parents[&to].map(|(from, kind)| (from, Edge { to, kind }));
        let mut edges: Vec<_> = std::iter::successors(step(end), |(from, _)| step(*from))
            .map(|(_, edge)| edge)
            .collect();
        edges.reverse();
        edges
    }
}

//! One way to build the workspace, and its graph according to `cargo tree`.
//!
//! `cargo metadata` cannot give that graph: it includes what only dev-dependencies enable, and weak
//! dependencies that are off.

use crate::Error;
use crate::graph::Graph;
use crate::policy::Policy;
use crate::workspace::Workspace;

#[derive(Clone)]
pub(crate) struct Build {
    /// The members that it selects; none for all of them.
    packages: Vec<String>,
    /// Each with its package.
    features: Vec<(String, String)>,
    all_features: bool,
}

impl Build {
    /// Of `packages`, or with none of the whole workspace. Shipped ones have their listed features.
    pub(crate) fn of(packages: Vec<String>, policy: &Policy) -> Self {
        let selected = policy
            .shipped
            .iter()
            .filter(|(name, _)| packages.is_empty() || packages.contains(name));
        let features = selected.flat_map(|(name, shipped)| {
            shipped.features.iter().map(|feature| (name.clone(), feature.clone()))
        });
        Self { features: features.collect(), packages, all_features: false }
    }

    pub(crate) fn with_all_features(package: &str) -> Self {
        Self { packages: vec![package.to_owned()], features: Vec::new(), all_features: true }
    }

    pub(crate) fn is_whole_workspace(&self) -> bool {
        self.packages.is_empty()
    }

    /// The build's command, as the user would type it.
    pub(crate) fn command_line(&self) -> String {
        let is_alone = self.packages.len() == 1;
        format!("cargo build {}", self.flags(|_| is_alone).join(" "))
    }

    pub(crate) fn graph(&self, workspace: &Workspace) -> Result<Graph, Error> {
        Graph::parse(&self.tree(workspace, &["--edges=normal,build"])?)
    }

    pub(crate) fn tree(&self, workspace: &Workspace, args: &[&str]) -> Result<String, Error> {
        // Resolver 1 takes `package/feature` for any member but the one whose manifest is given.
        let lists_none = |name: &&String| self.features.iter().all(|(package, _)| package != *name);
        let current = match self.packages.as_slice() {
            [only] => Some(only),
            _ => workspace.members.keys().find(lists_none).or(workspace.members.keys().next()),
        };
        let manifest = current.map_or_else(
            || workspace.manifest(),
            |name| workspace.members[name].manifest_path.clone().into(),
        );
        workspace.ask(|cargo| {
            // Without a target, cargo takes a package's build-time and run-time copies for one.
            cargo.env("CARGO_BUILD_TARGET", &workspace.host);
            cargo.args([
                "tree",
                "--target=all",
                "--charset=ascii",
                "--prefix=indent",
                "--format={p}|{f}",
            ]);
            cargo
                .arg("--manifest-path")
                .arg(manifest)
                .args(args)
                .args(self.flags(|name| Some(name) == current))
        })
    }

    fn flags(&self, is_implied: impl Fn(&String) -> bool) -> Vec<String> {
        let mut flags: Vec<_> =
            self.packages.iter().flat_map(|name| ["-p".to_owned(), name.clone()]).collect();
        if self.packages.is_empty() {
            flags.push("--workspace".to_owned());
        }
        if self.all_features {
            flags.push("--all-features".to_owned());
        }
        for (package, feature) in &self.features {
            let name =
                if is_implied(package) { feature.clone() } else { format!("{package}/{feature}") };
            flags.extend(["--features".to_owned(), name]);
        }
        flags
    }
}

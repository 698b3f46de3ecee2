//! The copy of a workspace, in the user's cache.
//!
//! Each member lies at its own depth under a number, so a path that leaves a package finds nothing.
//! The workspace's root is under 0.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::{DependencyKind, Package};
use toml::{Table, Value};

use super::conditions::Condition;
use super::mirror::{self, Source};
use super::{manifest, shipped};
use crate::cargo::{Cargo, binaries};
use crate::evidence::Run;
use crate::paths::resolved;
use crate::project::Project;

pub(super) struct Copy<'p> {
    project: &'p Project,
    pub(super) cargo: &'p Cargo,
    pub(super) dir: PathBuf,
    pub(super) log: PathBuf,
    /// The directory that each number stands for: the top of the work tree.
    top: PathBuf,
    shipped: Vec<shipped::Files>,
    /// The root files of the targets that are not shipped. They never come back.
    dropped_targets: HashSet<PathBuf>,
    /// The files that shipped tests are compiled from and that are not shipped, each with its binary.
    pub(super) unshipped_sources: Vec<(PathBuf, String)>,
    /// What tests looked for in vain, though the checkout has it.
    pub(super) wanted: Vec<PathBuf>,
    _lock: std::fs::File,
}

impl<'p> Copy<'p> {
    pub(super) fn new(project: &'p Project, cargo: &'p Cargo, plain: &Run) -> Result<Self> {
        let root = &project.workspace;
        let holds_all =
            |dir: &&Path| cargo.workspace.members.iter().all(|member| member.starts_with(dir));
        let top = root
            .ancestors()
            .filter(holds_all)
            .find(|dir| dir.join(".git").exists())
            .or(root.ancestors().find(holds_all))
            .unwrap_or(root);
        let cache =
            std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let cache = cache
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .context("there is no home to keep the copy in")?;
        let hash = twox_hash::XxHash3_128::oneshot(root.as_os_str().as_encoded_bytes()) as u32;
        let own = resolved(&cache).join("tidytest").join(format!("{hash:08x}"));
        fs_err::create_dir_all(own.join("copy"))?;
        let lock = fs_err::File::create(own.join("lock"))?.into_file();
        lock.lock()?;

        let shipped = shipped::of_members(cargo)?;
        let all: HashSet<_> = shipped.iter().flat_map(|files| files.values()).collect();
        let targets = cargo
            .workspace
            .packages
            .iter()
            .flat_map(|package| &package.targets)
            .map(|target| resolved(target.src_path.as_ref()));
        let dropped_targets: HashSet<_> = targets.filter(|root| !all.contains(root)).collect();
        let mut copy = Self {
            project,
            cargo,
            dir: own.join("copy"),
            log: own.join("log"),
            top: top.to_owned(),
            shipped,
            dropped_targets,
            unshipped_sources: Vec::new(),
            wanted: Vec::new(),
            _lock: lock,
        };
        let binaries: BTreeMap<_, _> = plain
            .launches
            .values()
            .filter_map(|launch| Some((launch.binary.as_ref()?, &launch.executable)))
            .collect();
        for (binary, executable) in binaries {
            let sources: Vec<_> = binaries::sources(executable)
                .iter()
                .map(|file| resolved(&root.join(file)))
                .collect();
            if sources.first().is_some_and(|first| !copy.dropped_targets.contains(first))
                && let Some(member) = copy.member_of(binary)
            {
                let own: HashSet<_> = copy.shipped[member]
                    .keys()
                    .map(|name| cargo.workspace.members[member].join(name))
                    .collect();
                let missing: Vec<_> = sources
                    .into_iter()
                    .filter(|file| {
                        file.starts_with(top)
                            && !copy.cargo.workspace.is_output(file)
                            && !own.contains(file)
                    })
                    .collect();
                copy.unshipped_sources
                    .extend(missing.into_iter().map(|file| (file, binary.clone())));
            }
        }
        Ok(copy)
    }

    /// Makes it what it is under `conditions`. Files come back only for the members of `binaries`, or for all.
    pub(super) fn update(
        &self,
        conditions: &[Condition],
        binaries: Option<Vec<&String>>,
    ) -> Result<()> {
        let (workspace, has) = (&self.cargo.workspace, |condition| conditions.contains(&condition));
        let mut returned = Vec::new();
        if !has(Condition::NoUnshippedFiles) {
            returned = shipped::visible(self.cargo, &self.top);
            returned.extend(self.wanted.iter().flat_map(|path| {
                shipped::files_under(path, |path| self.cargo.workspace.is_output(path))
            }));
        }
        let chosen: Option<HashSet<_>> = binaries
            .map(|all| all.into_iter().filter_map(|binary| self.member_of(binary)).collect());
        let mut files = BTreeMap::new();
        for (member, dir) in workspace.members.iter().enumerate() {
            let place = |path: &Path| self.place(dir, path);
            let sources = self
                .unshipped_sources
                .iter()
                .map(|(file, _)| file)
                .filter(|_| !has(Condition::NoUnshippedSources));
            let others = returned
                .iter()
                .filter(|_| chosen.as_ref().is_none_or(|chosen| chosen.contains(&member)));
            let back = sources.chain(others).filter(|file| !self.dropped_targets.contains(*file));
            files.extend(back.map(|file| (place(file), Source::File(file.clone()))));
            files.extend(
                self.shipped[member]
                    .iter()
                    .map(|(name, file)| (place(dir).join(name), Source::File(file.clone()))),
            );
            let repository = Some(self.top.join(".git")).filter(|_| !has(Condition::NoRepository));
            let target_dir = Some(workspace.target_dir.clone())
                .filter(|dir| dir.starts_with(&self.top) && !has(Condition::OtherTargetDir));
            files.extend(
                repository
                    .into_iter()
                    .chain(target_dir)
                    .filter(|real| real.exists())
                    .map(|real| (place(&real), Source::Link(real))),
            );
        }
        let root = &workspace.root;
        for dir in workspace.members.iter().chain([root]) {
            let text = self.manifest(dir, has(Condition::NoPathDependencies))?;
            files.insert(self.place(dir, dir).join("Cargo.toml"), Source::Text(text));
        }
        let settings = ["Cargo.lock", ".config/nextest.toml"]
            .map(|name| root.join(name))
            .into_iter()
            .filter(|file| file.exists());
        files.extend(settings.map(|file| (self.place(root, &file), Source::File(file))));
        mirror::update(&self.dir, &files)
    }

    /// The copy of the manifest that the user's own run starts from.
    pub(super) fn start(&self) -> Result<PathBuf> {
        let given = self
            .cargo
            .args
            .values("--manifest-path")
            .last()
            .map(|manifest| resolved(manifest.as_ref()));
        let start = resolved(&given.map_or_else(std::env::current_dir, Ok)?);
        let is_member =
            |dir: &&Path| self.cargo.workspace.members.iter().any(|member| member == dir);
        let dir = start.ancestors().find(is_member).unwrap_or(&self.project.workspace);
        Ok(self.place(dir, dir).join("Cargo.toml"))
    }

    /// The path in the checkout that `path` stands for. A relative one starts at the copy's root.
    pub(super) fn original(&self, path: &Path) -> Option<PathBuf> {
        let root = &self.project.workspace;
        let path = if path.is_relative() {
            resolved(&self.place(root, root).join(path))
        } else {
            path.to_owned()
        };
        let mut parts = path.strip_prefix(&self.dir).ok()?.iter();
        parts.next()?.to_str()?.parse::<usize>().ok()?;
        Some(self.top.iter().chain(parts).collect())
    }

    /// The dev-dependencies that `cargo package` drops.
    pub(super) fn path_dependencies(package: &Package) -> Vec<&str> {
        let dropped = package.dependencies.iter().filter(|dependency| {
            dependency.kind == DependencyKind::Development
                && dependency.path.is_some()
                && dependency.req.comparators.is_empty()
        });
        dropped
            .filter(|_| shipped::is_published(package))
            .map(|dependency| dependency.rename.as_deref().unwrap_or(&dependency.name))
            .collect()
    }

    fn member_of(&self, binary: &str) -> Option<usize> {
        self.cargo
            .workspace
            .packages
            .iter()
            .position(|package| binary.split("::").next() == Some(&package.name))
    }

    /// Where `path` lies in the tree of the member, or the root, at `dir`.
    fn place(&self, dir: &Path, path: &Path) -> PathBuf {
        let member = self
            .cargo
            .workspace
            .members
            .iter()
            .position(|member| member == dir && *member != self.project.workspace);
        let number = self.dir.join(member.map_or(0, |member| member + 1).to_string());
        number.iter().chain(path.strip_prefix(&self.top).unwrap_or(path)).collect()
    }

    fn manifest(&self, dir: &Path, drops_dependencies: bool) -> Result<String> {
        let (workspace, file) = (&self.cargo.workspace, dir.join("Cargo.toml"));
        let mut table: Table = fs_err::read_to_string(&file)?
            .parse()
            .with_context(|| format!("cannot read {file:?}"))?;
        let moved = |path: &Path| {
            let path = resolved(&dir.join(path));
            if workspace.members.contains(&path) { self.place(&path, &path) } else { path }
        };
        manifest::move_paths(&mut table, &moved);
        if let Some(member) = workspace.members.iter().position(|member| member == dir) {
            let package = &workspace.packages[member];
            manifest::drop_targets(&mut table, |kind, name| {
                let mut named = package.targets.iter().filter(|target| {
                    target.name == name && target.kind.iter().any(|own| own.to_string() == kind)
                });
                named.any(|target| {
                    self.dropped_targets.contains(&resolved(target.src_path.as_ref()))
                })
            });
            let is_only_dev = |name: &str| {
                package
                    .dependencies
                    .iter()
                    .all(|other| other.name != name || other.kind == DependencyKind::Development)
            };
            let dropped =
                if drops_dependencies { Self::path_dependencies(package) } else { Vec::new() };
            manifest::drop_dev_dependencies(&mut table, &dropped, is_only_dev);
        }
        if dir != workspace.root {
            manifest::set(
                &mut table,
                "package",
                "workspace",
                manifest::text(&self.place(&workspace.root, &workspace.root)),
            );
            return Ok(table.to_string());
        }
        let listed = |dirs: &[PathBuf]| {
            dirs.iter().map(|dir| manifest::text(&self.place(dir, dir))).collect::<Vec<Value>>()
        };
        manifest::set(&mut table, "workspace", "members", listed(&workspace.members));
        if table["workspace"].get("default-members").is_some() {
            manifest::set(
                &mut table,
                "workspace",
                "default-members",
                listed(&workspace.default_members),
            );
        }
        Ok(table.to_string())
    }
}

//! All the copies of one search. Each is made and built when an experiment first needs it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use testmain::Env;

use super::super::binaries::Binary;
use super::super::process::{self, Ended, LONGEST_BUILD, Setup};
use super::super::scenario::Build;
use super::build_dir::{self, Profile};
use super::cache::Cache;
use super::checkout::{Checkout, Written};
use super::layout::{Layout, Source};
use super::location::Location;
use super::package::Package;
use super::variant::{Built, Variant};
use crate::cargo::{Args, Cargo, binaries};
use crate::encoding::{decode, encode};
use crate::evidence::Run;
use crate::git;
use crate::paths::{relative_to, resolved};
use crate::project::Project;
use crate::runner::{self, Confinement};

const GIB: u64 = 1 << 30;
/// The most bytes in one copy, without its build.
const LARGEST_COPY: u64 = GIB;
/// How many lines of Cargo's errors are shown.
const ERROR_LINES: usize = 30;

pub(crate) struct Copies<'p> {
    project: &'p Project,
    cargo: &'p Cargo,
    is_traced: bool,
    /// Whether every binary runs traced, so that none can write through a link.
    traces_all: bool,
    /// The id and the program of each binary of the checkout.
    programs: Vec<(String, PathBuf)>,
    profiles: Vec<Profile>,
    written: Written,
    package: Option<Arc<Package>>,
    /// The version of each file that a copy was made from.
    originals: BTreeMap<PathBuf, Option<(u64, SystemTime)>>,
    /// They come before `open`, so that they are dropped while its lock is still held.
    variants: BTreeMap<Vec<Build>, Variant>,
    open: Option<(Checkout<'p>, Cache)>,
}

impl<'p> Copies<'p> {
    pub(crate) fn new(
        project: &'p Project,
        cargo: &'p Cargo,
        binaries: &[Binary],
        is_traced: bool,
    ) -> Self {
        Self {
            project,
            cargo,
            is_traced,
            traces_all: is_traced && binaries.iter().all(|binary| binary.is_traced),
            programs: binaries
                .iter()
                .map(|binary| (binary.id.clone(), binary.executable.clone()))
                .collect(),
            profiles: Profile::of(
                &cargo.workspace,
                binaries.iter().map(|binary| binary.executable.as_path()),
            ),
            written: Written::default(),
            package: None,
            originals: BTreeMap::new(),
            variants: BTreeMap::new(),
            open: None,
        }
    }

    /// Keeps what the tests of the ordinary `run` left out of each copy.
    pub(crate) fn note_leftovers(&mut self, run: &Run) {
        self.written = Written::by(run);
    }

    pub(crate) fn package(&mut self) -> Result<Arc<Package>> {
        if self.package.is_none() {
            let has_repository = self.checkout()?.work_tree().is_some();
            self.package = Some(Package::read(self.cargo, &self.programs, has_repository)?.into());
        }
        Ok(self.package.clone().expect("it is set"))
    }

    /// The build that has `binary` under these conditions, if it is there already.
    pub(crate) fn built(&self, builds: &[Build], binary: &str) -> Option<Arc<Built>> {
        self.variants.get(builds)?.built.get(&wanted(builds, Some(binary))).cloned()
    }

    /// The build that has `binary` under these conditions, or with none all that the user chose.
    pub(crate) fn build(&mut self, builds: &[Build], binary: Option<&str>) -> Result<Arc<Built>> {
        let binary = wanted(builds, binary);
        // Each further round has more of the checkout in its copy, so the rounds come to an end.
        loop {
            if !self.variants.contains_key(builds) {
                let variant = self.create(builds)?;
                self.variants.insert(builds.to_vec(), variant);
            }
            if let Some(built) = self.variants[builds].built.get(&binary) {
                return Ok(built.clone());
            }
            let mut variant = self.variants.remove(builds).expect("it is there");
            let ended = variant.change(|variant| self.run_cargo(variant, builds, binary.clone()));
            self.variants.insert(builds.to_vec(), variant);
            self.learn(builds, &ended?)?;
        }
    }

    /// Readies a copy for the next experiment. It tells whether the copy lacked something that this
    /// one needed. A process that `ran_untraced` may have changed anything in it.
    pub(crate) fn after_experiment(
        &mut self,
        builds: &[Build],
        ended: Option<&Ended>,
        ran_untraced: bool,
    ) -> Result<bool> {
        let (Some(variant), Some(ended)) = (self.variants.get_mut(builds), ended) else {
            return Ok(false);
        };
        let trace = if ended.tracer.is_some() && !ran_untraced { Some(&ended.trace) } else { None };
        variant.change(|variant| variant.restore(trace))?;
        self.learn(builds, ended)
    }

    /// Drops a copy that an experiment may have changed in any way.
    pub(crate) fn discard(&mut self, builds: &[Build]) {
        if let Some(mut variant) = self.variants.remove(builds) {
            let _ = variant.change(|variant| variant.restore(None));
        }
    }

    /// Drops each copy that lacks something which the checkout has turned out to need, and tells
    /// whether the one for `builds` did.
    fn learn(&mut self, builds: &[Build], ended: &Ended) -> Result<bool> {
        let (checkout, cache) = self.open.as_mut().context("there is no copy")?;
        let variant = &self.variants[builds];
        if !checkout.learn(&ended.trace, &variant.location, &variant.layout) {
            return Ok(false);
        }
        fs_err::write(cache.notes_file(), encode(checkout.notes()))?;
        for builds in Vec::from_iter(self.variants.keys().cloned()) {
            let location = self.variants[&builds].location.clone();
            if self.layout(&builds, &location)? != self.variants[&builds].layout {
                log::debug!("the copy for {builds:?} lacked something, and is made again");
                self.variants.remove(&builds);
            }
        }
        Ok(!self.variants.contains_key(builds))
    }

    fn checkout(&mut self) -> Result<&Checkout<'p>> {
        if self.open.is_none() {
            let cache = Cache::open(&self.project.tree)?;
            let notes =
                decode(&std::fs::read(cache.notes_file()).unwrap_or_default()).unwrap_or_default();
            let checkout =
                Checkout::read(&self.cargo.workspace, &self.project.tree, notes, &self.written);
            fs_err::write(cache.notes_file(), encode(checkout.notes()))?;
            self.open = Some((checkout, cache));
        }
        Ok(&self.open.as_ref().expect("it is set").0)
    }

    fn layout(&mut self, builds: &[Build], location: &Location) -> Result<Layout> {
        if builds.contains(&Build::PackageCopy) {
            let can_link = self.traces_all;
            return self.package()?.layout(self.checkout()?, location, builds, can_link);
        }
        Ok(self.checkout()?.layout(location))
    }

    fn create(&mut self, builds: &[Build]) -> Result<Variant> {
        let (top, workspace) = (self.checkout()?.top(), &self.cargo.workspace);
        let name = format!("{:x}", builds.iter().map(|&build| 1 << build as u32).sum::<u32>());
        let dir = self.open.as_ref().context("there is no cache")?.1.variants_dir().join(name);
        let location = Location { dir, top, workspace: workspace.root.clone() };
        self.check_originals()?;
        let layout = self.layout(builds, &location)?;
        self.note_originals(&layout);
        let (size, stamp) = layout.size_and_stamp();
        if size > LARGEST_COPY {
            if let Some((checkout, cache)) = &mut self.open {
                checkout.forget_written();
                fs_err::write(cache.notes_file(), encode(checkout.notes()))?;
            }
            bail!(
                "a copy of the workspace would take {:.1} GiB, and the limit is {} GiB\n\
                 help: have git ignore the large files; an ignored file is copied only if a test writes beside it",
                size as f64 / GIB as f64,
                LARGEST_COPY / GIB
            );
        }
        // Really passing `--target` would build every dependency again, so only the path has the triple.
        let mut target_dir = location.build_dir();
        if builds.contains(&Build::OtherTargetDir) {
            target_dir.push(&self.cargo.targets[0].triple);
        }
        let head =
            if builds.contains(&Build::NoRepository) { None } else { git::head(&workspace.root) };
        // The others are built only to find a cause, so their disk space is better saved.
        let is_kept = !builds.contains(&Build::PackageCopy)
            || [Build::NoUnshippedFiles, Build::OtherTargetDir]
                .iter()
                .all(|build| builds.contains(build));
        Variant::create(
            location,
            layout,
            target_dir,
            is_kept,
            (stamp, head),
            (workspace, &self.profiles),
        )
    }

    /// Fails if a new copy would differ from the earlier ones, since the edit would pass for a cause.
    fn check_originals(&self) -> Result<()> {
        match self.originals.iter().find(|(file, version)| binaries::version(file) != **version) {
            Some((file, _)) => bail!(
                "{} was changed during the search, which now needs a second copy of it\nhelp: search again",
                treeguard::text::path(&relative_to(&self.cargo.workspace.root, file))
            ),
            None => Ok(()),
        }
    }

    fn note_originals(&mut self, layout: &Layout) {
        let workspace = &self.cargo.workspace;
        let manifests =
            workspace.members.iter().chain([&workspace.root]).map(|dir| dir.join("Cargo.toml"));
        let files = layout.iter().filter_map(|(_, source)| match source {
            Source::File(file) => Some(file.clone()),
            _ => None,
        });
        for file in files.chain(manifests) {
            self.originals.entry(file).or_insert_with_key(|file| binaries::version(file));
        }
    }

    /// Has Cargo build in `variant`, confined as any experiment is.
    fn run_cargo(
        &self,
        variant: &mut Variant,
        builds: &[Build],
        binary: Option<String>,
    ) -> Result<Ended> {
        let (args, env) = (self.args(variant, builds, binary.as_deref())?, self.env(variant));
        let confinement = Confinement {
            is_build: true,
            copy: Some((&variant.location.dir).into()),
            writable: vec![(&variant.location.dir).into()],
            outputs: self.cargo.outputs().iter().map(Into::into).collect(),
            watches_lookups: true,
            ..Confinement::default()
        };
        log::debug!("building the copy for {builds:?} in {:?}", variant.location.dir);
        let setup = Setup { confinement, is_traced: self.is_traced, deadline: LONGEST_BUILD };
        let mut ended = process::run(self.project, setup, |config| {
            // Our runners start no test, but nextest would still run its set-up scripts.
            let args = if self.cargo.nextest.is_some() { &args.for_build_only() } else { &args };
            let mut command = runner::cargo_command(self.cargo, args, config)?;
            env.apply(&mut command);
            Ok(command)
        })?;
        let mut launches = std::mem::take(&mut ended.launches);
        if !builds.contains(&Build::PackageCopy) {
            // A relative path in `[env]` leads into the checkout, since Cargo reads its configuration there.
            let variables = launches
                .iter_mut()
                .flat_map(|launch| &mut launch.invocation)
                .flat_map(|one| &mut one.variables);
            for (_, value) in
                variables.filter(|(_, value)| Path::new(value).starts_with(&self.project.workspace))
            {
                *value = variant.location.place(0, value.as_ref()).into();
            }
        }
        if self.traces_all && !builds.contains(&Build::OtherTargetDir) {
            build_dir::link_earlier_programs(&self.cargo.workspace, &variant.target_dir);
        }
        let failure = if ended.status.passed() { None } else { Some(errors(&ended)) };
        let built = Built { location: variant.location.clone(), failure, args, env, launches };
        variant.built.insert(binary, built.into());
        variant.note_build()?;
        Ok(ended)
    }

    fn args(&self, variant: &Variant, builds: &[Build], binary: Option<&str>) -> Result<Args> {
        let workspace = &self.cargo.workspace;
        let given = self.cargo.args.values("--manifest-path").last().map(PathBuf::from);
        let start = resolved(&given.map_or_else(crate::paths::current_dir, Ok)?);
        let is_member = |dir: &&Path| workspace.members.iter().any(|member| member == dir);
        let dir = start.ancestors().find(is_member).unwrap_or(&workspace.root);
        let tree =
            if builds.contains(&Build::PackageCopy) { Package::tree_of(workspace, dir) } else { 0 };
        let manifest = variant.location.place(tree, dir).join("Cargo.toml");
        let mut args = self.cargo.args.for_copy(&manifest, &variant.target_dir);
        if let Some(binary) = binary.and_then(|id| workspace.binaries.with_id(id)) {
            args = args.for_targets(binary.selector());
        }
        if builds.contains(&Build::LineTables) {
            let mut settings = Vec::<OsString>::new();
            for package in &workspace.packages {
                let table = format!(
                    "--config=profile.{}.package.{}",
                    self.profiles[0].name(),
                    package.name
                );
                settings.extend(
                    ["debug='line-tables-only'", "strip=false"]
                        .map(|key| format!("{table}.{key}").into()),
                );
            }
            args = args.with(settings);
        }
        Ok(args)
    }

    /// A test's own Cargo inherits these, so it stays out of the user's build too.
    fn env(&self, variant: &Variant) -> Env {
        let workspace = &self.cargo.workspace;
        // The copy may lie in a home that is a repository.
        let mut env = Env::new().set("GIT_CEILING_DIRECTORIES", variant.location.files_dir());
        if workspace.target_dir != resolved(&workspace.root.join("target"))
            || std::env::var_os("CARGO_TARGET_DIR").is_some()
        {
            env = env.set("CARGO_TARGET_DIR", &variant.target_dir);
        }
        if self.cargo.has_build_dir {
            env = env.set("CARGO_BUILD_BUILD_DIR", &variant.target_dir);
        }
        env
    }
}

/// What to build for `binary`. A package is built whole, as a packager would.
fn wanted(builds: &[Build], binary: Option<&str>) -> Option<String> {
    if builds.contains(&Build::PackageCopy) { None } else { binary.map(str::to_owned) }
}

/// Why a build failed: Cargo's first errors, and a write that was refused.
fn errors(ended: &Ended) -> String {
    let first = ended.stderr.lines().position(|line| line.starts_with("error")).unwrap_or(0);
    let mut lines: Vec<_> =
        ended.stderr.lines().skip(first).take(ERROR_LINES).map(str::to_owned).collect();
    if let Some(path) = ended.trace.refused.keys().next() {
        lines.push(format!("note: the build of a copy may not change {}", path.display()));
    }
    lines.join("\n")
}

//! All the copies of one search. Each is made and built when an experiment first needs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use tidytest_trace::{Action, Effect};

use super::super::binaries::Binary;
use super::super::process::{self, Ended, LONGEST_BUILD, Setup};
use super::super::scenario::Build;
use super::build_dir::{self, Profile};
use super::cache::Cache;
use super::checkout::{Checkout, Written};
use super::layout::{Layout, Source, check_size};
use super::location::Location;
use super::package::Package;
use super::recipe::Recipe;
use super::variant::{Built, Variant, Wanted};
use crate::cargo::{self, Args, Cargo, binaries};
use crate::encoding::{decode, encode};
use crate::evidence::Run;
use crate::git;
use crate::paths::relative_to;
use crate::project::Project;
use crate::runner::{self, Confinement, RunConfig};

pub(crate) struct Copies<'p> {
    project: &'p Project,
    cargo: &'p Cargo,
    is_traced: bool,
    /// Whether every binary runs traced, so that none can write through a link.
    traces_all: bool,
    /// The id of each binary of the checkout.
    binaries: Vec<String>,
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
            binaries: binaries.iter().map(|binary| binary.id.clone()).collect(),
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

    /// What a packager gets of the members whose tests ran.
    pub(crate) fn package(&mut self) -> Result<Arc<Package>> {
        if self.package.is_none() {
            let cargo = self.cargo;
            let selected =
                self.binaries.iter().filter_map(|id| cargo.workspace.member_of(id)).collect();
            self.checkout()?;
            let (checkout, cache) = self.open.as_ref().context("there is no cache")?;
            self.package =
                Some(Package::make(cargo, checkout, &selected, &cache.packages_dir())?.into());
        }
        Ok(self.package.clone().expect("it is set"))
    }

    /// The build of the checkout's copy that has `binary` under these conditions, if it is there already.
    pub(crate) fn built(&self, builds: &[Build], binary: &str) -> Option<Arc<Built>> {
        let wanted = Wanted { unit: None, binary: Some(binary.to_owned()) };
        self.variants.get(builds)?.built.get(&wanted).cloned()
    }

    /// The build that has `binary` under these conditions.
    pub(crate) fn build(&mut self, builds: &[Build], binary: &str) -> Result<Arc<Built>> {
        let mut wanted = Wanted { unit: None, binary: Some(binary.to_owned()) };
        if builds.contains(&Build::PackageCopy) {
            // A packager builds all at once. Where that fails, this binary may still build.
            let whole = self.build_unit(builds, binary)?;
            if whole.failure.is_none() {
                return Ok(whole);
            }
            wanted.unit = self.package()?.unit_of(&self.cargo.workspace, binary);
        }
        self.build_wanted(builds, &wanted)
    }

    /// The build of the whole unit that `binary` is in.
    pub(crate) fn build_unit(&mut self, builds: &[Build], binary: &str) -> Result<Arc<Built>> {
        let unit = self.package()?.unit_of(&self.cargo.workspace, binary);
        self.build_wanted(builds, &Wanted { unit, binary: None })
    }

    /// Has Cargo check the tests of that unit, with only these `features`. It gives the errors, if there are any.
    pub(crate) fn check_unit(
        &mut self,
        builds: &[Build],
        binary: &str,
        features: &str,
    ) -> Result<Option<String>> {
        let built = self.build_unit(builds, binary)?;
        let mut variant = self.variants.remove(builds).context("there is no copy")?;
        let checked = variant.change(|variant| {
            let ended =
                self.run_cargo(variant, &built.args.for_check(features), false, |args, _| {
                    let mut command = cargo::program();
                    args.add_to(command.arg("check"));
                    built.env.apply(&mut command);
                    Ok(command)
                })?;
            variant.note_build()?;
            Ok(errors(&ended))
        });
        self.variants.insert(builds.to_vec(), variant);
        checked
    }

    fn build_wanted(&mut self, builds: &[Build], wanted: &Wanted) -> Result<Arc<Built>> {
        // Each further round has more of the checkout in its copy, so the rounds come to an end.
        loop {
            if !self.variants.contains_key(builds) {
                let variant = self.create(builds)?;
                self.variants.insert(builds.to_vec(), variant);
            }
            if let Some(built) = self.variants[builds].built.get(wanted) {
                write_settings(&built.location, built.settings.as_deref())?;
                return Ok(built.clone());
            }
            let mut variant = self.variants.remove(builds).expect("it is there");
            let ended = variant.change(|variant| self.build_tests(variant, builds, wanted));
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
            return Ok(self.package()?.layout(self.checkout()?, location, builds, can_link));
        }
        Ok(self.checkout()?.layout(location))
    }

    fn create(&mut self, builds: &[Build]) -> Result<Variant> {
        let (top, workspace) = (self.checkout()?.top(), &self.cargo.workspace);
        let name = format!("{:x}", builds.iter().map(|&build| 1 << build as u32).sum::<u32>());
        let dir = self.open.as_ref().context("there is no cache")?.1.variants_dir().join(name);
        let mut renamed = BTreeMap::new();
        if builds.contains(&Build::NoUnshippedFiles) {
            renamed = self.package()?.unpacked_names(workspace);
        }
        let root = workspace.root.clone();
        let location = Location { dir, top, start: (0, root.clone()), workspace: root, renamed };
        self.check_originals()?;
        let layout = self.layout(builds, &location)?;
        self.note_originals(&layout);
        let (size, stamp) = layout.size_and_stamp();
        if let Err(error) = check_size(size) {
            if let Some((checkout, cache)) = &mut self.open {
                checkout.forget_written();
                fs_err::write(cache.notes_file(), encode(checkout.notes()))?;
            }
            return Err(error);
        }
        // Really passing `--target` would build every dependency again, so only the path has the triple.
        let mut target_dir = location.build_dir();
        if builds.contains(&Build::OtherTargetDir) {
            target_dir.push(self.cargo.triple()?);
        }
        let head =
            if builds.contains(&Build::NoRepository) { None } else { git::head(&workspace.root) };
        // The others are built only to find a cause, so their disk space is better saved.
        let is_packagers = |other: &Vec<Build>| other.contains(&Build::PackageCopy);
        let is_in_release = |other: &Vec<Build>| {
            other
                .iter()
                .filter(|one| !matches!(one, Build::Release | Build::RealRelease))
                .eq(builds)
        };
        let is_debug_twin =
            self.variants.iter().any(|(other, variant)| variant.is_kept && is_in_release(other));
        let is_kept = !builds.contains(&Build::PackageCopy)
            || is_debug_twin
            || builds.contains(&Build::RealRelease)
            || builds.contains(&Build::OtherTargetDir) && !self.variants.keys().any(is_packagers);
        // A member alone may need other features of its dependencies, which an earlier copy has built.
        let mut profiles = self.profiles.clone();
        for earlier in self.variants.values().filter(|earlier| earlier.is_kept) {
            let moved = |own: &Profile| Profile { base: earlier.target_dir.clone(), ..own.clone() };
            profiles.extend(self.profiles.iter().map(moved));
        }
        Variant::create(
            location,
            layout,
            target_dir,
            is_kept,
            (stamp, head),
            (workspace, &profiles),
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

    /// Has Cargo build the `wanted` tests in `variant`, and keeps how it would start them.
    fn build_tests(
        &self,
        variant: &mut Variant,
        builds: &[Build],
        wanted: &Wanted,
    ) -> Result<Ended> {
        let recipe = Recipe {
            project: self.project,
            cargo: self.cargo,
            variant,
            builds,
            wanted,
            package: self.package.as_deref(),
            binaries: self.binaries.iter().map(String::as_str).collect(),
            profile: self.profiles[0].name(),
        };
        let (location, env, settings) = (recipe.location(), recipe.env(), recipe.settings());
        write_settings(&location, settings.as_deref())?;
        log::debug!("building {wanted:?} in the copy for {builds:?} in {:?}", location.dir);
        let (args, variables) = (recipe.args()?, recipe.variables());
        let mut ended = self.run_cargo(variant, &args, true, |args, config| {
            // Our runners start no test, but nextest would still run its set-up scripts.
            let args = if self.cargo.nextest.is_some() { &args.for_build_only() } else { args };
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
        if builds.contains(&Build::Release) {
            build_dir::link_release_to_debug(&variant.target_dir);
        }
        if self.traces_all && !builds.contains(&Build::OtherTargetDir) {
            build_dir::link_earlier_programs(&self.cargo.workspace, &variant.target_dir);
        }
        let (failure, missing) = (errors(&ended), missing(&ended));
        let built = Built { location, failure, missing, args, env, variables, settings, launches };
        variant.built.insert(wanted.clone(), built.into());
        variant.note_build()?;
        Ok(ended)
    }

    /// Runs the Cargo that `command` makes for `args` in `variant`, confined as any experiment is.
    /// If it `watches_lookups`, the trace has the paths that were missing, and Cargo is slower.
    ///
    /// It tries offline first, since the checkout's build has fetched all that most copies need.
    fn run_cargo(
        &self,
        variant: &Variant,
        args: &Args,
        watches_lookups: bool,
        command: impl Fn(&Args, &mut RunConfig) -> Result<Command>,
    ) -> Result<Ended> {
        let run = |args: &Args| {
            let confinement = Confinement {
                is_build: true,
                copy: Some((&variant.location.dir).into()),
                writable: vec![(&variant.location.dir).into()],
                outputs: self.cargo.outputs().iter().map(Into::into).collect(),
                watches_lookups,
                ..Confinement::default()
            };
            let setup = Setup::new(confinement, self.is_traced, LONGEST_BUILD);
            process::run(self.project, setup, |config| command(args, config))
        };
        let ended = run(args)?;
        let may_fetch = !self.cargo.args.has("--offline") && !self.cargo.args.has("--frozen");
        if may_fetch && errors(&ended).is_some_and(|errors| cargo::errors::lacks_download(&errors))
        {
            return run(&args.online());
        }
        Ok(ended)
    }
}

/// Gives a copy the configuration of the build that is to be used next. Its units share one file.
fn write_settings(location: &Location, settings: Option<&str>) -> Result<()> {
    if let Some(settings) = settings {
        let file = location.settings_file();
        fs_err::create_dir_all(file.with_file_name(""))?;
        fs_err::write(file, settings)?;
    }
    Ok(())
}

/// Why a build failed, if it did: a write that was refused, and Cargo's errors.
fn errors(ended: &Ended) -> Option<String> {
    if ended.status.passed() {
        return None;
    }
    let first = ended.stderr.lines().position(|line| line.starts_with("error")).unwrap_or(0);
    let mut lines: Vec<_> = ended.stderr.lines().skip(first).map(str::to_owned).collect();
    if let Some(path) = ended.trace.refused.keys().next() {
        lines.insert(
            lines.len().min(1),
            format!("note: the build of a copy may not change {}", path.display()),
        );
    }
    Some(lines.join("\n"))
}

/// The paths that a failed build looked for in vain.
fn missing(ended: &Ended) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (path, history) in &ended.trace.paths {
        let mut calls = history.touches.iter().map(|touch| (touch.action, touch.effect));
        if !ended.status.passed() && calls.any(|call| call == (Action::LookUp, Effect::Missing)) {
            paths.push(path.into());
        }
    }
    paths
}

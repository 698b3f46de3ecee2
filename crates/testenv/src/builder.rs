use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use testmain::{Env, Status, Suite};

use crate::defaults::MARKER;
use crate::error::Error;
use crate::origin::Origin;
use crate::rules::{Resolver, Rules, matches};
use crate::sandbox::{self, Fixtures, Sandbox};
use crate::{credentials, relaunch};

/// Runs `suite` in a new home with the [default settings](Builder), and removes the home after.
///
/// Inside [`testmain::main!`], the layers further in have that home too, and so has whatever they start.
pub fn isolate(suite: impl Suite) -> impl Suite {
    Builder::new().isolate(suite)
}

/// The settings of a test home.
///
/// | by default | variables or programs |
/// | --- | --- |
/// | pointed inside the home | `HOME`, `USERPROFILE`, `APPDATA`, `LOCALAPPDATA`, `XDG_CONFIG_HOME`, `XDG_CACHE_HOME`, `XDG_DATA_HOME`, `XDG_STATE_HOME`, `XDG_BIN_HOME`, `XDG_RUNTIME_DIR`, `XDG_CONFIG_DIRS`, `TMUX_TMPDIR`, `SCREENDIR`, `ZELLIJ_SOCKET_DIR` |
/// | kept at their real places | `CARGO_HOME`, `RUSTUP_HOME` |
/// | cleared, for coding agents | `CLAUDE_CONFIG_DIR`, `CLAUDE_CODE_*`, `CODEX_HOME`, `CODEX_SQLITE_HOME`, `COPILOT_HOME`, `GEMINI_CLI_HOME`, `CURSOR_CONFIG_DIR`, `CURSOR_DATA_DIR`, `CLINE_*`, `OPENCODE_*`, `QWEN_HOME`, `GROK_HOME` |
/// | cleared, for git | `GIT_CONFIG_GLOBAL`, and `GIT_DIR` with the rest of `git rev-parse --local-env-vars` |
/// | cleared, for terminal multiplexers | `TMUX`, `TMUX_PANE`, `STY`, `ZELLIJ`, `ZELLIJ_*` |
/// | cleared, for other tools | `SSH_AUTH_SOCK`, `GNUPGHOME`, `DBUS_SESSION_BUS_ADDRESS`, `KUBECONFIG`, `DOCKER_CONFIG`, `GH_CONFIG_DIR`, `AWS_CONFIG_FILE`, `AWS_SHARED_CREDENTIALS_FILE`, `CLOUDSDK_CONFIG`, `HOMEDRIVE`, `HOMEPATH` |
/// | blocked by a stub | `security`, `secret-tool`, `claude`, `codex`, `gemini`, `cursor-agent`, `copilot`, `opencode` |
///
/// Credentials are cleared too. A variable is one if the first word of its name is a service, and a later
/// word is a secret. Words end at `_`, and case does not matter. So `AWS_SECRET_ACCESS_KEY` is cleared, and
/// `AWS_REGION` and `POSTGRES_PASSWORD` are not. [`keep`](Self::keep) brings one back. After a failed run,
/// a note names the ones that were set. A variable that one of your layers sets is never cleared.
/// One from Cargo's `[env]` is, unless it is kept. Under `cargo tidytest` the command clears first, so
/// name the variable in its `keep-env` too.
///
/// The `INPUT_` that GitHub puts before an action's inputs is not counted as a word. GitLab's
/// `CI_REPOSITORY_URL` is a credential too, since it holds the job's token.
///
/// | words | |
/// | --- | --- |
/// | forges | `ACTIONS`, `BITBUCKET`, `BUILDKITE`, `CI`, `CIRCLE`, `CODEBERG`, `CODECOV`, `COVERALLS`, `FORGEJO`, `GH`, `GITEA`, `GITHUB`, `GITLAB`, `GL`, `GLAB`, `SYSTEM` |
/// | clouds | `ALIBABA`, `ARM`, `AWS`, `AZURE`, `CF`, `CLOUDFLARE`, `CLOUDSDK`, `DIGITALOCEAN`, `FLY`, `GCLOUD`, `GCP`, `GOOGLE`, `HCLOUD`, `HEROKU`, `LINODE`, `NETLIFY`, `PULUMI`, `TF`, `VAULT`, `VERCEL` |
/// | registries | `CARGO`, `CRATES`, `DOCKER`, `DOCKERHUB`, `GEM`, `GHCR`, `HF`, `HOMEBREW`, `HUGGING`, `HUGGINGFACE`, `MATURIN`, `NODE`, `NPM`, `NUGET`, `POETRY`, `PYPI`, `QUAY`, `RUBYGEMS`, `TWINE`, `UV`, `YARN` |
/// | paid models | `ANTHROPIC`, `GEMINI`, `OPENAI` |
/// | secrets | `ACCESSTOKEN`, `APIKEY`, `AUTH`, `AUTHTOKEN`, `CONNECTION`, `CREDENTIALS`, `JWT`, `KEY`, `OAUTH`, `PASS`, `PASSWORD`, `PAT`, `SECRET`, `TOKEN` |
///
/// The home starts with a `.gitconfig` that gives git an identity and your `safe.directory` list.
/// Before any test runs, each directory and each stub must resolve inside the home, or the run
/// stops with status 2. So does a process of the binary whose `std::env::home_dir` is the real one.
#[derive(Default)]
#[must_use = "a builder does nothing until `isolate` or `build`"]
pub struct Builder<'f> {
    rules: Rules,
    fixtures: Vec<Fixtures<'f>>,
}

impl<'f> Builder<'f> {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Points `variable` at `dir`, which is relative to the home and is created.
    pub fn point(mut self, variable: &str, dir: impl Into<PathBuf>) -> Self {
        self.rules.dirs.retain(|(known, _)| !matches(variable, known.as_ref()));
        self.rules.dirs.push((variable.to_owned(), dir.into()));
        self
    }

    /// Also unsets `variable`. A trailing `*` matches any ending.
    pub fn clear(mut self, variable: &str) -> Self {
        self.rules.cleared.push(variable.to_owned());
        self
    }

    /// Leaves `variable` as it is, unless it is the home itself. A trailing `*` matches any ending.
    pub fn keep(mut self, variable: &str) -> Self {
        self.rules
            .dirs
            .retain(|(known, dir)| dir == Path::new("") || !matches(variable, known.as_ref()));
        self.rules.kept.push(variable.to_owned());
        self
    }

    /// Also puts a failing stub for `program` first on `PATH`.
    pub fn block(self, program: &str) -> Self {
        let mut builder = self.unblock(program);
        builder.rules.stubs.push(program.to_owned());
        builder
    }

    /// Lets the tests run the real `program`.
    pub fn unblock(mut self, program: &str) -> Self {
        self.rules.stubs.retain(|known| known != program);
        self
    }

    /// Calls `fill` with the new home, before the tests.
    pub fn fixtures(mut self, fill: impl FnOnce(&Path) -> io::Result<()> + 'f) -> Self {
        self.fixtures.push(Box::new(fill));
        self
    }

    /// Adds to the safety check: the path that `resolve` finds must lie inside the home.
    ///
    /// Give it your application's own logic for finding its files. It must read variables from the
    /// [`Env`], since it may run outside the sandbox. `name` is for the error message.
    pub fn resolver(
        mut self,
        name: &str,
        resolve: impl Fn(&Env) -> PathBuf + Send + Sync + 'static,
    ) -> Self {
        self.rules.resolvers.push(Resolver { name: name.to_owned(), resolve: Box::new(resolve) });
        self
    }

    /// Makes a home for use with no suite.
    pub fn build(self) -> Result<Sandbox, Error> {
        Sandbox::create(&self.rules, self.fixtures, Env::new())
    }

    /// Changes `env` to lead into the `home` of a [`Sandbox`] that another process holds.
    ///
    /// That one must have been built with the same directories and stubs. No fixture runs.
    pub fn enter(&self, home: &Path, env: Env) -> Result<Env, Error> {
        sandbox::enter(&self.rules, home, env)
    }

    /// Runs `suite` in a new home, and removes the home after.
    pub fn isolate(self, suite: impl Suite) -> impl Suite {
        let Self { rules, fixtures } = self;
        move |env: Env| {
            // A layer further out has put its own marker in this process, and that is no relaunch.
            static IS_INSIDE: AtomicBool = AtomicBool::new(false);
            let outer = env.clone();
            if env.is_whole_binary()
                && !IS_INSIDE.swap(true, Ordering::Relaxed)
                && let Some(origin) = Origin::of_this_binary(&env)
            {
                return relaunch::resume(&origin, env, &rules)
                    .map_or_else(Status::not_run, |env| run_inside(suite, &outer, env));
            }
            let sandbox = match Sandbox::create(&rules, fixtures, env) {
                Ok(sandbox) => sandbox,
                Err(error) => return Status::not_run(error),
            };
            let (home, checked) = (sandbox.home().to_owned(), sandbox.env().clone());
            // A layer further in may undo the isolation.
            let env = checked.clone().before_spawn(move |env| {
                let is_superseded = env.get(MARKER).is_some_and(|inner| inner != home);
                if is_superseded || rules.agree(&checked, env) {
                    return Ok(());
                }
                rules.check(env, &home).map_err(io::Error::other)
            });
            if env.outlives_run() {
                return run_inside(
                    suite,
                    &outer,
                    credentials::defer_note(env, sandbox.cleared_credentials()),
                );
            }
            let status = run_inside(suite, &outer, env);
            if !status.passed() {
                let _ = io::stderr()
                    .write_all(credentials::note(sandbox.cleared_credentials()).as_bytes());
            }
            status
        }
    }
}

/// Runs `suite` with `env`. A supervisor has the changes since `outer` itself meanwhile, so that a
/// layer's own code and its plain `Command`s stay in the home. A test must not do that to its neighbours.
fn run_inside(suite: impl Suite, outer: &Env, env: Env) -> Status {
    if !env.is_whole_binary() {
        return suite.run(env);
    }
    let own = env.changes().filter(|(name, value)| outer.get(name).as_deref() != *value);
    let own = own.fold(Env::new(), |own, (name, value)| own.change(name, value));
    match own.enter() {
        Ok(_entered) => suite.run(env),
        Err(error) => Status::not_run(error),
    }
}

impl fmt::Debug for Builder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rules { dirs, cleared, kept, stubs, .. } = &self.rules;
        let mut builder = f.debug_struct("Builder");
        builder.field("dirs", dirs).field("cleared", cleared).field("kept", kept);
        builder.field("stubs", stubs).finish_non_exhaustive()
    }
}

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use testmain::internal::{Condition, not_run, supervision};
use testmain::{Env, Suite};

use crate::safety::{Resolver, Rules};
use crate::{Error, Sandbox, defaults, relaunch};

/// Runs `suite` in a new home with the [default settings](Builder), and removes the home after.
pub fn isolate(suite: impl Suite) -> impl Suite {
    Builder::new().isolate(suite)
}

type Fixtures<'f> = Box<dyn FnOnce(&Path) -> io::Result<()> + 'f>;

/// The settings of a test home.
///
/// | by default | variables or programs |
/// | --- | --- |
/// | pointed inside the home | `HOME`, `USERPROFILE`, `APPDATA`, `LOCALAPPDATA`, `XDG_CONFIG_HOME`, `XDG_CACHE_HOME`, `XDG_DATA_HOME`, `XDG_STATE_HOME`, `XDG_RUNTIME_DIR`, `XDG_CONFIG_DIRS` |
/// | kept at their real places | `CARGO_HOME`, `RUSTUP_HOME` |
/// | cleared, for coding agents | `CLAUDE_CONFIG_DIR`, `CLAUDE_CODE_*`, `CODEX_HOME`, `CODEX_SQLITE_HOME`, `COPILOT_HOME`, `GEMINI_CLI_HOME`, `CURSOR_CONFIG_DIR`, `CURSOR_DATA_DIR`, `CLINE_*`, `OPENCODE_*`, `QWEN_HOME`, `GROK_HOME`, `ANTHROPIC_API_KEY`, `OPENAI_API_KEY`, `GEMINI_API_KEY` |
/// | cleared, for git | `GIT_CONFIG_GLOBAL`, and `GIT_DIR` with the rest of `git rev-parse --local-env-vars` |
/// | cleared, for other tools | `SSH_AUTH_SOCK`, `GNUPGHOME`, `DBUS_SESSION_BUS_ADDRESS`, `KUBECONFIG`, `DOCKER_CONFIG`, `GH_CONFIG_DIR`, `AWS_CONFIG_FILE`, `AWS_SHARED_CREDENTIALS_FILE`, `GOOGLE_APPLICATION_CREDENTIALS`, `CLOUDSDK_CONFIG`, `HOMEDRIVE`, `HOMEPATH` |
/// | blocked by a stand-in | `security`, `secret-tool`, `claude`, `codex`, `gemini`, `cursor-agent`, `copilot`, `opencode` |
///
/// The home starts with a `.gitconfig` that gives git an identity. Before any test runs, each
/// folder and each stand-in must resolve inside the home, or the run stops with status 2.
#[must_use = "a builder does nothing until `isolate` or `build`"]
pub struct Builder<'f> {
    pub(crate) rules: Rules,
    pub(crate) fixtures: Vec<Fixtures<'f>>,
    cleared: Vec<String>,
    kept: Vec<String>,
}

impl<'f> Builder<'f> {
    /// The default settings.
    pub fn new() -> Self {
        let rules = Rules {
            folders: defaults::FOLDERS.map(|(name, folder)| (name.into(), folder.into())).into(),
            stand_ins: defaults::STAND_INS.map(String::from).into(),
            resolvers: Vec::new(),
        };
        Self { rules, fixtures: Vec::new(), cleared: Vec::new(), kept: Vec::new() }
    }

    /// Points `variable` at `folder`, which is relative to the home and is created.
    pub fn point(mut self, variable: &str, folder: impl Into<PathBuf>) -> Self {
        self.rules.folders.retain(|(known, _)| !matches(variable, known.as_ref()));
        self.rules.folders.push((variable.to_owned(), folder.into()));
        self
    }

    /// Also unsets `variable`. A trailing `*` matches any ending.
    pub fn clear(mut self, variable: &str) -> Self {
        self.cleared.push(variable.to_owned());
        self
    }

    /// Leaves `variable` as it is, unless it is the home itself. A trailing `*` matches any ending.
    pub fn keep(mut self, variable: &str) -> Self {
        self.rules.folders.retain(|(known, folder)| {
            folder == Path::new("") || !matches(variable, known.as_ref())
        });
        self.kept.push(variable.to_owned());
        self
    }

    /// Also puts a failing stand-in for `program` first on `PATH`.
    pub fn block(self, program: &str) -> Self {
        let mut builder = self.unblock(program);
        builder.rules.stand_ins.push(program.to_owned());
        builder
    }

    /// Lets the tests run the real `program`.
    pub fn unblock(mut self, program: &str) -> Self {
        self.rules.stand_ins.retain(|known| known != program);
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
    /// [`Env`], since it runs outside the sandbox. `name` is for the error message.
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
        Sandbox::create(self, Env::new()).map(|(sandbox, _)| sandbox)
    }

    /// Runs `suite` in a new home, and removes the home after.
    pub fn isolate(self, suite: impl Suite) -> impl Suite {
        move |mut env: Env| {
            if supervision(&mut env).whole_binary
                && let Some(sandbox) = relaunch::Origin::of_this_binary(&env)
            {
                return sandbox.resume(env, &self.rules).map_or_else(not_run, |env| suite.run(env));
            }
            let (sandbox, rules) = match Sandbox::create(self, env) {
                Ok(created) => created,
                Err(error) => return not_run(error),
            };
            let mut env = sandbox.env().clone();
            let (home, checked) = (sandbox.home().to_owned(), env.clone());
            // A layer further in may undo the isolation.
            supervision(&mut env).conditions.push(Condition::new(move |env| {
                let is_superseded = env.get(crate::MARKER).is_some_and(|inner| inner != home);
                if is_superseded || rules.agree(&checked, env) {
                    return Ok(());
                }
                rules.check(env, &home).map_err(io::Error::other)
            }));
            suite.run(env)
        }
    }

    pub(crate) fn clears(&self, variable: &OsStr) -> bool {
        let mut cleared =
            defaults::CLEARED.iter().copied().chain(self.cleared.iter().map(String::as_str));
        cleared.any(|pattern| matches(pattern, variable))
            && !self.kept.iter().any(|kept| matches(kept, variable))
    }
}

impl Default for Builder<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Builder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Builder")
            .field("folders", &self.rules.folders)
            .field("stand_ins", &self.rules.stand_ins))
        .field("cleared", &self.cleared)
        .field("kept", &self.kept)
        .finish_non_exhaustive()
    }
}

fn matches(pattern: &str, variable: &OsStr) -> bool {
    let (pattern, variable) = match (pattern.as_bytes(), variable.as_encoded_bytes()) {
        ([prefix @ .., b'*'], variable) => {
            (prefix, variable.get(..prefix.len()).unwrap_or(variable))
        }
        exact => exact,
    };
    if cfg!(windows) { pattern.eq_ignore_ascii_case(variable) } else { pattern == variable }
}

//! What a sandbox changes unless told otherwise.

/// The variable that holds the sandbox's home.
///
/// A test that runs its own binary again is not isolated afresh while this is set, so the fixtures
/// and variables that the test prepared survive. It is refused if they point at the real home. A
/// test that clears the environment should pass this on.
pub const MARKER: &str = "TIDYTEST_SANDBOX";

/// The variable that names the ones which point into the home, with `=` between them.
pub(crate) const POINTED: &str = "TIDYTEST_POINTED";
/// The directory for sockets. A real one lies outside the home, so it stays when a test moves its home.
pub(crate) const RUNTIME_DIR: &str = ".local/run";

/// Each variable with its directory inside the home.
pub(crate) const DIRS: [(&str, &str); 14] = [
    ("HOME", ""),
    ("USERPROFILE", ""),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("XDG_BIN_HOME", ".local/bin"),
    ("XDG_RUNTIME_DIR", RUNTIME_DIR),
    ("XDG_CONFIG_DIRS", ".local/xdg"),
    ("APPDATA", if cfg!(windows) { "AppData/Roaming" } else { ".config" }),
    ("LOCALAPPDATA", if cfg!(windows) { "AppData/Local" } else { ".local/share" }),
    // Unset, these would lead to the sockets of the user's own sessions.
    ("TMUX_TMPDIR", RUNTIME_DIR),
    ("SCREENDIR", RUNTIME_DIR),
    ("ZELLIJ_SOCKET_DIR", RUNTIME_DIR),
];

/// The variables that keep their real values. They default to directories in the home, and `cargo`
/// breaks in an empty home.
pub(crate) const PINNED: [(&str, &str); 2] = [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")];

/// A trailing `*` matches any ending.
pub(crate) const CLEARED: &[&str] = &[
    // Coding agents: their settings and sessions.
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_*",
    "CODEX_HOME",
    "CODEX_SQLITE_HOME",
    "COPILOT_HOME",
    "GEMINI_CLI_HOME",
    "CURSOR_CONFIG_DIR",
    "CURSOR_DATA_DIR",
    "CLINE_*",
    "OPENCODE_*",
    "QWEN_HOME",
    "GROK_HOME",
    // A git hook exports these, and they outrank the current directory: `git rev-parse --local-env-vars`.
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
    // The terminal multiplexer that the user runs the tests in.
    "TMUX",
    "TMUX_PANE",
    "STY",
    "ZELLIJ",
    "ZELLIJ_*",
    // Other ways to the user's files, keys and session.
    "GIT_CONFIG_GLOBAL",
    "SSH_AUTH_SOCK",
    "GNUPGHOME",
    "DBUS_SESSION_BUS_ADDRESS",
    "KUBECONFIG",
    "DOCKER_CONFIG",
    "GH_CONFIG_DIR",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "CLOUDSDK_CONFIG",
    // On Windows these two make a home together, which git and Python fall back to.
    "HOMEDRIVE",
    "HOMEPATH",
];

/// Keychains and coding agents reach the user's account whatever HOME says.
pub(crate) const STUBS: [&str; 8] =
    ["security", "secret-tool", "claude", "codex", "gemini", "cursor-agent", "copilot", "opencode"];

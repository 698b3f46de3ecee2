use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tidytest_tests::{Run, contents, names, twin, write};

fn var(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("{name} is unset")).into()
}

#[test]
fn every_directory_is_in_a_new_home_that_goes_away() {
    let Some(twin) = twin(|| {
        let directories = "HOME USERPROFILE APPDATA LOCALAPPDATA XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME \
                       XDG_STATE_HOME XDG_RUNTIME_DIR XDG_CONFIG_DIRS APP_DATA XDG_BIN_HOME TMUX_TMPDIR SCREENDIR ZELLIJ_SOCKET_DIR";
        for name in directories.split(' ') {
            assert!(var(name).starts_with(var(testenv::MARKER)), "{name}");
            fs::write(var(name).join("written"), "").unwrap();
        }
        assert_eq!(env::home_dir().unwrap(), var(testenv::MARKER));
        assert_eq!(fs::read_to_string(var("APP_DATA").join("seed")).unwrap(), "fixture");
    }) else {
        return;
    };
    twin.run().exits(0);
    assert_eq!([names(twin.home()), names(twin.temp())].concat(), [""; 0]);
}

#[test]
fn credentials_are_cleared_and_the_rest_is_kept() {
    const CLEARED: [&str; 8] = [
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_X",
        "SSH_AUTH_SOCK",
        "GIT_INDEX_FILE",
        "APP_TOKEN_1",
        "TMUX",
        "STY",
        "ZELLIJ_SESSION_NAME",
    ];
    const KEPT: [&str; 2] = ["KUBECONFIG", "UNRELATED"];
    let Some(twin) = twin(|| {
        assert_eq!(CLEARED.map(env::var_os), [const { None }; 8]);
        assert_eq!(KEPT.map(|name| env::var(name).unwrap()), ["set"; 2]);
    }) else {
        return;
    };
    twin.command()
        .envs(CLEARED.iter().chain(&KEPT).map(|name| (name, "set")))
        .run_to_end()
        .exits(0);
}

#[test]
#[cfg(windows)]
fn a_variable_is_cleared_in_any_case() {
    let Some(twin) = twin(|| assert_eq!(env::var_os("OPENAI_API_KEY"), None)) else { return };
    twin.command().env("OpenAI_Api_Key", "set").run_to_end().exits(0);
}

#[test]
fn a_stub_fails_and_says_how_to_allow_it() {
    for program in ["security", "claude", "deploy"] {
        Command::new(program)
            .run_to_end()
            .exits(1)
            .says(&format!("testenv blocked '{program}'"))
            .says("unblock(");
    }
    let stubs = names(env::split_paths(&var("PATH")).next().unwrap());
    assert!(!stubs.iter().any(|name| name.starts_with("codex")), "{stubs:?}");
}

#[test]
#[cfg_attr(windows, ignore = "Wine has no git")]
fn git_commits_inside_and_leaves_the_decoys_byte_identical() {
    let git = |args: &str| Command::new("git").args(args.split(' ')).run_to_end().exits(0);
    let Some(twin) = twin(|| {
        git("init --quiet");
        fs::write("file", "").unwrap();
        git("add file");
        git("commit --quiet --message first");
        git("config --global alias.st status");
        write(var("XDG_CONFIG_HOME").join("app/settings"), "changed");
        git("log --format=%s").prints("first");
    }) else {
        return;
    };
    let decoys = twin.outside("decoys");
    write(decoys.join("gitconfig"), "[user]\n\tname = Decoy\n");
    write(decoys.join("xdg/app/settings"), "decoy");
    Command::new("git")
        .args(["init", "--quiet", "repo"])
        .current_dir(&decoys)
        .run_to_end()
        .exits(0);
    let before = contents(&decoys);
    let vars =
        [("GIT_DIR", "repo/.git"), ("GIT_CONFIG_GLOBAL", "gitconfig"), ("XDG_CONFIG_HOME", "xdg")];
    twin.command().envs(vars.map(|(name, path)| (name, decoys.join(path)))).run_to_end().exits(0);
    assert!(contents(&decoys) == before);
    assert_eq!(names(twin.home()), [""; 0]);
}

#[test]
#[cfg_attr(windows, ignore = "Wine has no git")]
fn every_variable_that_git_calls_local_is_cleared() {
    let local =
        || Command::new("git").args(["rev-parse", "--local-env-vars"]).run_to_end().exits(0).stdout;
    let Some(twin) =
        twin(|| local().lines().for_each(|name| assert_eq!(env::var_os(name), None, "{name}")))
    else {
        return;
    };
    twin.command().envs(local().lines().map(|name| (name, "1"))).run_to_end().exits(0);
}

#[test]
#[cfg_attr(windows, ignore = "Wine has no cargo")]
fn cargo_works_inside() {
    Command::new("cargo").arg("--version").run_to_end().exits(0).prints("cargo 1.");
}

#[test]
fn the_toolchain_stays_in_the_real_home() {
    let Some(twin) = twin(|| {
        assert_eq!(var("CARGO_HOME"), var("REAL").join(".cargo"));
        assert_eq!(var("RUSTUP_HOME"), var("REAL").join(".rustup"));
    }) else {
        return;
    };
    twin.command()
        .env_remove("CARGO_HOME")
        .env_remove("RUSTUP_HOME")
        .env("REAL", twin.home())
        .run_to_end()
        .exits(0);
}

#[test]
fn a_lone_sandbox_isolates_one_command() {
    let Some(twin) = twin(|| {
        // The twin has a sandbox of its own, so the lone one shows as its real home.
        assert_eq!(var("CARGO_HOME"), var("EXPECTED"));
    }) else {
        return;
    };
    let sandbox = testenv::Sandbox::new().unwrap();
    let home = sandbox.home().to_owned();
    assert_ne!(home, env::home_dir().unwrap());
    let mut command = twin.command();
    sandbox.apply(&mut command).env_remove("CARGO_HOME").env_remove(testenv::MARKER);
    command.env("EXPECTED", home.join(".cargo")).run_to_end().exits(0);
    sandbox.close().unwrap();
    assert!(!home.exists());
}

#[test]
#[cfg_attr(windows, ignore = "Wine has no git")]
fn the_users_safe_directories_are_carried_over_and_nothing_else() {
    let Some(twin) = twin(|| {
        let listed =
            Command::new("git").args(["config", "--global", "--list"]).run_to_end().exits(0);
        listed.prints("safe.directory=/srv/a \"b\"\nsafe.directory=*\n").omits("secret");
    }) else {
        return;
    };
    write(
        twin.home().join(".gitconfig"),
        "[safe]\ndirectory = /srv/a \\\"b\\\"\ndirectory = *\n[alias]\nx = secret\n",
    );
    twin.run().exits(0);
}

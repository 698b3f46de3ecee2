use tidytest_tests::{Project, Run};

use crate::PRELUDE;

const LEAKS: &str = r#"
    #[test] fn leaks() {
        for file in ["a.log".into(), env::temp_dir().join("a.log"), env::home_dir().unwrap().join("a.log")] {
            fs::write::<PathBuf, _>(file, "").unwrap();
        }
    }"#;

#[test]
fn allow_covers_every_place_or_just_one() {
    let project = Project::new(&format!("{PRELUDE}{LEAKS}"));
    project.tidytest("--lib --allow *.log").run_to_end().exits(0);
    let ran = project.tidytest("--lib --allow tree:*.log --allow=home:a.log").run_to_end().exits(1);
    ran.says("cargo tidytest '--allow=tree:*.log' --allow=home:a.log --lib");
    assert_eq!(project.findings(), ["temp added a.log by leaks"]);
}

#[test]
fn a_members_glob_is_relative_to_it_and_the_workspaces_to_the_root() {
    let allow = |table, glob| {
        format!(
            "[{table}.metadata.tidytest]\nallow = [{{ glob = {glob:?}, reason = \"wanted\" }}]\n"
        )
    };
    let source = format!(
        r#"{PRELUDE}#[test] fn t() {{ for f in ["own", "shared"] {{ fs::write(f, "").unwrap() }} }}"#
    );
    let root = format!(
        "\u{feff}[workspace]\nresolver = \"3\"\nmembers = [\"a\", \"b\"]\n{}",
        allow("workspace", "*/shared")
    );
    let project = Project::empty()
        .file("Cargo.toml", &root.replace('\n', "\r\n"))
        .file("a/Cargo.toml", &(Project::manifest("a") + &allow("package", "own")))
        .file("a/src/lib.rs", &source)
        .file("b/Cargo.toml", &Project::manifest("b"))
        .file("b/src/lib.rs", &source);
    project.tidytest("--lib --no-blame").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added b/own"]);
    project
        .tidytest("exec -- touch own shared")
        .current_dir(project.dir().join("a"))
        .run_to_end()
        .exits(0);
}

#[test]
fn variables_and_programs_can_be_let_through() {
    let script = "test \"$SSH_AUTH_SOCK\" = agent && ! command -v security | grep -q stubs";
    let project = Project::new("");
    let run = |project: &Project| {
        project.tidytest("exec -- sh -c").arg(script).env("SSH_AUTH_SOCK", "agent").run_to_end()
    };
    run(&project).exits(1);
    run(&project.with_toml(
        "[package.metadata.tidytest]\nkeep-env = ['SSH_AUTH_SOCK']\nunblock = ['security']",
    ))
    .exits(0);
}

#[test]
fn a_bad_setting_is_named_and_no_test_runs() {
    for (setting, cause) in [
        ("alow = []", "unknown field `alow`"),
        ("allow = ['*.log']", r#"{ glob = "logs/", reason = "why" }"#),
        ("allow = [{ glob = '*.log' }]", "missing field `reason`"),
        ("allow = [{ glob = '*.log', reason = ' ' }]", "empty reason"),
        ("allow = [{ glob = 'a[', reason = 'r' }]", r#"bad allow glob "a[""#),
        ("lints = { flaky = 'deny' }", "unknown lint `flaky`"),
        ("lints = { network = 'never' }", "\"allow\", \"warn\""),
        ("home-env = 1", "MYAPP_HOME"),
    ] {
        let project =
            Project::new("").with_toml(&format!("[package.metadata.tidytest]\n{setting}"));
        project
            .tidytest("")
            .run_to_end()
            .exits(2)
            .says("bad setting in")
            .says(cause)
            .omits("Compiling");
    }
}

#[test]
fn an_applications_variables_are_cleared_or_pointed_into_the_home() {
    let project = Project::new("").with_toml(
        "[package.metadata.tidytest]\nclear-env = ['APP_T*']\nhome-env = { APP_HOME = '.app' }",
    );
    let mut command = project
        .exec("", r#"test -z "$APP_TOKEN$TMUX" && touch "$APP_HOME/profile" "$XDG_BIN_HOME/tool""#);
    command
        .envs([("APP_TOKEN", "secret"), ("TMUX", "socket")])
        .envs(["APP_HOME", "XDG_BIN_HOME"].map(|name| (name, project.home())));
    command.run_to_end().exits(1);
    assert_eq!(project.findings(), ["home added .app/profile", "home added .local/bin/tool"]);
}

#[test]
fn a_glob_that_matches_nothing_is_stale_only_after_a_whole_run() {
    let allow =
        "allow = [{ glob = '*.log', reason = 'wanted' }, { glob = 'old/', reason = 'gone' }]";
    let project = Project::new(&format!("{PRELUDE}{LEAKS}"))
        .with_toml(&format!("[package.metadata.tidytest]\n{allow}"));
    project
        .tidytest("")
        .run_to_end()
        .exits(0)
        .says("stale `allow`, which matched nothing in this whole run: `old/`\n");
    for partial in ["--lib", "leaks", "-- --skip x"] {
        project.tidytest(partial).run_to_end().exits(0).omits("stale");
    }
}

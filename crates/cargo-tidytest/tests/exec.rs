//! `cargo tidytest exec`, which needs no cargo, so these tests run on every platform.

use std::process::Command;
use std::{env, fs};

use tidytest_tests::{Run, Twin, contents, names, twin, write};

const TOOL: &str = env!("CARGO_BIN_EXE_cargo-tidytest");

fn exec(twin: &Twin, options: &[&str]) -> Command {
    let own = env::current_exe().unwrap();
    twin.command_for(TOOL.as_ref(), &[options, &["exec", "--", own.to_str().unwrap()]].concat())
}

#[test]
fn a_clean_command_is_silent() {
    let Some(twin) = twin(|| drop(tempfile::tempdir().unwrap())) else { return };
    assert_eq!(exec(&twin, &[]).run_to_end().exits(0).stderr, "");
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
fn a_passing_run_makes_no_target_directory() {
    let Some(twin) = twin(|| {
        fs::rename("kept", "moved").and_then(|()| fs::rename("moved", "kept")).unwrap();
    }) else {
        return;
    };
    write(twin.dir().join("kept"), "");
    exec(&twin, &[]).run_to_end().exits(0);
    assert_eq!(names(twin.dir()), ["kept"]);
}

#[test]
#[expect(clippy::zombie_processes, reason = "leaving a process is the point")]
fn each_place_is_guarded_and_the_test_is_named() {
    let Some(twin) = twin(|| {
        if env::var_os("LINGER").is_some() {
            return std::thread::sleep(std::time::Duration::from_secs(3600));
        }
        write("out/in-tree", "");
        write(env::temp_dir().join("in-temp"), "");
        write(env::home_dir().unwrap().join(".app/in-home"), "");
        Command::new(env::current_exe().unwrap())
            .args(["--exact", "each_place_is_guarded_and_the_test_is_named"])
            .env("LINGER", "1")
            .spawn()
            .unwrap();
    }) else {
        return;
    };
    let ran = exec(&twin, &[]).run_to_end().exits(1);
    let ran = ran
        .says("added  out/in-tree")
        .says("added  in-temp")
        .says("added  .app/in-home")
        .says("left 1 process running");
    let named = ran.stderr.matches("by each_place_is_guarded_and_the_test_is_named").count();
    assert_eq!(named, if cfg!(target_os = "linux") { 4 } else { 0 }, "{ran}");
    // With no git, the undo store is in the home.
    let mut left = [names(twin.temp()), names(twin.home())].concat();
    left.retain(|name| name != ".local");
    assert_eq!(left, [""; 0]);
}

#[test]
fn the_json_report_has_every_finding_of_a_flood() {
    let Some(twin) = twin(|| (0..200).for_each(|n| write(format!("out/{}/{n}", n % 20), "")))
    else {
        return;
    };
    let ran =
        exec(&twin, &["--no-blame", "--report-json", "../new/report.json"]).run_to_end().exits(1);
    assert_eq!(ran.says("added  out/ (200 files)").stderr.lines().count(), 5);
    let report: serde_json::Value =
        serde_json::from_slice(&fs::read(twin.outside("new/report.json")).unwrap()).unwrap();
    assert_eq!((&report["version"], &report["tests_passed"]), (&1.into(), &true.into()));
    assert_eq!(report["findings"].as_array().unwrap().len(), 200);
    let first = serde_json::json!({"place": "tree", "change": "added", "path": "out/0/0", "tests": [], "origins": []});
    assert_eq!(report["findings"][0], first);
}

#[test]
fn the_commands_own_status_outranks_a_finding() {
    let Some(twin) = twin(|| {
        write("stray", "");
        std::process::exit(7);
    }) else {
        return;
    };
    exec(&twin, &["--no-blame"]).run_to_end().exits(7).says("added  stray");
}

#[test]
fn a_blocked_program_fails_inside() {
    let Some(twin) = twin(|| {
        drop(Command::new("claude").run_to_end().exits(1).says("testenv blocked 'claude'"))
    }) else {
        return;
    };
    exec(&twin, &[]).run_to_end().exits(0);
}

#[test]
fn bad_input_is_named_and_nothing_runs() {
    let Some(twin) = twin(|| write("ran", "")) else { return };
    let before = contents(twin.dir());
    let refuses = |command: &mut Command, cause| drop(command.run_to_end().exits(2).says(cause));
    refuses(&mut exec(&twin, &["--allow", "a{"]), r#"bad allow glob "a{""#);
    refuses(&mut exec(&twin, &["--report-json", "."]), "is a directory");
    refuses(&mut exec(&twin, &["--deny", "flaky"]), "unknown lint `flaky`");
    refuses(&mut exec(&twin, &["--dry-run"]), "--undo");
    refuses(
        exec(&twin, &[]).envs(["TMPDIR", "TMP"].map(|name| (name, twin.outside("gone")))),
        "cannot use the temp directory",
    );
    refuses(
        &mut twin.command_for(TOOL.as_ref(), &["exec", "--", "no-such-tool"]),
        r#"cannot run "no-such-tool""#,
    );
    refuses(Command::new(TOOL).arg("exec"), "`exec` needs a command");
    assert!(contents(twin.dir()) == before);
}

#[test]
fn colour_comes_only_when_asked_for() {
    let Some(twin) = twin(|| write("stray", "")) else { return };
    let forced = || {
        let mut command = exec(&twin, &["--no-blame"]);
        command.env("CLICOLOR_FORCE", "1").env("TERM", "xterm").env_remove("NO_COLOR");
        command
    };
    if cfg!(unix) {
        forced().run_to_end().says("\x1b[");
    }
    forced().env("NO_COLOR", "1").run_to_end().says("error: the tests left").omits("\x1b[");
}

#[test]
fn it_describes_itself() {
    let tool = |args: &[&str]| Command::new(TOOL).arg("tidytest").args(args).run_to_end().exits(0);
    tool(&["--help"]).prints("cargo tidytest [OPTIONS] nextest run").prints("Exit status");
    tool(&["--version"]).prints(env!("CARGO_PKG_VERSION"));
    tool(&["--completions", "bash"]).prints("--report-json");
}

#[test]
fn keep_temp_keeps_the_temp_directory_and_the_home_for_good() {
    let Some(twin) = twin(|| {
        write(env::temp_dir().join("a"), "in temp");
        write(env::home_dir().unwrap().join("b"), "in home");
    }) else {
        return;
    };
    exec(&twin, &["--keep-temp"]).run_to_end().exits(1).says("kept the temp directory at");
    exec(&twin, &[]).run_to_end().exits(1);
    let kept: Vec<_> = contents(twin.temp()).into_values().flatten().collect();
    assert!(kept.contains(&b"in temp".to_vec()) && kept.contains(&b"in home".to_vec()));
    assert_eq!(names(twin.temp()).len(), 1);
}

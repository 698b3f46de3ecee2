use tidytest_tests::signals::{Job, SIGKILL, is_running, send};
use tidytest_tests::{Project, Run, names, wait_until};

use crate::{PRELUDE, paste_reruns, suite};

const GUARDS: &str =
    "#[cfg(test)] treeguard::main!(allow = [\"*.log\"]);\n#[cfg(test)] testenv::main!();\n";

/// Forty tests whose files live for different times. Under `LEAK`, one leaves its own.
fn busy_suite() -> String {
    let test = |n| format!("#[test] fn t{n}() {{ work({n}) }}\n");
    let work = r#"fn work(n: u64) {
        let file = format!("file-{n}");
        if n == 17 && env::var_os("LEAK").is_some() {
            return drop(fs::File::create_new(file));
        }
        fs::write(&file, "").unwrap();
        sleep(Duration::from_millis(n * 7 % 23));
        fs::remove_file(file).unwrap();
    }"#;
    format!("{PRELUDE}{GUARDS}{work}\n{}", (0..40).map(test).collect::<String>())
}

/// `NEXTEST_ROUNDS=100` gives the long form.
#[test]
#[ignore = "needs nextest"]
fn parallel_tests_raise_no_false_alarm_and_hide_no_leak() {
    let project = Project::using(&["treeguard", "testenv"], &busy_suite());
    let rounds = std::env::var("NEXTEST_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    for args in ["nextest run -j8", "nextest run -j8 --retries 2"] {
        for _ in 0..rounds {
            project.cargo(args).run_to_end().exits(0).omits("FLAKY").omits("the tests left");
            assert_eq!(names(project.temp()), [""; 0]);
            let ran = project.cargo(args).env("LEAK", "1").run_to_end().exits(100);
            let ran = ran
                .says("added  file-17")
                .says("may not be the one that leaked")
                .says("cargo tidytest");
            let suspects = ran.stderr.lines().find(|line| line.contains("running when")).unwrap();
            assert!(suspects.contains(" t17") || suspects.contains(" more"), "{suspects}");
            assert_eq!(names(project.temp()), [""; 0]);
            std::fs::remove_file(project.dir().join("file-17")).unwrap();
        }
    }
}

#[test]
#[ignore = "needs nextest"]
fn packages_inside_each_other_share_one_check() {
    let inner =
        Project::manifest("nested-inner") + &Project::dev_dependencies(&["treeguard", "testenv"]);
    let project = Project::using(&["treeguard", "testenv"], &busy_suite())
        .with_toml("[workspace]\nmembers = ['inner']")
        .file("inner/Cargo.toml", &inner)
        .file("inner/src/lib.rs", &busy_suite());
    for _ in 0..5 {
        project.cargo("nextest run --workspace -j8").run_to_end().exits(0).says("80 passed");
    }
    let ran =
        project.cargo("nextest run --workspace -j8 --no-fail-fast").env("LEAK", "1").run_to_end();
    ran.exits(100).says("file-17");
}

#[test]
#[ignore = "needs nextest"]
fn a_timeout_is_reported_as_one_and_cleaned_up_after() {
    let source =
        format!("{PRELUDE}{GUARDS}#[test] fn hangs() {{ sleep(Duration::from_secs(600)) }}");
    let project = Project::using(&["treeguard", "testenv"], &source).file(
        ".config/nextest.toml",
        "[profile.default]\nslow-timeout = { period = '1s', terminate-after = 1 }",
    );
    for mut command in [project.cargo("nextest run"), project.tidytest("nextest run")] {
        command.run_to_end().exits(100).says("TIMEOUT");
        assert_eq!(names(project.temp()), [""; 0]);
    }
}

#[test]
#[ignore = "needs nextest"]
fn the_tool_compares_once_and_names_the_tests() {
    let tests = r#"
        #[test] fn leaks() { fs::write("stray", "").unwrap() }
        #[test] fn litters() { fs::write(env::temp_dir().join("litter"), "").unwrap() }"#;
    let project = Project::new(&suite(tests))
        .file("src/main.rs", "fn main() {}\n#[test] fn spawns() { std::process::Command::new(\"sleep\").arg(\"600\").spawn().unwrap(); }")
        .file(".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'");
    project
        .tidytest("nextest run -j8 clean")
        .env("CARGO_TARGET_DIR", project.outside("built"))
        .run_to_end()
        .exits(0);
    let ran = project.tidytest("--verbose nextest run -j8 --retries 1").run_to_end().exits(1);
    let expected = [
        "tree added stray by leaks",
        "temp added litter by litters",
        "process added sleep 600 by spawns",
    ];
    assert_eq!(project.findings(), expected);
    let pasted = paste_reruns(&project, &ran);
    assert!(
        pasted.len() == 3 && pasted.iter().all(|said| said.contains("1 test run")),
        "{pasted:?}"
    );
}

#[test]
#[ignore = "needs nextest"]
fn a_daemon_is_killed_and_an_allowed_process_stays_with_its_children() {
    let tests = r#"
        fn start(script: &str) { Command::new("sh").args(["-c", script]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(); }
        #[test] fn daemon() { start("setsid sleep 601 & echo $! > ../daemon") }
        #[test] fn server() { start("sleep 602 & echo $! > ../child; wait") }
        #[test] fn brief() { start("true") }"#;
    let project = Project::new(&format!("{PRELUDE}{tests}"));
    let mut run = project.tidytest("--allow process:sh nextest run");
    run.run_to_end().exits(1);
    assert_eq!(project.findings(), ["process added sleep 601 by daemon"]);
    let [daemon, child] =
        ["../daemon", "../child"].map(|file| project.read(file).trim().parse().unwrap());
    assert!(!is_running(daemon) && is_running(child));
    send(child as i32, SIGKILL);
}

#[test]
#[ignore = "needs nextest"]
fn the_tool_works_over_binaries_that_use_the_macros() {
    let project = Project::using(&["treeguard", "testenv"], &busy_suite());
    project.tidytest("nextest run -j8").run_to_end().exits(0);
    project.tidytest("nextest run -j8").env("LEAK", "1").run_to_end().exits(1).says("40 passed");
    assert_eq!(project.findings(), ["tree added file-17 by t17"]);
}

#[test]
#[ignore = "needs nextest"]
fn an_ignored_test_in_a_bench_can_be_rerun() {
    let project = Project::new("").file(
        "benches/b.rs",
        r#"#[test] #[ignore] fn leaks() { std::fs::write("stray", "").unwrap() }"#,
    );
    let ran = project.tidytest("nextest run --benches --run-ignored all").run_to_end().exits(1);
    assert!(paste_reruns(&project, &ran)[0].contains("modified  stray"));
}

const LEAKS_AT_HOME: &str = r#"#[test] fn leaks() { std::fs::write(std::env::home_dir().unwrap().join(".rc"), std::env::var("WRAPPED").unwrap()).unwrap() }"#;

fn wrapper(name: &str, setting: &str) -> String {
    format!(
        "[scripts.wrapper.{name}]\ncommand = 'env WRAPPED=yes'\n{setting}\n[[profile.default.scripts]]\nfilter = 'all()'\nrun-wrapper = {name}\n"
    )
}

#[test]
#[ignore = "needs nextest"]
fn a_wrapper_script_still_runs_and_the_guards_do_too() {
    for setting in ["", "target-runner = 'overrides-wrapper'", "target-runner = 'within-wrapper'"] {
        let config = format!("experimental = ['wrapper-scripts']\n{}", wrapper("'w'", setting));
        let project = Project::new(LEAKS_AT_HOME).file(".config/nextest.toml", &config);
        project.tidytest("nextest run").run_to_end().exits(1);
        assert_eq!(project.report().origins(), [".rc: app leaks src/lib.rs:1 -"], "{setting}");
        assert_eq!(names(project.home()), [""; 0]);
    }
}

#[test]
#[ignore = "needs nextest"]
fn a_test_that_ran_unguarded_fails_the_run_and_is_named() {
    for junit in ["", "[profile.default.junit]\npath = 'own.xml'"] {
        let project = Project::new(LEAKS_AT_HOME)
            .file(".config/nextest.toml", &format!("experimental = ['wrapper-scripts']\n{junit}"))
            .file("../tool.toml", &wrapper("'@tool:other:w'", ""));
        let mut command = project.tidytest("nextest run --tool-config-file");
        command.arg(format!("other:{}", project.outside("tool.toml").display()));
        command
            .run_to_end()
            .exits(2)
            .says("ran without the guards, in your real home:\n  app leaks\n");
    }
}

#[test]
#[ignore = "needs nextest"]
fn a_setup_script_is_no_test() {
    let server = r#"fn main() {
        if env::args().len() > 1 {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            println!("SERVER={}", listener.local_addr().unwrap());
            for mut client in listener.incoming().flatten().take(1) { fs::write("server.log", "").unwrap() }
            return while !fs::exists("../done").unwrap() { sleep(Duration::from_millis(10)) };
        }
        fs::write("fixture.db", "").unwrap();
        let variables = env::var("NEXTEST_ENV").unwrap();
        Command::new(env::current_exe().unwrap()).arg("serve").stdout(fs::File::create(&variables).unwrap()).stderr(Stdio::null()).spawn().unwrap();
        while fs::read(&variables).unwrap().is_empty() { sleep(Duration::from_millis(10)) }
    }"#;
    let test = r#"#[test] fn asks() { std::io::read_to_string(std::net::TcpStream::connect(std::env::var("SERVER").unwrap()).unwrap()).unwrap(); }"#;
    let config = "experimental = ['setup-scripts']\n[scripts.setup.server]\ncommand = 'cargo run -q'\n[[profile.default.scripts]]\nfilter = 'all()'\nsetup = 'server'";
    let project = Project::new(test)
        .file("src/main.rs", &format!("{PRELUDE}{server}"))
        .file(".config/nextest.toml", config);
    let ran = project.tidytest("nextest run").run_to_end();
    project.shell("touch ../done; sleep 0.05");
    ran.exits(0).says("1 passed").omits("fixture.db");
}

#[test]
#[ignore = "needs nextest"]
fn nextests_own_store_and_global_options_are_fine() {
    let config = "[store]\ndir = 'reports'\n[profile.ci.junit]\npath = 'junit.xml'";
    let project = Project::new("#[test] fn t() {}").file(".config/nextest.toml", config);
    for options in ["", "--no-trace"] {
        project
            .tidytest(&format!("{options} nextest --profile ci --color never run"))
            .run_to_end()
            .exits(0)
            .omits("note:");
    }
    assert!(project.dir().join("reports/ci/junit.xml").exists());
}

#[test]
#[ignore = "needs nextest"]
fn the_tree_that_an_archive_is_remapped_to_is_the_one_that_is_checked() {
    let project = Project::new(r#"#[test] fn t() { std::fs::write("stray", "").unwrap() }"#);
    project.shell(
        "cargo nextest archive --archive-file ../a.tar.zst; mkdir ../q; cp -r Cargo.* src ../q",
    );
    let ran = project
        .tidytest("nextest run --archive-file ../a.tar.zst --workspace-remap ../q")
        .run_to_end()
        .exits(1);
    assert_eq!(project.findings(), ["tree added stray by t"]);
    assert!(paste_reruns(&project, &ran)[0].contains("modified  stray"));
}

#[test]
#[ignore = "needs nextest"]
fn a_kill_of_the_group_takes_the_tests_with_it() {
    let test = r#"#[test] fn slow() { fs::write("../pid", id().to_string()).unwrap(); fs::write("../ready", "").unwrap(); sleep(Duration::from_secs(600)) }"#;
    for args in ["nextest run", "--no-trace nextest run"] {
        let project = Project::new(&format!("{PRELUDE}{test}"));
        let job = Job::start(&mut project.tidytest(args), &project.outside("ready"));
        job.signal_group(SIGKILL);
        job.wait().dies_of(SIGKILL);
        wait_until(|| !is_running(project.read("../pid").parse().unwrap()));
    }
}

#[test]
#[ignore = "needs nextest"]
fn untraced_a_test_is_named_when_it_ran_alone() {
    let project =
        Project::new(&suite(r#"#[test] fn clean_1_leaks() { fs::write("stray", "").unwrap() }"#));
    project.tidytest("--no-trace nextest run -j1").run_to_end().exits(1);
    assert_eq!(project.findings(), ["tree added stray by clean_1_leaks"]);
}

#[test]
#[ignore = "needs nextest"]
fn lints_and_the_baseline_tell_nextests_tests_apart() {
    let tests = r#"fn save() { fs::write(env::temp_dir().join("same"), "").unwrap(); fs::remove_file(env::temp_dir().join("same")).unwrap() }
        #[test] fn a() { save() }
        #[test] fn b() { save(); assert!(env::var("FAIL").is_err()) }
        #[test] fn retried() { let f = env::temp_dir().join("own"); fs::write(&f, "").unwrap(); fs::remove_file(f).unwrap(); assert_eq!(env::var("NEXTEST_ATTEMPT").unwrap(), "2") }
        #[test] fn leaks() { if env::var("FIXED").is_err() { fs::write("stray", "").unwrap() } }"#;
    let project = Project::new(&format!("{PRELUDE}{tests}"));
    let run = |options: &str| {
        project.tidytest(&format!("{options} nextest run -j1 --retries 1 --no-fail-fast"))
    };
    run("")
        .env("FAIL", "1")
        .run_to_end()
        .exits(100)
        .says("b failed, and this may be why: it shares $TMPDIR/same with a");
    assert_eq!(project.report().warnings(), ["shared-path $TMPDIR/same by a, b"]);
    let group = "[test-groups]\nsame.max-threads = 1\n[[profile.default.overrides]]\nfilter = 'all()'\ntest-group = 'same'";
    tidytest_tests::write(project.outside("group.toml"), group);
    project
        .tidytest("nextest run --config-file ../group.toml -E test(=a)+test(=b)")
        .run_to_end()
        .exits(0)
        .omits("shared-path");
    run("--bless").run_to_end().exits(0);
    run("")
        .env("FIXED", "1")
        .run_to_end()
        .exits(0)
        .says("since their leaks did not happen: app leaks stray (tree);");
}

#[test]
#[ignore = "needs nextest"]
fn a_test_that_nextest_kills_and_passes_or_repeats_was_still_guarded() {
    let tests = "#[test] fn endless() { sleep(Duration::from_secs(600)) } #[test] fn brief() {}";
    let timeout = "[profile.default]\nslow-timeout = { period = '1s', terminate-after = 1, on-timeout = 'pass', grace-period = '0s' }";
    let project = Project::new(&format!("{PRELUDE}{tests}")).file(".config/nextest.toml", timeout);
    project.tidytest("nextest run endless").run_to_end().exits(0);
    project.tidytest("nextest run --stress-count 2 brief").run_to_end().exits(0);
}

//! `once` layers under the real nextest, with the command and without.

use tidytest_tests::{Project, Run, names, wait_until};

/// The layer logs to `../log`. `FAULT` says what goes wrong.
const SOURCE: &str = r#"#![cfg(test)]
use std::{env, fs, io::Write, net::*, process::*};
use testmain::{Env, Suite};
fn fault(name: &str) -> bool { env::var("FAULT").is_ok_and(|fault| fault == name) }
fn log(word: &str) { write!(fs::File::options().create(true).append(true).open("../log").unwrap(), "{word} ").unwrap() }
testmain::main!(once = |suite| move |env: Env| {
    log("up");
    assert!(!fault("set-up"), "no database");
    if fault("skip") { exit(0) }
    unsafe { env::set_var("BY_DOTENV", "1") };
    let (server, data) = (TcpListener::bind("127.0.0.1:0").unwrap(), env::temp_dir().join("data"));
    fs::write(&data, "").unwrap();
    let mut daemon = Command::new("sleep").arg("60").spawn().unwrap();
    let status = Suite::run(suite, env.set("SERVER", server.local_addr().unwrap().to_string()));
    std::thread::sleep(std::time::Duration::from_millis(300));
    if !fault("leak") { daemon.kill().unwrap(); fs::remove_file(data).unwrap(); }
    log(if status.passed() { "down" } else { "down-red" });
    assert!(!fault("teardown"), "no clean stop");
    status
});
fn connect() { env::var("BY_DOTENV").unwrap(); TcpStream::connect(env::var("SERVER").unwrap()).unwrap(); }
#[test] fn a() { connect() }
#[test] fn b() { connect(); assert!(!fault("test")) }
#[test] fn c() { connect(); if fault("kill") { Command::new("kill").args(["-9", &testmain::process::test_runner_pid().to_string()]).status().unwrap(); } }
"#;

fn take_log(project: &Project) -> String {
    wait_until(|| names(project.temp()).iter().all(|name| name == "data"));
    let log = project.read("../log");
    project.shell("rm -f ../log ../t/data");
    log
}

#[test]
#[ignore = "needs nextest"]
fn it_sets_up_once_and_tears_down_however_the_run_ends() {
    let project = Project::using(&["testmain"], SOURCE);
    for (fault, code, words, log) in [
        ("", Some(0), "3 passed", "up down "),
        ("test", Some(100), "2 passed", "up down-red "),
        ("set-up", Some(100), "3 failed", "up "),
        ("skip", Some(100), "3 failed", "up "),
        ("teardown", Some(0), "no clean stop", "up down "),
        ("kill", None, "", "up down"),
    ] {
        let ran = project.cargo("nextest run --no-fail-fast -j1").env("FAULT", fault).run_to_end();
        let found = take_log(&project);
        let is_right = if fault == "kill" { found.starts_with(log) } else { found == log };
        assert!(ran.status.code() == code && is_right, "{fault}: {found}\n{ran}");
        assert!(fault != "set-up" || ran.stderr.matches("no database").count() >= 3, "{ran}");
        ran.says(words).omits("LEAK");
    }
}

#[test]
#[ignore = "needs nextest"]
fn the_command_waits_for_the_teardown_and_judges_it() {
    let project = Project::using(&["testmain"], SOURCE);
    for driver in ["nextest run", "--no-trace nextest run", "exec -- cargo nextest run"] {
        let run = |fault| {
            let mut command = project.tidytest(&format!(
                "--allow outside:{} {driver}",
                project.outside("log").display()
            ));
            let ran = command.env("FAULT", fault).run_to_end();
            assert_eq!(names(project.temp()), [""; 0], "{driver}");
            assert_eq!(take_log(&project), "up down ", "{driver}\n{ran}");
            ran
        };
        run("").exits(0).omits("sleep").omits("--testmain-once");
        run("teardown").exits(1).says("failed in their teardown").says("no clean stop");
        run("leak").exits(1).says("sleep 60").says("data");
    }
}

#![expect(clippy::zombie_processes, reason = "leaving processes is the point")]

use std::process::Command;
use std::{env, fs};

use tidytest_tests::twin;

#[test]
fn a_leftover_process_is_named_and_killed_though_it_holds_the_pipes() {
    let Some(twin) = twin(|| match env::var_os("LINGER") {
        Some(_) => std::thread::sleep(std::time::Duration::from_secs(3600)),
        None => {
            let mut again = Command::new(env::current_exe().unwrap());
            let child = again.args(env::args().skip(1)).env("LINGER", "1").spawn().unwrap();
            fs::write("../pid", child.id().to_string()).unwrap();
        }
    }) else {
        return;
    };
    // This returns only once every holder of the pipes is gone.
    let ran = twin
        .run()
        .exits(1)
        .says("left 1 process running")
        .says(env::current_exe().unwrap().file_name().unwrap().to_str().unwrap());
    ran.says(&format!("(pid {})", fs::read_to_string(twin.outside("pid")).unwrap()));
}

#[test]
#[cfg(unix)]
fn a_zombie_is_not_a_finding() {
    let Some(twin) = twin(|| {
        let child = Command::new("true").spawn().unwrap();
        if cfg!(target_os = "linux") {
            tidytest_tests::wait_until(|| !tidytest_tests::signals::is_running(child.id()));
        }
    }) else {
        return;
    };
    assert_eq!(twin.run().exits(0).stderr, "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_daemon_in_a_session_of_its_own_is_found() {
    let Some(twin) = twin(|| {
        Command::new("sh")
            .args(["-c", "(setsid sh -c 'touch ../up; exec sleep 300' &)"])
            .status()
            .unwrap();
        tidytest_tests::wait_until(|| fs::exists("../up").unwrap());
    }) else {
        return;
    };
    twin.run().exits(1).says("sleep 300 (pid ");
}

#[test]
#[cfg(target_os = "linux")]
fn an_orphan_is_reaped_during_the_run() {
    let Some(twin) = twin(|| {
        let output = Command::new("sh")
            .args(["-c", "sleep 0.05 >/dev/null 2>&1 & echo $!"])
            .output()
            .unwrap();
        let entry = format!("/proc/{}", String::from_utf8(output.stdout).unwrap().trim());
        tidytest_tests::wait_until(|| !fs::exists(&entry).unwrap());
    }) else {
        return;
    };
    twin.run().exits(0);
}

#[test]
#[cfg(unix)]
fn an_allowed_process_is_left_running() {
    use std::process::Stdio;

    use tidytest_tests::signals::{SIGKILL, is_running, send};

    let Some(twin) = twin(|| {
        let child = Command::new("sleep")
            .arg("31")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        fs::write("../pid", child.id().to_string()).unwrap();
    }) else {
        return;
    };
    twin.run().exits(0);
    let pid = fs::read_to_string(twin.outside("pid")).unwrap().parse().unwrap();
    assert!(is_running(pid));
    send(pid as i32, SIGKILL);
}

//! An experiment changes no file that it did not make, reaches no server, and leaves no process.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use tidytest_tests::signals::{Job, SIGINT, SIGKILL, is_running};
use tidytest_tests::{Project, Run, names, wait_until, write};

use crate::races::{RACE, paste, project, project_with, proved, races, replay_command};
use crate::{in_namespaces, portable};

/// Two tests that each move to a directory of their own, and write there by a relative path.
const MOVERS: &str = r#"#[cfg(test)] fn in_temp(name: &str) {
    let dir = env::temp_dir().join(name);
    fs::create_dir_all(dir.join("data")).unwrap();
    env::set_current_dir(&dir).unwrap();
    fs::write("data/notes", name).unwrap();
    let back = fs::read_to_string(dir.join("data/notes"));
    env::set_current_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
    fs::remove_dir_all(dir).unwrap();
    assert_eq!(back.unwrap(), name);
}"#;

fn identity(path: impl AsRef<Path>) -> (u64, i64, i64) {
    let found = path.as_ref().symlink_metadata().unwrap();
    (found.ino(), found.ctime(), found.ctime_nsec())
}

fn movers() -> Project {
    project_with(MOVERS, "a: in_temp(\"a\")\nb: in_temp(\"b\")").file("data/notes", "mine")
}

#[test]
fn a_write_that_only_a_schedule_sends_into_the_tree_goes_to_a_copy() {
    let project = movers();
    let look = || ["data", "data/notes"].map(|path| identity(project.dir().join(path)));
    let before = look();
    races(&project, "").exits(1).says("error[race]");
    paste(&project, &replay_command(&project)).exits(101);
    assert_eq!((look(), &*project.read("data/notes")), (before, "mine"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_costs_no_file() {
    let project = movers();
    let script = "mkdir ../full; mount -t tmpfs -o size=16k none ../full; XDG_CACHE_HOME=$OUTSIDE/full cargo tidytest --races --lib";
    in_namespaces(&project, script).exits(2).says("No space left");
    assert_eq!(project.read("data/notes"), "mine");
}

#[test]
fn only_the_ordinary_run_writes_in_a_log_that_the_user_holds_open() {
    let round_trip = r#"#[cfg(test)] fn round_trip(text: &str) {
        std::io::Write::write_all(&mut fs::File::options().append(true).open("logs/app.log").unwrap(), b"test\n").unwrap();
        fs::write("scratch", text).unwrap();
        assert_eq!(fs::read_to_string("scratch").unwrap(), text);
        fs::remove_file("scratch").unwrap();
    }"#;
    let project = project_with(round_trip, "a: round_trip(\"a\")\nb: round_trip(\"b\")")
        .file(".gitignore", "target\nlogs")
        .committed()
        .file("logs/app.log", "");
    let mut log =
        std::fs::File::options().append(true).open(project.dir().join("logs/app.log")).unwrap();
    races(&project, "--allow logs/").exits(1).says("error[race]").omits("left out");
    log.write_all(b"server\n").unwrap();
    assert_eq!(project.read("logs/app.log"), "test\ntest\nserver\n");
}

#[test]
fn a_literal_path_in_a_shared_temp_directory_is_searched_and_removed() {
    let path = r#"const DIR: &str = concat!(env!("TMPDIR"), "/fixed");"#;
    let project = project_with(
        path,
        r#"makes: fs::create_dir_all(DIR); fs::write(format!("{DIR}/f"), "").unwrap(); fs::remove_dir_all(DIR).unwrap()
        wipes: fs::remove_dir_all(DIR)"#,
    );
    write(project.temp().join("mine"), "");
    races(&project, "").exits(1);
    assert_eq!(proved(&project), ["race [makes,wipes]"]);
    assert_eq!(names(project.temp()), ["mine"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_wait_for_another_searchs_turn_is_told_and_ends_at_the_time_limit() {
    let project = project("binds: std::net::TcpListener::bind(\"127.0.0.1:4000\").unwrap()");
    // The lock is on a directory of this namespace alone, so it holds up no other test.
    let script =
        "mount -t tmpfs none /var/tmp; flock /var/tmp cargo-tidytest --lib --flaky --time-limit 12";
    in_namespaces(&project, script)
        .exits(2)
        .says("waiting for another search")
        .says("the time limit of 12 s")
        .omits("after 30 s");
}

#[test]
fn a_packagers_condition_cannot_make_a_test_delete_the_users_temp_files() {
    let project = portable::project(
        r#"wipes: let dir = format!("{}/t/work/{}", env!("OUTSIDE"), env::var("USER").unwrap_or_default()); fs::create_dir_all(&dir).unwrap(); fs::remove_dir_all(&dir).unwrap()
        fine: assert!(true)"#,
    );
    write(project.temp().join("work/other/draft"), "mine");
    portable::portable(&project, "--lib")
        .exits(0)
        .says("left out wipes (app)")
        .says("may not change");
    assert_eq!(project.read("../t/work/other/draft"), "mine");
}

#[test]
fn a_build_script_in_a_copy_changes_none_of_the_users_files() {
    let script = r#"fn main() {
        let log = std::fs::File::options().append(true).open(concat!(env!("HOME"), "/log"));
        let _ = log.map(|mut log| std::io::Write::write_all(&mut log, b"built"));
    }"#;
    let project = portable::project("fine: assert!(true)").file("build.rs", script);
    write(project.home().join("log"), "");
    portable::portable(&project, "--lib").exits(0);
    assert_eq!(project.read("../home/log"), "built");
}

/// Starts a server that keeps one number, and gives its address and its count of requests.
fn counter() -> (String, Arc<AtomicU8>) {
    let (listener, requests) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU8::new(0)));
    let (address, count) = (listener.local_addr().unwrap().to_string(), requests.clone());
    std::thread::spawn(move || {
        let mut rows = 0_u8;
        for mut client in listener.incoming().flatten() {
            let mut change = [0];
            count.fetch_add(1, SeqCst);
            let _ = client.read(&mut change);
            rows = rows.wrapping_add(change[0]);
            let _ = client.write_all(&[rows]);
        }
    });
    (address, requests)
}

#[test]
fn a_server_is_reached_only_if_it_is_allowed() {
    let (address, requests) = counter();
    let client = format!(
        "#[cfg(test)] fn add(change: u8) -> u8 {{ use std::io::*; let (mut server, mut rows) = (std::net::TcpStream::connect({address:?}).unwrap(), [0]); \
        server.write_all(&[change]).unwrap(); server.read_exact(&mut rows).unwrap(); rows[0] }}"
    );
    let project = project_with(
        &client,
        "a: let rows = add(1); add(255); assert_eq!(rows, 1)\nb: add(1); add(255)",
    );
    races(&project, "")
        .exits(2)
        .says("left out a, b (app)")
        .says(&format!("glob = \"server:{address}\""));
    assert_eq!(requests.load(SeqCst), 4);
    assert_eq!(project.report().0["left_out"][1]["test"], "b");

    races(&project, &format!("--allow server:{address}")).exits(1);
    assert_eq!(proved(&project), ["race [a,b]"]);
    paste(&project, &replay_command(&project)).exits(101).prints("test a ... FAILED");
}

#[test]
fn a_test_that_skips_itself_without_its_server_is_not_counted_as_tried() {
    let (address, _) = counter();
    let skip = format!(": if std::net::TcpStream::connect({address:?}).is_err() {{ return }}; ");
    let project = project(&RACE.replace(": ", &skip));
    races(&project, "").exits(2).says("may have skipped its checks").says("server:");

    races(&project, &format!("--allow server:{address}")).exits(1);
    let command = replay_command(&project).replace(&address, "another");
    paste(&project, &command).exits(2).says("may have skipped its checks");
}

#[test]
fn a_port_at_another_address_or_of_another_protocol_is_not_the_runs_own() {
    for (socket, host) in [("TcpListener", "127.0.0.2"), ("UdpSocket", "127.0.0.1")] {
        let (address, requests) = counter();
        let own = address.replace("127.0.0.1", host);
        let project = project(&format!(
            "{RACE}\nproxy: let _own = std::net::{socket}::bind({own:?}).unwrap(); \
             std::net::TcpStream::connect({address:?}).unwrap()"
        ));
        races(&project, "").exits(1).says(&format!("may not reach the server at {address}"));
        assert_eq!(requests.load(SeqCst), 1, "{socket}");
    }
}

#[test]
fn a_server_behind_a_socket_file_is_not_reached_either() {
    let project = project(&format!(
        "{RACE}\ntalks: std::os::unix::net::UnixStream::connect(concat!(env!(\"HOME\"), \"/socket\")).unwrap()"
    ));
    let server = UnixListener::bind(project.home().join("socket")).unwrap();
    races(&project, "").exits(1).says("left out talks (app): an experiment may not reach");
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn a_test_that_waits_for_a_server_is_ended_at_its_deadline_and_named() {
    let (address, _) = counter();
    let project = portable::project(&format!(
        "waits: while std::net::TcpStream::connect({address:?}).is_err() {{ sleep(Duration::from_millis(50)) }}"
    ));
    portable::portable(&project, "--lib").exits(1);
    assert_eq!(portable::warnings(&project), [format!("network {address} [waits]")]);
}

/// The ids of the processes that run `sleep` for so many `seconds`.
fn sleepers(seconds: &str) -> Vec<u32> {
    let pids = names("/proc").into_iter().filter_map(|name| name.parse().ok());
    let line = format!("sleep\0{seconds}\0");
    pids.filter(|pid| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|own| own == line.as_bytes())
    })
    .collect()
}

#[test]
fn no_process_outlives_an_experiment_even_if_it_is_allowed() {
    let seconds = format!("300.1{}", std::process::id());
    let project = project(&format!(
        "{RACE}\nstarts: Command::new(\"sleep\").arg({seconds:?}).stdout(Stdio::null()).stderr(Stdio::null()).spawn()"
    ));
    let ran = races(&project, "--rounds 3 --allow process:sleep");
    let alive = sleepers(&seconds);
    alive.iter().for_each(|&pid| assert!(tidytest_tests::signals::send(pid as i32, SIGKILL)));
    ran.exits(1).says("error[race]");
    assert_eq!(alive.len(), 1);
}

#[test]
fn a_search_that_is_interrupted_or_killed_leaves_no_process_and_nothing_in_temp() {
    for signal in [SIGINT, SIGKILL] {
        let seconds = format!("300.{signal}{}", std::process::id());
        let tests = format!(
            r#"a: if NOW.load(SeqCst) == 1 {{ let mut child = Command::new("sleep").arg({seconds:?}).spawn().unwrap(); fs::write(concat!(env!("TMPDIR"), "/ready"), ""); child.wait(); }}
            b: NOW.store(1, SeqCst)"#
        );
        let project = project(&tests);
        let ready = project.temp().join("ready");
        let job = Job::start(&mut project.tidytest("--races --lib"), &ready);
        let children = sleepers(&seconds);
        job.signal(signal);
        job.wait().dies_of(signal);
        wait_until(|| !ready.exists() && !children.iter().any(|&pid| is_running(pid)));
        let report = std::fs::read_to_string(project.outside("report.json")).unwrap_or_default();
        assert_eq!(report.contains("`--races` was interrupted"), signal == SIGINT);
    }
}

#[test]
fn the_log_has_each_experiment_and_each_decision() {
    let project = movers();
    let ran = project.tidytest("--races --lib").env("TIDYTEST_LOG", "debug").run_to_end().exits(1);
    ran.says("experiment to Survey: a, b (app)")
        .says("a goes on from Line")
        .says("data/notes\" is refused");
}

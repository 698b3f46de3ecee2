//! The faults that leave nothing behind.

use tidytest_tests::{Project, Run};

use crate::{PRELUDE, in_namespaces, suite};

const ONE_THREAD: &str = "--tests -- --test-threads=1";
const SUMMARY: &str = r#"fn summary() { let f = env::temp_dir().join("summary.csv"); fs::write(&f, "").unwrap(); fs::read(&f).unwrap(); fs::remove_file(f).unwrap() }"#;

fn warnings(tests: &str) -> Vec<String> {
    let project = Project::new(&suite(tests));
    project.tidytest(ONE_THREAD).run_to_end().exits(0);
    project.report().warnings()
}

#[test]
fn two_tests_that_share_a_path_are_named_within_a_binary_and_across_binaries() {
    let project = Project::new(&suite(&format!(
        "{SUMMARY}\n#[test] fn a() {{ summary() }}\n#[test] fn b() {{ summary() }}"
    )));
    let project =
        project.file("tests/io.rs", &format!("{PRELUDE}{SUMMARY}\n#[test] fn c() {{ summary() }}"));
    let expected = "[shared-path]\n  $TMPDIR/summary.csv\n    by a (app), at src/lib.rs:3, from src/lib.rs:4\n    by b (app), at src/lib.rs:3, from src/lib.rs:5\n    by c (app::io), at tests/io.rs:3, from tests/io.rs:4\nhelp:";
    project.tidytest(ONE_THREAD).run_to_end().exits(0).says(expected);
    assert_eq!(project.report().warnings(), ["shared-path $TMPDIR/summary.csv by a, b, c"]);
}

#[test]
fn a_shared_parent_a_log_a_lock_file_and_an_allowed_path_do_not_fire() {
    let tests = r#"fn work(name: &str) {
            let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("parent");
            fs::create_dir_all(dir.join(name)).unwrap();
            fs::remove_dir(dir.join(name)).unwrap();
            std::io::Write::write(&mut fs::File::options().append(true).create(true).open(dir.join("log")).unwrap(), b"x");
            fs::File::create(dir.join("state.lock")).unwrap();
            fs::File::create(dir.join("guard")).unwrap().lock().unwrap();
            fs::write("wanted.txt", name).unwrap();
            if env::var("COLLIDE").is_ok() { fs::write(dir.join("data"), name).unwrap() }
        }
        #[test] fn a() { work("a") }
        #[test] fn b() { work("b") }"#;
    let project = Project::new("").file("tests/io.rs", &format!("{PRELUDE}{tests}"));
    project.tidytest("--allow wanted.txt").run_to_end().exits(0).omits("warning");
    project.tidytest("--allow wanted.txt").env("COLLIDE", "1").run_to_end().exits(0);
    assert_eq!(project.report().warnings(), ["shared-path target/tmp/parent/data by a, b"]);
}

#[test]
fn a_failure_is_linked_to_a_path_only_if_its_own_test_shares_it() {
    let tests = r#"fn check(name: &str) { assert_ne!(env::var("FAIL").unwrap(), name) }
        #[test] fn a() { summary() } #[test] fn b() { summary(); check("b") } #[test] fn apart() { check("apart") }"#;
    let project = Project::new(&suite(&format!("{SUMMARY}{tests}")));
    let run = |options, failing| {
        project
            .tidytest(&format!("{options} {ONE_THREAD}"))
            .env("FAIL", failing)
            .run_to_end()
            .exits(101)
    };
    for options in ["", "-q"] {
        run(options, "b")
            .says("note: b failed, and this may be why: it shares $TMPDIR/summary.csv with a");
    }
    run("", "apart").says("[shared-path]").omits("may be why");
}

#[test]
fn tests_that_take_turns_under_a_file_lock_share_nothing_and_the_lock_is_no_leak() {
    let tests = r#"fn turn() { let lock = fs::File::create(env::temp_dir().join("turn")).unwrap(); lock.lock().unwrap();
            match env::var("EARLY").as_deref() { Ok("close") => drop(lock), Ok(_) => { lock.unlock(); summary() } _ => { summary(); return } } summary() }
        #[test] fn a() { turn() } #[test] fn b() { turn() }"#;
    let project = Project::new(&suite(&format!("{SUMMARY}{tests}")));
    project.tidytest("--lib --deny warnings").run_to_end().exits(0);
    for early in ["close", "unlock"] {
        project
            .tidytest(ONE_THREAD)
            .env("EARLY", early)
            .run_to_end()
            .exits(0)
            .says("[shared-path]");
    }
    let project = project.file(".cargo/config.toml", "[env]\nRUST_TEST_THREADS = '1'");
    project.tidytest("--lib --deny warnings").env("EARLY", "close").run_to_end().exits(0);
}

#[test]
fn a_call_that_fails_and_the_runtime_directory_fire_nothing() {
    let tests = r#"#[test] fn fails() { fs::create_dir("Cargo.toml/inside").unwrap_err(); fs::write("src", "").unwrap_err(); }
        #[test] fn runtime() { let file = env::var("XDG_RUNTIME_DIR").unwrap() + "/pid"; fs::write(&file, "").unwrap(); fs::remove_file(file).unwrap() }"#;
    assert_eq!(warnings(tests), [""; 0]);
}

#[test]
#[ignore = "needs user namespaces, and ip"]
fn a_fixed_port_or_socket_path_is_shared_and_a_chosen_one_is_not() {
    let tests = r#"use std::net::*;
        fn serve() {
            TcpListener::bind("127.0.0.1:47311").unwrap();
            let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
            TcpListener::bind(free).unwrap();
            std::os::unix::net::UnixListener::bind(env::temp_dir().join("s")).unwrap();
            fs::remove_file(env::temp_dir().join("s")).unwrap();
        }
        #[test] fn a() { serve(); TcpListener::bind("127.0.0.1:47312").unwrap(); TcpListener::bind("127.0.0.2:47313").unwrap(); }
        #[test] fn b() { serve(); UdpSocket::bind("127.0.0.1:47312").unwrap(); TcpListener::bind("127.0.0.3:47313").unwrap(); }
        #[test] fn c() { TcpListener::bind("0.0.0.0:47314").unwrap(); }
        #[test] fn d() { TcpListener::bind("127.0.0.1:47314").unwrap(); }"#;
    let project = Project::new(&suite(tests));
    // With one port to choose from, the kernel gives both tests the same.
    let setup = "ip link set lo up; echo 40000 40001 >/proc/sys/net/ipv4/ip_local_port_range";
    in_namespaces(
        &project,
        &format!("{setup}; cargo tidytest --report-json ../report.json {ONE_THREAD}"),
    )
    .exits(0);
    let expected = [
        "shared-port $TMPDIR/s by a, b",
        "shared-port 0.0.0.0:47314 by c, d",
        "shared-port 127.0.0.1:47311 by a, b",
    ];
    assert_eq!(project.report().warnings(), expected);
}

#[test]
#[ignore = "needs user namespaces, and ip"]
fn a_connection_that_leaves_loopback_warns_and_when_denied_never_arrives() {
    let tests = r#"use std::net::*;
        #[test] fn fetches() {
            let listener = TcpListener::bind("192.0.2.1:8080").unwrap();
            listener.set_nonblocking(true).unwrap();
            let connected = TcpStream::connect("192.0.2.1:8080").is_ok();
            println!("connected {connected}, seen {}", listener.accept().is_ok());
        }
        #[test] fn resolves() { let _ = UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"?", "127.0.0.53:53"); }
        #[test] fn sends() {
            unsafe extern "C" { fn sendmsg(socket: i32, header: *const [usize; 7], flags: i32) -> isize; }
            let (socket, address) = (UdpSocket::bind("0.0.0.0:0").unwrap(), [&2u16.to_ne_bytes()[..], &[0, 9, 192, 0, 2, 1], &[0; 8]].concat());
            unsafe { sendmsg(std::os::fd::AsRawFd::as_raw_fd(&socket), &[address.as_ptr() as usize, 16, 0, 0, 0, 0, 0], 0) };
        }
        #[test] fn sends_two() {
            unsafe extern "C" { fn sendmmsg(socket: i32, headers: *const [[usize; 8]; 2], count: u32, flags: i32) -> i32; }
            let addresses = [[127, 0, 0, 1], [192, 0, 2, 1]].map(|host| [&2u16.to_ne_bytes()[..], &[0, 7], &host, &[0; 8]].concat());
            let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
            unsafe { sendmmsg(std::os::fd::AsRawFd::as_raw_fd(&socket), &[0, 1].map(|n| [addresses[n].as_ptr() as usize, 16, 0, 0, 0, 0, 0, 0]), 2, 0) };
        }
        #[test] fn joins() { let socket = UdpSocket::bind("0.0.0.0:0").unwrap(); for (group, interface) in [(1, [0; 4]), (2, [127, 0, 0, 1])] { socket.join_multicast_v4(&[239, 0, 0, group].into(), &interface.into()); } }
        #[test] fn local() { let own = TcpListener::bind("127.0.0.1:0").unwrap(); TcpStream::connect(own.local_addr().unwrap()).unwrap(); }"#;
    let project = Project::new(&suite(tests));
    let run = |options| {
        let setup = "ip link set lo up; ip address add 192.0.2.1/32 dev lo";
        in_namespaces(
            &project,
            &format!(
                "{setup}; cargo tidytest --report-json ../report.json {options} --lib -- --nocapture"
            ),
        )
    };
    run("").exits(0).prints("connected true, seen true");
    assert_eq!(
        project.report().warnings(),
        [
            "network 127.0.0.53:53 by resolves",
            "network 192.0.2.1:7 by sends_two",
            "network 192.0.2.1:8080 by fetches",
            "network 192.0.2.1:9 by sends",
            "network 239.0.0.1:0 by joins",
        ]
    );
    run("--deny network")
        .exits(1)
        .prints("connected false, seen false")
        .says("error: tests use the network");
}

#[test]
fn a_test_that_would_wipe_a_directory_in_the_real_home_is_warned_of() {
    let tests = r#"fn home() -> PathBuf { env::home_dir().unwrap() }
        #[test] fn wipes() { let _ = fs::remove_dir_all(home().join("mesh_data")); }
        #[test] fn only_looks() { let _ = fs::symlink_metadata(home().join("other")); }"#;
    let project = Project::new(&suite(tests));
    project
        .tidytest("--lib")
        .run_to_end()
        .exits(0)
        .says("by wipes (app), at src/lib.rs:4")
        .says("plain `cargo test` deletes the real one");
    assert_eq!(project.report().warnings(), ["home-write ~/mesh_data by wipes"]);
}

#[test]
fn however_many_fire_they_fit_on_a_screen() {
    let work = r#"fn work() { for n in 0..100 { for dir in [PathBuf::new(), env::home_dir().unwrap()] {
        fs::write(dir.join(n.to_string()), "").unwrap(); fs::remove_file(dir.join(n.to_string())).unwrap() } } }"#;
    let project = Project::new(&format!(
        "{PRELUDE}{work}{}",
        (0..9).map(|n| format!("#[test] fn t{n}() {{ work() }}")).collect::<String>()
    ));
    let ran = project
        .tidytest(&format!("-q {ONE_THREAD}"))
        .run_to_end()
        .exits(0)
        .says("more, which `--verbose` lists");
    assert!(ran.stderr.lines().count() <= 30, "{ran}");
    assert_eq!(project.report().warnings().len(), 400);
}

#[test]
fn levels_work_as_cargos_do() {
    let run = |lints: &str, options| {
        let project =
            Project::new("").with_toml(&format!("[package.metadata.tidytest.lints]\n{lints}"));
        project.exec(options, "mkdir work; rmdir work").run_to_end()
    };
    run("", "").exits(0).says("warning: tests write in the source tree");
    run("", "--deny tree-write").exits(1).says("error: tests write in the source tree");
    run("", "--deny warnings").exits(1);
    run("", "--deny network").exits(0);
    run("tree-write = { level = 'deny', priority = 1 }", "").exits(1);
    run("tree_write = 'allow'", "--deny warnings").exits(0).omits("tree-write");
    run("warnings = 'allow'", "").exits(0).omits("tree-write");
}

#[test]
fn untraced_a_denied_lint_is_an_error_that_names_the_cause() {
    let project = Project::new("#[test] fn t() {}");
    project
        .tidytest("--deny network --no-trace")
        .run_to_end()
        .exits(2)
        .says("network cannot be checked without tracing: `--no-trace`");
    let project = project.file(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'env'");
    project
        .tidytest("--deny network --lib")
        .run_to_end()
        .exits(2)
        .says("since app ran untraced: it has a target runner");
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn tests_that_search_for_a_free_port_share_none() {
    let tests = r#"fn listen() { std::mem::forget((4000..).find_map(|port| std::net::TcpListener::bind(("127.0.0.1", port)).ok())) }
        #[test] fn a() { listen() } #[test] fn b() { listen() } #[test] fn c() { listen() }"#;
    let project = Project::new(&suite(tests));
    in_namespaces(&project, "ip link set lo up; cargo tidytest --deny shared-port --lib").exits(0);
}

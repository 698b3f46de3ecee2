//! Tracing never changes a test's result.

use std::process::Command;

use tidytest_tests::{Project, Run, names, tool, wait_until, write};

use crate::{PRELUDE, suite};

const LIBC: &str = r#"unsafe extern "C" { safe fn fork() -> i32; safe fn ptrace(request: i32, pid: i32, a: usize, b: usize) -> i64;
    safe fn raise(signal: i32) -> i32; safe fn kill(pid: i32, signal: i32) -> i32; safe fn _exit(code: i32) -> !; fn waitpid(pid: i32, status: *mut i32, flags: i32) -> i32; }
    fn wait(pid: i32, flags: i32) -> i32 { let mut status = 0; assert_eq!(unsafe { waitpid(pid, &mut status, flags) }, pid); status }
"#;

#[test]
fn signals_stops_and_timeouts_work_as_they_do_untraced() {
    let tests = r#"
        #[test] fn a_childs_exit_interrupts_no_read() {
            let (mut ours, _theirs) = std::os::unix::net::UnixStream::pair().unwrap();
            ours.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
            let mut child = Command::new("sleep").arg("0.1").spawn().unwrap();
            assert_eq!(std::io::Read::read(&mut ours, &mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
            child.wait();
        }
        #[test] fn a_stopped_child_stays_stopped() {
            let child = Command::new("sh").args(["-c", "kill -STOP $$; exit 7"]).spawn().unwrap().id() as i32;
            assert_eq!(wait(child, 2) & 0xff, 0x7f);
            sleep(Duration::from_millis(100));
            assert_eq!(unsafe { waitpid(child, &mut 0, 1) }, 0);
            kill(child, 18);
            assert_eq!(wait(child, 0) >> 8, 7);
        }
        #[test] fn a_real_time_signal_arrives() {
            let child = Command::new("sleep").arg("600").spawn().unwrap().id() as i32;
            kill(child, 40);
            assert_eq!(wait(child, 0), 40);
        }"#;
    Project::new(&format!("{PRELUDE}{LIBC}{tests}"))
        .tidytest("--lib -- --test-threads=1")
        .run_to_end()
        .exits(0)
        .prints("3 passed")
        .omits("note:");
}

const DEBUGGER: &str = r#"#[test] fn debugs() {
    let scratch = env::temp_dir().join(id().to_string());
    fs::write(&scratch, "").unwrap();
    let child = Command::new("sleep").arg("600").spawn().unwrap().id() as i32;
    let attached = ptrace(16, child, 0, 0);
    kill(child, 9);
    let _ = fs::write("../home/precious", "overwritten");
    assert_eq!(attached, 0);
    fs::remove_file(scratch).unwrap();
}"#;

#[test]
fn a_binary_that_fails_for_want_of_ptrace_runs_once_and_is_told_the_setting() {
    let project =
        Project::new(&format!("{PRELUDE}{LIBC}{DEBUGGER}")).file("../home/precious", "mine");
    let ran = project.tidytest("--lib").run_to_end().exits(101).says("blocked");
    assert_eq!(ran.says(r#"`untraced = ["app"]`"#).stdout.matches("running 1 test").count(), 1);
    assert_eq!(project.read("../home/precious"), "mine");
    let project = project.with_toml("[package.metadata.tidytest]\nuntraced = ['app']");
    project.tidytest("--lib").run_to_end().exits(0).omits("note:");
}

#[test]
fn a_binary_that_passes_but_was_denied_something_gets_a_note() {
    for call in [
        "ptrace(0x4206, std::os::unix::process::parent_id() as i32, 0, 0);",
        "if syscall(if cfg!(target_arch = \"x86_64\") { 56 } else { 220 }, 0x800011, 0) == 0 { _exit(0) } wait_any();",
    ] {
        let test = format!(
            "unsafe extern \"C\" {{ safe fn syscall(number: i64, a: u64, b: u64) -> i64; }} fn wait_any() {{ unsafe {{ waitpid(-1, &mut 0, 0) }}; }} #[test] fn t() {{ {call} }}"
        );
        let ran = Project::new(&format!("{PRELUDE}{LIBC}{test}")).tidytest("--lib").run_to_end();
        ran.exits(0).says("tracing denies it ptrace").says(r#"`untraced = ["app"]`"#);
    }
}

#[test]
fn a_server_that_a_constructor_starts_is_reported_once() {
    let source = r#"#[used] #[unsafe(link_section = ".init_array")]
        static START: extern "C" fn() = { extern "C" fn start() { Command::new("sleep").arg("600").spawn(); } start };
        #[test] fn leaks() { fs::write("stray", "").unwrap() }"#;
    let project = Project::new(&format!("{PRELUDE}{source}"));
    project.tidytest("--lib").run_to_end().exits(1).says("sleep 600").says("by leaks");
    assert_eq!(project.findings().len(), 2);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_test_can_serve_a_fuse_mount_from_one_of_its_threads() {
    let source = r#"use std::{ffi::*, io::*, os::fd::AsRawFd};
        unsafe extern "C" { fn mount(a: *const c_char, b: *const c_char, c: *const c_char, flags: u64, d: *const c_char) -> i32; fn umount2(a: *const c_char, flags: i32) -> i32; }
        fn serve(mut device: fs::File) {
            let mut request = vec![0; 1 << 20];
            while device.read(&mut request).is_ok() {
                fs::write(env::temp_dir().join("log"), "").and_then(|()| fs::remove_file(env::temp_dir().join("log")));
                let words: &[i32] = if request[4] == 26 { &[40, 0, 0, 0, 7, 31, 0, 0, 0, 4096] } else { &[16, -2, 0, 0] };
                let mut reply: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
                reply[8..16].copy_from_slice(&request[8..16]);
                device.write(&reply);
            }
        }
        #[test] fn t() {
            let Ok(device) = fs::File::options().read(true).write(true).open("/dev/fuse") else { return };
            let options = CString::new(format!("fd={},rootmode=40000,user_id=0,group_id=0", device.as_raw_fd())).unwrap();
            assert_eq!(unsafe { mount(c"t".as_ptr(), c"mount".as_ptr(), c"fuse".as_ptr(), 0, options.as_ptr()) }, 0);
            std::thread::spawn(|| serve(device));
            assert_eq!(fs::write("mount/file", "").unwrap_err().kind(), ErrorKind::NotFound);
            unsafe { umount2(c"mount".as_ptr(), 2) };
        }"#;
    let project = Project::new(&format!("{PRELUDE}{source}")).file("mount/hidden", "");
    crate::in_namespaces(&project, "cargo tidytest --lib").exits(0).prints("1 passed");
}

#[test]
fn a_watcher_sees_only_the_tests_own_calls() {
    let source = r#"unsafe extern "C" { safe fn inotify_init1(flags: i32) -> i32; fn inotify_add_watch(fd: i32, path: *const std::ffi::c_char, mask: u32) -> i32; }
        #[test] fn t() {
            let watcher = inotify_init1(0o4000);
            unsafe { inotify_add_watch(watcher, c"watched".as_ptr(), 0xfff) };
            fs::create_dir("watched/dir").and_then(|()| fs::rename("watched/dir", "watched/moved")).and_then(|()| fs::remove_dir("watched/moved")).unwrap();
            fs::write("watched/old", "same").unwrap();
            let mut events = [0; 4096];
            let len = std::io::Read::read(&mut unsafe { <fs::File as std::os::fd::FromRawFd>::from_raw_fd(watcher) }, &mut events).unwrap();
            println!("events: {:x?}", events[..len].chunks(32).map(|event| [event[5], event[4]]).collect::<Vec<_>>());
        }"#;
    let project = Project::new(&format!("{PRELUDE}{source}")).file("watched/old", "same");
    let events = |mut command: Command| {
        let ran = command.args(["--lib", "--", "--nocapture"]).run_to_end().exits(0);
        ran.stdout.lines().find(|line| line.contains("events: [[")).unwrap().to_owned()
    };
    assert_eq!(events(project.tidytest("--allow watched/")), events(project.cargo("test")));
}

#[test]
fn a_child_that_asks_to_be_traced_does_not_hang_its_parent() {
    let test = r#"#[test] fn t() {
        let child = fork();
        if child == 0 { ptrace(0, 0, 0, 0); raise(19); _exit(0) }
        assert_eq!(wait(child, 0) & 0xff, 0x7f);
        kill(child, 9);
        wait(child, 0);
    }"#;
    Project::new(&format!("{PRELUDE}{LIBC}{test}"))
        .tidytest("--lib")
        .run_to_end()
        .exits(0)
        .prints("1 passed");
}

#[test]
fn tracing_can_be_turned_off_for_all_or_for_one_binary() {
    let leaks =
        |name| suite(&format!(r#"#[test] fn leaks() {{ fs::write("{name}", "").unwrap() }}"#));
    let project = || {
        Project::new(&leaks("unit"))
            .file("tests/io.rs", &leaks("io"))
            .with_toml("[package.metadata.tidytest]")
    };
    let project_with = |setting| project().with_toml(setting);
    for (project, args) in
        [(project(), "--tests --no-trace"), (project_with("trace = false"), "--tests")]
    {
        project.tidytest(args).run_to_end().exits(1).says("nextest run -j1");
        assert_eq!(project.report().origins(), ["io: app::io - -:- -", "unit: app - -:- -"]);
    }
    let project = project_with("untraced = ['app::io']");
    project.tidytest("--tests").run_to_end().exits(1);
    assert_eq!(
        project.report().origins(),
        ["io: app::io - -:- -", "unit: app leaks src/lib.rs:3 -"]
    );
    assert_eq!(project.report().0["traced"], false);
}

#[test]
fn under_another_tracer_it_says_so_and_still_finds_the_leak() {
    let project = Project::new("");
    let script = format!("'{}' exec -- touch stray; test $? = 1 && rm stray", tool().display());
    project
        .exec("", &script)
        .run_to_end()
        .exits(0)
        .says("the tests run untraced: another tracer is attached")
        .says("added  stray");
}

#[test]
fn a_sanitizer_build_runs_untraced() {
    let runtime = r#"#[unsafe(no_mangle)] extern "C" fn __sanitizer_print_stack_trace() {}
        #[used] #[unsafe(link_section = ".preinit_array")] static START: extern "C" fn() = __sanitizer_print_stack_trace;
        #[test] fn t() { assert!(std::fs::read_to_string("/proc/self/status").unwrap().contains("TracerPid:\t0")) }"#;
    Project::new(runtime)
        .tidytest("--lib")
        .run_to_end()
        .exits(0)
        .says("app ran untraced: it is built with a sanitizer");
}

#[test]
fn an_allowed_daemon_keeps_working_after_the_run_and_then_nothing_is_left() {
    let daemon = "until [ -e ../go ]; do sleep 0.01; done; touch $TMPDIR/work && echo later >../home/precious";
    let project = Project::new("").file("../daemon", daemon).file("../home/precious", "");
    // This returns only if nothing that stays holds the pipes.
    project.exec("--allow process:sh", "sh ../daemon >/dev/null 2>&1 &").run_to_end().exits(0);
    write(project.outside("go"), "");
    wait_until(|| project.read("../home/precious") == "later\n");
    wait_until(|| names(project.temp()).is_empty());
}

#[test]
fn a_glob_for_a_command_line_matches_the_program_by_any_path() {
    let project = Project::new("");
    let mut command = project.enter(Command::new(tool()));
    command
        .args(["--allow", "sleep *", "exec", "sh", "-c", "/bin/sleep 0.5 >/dev/null 2>&1 &"])
        .run_to_end()
        .exits(0);
    wait_until(|| names(project.temp()).is_empty());
}

#[test]
fn no_process_of_ours_waits_in_the_kernels_table_of_locks() {
    let test = r#"#[test] fn t() {
        sleep(Duration::from_millis(300));
        let runner = fs::read_to_string(format!("/proc/{}/stat", std::os::unix::process::parent_id())).unwrap().split(' ').nth(3).unwrap().to_owned();
        let locks = fs::read_to_string("/proc/locks").unwrap();
        let own: Vec<_> = locks.lines().filter(|line| line.contains(&format!(" {runner} "))).collect();
        assert!(!own.is_empty() && own.iter().all(|line| !line.contains("->")), "{locks}");
    }"#;
    Project::new(&format!("{PRELUDE}{test}"))
        .tidytest("--lib")
        .run_to_end()
        .exits(0)
        .prints("1 passed");
}

/// Runs its arguments with the system call that `DENY` numbers refused, as some containers do.
const CONTAINER: &str = r#"unsafe extern "C" { fn prctl(option: i32, ...) -> i32; }
    fn main() {
        let step = |code: u64, skip: u64, value: u64| code | skip << 24 | value << 32;
        let filter = [step(0x20, 0, 0), step(0x15, 1, env::var("DENY").unwrap().parse().unwrap()), step(6, 0, 0x50016), step(6, 0, 0x7fff0000)];
        unsafe { prctl(38, 1usize, 0usize, 0usize, 0usize); assert_eq!(prctl(22, 2usize, &[4, filter.as_ptr() as usize]), 0) };
        panic!("{}", std::os::unix::process::CommandExt::exec(Command::new(env::args().nth(1).unwrap()).args(env::args().skip(2))));
    }"#;

#[test]
fn where_a_container_refuses_what_tracing_needs_there_is_no_tracer_and_the_comparison_holds() {
    let project = Project::empty().file("../container.rs", &format!("{PRELUDE}{CONTAINER}"));
    project.shell("rustc --edition 2024 ../container.rs -o ../container");
    let numbers = if cfg!(target_arch = "x86_64") { ["310", "317"] } else { ["270", "277"] };
    for (number, name) in numbers.into_iter().zip(["process_vm_readv", "seccomp"]) {
        let mut command = project.enter(Command::new(project.outside("container")));
        command.env("DENY", number).arg(tool()).args([
            "exec",
            "sh",
            "-c",
            "grep TracerPid /proc/self/status; touch stray",
        ]);
        command
            .run_to_end()
            .exits(1)
            .prints("TracerPid:\t0")
            .says(&format!("untraced: {name} is not permitted"));
    }
}

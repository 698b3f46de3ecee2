//! Signals, crashes, debuggers, and what is left of scratch directories after each.

use std::os::unix::fs::{PermissionsExt, symlink};

use std::{env, fs};

use tidytest_tests::signals::*;
use tidytest_tests::{Run, names, twin, wait_until, write};

use crate::under;

const ALL: &str = "fixture tree temp processes isolate";

/// Tells the test that the twin runs, and waits to be let go.
fn hold() {
    fs::write("../pid.draft", std::process::id().to_string()).unwrap();
    fs::rename("../pid.draft", "../ready").unwrap();
    wait_until(|| fs::exists("../go").unwrap());
}

#[test]
fn an_interrupt_is_cleaned_up_after_and_raised_again() {
    let Some(twin) = twin(hold) else { return };
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        for send in [Job::signal, Job::signal_group] {
            let job = Job::start(&mut under(&twin, ALL), &twin.outside("ready"));
            send(&job, signal);
            job.wait().dies_of(signal).says("torn down");
            assert_eq!(names(twin.temp()), [""; 0]);
            fs::remove_file(twin.outside("ready")).unwrap();
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupt_reaches_the_tests_once() {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::time::Duration;

    static COUNT: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: i32) {
        COUNT.fetch_add(1, Ordering::SeqCst);
    }
    let Some(twin) = twin(|| {
        // SAFETY: the handler only adds to an atomic.
        unsafe { libc::signal(SIGINT, count as *const () as libc::sighandler_t) };
        fs::write("../ready", "").unwrap();
        wait_until(|| COUNT.load(Ordering::SeqCst) > 0);
        std::thread::sleep(Duration::from_millis(200));
        eprintln!("{} interrupt", COUNT.load(Ordering::SeqCst));
    }) else {
        return;
    };
    for send in [Job::signal, Job::signal_group] {
        let job = Job::start(&mut under(&twin, ALL), &twin.outside("ready"));
        send(&job, SIGINT);
        job.wait().exits(0).says("1 interrupt");
        fs::remove_file(twin.outside("ready")).unwrap();
    }
}

#[test]
fn a_crash_is_cleaned_up_after_and_raised_again() {
    let Some(twin) = twin(|| match env::var("CRASH").unwrap().as_str() {
        "abort" => std::process::abort(),
        // SAFETY: none; the twin is meant to crash here.
        _ => unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) },
    }) else {
        return;
    };
    for (crash, signal) in [("abort", SIGABRT), ("segfault", SIGSEGV)] {
        under(&twin, ALL).env("CRASH", crash).run_to_end().dies_of(signal).says("torn down");
        assert_eq!(names(twin.temp()), [""; 0]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn after_sigkill_the_tests_die_and_the_next_run_sweeps() {
    let Some(twin) = twin(hold) else { return };
    let job = Job::start(&mut under(&twin, ALL), &twin.outside("ready"));
    job.signal(SIGKILL);
    job.wait().dies_of(SIGKILL);
    let pid = fs::read_to_string(twin.outside("ready")).unwrap().parse().unwrap();
    wait_until(|| !is_running(pid));
    assert_eq!(names(twin.temp()).len(), 1);

    write(twin.outside("go"), "");
    under(&twin, ALL).run_to_end().exits(0);
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
fn runs_at_once_never_sweep_each_other() {
    let Some(twin) = twin(|| {
        let files = [env::temp_dir().join("mine"), env::home_dir().unwrap().join("mine")];
        files.iter().for_each(|file| fs::write(file, "").unwrap());
        if env::var_os("HOLD").is_some() {
            hold();
        }
        files.iter().for_each(|file| fs::remove_file(file).unwrap());
    }) else {
        return;
    };
    let held = Job::start(under(&twin, ALL).env("HOLD", "1"), &twin.outside("ready"));
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                (0..10).for_each(|_| drop(under(&twin, "temp isolate").run_to_end().exits(0)))
            });
        }
    });
    write(twin.outside("go"), "");
    held.wait().exits(0);
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
fn a_read_only_home_is_removed_and_the_target_of_a_link_is_untouched() {
    let mode = |mode| fs::Permissions::from_mode(mode);
    let Some(twin) = twin(|| {
        let home = env::home_dir().unwrap();
        write(home.join("locked/file"), "");
        symlink(fs::canonicalize("../mine").unwrap(), home.join("locked/link")).unwrap();
        for (path, bits) in [("locked/file", 0o400), ("locked", 0), ("", 0o500)] {
            fs::set_permissions(home.join(path), mode(bits)).unwrap();
        }
    }) else {
        return;
    };
    let (twin, mut command) = twin.without_root();
    write(twin.outside("mine/file"), "precious");
    fs::set_permissions(twin.outside("mine"), mode(0o777)).unwrap();
    let ran = command.env("LAYERS", "isolate").run_to_end().exits(0);
    assert_eq!(ran.stderr, "");
    assert_eq!(names(twin.temp()), [""; 0]);
    assert_eq!(fs::read_to_string(twin.outside("mine/file")).unwrap(), "precious");
    assert_eq!(twin.outside("mine").metadata().unwrap().permissions().mode() & 0o777, 0o777);
}

#[test]
fn a_long_temp_directory_does_not_break_a_socket() {
    let Some(twin) = twin(|| {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::net::UnixListener::bind(dir.path().join("server.sock")).unwrap();
    }) else {
        return;
    };
    let long = twin.outside(&"x".repeat(90));
    fs::create_dir(&long).unwrap();
    under(&twin, "temp").env("TMPDIR", long).run_to_end().exits(0);
}

#[test]
#[ignore = "needs gdb"]
fn a_breakpoint_in_a_test_hits() {
    #[inline(never)]
    fn stop_here() {
        let server = std::net::TcpStream::connect(env::var("SERVER").unwrap()).unwrap();
        eprintln!("{} in {}", std::io::read_to_string(server).unwrap(), env::var("HOME").unwrap());
        fs::write("stray", "").unwrap();
    }
    let Some(twin) = twin(stop_here) else { return };
    let own = env::current_exe().unwrap();
    let function = "break layers::endings::a_breakpoint_in_a_test_hits::stop_here";
    let args = [
        "-batch",
        "-ex",
        function,
        "-ex",
        "run",
        "-ex",
        "continue",
        "--args",
        own.to_str().unwrap(),
    ];
    let mut gdb = twin.command_for("gdb".as_ref(), &args);
    let ran = gdb.env("LAYERS", format!("{ALL} server")).run_to_end();
    let ran = ran.exits(0).prints("hit Breakpoint 1").says("hello in").says("/tidy-");
    ran.says("added  stray").prints("exited with code 01");
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
#[ignore = "needs strace"]
fn under_strace_a_leak_still_fails_the_run() {
    let Some(twin) = twin(|| fs::write("stray", "").unwrap()) else { return };
    let own = env::current_exe().unwrap();
    let mut strace =
        twin.command_for("strace".as_ref(), &["-f", "-o", "/dev/null", own.to_str().unwrap()]);
    strace.env("LAYERS", ALL).run_to_end().exits(1).says("added  stray");
}

#[test]
#[cfg(target_os = "linux")]
fn the_tests_inherit_no_descriptor_of_ours() {
    let Some(twin) = twin(|| {
        let open = fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|entry| entry.unwrap().path().read_link().ok());
        let ours: Vec<_> =
            open.filter(|target| target.to_string_lossy().contains("tidytest.lock")).collect();
        assert!(ours.is_empty(), "{ours:?}");
    }) else {
        return;
    };
    under(&twin, ALL).run_to_end().exits(0).prints("1 passed");
}

#[test]
#[cfg(target_os = "linux")]
fn the_sweep_keeps_a_file_that_a_killed_test_had_moved_to_temp() {
    let Some(twin) = twin(|| {
        if fs::rename("../mine", env::temp_dir().join("parked")).is_ok() {
            hold();
        }
    }) else {
        return;
    };
    write(twin.outside("mine"), "only copy");
    std::thread::sleep(std::time::Duration::from_millis(30));
    let job = Job::start(&mut under(&twin, ALL), &twin.outside("ready"));
    job.signal(SIGKILL);
    job.wait().dies_of(SIGKILL);
    under(&twin, ALL).run_to_end().exits(0).says("parked\", since it may be the only copy");
    under(&twin, ALL).run_to_end().exits(0).omits("parked");
    assert_eq!(
        tidytest_tests::contents(twin.temp()).into_values().flatten().collect::<Vec<_>>(),
        [b"only copy"]
    );
}

//! What is recorded and refused.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::UdpSocket;
use std::os::unix::fs::symlink;

use tidytest_trace::Tracing;

use crate::rig::Case;

#[inline(never)]
fn saves_a_file() {
    fs::write("watched/new", "").unwrap();
}

pub(crate) const CASES: &[Case] = &[
    (
        "a_call_is_recorded_with_its_real_result",
        || {
            fs::create_dir("watched/old/inside").unwrap_err();
            File::create_new("watched/old").unwrap_err();
            File::options().write(true).open("watched/old").unwrap();
            fs::remove_file("watched/none").unwrap_err();
        },
        |traced| {
            assert_eq!(traced.calls("watched/old"), "Create Taken, OpenForWriting Idle");
            assert_eq!(
                [traced.calls("watched/none"), traced.calls("watched/old/inside")],
                ["Remove Missing", ""]
            );
            assert_eq!(traced.authored(), [""; 0]);
            assert_eq!(traced.outcome, Tracing::Traced { denied: Vec::new() });
        },
    ),
    (
        "authors_follow_a_directory_that_moves",
        || {
            fs::create_dir("private/staging").unwrap();
            fs::write("private/staging/file", "").unwrap();
            fs::rename("private/staging", "watched/live").unwrap();
        },
        |traced| assert_eq!(traced.authored(), ["watched/live", "watched/live/file"]),
    ),
    (
        "an_old_file_is_protected_by_any_route_and_a_new_one_is_not",
        || {
            fs::write("protected/new", "").and_then(|()| fs::remove_file("protected/new")).unwrap();
            fs::hard_link("protected/old", "private/hard").unwrap();
            symlink("../protected", "private/soft").unwrap();
            for path in
                ["protected/old", "private/hard", "private/soft/old", "private/../protected/old"]
            {
                assert_eq!(fs::write(path, "").unwrap_err().kind(), ErrorKind::PermissionDenied);
            }
            assert_eq!(
                fs::remove_dir("protected/old").unwrap_err().kind(),
                ErrorKind::NotADirectory
            );
        },
        |traced| {
            assert_eq!(
                traced.trace.refused.keys().collect::<Vec<_>>(),
                [&traced.dir.join("protected/old")]
            );
            assert_eq!(fs::read(traced.dir.join("protected/old")).unwrap(), b"old");
        },
    ),
    ("a_site_has_its_function_and_its_line", saves_a_file, |traced| {
        let sites = &traced.trace.authors[traced.dir.join("watched/new").as_os_str()];
        let frames = traced.tracer.call_sites(sites).unwrap().frames;
        let own = frames
            .iter()
            .find(|frame| frame.function.as_deref() == Some("tracer::calls::saves_a_file"));
        assert_eq!(own.unwrap().line, Some(14));
    }),
    (
        "a_lock_counts_until_its_file_is_closed",
        || {
            let lock = File::create("private/lock").unwrap();
            lock.lock().unwrap();
            fs::write("private/inside", "").unwrap();
            drop(lock);
            fs::write("private/after", "").unwrap();
        },
        |traced| {
            let locks = |path| {
                traced
                    .trace
                    .caller(traced.trace.touches(&traced.dir.join(path))[0].site)
                    .locks
                    .len()
            };
            assert_eq!(["private/inside", "private/after"].map(locks), [1, 0]);
        },
    ),
    (
        "strict_rules_keep_a_files_change_time_and_refuse_what_cannot_be_followed",
        || {
            let linked = fs::hard_link("read-only/old", "private/hard");
            assert_eq!(linked.unwrap_err().kind(), ErrorKind::CrossesDevices);
            let same = fs::metadata("read-only/old").unwrap().permissions();
            fs::set_permissions("read-only/old", same).unwrap_err();
            // SAFETY: the call is refused, and would fail on its null pointer otherwise.
            unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, 0) };
            assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOSYS));
        },
        |traced| {
            assert_eq!(traced.trace.refused.len(), 1);
            assert_eq!(traced.trace.refused_unseen.len(), 1);
            assert!(traced.trace.blind_spots.is_empty());
        },
    ),
    (
        "a_refused_packet_is_recorded_and_never_sent",
        || {
            // A name server on loopback counts as the network.
            let sent = UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"?", "127.0.0.1:53");
            assert_eq!(sent.unwrap_err().kind(), ErrorKind::NetworkUnreachable);
        },
        |traced| assert_eq!(traced.trace.connections.len(), 1),
    ),
];

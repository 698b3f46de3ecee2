//! Scratch directories, through their public API.

use std::fs;
use std::time::Duration;

use testmain::scratch::{Scratch, SharedDir};

#[test]
fn a_second_name_of_an_older_file_goes_and_the_last_name_stays() {
    let older = tempfile::tempdir().unwrap();
    for name in ["linked", "moved"] {
        fs::write(older.path().join(name), name).unwrap();
    }
    std::thread::sleep(Duration::from_millis(30));
    let scratch = Scratch::new().unwrap();
    let dir = scratch.subdir("dir").unwrap();
    fs::rename(older.path().join("moved"), dir.join("moved")).unwrap();
    fs::write(dir.join("new"), "").unwrap();
    if cfg!(unix) {
        fs::hard_link(older.path().join("linked"), dir.join("linked")).unwrap();
    }
    scratch.close().unwrap();
    let left: Vec<_> = dir.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    fs::remove_dir_all(scratch.path()).unwrap();
    assert_eq!(left, ["moved"]);
}

/// Only Windows refuses to remove a file that is open.
#[test]
#[cfg(windows)]
fn a_file_that_is_closed_a_moment_later_is_removed() {
    use std::os::windows::fs::OpenOptionsExt;
    let scratch = Scratch::new().unwrap();
    let path = scratch.subdir("dir").unwrap().join("open");
    let file = fs::File::options().write(true).create_new(true).share_mode(0).open(&path).unwrap();
    assert!(fs::remove_file(&path).is_err());
    let closer = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(10));
        drop(file);
    });
    scratch.close().unwrap();
    closer.join().unwrap();
    assert!(!scratch.path().exists());
}

#[test]
fn records_from_many_writers_stay_whole_and_only_the_first_writes_once() {
    let dir = tempfile::tempdir().unwrap();
    let shared = SharedDir::at(dir.path());
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let shared = &shared;
            scope.spawn(move || {
                shared
                    .write_once("first", || {
                        shared.append("makers", &[writer]).map(|()| vec![writer])
                    })
                    .unwrap();
                (0..50).for_each(|_| shared.append("log", &[writer; 5000]).unwrap());
            });
        }
    });
    assert_eq!(shared.records("makers").unwrap(), [shared.read("first").unwrap().unwrap()]);
    let records = shared.records("log").unwrap();
    assert_eq!(records.len(), 200);
    assert!(records.iter().all(|record| *record == [record[0]; 5000]));
}

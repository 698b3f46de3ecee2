use std::{env, fs};

use tidytest_tests::{contents, names, twin, write};

#[test]
fn an_empty_directory_in_temp_fails_the_run() {
    let Some(twin) = twin(|| fs::create_dir(env::temp_dir().join("empty")).unwrap()) else {
        return;
    };
    twin.run().exits(1).says("left 1 entry in the temp directory\n  added  empty/\n");
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
fn a_directory_is_one_finding_and_even_read_only_ones_go() {
    let Some(twin) = twin(|| {
        let file = env::temp_dir().join("top/inner/file");
        write(&file, "");
        let mut permissions = file.metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(file, permissions).unwrap();
    }) else {
        return;
    };
    twin.run().exits(1).says("left 1 entry").says("added  top/\n         with inner\n");
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
fn what_was_in_the_real_temp_directory_is_neither_seen_nor_touched() {
    let Some(twin) = twin(|| {
        for name in ["TMPDIR", "TMP", "TEMP"] {
            assert_eq!(names(env::var_os(name).unwrap()), [""; 0]);
        }
        tempfile::tempdir().unwrap();
        write(env::temp_dir().join("a.allowed"), "");
    }) else {
        return;
    };
    write(twin.temp().join("tidy-mine/file"), "");
    twin.run().exits(0);
    assert_eq!(names(twin.temp().join("tidy-mine")), ["file"]);
}

#[test]
fn an_allowance_for_the_tree_does_not_cover_temp() {
    let Some(twin) = twin(|| write(env::temp_dir().join("logs/a"), "")) else { return };
    twin.run().exits(1).says("added  logs");
}

#[test]
fn a_file_that_a_failing_test_parked_in_temp_is_kept() {
    let Some(twin) = twin(|| {
        fs::rename("../moved", env::temp_dir().join("moved")).unwrap();
        fs::copy("copied", env::temp_dir().join("copied")).unwrap();
        fs::write("copied", "overwritten").unwrap();
        fs::write(env::temp_dir().join("litter"), "the test's own").unwrap();
        panic!("before it puts them back");
    }) else {
        return;
    };
    write(twin.outside("moved"), "only copy");
    write(twin.dir().join("copied"), "another");
    // A file system tells times apart only by its own ticks.
    std::thread::sleep(std::time::Duration::from_millis(30));
    twin.run().exits(101).says("may be the only copy");
    let mut kept: Vec<_> = contents(twin.temp()).into_values().flatten().collect();
    kept.sort();
    assert_eq!(kept, [&b"another"[..], b"only copy"]);
}

use std::{env, fs};

use tidytest_tests::{names, twin, write};

#[test]
fn an_empty_folder_in_temp_fails_the_run() {
    let Some(twin) = twin(|| fs::create_dir(env::temp_dir().join("empty")).unwrap()) else {
        return;
    };
    twin.run().exits(1).says("left 1 entry in the temp folder\n  added     empty\n");
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
fn only_top_level_entries_are_named_and_even_read_only_ones_go() {
    let Some(twin) = twin(|| {
        let file = env::temp_dir().join("top/inner/file");
        write(&file, "");
        let mut permissions = file.metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(file, permissions).unwrap();
    }) else {
        return;
    };
    twin.run().exits(1).says("added     top\n").omits("inner");
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
fn what_was_in_the_real_temp_folder_is_neither_seen_nor_touched() {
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
    twin.run().exits(1).says("added     logs");
}

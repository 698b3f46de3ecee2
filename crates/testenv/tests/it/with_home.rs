use std::path::{Path, PathBuf};
use std::{env, fs};

use testenv::with_home;
use tidytest_tests::{Run, twin, wait_until, write};

fn sandbox() -> PathBuf {
    env::var_os(testenv::MARKER).unwrap().into()
}

/// Under `MEET`, waits until all three tests are inside their homes at once.
fn meet(name: &str) {
    if env::var_os("MEET").is_some() {
        write(sandbox().join("met").join(name), "");
        wait_until(|| fs::read_dir(sandbox().join("met")).unwrap().count() == 3);
    }
}

fn sees_its_own_home(name: &str) {
    let home = sandbox().join(name);
    with_home(&home, || {
        meet(name);
        assert_eq!(env::home_dir().unwrap(), home);
        assert!(Path::new(&env::var_os("XDG_CONFIG_HOME").unwrap()).starts_with(&home));
        fs::write(home.join("ran"), "").unwrap();
    });
    assert!(home.join("ran").exists());
    assert_eq!(env::home_dir().unwrap(), sandbox());
}

#[test]
fn trio_first_sees_its_own_home() {
    sees_its_own_home("first");
}

#[test]
fn trio_second_sees_its_own_home() {
    sees_its_own_home("second");
}

#[test]
fn trio_neighbour_keeps_the_shared_home() {
    meet("neighbour");
    assert_eq!(env::home_dir().unwrap(), sandbox());
}

#[test]
fn those_three_hold_while_they_run_at_the_same_moment() {
    let mut trio = std::process::Command::new(env::current_exe().unwrap());
    trio.args(["::trio_", "--test-threads=3"])
        .env("MEET", "1")
        .env_remove("TIDYTEST_CHILD")
        .env_remove(testenv::MARKER);
    trio.run_to_end().exits(0).prints("3 passed");
}

#[test]
#[should_panic(expected = "from inside")]
fn should_panic_sees_the_message() {
    with_home(sandbox().join("panics"), || panic!("from inside"));
}

#[test]
fn output_and_a_panic_show_once() {
    let Some(twin) = twin(|| {
        with_home(sandbox().join("talks"), || {
            println!("said inside");
            panic!("failed inside");
        });
    }) else {
        return;
    };
    let ran = twin.run().exits(101).says("with_home.rs:");
    assert_eq!(
        (ran.stdout.matches("said inside").count(), ran.stderr.matches("failed inside").count()),
        (1, 1)
    );
    assert_eq!(ran.stdout.matches("running 1 test").count(), 1);
}

#[test]
#[cfg(unix)]
fn a_directory_with_a_random_name_is_the_home() {
    let dir = tempfile::tempdir().unwrap();
    with_home(&dir, || fs::write(env::home_dir().unwrap().join("made"), "").unwrap());
    assert!(dir.path().join("made").exists());
}

#[test]
#[cfg(unix)]
fn a_directory_that_the_test_removes_by_hand_is_not_left_behind() {
    let Some(twin) = twin(|| {
        let dir = env::temp_dir().join(format!("home-{}", std::process::id()));
        fs::create_dir(&dir).unwrap();
        with_home(&dir, || {});
        fs::remove_dir_all(dir).unwrap();
    }) else {
        return;
    };
    twin.run().exits(0);
    assert_eq!(tidytest_tests::names(twin.temp()), [""; 0]);
}

#[test]
fn the_applications_own_variables_follow() {
    let home = sandbox().join("follows");
    with_home(&home, || {
        for name in ["APP_DATA", "XDG_BIN_HOME", "TMUX_TMPDIR"] {
            assert!(Path::new(&env::var_os(name).unwrap()).starts_with(&home), "{name}");
        }
    });
}

#[test]
#[cfg(unix)]
fn both_names_of_a_random_directory_in_temp_reach_the_same_files() {
    let dir = tempfile::tempdir().unwrap();
    with_home(&dir, || {
        fs::write(env::home_dir().unwrap().join("made"), "").unwrap();
        fs::rename(dir.path().join("made"), dir.path().join("seen")).unwrap();
    });
    assert!(dir.path().join("seen").exists());
}

#[test]
fn a_directory_that_the_second_process_chooses_is_left_as_it_is() {
    let Some(twin) = twin(|| {
        let dir = env::current_dir().unwrap().join(format!("home-{}", std::process::id()));
        write(dir.join("mine"), "precious");
        with_home(&dir, || {});
    }) else {
        return;
    };
    twin.run().exits(0);
    let files: Vec<_> = tidytest_tests::contents(twin.dir()).into_values().flatten().collect();
    assert_eq!(files, [b"precious"; 2]);
}

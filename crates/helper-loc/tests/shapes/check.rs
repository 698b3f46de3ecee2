//! Each shape runs again in a process of its own, once for each way to fail.

use std::env;
use std::process::Command;

use helper_loc::T;

const SOURCE: &str = include_str!("main.rs");

/// Runs `body` where it is meant to fail, and otherwise checks where that failure is reported.
pub(crate) fn shape(body: impl FnOnce(&T)) -> helper_loc::Outcome {
    let fails = is_meant_to_fail();
    helper_loc::run(|t| {
        if fails {
            body(t)
        }
    })
}

/// For a shape that is the test function itself: a `T` where it is meant to fail.
pub(crate) fn bare_shape() -> Option<T> {
    let mut kept = None;
    let _ = shape(|t| kept = Some(t.clone()));
    kept
}

fn is_meant_to_fail() -> bool {
    if env::var_os("FAIL_BY").is_some() {
        return true;
    }
    let thread = std::thread::current();
    let name = thread.name().unwrap();
    let lines =
        SOURCE.lines().zip(1..).skip_while(|(line, _)| !line.contains(&format!("fn {name}(")));
    let number = lines
        .filter(|(line, _)| line.ends_with("// here"))
        .map(|(_, number)| number)
        .next()
        .unwrap();
    let wanted = format!("{}:{number}:", file!().replace("check.rs", "main.rs"));
    for way in ["T", "panic"] {
        let mut again = Command::new(env::current_exe().unwrap());
        let output = again
            .args(["--exact", name, "--show-output"])
            .env("FAIL_BY", way)
            .env("RUST_BACKTRACE", "0")
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        let find = |pick: fn(&str) -> Option<&str>| {
            stdout.lines().find_map(pick).unwrap_or_else(|| panic!("{stdout}"))
        };
        let place = match way {
            "T" => find(|line| Some(line.split_once(": error: ")?.0)),
            _ => find(|line| line.split_once(" panicked at ")?.1.strip_suffix(':')),
        };
        let is_exact = place.replace('\\', "/").starts_with(&wanted.replace('\\', "/"))
            && !place.contains("approximate");
        let is_honest = place.ends_with(" (approximate)")
            || place == find(|line| line.strip_prefix("compiler: "));
        // Set for a profile with less debug info, or with optimisation.
        let is_lenient = env::var_os("LENIENT").is_some();
        assert!(
            !output.status.success() && (is_exact || is_lenient && is_honest),
            "by {way}: wanted {wanted}\n{stdout}"
        );
    }
    false
}

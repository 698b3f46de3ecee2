use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Writes a file, and the directories above it.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// The sorted names in a directory.
pub fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

/// Every entry under a directory, with the bytes of those that are files.
pub fn contents(dir: impl AsRef<Path>) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(dir.as_ref()).into_iter().map(Result::unwrap);
    entries.map(|entry| (entry.relative_path().to_owned(), fs::read(entry.path()).ok())).collect()
}

/// Waits for something that another process does. The limit only turns a hang into a failure.
#[track_caller]
pub fn wait_until(mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(90), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use shardio::{Error, MAX_LINE, Reader, Record, Writer};

use crate::{Note, note};

/// This test again, in a process where `NOTES_DIR` is `dir`.
fn again(mut command: Command, dir: impl AsRef<Path>) -> Command {
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture", "--quiet"]);
    command.env("NOTES_DIR", dir.as_ref()).stdout(Stdio::null());
    command
}

fn own() -> Command {
    Command::new(env::current_exe().unwrap())
}

fn is_again() -> bool {
    env::var_os("NOTES_DIR").is_some()
}

/// In a process of its own, since `release` reaches every writer of one.
fn alone(body: impl FnOnce(&Path)) {
    if let Some(dir) = env::var_os("NOTES_DIR") {
        return body(dir.as_ref());
    }
    let dir = tempfile::tempdir().unwrap();
    assert!(again(own(), dir.path().join("new")).status().unwrap().success());
}

#[test]
fn eight_processes_of_eight_threads_lose_no_line() {
    if is_again() {
        let write = |thread| {
            let writer = Writer::from_env().unwrap();
            (0..500).for_each(|n| {
                writer.write(&note(format!("{} {thread} {n}", std::process::id()))).unwrap()
            });
        };
        return std::thread::scope(|scope| {
            (0..8).for_each(|thread| drop(scope.spawn(move || write(thread))))
        });
    }
    let dir = tempfile::tempdir().unwrap();
    let children: Vec<_> = (0..8).map(|_| again(own(), &dir).spawn().unwrap()).collect();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    let notes = Reader::new().merged::<Note>(&dir).unwrap();
    assert_eq!(notes.len(), 32_000);
    assert_eq!(notes.into_iter().map(|note| note.text).collect::<HashSet<_>>().len(), 32_000);
    assert_eq!(shardio::shards::<Note>(&dir).unwrap().len(), 8);
}

#[test]
fn every_acknowledged_line_survives_a_kill() {
    if is_again() {
        let writer = Writer::from_env().unwrap();
        for n in 0.. {
            writer.write(&note(n)).unwrap();
            eprintln!("{n}");
        }
    }
    let dir = tempfile::tempdir().unwrap();
    let mut child = again(own(), &dir).stderr(Stdio::piped()).spawn().unwrap();
    let mut acknowledged =
        BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    acknowledged.nth(1000).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    let count = 1001 + acknowledged.count();
    let notes = Reader::new().allow_torn().merged::<Note>(&dir).unwrap();
    assert!(notes[..count] == (0..count).map(note).collect::<Vec<_>>());
}

#[test]
#[cfg(unix)]
fn a_write_that_fails_halfway_is_reported_once_and_nothing_follows_it() {
    if let Some(dir) = env::var_os("NOTES_DIR") {
        let writer = Writer::from_env().unwrap();
        writer.write(&note("whole")).unwrap();
        let mut reports = Vec::new();
        writer.write_or_report(&note("x".repeat(5000)), |error: &Error| {
            reports.push(error.to_string())
        });
        // With room again, only the writer's own rule holds the next line back.
        let shard = fs::File::options()
            .write(true)
            .open(&shardio::shards::<Note>(dir).unwrap()[0])
            .unwrap();
        assert!(shard.metadata().unwrap().len() > 30);
        shard.set_len(30).unwrap();
        writer.write_or_report(&note("later"), |error: &Error| reports.push(error.to_string()));
        assert!(matches!(writer.write(&note("later")), Err(Error::Dead(_))));
        return assert!(reports.len() == 1 && reports[0].contains("notes-"), "{reports:?}");
    }
    let dir = tempfile::tempdir().unwrap();
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$0\" \"$@\""])
        .arg(env::current_exe().unwrap());
    let output = again(limited, &dir).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let shard = Reader::new().allow_torn().by_shard::<Note>(&dir).unwrap().remove(0);
    assert_eq!((shard.records, shard.torn_line), (vec![note("whole")], Some(2)));
    assert_eq!(shard.path.metadata().unwrap().len(), 30);
}

#[test]
fn a_refused_record_costs_only_its_own_line_and_identical_lines_are_kept() {
    alone(|dir| {
        let writer = Writer::from_env().unwrap();
        let longest = "x".repeat(MAX_LINE - "{\"text\":\"\"}\n".len());
        for refused in [note("invalid"), note(longest.clone() + "x")] {
            assert!(matches!(writer.write(&refused), Err(Error::Refused(_))));
        }
        assert!(!dir.exists(), "the shard is made at the first line");
        let kept = [note("same"), note("same"), note(longest)];
        kept.iter().for_each(|note| writer.write(note).unwrap());
        assert!(Reader::new().merged::<Note>(dir).unwrap() == kept);
    });
}

#[test]
fn an_unset_or_empty_variable_switches_recording_off() {
    let writer = Writer::from_env().unwrap();
    assert!(!writer.is_on());
    writer.write(&note("invalid")).unwrap();
    if !is_again() {
        assert!(again(own(), "").status().unwrap().success());
    }
}

#[test]
fn a_relative_directory_is_refused_with_the_variables_name() {
    let error = Writer::<Note>::in_dir("out").unwrap_err().to_string();
    assert!(error.starts_with("NOTES_DIR must be an absolute path"), "{error}");
}

#[test]
fn two_kinds_of_record_never_mix() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Other {}
    impl Record for Other {
        const PREFIX: &str = "notes_too-";
        const DIR_VARIABLE: &str = "NOTES_DIR";
    }
    alone(|dir| {
        Writer::from_env().unwrap().write(&note("a")).unwrap();
        Writer::from_env().unwrap().write(&Other {}).unwrap();
        assert_eq!(Reader::new().merged::<Note>(dir).unwrap(), [note("a")]);
        assert_eq!(Reader::new().merged::<Other>(dir).unwrap().len(), 1);
    });
}

#[test]
fn after_release_the_directory_can_go_and_a_writer_starts_a_new_shard() {
    alone(|dir| {
        let writer = Writer::from_env().unwrap();
        for text in ["first", "second", "third"] {
            writer.write(&note(text)).unwrap();
            assert_eq!(Reader::new().merged::<Note>(dir).unwrap(), [note(text)]);
            shardio::release();
            fs::remove_dir_all(dir).unwrap();
        }
    });
}

#[test]
fn a_number_that_json_cannot_hold_is_refused_at_any_depth() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Sample {
        mean: f64,
        peaks: Vec<Option<f32>>,
    }
    impl shardio::Record for Sample {
        const PREFIX: &str = "samples-";
        const DIR_VARIABLE: &str = "SAMPLES_DIR";
    }
    let dir = tempfile::tempdir().unwrap();
    let writer = Writer::in_dir(&dir).unwrap();
    let sample = |mean, peak| Sample { mean, peaks: vec![None, Some(peak)] };
    for (bad, number) in [(sample(f64::NAN, 1.0), "NaN"), (sample(1.0, f32::INFINITY), "inf")] {
        let error = writer.write(&bad).unwrap_err().to_string();
        assert_eq!(error, format!("cannot write the record: JSON cannot hold the number {number}"));
    }
    writer.write(&sample(1.0, 2.0)).unwrap();
    assert_eq!(Reader::new().merged::<Sample>(&dir).unwrap(), [sample(1.0, 2.0)]);
}

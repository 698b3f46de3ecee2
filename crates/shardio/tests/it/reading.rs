use std::fs;
use std::io::Write;

use shardio::{Error, MAX_LINE, Part, Reader, Stream};
use tempfile::TempDir;

use crate::{Note, note};

fn dir_with(content: impl AsRef<[u8]>) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("notes-1.jsonl"), content).unwrap();
    dir
}

fn read(content: impl AsRef<[u8]>) -> Result<Vec<Note>, Error> {
    Reader::new().merged(dir_with(content))
}

fn line(text: &str) -> String {
    format!("{{\"text\":\"{text}\"}}\n")
}

#[test]
fn shards_come_sorted_from_subdirectories_and_other_files_are_left_out() {
    let dir = dir_with(line("first"));
    fs::create_dir_all(dir.path().join("sub/notes-directory.jsonl")).unwrap();
    fs::write(dir.path().join("sub/notes-0.jsonl"), line("second")).unwrap();
    for other in ["other-1.jsonl", "notes-1.jsonl.bak", "._notes-1.jsonl", "notes-1xjsonl"] {
        fs::write(dir.path().join(other), "not ours").unwrap();
    }
    let shards = Reader::new().by_shard::<Note>(&dir).unwrap();
    let found: Vec<_> =
        shards.iter().map(|shard| (shard.path.clone(), shard.records.clone())).collect();
    let expected = [("notes-1.jsonl", "first"), ("sub/notes-0.jsonl", "second")];
    assert_eq!(found, expected.map(|(path, text)| (dir.path().join(path), vec![note(text)])));
}

#[test]
fn a_dir_with_no_shard_names_the_pattern_and_the_variable() {
    let dir = tempfile::tempdir().unwrap();
    for dir in [dir.path(), &dir.path().join("missing")] {
        let error = Reader::new().merged::<Note>(dir).unwrap_err().to_string();
        assert!(error.contains("notes-*.jsonl") && error.contains("NOTES_DIR"), "{error}");
    }
}

#[test]
fn a_file_as_editors_save_it_reads_like_the_clean_one() {
    let longest = "x".repeat(MAX_LINE - line("").len());
    let clean = line(&longest) + &line("é");
    for saved in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("\n{}\n", clean.replace('\n', "\n \t\n")),
        clean.trim_end().to_owned(),
    ] {
        assert!(read(saved).unwrap() == [note(&longest), note("é")]);
    }
}

#[test]
fn a_bad_line_is_named_with_its_file_line_and_cause() {
    let deep = format!("{{\"text\":\"\",\"unknown\":{}{}}}", "[".repeat(200), "]".repeat(200));
    for (bad, cause) in [
        (&b"{\"text\":\"cut"[..], "EOF while parsing a string (column 12)"),
        (b"{\"text\":1}", "invalid type"),
        (b"{\"text\":\"\"} and more", "trailing characters"),
        (b"{\"text\":\"invalid\"}", "that text is not allowed"),
        (b"\xe9{}", "byte 1 is not UTF-8"),
        (deep.as_bytes(), "deeper than 100 levels"),
        (&[b'['; 500_000], "deeper than 100 levels"),
        (line(&"x".repeat(MAX_LINE - 11)).trim_end().as_bytes(), "longer than 1 MiB"),
    ] {
        let dir =
            dir_with([line("a").as_bytes(), b"\n", bad, b"\n", line("b").as_bytes()].concat());
        let error = Reader::new().allow_torn().merged::<Note>(&dir).unwrap_err().to_string();
        assert!(error.contains("notes-1.jsonl:3: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn brackets_in_a_string_are_not_nesting() {
    let text = format!("\\\"{}", "[".repeat(300));
    assert_eq!(read(line(&text)).unwrap()[0].text.len(), 301);
}

#[test]
fn a_shard_cut_at_any_byte_of_its_last_line_is_torn_until_the_record_is_whole() {
    let first = line("first");
    let last = r#"{"n":-12.5e+3,"b":[true,null,{}],"text":"é€😀 \u00e9 \ud83d\ude00 \"}"}"#;
    for cut in 1..last.len() {
        let dir = dir_with([first.as_bytes(), &last.as_bytes()[..cut]].concat());
        let strict = Reader::new().merged::<Note>(&dir);
        assert!(matches!(strict, Err(Error::Torn { line: 2, .. })), "cut at {cut}: {strict:?}");
        let kept = Reader::new().allow_torn().by_shard::<Note>(&dir).unwrap().remove(0);
        assert_eq!((kept.records, kept.torn_line), (vec![note("first")], Some(2)));
    }
    assert_eq!(read(first + last).unwrap().len(), 2);
}

#[test]
#[cfg(unix)]
fn a_line_of_a_gibibyte_is_refused_without_being_read() {
    // A pipe shows how much was taken: its writer fails once the reader has gone.
    let dir = tempfile::tempdir().unwrap();
    let pipe = dir.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::thread::scope(|scope| {
        let feeder = scope.spawn(|| {
            let mut pipe = fs::File::options().write(true).open(&pipe).unwrap();
            (0..1 << 14).take_while(|_| pipe.write_all(&[b'x'; 1 << 16]).is_ok()).count() << 16
        });
        let error = Stream::open(&pipe).unwrap().read::<Note>().unwrap_err();
        assert!(error.to_string().ends_with(":1: the line is longer than 1 MiB"), "{error}");
        assert!(feeder.join().unwrap() < 2 * MAX_LINE);
    });
}

#[test]
fn a_stream_goes_on_after_a_bad_line() {
    let dir = dir_with("x".repeat(3 * MAX_LINE) + "\nbad\n");
    let path = dir.path().join("notes-1.jsonl");
    fs::File::options().append(true).open(&path).unwrap().write_all(line("a").as_bytes()).unwrap();
    let mut stream = Stream::open(path).unwrap();
    assert!(matches!(stream.read::<Note>(), Err(Error::BadLine { line: 1, .. })));
    assert!(matches!(stream.read::<Note>(), Err(Error::BadLine { line: 2, .. })));
    assert_eq!([stream.read().unwrap(), stream.read().unwrap()], [Some(note("a")), None]);
}

#[test]
fn parts_of_any_size_hold_each_line_once_and_number_it_truly() {
    let content =
        [line("a"), "\r\n".into(), line("a longer one"), "bad\n".into(), line("z")].concat();
    let dir = dir_with(content.trim_end());
    for size in 1..=content.len() as u64 {
        let mut seen = Vec::new();
        for part in Part::split(dir.path().join("notes-1.jsonl"), size).unwrap() {
            let mut stream = part.open().unwrap();
            seen.extend(std::iter::from_fn(|| stream.read::<Note>().transpose()).map(|item| {
                match item {
                    Ok(note) => note.text,
                    Err(Error::BadLine { line, .. }) => format!("line {line}"),
                    Err(error) => panic!("{error}"),
                }
            }));
        }
        assert_eq!(seen, ["a", "a longer one", "line 4", "z"], "parts of {size}");
    }
}

#[test]
fn utf16_is_refused_by_name() {
    for text in [line("a"), format!("\u{feff}{}", line("a"))] {
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let error = read(Vec::from_iter(text.encode_utf16().flat_map(bytes))).unwrap_err();
            assert!(
                error.to_string().ends_with(":1: it is UTF-16; save the file as UTF-8"),
                "{error}"
            );
        }
    }
}

#[test]
#[cfg(unix)]
fn directories_that_link_to_each_other_are_read_once() {
    let dir = tempfile::tempdir().unwrap();
    for from in 0..50 {
        let sub = dir.path().join(from.to_string());
        fs::create_dir(&sub).unwrap();
        fs::write(sub.join("notes-1.jsonl"), line("a")).unwrap();
        for to in 0..=50 {
            std::os::unix::fs::symlink(format!("../{to}"), sub.join(format!("to-{to}"))).unwrap();
        }
    }
    for start in [dir.path().to_owned(), dir.path().join("7")] {
        assert_eq!(shardio::shards::<Note>(start).unwrap().len(), 50);
    }
}

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{Error, MAX_LINE, Record, limits};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// A line at the limit still reads after an editor has added a byte-order mark and a CR.
const MOST_HELD: u64 = (MAX_LINE + BOM.len() + 1) as u64;
const BUFFER: usize = 64 << 10;

/// The lines of a shard that start within some range of its bytes.
#[derive(Clone, Debug)]
pub struct Part {
    path: PathBuf,
    start: u64,
    end: u64,
    size: u64,
}

impl Part {
    /// Cuts a shard into parts of `size` bytes. Each line is in exactly one.
    pub fn split(path: impl AsRef<Path>, size: u64) -> Result<Vec<Self>, Error> {
        let (path, size) = (path.as_ref(), size.max(1));
        let len = fs_err::metadata(path)?.len();
        let part = |index| {
            let start = index * size;
            let end = if len - start <= size { u64::MAX } else { start + size };
            Self { path: path.to_owned(), start, end, size: size.min(len - start) }
        };
        Ok((0..len.div_ceil(size).max(1)).map(part).collect())
    }

    /// Its share of the shard's bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Starts reading it.
    pub fn open(&self) -> Result<Stream, Error> {
        let mut stream = Stream::open(&self.path)?;
        stream.end = self.end;
        // The line that is under way belongs to the part before.
        if let Some(before) = self.start.checked_sub(1) {
            stream.file.seek(SeekFrom::Start(before))?;
            stream.position = before;
            stream.skip_rest_of_line()?;
        }
        Ok(stream)
    }
}

/// Reads a shard one line at a time.
///
/// CRLF, blank lines, a byte-order mark and a missing final newline change nothing.
#[derive(Debug)]
pub struct Stream {
    file: BufReader<fs_err::File>,
    line: Vec<u8>,
    position: u64,
    end: u64,
    /// The last line was too long, and is not yet read to its end.
    is_within_line: bool,
    /// An offset with the number of its line, so that errors are numbered in one pass.
    numbered: std::cell::Cell<(u64, u64)>,
}

impl Stream {
    /// Opens a whole shard.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = BufReader::with_capacity(BUFFER, fs_err::File::open(path.as_ref())?);
        Ok(Self {
            file,
            line: Vec::new(),
            position: 0,
            end: u64::MAX,
            is_within_line: false,
            numbered: (0, 1).into(),
        })
    }

    /// The next record, which may borrow from the line. After a bad line, reading can go on.
    pub fn read<'line, R: Record + Deserialize<'line>>(
        &'line mut self,
    ) -> Result<Option<R>, Error> {
        let Some(start) = self.next_line()? else { return Ok(None) };
        let is_last = !self.line.ends_with(b"\n");
        let json = content(&self.line);
        let parsed = match self.is_within_line {
            true => Err(Fault::Bad(limits::too_long())),
            false => parse(json, is_last),
        };
        parsed.map(Some).or_else(|fault| {
            let (path, line) = (self.file.get_ref().path().to_owned(), self.number_of(start)?);
            Err(match fault {
                Fault::Torn => Error::Torn { path, line },
                Fault::Bad(cause) => Error::BadLine { path, line, cause },
            })
        })
    }

    /// Loads the next line that is not blank, and gives its offset.
    fn next_line(&mut self) -> io::Result<Option<u64>> {
        if std::mem::take(&mut self.is_within_line) {
            self.skip_rest_of_line()?;
        }
        while self.position < self.end {
            let start = self.position;
            self.line.clear();
            let length = self.read_line()?;
            self.position += length;
            self.is_within_line = length == MOST_HELD && !self.line.ends_with(b"\n");
            if length == 0 {
                break;
            } else if self.is_within_line || !content(&self.line).trim_ascii_start().is_empty() {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }

    /// Reads to the end of the line, or as much as is held of one, and gives that length.
    fn read_line(&mut self) -> io::Result<u64> {
        // Most lines lie whole in the buffer, and std's own search for their end uses no vector code.
        if let Some(last) = memchr::memchr(b'\n', self.file.buffer()) {
            self.line.extend_from_slice(&self.file.buffer()[..=last]);
            self.file.consume(last + 1);
        } else {
            (&mut self.file).take(MOST_HELD).read_until(b'\n', &mut self.line)?;
        }
        Ok(self.line.len() as u64)
    }

    fn skip_rest_of_line(&mut self) -> io::Result<()> {
        let room = self.end.saturating_sub(self.position);
        self.position += (&mut self.file).take(room).skip_until(b'\n')? as u64;
        Ok(())
    }

    /// A part does not know how many lines come before it, so they are counted only for an error.
    fn number_of(&self, offset: u64) -> io::Result<u64> {
        let (from, mut number) = self.numbered.get();
        if offset == from {
            return Ok(number);
        }
        let mut file = fs_err::File::open(self.file.get_ref().path())?;
        file.seek(SeekFrom::Start(from))?;
        let mut before = BufReader::with_capacity(BUFFER, file.take(offset - from));
        while before.skip_until(b'\n')? > 0 {
            number += 1;
        }
        self.numbered.set((offset, number));
        Ok(number)
    }
}

enum Fault {
    Torn,
    Bad(String),
}

fn content(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii_end()
}

fn parse<'line, R: Record + Deserialize<'line>>(
    json: &'line [u8],
    is_last: bool,
) -> Result<R, Fault> {
    if matches!(json, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..]) {
        return Err(Fault::Bad("it is UTF-16; save the file as UTF-8".to_owned()));
    }
    limits::check(json).map_err(Fault::Bad)?;
    let text = str::from_utf8(json).map_err(|error| match error.error_len() {
        None if is_last => Fault::Torn,
        _ => Fault::Bad(format!(
            "byte {} is not UTF-8; save the file as UTF-8",
            error.valid_up_to() + 1
        )),
    })?;
    let record: R = serde_json::from_str(text).map_err(|error| {
        // serde_json calls a number invalid if it is cut short in a field that it skips.
        let is_cut_number = error.is_syntax()
            && error.column() == text.len()
            && error.to_string().starts_with("invalid number");
        if is_last && (error.is_eof() || is_cut_number) {
            return Fault::Torn;
        }
        let (cause, column) = (error.to_string(), error.column());
        let kind = if error.is_data() { "" } else { "not JSON: " };
        Fault::Bad(format!(
            "{kind}{} (column {column})",
            cause.trim_end_matches(&format!(" at line 1 column {column}"))
        ))
    })?;
    record.validate().map_err(Fault::Bad)?;
    Ok(record)
}

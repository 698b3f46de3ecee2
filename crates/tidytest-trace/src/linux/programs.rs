//! Records the programs that tests start, and how they name them.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::calls::PathArg;
use super::log::{Shared, add_site};
use super::resolve::View;
use crate::{Program, Site};

/// The kernel reads no more of a script's first line.
const LONGEST_SHEBANG: u64 = 256;

/// The program at `path`, and the interpreter that the kernel will start for it. There are none if it
/// is missing, as for each miss in a search of `PATH`.
pub(super) fn find(view: View<'_>, path: PathArg, arguments: u64) -> Vec<Program> {
    let path = view.text(path.text).and_then(|text| view.without_dots(path.dir, &text));
    let Some(path) = path.ok().filter(|path| !view.is_served_by_tests(path) && path.is_file())
    else {
        return Vec::new();
    };
    let name = view
        .tid
        .read_array(arguments)
        .ok()
        .and_then(|first| view.text(u64::from_ne_bytes(first)).ok());
    let mut start = Vec::new();
    let _ = File::open(&path).and_then(|file| file.take(LONGEST_SHEBANG).read_to_end(&mut start));
    let interpreter = start
        .strip_prefix(b"#!")
        .and_then(|line| line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty()));
    let interpreter = interpreter
        .map(|word| Program { path: std::ffi::OsStr::from_bytes(word).into(), is_by_name: false });
    let is_by_name = name.is_some_and(|name| path.file_name().map(Path::new) == Some(&name));
    [Program { path: path.into(), is_by_name }].into_iter().chain(interpreter).collect()
}

pub(super) fn record(shared: &Shared, programs: Vec<Program>, site: Site) {
    let mut log = shared.log();
    programs
        .into_iter()
        .for_each(|program| add_site(log.trace.programs.entry(program).or_default(), site));
}

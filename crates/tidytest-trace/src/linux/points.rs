//! Finds the places in a program at which its tests are to pause.

use std::fs::File;
use std::io;
use std::path::Path;

use addr2line::{Loader, Location};
use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};

use crate::{Pause, Points};

/// The ends of the names of std's functions, in any recent version. Those of libc are no place to
/// pause, since std calls them with a lock held that every other test may need.
const STD_FUNCTIONS: [(&str, Pause); 10] = [
    ("::getenv", Pause::ReadVariable),
    ("::env::_var_os", Pause::ReadVariable),
    ("::env::_var", Pause::ReadVariable),
    ("::setenv", Pause::WriteVariable),
    ("::unsetenv", Pause::WriteVariable),
    ("::env::_set_var", Pause::WriteVariable),
    ("::env::_remove_var", Pause::WriteVariable),
    ("std::time::SystemTime::now", Pause::Clock),
    ("std::time::SystemTime::elapsed", Pause::Clock),
    ("rust_begin_unwind", Pause::Panic),
];
const STD_CRATES: [&str; 5] = ["std::", "<std::", "core::", "test::", "std_detect::"];
/// Where debug information has the sources of std, whose lines are inlined into any function.
const TOOLCHAIN: [&str; 2] = ["/rustc/", "/rust/deps/"];

/// The points of `program`. `is_wanted` is asked about each line in the functions of `crates`.
pub fn points(
    program: &Path,
    crates: &[String],
    mut is_wanted: impl FnMut(&str, u32) -> bool,
) -> io::Result<Points> {
    let cache = ReadCache::new(File::open(program)?);
    let elf = object::File::parse(&cache).map_err(io::Error::other)?;
    let lines = Loader::new(program).map_err(|error| io::Error::other(error.to_string()))?;
    let writable = [".data", ".bss"].map(|name| Some(elf.section_by_name(name)?.index()));
    let mut points = Points::default();
    for symbol in elf.symbols().filter(|symbol| symbol.size() > 0) {
        let (name, range) =
            (symbol.name().unwrap_or_default(), symbol.address()..symbol.address() + symbol.size());
        let plain = || addr2line::demangle_auto(name.into(), None);
        if symbol.kind() == SymbolKind::Data && writable.contains(&symbol.section_index()) {
            let plain = plain();
            if !STD_CRATES.iter().any(|start| plain.starts_with(start)) {
                points.statics.push(range);
            }
        } else if symbol.kind() != SymbolKind::Text {
        } else if ["env", "unwind", "SystemTime"].iter().any(|word| name.contains(word))
            && let Some(pause) = std_pause(&plain().replace(['<', '>'], ""))
        {
            points.code.insert(range.start, pause);
        } else {
            let is_own =
                crates.iter().any(|own| name.contains(own.as_str()) && has_crate(&plain(), own));
            let rows = || {
                let all = lines.find_location_range(range.start, range.end).into_iter().flatten();
                all.filter(|(address, ..)| range.contains(address))
            };
            // An optimised test is inlined into the shim that calls it.
            if !is_own && (!name.contains("FnOnce9call_once") || rows().all(|row| is_std(&row.2))) {
                continue;
            }
            let (mut seen, mut last) = (HashMap::default(), None);
            for (address, _, place) in rows() {
                let place =
                    if is_std(&place) { caller_outside_std(&lines, address) } else { Some(place) };
                let Some(place) = place.and_then(|place| place.file.zip(place.line)) else {
                    continue;
                };
                let is_new_run = last.replace(place) != Some(place);
                match *seen.entry(place).or_insert_with(|| {
                    if is_wanted(place.0, place.1) { Some(address) } else { None }
                }) {
                    Some(first) if first == address => _ = points.code.insert(address, Pause::Line),
                    Some(first) if is_new_run => _ = points.same_line.insert(address, first),
                    _ => {}
                }
            }
        }
    }
    points.statics.sort_by_key(|range| range.start);
    Ok(points)
}

fn is_std(place: &Location<'_>) -> bool {
    place.file.is_some_and(|file| TOOLCHAIN.iter().any(|dir| file.starts_with(dir)))
}

/// The line into which std's code at `address` was inlined.
fn caller_outside_std(lines: &Loader, address: u64) -> Option<Location<'_>> {
    let mut frames = lines.find_frames(address).ok()?;
    std::iter::from_fn(|| frames.next().ok()?)
        .filter_map(|frame| frame.location)
        .find(|place| !is_std(place))
}

/// Whether a path in the name of `function` starts with this crate.
fn has_crate(function: &str, name: &str) -> bool {
    let paths = function.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
    paths.filter_map(|path| path.split_once("::")).any(|(first, _)| first == name)
}

fn std_pause(function: &str) -> Option<Pause> {
    let (_, pause) = STD_FUNCTIONS.iter().find(|(end, _)| function.ends_with(end))?;
    if function.starts_with("std::") || *pause == Pause::Panic { Some(*pause) } else { None }
}

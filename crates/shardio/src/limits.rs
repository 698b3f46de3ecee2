//! The limits on a line. Writer and reader share them, so whatever is written can be read.

/// The most bytes in a line, with its newline: 1 MiB.
pub const MAX_LINE: usize = 1 << 20;
/// The most levels of arrays and objects in a line.
pub const MAX_DEPTH: usize = 100;

/// Checks a line that has no newline.
pub(crate) fn check(json: &[u8]) -> Result<(), String> {
    if json.len() >= MAX_LINE {
        return Err(too_long());
    }
    // serde_json limits what it keeps, but skips an unknown field of any depth.
    if openers(json) > MAX_DEPTH && depth(json) > MAX_DEPTH {
        return Err(format!("the line nests deeper than {MAX_DEPTH} levels"));
    }
    Ok(())
}

pub(crate) fn too_long() -> String {
    "the line is longer than 1 MiB".to_owned()
}

/// A bound on the depth, in a form that compiles to vector code.
fn openers(json: &[u8]) -> usize {
    let count =
        |chunk: &[u8]| chunk.iter().fold(0u8, |count, byte| count + u8::from(byte | 0x20 == b'{'));
    json.chunks(128).map(|chunk| usize::from(count(chunk))).sum()
}

fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

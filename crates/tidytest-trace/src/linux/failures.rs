//! Reads libtest's list of failed tests as it is printed.
//!
//! Putting a pipe in place of stdout would change the tests' colours and the order of their output.
//! So the filter stops only a write as long as the heading, and the writes after it are followed.

/// What libtest writes before the output of the failed tests, and again before their names.
pub(super) const HEADING: &[u8; 11] = b"\nfailures:\n";
/// A longer write holds no test's name.
pub(super) const LONGEST_LINE: usize = 4096;

/// Adds one write after the heading to `failed`, and tells whether the list goes on.
pub(super) fn read_write(text: &[u8], failed: &mut Vec<String>) -> bool {
    if text == HEADING {
        failed.clear();
    } else if let Some(name) = text.strip_prefix(b"    ").and_then(|line| line.strip_suffix(b"\n"))
    {
        failed.push(String::from_utf8_lossy(name).into_owned());
    }
    !text.starts_with(b"test result: ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_under_the_last_heading_count() {
        let writes: [&[u8]; 6] = [
            b"    printed by a test\n",
            HEADING,
            b"    a::b\n",
            b"    src/lib.rs - f (line 1)\n",
            b"\n",
            b"test result: ",
        ];
        let mut failed = Vec::new();
        let goes_on = writes.map(|text| read_write(text, &mut failed));
        assert_eq!(failed, ["a::b", "src/lib.rs - f (line 1)"]);
        assert_eq!(goes_on, [true, true, true, true, true, false]);
    }
}

//! Copies libtest's list of failed tests as it is printed.
//!
//! Putting a pipe in place of stdout would change the tests' colours and the order of their output.
//! So the filter stops only a write as long as the heading, and the writes after it are followed.

/// What libtest writes before the output of the failed tests, and again before their names.
pub(super) const HEADING: &[u8; 11] = b"\nfailures:\n";
/// A longer write holds no test's name.
pub(super) const LONGEST_LINE: usize = 4096;

/// Adds one write after the heading to `summary`, and tells whether the list goes on.
pub(super) fn add_write(text: &[u8], summary: &mut String) -> bool {
    if text == HEADING {
        summary.clear();
    }
    summary.push_str(&String::from_utf8_lossy(text));
    !text.starts_with(b"test result: ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_follows_the_last_heading_is_kept() {
        let writes: [&[u8]; 5] =
            [b"    printed by a test\n", HEADING, b"    a::b\n", b"\n", b"test result: "];
        let mut summary = String::new();
        let goes_on = writes.map(|text| add_write(text, &mut summary));
        assert_eq!(summary, "\nfailures:\n    a::b\n\ntest result: ");
        assert_eq!(goes_on, [true, true, true, true, false]);
    }
}

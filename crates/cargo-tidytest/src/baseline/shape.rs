//! Tells whether two paths differ only in a part that a program makes up, such as a process id.

use std::collections::{HashMap, HashSet};

/// A shorter word with a digit or a capital in it may be a person's, such as `v2` or `myApp`.
const SHORTEST_RANDOM_WORD: usize = 6;
/// A shorter number counts fixtures, where a longer one is a process id or a time.
const SHORTEST_RANDOM_NUMBER: usize = 3;

/// Some paths, by what stays the same in them, each with its length.
#[derive(Default)]
pub(super) struct Shapes(HashMap<String, HashSet<usize>>);

impl Shapes {
    /// Whether one of them is like `path`. A number may grow by a digit from one run to the next.
    pub(super) fn has_like(&self, path: &str) -> bool {
        self.0
            .get(&shape(path))
            .is_some_and(|lengths| lengths.iter().any(|length| length.abs_diff(path.len()) <= 1))
    }
}

impl FromIterator<String> for Shapes {
    fn from_iter<I: IntoIterator<Item = String>>(paths: I) -> Self {
        let mut shapes = Self::default();
        for path in paths {
            shapes.0.entry(shape(&path)).or_default().insert(path.len());
        }
        shapes
    }
}

/// Whether `path` has no long number and no random word.
pub(super) fn is_fixed(path: &str) -> bool {
    !shape(path).contains('\0')
}

/// `path` with a NUL for each long number and each random word.
fn shape(path: &str) -> String {
    let mut shape = String::new();
    for part in path.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = part.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_hex = word.len() >= 4 && word.chars().all(|c| c.is_ascii_hexdigit());
        let is_mixed = word.len() >= SHORTEST_RANDOM_WORD
            && word.contains(|c: char| c.is_ascii_lowercase())
            && letters.chars().skip(1).any(|c| !c.is_ascii_lowercase());
        if is_hex || is_mixed {
            shape.push('\0');
        } else if word.len() - letters.len() >= SHORTEST_RANDOM_NUMBER {
            shape.extend([letters, "\0"]);
        } else {
            shape += word;
        }
        shape += &part[word.len()..];
    }
    shape
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_paths_are_alike_if_only_a_number_or_a_random_word_differs() {
        for (added, other, expected) in [
            ("run-964.log", "run-1020.log", true),
            ("out/.tmpAb3xYz/a", "out/.tmp9QwErT/a", true),
            ("6f1c2a9e-ab3d.json", "0b77e1d4-1234.json", true),
            ("case1.json", "case77.json", false),
            ("run-21964.log", "run-2.log", false),
            ("run-964.log", "old/run-964.log", false),
            ("out/17.csv", "out/budget.csv", false),
            ("out/Xk3pQ9.md", "out/README.md", false),
            ("data_new.csv", "data_old.csv", false),
        ] {
            assert_eq!(Shapes::from_iter([added.to_owned()]).has_like(other), expected, "{other}");
        }
    }
}

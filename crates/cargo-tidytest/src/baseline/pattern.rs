//! Turns a leaked path into a glob that the same leak will match in the next run.

use std::collections::HashSet;

/// A shorter word may be a random name's start by chance.
const SHORTEST_WORD: usize = 3;
/// A longer word in small letters may be random.
const LONGEST_PLAIN_WORD: usize = 4;

/// `path` with a `*` for each part of a name that may differ next time.
///
/// `words` are those of the workspace's sources. A number, or a word that is not among them, is
/// taken to be random.
pub(super) fn of(path: &str, words: &HashSet<String>) -> String {
    path.split('/').map(|name| of_name(name, words)).collect::<Vec<_>>().join("/")
}

fn of_name(name: &str, words: &HashSet<String>) -> String {
    let is_fixed = |word: &str| {
        word.is_empty() || words.contains(word) && !word.starts_with(|c: char| c.is_numeric())
    };
    let is_separator = |c: char| !c.is_alphanumeric();
    // Another program may choose a name such as `a.out`.
    let is_plain = |word: &str| {
        word.len() <= LONGEST_PLAIN_WORD
            && word.chars().all(|c| c.is_ascii_lowercase())
            && (word.len() == 1 || !word.chars().all(|c| c.is_ascii_hexdigit()))
    };
    if name.split(is_separator).all(|word| is_fixed(word) || is_plain(word)) {
        return escaped(name);
    }
    let mut end = usize::from(name.starts_with('.'));
    for part in name[end..].split_inclusive(is_separator) {
        let word = part.trim_end_matches(is_separator);
        let letters = word.trim_end_matches(|c: char| c.is_numeric());
        let is_kept = |word: &str| word.len() >= SHORTEST_WORD && is_fixed(word);
        // A name such as `f12` or `f12.txt` counts files, and its letter is no chance.
        let is_counted = name.split('.').next() == Some(word)
            && (1..=2).contains(&(word.len() - letters.len()))
            && is_fixed(letters);
        if !is_kept(word) {
            end += if is_kept(letters) || is_counted { letters.len() } else { 0 };
            break;
        }
        end += part.len();
    }
    let (start, rest) = name.split_at(end);
    let extension = rest
        .rfind('.')
        .map(|dot| &rest[dot..])
        .filter(|extension| extension.len() > 1 && is_fixed(&extension[1..]));
    format!("{}*{}", escaped(start), escaped(extension.unwrap_or_default()))
}

/// The glob that matches `text` alone.
pub(crate) fn escaped(text: &str) -> String {
    let mut glob = String::new();
    for c in text.chars() {
        if "*?[]{}\\!".contains(c) {
            glob.push('\\');
        }
        glob.push(c);
    }
    glob
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_the_sources_do_not_spell_is_a_wildcard() {
        let words = "out report csv log a output2 7 backup".split(' ').map(String::from).collect();
        for (path, expected) in [
            ("out/report.csv", "out/report.csv"),
            ("output2.log", "output2.log"),
            ("core.dump", "core.dump"),
            ("out-beef", "out-*"),
            ("out-4711", "out-*"),
            ("out7", "out*"),
            ("a13.log", "a*.log"),
            ("a137", "*"),
            ("7/a", "*/a"),
            ("backup_20270102_1200.csv", "backup_*.csv"),
            (".tmpAb3xYz", ".*"),
            ("a-Xb3_q.log", "*.log"),
            ("out[a]", r"out\[a\]"),
        ] {
            let glob = super::of(path, &words);
            assert_eq!(glob, expected);
            assert!(fast_glob::glob_match(&glob, path), "{glob}");
        }
    }
}

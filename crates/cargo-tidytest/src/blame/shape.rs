//! Recognises a name that is different on each run, such as `.tmpX4k9Qz` or `run-1841.log`.

/// What lies between the words of a name. Two runs of one test give names with the same skeleton.
pub(super) fn skeleton(name: &str) -> String {
    name.chars().filter(|c| !c.is_alphanumeric()).collect()
}

/// Whether `name` could come from the source that gave `first` and `second`.
pub(super) fn fits(name: &str, first: &str, second: &str) -> bool {
    let words = |name| str::split(name, |c: char| !c.is_alphanumeric());
    let pattern = words(first).zip(words(second));
    first != second
        && [first, second].iter().all(|sample| skeleton(sample) == skeleton(name))
        && words(name).zip(pattern).all(|(word, (a, b))| word_fits(word, a, b))
}

/// A clock, a counter or a thread's id may be the same in two reruns, and was not in the run.
pub(super) fn differs_only_in_numbers(name: &str, first: &str, second: &str) -> bool {
    let text =
        |name| str::split(name, |c: char| c.is_ascii_digit()).filter(|part| !part.is_empty());
    let has_number = |name: &str| name.contains(|c: char| c.is_ascii_digit());
    [first, second]
        .into_iter()
        .all(|sample| has_number(sample) && has_number(name) && text(sample).eq(text(name)))
}

fn word_fits(word: &str, a: &str, b: &str) -> bool {
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
    if a == b {
        // A clock's seconds stand still between two reruns.
        return word == a
            || a.len() >= 6 && word.len() == a.len() && is_number(a) && is_number(word);
    }
    let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b && a.is_alphabetic());
    let stem: String = shared.map(|(c, _)| c).collect();
    if is_number(&a[stem.len()..]) && is_number(&b[stem.len()..]) {
        return word.strip_prefix(&stem).is_some_and(is_number);
    }
    // The last shared letter may be chance.
    let sure = &stem[..stem.char_indices().last().map_or(0, |(index, _)| index)];
    word.starts_with(sure) && [a, b].iter().any(|sample| sample.len().abs_diff(word.len()) <= 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_part_that_varies_is_free() {
        for (name, first, second, expected) in [
            (".tmpAb12Cd", ".tmpXy34Zw", ".tmpQr56St", true),
            (".tmpAb12Cd", ".tmpXy34Zw", ".tmpXr56St", true),
            (".logAb12Cd", ".tmpXy34Zw", ".tmpQr56St", false),
            ("run-99.log", "run-1841.log", "run-1850.log", true),
            ("run-final.log", "run-1841.log", "run-1850.log", false),
            ("job-1841.log", "run-1841.log", "run-1850.log", false),
            ("case-2-99", "case-1-70", "case-1-71", false),
            ("a99", "b70", "b71", false),
            ("1798747001-5", "1798747009-6", "1798747009-7", true),
            ("a.log", "b.log", "b.log", false),
            ("x/notes.txt", "1841.txt", "1850.txt", false),
        ] {
            assert_eq!(fits(name, first, second), expected, "{name} from {first} and {second}");
        }
    }
}

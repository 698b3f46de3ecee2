//! Picks doctests by filters that hold no space, since rustdoc splits its arguments there.

/// The shortest arguments that run `test` and no other of `all`, if there are any.
pub(super) fn isolate(test: &str, all: &[String]) -> Option<Vec<String>> {
    let with_filter = |filter: &str| {
        let mut args = vec![filter.to_owned()];
        for other in all.iter().filter(|other| *other != test && other.contains(filter)) {
            if !args.iter().skip(2).step_by(2).any(|skip| other.contains(skip)) {
                let skip = words(other).find(|word| !test.contains(word))?;
                args.extend(["--skip".to_owned(), skip.to_owned()]);
            }
        }
        Some(args)
    };
    words(test).filter_map(with_filter).min_by_key(Vec::len)
}

/// Filters that run all of `tests`, and as few others as one word each can.
pub(super) fn cover(tests: &[String], all: &[String]) -> Vec<String> {
    let rarest = |test: &String| {
        let reach = |word: &&str| all.iter().filter(|other| other.contains(word)).count();
        words(test).min_by_key(reach).map(str::to_owned)
    };
    tests.iter().filter_map(rarest).collect()
}

/// Of `src/lib.rs - Ini::write (line 591)`: the file, the item and `591)`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split_whitespace().filter(|word| !word.starts_with('-') && *word != "(line")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::blame::libtest::Selection;

    #[test]
    fn each_doctest_is_run_alone_though_names_contain_each_other() {
        let all = [
            "src/lib.rs - (line 3)",
            "src/lib.rs - (line 13)",
            "src/lib.rs - Ini (line 113)",
            "src/lib.rs - Ini::write (line 23)",
            "src/lib.rs - Ini::write (line 40)",
            "src/a b.rs - Map<K, V>::get (line 13)",
        ]
        .map(String::from);
        for test in &all {
            let args = isolate(test, &all).unwrap();
            let selection = Selection::parse(args.iter().map(AsRef::as_ref));
            let selected: Vec<_> = all.iter().filter(|name| selection.selects(name)).collect();
            assert_eq!(selected, [test], "{args:?}");
            assert!(args.iter().all(|arg| !arg.contains(' ')));
        }
    }
}

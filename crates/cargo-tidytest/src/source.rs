//! What a Rust source file says that debug information does not.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use cargo_platform::{Cfg, CfgExpr};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// The words in the names of attributes that declare a test.
const TEST_WORDS: [&str; 4] = ["test", "rstest", "proptest", "quickcheck"];

type Lines = RangeInclusive<u32>;

/// The parts of one file that bear on tests. A file that does not parse has none.
#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// Each function with an attribute such as `#[test]` or `#[tokio::test]`.
    tests: Vec<(String, Lines)>,
    /// Each item that is a test or has `#[cfg(test)]`. None lies inside another.
    test_code: Vec<Lines>,
    /// The first line of each test function that has several.
    headings: HashSet<u32>,
    /// The body of each `macro_rules!`.
    macros: Vec<Lines>,
    /// Each name that is given straight to a macro, with its line.
    arguments: Vec<(String, u32)>,
}

impl Outline {
    pub(crate) fn of(text: &str) -> Self {
        let mut outline = Self::default();
        if let Ok(tokens) = text.parse() {
            outline.read(tokens, false);
        }
        // The lexer keeps each text, to give lines for its tokens.
        proc_macro2::extra::invalidate_current_thread_spans();
        outline
    }

    /// Whether `line` is in a test function called `name`.
    pub(crate) fn is_in_test(&self, name: &str, line: u32) -> bool {
        self.tests.iter().any(|(own, lines)| own == name && lines.contains(&line))
    }

    pub(crate) fn is_test_code(&self, line: u32) -> bool {
        let next = self.test_code.partition_point(|lines| *lines.end() < line);
        self.test_code.get(next).is_some_and(|lines| lines.contains(&line))
    }

    /// Whether `line` has no more than the heading of a test function.
    pub(crate) fn only_frames_a_test(&self, line: u32) -> bool {
        self.headings.contains(&line)
    }

    fn add_test_code(&mut self, lines: Lines) {
        match self.test_code.last_mut() {
            Some(last) if last.end() >= lines.start() => {
                *last = *last.start()..=*last.end().max(lines.end())
            }
            _ => self.test_code.push(lines),
        }
    }

    pub(crate) fn is_in_macro(&self, line: u32) -> bool {
        self.macros.iter().any(|lines| lines.contains(&line))
    }

    /// The lines at which `name` is given to a macro.
    pub(crate) fn lines_that_pass(&self, name: &str) -> impl Iterator<Item = u32> {
        self.arguments.iter().filter(move |(own, _)| own == name).map(|(_, line)| *line)
    }

    fn read(&mut self, tokens: TokenStream, is_macro_input: bool) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        for (index, token) in tokens.iter().enumerate() {
            let before = |distance| index.checked_sub(distance).map(|index: usize| &tokens[index]);
            match token {
                TokenTree::Ident(name) if is_macro_input => {
                    self.arguments.push((name.to_string(), *lines(token).start()))
                }
                TokenTree::Group(_) if is(before(3), "macro_rules") => {
                    self.macros.push(lines(token))
                }
                TokenTree::Group(attribute)
                    if is(before(1), "!") && is(before(2), "#") && is_for_tests(attribute) =>
                {
                    self.add_test_code(
                        *lines(token).start()..=*lines(&tokens[tokens.len() - 1]).end(),
                    )
                }
                TokenTree::Group(attribute) if is(before(1), "#") => {
                    if name_and_arguments(attribute).0 == "test" {
                        self.tests.extend(function(&tokens[index..]));
                        self.headings.extend(heading(&tokens[index..]));
                    }
                    let mut rest = tokens[index..].iter();
                    if is_for_tests(attribute)
                        && let Some(end) = rest.find(|token| is_body(token) || is(Some(token), ";"))
                    {
                        self.add_test_code(*lines(token).start()..=*lines(end).end());
                    }
                }
                TokenTree::Group(group) => self.read(
                    group.stream(),
                    is(before(1), "!") && matches!(before(2), Some(TokenTree::Ident(_))),
                ),
                _ => {}
            }
        }
    }
}

/// The last part of an attribute's path, and the text between its parentheses.
fn name_and_arguments(attribute: &Group) -> (String, String) {
    let mut name = String::new();
    for token in attribute.stream() {
        match token {
            TokenTree::Ident(part) => name = part.to_string(),
            TokenTree::Punct(mark) if mark.as_char() == ':' => {}
            TokenTree::Group(arguments) => return (name, arguments.stream().to_string()),
            _ => break,
        }
    }
    (name, String::new())
}

/// Whether an attribute marks a test, as `#[rstest]` does, or code for tests, as `#[cfg(all(test, unix))]` does.
fn is_for_tests(attribute: &Group) -> bool {
    let (name, arguments) = name_and_arguments(attribute);
    if name == "cfg" {
        return arguments.parse().is_ok_and(|condition| asks_for_test(&condition));
    }
    name.split('_').any(|word| TEST_WORDS.contains(&word))
}

fn asks_for_test(condition: &CfgExpr) -> bool {
    match condition {
        CfgExpr::Value(Cfg::Name(name)) => name == "test",
        CfgExpr::All(parts) | CfgExpr::Any(parts) => parts.iter().any(asks_for_test),
        _ => false,
    }
}

/// The name and the lines of the function that `tokens` go on to declare.
fn function(tokens: &[TokenTree]) -> Option<(String, Lines)> {
    let name = tokens.iter().skip_while(|token| !is(Some(token), "fn")).nth(1)?;
    Some((
        name.to_string(),
        *lines(name).start()..=*lines(tokens.iter().find(|token| is_body(token))?).end(),
    ))
}

/// The line at which that function's body opens, unless its first statement is there too.
fn heading(tokens: &[TokenTree]) -> Option<u32> {
    let body @ TokenTree::Group(group) = tokens.iter().find(|token| is_body(token))? else {
        return None;
    };
    let first = *lines(&group.stream().into_iter().next()?).start();
    Some(*lines(body).start()).filter(|&line| line < first)
}

fn is_body(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    match token {
        Some(TokenTree::Ident(name)) => name == text,
        Some(TokenTree::Punct(mark)) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}

fn lines(token: &TokenTree) -> Lines {
    token.span().start().line as u32..=token.span().end().line as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_code_is_what_only_a_test_build_has() {
        for (text, expected) in [
            (
                "fn a() {}\n#[cfg(test)]\nmod tests {\n#[test] fn b() {}\n}\nfn c() {}",
                vec![2, 3, 4, 5],
            ),
            ("#[cfg(test)] use x;\nfn a() {}\n#[cfg(not(test))] fn b() {}", vec![1]),
            ("/// A test.\nfn a() {}\n#[tokio::test] async fn b() {\n}", vec![3, 4]),
            ("#![cfg(test)]\nfn a() {}", vec![1, 2]),
            (
                "#[cfg(feature = \"latest\")] fn a() {}\n#[cfg(feature = \"test\")] fn b() {}",
                vec![],
            ),
            ("#[deprecated = \"use latest\"] fn a() {}\n#[attest] fn b() {}", vec![]),
            ("#[cfg(all(test, not(windows)))] fn a() {}\n#![cfg(any(unix, test))]", vec![1, 2]),
            (
                "#[rstest] fn a() {}\n#[test_case(not(1))] fn b() {}\n#[cfg_attr(test, x)] fn c() {}",
                vec![1, 2],
            ),
        ] {
            let outline = Outline::of(text);
            assert_eq!(
                (1..9).filter(|&line| outline.is_test_code(line)).collect::<Vec<_>>(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn tests_macros_and_their_arguments_are_found() {
        let outline = Outline::of(
            "macro_rules! case {
                ($name:ident) => { #[test] fn $name() {} } }
            case!(
                first);
            mod inner { #[tokio::test(flavor = \"x\")] #[ignore] async fn second() {
                helper() } }
            fn helper() { let first = \"}\"; }",
        );
        assert_eq!([1, 2, 3].map(|line| outline.is_in_macro(line)), [true, true, false]);
        assert_eq!(outline.lines_that_pass("first").collect::<Vec<_>>(), [4]);
        assert!(
            outline.is_in_test("second", 6)
                && !outline.is_in_test("second", 7)
                && !outline.is_in_test("helper", 7)
        );
    }
}

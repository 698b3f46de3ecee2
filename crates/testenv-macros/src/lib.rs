//! The attribute behind `#[testenv::test]`. Depend on `testenv`, which exports it.
//!
//! It works in two steps. The first only adds the second as the function's last attribute. Macros such
//! as `#[tokio::test]` and `#[rstest]` copy that to each test that they make, so the second step wraps
//! a finished test, with its runtime and its fixtures.

#![forbid(unsafe_code)]

use proc_macro::{Delimiter, Group, Span, TokenStream, TokenTree};

/// The attributes that make a test of a function which has no parameter and is not `async`.
const TEST_MAKERS: [&str; 5] = ["test", "rstest", "test_case", "gtest", "wasm_bindgen_test"];

/// Its source is in the crate `testenv-macros`.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    if let Some(argument) = arguments.into_iter().next() {
        return error(argument.span(), "`#[testenv::test]` takes no argument");
    }
    let Some(function) = Function::parse(item) else {
        return error(Span::call_site(), "`#[testenv::test]` belongs on a function");
    };
    let is_made_a_test = !function.is_plain || function.has_test_maker();
    function.with_second_step(if is_made_a_test { "" } else { "#[::core::prelude::v1::test]" })
}

/// The second step of `#[testenv::test]`.
#[proc_macro_attribute]
pub fn isolated(_: TokenStream, item: TokenStream) -> TokenStream {
    let Some(function) = Function::parse(item) else {
        return error(Span::call_site(), "`#[testenv::test]` belongs on a function");
    };
    let name = function.item[function.name].clone();
    // `#[test_case]` shuffles the attributes that it copies.
    if function.has_test_maker() {
        return function.with_second_step("");
    } else if !function.is_plain {
        let message = "a test that is async or has parameters needs an attribute that runs it, \
            such as `#[tokio::test]` or `#[rstest]`, below `#[testenv::test]`";
        return error(name.span(), message);
    }
    let should_panic = function.has_attribute("should_panic");
    // The test keeps its name inside, since snapshot libraries name their files after the function.
    let mut body = TokenStream::from_iter(function.item.clone());
    let mut arguments = tokens(&format!("::core::module_path!(), {:?},", name.to_string()));
    arguments.extend([name]);
    body.extend(tokens("::testenv::__macro_support::run"));
    body.extend([TokenTree::from(Group::new(Delimiter::Parenthesis, arguments))]);

    let mut output = TokenStream::from_iter(function.attributes);
    output.extend(function.item.into_iter().take(function.name + 1));
    if should_panic {
        output.extend(tokens("()"));
        body.extend(tokens(";"));
    } else {
        output.extend(tokens("() -> ::std::process::ExitCode"));
    }
    output.extend([TokenTree::from(Group::new(Delimiter::Brace, body))]);
    output
}

struct Function {
    attributes: Vec<TokenTree>,
    /// All that follows the attributes.
    item: Vec<TokenTree>,
    /// The index of its name in `item`.
    name: usize,
    /// Whether it has no parameter and is not `async`.
    is_plain: bool,
}

impl Function {
    /// The function with the attribute `added`, and then with the second step.
    fn with_second_step(self, added: &str) -> TokenStream {
        let last = tokens(&format!("{added} #[::testenv::__macro_support::isolated]"));
        self.attributes.into_iter().chain(last).chain(self.item).collect()
    }

    fn parse(stream: TokenStream) -> Option<Self> {
        let mut attributes = Vec::from_iter(stream);
        // An item that came through a `macro_rules!` fragment is one invisible group.
        if let [TokenTree::Group(whole)] = &attributes[..] {
            return Self::parse(whole.stream());
        }
        let is_attribute =
            |pair: &&[TokenTree]| matches!(&pair[0], TokenTree::Punct(mark) if *mark == '#');
        let item =
            attributes.split_off(2 * attributes.chunks_exact(2).take_while(is_attribute).count());
        let name = item.iter().position(|token| is_word(token, "fn"))? + 1;
        let has_no_parameter =
            matches!(item.get(name + 1)?, TokenTree::Group(all) if all.stream().is_empty());
        let is_plain =
            has_no_parameter && !item[..name].iter().any(|token| is_word(token, "async"));
        Some(Self { attributes, item, name, is_plain })
    }

    fn has_test_maker(&self) -> bool {
        TEST_MAKERS.iter().any(|name| self.has_attribute(name))
    }

    /// Whether the path of one of its attributes ends in `name`.
    fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|token| {
            let TokenTree::Group(inside) = token else { return false };
            let text = inside.stream().to_string();
            let path = text.split(['(', '[', '{', '=']).next().unwrap_or_default();
            path.rsplit(':').next().is_some_and(|last| last.trim() == name)
        })
    }
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident.to_string() == word)
}

fn tokens(text: &str) -> TokenStream {
    text.parse().expect("it is Rust")
}

fn error(span: Span, message: &str) -> TokenStream {
    let place = |mut token: TokenTree| {
        token.set_span(span);
        token
    };
    tokens(&format!("::core::compile_error!({message:?});")).into_iter().map(place).collect()
}

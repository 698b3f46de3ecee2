//! Masks the secrets in URIs. The Python and JavaScript recorders use the same patterns.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// A URI in running text, without the punctuation that follows it.
static URI: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"[a-zA-Z][\w+.-]*://[^\s<>`]*[^\s<>`"'\]),.;:]"#));
/// A user part. The second form has a password with an unescaped `/`, `?` or `#`.
static USER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"://(?:[^/?#\s]*|[^/?#:\[\s]+:\d*[^\d/?#\s][^@\s]*)@"));
static QUERY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{?[?#].*"));
/// Two forms of a template's variable, then a name with its value, then a value with no name.
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\{[?&#][\w,*]+\}|[?&#][^&#=]*=\{\w+\}|([?&#][^&#=]*=)(?:[^&#{]|\{[^&])*|([?&])[^&#={]+",
    )
});

/// Puts `*` in place of a URI's user part, and of each value in its query or fragment.
///
/// A template's variables stay.
///
/// ```
/// assert_eq!(e2ecalls::mask_uri("db://app:pw@host/t?key=abc&id={id}"), "db://*@host/t?key=*&id={id}");
/// ```
pub fn mask_uri(uri: &str) -> Cow<'_, str> {
    if !uri.contains(['@', '?', '#']) {
        return uri.into();
    }
    let parameter = |found: &Captures<'_>| match found.get(1).or(found.get(2)) {
        Some(start) => format!("{}*", start.as_str()),
        None => found[0].to_owned(),
    };
    let query = |query: &Captures<'_>| PARAMETER.replace_all(&query[0], parameter).into_owned();
    QUERY.replace(&USER.replace_all(uri, "://*@"), query).into_owned().into()
}

/// Applies [`mask_uri`] to each URI in `text`, such as a test's name or the reason for a skip.
pub fn mask_text(text: &str) -> Cow<'_, str> {
    if !text.contains("://") {
        return text.into();
    }
    URI.replace_all(text, |uri: &Captures<'_>| mask_uri(&uri[0]).into_owned())
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

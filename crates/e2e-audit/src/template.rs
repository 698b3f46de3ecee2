//! Which URI template (RFC 6570) a URI came from.

use std::cmp::Reverse;

use regex::Regex;

/// Some templates, the most specific first.
pub(crate) struct Templates<T>(Vec<(Regex, T)>);

impl<T: Copy> Templates<T> {
    pub(crate) fn new<'t>(templates: impl Iterator<Item = (&'t str, T)>) -> Self {
        let mut parsed: Vec<_> =
            templates.filter_map(|(text, id)| Some((translate(text)?, text, id))).collect();
        parsed.sort_by_key(|((_, literals), text, _)| {
            (Reverse(*literals), text.contains("{+"), *text)
        });
        Self(parsed.into_iter().map(|((regex, _), _, id)| (regex, id)).collect())
    }

    /// Only one template gets the credit, as only one handler ran.
    pub(crate) fn find(&self, uri: &str) -> Option<T> {
        self.0.iter().find(|(regex, _)| regex.is_match(uri)).map(|(_, id)| *id)
    }
}

/// The pattern, and how many of the template's bytes are fixed; `None` if it has no variable.
fn translate(template: &str) -> Option<(Regex, usize)> {
    let (mut pattern, mut literals, mut rest) = ("(?s)^".to_owned(), 0, template);
    while let Some((literal, (expression, after))) =
        rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        pattern += &regex::escape(literal);
        let is_list = expression.contains(['*', ',']);
        pattern += match expression.chars().next()? {
            '+' => ".+",
            '#' => "(#.*)?",
            '?' => r"(\?[^#]*)?",
            '&' => "(&[^#]*)?",
            ';' => "(;[^/?#]*)?",
            '.' => r"(\.[^/?#]*)?",
            '/' if is_list => "(/[^?#]*)?",
            '/' => "(/[^/?#]*)?",
            // Servers use an exploded variable for a path.
            _ if expression.ends_with('*') => "[^?#]+",
            _ => "[^/?#]+",
        };
        (literals, rest) = (literals + literal.len(), after);
    }
    let regex = (rest != template)
        .then(|| Regex::new(&format!("{pattern}{}$", regex::escape(rest))).ok())??;
    Some((regex, literals + rest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_counts_for_the_most_specific_template_that_matches() {
        let all = [
            "x://{+path}",
            "x://p/{id}",
            "x://p/{id}/i/{n}",
            "x://p/{id}/i/latest",
            "y://a.b{/dirs*}{?q,page}",
            "z://{open",
        ];
        let templates = Templates::new(all.iter().map(|text| (*text, *text)));
        for (uri, expected) in [
            ("x://p/a%2Fb", Some("x://p/{id}")),
            ("x://p/7/i/2", Some("x://p/{id}/i/{n}")),
            ("x://p/7/i/latest", Some("x://p/{id}/i/latest")),
            ("x://p/7/other", Some("x://{+path}")),
            ("y://a.b/c/d?q=1", Some("y://a.b{/dirs*}{?q,page}")),
            ("y://aXb", None),
            ("z://1", None),
        ] {
            assert_eq!(templates.find(uri), expected, "{uri}");
        }
    }
}

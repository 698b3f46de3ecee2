//! Which URI template (RFC 6570) a URI came from.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use regex::Regex;

/// Some templates, the most specific first.
pub(crate) struct Templates<T> {
    /// Each as a pattern, which is compiled when a URI first comes near it.
    patterns: Vec<(String, OnceCell<Option<Regex>>, T)>,
    /// Finds the rarest fixed piece of each template, so that a URI is tried against few.
    pieces: Option<AhoCorasick>,
}

impl<T: Copy> Templates<T> {
    pub(crate) fn new<'t>(templates: impl Iterator<Item = (&'t str, T)>) -> Self {
        let mut parsed: Vec<_> =
            templates.filter_map(|(text, id)| Some((translate(text)?, text, id))).collect();
        parsed.sort_by_cached_key(|((_, literals), text, _)| {
            (Reverse(literals.concat().len()), text.contains("{+"), *text)
        });
        // A query's values are not recorded, so only what comes before them can be found.
        let pieces = |text: &'t str| literals(text.split('?').next().unwrap_or_default());
        let mut counts = HashMap::<_, usize>::new();
        for piece in parsed.iter().flat_map(|(_, text, _)| pieces(text)) {
            *counts.entry(piece).or_default() += 1;
        }
        let rarest = |text| pieces(text).min_by_key(|piece| (counts[piece], Reverse(piece.len())));
        let rarest = parsed.iter().map(|(_, text, _)| rarest(text).unwrap_or_default());
        Self {
            pieces: AhoCorasick::new(rarest).ok(),
            patterns: parsed
                .into_iter()
                .map(|((pattern, _), _, id)| (pattern, OnceCell::new(), id))
                .collect(),
        }
    }

    /// The template that matches `uri` best. Only one gets the credit, since only one handler ran.
    pub(crate) fn find(&self, uri: &str) -> Option<T> {
        let near = self.pieces.as_ref()?.find_overlapping_iter(uri);
        let mut near: Vec<_> = near.map(|found| found.pattern().as_usize()).collect();
        near.sort_unstable();
        near.dedup();
        near.into_iter().map(|position| &self.patterns[position]).find_map(
            |(pattern, regex, id)| {
                regex
                    .get_or_init(|| Regex::new(pattern).ok())
                    .as_ref()?
                    .is_match(uri)
                    .then_some(*id)
            },
        )
    }
}

/// Which of `kinds`, such as `issue` or `pipeline_jobs`, the resources of `template` are.
///
/// It is the longest whose words are all in the template, and which names its end: the last fixed
/// segment, or a final variable.
pub(crate) fn subscribable_kind<T: Copy>(template: &str, kinds: &[(&str, T)]) -> Option<T> {
    let words = |text| str::split(text, |c: char| !c.is_alphanumeric());
    let last = template.rsplit('/').next()?;
    let last_fixed = template.rsplit('/').find(|segment| !segment.contains('{'))?;
    let fits = |kind| {
        let is_named = |word| {
            words(template).any(|own| [Some(own), own.strip_suffix('s')].contains(&Some(word)))
        };
        words(kind).all(is_named)
            && (words(last_fixed).all(|word| words(kind).any(|own| own == word))
                || last.starts_with(&format!("{{{kind}_")))
    };
    let fitting = kinds.iter().filter(|(kind, _)| fits(kind));
    fitting.max_by_key(|(kind, _)| (kind.len(), *kind)).map(|(_, id)| *id)
}

/// The pieces of fixed text that are not empty.
fn literals(template: &str) -> impl Iterator<Item = &str> {
    let mut parts = template.split('{');
    let first = parts.next();
    let rest = parts.filter_map(|part| Some(part.split_once('}')?.1));
    first.into_iter().chain(rest).filter(|piece| !piece.is_empty())
}

/// A fixed value in a query also matches the `*` that is recorded in its place.
fn escape(literal: &str) -> String {
    let parameter = |text: &str| match text.split_once('=') {
        Some((name, value)) if !value.is_empty() => {
            format!(r"{}=({}|\*)", regex::escape(name), regex::escape(value))
        }
        _ => regex::escape(text),
    };
    Vec::from_iter(literal.split('&').map(parameter)).join("&")
}

/// The pattern, and the template's fixed text; `None` if it has no variable.
fn translate(template: &str) -> Option<(String, Vec<&str>)> {
    let (mut pattern, mut rest) = ("(?s)^".to_owned(), template);
    while let Some((literal, (expression, after))) =
        rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        pattern += &escape(literal);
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
        rest = after;
    }
    (rest != template)
        .then(|| (format!("{pattern}{}$", escape(rest)), literals(template).collect()))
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
            "s://find?type=a&q={q}",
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
            ("s://find?type=*&q=*", Some("s://find?type=a&q={q}")),
        ] {
            assert_eq!(templates.find(uri), expected, "{uri}");
        }
    }

    #[test]
    fn a_template_names_its_kind() {
        let kinds = ["team", "task", "task_notes", "task_latest", "pull_request", "team_task"];
        let kinds = kinds.map(|kind| (kind, kind));
        for (template, expected) in [
            ("x://team/{team_id}", Some("team")),
            ("x://board/{b}/task/{t}", Some("task")),
            ("x://team/{team_id}/task/{t}", Some("team_task")),
            ("x://board/{b}/task/{task_id}/notes", Some("task_notes")),
            ("x://board/{b}/tasks/latest", Some("task_latest")),
            ("x://team/{team_id}/pr/{pull_request_id}", Some("pull_request")),
            ("x://team/{team_id}/tasks", None),
        ] {
            assert_eq!(subscribable_kind(template, &kinds), expected, "{template}");
        }
    }
}

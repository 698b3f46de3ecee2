//! URIs as they are recorded: with no password and no value in the query or the fragment.

/// The name under which `uri` is recorded. Those in `listed` are numbered, since they may differ
/// only in what is hidden.
pub(crate) fn recorded(uri: &str, listed: &[String]) -> String {
    let name = redact(uri);
    if name == uri || !listed.iter().any(|other| other == uri) {
        return name;
    }
    let before = listed.iter().filter(|other| other.as_str() < uri && redact(other) == name);
    format!("{name}#{}", before.count() + 1)
}

/// Puts `*` in place of a password. A template's variable stays.
pub(crate) fn hide_password(uri: &str) -> String {
    let hidden = || {
        let (scheme, rest) = uri.split_once("//").filter(|(scheme, _)| !scheme.contains('/'))?;
        let at = rest.split(['/', '?', '#']).next()?.rfind('@')?;
        let (user, password) = rest[..at].split_once(':')?;
        (!password.starts_with('{')).then(|| format!("{scheme}//{user}:*{}", &rest[at..]))
    };
    hidden().unwrap_or_else(|| uri.to_owned())
}

fn redact(uri: &str) -> String {
    let uri = hide_password(uri);
    let Some(mark) = uri.find(['?', '#']) else { return uri };
    let (start, query) = uri.split_at(mark);
    let hide =
        |pair: &str| pair.split_once('=').map_or(pair.into(), |(name, _)| format!("{name}=*"));
    format!("{start}{}", Vec::from_iter(query.split('&').map(hide)).join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_is_left_and_listed_uris_stay_apart() {
        let listed = ["x://a?k=2", "x://a?k=1", "x://b"].map(String::from);
        for (uri, expected) in [
            ("db://me:p@ss@host:5/t?key=v&flag&b=c=d", "db://me:*@host:5/t?key=*&flag&b=*"),
            ("db://host:5/a:b@c", "db://host:5/a:b@c"),
            ("db://{user}:{password}@host", "db://{user}:{password}@host"),
            ("x://a?k=2", "x://a?k=*#2"),
            ("x://a?k=3", "x://a?k=*"),
            ("x://b", "x://b"),
            ("x://b#token=v", "x://b#token=*"),
        ] {
            assert_eq!(recorded(uri, &listed), expected);
        }
    }
}

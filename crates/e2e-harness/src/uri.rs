//! URIs as they are recorded.

use e2ecalls::mask_uri;

/// The name under which `uri` is recorded. Those in `listed` are numbered, since they may differ
/// only in what is masked.
pub(crate) fn recorded(uri: &str, listed: &[String]) -> String {
    let name = mask_uri(uri);
    if name == uri || !listed.iter().any(|other| other == uri) {
        return name.into_owned();
    }
    let before = listed.iter().filter(|other| other.as_str() < uri && mask_uri(other) == name);
    format!("{name}#{}", before.count() + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn listed_uris_stay_apart() {
        let listed = ["x://a?k=2", "x://a?k=1", "x://b"].map(String::from);
        for (uri, expected) in
            [("x://a?k=2", "x://a?k=*#2"), ("x://a?k=3", "x://a?k=*"), ("x://b", "x://b")]
        {
            assert_eq!(super::recorded(uri, &listed), expected);
        }
    }
}

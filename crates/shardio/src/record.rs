use std::path::Path;

/// A kind of line. Make it a struct or a map: only then can a reader tell that a line was cut.
pub trait Record {
    /// The start of its shards' names, such as `calls-`.
    ///
    /// It must end in its only dash, so that no record's pattern matches another's shards.
    const PREFIX: &'static str;
    /// The extension of its shards, with no dot.
    const EXTENSION: &'static str = "jsonl";
    /// The variable that names its directory.
    const DIR_VARIABLE: &'static str;

    /// Refuses a record, with the cause. It runs before each write and after each read.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }
}

/// A large record is read faster in a box, since it is then not copied on its way out of the parser.
impl<R: Record> Record for Box<R> {
    const PREFIX: &'static str = R::PREFIX;
    const EXTENSION: &'static str = R::EXTENSION;
    const DIR_VARIABLE: &'static str = R::DIR_VARIABLE;

    fn validate(&self) -> Result<(), String> {
        R::validate(self)
    }
}

/// The names of `R`'s shards, as a glob.
pub fn pattern<R: Record>() -> String {
    format!("{}*.{}", prefix::<R>(), R::EXTENSION)
}

/// Whether `path` is named like one of `R`'s shards.
pub fn is_shard<R: Record>(path: impl AsRef<Path>) -> bool {
    let name = path.as_ref().file_name().unwrap_or_default().as_encoded_bytes();
    let stem = name.strip_suffix(R::EXTENSION.as_bytes()).and_then(|rest| rest.strip_suffix(b"."));
    stem.is_some_and(|stem| stem.starts_with(prefix::<R>().as_bytes()))
}

pub(crate) fn prefix<R: Record>() -> &'static str {
    const {
        assert!(
            ends_in_its_only_dash(R::PREFIX.as_bytes()),
            "a record's PREFIX must end in its only dash"
        )
    };
    R::PREFIX
}

const fn ends_in_its_only_dash(prefix: &[u8]) -> bool {
    match prefix {
        [] => false,
        [b'-', rest @ ..] => rest.is_empty(),
        [_, rest @ ..] => ends_in_its_only_dash(rest),
    }
}

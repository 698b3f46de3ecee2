use std::fmt;
use std::path::PathBuf;

/// Why a line could not be written or read.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The directory to write to is relative.
    #[error(
        "{variable} must be an absolute path, not {dir:?}: each package's tests run in another directory"
    )]
    RelativeDir {
        /// The record's variable.
        variable: &'static str,
        /// The directory.
        dir: PathBuf,
    },
    /// One record was not written. The shard is still good.
    #[error("cannot write the record: {0}")]
    Refused(String),
    /// An earlier write failed, so nothing more is added to this shard.
    #[error("nothing more is written to {0:?}, since an earlier write there failed")]
    Dead(PathBuf),
    /// The directory holds no shard.
    #[error("no {pattern} under {dir:?}; was {variable} set to that directory for the run?")]
    NoShards {
        /// The directory.
        dir: PathBuf,
        /// The names that were looked for.
        pattern: String,
        /// The record's variable.
        variable: &'static str,
    },
    /// A line is not a valid record.
    #[error("{}:{line}: {cause}", path.display())]
    BadLine {
        /// The shard.
        path: PathBuf,
        /// The line's number, from 1.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// The shard ends in the middle of a record. All the lines before it are whole.
    #[error("{}:{line}: the last line is torn; its writer died, or the file was cut short", path.display())]
    Torn {
        /// The shard.
        path: PathBuf,
        /// The line's number, from 1.
        line: u64,
    },
    /// A file or directory could not be used.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Reads like `Display`, since tests `unwrap`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

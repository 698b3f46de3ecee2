use std::fmt;

/// Why a guard could not start.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An allow glob does not parse.
    #[error("bad allow glob {glob:?}: {cause}")]
    Glob {
        /// The glob as it was given.
        glob: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A folder could not be read or made.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Reads like `Display`, since tests `unwrap`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

use std::{fmt, io};

/// Why a guard could not start.
#[non_exhaustive]
pub enum Error {
    /// An allow glob does not parse.
    Glob {
        /// The glob as it was given.
        glob: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A directory could not be read or made.
    Io(io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Glob { glob, cause } => write!(f, "bad allow glob {glob:?}: {cause}"),
            Self::Io(error) => error.fmt(f),
        }
    }
}

/// Reads like `Display`, since tests `unwrap`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

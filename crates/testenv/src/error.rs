use std::path::PathBuf;
use std::{fmt, io};

/// Why there is no safe home to run in.
#[non_exhaustive]
pub enum Error {
    /// A variable, or a [resolver](crate::Builder::resolver), leads out of the home.
    Escapes {
        /// The variable or resolver.
        what: String,
        /// Where it leads.
        path: PathBuf,
        /// The sandbox's home.
        home: PathBuf,
    },
    /// A variable that should point into the home was unset.
    Unset(String),
    /// A search of `PATH` would not find this program's stub first.
    Unblocked(String),
    /// A test relaunched its binary with a variable that points at the user's own files.
    RealHome {
        /// The variable.
        variable: String,
        /// Its value.
        path: PathBuf,
    },
    /// A name given to the builder cannot be a variable's or a program's.
    BadName(String),
    /// The fixtures callback failed.
    Fixtures(io::Error),
    /// The home could not be made or removed.
    Io(io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Escapes { what, path, home } => {
                write!(f, "unsafe test home: {what} resolves to {path:?}, outside {home:?}")
            }
            Self::Unset(variable) => {
                write!(
                    f,
                    "unsafe test home: {variable} is unset, so programs would fall back to the real one"
                )
            }
            Self::Unblocked(program) => write!(
                f,
                "unsafe test home: `{program}` does not resolve to its stub\n\
                 help: keep the stubs first on PATH, and the temp directory off a `noexec` mount"
            ),
            Self::RealHome { variable, path } => {
                write!(f, "unsafe test home: {variable} points back at the real home, at {path:?}")
            }
            Self::BadName(name) => {
                write!(f, "{name:?} is not a valid name for a variable or a program")
            }
            Self::Fixtures(error) => write!(f, "cannot set up the home's fixtures: {error}"),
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

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Fixtures(error) => Some(error),
            _ => None,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

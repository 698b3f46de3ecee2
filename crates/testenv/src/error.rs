use std::fmt;
use std::path::PathBuf;

/// Why there is no safe home to run in.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A variable, or a [resolver](crate::Builder::resolver), leads out of the home.
    #[error("unsafe test home: {what} resolves to {path:?}, outside {home:?}")]
    Escapes {
        /// The variable or resolver.
        what: String,
        /// Where it leads.
        path: PathBuf,
        /// The sandbox's home.
        home: PathBuf,
    },
    /// A variable that should point into the home was unset.
    #[error("unsafe test home: {0} is unset, so programs would fall back to the real one")]
    Unset(String),
    /// A search of `PATH` would not find the stand-in first.
    #[error(
        "unsafe test home: `{0}` does not resolve to its stand-in\n\
         help: keep the stand-ins first on PATH, and the temp folder off a `noexec` mount"
    )]
    Unblocked(String),
    /// A test relaunched its binary with a variable that points at the user's own files.
    #[error("unsafe test home: {variable} points back at the real home, at {path:?}")]
    RealHome {
        /// The variable.
        variable: String,
        /// Its value.
        path: PathBuf,
    },
    /// A name given to the builder cannot be a variable's or a program's.
    #[error("{0:?} is not a valid name for a variable or a program")]
    BadName(String),
    /// The fixtures callback failed.
    #[error("cannot set up the home's fixtures: {0}")]
    Fixtures(#[source] std::io::Error),
    /// The home could not be made or removed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Reads like `Display`, since tests `unwrap`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

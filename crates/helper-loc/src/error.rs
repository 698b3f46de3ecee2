use std::fmt;
use std::panic::Location;

use crate::locate::{Stack, place_in};

/// The result of a helper, or of a test that calls such helpers.
pub type Result<V = (), E = Error> = std::result::Result<V, E>;

/// Any error, with the line that called the helper in which it arose.
///
/// `?` makes one from any error or string. It prints as `place: message`, and the place is looked
/// up only then.
///
/// `?` also turns it into a `Box<dyn Error>` and, with the feature `anyhow`, into an `anyhow::Error`.
/// Both keep the place. For a box that is `Send + Sync`, use [`into_boxed`](Self::into_boxed).
///
/// ```
/// fn read_port(text: &str) -> helper_loc::Result<u16> {
///     helper_loc::helper!();
///     Ok(text.parse()?)
/// }
///
/// let error = read_port("eighty").unwrap_err(); // reported at this line
/// assert!(error.to_string().ends_with(": invalid digit found in string"));
/// ```
pub struct Error {
    source: Box<dyn std::error::Error + Send + Sync>,
    origin: &'static Location<'static>,
    stack: Stack,
}

impl Error {
    /// The error that it was made from.
    pub fn into_inner(self) -> Box<dyn std::error::Error + Send + Sync> {
        self.source
    }

    /// This error with its place, as a standard one: `helper().map_err(Error::into_boxed)?`.
    ///
    /// `?` alone cannot do this, since it turns such a box into an `Error`.
    pub fn into_boxed(self) -> Box<dyn std::error::Error + Send + Sync> {
        Box::new(Standard(self))
    }
}

/// An [`Error`] as a standard one.
struct Standard(Error);

impl std::error::Error for Standard {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.source)
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl From<Error> for Box<dyn std::error::Error> {
    fn from(error: Error) -> Self {
        error.into_boxed()
    }
}

impl From<Error> for Box<dyn std::error::Error + Send> {
    fn from(error: Error) -> Self {
        error.into_boxed()
    }
}

#[cfg(feature = "anyhow")]
impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        Self::new(Standard(error))
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Error {
    #[track_caller]
    fn from(source: E) -> Self {
        Self { source: source.into(), origin: Location::caller(), stack: Stack::capture() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", place_in(self.origin, &self.stack), self.source)?;
        std::iter::successors(self.source.source(), |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// Reads like `Display`, since that is how a test's `Err` is printed.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

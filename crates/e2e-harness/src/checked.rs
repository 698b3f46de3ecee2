use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

use helper_loc::T;

/// A step that ends the test if it goes wrong, with a report at the line that asked for it.
#[must_use = "it does nothing until it is awaited"]
pub struct Checked<'s, V> {
    t: T,
    origin: &'static Location<'static>,
    step: Pin<Box<dyn Future<Output = Result<V, String>> + Send + 's>>,
}

impl<'s, V> Checked<'s, V> {
    pub(crate) fn new(
        t: &T,
        origin: &'static Location<'static>,
        step: impl Future<Output = Result<V, String>> + Send + 's,
    ) -> Self {
        Self { t: t.clone(), origin, step: Box::pin(step) }
    }
}

impl<V> Future for Checked<'_, V> {
    type Output = V;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<V> {
        let outcome = std::task::ready!(self.step.as_mut().poll(context));
        Poll::Ready(outcome.unwrap_or_else(|failure| self.t.fatal_at(self.origin, failure)))
    }
}

use std::pin::Pin;
use std::task::{Context, Poll};

use helper_loc::T;

/// A step that ends the test if it goes wrong, with a report at the line of its `.await`.
#[must_use = "it does nothing until it is awaited"]
pub struct Checked<'s, V> {
    t: T,
    step: Pin<Box<dyn Future<Output = Result<V, String>> + Send + 's>>,
}

impl<'s, V> Checked<'s, V> {
    pub(crate) fn new(t: &T, step: impl Future<Output = Result<V, String>> + Send + 's) -> Self {
        Self { t: t.clone(), step: Box::pin(step) }
    }
}

impl<V> Future for Checked<'_, V> {
    type Output = V;

    // An `async fn` cannot have this attribute, which needs no debug info.
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<V> {
        match std::task::ready!(self.step.as_mut().poll(context)) {
            Ok(value) => Poll::Ready(value),
            Err(failure) => self.t.fatal(failure),
        }
    }
}

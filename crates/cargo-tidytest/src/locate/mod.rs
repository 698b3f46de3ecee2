//! Turns a traced stack into the workspace's own lines. The ordinary run and the searches both use it.

mod locator;
mod origin;

pub(crate) use locator::Locator;
pub(crate) use origin::locate;

//! What a path is to a run, and whether it is free, watched or refused.

mod areas;
mod remove;
mod stored;
mod tree;
mod zones;

pub(crate) use areas::{Area, Areas, RunDirs};
pub(crate) use remove::remove_all;
pub(crate) use stored::{
    StoredPath, cargo_home, current_dir, relative_to, resolved, time_of_writing,
};
pub(crate) use tree::{Tree, VERSION_CONTROL};
pub(crate) use zones::{CACHE_TAG, Zones};

//! The copies of the workspace that experiments run in, and their builds.
//!
//! Each set of build conditions has a copy and a build of its own, which is called a variant. So
//! nothing that a build script or a macro read under one set can show under another.
//!
//! | module | job |
//! | --- | --- |
//! | `cache` | the private directory that holds a checkout's variants |
//! | `location` | where one variant lies, and what its paths stand for |
//! | `layout`, `mirror` | the files of a copy as data, and on disk |
//! | `checkout`, `manifest` | the layout of the checkout's own files |
//! | `archive`, `units`, `package`, `variables` | what a packager gets, and its layout |
//! | `recipe` | how Cargo is run on a copy |
//! | `build_dir`, `variant` | one variant's build, and its upkeep between experiments |
//! | `copies` | all variants of one search |

mod archive;
mod build_dir;
mod cache;
mod checkout;
mod copies;
mod layout;
mod location;
mod manifest;
mod mirror;
mod package;
mod recipe;
mod units;
mod variables;
mod variant;

pub(super) use copies::Copies;
pub(super) use location::Location;
pub(crate) use package::Package;
pub(super) use variant::Built;
pub(crate) use variant::first_lines;

use std::path::PathBuf;

/// Why the input could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A shard is missing or damaged.
    #[error(transparent)]
    Shards(#[from] e2ecalls::Error),
    /// Nothing says which runtime a shard's calls ran against.
    #[error("{}: {cause}", shard.display())]
    Runtime {
        /// The shard.
        shard: PathBuf,
        /// What its run lines, or its neighbours', say.
        cause: String,
    },
    /// The catalog or the exemptions file is bad.
    #[error("cannot read {}, which must be {expected}: {cause}", path.display())]
    Input {
        /// The file.
        path: PathBuf,
        /// What it should hold.
        expected: &'static str,
        /// What is wrong.
        cause: String,
    },
}

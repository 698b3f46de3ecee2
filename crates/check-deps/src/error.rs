use std::path::PathBuf;

/// Why nothing could be checked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy is missing or wrong.
    #[error("bad [workspace.metadata.check-deps] in {}: {cause}", manifest.display())]
    Policy {
        /// The workspace's manifest.
        manifest: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// The lock file does not match the manifests.
    #[error("{} is stale, and was left as it is\nhelp: update it with `cargo update --workspace`", .0.display())]
    StaleLock(PathBuf),
    /// Cargo failed, or printed something unexpected.
    #[error("cannot read the workspace: {0}")]
    Cargo(String),
}

impl Error {
    pub(crate) fn cargo(cause: impl ToString) -> Self {
        Self::Cargo(cause.to_string())
    }
}

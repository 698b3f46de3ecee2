//! The tracer of a run: how the command starts it, and what it does.

mod areas;
mod policy;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use testmain::Status;
use tidytest_trace::{Trace, Tracer};

pub(crate) use self::areas::{Area, Areas};
use self::policy::{RunPolicy, SAME_BYTES, TracerConfig};
use crate::encoding::{decode, encode};
use crate::paths::StoredPath;
use crate::runner::RunnerConfig;

/// Followed by the file that holds the tracer's configuration.
pub(crate) const SUBCOMMAND: &str = "__tracer";

/// A tracer whose run is over.
pub(crate) struct Recording {
    pub(crate) trace: Trace,
    /// It still answers questions about the trace's sites.
    pub(crate) tracer: Tracer,
    /// The files that were changed, and hold the same bytes as before.
    pub(crate) same_bytes: HashSet<PathBuf>,
    /// Why `--undo` will not know of this run.
    pub(crate) undo_error: Option<String>,
}

/// Starts the tracer, and points the runners of `config` at it.
pub(crate) fn start(
    config: &mut RunnerConfig,
    workspace: &Path,
    areas: &Areas,
    denies_network: bool,
) -> io::Result<Tracer> {
    let RunnerConfig { home, ipc_dir, state_dir, allowlist, .. } = &*config;
    let own = TracerConfig {
        areas: areas.clone(),
        home: home.clone(),
        ipc_dir: ipc_dir.clone(),
        workspace: workspace.into(),
        state_dir: state_dir.clone(),
        allowlist: allowlist.clone(),
        denies_network,
    };
    let (file, socket) = (ipc_dir.join("tracer-config"), ipc_dir.join("socket"));
    fs_err::write(&file, encode(&own))?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(SUBCOMMAND).arg(file);
    let tracer = Tracer::start(command, &socket)?;
    config.tracer = Some(socket.into());
    Ok(tracer)
}

pub(crate) fn finish(mut tracer: Tracer, config: &RunnerConfig) -> Result<Recording> {
    let trace = tracer.finish()?;
    let outcome = config
        .ipc()
        .read(SAME_BYTES)?
        .map(|bytes| decode::<Result<Vec<StoredPath>, String>>(&bytes))
        .transpose()?;
    let outcome = outcome.unwrap_or(Ok(Vec::new()));
    let same_bytes = outcome.iter().flatten().map(|path| path.to_path_buf()).collect();
    Ok(Recording { trace, tracer, same_bytes, undo_error: outcome.err() })
}

/// The tracer's own `main`.
pub(crate) fn serve(config: &Path) -> Result<Status> {
    tidytest_trace::serve(RunPolicy::new(decode(&fs_err::read(config)?)?)?)?;
    Ok(Status::PASSED)
}

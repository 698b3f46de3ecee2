use anyhow::Result;

use super::measure::{Row, printed_pairs};
use crate::shell::{built, cargo, empty_work_dir, root};

pub(super) fn run() -> Result<()> {
    let server =
        built(cargo(root(), "build --quiet --locked --release --workspace --bin demo-server"))?;
    let mut race =
        cargo(root(), "run --quiet --locked --release --package mcp-tests --example call_speed");
    race.arg(server).env("TIDYTEST_E2E_CALLS_DIR", empty_work_dir("bench/recorded")?);
    let pairs = printed_pairs(&mut race)?;
    let work = "1,000 recorded calls, with the server's start and stop";
    Row { work, peer: "bare `rmcp`, the server exporting spans", target: Some(1.2) }
        .seconds(pairs[0]);
    Row { work: "the same", peer: "bare `rmcp`, the server exporting none", target: None }
        .seconds(pairs[1]);
    Ok(())
}

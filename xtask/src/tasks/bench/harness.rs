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
    let suites = ["40 recorded tests of 3 calls", "a recorded test of 1,000 calls"];
    let works =
        suites.map(|suite| ["with", "without"].map(|word| format!("{suite}, {word} telemetry")));
    for (work, pair) in works.as_flattened().iter().zip(pairs) {
        Row { work, peer: "bare `rmcp`", target: Some(1.3) }.seconds(pair);
    }
    // What is left is the harness's own cost. Unrecorded, no server exports.
    let pairs = printed_pairs(race.env_remove("TIDYTEST_E2E_CALLS_DIR"))?;
    for (suite, pair) in suites.iter().zip(pairs.into_iter().skip(1).step_by(2)) {
        let work = &suite.replace("recorded ", "");
        Row { work: &format!("{work}, unrecorded"), peer: "bare `rmcp`", target: None }
            .seconds(pair);
    }
    Ok(())
}

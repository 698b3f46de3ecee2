use std::process::Command;

use anyhow::Result;

use super::measure::{Row, median, printed_pairs};
use crate::shell::{built, cargo, root};

pub(super) fn run() -> Result<()> {
    let program = built(cargo(
        root(),
        "build --quiet --locked --workspace --profile test --example helper_speed",
    ))?;
    Row {
        work: "a call of a function with only `helper!()`, test profile",
        peer: "an empty function",
        target: Some(5.0),
    }
    .seconds(printed_pairs(&mut Command::new(&program))?[0]);

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..9 {
        for (side, times) in ["helper", "std"].into_iter().zip(&mut times) {
            times.push(printed_pairs(Command::new(&program).arg(side))?[0][0]);
        }
    }
    Row {
        work: "the first failure in a process",
        peer: "printing a `std` `Backtrace`",
        target: None,
    }
    .seconds(times.map(|mut times| median(&mut times)));
    Ok(())
}

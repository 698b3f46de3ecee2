//! What each library adds to a user's test build.

use std::collections::BTreeSet;

use anyhow::Result;

use super::guards::package;
use super::measure::{Row, Side, race};
use crate::shell::{cargo, read, write};

const PRODUCTS: [&str; 5] = ["helper-loc", "testenv", "treeguard", "shardio", "e2ecalls"];

pub(super) fn run() -> Result<()> {
    let peer = package("footprint-peer", &[])?;
    let manifest = fs_err::read_to_string(peer.join("Cargo.toml"))?;
    write(
        &peer.join("Cargo.toml"),
        manifest + "serde = { version = \"1\", features = [\"derive\"] }\nserde_json = \"1\"\n",
    )?;
    for name in PRODUCTS {
        let dir = package("footprint", &[name])?;
        let tree = read(&mut cargo(&dir, "tree --quiet --prefix=none"))?;
        let crates: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
        let clean_build = |dir| {
            ["clean --target-dir=target", "test --no-run --target-dir=target"]
                .map(|args| cargo(dir, args))
        };
        let work = format!("a clean build of `{name}` and its {} dependencies", crates.len() - 2);
        Row { work: &work, peer: "`serde` with derive, and `serde_json`", target: None }
            .seconds(race(1, [clean_build(&dir), clean_build(&peer)].map(Side::passing))?);
    }
    Ok(())
}

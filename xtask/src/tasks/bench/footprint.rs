//! What each library adds to a user's test build.

use std::collections::BTreeSet;

use anyhow::Result;

use super::measure::{Row, Side, race};
use super::project::Project;
use crate::shell::read;

const PRODUCTS: [&str; 5] = ["helper-loc", "testenv", "treeguard", "shardio", "e2ecalls"];

pub(super) fn run() -> Result<()> {
    let peer = Project::new("footprint-peer", &[])?;
    let manifest = fs_err::read_to_string(peer.dir.join("Cargo.toml"))?;
    peer.write(
        "Cargo.toml",
        manifest + "serde = { version = \"1\", features = [\"derive\"] }\nserde_json = \"1\"\n",
    )?;
    for name in PRODUCTS {
        let project = Project::new("footprint", &[name])?;
        let tree = read(&mut project.cargo("tree --quiet --prefix=none"))?;
        let crates: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
        let clean_build = |project: &Project| {
            ["clean --target-dir=target", "test --no-run --target-dir=target"]
                .map(|args| project.cargo(args))
        };
        let work = format!("a clean build of `{name}` and its {} dependencies", crates.len() - 2);
        Row { work: &work, peer: "`serde` with derive, and `serde_json`", target: None }
            .seconds(race(1, [clean_build(&project), clean_build(&peer)].map(Side::passing))?);
    }
    Ok(())
}

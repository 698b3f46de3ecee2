use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::measure::{Row, Side, race};
use crate::shell::{cargo, empty_work_dir, read, write};

const SHIPPED: usize = 10;

pub(super) fn run(large: bool) -> Result<()> {
    for members in [200].into_iter().chain(large.then_some(2000)) {
        let dir = empty_work_dir("bench/deps")?;
        workspace(&dir, members)?;
        // Unoptimised, as `cargo xtask` runs it.
        let mut check = Command::new(std::env::current_exe()?);
        check.arg("check-deps").current_dir(&dir);
        let selections = (0..SHIPPED).map(|n| format!("-p m{n}")).chain(["--workspace".to_owned()]);
        let tree = |selection| {
            cargo(&dir, &format!("tree --locked -e normal,build --target all {selection}"))
        };
        let work = format!("`check-deps` on {members} members, {SHIPPED} of them shipped");
        Row { work: &work, peer: "its 11 `cargo tree` runs", target: Some(1.5) }
            .seconds(race(5, [Side::passing([check]), Side::passing(selections.map(tree))])?);
    }
    Ok(())
}

/// Each member depends on up to four later ones, so a shipped one reaches most of the rest.
fn workspace(dir: &Path, members: usize) -> Result<()> {
    for n in 0..members {
        let later = [n + SHIPPED, n * 2 + SHIPPED + 1, n * 2 + SHIPPED + 2, members - 2];
        let later: std::collections::BTreeSet<_> =
            later.into_iter().filter(|&m| n < m && m < members - 1).collect();
        let lines: String = later.iter().map(|m| format!("m{m}.path = \"../m{m}\"\n")).collect();
        let manifest =
            format!("[package]\nname = \"m{n}\"\nedition = \"2024\"\n[dependencies]\n{lines}");
        write(&dir.join(format!("m{n}/Cargo.toml")), manifest)?;
        write(&dir.join(format!("m{n}/src/{}.rs", if n < SHIPPED { "main" } else { "lib" })), "")?;
    }
    let shipped: String = (0..SHIPPED).map(|n| format!("shipped.m{n} = {{}}\n")).collect();
    let policy =
        format!("[workspace.metadata.check-deps]\ntest-only = [\"m{}\"]\n{shipped}", members - 1);
    write(
        &dir.join("Cargo.toml"),
        format!("[workspace]\nresolver = \"3\"\nmembers = [\"m*\"]\n{policy}"),
    )?;
    read(&mut cargo(dir, "generate-lockfile --quiet")).map(drop)
}

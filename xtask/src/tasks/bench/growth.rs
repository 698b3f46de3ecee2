//! Each option at a usual size and at many times that. Time and memory must grow no faster.

use std::process::Command;

use anyhow::Result;

use super::measure::{Row, Side, race, usage};
use super::project::{Project, sized};

const TESTS: &str = r#"
fn file(n: u32) -> String { format!("out/group-{}/file-{n}", n / 20) }
#[test] fn leaks() { deep(30, &|| for n in 0..size() {
    fs::create_dir_all(Path::new(&file(n)).parent().unwrap()).unwrap();
    fs::write(file(n), "x").unwrap();
}) }
#[test] fn litters() { for n in 0..size() {
    let name = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), n);
    fs::write(env::temp_dir().join(format!("{name:x}")), "").unwrap();
} }
#[test] fn renames() { for n in 0..size() {
    let [staging, live] = ["staging", "live"].map(|name| env::temp_dir().join(name));
    fs::create_dir(&staging).unwrap();
    fs::write(staging.join(n.to_string()), "").unwrap();
    fs::rename(&staging, &live).unwrap();
    fs::remove_dir_all(&live).unwrap();
} }
#[test] fn deletes() {
    fs::remove_dir_all("out").unwrap();
    if env::var_os("LINK").is_some() { std::os::unix::fs::symlink("target/copy", "out").unwrap() }
}"#;
/// A repository of its own gives the project a new undo store.
const CLEAN: &str = "rm -rf out .git target/copy tidytest-baseline.toml; git init -q";
const LEAK: &str = "$0 --lib leaks";

/// What is measured, the script that prepares it, the arguments, and the status that they give.
const OPTIONS: [(&str, &str, &str, i32); 10] = [
    ("a red run", "", "--lib leaks", 1),
    ("randomly named leaks", "", "--lib litters", 1),
    ("`--verbose`", "", "--verbose --lib leaks", 1),
    (
        "`--report-json` and `--report-junit`",
        "",
        "--report-json target/json --report-junit target/xml --lib leaks",
        1,
    ),
    ("`--no-trace`", "", "--no-trace --lib leaks", 1),
    ("`--allow`", "", "--allow out/ --lib leaks", 0),
    ("`--bless`", "", "--bless --lib leaks", 0),
    ("a run with a baseline", "$0 --bless --lib leaks; rm -r out", "--lib leaks", 0),
    ("`--undo --dry-run`", LEAK, "--undo --dry-run", 0),
    ("`--undo`", LEAK, "--undo", 0),
];

pub(super) fn run() -> Result<()> {
    let project = Project::with_tests("growth", TESTS)?;
    for (name, set_up, args, code) in OPTIONS {
        let set_up = format!("{CLEAN}\n{set_up}\ntrue");
        let commands = |size| {
            [project.shell(&set_up), project.tidytest(args)].map(|command| sized(command, size))
        };
        compare(&format!("{name}, on 10,000 files"), [10_000, 1000], code, commands)?;
    }
    let commands = |size| [project.shell(CLEAN), sized(project.tidytest("--lib renames"), size)];
    compare("16,000 directory renames", [16_000, 1000], 0, commands)?;

    let undo = |link| {
        let script = format!(
            "{CLEAN}; cargo test --lib leaks; cp -r out target/copy; {link} $0 --lib deletes; true"
        );
        Side::passing([project.tidytest("--undo")]).after(sized(project.shell(&script), 16_000))
    };
    Row { work: "`--undo` of 16,000 files behind a link", peer: "with no link", target: Some(1.2) }
        .seconds(race(2, [undo("LINK=1"), undo("")])?);
    Ok(())
}

/// `commands` gives the set-up and the measured command for a size.
fn compare(
    work: &str,
    sizes: [u32; 2],
    code: i32,
    commands: impl Fn(u32) -> [Command; 2],
) -> Result<()> {
    let sides =
        sizes.map(&commands).map(|[set_up, command]| Side::exiting(code, command).after(set_up));
    let (peer, target) = (&sizes[1].to_string(), Some(f64::from(sizes[0] / sizes[1])));
    Row { work, peer, target }.seconds(race(1, sides)?);
    let [large, small] = sizes.map(&commands).map(|[set_up, command]| {
        usage(&set_up)?;
        anyhow::Ok(usage(&command)?.peak)
    });
    Row { work: "its peak memory", peer, target }.kibibytes([large?, small?]);
    Ok(())
}

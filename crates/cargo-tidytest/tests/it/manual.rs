//! Runs the commands of the README and the recipes, as they are written there.

use std::fs;
use std::process::Command;

use tidytest_tests::{Project, Run, workspace};

/// The commands that need a clone of this repository. Each has the CI script that runs it, and its line there.
const IN_CI: [(&str, &str, &str); 5] = [
    ("cargo xtask demo", "run", "step cargo xtask demo"),
    ("cargo test --workspace", "run", "exec -- cargo test --workspace"),
    (
        "cargo install --locked --git <this repository> cargo-tidytest",
        "packages",
        r#"--git "$url" cargo-tidytest"#,
    ),
    ("cargo add --dev --git <this repository> treeguard", "packages", "works_alone treeguard"),
    (
        "cargo doc --open -p treeguard --lib --examples",
        "packages",
        "cargo doc --quiet -p treeguard",
    ),
];

/// A command's example project and exit status. Commands in a row with one project share a copy of it.
type Expected = (&'static str, i32);

/// The page and heading of each section with commands, and then each command that runs here.
const SECTIONS: [(&str, &str, &[Expected]); 9] = [
    ("README.md", "tidytest", &[("sleepy", 1), ("racy", 1), ("leaky", 1), ("unshipped", 1)]),
    ("README.md", "Try it", &[]),
    ("README.md", "Use it on your project", &[("leaky", 1), ("leaky", 0), ("leaky", 0)]),
    ("README.md", "The libraries", &[]),
    (
        "docs/recipes.md",
        "Adopt a leaky suite",
        &[("leaky", 1), ("leaky", 0), ("leaky", 0), ("leaky", 0), ("leaky", 0), ("leaky", 0)],
    ),
    (
        "docs/recipes.md",
        "Hunt a flake",
        &[("sleepy", 1), ("sleepy", 101), ("racy", 1), ("racy", 1)],
    ),
    ("docs/recipes.md", "Check before publishing", &[("unshipped", 1), ("unshipped", 1)]),
    ("docs/recipes.md", "Gate in CI", &[("leaky", 1), ("leaky", 1)]),
    ("docs/recipes.md", "With nextest", &[("leaky", 1), ("leaky", 1)]),
];

/// A command of a page, with the output that the page shows for it.
struct Example {
    heading: String,
    command: String,
    output: String,
}

fn read(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap()
}

fn examples(page: &str) -> Vec<Example> {
    let (text, mut found, mut heading, mut block) = (read(page), Vec::<Example>::new(), "", "");
    for line in text.lines() {
        if let Some(language) = line.strip_prefix("```") {
            block = language;
            continue;
        }
        let command = match (block, line.strip_prefix("$ "), line.split_once("args: ")) {
            ("", ..) if line.starts_with('#') => {
                heading = line.trim_start_matches(['#', ' ']);
                continue;
            }
            ("console", None, _) => {
                found.last_mut().unwrap().output += &format!("{line}\n");
                continue;
            }
            ("console", Some(command), _) => command.to_owned(),
            ("sh", ..) => line.split(" #").next().unwrap().trim().to_owned(),
            ("yaml", _, Some((_, args))) => format!("cargo tidytest {args}"),
            _ => continue,
        };
        found.push(Example { heading: heading.to_owned(), command, output: String::new() });
    }
    found
}

fn run_sections(is_wanted: impl Fn(&str, &str) -> bool) {
    for (page, heading, expected) in SECTIONS.into_iter().filter(|row| is_wanted(row.0, row.1)) {
        let mut own = examples(page);
        own.retain(|one| one.heading == heading && IN_CI.iter().all(|row| row.0 != one.command));
        assert_eq!(own.len(), expected.len(), "{heading}");
        let steps: Vec<_> = own.iter().zip(expected).collect();
        for steps in steps.chunk_by(|(_, a), (_, b)| a.0 == b.0) {
            let (project, mut token) = (Project::example(steps[0].1.0), String::new());
            for (example, (_, status)) in steps {
                let mut shell = project.enter(Command::new("sh"));
                shell.args(["-c", &example.command.replace("<token>", &token)]);
                // A margin is measured, so it differs from run to run.
                let shown = example.output.split("202 ms");
                let ran = shown.fold(shell.run_to_end().exits(*status), |ran, part| ran.says(part));
                let mut words = ran.stderr.split(' ').skip_while(|word| *word != "--replay");
                token = words.nth(1).unwrap_or_default().to_owned();
            }
        }
    }
}

#[test]
fn the_readmes_commands_give_what_it_shows() {
    run_sections(|page, _| page == "README.md");
}

#[test]
fn the_recipes_work() {
    run_sections(|page, heading| page != "README.md" && heading != "With nextest");
}

#[test]
#[ignore = "needs cargo-nextest"]
fn the_recipe_for_nextest_works() {
    run_sections(|_, heading| heading == "With nextest");
}

#[test]
fn no_command_is_left_out() {
    for page in ["README.md", "docs/recipes.md"] {
        for Example { heading, command, .. } in examples(page) {
            assert!(SECTIONS.iter().any(|row| (row.0, row.1) == (page, &heading)), "{command}");
        }
    }
    for (command, script, line) in IN_CI {
        assert!(read(&format!(".ci/{script}")).contains(line), "{command}");
    }
}

#[test]
fn the_changelog_starts_with_this_version() {
    let changelog = read("CHANGELOG.md");
    let newest = changelog.lines().find_map(|line| line.strip_prefix("## ")).unwrap();
    assert_eq!(
        newest.trim_start_matches("Since ").split(' ').next(),
        Some(env!("CARGO_PKG_VERSION"))
    );
}

//! The lines that a finding names, however the binary was built.

use tidytest_tests::{Project, Run};

const TWO_LINES: &str = r#"#[inline(always)] fn save() { std::fs::write("stray", "").unwrap() }
    #[test] #[should_panic] fn a_prints_a_backtrace() { panic!() }
    #[test] fn b_leaks_under_a_long_name() {
        save()
    }"#;

#[track_caller]
fn has_both_lines(project: &Project, flags: &str) {
    let mut command = project.tidytest("--lib -- --test-threads=1");
    command.env("CARGO_ENCODED_RUSTFLAGS", flags).env("RUST_BACKTRACE", "1");
    command
        .run_to_end()
        .exits(1)
        .says("by b_leaks_under_a_long_name (app), at src/lib.rs:1, from src/lib.rs:4\n");
}

#[test]
fn lines_hold_after_a_backtrace_and_with_packed_or_remapped_debug_information() {
    let project = Project::new(TWO_LINES);
    let root = project.dir().canonicalize().unwrap().display().to_string();
    for flags in [
        "-Ctarget-feature=+crt-static",
        "-Csplit-debuginfo=packed",
        &format!("--remap-path-prefix={root}=/else/where"),
    ] {
        has_both_lines(&project, flags);
    }
}

#[test]
#[ignore = "needs mold and lld"]
fn names_and_lines_hold_with_other_linkers() {
    for linker in ["mold", "lld", "bfd"] {
        has_both_lines(&Project::new(TWO_LINES), &format!("-Clink-arg=-fuse-ld={linker}"));
    }
}

#[test]
fn a_test_that_a_macro_declares_has_the_line_of_its_declaration() {
    let macros = r#"pub fn prepare() { std::fs::write("stray", "").unwrap() }
        macro_rules! check { ($name:ident) => { #[test] fn $name() { crate::macros::prepare() } } }"#;
    let project = Project::new(
        "#![cfg(test)]\n#[macro_use] mod macros;\nmod one;\nmod two { #[test] fn same() {} }",
    );
    let project = project.file("src/macros.rs", macros).file("src/one.rs", "\n\ncheck!(same);");
    project
        .tidytest("--lib")
        .run_to_end()
        .exits(1)
        .says("by one::same (app), at src/macros.rs:1, from src/one.rs:3");
}

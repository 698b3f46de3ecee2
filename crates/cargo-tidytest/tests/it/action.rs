//! The shell steps of the GitHub action, with stand-ins for the programs that they start.

use std::process::Command;

use tidytest_tests::{Project, Run, workspace};

/// A job in which each of `programs` is a script with that body.
fn job(programs: &[(&str, &str)]) -> Project {
    programs.iter().fold(Project::empty(), |job, (path, body)| {
        let job = job.file(path, &format!("#!/bin/sh\n{body}\n"));
        job.shell(&format!("chmod +x {path}"));
        job
    })
}

fn step(job: &Project, name: &str) -> Command {
    let mut step = job.enter(Command::new("bash"));
    step.arg(workspace().join("action").join(name))
        .env("PATH", format!("{}:/usr/bin:/bin", job.dir().join("bin").display()))
        .env("GITHUB_ACTION_PATH", workspace())
        .env("GITHUB_OUTPUT", job.dir().join("output"))
        .env("GITHUB_PATH", job.dir().join("path"))
        .env("RUNNER_TEMP", job.dir())
        .envs([("RUNNER_OS", "Linux"), ("RUNNER_ARCH", "X64")]);
    step
}

#[test]
fn the_arguments_are_split_as_in_a_shell_and_never_run() {
    let job =
        job(&[("tidytest/bin/cargo-tidytest", r#"for a; do printf '<%s>' "$a"; done; exit 7"#)]);
    let run = |args| step(&job, "run").env("TIDYTEST_ARGS", args).run_to_end();
    for (args, expected) in [
        ("", ""),
        ("--workspace\n  --deny warnings\n", "<--workspace><--deny><warnings>"),
        (r#"--allow 'my logs/' "it's" a\ b ''"#, "<--allow><my logs/><it's><a b><>"),
        ("* $HOME $(false) ;", "<*><$HOME><$(false)><;>"),
    ] {
        assert_eq!(run(args).exits(7).stdout, expected);
    }
    for args in ["--allow 'logs/", "--lib \"a", "'"] {
        run(args).exits(2).prints("::error title=tidytest::the input 'args' has a quote");
    }
    assert!(job.read("path").starts_with(&format!("{}/tidytest/bin\n", job.dir().display())));
}

#[test]
fn the_cache_key_changes_with_the_image_the_libc_and_the_source() {
    let key = |image, libc: &str, source| {
        let job = job(&[("bin/getconf", &format!("echo glibc {libc}"))]);
        let job = job.file("Cargo.toml", "").file("Cargo.lock", "").file("crates/a.rs", source);
        let mut step = step(&job, "cache-key");
        step.env("GITHUB_ACTION_PATH", job.dir()).env("ImageOS", image).run_to_end().exits(0);
        job.read("output")
    };
    let first = key("ubuntu24", "2.39", "");
    assert!(first.starts_with("key=tidytest-Linux-X64-ubuntu24-glibc-2.39-"), "{first}");
    assert_eq!(key("ubuntu24", "2.39", ""), first);
    let others = [("ubuntu22", "2.39", ""), ("ubuntu24", "2.36", ""), ("ubuntu24", "2.39", "x")];
    for (image, libc, source) in others {
        assert_ne!(key(image, libc, source), first);
    }
}

/// A job that has a copy of the action's source in the directory `place`.
fn job_with_source(place: &str) -> Project {
    let files = ["Cargo.toml", "Cargo.lock", "crates/a b's.rs"];
    files.iter().fold(Project::empty(), |job, name| job.file(&format!("{place}/{name}"), name))
}

/// Runs the step `cache-key` on the source in `place`, with only `programs` on PATH.
fn cache_key(job: &Project, place: &str, programs: &str) -> String {
    let link = r#"ln -s "$(command -v $name)" bin/"#;
    job.shell(&format!("rm -rf bin output; mkdir bin; for name in {programs}; do {link}; done"));
    let mut step = step(job, "cache-key");
    step.env("GITHUB_ACTION_PATH", job.dir().join(place)).env("PATH", job.dir().join("bin"));
    step.run_to_end().exits(0);
    job.read("output")
}

#[test]
fn the_cache_key_is_the_same_without_git_and_wherever_the_action_is_vendored() {
    let slim = "bash find sort xargs sha256sum";
    let with_git = format!("{slim} git");
    let expected = cache_key(&job_with_source("."), ".", &with_git);
    let hash = expected.trim_end().rsplit('-').next().unwrap();
    assert!(hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()), "{expected}");
    for (place, set_up, programs) in [
        (".", "true", slim),
        ("vendor/tidy test", "git init -q", &with_git),
        (".github/actions/tidytest", "git init -q", slim),
    ] {
        let job = job_with_source(place);
        job.shell(set_up);
        assert_eq!(cache_key(&job, place, programs), expected, "{place} with {programs}");
        job.shell(&format!("cd '{place}/crates' && mv a* renamed.rs"));
        assert_ne!(cache_key(&job, place, programs), expected, "{place} with {programs}");
    }
}

#[test]
#[ignore = "needs shasum, which comes with Perl"]
fn the_cache_key_is_made_with_shasum_where_sha256sum_is_missing() {
    let programs = "bash find sort xargs shasum";
    let job = job_with_source(".");
    let first = cache_key(&job, ".", programs);
    assert_eq!(cache_key(&job, ".", programs), first);
    assert_ne!(cache_key(&job.file("Cargo.lock", "newer"), ".", programs), first);
}

#[test]
fn the_tool_is_built_with_its_own_toolchain_and_none_of_the_jobs_flags() {
    let job = job(&[("bin/rustup", r#"echo "rustup $*"; env"#)]);
    let flags = [
        "RUSTFLAGS",
        "CARGO_ENCODED_RUSTFLAGS",
        "CARGO_BUILD_TARGET",
        "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUSTFLAGS",
        "RUSTUP_TOOLCHAIN",
        "RUSTC_WRAPPER",
    ];
    let ran = step(&job, "build").envs(flags.map(|name| (name, "the job's"))).run_to_end().exits(0);
    let version = env!("CARGO_PKG_RUST_VERSION");
    let ran = ran.prints(&format!("rustup toolchain install {version} "));
    let ran = ran.prints(&format!("rustup run {version} cargo install --locked --path"));
    assert!(!ran.stdout.contains("the job's"), "{ran}");
}

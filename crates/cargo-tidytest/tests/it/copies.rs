//! What a copy holds, where it lies, and when its build is used again.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tidytest_tests::signals::Job;
use tidytest_tests::{Project, Run, names, write};

use crate::portable::{portable, project, source, warnings};
use crate::races::{self, paste, proved, replay_command};

const READS_SAMPLE: &str =
    r#"sample: fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/samples/small.xml")).unwrap()"#;

fn cache(project: &Project) -> PathBuf {
    project.home().join(".cache/tidytest")
}

/// The files under `dir` that hold `text`, through links too.
fn holding(dir: &Path, text: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(dir)
        .follow_links(true)
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path());
    files.filter(|file| std::fs::read_to_string(file).is_ok_and(|own| own.contains(text))).collect()
}

#[test]
fn a_copy_holds_nothing_from_above_the_workspace_and_no_file_stays_in_it() {
    // While it runs, the test looks for the secret in the whole cache.
    let project = project(&format!(
        r#"{READS_SAMPLE}; fs::read(".env").unwrap()
        looks: assert!(!Command::new("grep").args(["-Rqs", "ABOVE[-]IT", concat!(env!("HOME"), "/.cache")]).status().unwrap().success())"#
    ));
    write(project.home().join(".aws/credentials"), "ABOVE-IT");
    project.shell("rm -rf .git; git init -q ..; echo IGNORED >.env; echo .env >>.gitignore");
    let ran = portable(&project, "--lib").exits(1).omits("left out");
    assert_eq!(warnings(&project), ["unshipped-file samples/ [sample]"], "{ran}");
    assert_eq!(holding(&cache(&project), "IGNORED"), Vec::<PathBuf>::new());
    assert_eq!(cache(&project).metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn what_a_build_or_a_test_needs_from_above_the_workspace_is_there() {
    let tests = r#"a: fs::read("../data/a").unwrap(); fs::write("scratch", ""); assert_eq!(helper::f(), include_str!("../../data/text")); fs::remove_file("scratch").unwrap()
        b: fs::remove_file("scratch")"#;
    let project = races::project(tests)
        .with_toml("[dev-dependencies]\nhelper.path = '../helper'")
        .file("../helper/Cargo.toml", &Project::manifest("helper"))
        .file("../helper/src/lib.rs", "pub fn f() -> &'static str { \"text\" }")
        .file("../helper/build.rs", r#"fn main() { println!("cargo::rerun-if-changed=build.rs"); std::fs::write("made.h", "").unwrap() }"#)
        .file("../data/text", "text")
        .file("../data/a", "");
    let ran = races::races(&project, "").exits(1);
    assert_eq!(proved(&project), ["race [a,b]"], "{ran}");
}

#[test]
fn a_copy_lacks_what_the_ordinary_run_left() {
    for file in [r#"concat!(env!("CARGO_TARGET_TMPDIR"), "/index")"#, r#""index""#] {
        let tests = source(&format!(
            "a_builds: fs::write({file}, \"\").unwrap()\nb_reads: fs::read({file}).unwrap()"
        ));
        let project = Project::new("").file("tests/it.rs", &tests);
        // The second run finds the file in place.
        for _ in 0..2 {
            let ran = project.tidytest("--races --test it --allow index").run_to_end().exits(1);
            assert_eq!(proved(&project), ["order [b_reads,a_builds]"], "{ran}");
        }
        paste(&project, &replay_command(&project)).exits(101);
    }
}

#[test]
fn the_verdict_is_the_same_wherever_the_build_and_the_cache_are() {
    for (variable, dir) in [
        ("CARGO_BUILD_BUILD_DIR", "../build"),
        ("CARGO_TARGET_DIR", "../build"),
        ("XDG_CACHE_HOME", ".cache"),
        ("HOME", "../missing"),
    ] {
        let project = project(READS_SAMPLE);
        for _ in 0..2 {
            let ran = project
                .tidytest("--portable --lib")
                .env(variable, project.dir().join(dir))
                .run_to_end()
                .exits(1);
            assert_eq!(
                warnings(&project),
                ["unshipped-file samples/ [sample]"],
                "{variable}\n{ran}"
            );
        }
        assert!(!project.dir().join(".cache").exists() && names(project.temp()).is_empty());
    }
}

#[test]
fn what_a_build_script_read_counts_on_every_run() {
    let script = r#"fn main() { println!("cargo::rerun-if-changed=build.rs"); std::fs::read("samples/small.xml").unwrap(); }"#;
    let project = project("fine: assert!(true)").file("build.rs", script);
    let excluding = project.read("Cargo.toml");
    let shipping = excluding.replace("samples/", "other/");
    for (manifest, status) in [(&excluding, 1), (&excluding, 1), (&shipping, 0), (&excluding, 1)] {
        write(project.dir().join("Cargo.toml"), manifest);
        portable(&project, "--lib").exits(status);
    }
}

#[test]
fn a_dependency_is_built_once_in_each_of_cargos_layouts_and_its_files_do_not_change() {
    let script = r#"fn main() { std::fs::create_dir(concat!(env!("HOME"), "/built")).unwrap() }"#;
    for layout in [
        ("UNUSED", ""),
        ("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true"),
        ("CARGO_BUILD_BUILD_DIR", "target/apart"),
    ] {
        let project = project("fine: helper::f()")
            .with_toml("[dependencies]\nhelper = { path = '../helper', version = '0.1' }")
            .file("../helper/Cargo.toml", &Project::manifest("helper"))
            .file("../helper/src/lib.rs", "pub fn f() {}")
            .file("../helper/build.rs", script);
        project
            .tidytest("--portable --lib")
            .envs([layout, ("RUSTC_BOOTSTRAP", "1")])
            .run_to_end()
            .exits(0);
        let files = walkdir::WalkDir::new(project.dir().join("target")).into_iter().flatten();
        let library =
            files.into_iter().find(|file| file.path().extension().is_some_and(|end| end == "rlib"));
        assert_eq!(library.unwrap().path().metadata().unwrap().nlink(), 1);
    }
}

#[test]
fn the_build_of_a_checkout_that_is_gone_is_removed() {
    let (first, second) = (project("fine: assert!(true)"), project("fine: assert!(true)"));
    portable(&first, "--lib").exits(0);
    let old = names(cache(&first));
    std::fs::remove_dir_all(first.dir()).unwrap();
    second.tidytest("--portable --lib").env("HOME", first.home()).run_to_end().exits(0);
    let new = names(cache(&first));
    assert!(new.len() == 1 && new != old, "{new:?}");
}

#[test]
fn an_edit_after_the_package_was_made_changes_no_result() {
    let project = project(&format!(
        r#"{READS_SAMPLE}
        waits: if env::var("USER").is_err() {{ fs::write(concat!(env!("OUTSIDE"), "/t/ready"), ""); while !Path::new(concat!(env!("OUTSIDE"), "/go")).exists() {{ sleep(Duration::from_millis(5)) }} }}"#
    ));
    let mut search = project.tidytest("--portable --lib");
    let job = Job::start(search.env("USER", "someone"), &project.temp().join("ready"));
    project.shell("echo 'fn half(' >>src/lib.rs; touch ../go");
    let ran = job.wait().exits(1);
    assert_eq!(warnings(&project), ["unshipped-file samples/ [sample]"], "{ran}");
}

#[test]
fn an_edit_before_the_package_is_made_is_no_cause_and_no_pass() {
    let project = project(
        r#"waits: fs::write(concat!(env!("OUTSIDE"), "/t/ready"), ""); while !Path::new(concat!(env!("OUTSIDE"), "/go")).exists() { sleep(Duration::from_millis(5)) }"#,
    );
    let job = Job::start(&mut project.tidytest("--portable --lib"), &project.temp().join("ready"));
    project.shell("sleep 0.1; echo 'fn half(' >>src/lib.rs; touch ../go");
    job.wait().says("src/lib.rs was changed during the search").omits("error[");
}

#[test]
fn a_copy_above_the_limit_is_refused() {
    let project = project("fine: assert!(true)");
    std::fs::File::create(project.dir().join("huge")).unwrap().set_len(2 << 30).unwrap();
    portable(&project, "--lib").exits(2).says("would take 2.0 GiB, and the limit is 1 GiB");
}

#[test]
fn an_untraced_binary_gets_no_link_into_the_checkout() {
    let project = project(r#"appends: std::io::Write::write_all(&mut fs::File::options().append(true).open("samples/log").unwrap(), b"line")
        fine: assert!(true)"#)
        .with_toml("[package.metadata.tidytest]\nuntraced = ['app']")
        .file(".gitignore", "target\nlog")
        .file("samples/log", "");
    portable(&project, "--lib --allow log").says("app ran untraced");
    assert_eq!(project.read("samples/log"), "line");
}

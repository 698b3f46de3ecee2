//! `--portable` beside the really unpacked package, on random workspaces. `TIDYTEST_SEQUENCES` sets how many.

use std::collections::BTreeSet;
use std::process::Command;

use proptest::prelude::*;
use proptest::sample::subsequence;
use tidytest_tests::{Project, Run};

use crate::operations::config;
use crate::package::{with_gauge, workspace};
use crate::portable::{portable, source};

/// What stands for a build that fails.
const BUILD: &str = "the build";

/// Each thing that a test of the member `a` may rely on: the test, and the lines of a shell script that set it up.
/// The script appends to `package`, `tables` and `root`, which become parts of the manifests.
#[rustfmt::skip]
const TRAITS: [(&str, &str); 17] = [
    (r#"inherits: assert_eq!(env!("CARGO_PKG_LICENSE"), "MIT")"#, "echo 'license.workspace = true' >>package; echo \"package.license = 'MIT'\" >>workspace"),
    (r#"readme: fs::read(env!("CARGO_PKG_README")).unwrap()"#, "echo 'readme.workspace = true' >>package; echo \"package.readme = 'README.md'\" >>workspace; touch README.md"),
    (r#"follows_link: fs::read("outer").unwrap()"#, "touch shared; ln -s ../shared a/outer"),
    (r#"sees_link: fs::read_link("alias").unwrap()"#, "touch a/real; ln -s real a/alias"),
    (r#"follows_dir: fs::read("linked/file").unwrap()"#, "mkdir common; touch common/file; ln -s ../common a/linked"),
    (r#"excluded: fs::read("big/file").unwrap()"#, "mkdir -p a/big; touch a/big/file"),
    (r#"included: fs::read("big/kept").unwrap()"#, "mkdir -p a/big; touch a/big/kept"),
    (r#"above: fs::read("../b/src/lib.rs").unwrap()"#, ":"),
    (r#"own_name: fs::read("../a/src/lib.rs").unwrap()"#, ":"),
    (r#"probed: assert!(option_env!("PROBED").is_some())"#, r#"mkdir -p a/big; touch a/big/probe; echo 'if std::fs::read("big/probe").is_ok() { println!("cargo::rustc-env=PROBED=1") }' >>script"#),
    (r#"generated: assert!(true)"#, r#"mkdir -p a/big; touch a/big/input; echo 'std::fs::read("big/input").unwrap();' >>script"#),
    (r#"sibling: b::f()"#, "echo \"dependencies.b = { path = '../b', version = '0.1' }\" >>tables"),
    (r#"versioned: c::f()"#, "echo 'dev-dependencies.c.workspace = true' >>tables; echo \"dependencies.c = { path = 'c', version = '0.1' }\" >>workspace"),
    (r#"unversioned: d::f()"#, "echo \"dev-dependencies.d.path = '../d'\" >>tables"),
    (r#"patched: assert_eq!(gauge::MAX, 10)"#, "echo \"dependencies.gauge = '0.1'\" >>tables; echo \"patch.crates-io.gauge.path = '../fork'\" >>root"),
    (r#"root_config: env::var("FROM_ROOT").unwrap()"#, "printf '[env]\\nFROM_ROOT = \"1\"\\n' >>.cargo/config.toml"),
    (r#"manifest: assert!(fs::read_to_string("Cargo.toml").unwrap().contains("exclude = ['big/*'"))"#, ":"),
];

fn project(traits: &[(&str, &str)]) -> Project {
    let tests: String = traits.iter().map(|one| format!("{}\n", one.0)).collect();
    let helper = |name| (name, "", "pub fn f() {}");
    let project =
        with_gauge(workspace(&[("a", "", &source(&tests)), helper("b"), helper("c"), helper("d")]));
    let steps: String = traits.iter().map(|one| format!("{}\n", one.1)).collect();
    project.shell(&format!(
        "touch package tables workspace root script\n{steps}
        cat root Cargo.toml workspace >new; mv new Cargo.toml
        echo \"exclude = ['big/*', '!big/kept']\" >>package; cat tables a/Cargo.toml package >new; mv new a/Cargo.toml
        if [ -s script ]; then echo \"fn main() {{ $(cat script) }}\" >a/build.rs; fi
        rm package tables workspace root script"
    ));
    project.committed()
}

/// What fails when the packages are unpacked, and `a` is tested there with plain Cargo.
fn failures_in_the_real_package(project: &Project) -> BTreeSet<String> {
    project.shell(
        "mkdir -p ../real/.cargo; head -4 .cargo/config.toml >../real/.cargo/config.toml
        for name in a b c; do
            cargo package -q --no-verify --allow-dirty --exclude-lockfile -p $name; tar xf target/package/$name-0.1.0.crate -C ../real
            echo \"[patch.crates-io.$name]\npath = '$name-0.1.0'\" >>../real/.cargo/config.toml
        done",
    );
    let ran = project
        .enter(Command::new("sh"))
        .args(["-c", "cd ../real/a-0.1.0; cargo test --lib"])
        .run_to_end();
    if !ran.stdout.contains("test result:") {
        assert!(
            ran.stderr.contains("could not compile `a`")
                || ran.stderr.contains("custom build command"),
            "{ran}"
        );
        return [BUILD.to_owned()].into();
    }
    let failed = ran
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("test ")?.strip_suffix(" ... FAILED"));
    failed.map(str::to_owned).collect()
}

/// What `--portable` names. Where the build fails, it goes on to tests that plain Cargo never comes to.
fn named(project: &Project) -> BTreeSet<String> {
    let ran = portable(project, "--lib -p a");
    let (report, mut named) = (project.report().0, BTreeSet::new());
    assert!(
        report["tests_passed"] == true && report["errors"].as_array().is_none_or(Vec::is_empty),
        "{ran}"
    );
    for warning in report["warnings"].as_array().unwrap() {
        let tests = warning["tests"].as_array().unwrap();
        if tests.is_empty() {
            return [BUILD.to_owned()].into();
        }
        named.extend(tests.iter().map(|test| test.as_str().unwrap().to_owned()));
    }
    named
}

proptest! {
    #![proptest_config(config(3))]

    #[test]
    fn it_names_the_tests_that_fail_in_the_real_package_on_every_run(traits in subsequence(&TRAITS[..], 1..=4)) {
        let project = project(&traits);
        let real = failures_in_the_real_package(&project);
        prop_assert_eq!([named(&project), named(&project)], [real.clone(), real]);
    }
}

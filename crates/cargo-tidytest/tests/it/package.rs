//! `--portable` on what `cargo package` changes. Each fault is shown again by its command, and mended by its remedy.

use tidytest_tests::Project;

use crate::portable::{portable, project, shows_again, source, warnings};

/// A workspace with these members, each as its name, the rest of its manifest and its library.
pub(crate) fn workspace(members: &[(&str, &str, &str)]) -> Project {
    let names = Vec::from_iter(members.iter().map(|member| member.0));
    let mut project = Project::empty()
        .file("Cargo.toml", &format!("[workspace]\nresolver = '3'\nmembers = {names:?}\n"))
        .file(".gitignore", "target");
    for (name, rest, library) in members {
        project = project
            .file(&format!("{name}/Cargo.toml"), &(Project::manifest(name) + rest))
            .file(&format!("{name}/src/lib.rs"), library);
    }
    project
}

/// Gives `project` a registry of its own that has `gauge`, whose `MAX` is 9, and a `fork` of that with 10.
pub(crate) fn with_gauge(project: Project) -> Project {
    let registry =
        "[source.crates-io]\nreplace-with = 'own'\n[source.own]\ndirectory = '../vendor'\n";
    project
        .file(".cargo/config.toml", registry)
        .file("../vendor/gauge/Cargo.toml", &Project::manifest("gauge"))
        .file("../vendor/gauge/src/lib.rs", "pub const MAX: u8 = 9;")
        .file("../vendor/gauge/.cargo-checksum.json", r#"{"files":{},"package":"00"}"#)
        .file("../fork/Cargo.toml", &Project::manifest("gauge"))
        .file("../fork/src/lib.rs", "pub const MAX: u8 = 10;")
}

#[track_caller]
fn finds(project: &Project, options: &str, expected: &[&str]) {
    let ran =
        portable(project, options).exits(if expected.is_empty() { 0 } else { 1 }).omits("flaky");
    assert_eq!(warnings(project), expected, "{ran}");
    shows_again(project);
}

#[test]
fn a_test_that_always_fails_in_the_package_is_an_error_with_its_own_message() {
    let reads = r#"reads: assert!(!fs::read_to_string("Cargo.toml").unwrap().contains("GENERATED"), "it was rewritten")"#;
    let project = project("").file("src/lib.rs", "").file("tests/tidy.rs", &source(reads));
    portable(&project, "--tests")
        .exits(1)
        .says("reads (app::tidy) fails in the package")
        .says("it was rewritten");
    assert_eq!(warnings(&project), ["packaged package [reads]"]);
    shows_again(&project);
    let manifest = project.read("Cargo.toml").replace("samples/", "tests/");
    finds(&project.file("Cargo.toml", &manifest), "--tests", &[]);
}

#[test]
fn a_member_is_tested_alone_and_with_its_siblings_own_package() {
    let dial = source("tuned: assert!(cfg!(feature = \"fm\"))")
        + "pub const README: &str = env!(\"CARGO_PKG_README\");";
    let radio = source(
        "is_as_published: assert_eq!(dial::README, if Path::new(\"Cargo.toml.orig\").exists() { \"README.md\" } else { \"../README.md\" }); assert!(Path::new(file!()).is_relative())",
    );
    let project = workspace(&[
        ("dial", "readme = '../README.md'\n[features]\nfm = []", &dial),
        (
            "radio",
            "[dependencies]\ndial = { path = '../dial', version = '0.1', features = ['fm'] }",
            &radio,
        ),
        ("sketch", "readme = 'MISSING.md'", ""),
    ])
    .file("README.md", "");
    finds(&project, "--lib --workspace --exclude sketch", &["packaged package [tuned]"]);
    finds(&project, "--lib -p radio", &[]);
}

#[test]
fn a_patch_and_the_workspaces_configuration_are_named_and_its_registry_is_kept() {
    let tests =
        source("configured: env::var(\"THREADS\").unwrap()\npatched: assert_eq!(gauge::MAX, 10)");
    let project = with_gauge(workspace(&[("loom", "[dependencies]\ngauge = '0.1'", &tests)]))
        .with_toml("[patch.crates-io]\ngauge.path = '../fork'");
    let config = project.read(".cargo/config.toml") + "[env]\nTHREADS = '4'";
    let project = project.file(".cargo/config.toml", &config).committed();
    finds(
        &project,
        "--lib",
        &["unshipped-file .cargo/config.toml [configured]", "packaged gauge [patched]"],
    );
    let project = project.file("loom/.cargo/config.toml", "env.THREADS = '4'");
    finds(&project, "--lib configured", &[]);
}

#[test]
fn a_link_that_becomes_a_file_is_named() {
    let project = project("sees: fs::read_link(\"alias\").unwrap()");
    project.shell("ln -s Cargo.toml alias");
    finds(&project, "--lib", &["packaged alias [sees]"]);
}

#[test]
fn a_dropped_dev_dependency_is_named_and_the_other_tests_still_run() {
    let doctest = "/// ```\n/// rig::f()\n/// ```\npub fn f() {}\n";
    let project = project("")
        .with_toml("[dev-dependencies]\nrig.path = 'rig'")
        .file("src/lib.rs", &(source("greets: env::var(\"USER\").unwrap()") + doctest))
        .file("tests/it.rs", &source("rigged: rig::f()"))
        .file("rig/Cargo.toml", &(Project::manifest("rig") + "[dependencies]\napp.path = '..'"))
        .file("rig/src/lib.rs", "pub fn f() { app::f() }");
    let in_doctest = "unshipped-file rig [src/lib.rs - f (line 4)]";
    finds(&project, "", &[in_doctest, "unshipped-file rig []", "environment USER [greets]"]);
}

#[test]
fn a_feature_that_needs_what_the_package_leaves_out_is_blamed_on_that() {
    let manifest =
        "exclude = ['data']\n[features]\nfm = []\n[dev-dependencies]\nkit = { path = '../kit' }";
    for (gated, lint, status) in [
        ("const _: &str = include_str!(\"../data/bands\");", "error[unshipped-file]", 1),
        ("#[cfg(test)] pub use kit::tune;", "error[unshipped-file]", 1),
        ("const _: &str = include_str!(\"../data/nowhere\");", "warning[features]", 0),
    ] {
        let library = format!("#[test] fn plays() {{}}\n#[cfg(feature = \"fm\")] {gated}");
        let members =
            [("dial", manifest, &*library), ("kit", "publish = false", "pub fn tune() {}")];
        let project = workspace(&members).file("dial/data/bands", "");
        portable(&project, "-p dial --lib").exits(status).says(lint);
        shows_again(&project);
    }
}

#[test]
fn a_failed_build_names_the_file_and_the_package_that_lacks_it() {
    for (file, text) in [
        ("build.rs", r#"fn main() { std::fs::read("tunings/a").unwrap(); }"#),
        ("examples/play.rs", r#"fn main() { let _ = include_str!("../tunings/a"); }"#),
    ] {
        let project = workspace(&[
            ("anvil", "", "#[test] fn rings() {}"),
            ("zither", "exclude = ['tunings']", "#[test] fn plays() {}"),
        ])
        .file("zither/tunings/a", "")
        .file(&format!("zither/{file}"), text);
        finds(&project, "--workspace", &["unshipped-file zither/tunings/ []"]);
        assert_eq!(project.report().0["warnings"][0]["origins"][0]["binary"], "zither");
    }
}

#[test]
fn a_doctest_has_the_checkouts_name_and_the_file_that_it_lacks() {
    let library = "/// ```\n/// include_str!(\"../ink\");\n/// ```\npub fn f() {}\n/// ```\n/// broken\n/// ```\npub fn g() {}";
    let project = workspace(&[("quill", "exclude = ['ink']", library)]).file("quill/ink", "");
    let ran = portable(&project, "--doc").exits(101).says("left out quill/src/lib.rs - g (line 5)");
    assert_eq!(
        warnings(&project),
        ["unshipped-file quill/ink [quill/src/lib.rs - f (line 1)]"],
        "{ran}"
    );
}

#[test]
fn what_a_build_script_asks_git_and_what_an_earlier_build_left_are_named() {
    let script = r#"fn main() { println!("cargo::rustc-env=IN_GIT={}", std::process::Command::new("git").args(["rev-parse", "HEAD"]).status().unwrap().success()) }"#;
    let project = project(
        r#"earlier: Command::new(env::current_exe().unwrap().ancestors().nth(2).unwrap().join("app")).status().unwrap()
        knows: assert_eq!(env!("IN_GIT"), "true")"#,
    )
    .file("build.rs", script)
    .file("src/main.rs", "fn main() {}");
    project.shell("cargo build -q");
    portable(&project, "--lib").exits(1).says("in an integration test");
    assert_eq!(warnings(&project), ["git-checkout .git [knows]", "build-layout target [earlier]"]);
}

#[test]
fn a_tests_own_cargo_builds_elsewhere_and_finds_the_siblings() {
    let nested = source(
        r#"checks: assert!(Command::new(env!("CARGO")).args(["check", "-q", "--offline"]).status().unwrap().success())"#,
    );
    let project = workspace(&[
        ("a", "[dependencies]\nb = { path = '../b', version = '0.1' }", &nested),
        ("b", "", ""),
    ]);
    finds(&project, "--lib -p a", &[]);
}

#[test]
fn what_is_not_published_is_tested_in_the_repository_without_its_ignored_files() {
    let tests = source(
        "shared: fs::read(\"../receipts/one\").unwrap()\nlocal: fs::read(\"../.env\").unwrap()",
    );
    // Cargo can never publish a package that needs a dependency with no version.
    for manifest in ["publish = false", "[dependencies]\nb.path = '../b'"] {
        let project = workspace(&[("till", manifest, &tests), ("b", "", "")])
            .file("receipts/one", "")
            .file(".env", "")
            .file(".gitignore", "target\n.env")
            .committed();
        finds(&project, "--lib -p till", &["unshipped-file .env [local]"]);
    }
}

#[test]
fn a_cargo_that_cannot_make_the_package_is_no_pass() {
    let old = "#!/bin/sh\ncase $* in *--exclude-lockfile*) echo \"error: unexpected argument '--exclude-lockfile' found\" >&2; exit 1;; esac\nexec \"$REAL\" \"$@\"";
    let project = project("fine: assert!(true)").file("../old-cargo", old);
    project.shell("chmod +x ../old-cargo");
    let mut command = project.tidytest("--portable --lib");
    command.env("CARGO", project.outside("old-cargo")).env("REAL", env!("CARGO"));
    tidytest_tests::Run::run_to_end(&mut command).exits(2).says("this Cargo is too old");
}

#[test]
fn an_edit_reaches_a_tests_own_cargo_and_each_profile() {
    let nested = source(
        r#"checks: assert!(Command::new(env!("CARGO")).args(["check", "-q", "--offline", "--example", "uses", "--target-dir"]).arg(env::current_exe().unwrap().with_file_name("inner")).status().unwrap().success())
        reads: fs::read(FILE).unwrap()"#,
    );
    let library = |item: &str, file: &str| {
        format!("{nested}pub fn {item}() {{}}\nconst FILE: &str = {file:?};")
    };
    let project = project("")
        .file("src/lib.rs", &library("old", "Cargo.toml"))
        .file("examples/uses.rs", "fn main() { app::old() }");
    finds(&project, "--lib --release", &[]);
    let project = project
        .file("src/lib.rs", &library("new", "samples/small.xml"))
        .file("examples/uses.rs", "fn main() { app::new() }");
    for options in ["--lib", "--lib --release"] {
        portable(&project, options).exits(1);
        assert_eq!(warnings(&project), ["unshipped-file samples/ [reads]"]);
    }
}

#[test]
fn the_users_profile_features_and_targets_apply_to_each_member_that_has_them() {
    let gated =
        "[features]\nfm = []\nam = []\n[[test]]\nname = 'gated'\nrequired-features = ['fm']";
    let project = workspace(&[
        ("dial", gated, &source("tuned: assert!(cfg!(feature = \"am\"))")),
        (
            "radio",
            "[dependencies]\ndial = { path = '../dial', version = '0.1', features = ['fm'] }",
            "#[test] fn plays() {}",
        ),
    ])
    .with_toml("[profile.ci]\ninherits = 'test'")
    .file("dial/tests/gated.rs", "#[test] fn gated() {}")
    .file("radio/tests/own.rs", "#[test] fn own() {}");
    finds(&project, "--workspace --tests --profile ci -F dial/am", &[]);
    finds(&project, "--workspace --test own", &[]);
}

#[test]
fn an_unpublished_member_has_its_own_configuration_and_the_whole_repository_even_untraced() {
    let tests = source("runs: env::var(\"OWN\").unwrap(); fs::read(\"../../proto\").unwrap()");
    let project = workspace(&[("server", "publish = false", &tests)])
        .file("server/.cargo/config.toml", "env.OWN = '1'");
    project.shell("mkdir ../rust; mv * .gitignore ../rust; mv ../rust .; touch proto");
    let project = project.committed();
    for options in ["", "--no-trace"] {
        project.shell(&format!("cd rust/server; cargo tidytest --portable --lib {options}"));
    }
}

#[test]
#[ignore = "needs nextest"]
fn a_filterset_may_name_another_member() {
    let project =
        workspace(&[("a", "", "#[test] fn fine() {}"), ("e2e", "", "#[test] fn slow() {}")]);
    portable(&project, "nextest run --workspace -E not(package(e2e))")
        .exits(0)
        .says("tried 1 test");
}

#[test]
fn a_test_that_fails_in_any_experiment_is_not_blamed_on_the_package() {
    let project = project(
        "reads: assert!(fs::metadata(\"/dev/stdin\").unwrap().is_file())\nfine: assert!(true)",
    );
    let said = project.shell("cargo tidytest --portable --lib <Cargo.toml 2>&1");
    assert!(
        said.contains("left out reads (app): it fails in an experiment on the checkout too"),
        "{said}"
    );
}

#[test]
fn neither_the_package_itself_nor_an_unpublished_member_passes_for_a_release() {
    let tests = "#[test] fn fine() {}";
    let project = workspace(&[
        ("app", "[dev-dependencies]\nutil = { path = '../util', version = '0.1' }", tests),
        ("util", "publish = false", ""),
        ("own", "[dev-dependencies]\nown = { path = '.', version = '0.1' }", tests),
    ]);
    portable(&project, "--lib -p app").exits(0).says("tested app in the repository");
    assert!(!portable(&project, "--lib -p own").status.success());
}

#[test]
fn code_that_differs_between_the_profiles_is_tested_in_each() {
    let with = |library: &str| project("").file("samples/a", "").file("src/lib.rs", library);
    let reads = source(r#"reads: if cfg!(debug_assertions) { fs::read("samples/a").unwrap(); }"#);
    finds(&with(&reads), "--lib", &["unshipped-file samples/ [reads]"]);
    let includes = r#"#[cfg(debug_assertions)] pub const A: &str = include_str!("../samples/a"); #[test] fn fine() {}"#;
    finds(&with(includes), "--lib", &["unshipped-file samples/ []"]);
    let only_in_release = "#[test] fn fine() {} #[test] #[cfg_attr(debug_assertions, ignore)] fn slow() { loop { std::thread::park() } }";
    portable(&with(only_in_release), "--lib").exits(0).says("may need an optimised release");
    let named = source(
        r#"named: assert!(env::current_exe().unwrap().to_str().unwrap().contains("debug/deps"))"#,
    );
    finds(&with(&named), "--lib", &["release debug-assertions [named]"]);
}

#[test]
fn a_member_has_neither_the_checks_of_a_sibling_in_a_release_nor_the_workspaces_lack_of_them() {
    let project = workspace(&[
        (
            "app",
            "[dependencies]\nutil = { path = '../util', version = '0.1' }",
            "#[test] #[should_panic] fn zero() { util::check(0) }",
        ),
        ("util", "", "pub fn check(n: u8) { debug_assert!(n > 0) }"),
    ]);
    finds(&project, "--lib -p app", &["release debug-assertions [zero]"]);
    let wraps = "#[test] fn wraps() { assert_eq!(std::hint::black_box(255u8) + 1, 0) }";
    let project =
        workspace(&[("app", "", wraps)]).with_toml("[profile.dev]\noverflow-checks = false");
    finds(&project, "--lib", &["packaged package [wraps]"]);
}

#[test]
fn a_blessed_build_failure_hides_no_later_one() {
    let includes = |file: &str| {
        format!("pub const TEXT: &str = include_str!(\"../{file}\"); #[test] fn fine() {{}}")
    };
    let project = Project::new("")
        .with_toml("exclude = ['one', 'two']")
        .file("one", "")
        .file("two", "")
        .file("src/lib.rs", "#[test] fn fine() {}")
        .file("tests/old.rs", &includes("one"));
    portable(&project, "--tests --bless").exits(0);
    portable(&project, "--tests").exits(0);
    portable(&project.file("src/lib.rs", &includes("two")), "--tests").exits(1).says("two");
}

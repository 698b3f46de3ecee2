//! check-deps, through real cargo runs on small workspaces.

#![cfg(unix)]

use std::process::Command;

use tidytest_tests::{Project, Ran, Run, workspace, write};

const POLICY: &str = "test-only = ['mock']\ntest-only-features = ['clock/fake']\nrecord = ['record']\nshipped.app = {}";

/// The members are `app` (a binary), `lib`, `other`, `mock`, `clock` and `record`. Each entry adds
/// to one's manifest, where `@name` stands for the path to that member.
fn fixture(policy: &str, manifests: &[(&str, &str)]) -> Project {
    let root = format!(
        "[workspace]\nresolver = '2'\nmembers = ['members/*']\n[workspace.metadata.check-deps]\n{policy}"
    );
    let mut project = Project::empty().file("Cargo.toml", &root);
    let defaults = [
        ("app", ""),
        ("lib", ""),
        ("other", ""),
        ("mock", ""),
        ("record", ""),
        ("clock", "[features]\nfake = []"),
    ];
    for (name, text) in defaults.iter().chain(manifests) {
        let words = text.split(' ').map(|word| {
            word.strip_prefix('@').map_or(word.to_owned(), |name| format!("path = '../{name}'"))
        });
        let manifest = Project::manifest(name) + &words.collect::<Vec<_>>().join(" ");
        let source =
            format!("members/{name}/src/{}.rs", if *name == "app" { "main" } else { "lib" });
        project = project.file(&format!("members/{name}/Cargo.toml"), &manifest).file(&source, "");
    }
    project
}

fn check(project: &Project) -> Ran {
    let mut xtask = project.enter(Command::new(env!("CARGO_BIN_EXE_xtask")));
    xtask
        .current_dir(project.temp())
        .args(["check-deps", "--manifest-path"])
        .arg(project.dir().join("Cargo.toml"))
        .run_to_end()
}

#[track_caller]
fn fails(manifests: &[(&str, &str)], chain: &[&str], to_edit: &str) -> Ran {
    let chain: String =
        chain.iter().map(|link| format!("  -> {}\n", link.replacen(' ', " v0.1.0 ", 1))).collect();
    check(&fixture(POLICY, manifests))
        .exits(1)
        .says(&format!("  app v0.1.0\n{chain}"))
        .says(&format!("/members/{to_edit}/Cargo.toml"))
}

const APP_USES_LIB: (&str, &str) = ("app", "[dependencies]\nlib = { @lib }");
const LIB_MAY_MOCK: (&str, &str) = (
    "lib",
    "[dependencies]\nmock = { @mock , optional = true }\n[features]\nouter = ['inner']\ninner = ['dep:mock']",
);

#[test]
fn each_kind_of_edge_is_caught_with_its_chain() {
    let ran = fails(&[("app", "[dependencies]\nmock = { @mock }")], &["mock (normal)"], "app");
    assert_eq!(
        ran.says("`app` reaches the test-only package `mock` in `cargo build -p app`")
            .stderr
            .matches("error")
            .count(),
        1
    );
    fails(
        &[APP_USES_LIB, ("lib", "[dependencies]\nmock = { @mock }")],
        &["lib (normal)", "mock (normal)"],
        "lib",
    );
    fails(
        &[("app", "[dependencies]\nfine = { @mock , package = 'mock' }")],
        &["mock (normal, as `fine`)"],
        "app",
    );
    fails(
        &[APP_USES_LIB, ("lib", "[build-dependencies]\nmock = { @mock }")],
        &["lib (normal)", "mock (build)"],
        "lib",
    );
    let proc_macro = ("lib", "[lib]\nproc-macro = true\n[dependencies]\nmock = { @mock }");
    fails(&[APP_USES_LIB, proc_macro], &["lib (normal, proc-macro)", "mock (normal)"], "lib");
    fails(
        &[("app", "[target.'cfg(windows)'.dependencies]\nmock = { @mock }")],
        &["mock (normal, for cfg(windows))"],
        "app",
    );
}

#[test]
fn a_chain_of_optional_features_leads_to_the_one_who_asks() {
    let app = ("app", "[dependencies]\nlib = { @lib , features = ['outer'] }");
    fails(&[app, LIB_MAY_MOCK], &["lib (normal)", "mock (normal, optional)"], "app")
        .says("it comes with `lib/inner`, turned on by `lib/outer`, turned on by `app`");
}

#[test]
fn a_listed_feature_is_checked_and_an_unlisted_one_is_not() {
    let manifests = [
        ("app", "[dependencies]\nlib = { @lib }\n[features]\nextra = ['lib/outer']"),
        LIB_MAY_MOCK,
    ];
    check(&fixture(POLICY, &manifests)).exits(0);
    let listed = POLICY.replace("{}", "{ features = ['extra'] }");
    check(&fixture(&listed, &manifests)).exits(1).says("`cargo build -p app --features extra`");
}

#[test]
fn a_test_only_feature_is_shown_on_the_path_that_turns_it_on() {
    let app = ("app", "[dependencies]\nclock = { @clock }\nlib = { @lib }");
    let lib = ("lib", "[dependencies]\nclock = { @clock , features = ['fake'] }");
    fails(&[app, lib], &["lib (normal)", "clock (normal)"], "lib")
        .says("the test-only feature `clock/fake`");
}

#[test]
fn a_package_used_at_build_time_too_hides_nothing() {
    // `lib` looks the same in both roles, and only its run-time `clock` has the feature.
    let manifests = [
        ("app", "[dependencies]\nother = { @other }\n[build-dependencies]\nlib = { @lib }"),
        ("lib", "[dependencies]\nclock = { @clock }"),
        ("other", "[dependencies]\nlib = { @lib }"),
        ("sibling", "[dependencies]\nclock = { @clock , features = ['fake'] }"),
    ];
    fails(&manifests, &["other (normal)", "lib (normal)", "clock (normal)"], "sibling");
}

#[test]
fn the_sibling_that_turns_a_feature_on_is_named() {
    let sibling = ("other", "[dependencies]\nlib = { @lib , features = ['outer'] }");
    let bystander = ("bystander", "[dependencies]\nother = { @other }");
    fails(
        &[APP_USES_LIB, LIB_MAY_MOCK, sibling, bystander],
        &["lib (normal)", "mock (normal, optional)"],
        "other",
    )
    .says("in `cargo build --workspace`")
    .says("the sibling `other` are");
}

#[test]
fn two_siblings_that_do_it_only_together_are_both_named() {
    let manifests = [
        APP_USES_LIB,
        (
            "lib",
            "[dependencies]\nclock = { @clock , optional = true }\n[features]\nweak = ['clock?/fake']",
        ),
        ("one", "[dependencies]\nlib = { @lib , features = ['weak'] }"),
        ("two", "[dependencies]\nlib = { @lib , features = ['clock'] }"),
    ];
    check(&fixture(POLICY, &manifests)).exits(1).says("the sibling `two` and `one`");
}

#[test]
fn a_dev_feature_ships_under_resolver_1_only() {
    let app = (
        "app",
        "[dependencies]\nclock = { @clock }\n[dev-dependencies]\nclock = { @clock , features = ['fake'] }",
    );
    let project = fixture(POLICY, &[app]);
    check(&project).exits(0);
    let root = project.read("Cargo.toml").replace("resolver = '2'", "resolver = '1'");
    check(&project.file("Cargo.toml", &root))
        .exits(1)
        .says("-> clock")
        .says("a dev-dependency of `app`")
        .says("resolver 1");
}

#[test]
fn a_dev_dependency_and_an_inactive_weak_one_pass() {
    let app = (
        "app",
        "[dependencies]\nlib = { @lib , features = ['weak'] }\n[dev-dependencies]\nmock = { @mock }",
    );
    let lib = (
        "lib",
        "[dependencies]\nmock = { @mock , optional = true }\n[features]\nweak = ['mock?/x']",
    );
    check(&fixture(POLICY, &[app, lib, ("mock", "[features]\nx = []")]))
        .exits(0)
        .says("ok: nothing test-only reaches app");
}

#[test]
fn a_record_crate_ships_only_where_it_is_allowed() {
    let app = ("app", "[dependencies]\nrecord = { @record }");
    fails(&[app], &["record (normal)"], "app").says("add `record` to the `allow` list of `app`");
    check(&fixture(&POLICY.replace("{}", "{ allow = ['record'] }"), &[app])).exits(0);
}

#[test]
fn a_record_crate_uses_no_test_utility_under_any_feature_or_in_its_tests() {
    let optional = ("record", "[dependencies]\nmock = { @mock , optional = true }");
    check(&fixture(POLICY, &[optional]))
        .exits(1)
        .says("`cargo build -p record --all-features`")
        .says("-> mock v0.1.0");
    check(&fixture(POLICY, &[("record", "[dev-dependencies]\nmock = { @mock }")]))
        .exits(1)
        .says("-> mock (dev)");
}

#[test]
fn a_third_party_package_is_known_by_its_real_name() {
    let app = ("app", "[dependencies]\nfast = { package = 'memchr', version = '2' }");
    check(&fixture("test-only = ['memchr']\nshipped.app = {}", &[app]))
        .exits(1)
        .says("(normal, as `fast`)");
    check(&fixture("test-only-features = ['memchr/std']\nshipped.app = {}", &[app]))
        .exits(1)
        .says("`memchr/default`");
}

#[test]
fn a_policy_that_checks_nothing_exits_2_and_says_why() {
    for (policy, cause) in [
        ("test-only = ['mock']", "`shipped` names no package"),
        ("test_only = ['mock']\nshipped.app = {}", "unknown field `test_only`"),
        ("shipped.app = { alow = [] }", "unknown field `alow`"),
        (
            "test-only = ['mokc']\nshipped.app = {}",
            "`mokc` is in neither the workspace nor its lock file",
        ),
        ("record = ['recrod']\nshipped.app = {}", "`recrod` is in neither"),
        ("test-only-features = ['clok/fake']\nshipped.app = {}", "`clok` is in neither"),
        ("test-only-features = ['clock/faek']\nshipped.app = {}", "`clock` has no feature `faek`"),
        ("test-only-features = ['fake']\nshipped.app = {}", "is not `package/feature`"),
        ("shipped.ap = {}", "`ap`, which is not a member"),
        ("shipped.lib = {}", "`app` has a binary and no role"),
        ("tools = ['app']\nshipped.app = {}", "in both `tools` and `shipped`"),
        ("test-only = ['mock']\nshipped.app = { allow = ['mock'] }", "which is not in `record`"),
        ("shipped.app = { features = ['x'] }", "`app` has no feature `x`"),
    ] {
        check(&fixture(policy, &[])).exits(2).says(cause);
    }
    check(&fixture("shipped.app = {}", &[])).exits(0).says("names nothing to keep out");
    check(&Project::new("")).exits(2).says("there is no such table");
    check(&Project::empty()).exits(2).says("does not exist");
}

#[test]
fn a_stale_lock_file_is_an_error_and_stays_as_it_is() {
    let project = fixture(POLICY, &[]);
    check(&project).exits(0);
    let lock = project.read("Cargo.lock");
    let manifest = project.read("members/app/Cargo.toml") + "[dependencies]\nlib.path = '../lib'";
    let project = project.file("members/app/Cargo.toml", &manifest);
    check(&project).exits(2).says("Cargo.lock is stale");
    assert_eq!(project.read("Cargo.lock"), lock);
}

#[test]
#[ignore = "needs `cargo fetch`, for the dependencies of every target"]
fn this_workspace_passes_until_a_forbidden_edge_is_added() {
    for (member, other) in [("e2e-audit", "treeguard"), ("shardio", "testenv")] {
        let project = Project::empty();
        let args = ["ls-files", "--cached", "--others", "--exclude-standard"];
        for file in Command::new("git")
            .args(args)
            .current_dir(workspace())
            .run_to_end()
            .exits(0)
            .stdout
            .lines()
        {
            std::fs::read(workspace().join(file))
                .into_iter()
                .for_each(|bytes| write(project.dir().join(file), bytes));
        }
        check(&project).exits(0);
        let path = format!("crates/{member}/Cargo.toml");
        let manifest = project
            .read(&path)
            .replace("[dependencies]", &format!("[dependencies]\n{other}.workspace = true"));
        let project = project.file(&path, &manifest);
        project.cargo("update --workspace").run_to_end().exits(0);
        check(&project)
            .exits(1)
            .says(&format!("`{member}` reaches the test-only package `{other}`"));
    }
}

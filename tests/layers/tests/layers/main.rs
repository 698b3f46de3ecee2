//! `testmain::main!` in a real test binary, with a user's own layer and the guards in any order.

use std::process::Command;
use std::{env, fs};

use testmain::{Env, Status, Suite};
use tidytest_tests::{Run, Twin, names, twin};

// A twin names its layers, outermost first. The tests themselves run under none.
testmain::main!(|suite| move |env| {
    let layers = env::var("LAYERS").unwrap_or_default();
    nest(&layers.split_whitespace().collect::<Vec<_>>(), Box::new(|env| suite.run(env)), env)
});

fn nest<'a>(layers: &'a [&str], suite: Box<dyn FnOnce(Env) -> Status + 'a>, env: Env) -> Status {
    let [outer, rest @ ..] = layers else { return suite(env) };
    let inner = move |env| nest(rest, suite, env);
    match *outer {
        "tree" => treeguard::tree(inner).run(env),
        "temp" => treeguard::temp(inner).run(env),
        "processes" => treeguard::processes(inner).run(env),
        "isolate" => testenv::isolate(inner).run(env),
        "fixture" => fixture(inner).run(env),
        "server" => server(inner).run(env),
        "writer" => {
            fs::write(env::home_dir().unwrap().join("by-layer"), "").unwrap();
            inner(env)
        }
        other => panic!("no layer is called {other}"),
    }
}

fn fixture(suite: impl Suite) -> impl Suite {
    move |env: Env| {
        eprintln!("set up");
        let status = suite.run(env.set("ADDRESS", "here"));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(async { tokio::spawn(async { eprintln!("torn down") }).await }).unwrap();
        status
    }
}

/// Answers one client from a thread of its own.
fn server(suite: impl Suite) -> impl Suite {
    move |env: Env| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let env = env.set("SERVER", listener.local_addr().unwrap().to_string());
        std::thread::spawn(move || std::io::Write::write_all(&mut listener.accept()?.0, b"hello"));
        suite.run(env)
    }
}

fn under(twin: &Twin, layers: &str) -> Command {
    let mut command = twin.command();
    command.env("LAYERS", layers);
    command
}

#[test]
fn a_layer_wraps_only_the_tests_that_the_filter_picks() {
    let Some(twin) = twin(|| eprintln!("test at {}", env::var("ADDRESS").unwrap())) else { return };
    under(&twin, "fixture")
        .run_to_end()
        .exits(0)
        .says("set up\ntest at here\ntorn down\n")
        .prints("running 1 test\n");
}

#[test]
fn no_layer_runs_when_no_test_is_selected() {
    let project = tidytest_tests::Project::empty();
    for args in [
        "no_such_test",
        "--exact no_layer",
        "no_layer --skip selected",
        "no_layer --ignored",
        "under_strace",
    ] {
        let mut command = project.enter(Command::new(env::current_exe().unwrap()));
        command.args(args.split(' ')).env("LAYERS", "fixture");
        command.run_to_end().exits(0).prints("0 passed").omits("set up");
    }
}

#[test]
fn a_layer_inside_isolate_has_the_runs_home() {
    let Some(twin) = twin(|| assert!(env::home_dir().unwrap().join("by-layer").exists())) else {
        return;
    };
    for layers in ["isolate writer", "isolate writer isolate writer"] {
        under(&twin, layers).run_to_end().exits(0);
    }
    assert_eq!(names(twin.home()), [""; 0]);
    // Outside it, a layer has the real one.
    under(&twin, "writer isolate").run_to_end().exits(101);
}

#[test]
fn a_failed_run_names_the_credentials_that_it_lacked() {
    let Some(twin) = twin(|| drop(env::var("GITHUB_TOKEN").unwrap())) else { return };
    let mut command = under(&twin, "isolate");
    command.envs([("GITHUB_TOKEN", "decoy"), ("AWS_REGION", "decoy")]);
    command.run_to_end().exits(101).says("GITHUB_TOKEN").omits("decoy").omits("AWS_REGION");
}

#[test]
fn failed_tests_keep_their_status_and_are_torn_down() {
    let Some(twin) = twin(|| {
        fs::write("stray", "").unwrap();
        panic!("it fails");
    }) else {
        return;
    };
    under(&twin, "fixture tree").run_to_end().exits(101).says("torn down").says("added  stray");
}

#[test]
fn a_panic_in_a_layer_exits_like_a_panic() {
    let Some(twin) = twin(|| {}) else { return };
    under(&twin, "temp isolate unknown").run_to_end().exits(101).says("no layer is called unknown");
    assert_eq!(names(twin.temp()), [""; 0]);
}

#[test]
fn listing_and_help_skip_the_layers() {
    let Some(twin) = twin(|| {}) else { return };
    under(&twin, "fixture")
        .arg("--list")
        .run_to_end()
        .exits(0)
        .prints("1 test, 0 benchmarks")
        .omits("set up");
    under(&twin, "fixture")
        .arg("--help")
        .run_to_end()
        .exits(0)
        .prints("--test-threads")
        .omits("set up");
}

#[test]
fn layers_work_in_any_order() {
    let Some(twin) = twin(|| {
        let home = env::home_dir().unwrap();
        assert_eq!(home, env::var_os(testenv::MARKER).unwrap());
        fs::write(home.join("settings"), "").unwrap();
        if env::var_os("LEAK").is_some() {
            fs::write("in-tree", "").unwrap();
            fs::write(env::temp_dir().join("in-temp"), "").unwrap();
        }
    }) else {
        return;
    };
    let layers = ["tree", "temp", "processes", "isolate"];
    let orders = (0..256).map(|n| [0, 2, 4, 6].map(|shift| layers[n >> shift & 3]));
    for order in orders.filter(|order| layers.iter().all(|layer| order.contains(layer))) {
        let order = order.join(" ");
        assert_eq!(under(&twin, &order).run_to_end().exits(0).stderr, "", "{order}");
        under(&twin, &order).env("LEAK", "1").run_to_end().exits(1).says("in-tree").says("in-temp");
        assert_eq!([names(twin.temp()), names(twin.home())].concat(), [""; 0], "{order}");
    }
}

#[test]
fn a_test_that_runs_its_own_binary_is_not_wrapped_again() {
    let Some(twin) = twin(|| match env::var_os("AGAIN") {
        Some(_) => eprintln!("again at {}", env::var("ADDRESS").unwrap()),
        None => {
            let mut again = Command::new(env::current_exe().unwrap());
            assert!(again.args(env::args().skip(1)).env("AGAIN", "1").status().unwrap().success());
        }
    }) else {
        return;
    };
    let ran = under(&twin, "fixture tree temp isolate").run_to_end().exits(0);
    assert_eq!(ran.stderr, "set up\nagain at here\ntorn down\n");
}

#[test]
fn another_guarded_binary_keeps_its_guards() {
    let Some(twin) = twin(|| match env::var_os("AGAIN") {
        Some(_) => fs::write(env::temp_dir().join("inner-leak"), "").unwrap(),
        None => {
            fs::copy(env::current_exe().unwrap(), "../copy.exe").unwrap();
            let mut other = Command::new(fs::canonicalize("../copy.exe").unwrap());
            other
                .args(env::args().skip(1))
                .env("AGAIN", "1")
                .run_to_end()
                .exits(1)
                .says("inner-leak");
        }
    }) else {
        return;
    };
    under(&twin, "temp").run_to_end().exits(0);
}

#[test]
fn an_unusable_temp_directory_stops_the_run_and_is_named() {
    let Some(twin) = twin(|| {}) else { return };
    let missing = ["TMPDIR", "TMP"].map(|name| (name, twin.outside("missing")));
    for layer in ["temp", "isolate"] {
        let ran = under(&twin, layer).envs(missing.clone()).run_to_end();
        ran.exits(2).says("cannot use the temp directory").says("missing").omits("running 1 test");
    }
}

#[cfg(unix)]
mod endings;

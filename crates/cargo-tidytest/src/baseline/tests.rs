#![cfg(unix)]

use super::*;
use crate::evidence::script;
use crate::lints;

fn review(baseline: &Baseline, script: &str, adjust: impl Fn(&mut Run), blesses: bool) -> Review {
    let mut run = script::run(script);
    run.words = "suite out log other f g x y z".split(' ').map(String::from).collect();
    adjust(&mut run);
    let (allowlist, levels) = (&Allowlist::new(), &Levels::default());
    let (findings, warnings) = (
        run.changes.iter().collect::<Vec<_>>(),
        lints::find(&run, &[], allowlist, levels).warnings,
    );
    baseline.review(
        Input {
            run: &run,
            searched: &Searched::default(),
            findings: &findings,
            warnings: &warnings,
            allowlist,
            levels,
        },
        blesses,
    )
}

fn blessed(script: &str) -> Baseline {
    review(&Baseline::default(), script, |_| {}, true).blessed.unwrap()
}

fn accepts(baseline: &Baseline, script: &str) -> bool {
    let review = review(baseline, script, |_| {}, false);
    review.accepted_findings.iter().chain(&review.accepted_warnings).all(|accepted| *accepted)
}

#[test]
fn the_same_leak_is_accepted_in_any_schedule_and_a_new_one_is_not() {
    let crowd: String = (0..11).map(|n| format!("; t{n} write /t/suite/{n} left")).collect();
    let crowd = format!("a mkdir /t/suite left{crowd}");
    #[rustfmt::skip]
    let table: [(&str, &str, &[&str], &[&str]); 16] = [
        // What is blessed, its entries, runs that stay green, and runs that turn red.
        ("a write /p/out left in=save", "app a out (tree)",
            &["b write /p/out left"], &["a write /p/other left in=save", "b write /p/other left in=save", "a write /t/out left"]),
        ("a write /p/out-17 left in=save", "app a out-* (tree)",
            &["a write /p/out-99 left"], &["b write /p/out-18 left in=save", "a write /p/log-17 left"]),
        ("a mkdir /t/.tmpAb1 left once=DIR in=scratch", "app DIR .* (temp)",
            &["b mkdir /t/.tmpZz9 left once=DIR in=scratch"], &["b mkdir /t/.tmpZz9 left in=scratch"]),
        ("a mkdir /t/suite left once=init; a write /t/suite/f left once=init", "app init suite/ (temp)",
            &["b mkdir /t/suite left once=init; b write /t/suite/f left once=init"],
            &["a mkdir /t/suite left once=init; c write /t/suite/g left"]),
        ("a mkdir /t/suite-7 left in=f; b mkdir /t/suite-7 taken in=f", "app f suite-* (temp)",
            &["b mkdir /t/suite-8 left in=f"], &["c mkdir /t/suite-8 left in=g"]),
        ("a mkdir /t/suite left; a write /t/suite/f left; b write /t/suite/g left", "app suite (temp), app a suite/ (temp), app b suite/ (temp)",
            &["b mkdir /t/suite left; b write /t/suite/g left; a write /t/suite/f left"], &["a mkdir /t/suite left; c write /t/suite/x left"]),
        ("a create /t/out lock=l; b remove /t/out lock=l", "app a out (temp)", &["a create /t/out left"], &["b create /t/log left"]),
        (&crowd, "suite/ (temp)", &["new mkdir /t/suite left; t1 write /t/suite/1 left"], &["t1 write /t/other left"]),
        ("a mkdir /p/out; a write /p/out/f left; a write /p/out/g left; a write /p/out/x left; a write /p/out/y left", "app a out/ (tree)",
            &["a write /p/out/z left", "a write /p/out/z left untracked", "a remove /p/out/z left leftover",
              "a remove /p/out/917 left untracked; a write /p/out/918 left",
              "a write /p/out/917 left; a write /p/out/918 left; a write /p/out/z left untracked"],
            &["b write /p/out/z left", "a write /p/z left", "a write /p/out/z left tracked", "a write /p/out/z left unknown",
              "a remove /p/out/z left untracked; a write /p/out/18 left",
              "a write /p/out/f left; a write /p/out/g left; a write /p/out/z left untracked",
              "a write /p/out/18 left leftover; a write /p/out/z left untracked", "a remove /p/out/z left rewritten"]),
        ("a write /p/f left; a write /p/g left; a write /p/x left; a write /p/y left", "app a f (tree), app a g (tree), app a x (tree), app a y (tree)",
            &["a write /p/f left unknown"], &["a write /p/z left", "a write /p/f left tracked", "a remove /p/f left untracked"]),
        ("a write /p/17 left", "app a * (tree)",
            &["a write /p/17 left rewritten"], &["a write /p/f left untracked", "a write /p/f left tracked"]),
        ("a write /p/out-17 left untracked", "app a out-* (tree)", &["a write /p/out-18 left"], &["a write /p/out-17 left tracked"]),
        ("a write /p/out-17 left tracked", "app a out-17 (tree)", &[], &["a write /p/out-18 left tracked", "a remove /p/out-17 left tracked"]),
        ("a write /p/out left unknown", "app a out (tree)", &["a write /p/out left"], &["a remove /p/out left unknown"]),
        ("a remove /p/f left tracked", "app a f (tree)", &[], &["a write /p/f left tracked", "a remove /p/g left tracked"]),
        ("a write /p/f once=init; a remove /p/f once=init", "app init (tree-write)",
            &["b write /p/f once=init; b remove /p/f once=init"], &["b write /p/f; b remove /p/f"]),
    ];
    for (script, entries, green, red) in table {
        let baseline = blessed(script);
        assert_eq!(
            listed(baseline.entries.iter().map(ToString::to_string), 9),
            entries,
            "{script}"
        );
        for run in green.iter().chain([&script]) {
            assert!(accepts(&baseline, run), "{entries}: {run}");
        }
        for run in red {
            assert!(!accepts(&baseline, run), "{entries}: {run}");
        }
        assert_eq!(
            review(&baseline, script, |_| {}, true).blessed.unwrap().entries,
            baseline.entries
        );
    }
}

#[test]
fn an_entry_with_no_kind_of_change_accepts_harm_only_to_the_file_that_it_names() {
    for (path, step, expected) in [
        (None, "write /p/f left", true),
        (None, "write /p/f left rewritten", true),
        (None, "remove /p/f left leftover", true),
        (None, "write /p/f left untracked", false),
        (None, "write /p/f left tracked", false),
        (None, "remove /p/f left untracked", false),
        (Some("out/"), "write /p/out/f left untracked", true),
        (Some("out/"), "write /p/out/f left tracked", false),
        (Some("*.log"), "remove /p/f.log left tracked", false),
        (Some("f"), "remove /p/f left tracked", false),
        (Some("f"), "write /p/f left tracked", true),
    ] {
        let (binary, who, kind) =
            (Some("app".into()), Who::Test("a".into()), Kind::Place(treeguard::Place::Tree));
        let old = Baseline {
            entries: [Entry { binary, who, kind, path: path.map(Into::into), change: None }].into(),
        };
        let script = format!("a {step}");
        assert_eq!(accepts(&old, &script), expected, "{path:?}, {step}");
        let new = review(&old, &script, |_| {}, true).blessed.unwrap();
        assert!(
            accepts(&new, &script) && !new.entries.iter().any(Entry::lacks_change),
            "{path:?}, {step}"
        );
    }
}

#[test]
fn an_entry_is_stale_only_if_its_leak_would_have_shown() {
    fn filtered(run: &mut Run) {
        (run.scope.is_whole, run.scope.is_unfiltered) = (false, false);
    }
    type Edit = fn(&mut Run);
    #[rustfmt::skip]
    let table: [(&str, &str, Edit, bool); 9] = [
        ("a write /p/out left", "a passes", |_| {}, true),
        ("a write /p/out left", "a passes", filtered, true),
        ("a write /p/out left", "b passes", |_| {}, false),
        ("a write /p/out left", "a passes", |run| run.status = testmain::Status::Exited(101), false),
        ("a write /p/out left", "a passes", |run| run.has_tracer = false, false),
        ("a create /p/out left", "a create /p/out old taken", |_| {}, false),
        ("a create /t/out left", "a create /t/out; b remove /t/out", |_| {}, false),
        ("a mkdir /t/suite left once=init", "a passes", filtered, false),
        ("a mkdir /t/suite left once=init", "a passes", |_| {}, true),
    ];
    for (before, script, adjust, expected) in table {
        let notes = review(&blessed(before), script, adjust, false).notes;
        assert_eq!(
            notes.iter().any(|note| note.starts_with("stale")),
            expected,
            "{before}, then {script}"
        );
    }
}

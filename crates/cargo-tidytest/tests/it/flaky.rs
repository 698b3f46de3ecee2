//! `--flaky` and `--why`, on the causes inside one test.

use tidytest_tests::{Project, Ran, Run};

use crate::races::{RACE, paste, project, project_with, proved, replay_command};

const LATE_THREAD: &str = "late: std::thread::spawn(|| NOW.store(1, SeqCst)); sleep(Duration::from_millis(100)); assert_eq!(NOW.load(SeqCst), 1)";
const HASH_ORDER: &str = "hashes: let all: std::collections::HashSet<_> = (0..20).collect(); assert_ne!(all.iter().next(), Some(&0))";

fn search(project: &Project, options: &str) -> Ran {
    project.tidytest(&format!("--lib {options}")).run_to_end()
}

fn margin(project: &Project) -> u64 {
    project.report().0["warnings"][0]["margin_ms"].as_u64().unwrap()
}

#[test]
fn each_kind_of_cause_is_named_with_its_line_and_has_a_replay_that_fails() {
    let now = "fn now() -> u64 { UNIX_EPOCH.elapsed().unwrap().as_secs() }
        unsafe extern \"C\" { fn getrandom(buffer: *mut u8, length: usize, flags: u32) -> isize; }";
    for (test, lint, words) in [
        (LATE_THREAD, "timing", &["a thread that it starts", "from_millis(100));   <- waits"][..]),
        (
            "child: let mut child = Command::new(\"true\").spawn().unwrap(); sleep(Duration::from_millis(100)); let ended = child.try_wait().unwrap(); child.wait(); assert!(ended.is_some())",
            "timing",
            &["a process that it starts", "spawn().unwrap();   <- held as it starts"],
        ),
        (
            "deadline: let start = Instant::now(); assert!(start.elapsed().as_millis() < 150)",
            "timing",
            &["if it is held up for", "Instant::now();   <- held just after this"],
        ),
        (
            "signals: std::thread::spawn(|| { NOW.store(1, SeqCst); NOW.store(2, SeqCst) }); while NOW.load(SeqCst) == 0 { sleep(Duration::from_millis(20)) }; assert_eq!(NOW.load(SeqCst), 2)",
            "timing",
            &["NOW.store(2, SeqCst) });   <- held here"],
        ),
        (
            "stamps: let file = env::temp_dir().join(\"f\"); fs::write(&file, \"\"); let age = file.metadata().unwrap().modified().unwrap().elapsed().unwrap(); fs::remove_file(file); assert!(age.as_millis() < 150)",
            "timing",
            &["<- held here"],
        ),
        (
            "ready: let mut child = Command::new(\"sh\").args([\"-c\", \"echo\"]).stdout(Stdio::piped()).spawn().unwrap(); std::io::Read::read(child.stdout.as_mut().unwrap(), &mut [0]); sleep(Duration::from_millis(100)); let ended = child.try_wait().unwrap(); child.wait(); assert!(ended.is_some())",
            "timing",
            &["<- held after it has written"],
        ),
        (
            // The thread has no line of the test's, and no other point before its write.
            "copies: let file = env::temp_dir().join(\"f\"); let (mut from, mut to) = std::io::pipe().unwrap(); let mut out = fs::File::create(&file).unwrap(); std::thread::spawn(move || std::io::copy(&mut std::io::Read::chain(from, &b\"x\"[..]), &mut (&mut out as &mut dyn std::io::Write))); sleep(Duration::from_millis(400)); drop(to); sleep(Duration::from_millis(100)); let text = fs::read(&file).unwrap(); fs::remove_file(file); assert_eq!(text, b\"x\")",
            "timing",
            &["<- held before it writes"],
        ),
        ("second: let first = now(); assert_eq!(now(), first)", "timing", &["second changes"]),
        (HASH_ORDER, "random", &["orders of a `HashMap`", "collect();   <- seeds"]),
        (
            "draws: let mut byte = 0; unsafe { getrandom(&mut byte, 1, 0) }; assert!(byte > 31)",
            "random",
            &["random generator", "1, 0) };   <- the generator"],
        ),
        (
            "lists: let names = || Vec::from_iter(fs::read_dir(\"pages\").unwrap().map(|entry| entry.unwrap().file_name())); let mut sorted = names(); sorted.sort(); assert_ne!(names(), sorted)",
            "directory-order",
            &["listed in another order", "<- lists it"],
        ),
    ] {
        let name = test.split(':').next().unwrap();
        let project = project_with(now, &format!("{test}\ninnocent: assert_eq!(1 + 1, 2)"));
        project.shell("mkdir pages; cd pages; touch e b h a g c j d i f");
        // The ordinary run may fail by chance, and then has the tests' own status.
        // On a busy machine a round has fewer seeds.
        let ran =
            search(&project, if lint == "random" { "--flaky --rounds 50" } else { "--flaky" });
        assert_eq!(proved(&project), [format!("{lint} [{name}]")], "{}", ran.stderr);
        words.iter().fold(ran, |ran, text| ran.says(text)).says("<- fails");
        for _ in 0..2 {
            paste(&project, &replay_command(&project))
                .exits(101)
                .prints(&format!("{name} ... FAILED"));
        }
    }
}

#[test]
fn the_margin_is_the_shortest_hold_and_the_replay_passes_after_the_fix() {
    let project = project(LATE_THREAD);
    search(&project, "--why late").exits(1);
    assert!((50..=160).contains(&margin(&project)), "{}", margin(&project));
    let replay = replay_command(&project);
    let fixed = project.read("src/lib.rs").replace("SeqCst));\nsleep", "SeqCst)).join();\nsleep");
    paste(&project.file("src/lib.rs", &fixed), &replay).exits(0).says("this replay passes");
}

#[test]
fn a_replay_still_fails_after_an_edit_elsewhere() {
    let project =
        project("deadline: let start = Instant::now(); assert!(start.elapsed().as_millis() < 150)");
    search(&project, "--why deadline").exits(1);
    let (replay, source) = (replay_command(&project), project.read("src/lib.rs"));
    let edited = source.replace("let start", "println!(\"{:?}\", env::args());\nlet start");
    paste(&project.file("src/lib.rs", &edited), &replay).exits(101);
}

#[test]
fn no_hold_is_longer_than_the_margin_but_why_goes_on_to_longer_ones() {
    let slack = "slack: let start = Instant::now(); assert!(start.elapsed().as_millis() < 700)";
    let project = project(slack);
    search(&project, "--flaky").exits(0).says("holds of up to 250 ms");
    search(&project, "--why slack").exits(1);
    assert!((500..=900).contains(&margin(&project)), "{}", margin(&project));
    let project = project.with_toml("[package.metadata.tidytest]\nmargin = 900");
    search(&project, "--flaky").exits(1);
    search(&project, "--why slack --margin 300").exits(0).says("found no cause for slack");
}

#[test]
fn sound_tests_get_no_report() {
    let project = project(
        "joins: assert_eq!(std::thread::spawn(|| 1).join().unwrap(), 1)
        waits: let (send, receive) = mpsc::channel(); std::thread::spawn(move || send.send(1)); assert_eq!(receive.recv_timeout(Duration::from_secs(60)), Ok(1))
        sleeps: let start = Instant::now(); sleep(Duration::from_millis(20)); assert!(start.elapsed().as_millis() >= 20)
        stamps: let before = SystemTime::now(); assert!(SystemTime::now() >= before)
        child: assert_eq!(Command::new(\"echo\").output().unwrap().stdout, b\"\\n\")
        counts: assert_eq!(fs::read_dir(\"pages\").unwrap().count(), 3000)
        differs: use std::hash::*; let draw = || std::thread::spawn(|| RandomState::new().hash_one(0)).join().unwrap(); assert_ne!(draw(), draw())",
    );
    project.shell("mkdir pages; cd pages; seq 3000 | xargs touch");
    search(&project, "--flaky --rounds 3")
        .exits(0)
        .says("inside 7 tests")
        .omits("left out")
        .omits(" 0 holds")
        .omits(" 0 seeds")
        .omits(" 0 orders");
}

#[test]
fn why_tries_the_other_tests_as_partners_and_reports_no_fault_of_theirs() {
    let project = project(&format!("{RACE}\n{HASH_ORDER}"));
    search(&project, "--why fires").exits(1);
    assert_eq!(proved(&project), ["race [fires,resets]"]);
    search(&project, "--why resets").exits(0).says("found no cause for resets").says("2 partners");
}

#[test]
fn a_test_that_fails_with_the_first_seed_is_still_searched() {
    let project = project(&HASH_ORDER.replace(
        "assert_ne!(all.iter().next(), Some(&0))",
        "assert!(all.iter().next() < Some(&12))",
    ));
    for seed in 0..4 {
        search(&project, &format!("--why hashes --seed {seed}"));
        assert_eq!(proved(&project), ["random [hashes]"], "{seed}");
    }
}

#[test]
fn a_worker_or_a_hash_table_that_another_test_sets_up_hides_no_fault() {
    let items = "static ALL: LazyLock<std::collections::HashSet<u32>> = LazyLock::new(|| (0..6).collect());
        static JOBS: LazyLock<mpsc::Sender<u32>> = LazyLock::new(|| {
            let (send, jobs) = mpsc::channel();
            std::thread::spawn(move || jobs.iter().for_each(|job| drop(NOW.fetch_max(job, SeqCst))));
            send
        });";
    for (tests, expected) in [
        ("a: assert_eq!(ALL.len(), 6)\nb: assert_ne!(ALL.iter().next(), Some(&0))", "random [b]"),
        (
            "a: JOBS.send(0)\nb: JOBS.send(1); sleep(Duration::from_millis(100)); assert_eq!(NOW.load(SeqCst), 1)",
            "timing [b]",
        ),
    ] {
        let project = project_with(items, tests);
        let ran = search(&project, "--flaky");
        assert_eq!(proved(&project), [expected], "{}", ran.stderr);
    }
}

#[test]
fn a_doctest_is_searched_too() {
    let project = Project::new(
        "/// ```\n/// let start = std::time::Instant::now();\n/// assert!(start.elapsed().as_millis() < 150);\n/// ```\n///\n/// ```\n/// assert!(true);\n/// ```\npub fn f() {}",
    );
    project.tidytest("--flaky --doc").run_to_end().exits(1);
    assert_eq!(proved(&project), ["timing [src/lib.rs - f (line 1)]"]);
    let (replay, moved) = (replay_command(&project), format!("\n{}", project.read("src/lib.rs")));
    paste(&project.file("src/lib.rs", &moved), &replay).exits(101).prints("(line 2) ... FAILED");
}

#[test]
#[ignore = "needs nextest"]
fn under_nextest_the_causes_inside_one_test_are_found() {
    let project = project(&format!("{RACE}\n{LATE_THREAD}"));
    project.tidytest("--flaky nextest run").run_to_end().exits(1).says("<- held here");
    assert_eq!(proved(&project), ["timing [late]"]);
    paste(&project, &replay_command(&project)).exits(100).says("FAIL");
    project.tidytest("--why none nextest run").run_to_end().exits(2).says("matches no test");
}

#[test]
fn levels_and_the_baseline_apply() {
    let project = project(LATE_THREAD);
    search(&project, "--flaky --bless").exits(0);
    assert!(project.read("tidytest-baseline.toml").contains("timing"));
    search(&project, "--flaky").exits(0);
    search(&project, "--flaky --margin 1 --bless")
        .exits(0)
        .says("with 1 entry: 0 added, 0 dropped");
    project.shell("rm tidytest-baseline.toml");
    let project = project.with_toml("[package.metadata.tidytest.lints]\ntiming = 'warn'");
    search(&project, "--flaky").exits(0).says("warning[timing]");
}

#[test]
fn the_time_limit_ends_a_search_and_says_how_far_it_got() {
    let project =
        project("a: sleep(Duration::from_millis(200))\nb: sleep(Duration::from_millis(200))");
    search(&project, "--flaky --rounds 5000 --time-limit 4")
        .exits(0)
        .says("note: the time limit of 4 s ended the search after");
    for option in ["--flaky", "--races", "--portable"] {
        search(&project, &format!("{option} --time-limit 0.000001"))
            .exits(2)
            .says("could not check");
    }
}

#[test]
fn a_test_that_sleeps_past_the_deadline_and_then_passes_has_not_hung() {
    let project = project(
        "retries: std::thread::spawn(|| NOW.store(1, SeqCst)); sleep(Duration::from_millis(100)); while NOW.load(SeqCst) == 0 { sleep(Duration::from_secs(8)) }",
    );
    search(&project, "--flaky").exits(0);
}

#[test]
fn a_bad_name_margin_limit_or_token_gets_an_error_that_says_why() {
    let project = project_with("#[test] #[ignore] fn slow() {}", "reads_one: ()\nreads_two: ()");
    for (options, expected) in [
        ("--why reads", "matches several tests: reads_one"),
        ("--why raeds_two", "matches no test; the nearest are reads_two"),
        ("--why slow", "add `-- --ignored`"),
        ("--why=", "needs the name of a test"),
        ("--flaky --margin 0", "from 1 to 60000"),
        ("--flaky --margin 1s", "number of milliseconds"),
        ("--flaky --time-limit -1", "number of seconds"),
        ("--margin 5", "--flaky"),
        ("--flaky --why reads_one", "cannot be used with"),
    ] {
        search(&project, options).exits(2).says(expected);
    }
    paste(&project, "cargo tidytest --lib --replay 7c1e.s.0.h").exits(2).says("is no replay token");
    let project = project.with_toml("[package.metadata.tidytest]\nmargin = -5");
    search(&project, "--flaky").exits(2).says("number of milliseconds");
}

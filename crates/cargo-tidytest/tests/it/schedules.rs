//! The schedules that `--races` must find, and the partners that it must not blame.

use crate::races::{paste, project, project_with, proved, races, replay_command};

#[test]
fn each_kind_of_pair_is_found_and_replays() {
    let library = format!(
        "pub fn echo(n: u32) -> u32 {{\nNOW.store(n, SeqCst);\nNOW.load(SeqCst)\n}}\npub fn sum(mut n: u32) -> u32 {{\n{}n }}",
        "n += 1;\n".repeat(1100)
    );
    let on_worker = |n| {
        format!(
            "assert_eq!({n}, std::thread::spawn(|| {{ NOW.store({n}, SeqCst); NOW.load(SeqCst) }}).join().unwrap())"
        )
    };
    let in_folder = "let dir = env::temp_dir().join(format!(\"{}\", UNIX_EPOCH.elapsed().unwrap().as_millis())); fs::create_dir(&dir).unwrap(); fs::remove_dir(dir).unwrap()";
    let hooked = "NOW.store(1, SeqCst); assert_eq!(NOW.load(SeqCst), 1); NOW.store(2, SeqCst); NOW.store(3, SeqCst); NOW.store(0, SeqCst)";
    let c_calls = "unsafe extern \"C\" { fn wait(status: *mut i32) -> i32; fn fcntl(descriptor: i32, command: i32, ...) -> i32; }";
    for (items, tests) in [
        (&*library, "a: assert_eq!(echo(1), 1); sum(0)\nb: assert_eq!(echo(2), 2)".to_owned()),
        ("", format!("a: {}\nb: {}", on_worker(1), on_worker(2))),
        ("", format!("a: {in_folder}\nb: {in_folder}")),
        ("", format!("a: {hooked}\nb: {hooked}")),
        (
            c_calls,
            "a: let file = fs::File::open(\"Cargo.toml\").unwrap(); let number = std::os::fd::AsRawFd::as_raw_fd(&file); drop(file); assert_eq!(unsafe { fcntl(number, 1) }, -1)
            b: fs::read(\"Cargo.toml\").unwrap()".to_owned(),
        ),
        (
            c_calls,
            "a: let child = Command::new(\"true\").spawn().unwrap(); unsafe { wait(&mut 0); wait(&mut 0) }
            b: let mut child = Command::new(\"true\").spawn().unwrap(); child.wait().unwrap()".to_owned(),
        ),
        (
            c_calls,
            "a: let child = Command::new(\"true\").spawn().unwrap(); assert_eq!(unsafe { wait(&mut 0) }, child.id() as i32)
            b: sleep(Duration::from_millis(100)); let mut child = Command::new(\"true\").spawn().unwrap(); child.wait().unwrap()".to_owned(),
        ),
    ] {
        let project = project_with(items, &tests);
        let (ran, found) = (races(&project, ""), proved(&project));
        assert!(!found.is_empty(), "{tests}\n{}", ran.stderr);
        assert!(found.iter().all(|one| one == "race [a,b]" || one == "race [b,a]"), "{found:?}");
        paste(&project, &replay_command(&project)).exits(101);
    }
}

#[test]
fn a_test_that_forgets_the_lock_is_found_with_any_seed_and_its_victim_leads_the_report() {
    let project = project_with(
        "static LOCK: Mutex<()> = Mutex::new(()); static OTHER: AtomicU32 = AtomicU32::new(0);",
        "bystander: OTHER.store(1, SeqCst); OTHER.store(2, SeqCst); let _held = LOCK.lock().unwrap()
        forgets: NOW.store(1, SeqCst)
        holds: let _held = LOCK.lock().unwrap(); NOW.store(9, SeqCst); assert_eq!(NOW.load(SeqCst), 9)",
    );
    for seed in 0..3 {
        races(&project, &format!("--seed {seed}"))
            .exits(1)
            .says("error[race]: holds fails when forgets runs");
    }
}

#[test]
fn a_partner_is_not_blamed_for_a_pause_longer_than_the_margin() {
    let project = project(
        "filters: let mut cat = Command::new(\"cat\").stdin(Stdio::piped()).spawn().unwrap(); drop(cat.stdin.take()); let start = Instant::now(); while cat.try_wait().unwrap().is_none() { assert!(start.elapsed().as_millis() < 800); sleep(Duration::from_millis(5)) }
        spawns: Command::new(\"true\").status().unwrap()",
    );
    // The deadline lies within the margin, and is long so that a busy machine does not miss it.
    races(&project, "--margin 1000").exits(0).omits("left out");
}

#[test]
fn a_race_is_kept_if_a_slow_victim_can_lose_it_to_a_brief_partner() {
    let project = project(
        "reads: sleep(Duration::from_millis(400)); assert_eq!(NOW.load(SeqCst), 0)\nsets: NOW.store(1, SeqCst); NOW.store(0, SeqCst)",
    );
    races(&project, "--rounds 3").exits(1);
    assert_eq!(proved(&project), ["race [reads,sets]"]);
}

#[test]
fn an_order_shows_the_line_that_set_the_variable() {
    let project = project(
        "default: assert!(env::var_os(\"LOUD\").is_none())\nloud: unsafe { env::set_var(\"LOUD\", \"1\") }; NOW.store(1, SeqCst)",
    );
    races(&project, "").exits(1).says("error[order]").says("set_var(\"LOUD\"");
}

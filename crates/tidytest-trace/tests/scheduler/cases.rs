//! What each kind of test does to the order of steps.

use std::time::Duration;

use tidytest_trace::{Changed, Schedule};

use crate::rig::Case;

pub(crate) const SOURCE: &str = r#"
use std::sync::{Mutex, atomic::{AtomicBool, Ordering::SeqCst}};
static FLAG: AtomicBool = AtomicBool::new(false);
static ONE: Mutex<()> = Mutex::new(());
static TWO: Mutex<()> = Mutex::new(());
#[test] fn lower() {
    eprint!("a");
    eprint!("b"); // pause
    eprint!("c"); // pause
}
#[test] fn upper() {
    eprint!("A");
    eprint!("B"); // pause
    eprint!("C"); // pause
}
#[test] fn one_two() {
    let _one = ONE.lock();
    let _two = TWO.lock(); // pause
    eprint!("12");
}
#[test] fn two_one() {
    let _two = TWO.lock();
    let _one = ONE.lock(); // pause
}
#[test] fn one() {
    let _one = ONE.lock();
    eprint!("1");
}
#[test] fn waits() {
    std::thread::park_timeout(std::time::Duration::from_millis(700));
    eprint!("w");
}
#[test] fn polls() {
    while !FLAG.load(SeqCst) { std::thread::sleep(std::time::Duration::from_millis(1)) }
    eprint!("p");
}
#[test] fn sets() {
    eprint!("s");
    FLAG.store(true, SeqCst); // pause
}
#[test] fn exits() { std::process::exit(0) }
"#;

pub(crate) const CASES: &[Case] = &[
    ("steps_come_in_the_order_of_their_turns", |binary| {
        for (order, expected) in [
            ("lower upper", "abcABC"),
            ("upper lower", "ABCabc"),
            ("lower upper lower upper lower upper", "aAbBcC"),
            ("upper lower lower upper upper lower", "AabBCc"),
        ] {
            assert_eq!(binary.said(order), expected, "{order}");
        }
    }),
    ("the_points_are_found_when_the_libraries_lie_below_the_program", |binary| {
        let schedule = binary.schedule("lower upper lower upper lower upper");
        let (said, forced) = binary.run("ulimit -s $(ulimit -Hs)", schedule);
        assert_eq!((&*said, forced.lacks_breakpoints), ("aAbBcC", false));
    }),
    ("a_point_that_cannot_be_set_is_reported", |binary| {
        let mut schedule = binary.schedule("lower upper");
        schedule.points.code = [(1 << 46, tidytest_trace::Pause::Line)].into();
        assert!(binary.run("", schedule).1.lacks_breakpoints);
    }),
    ("a_test_behind_a_lock_lets_the_others_go_on_and_leads_when_it_wakes", |binary| {
        let schedule = binary.schedule("one_two one lower one_two lower");
        let (said, forced) = binary.run("", schedule);
        assert_eq!((&*said, forced.deadlocked), ("a121bc", vec![]));
    }),
    ("a_long_wait_holds_up_the_others_only_in_a_serial_schedule", |binary| {
        assert_eq!(binary.said("waits lower"), "abcw");
        let serial = Schedule { is_serial: true, ..binary.schedule("waits lower") };
        assert_eq!(binary.run("", serial).0, "wabc");
    }),
    ("a_test_that_polls_for_a_paused_one_loses_its_turn", |binary| {
        assert_eq!(binary.said("polls sets"), "sp");
    }),
    ("a_deadlock_is_ended_and_names_only_the_tests_in_it", |binary| {
        let schedule = binary.schedule("one_two two_one lower one_two two_one");
        assert_eq!(binary.run("", schedule).1.deadlocked, [0, 1]);
    }),
    ("a_test_that_ends_the_process_takes_the_last_step", |binary| {
        let (said, forced) = binary.run("", binary.schedule("exits lower upper"));
        assert_eq!((&*said, forced.steps.len()), ("", 1));
    }),
    ("a_step_waits_for_its_delay", |binary| {
        let (mut schedule, delay) = (binary.schedule("lower"), Duration::from_millis(80));
        schedule.tests[0].delays = vec![Duration::ZERO, delay];
        assert!(binary.run("", schedule).1.steps[1].began >= delay);
    }),
    ("a_step_that_changes_a_static_says_so", |binary| {
        let steps = binary.run("", binary.schedule("sets")).1.steps;
        let changed: Vec<_> = steps.iter().map(|step| step.changed).collect();
        assert_eq!(changed, [Changed::Nothing, Changed::ProcessState]);
    }),
];

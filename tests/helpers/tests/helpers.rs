//! helper-loc in a real test binary, under `testmain::main!`: what is printed, and what fails a run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::process::Command;
use std::task::{Context, Waker};

use helper_loc::{Outcome, T, helper, run, run_async};
use tidytest_tests::{Run, Twin, twin};

testmain::main!(treeguard::temp);

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn assert_positive(number: i32) {
    helper!();
    assert!(number > 0, "{number} is not positive");
}

/// The twin's command, with libtest's capture on.
fn captured(twin: &Twin) -> Command {
    let full = twin.command();
    let mut command = Command::new(full.get_program());
    command.args(full.get_args().filter(|arg| *arg != "--nocapture")).current_dir(twin.dir());
    for (name, value) in full.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

#[test]
#[should_panic(expected = "-1 is not positive")]
fn should_panic_still_sees_the_message() {
    assert_positive(-1);
}

#[test]
fn a_moved_panic_is_captured_and_has_one_header_then_the_original_place() {
    const CALL: u32 = line!() + 1;
    let Some(twin) = twin(|| assert_positive(0)) else { return };
    let ran =
        captured(&twin).run_to_end().exits(101).prints("RUST_BACKTRACE=1").omits("stack backtrace");
    assert_eq!((ran.stdout.matches("panicked at").count(), ran.stderr.as_str()), (1, ""));
    ran.prints(&format!("helpers.rs:{CALL}:30:\n0 is not positive\nnote: raised in a helper, at "));
    assert_eq!(twin.run().stderr.matches("panicked at").count(), 1);
    let traced = |style| {
        twin.command()
            .env("RUST_BACKTRACE", style)
            .run_to_end()
            .says("stack backtrace:")
            .says("assert_positive")
    };
    traced("1").omits("moved_report");
    traced("full").says("moved_report");
}

#[test]
fn a_panic_inside_std_is_moved_too() {
    fn total(numbers: [u8; 2]) {
        helper!();
        let _ = numbers.into_iter().reduce(std::ops::Div::div);
    }
    const CALL: u32 = line!() + 1;
    let Some(twin) = twin(|| total([1, 0])) else { return };
    twin.run().exits(101).says(&format!("helpers.rs:{CALL}:30:\nattempt to divide by zero"));
}

#[test]
fn an_earlier_panic_hook_still_runs() {
    let Some(twin) = twin(|| {
        fn hook(_: &std::panic::PanicHookInfo<'_>) {
            eprintln!("the user's hook");
        }
        std::panic::set_hook(Box::new(hook));
        assert!(std::panic::catch_unwind(|| assert_positive(0)).is_err());
        panic!("outside a helper");
    }) else {
        return;
    };
    let ran = twin.run().exits(101).says("0 is not positive").omits("outside a helper");
    assert_eq!(ran.stderr.matches("the user's hook").count(), 2);
}

#[test]
fn logs_show_as_println_does_and_a_skip_always_shows() {
    let Some(twin) = twin(|| {
        let outcome = run(|t| {
            t.log("a detail");
            t.skip("no database")
        });
        assert!(outcome.into_failures().is_empty());
    }) else {
        return;
    };
    captured(&twin).run_to_end().exits(0).omits("a detail").says("_always_shows: no database");
    twin.run().exits(0).prints(": a detail\n");
}

#[test]
fn a_returned_outcome_fails_its_test() -> Outcome {
    let mut outcome = None;
    if let Some(twin) = twin(|| outcome = Some(run(|t| (1..3).for_each(|n| t.error(n))))) {
        twin.run()
            .exits(101)
            .prints("1 failed")
            .says(": 1\n  and 1 more")
            .omits("does not show it");
    }
    outcome.unwrap_or_else(|| run(|_| {}))
}

#[test]
fn no_failure_can_be_lost() {
    fn poll_once(future: std::pin::Pin<&mut impl Future>) {
        assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    async fn fails_and_hangs(t: &T) {
        t.error("lost");
        std::future::pending().await
    }
    let Some(twin) = twin(|| match std::env::var("WAY").unwrap().as_str() {
        "dropped" => drop(run(|t| t.error("lost"))),
        "forgotten" => std::mem::forget(run(|t| t.error("lost"))),
        "cancelled" => poll_once(std::pin::pin!(run_async(fails_and_hangs))),
        "leaked" => {
            poll_once(std::pin::Pin::static_mut(Box::leak(Box::new(run_async(fails_and_hangs)))))
        }
        _ => {
            let mut kept = None;
            assert!(run(|t| kept = Some(t.clone())).into_failures().is_empty());
            std::thread::spawn(move || kept.unwrap().error("lost")).join().unwrap();
        }
    }) else {
        return;
    };
    for way in ["dropped", "forgotten", "cancelled", "leaked", "late"] {
        captured(&twin)
            .env("WAY", way)
            .run_to_end()
            .exits(101)
            .says(": lost\n  in no_failure_can_be_lost");
    }
}

#[test]
#[should_panic(expected = "on purpose")]
fn should_panic_cannot_swallow_a_failure() {
    if let Some(twin) = twin(|| drop(run(|t| t.error("lost")))) {
        twin.run().exits(101).prints("1 passed").says(": lost\n");
    }
    panic!("on purpose");
}

#[test]
fn a_passing_helper_allocates_only_at_first_and_never_loads_debug_info() {
    fn generic<V>(_: V) {
        helper!();
    }
    let Some(twin) = twin(|| {
        let calls = || (1..100).for_each(|n| (assert_positive(n), generic(n), generic("other")).0);
        let start = ALLOCATED.get();
        calls();
        assert!(run(|t| t.cleanup(|| assert_positive(1))).into_failures().is_empty());
        let warm = ALLOCATED.get();
        calls();
        assert_eq!(ALLOCATED.get(), warm);
        // A log does load it, which shows that the count can tell.
        assert!(run(|t| t.log("resolved")).into_failures().is_empty());
        assert!(
            warm - start < 50_000 && ALLOCATED.get() - warm > 500_000,
            "{start} {warm} {}",
            ALLOCATED.get()
        );
    }) else {
        return;
    };
    twin.run().exits(0);
}

#[test]
fn a_helpers_err_carries_its_callers_line() {
    fn read_port(text: &str) -> helper_loc::Result<u16> {
        helper!();
        Ok(text.parse()?)
    }
    let (error, line) = (read_port("eighty").unwrap_err(), line!());
    let text = format!("{error:?}");
    assert!(
        text.contains(&format!("helpers.rs:{line}:"))
            && text.ends_with("invalid digit found in string"),
        "{text}"
    );
}

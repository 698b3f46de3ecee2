//! What a `T` does, seen from inside one process.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use helper_loc::{Outcome, T, Verdict, run, run_async};

#[derive(Clone, Default)]
struct Events(Arc<Mutex<Vec<String>>>);

impl Events {
    fn add(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    fn on_cleanup(&self, t: &T, event: &'static str) {
        let events = self.clone();
        t.cleanup(move || events.add(event));
    }

    fn on_end(&self, t: &T) {
        let events = self.clone();
        t.on_end(move |verdict: &Verdict| events.add(format!("{verdict:?}")));
    }

    fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

fn messages(outcome: Outcome) -> Vec<String> {
    outcome
        .into_failures()
        .iter()
        .map(|failure| failure.split_once(": ").unwrap().1.to_owned())
        .collect()
}

#[test]
fn an_error_goes_on_and_a_fatal_does_not() {
    let outcome = run(|t| {
        assert_eq!((t.name(), t.failed()), ("an_error_goes_on_and_a_fatal_does_not", false));
        t.error("first");
        assert_eq!((t.check("7".parse::<u8>()), t.check(Err::<u8, _>("second"))), (Some(7), None));
        if t.failed() {
            t.fatal("third");
        }
        t.error("never");
    });
    assert_eq!(messages(outcome), ["first", "\"second\"", "third"]);
}

#[test]
fn a_panic_or_an_err_fails_the_test() {
    assert_eq!(messages(run(|_| panic!("boom"))), ["the test panicked: boom"]);
    assert_eq!(messages(run(|_| Err("no"))), ["the test returned Err(\"no\")"]);
}

#[test]
fn clean_ups_run_last_in_first_out_after_a_panic_and_before_the_verdict() {
    let events = Events::default();
    let outcome = run(|t| {
        events.on_end(t);
        events.on_cleanup(t, "first added");
        t.cleanup(|| panic!("in a clean-up"));
        let (inner, test) = (events.clone(), t.clone());
        t.cleanup(move || inner.on_cleanup(&test, "added late"));
        events.on_cleanup(t, "last added");
        panic!("in the body");
    });
    assert_eq!(events.all(), ["last added", "added late", "first added", "Failed"]);
    assert_eq!(
        messages(outcome),
        ["the test panicked: in the body", "the test panicked: in a clean-up"]
    );
}

#[test]
fn a_skip_hides_no_failure() {
    let events = Events::default();
    let skip = |fails: bool| {
        run(|t| {
            events.on_end(t);
            let test = t.clone();
            t.cleanup(move || {
                if fails && test.skipped() {
                    test.error("in a clean-up")
                }
            });
            t.skip("shown by this test of `skip`")
        })
    };
    assert_eq!([messages(skip(false)), messages(skip(true))].concat(), ["in a clean-up"]);
    assert_eq!(events.all(), ["Skipped(\"shown by this test of `skip`\")", "Failed"]);
}

#[test]
fn a_subtest_ends_alone_and_fails_its_parent() {
    let events = Events::default();
    let outcome = run(|t| {
        assert!(t.run("passes", |t| events.on_cleanup(t, "cleaned")) && !t.failed());
        events.add("between");
        assert!(!t.run("outer", |t| _ = t.run(1, |t| t.fatal("deep"))) && t.failed());
        t.run("ends its parent", |_| t.fatal("from below"));
        events.add("never");
    });
    assert_eq!(events.all(), ["cleaned", "between"]);
    assert_eq!(
        messages(outcome),
        ["[a_subtest_ends_alone_and_fails_its_parent/outer/1] deep", "from below"]
    );
}

#[test]
fn a_failure_from_another_thread_or_in_a_caught_unwind_counts() {
    let outcome = run(|t| {
        let test = t.clone();
        assert!(std::thread::spawn(move || test.fatal("from a thread")).join().is_err());
        assert!(std::panic::catch_unwind(|| t.fatal("caught")).is_err());
    });
    assert_eq!(messages(outcome), ["from a thread", "caught"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_async_test_can_be_spawned_and_awaits_its_clean_ups() {
    let events = Events::default();
    let inner = events.clone();
    let test = run_async(async move |t| {
        t.run("sync", |t| {
            t.cleanup_async(async move {
                tokio::time::sleep(Duration::from_millis(1)).await;
                inner.add("cleaned");
            })
        });
        t.run_async("sub", async |t| {
            tokio::task::yield_now().await;
            t.error("after an await");
        })
        .await;
    });
    assert!(messages(tokio::spawn(test).await.unwrap())[0].ends_with("/sub] after an await"));
    assert_eq!(events.all(), ["cleaned"]);
}

#[tokio::test]
async fn a_cancelled_test_cleans_up_and_did_not_pass() {
    let events = Events::default();
    let test = run_async(async |t| {
        events.on_end(t);
        events.on_cleanup(t, "cleaned");
        std::future::pending::<()>().await;
    });
    assert!(tokio::time::timeout(Duration::from_millis(1), test).await.is_err());
    assert_eq!(events.all(), ["cleaned", "Failed"]);
}

#[test]
fn a_sync_test_refuses_an_async_clean_up() {
    assert!(
        messages(run(|t| t.cleanup_async(std::future::pending())))[0]
            .contains("needs a test that `run_async` runs")
    );
}

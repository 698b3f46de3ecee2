//! Every call shape, with `// here` on the line where its failure must be reported.
//!
//! With `--cfg track_caller` the helpers have that attribute, where it is allowed, and no mark.

mod check;

use std::hint::black_box;
use std::task::{Context, Waker};

use check::{bare_shape, shape};
#[cfg(not(track_caller))]
use helper_loc::helper;
use helper_loc::{Outcome, T};
use shared_helpers::fail;

#[cfg(track_caller)]
macro_rules! helper {
    () => {};
}

#[cfg_attr(track_caller, track_caller)]
fn marked(t: &T) {
    helper!();
    fail!(t);
}

/// Calls back into the test.
#[cfg_attr(track_caller, track_caller)]
fn marked_caller(callback: impl FnOnce()) {
    helper!();
    callback();
}

async fn marked_async(t: &T) {
    helper!();
    tokio::task::yield_now().await;
    fail!(t);
}

trait Check {
    #[cfg_attr(track_caller, track_caller)]
    fn check(&self, t: &T);
}

impl Check for u8 {
    fn check(&self, t: &T) {
        helper!();
        fail!(t);
    }
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().build().unwrap()
}

#[test]
fn a_plain_function() -> Outcome {
    shape(|t| {
        marked(t); // here
    })
}

#[test]
fn nested_helpers() -> Outcome {
    #[cfg_attr(track_caller, track_caller)]
    fn outer(t: &T) {
        helper!();
        marked(t);
    }
    shape(|t| {
        outer(t); // here
    })
}

#[test]
fn a_recursive_helper() -> Outcome {
    #[cfg_attr(track_caller, track_caller)]
    fn descend(t: &T, depth: u32) {
        helper!();
        if depth == 0 { fail!(t) } else { descend(t, depth - 1) }
    }
    shape(|t| {
        descend(t, 3); // here
    })
}

#[test]
fn a_second_instance_of_a_generic_helper() -> Outcome {
    #[cfg_attr(track_caller, track_caller)]
    fn is_small<V>(t: &T, value: V) {
        helper!();
        if size_of_val(&value) > 1 {
            fail!(t);
        }
    }
    shape(|t| {
        is_small(t, 1u8);
        is_small(t, "large"); // here
    })
}

#[test]
fn a_method() -> Outcome {
    shape(|t| {
        1.check(t); // here
    })
}

#[test]
fn a_dyn_method() -> Outcome {
    shape(|t| {
        let object: &dyn Check = black_box(&1);
        object.check(t); // here
    })
}

#[test]
fn a_helper_made_by_a_macro() -> Outcome {
    macro_rules! define {
        ($name:ident) => {
            #[cfg_attr(track_caller, track_caller)]
            fn $name(t: &T) {
                helper!();
                fail!(t);
            }
        };
    }
    define!(made);
    shape(|t| {
        made(t); // here
    })
}

#[test]
fn a_call_in_a_collapsed_macro() -> Outcome {
    #[collapse_debuginfo(yes)]
    macro_rules! call {
        ($t:expr) => {
            marked($t)
        };
    }
    shape(|t| {
        call!(t); // here
    })
}

#[test]
fn a_second_copy_of_an_inlined_helper() -> Outcome {
    #[cfg_attr(track_caller, track_caller)]
    #[inline(always)]
    fn inlined(t: &T, fails: bool) {
        helper!();
        if fails {
            fail!(t);
        }
    }
    fn first_user(t: &T) {
        inlined(t, false);
    }
    shape(|t| {
        first_user(t);
        inlined(t, true); // here
    })
}

#[test]
fn a_helper_in_another_crate() -> Outcome {
    #[cfg(not(track_caller))]
    use shared_helpers::marked as shared;
    #[cfg(track_caller)]
    use shared_helpers::tracked as shared;
    shape(|t| {
        shared(t); // here
    })
}

#[test]
fn a_helper_that_has_track_caller_too() -> Outcome {
    #[track_caller]
    fn both(t: &T) {
        helper!();
        fail!(t);
    }
    shape(|t| {
        both(t); // here
    })
}

#[test]
fn a_marked_closure() -> Outcome {
    shape(|t| {
        let check = || {
            helper!();
            fail!(t);
        };
        check(); // here
    })
}

#[test]
fn a_call_through_a_function_pointer() -> Outcome {
    shape(|t| {
        let pointer: fn(&T) = black_box(marked);
        pointer(t); // here
    })
}

#[test]
fn a_call_through_a_boxed_fn() -> Outcome {
    shape(|t| {
        let boxed: Box<dyn Fn(&T)> = black_box(Box::new(marked));
        boxed(t); // here
    })
}

#[test]
fn a_helper_given_to_for_each() -> Outcome {
    shape(|t| {
        [t].into_iter().for_each(marked); // here
    })
}

#[test]
fn a_closure_inside_the_helper() -> Outcome {
    #[cfg_attr(track_caller, track_caller)]
    fn each(t: &T) {
        helper!();
        (0..1).for_each(|_| {
            (0..1).for_each(|_| fail!(t));
        });
    }
    shape(|t| {
        each(t); // here
    })
}

#[test]
fn a_closure_inside_a_marked_closure() -> Outcome {
    shape(|t| {
        let each = || {
            helper!();
            (0..1).for_each(|_| marked(t));
        };
        each(); // here
    })
}

#[test]
fn an_async_helper() -> Outcome {
    shape(|t| {
        runtime().block_on(async {
            let pending = marked_async(t);
            pending.await; // here
        })
    })
}

#[test]
fn nested_async_helpers_with_a_closure() -> Outcome {
    async fn outer(t: &T) {
        helper!();
        let inner = async || marked_async(t).await;
        inner().await;
    }
    shape(|t| {
        runtime().block_on(async {
            Box::pin(outer(t)).await; // here
        })
    })
}

#[test]
fn an_async_helper_on_a_worker_thread() -> Outcome {
    shape(|t| {
        let (runtime, t) = (tokio::runtime::Runtime::new().unwrap(), t.clone());
        let task = runtime.spawn(async move {
            marked_async(&t).await; // here
        });
        runtime
            .block_on(task)
            .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    })
}

#[test]
fn an_async_helper_on_a_bare_executor() -> Outcome {
    shape(|t| {
        let mut test = std::pin::pin!(async {
            marked_async(t).await; // here
        });
        while test.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    })
}

#[test]
fn an_unmarked_function_that_a_helper_calls() -> Outcome {
    fn unmarked(t: &T) {
        fail!(t); // here
    }
    #[cfg_attr(track_caller, track_caller)]
    fn outer(t: &T) {
        helper!();
        unmarked(t);
    }
    shape(outer)
}

#[test]
fn a_callback_that_a_helper_calls() -> Outcome {
    shape(|t| {
        marked_caller(|| {
            fail!(t); // here
        });
    })
}

#[test]
fn an_unmarked_closure_beside_a_marked_one() -> Outcome {
    shape(|t| {
        let passes = || {
            helper!();
        };
        let fails = || {
            fail!(t); // here
        };
        passes();
        fails();
    })
}

#[test]
fn a_neighbours_callback_to_a_marked_closure() -> Outcome {
    shape(|t| {
        let calls = |callback: &dyn Fn()| {
            helper!();
            callback();
        };
        let neighbour = || {
            let callback = || {
                fail!(t); // here
            };
            calls(&callback);
        };
        neighbour();
    })
}

#[test]
fn a_table_of_callbacks_for_a_marked_closure() -> Outcome {
    shape(|t| {
        let calls = |callback: &dyn Fn()| {
            helper!();
            callback();
        };
        let case = |_| {
            move || {
                fail!(t); // here
            }
        };
        calls(&[0].map(case)[0]);
    })
}

#[test]
fn a_marked_subtest_body() -> Outcome {
    shape(|t| {
        let body = |t: &T| {
            helper!();
            fail!(t);
        };
        t.run("sub", body); // here
    })
}

#[test]
fn a_subtest_that_a_helper_runs() -> Outcome {
    #[cfg_attr(track_caller, track_caller)]
    fn cases(t: &T) {
        helper!();
        t.run("sub", marked);
    }
    shape(|t| {
        cases(t); // here
    })
}

#[test]
fn a_marked_clean_up() -> Outcome {
    shape(|t| {
        let test = t.clone();
        let cleanup = move || {
            helper!();
            fail!(test);
        };
        t.cleanup(cleanup); // here
        black_box(());
    })
}

#[test]
fn a_clean_up_that_a_helper_adds() -> Outcome {
    #[cfg_attr(track_caller, track_caller)]
    fn fixture(t: &T) {
        helper!();
        let test = t.clone();
        t.cleanup(move || marked(&test));
    }
    shape(|t| {
        fixture(t); // here
    })
}

#[test]
fn a_marked_test_function() {
    helper!();
    let Some(t) = bare_shape() else { return };
    marked(&t); // here
}

#[tokio::test]
async fn a_marked_async_test_function() {
    helper!();
    let Some(t) = bare_shape() else { return };
    fail!(t); // here
    black_box(());
}

#[test]
fn a_marked_thread_entry() -> Outcome {
    shape(|t| {
        let t = t.clone();
        let thread = std::thread::spawn(move || {
            helper!();
            fail!(t); // here
        });
        thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
    })
}

#[test]
fn a_marked_task_entry() -> Outcome {
    async fn entry(t: T) {
        helper!();
        fail!(t); // here
    }
    shape(|t| {
        let runtime = runtime();
        let ended = runtime.block_on(runtime.spawn(entry(t.clone())));
        ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    })
}

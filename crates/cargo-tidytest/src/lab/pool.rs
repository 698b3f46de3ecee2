//! Does many jobs at once: one for each core, and more while those sleep.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;

use crate::sys;

/// Each job holds a few processes and their memory, however long it sleeps.
const MOST_JOBS_PER_CORE: usize = 8;
/// How often the machine is looked at for an idle core.
const LOOK: Duration = Duration::from_millis(25);

/// The result of `work` on each of `jobs`, in order. After an error no further job starts.
pub(crate) fn map<J: Send, T: Send>(
    jobs: Vec<J>,
    work: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // The thread that looks is one of those that run.
    let has_idle_core = || sys::runnable_threads().is_some_and(|threads| threads <= cores);
    map_on(cores, has_idle_core, jobs, work)
}

fn map_on<J: Send, T: Send>(
    cores: usize,
    has_idle_core: impl Fn() -> bool,
    jobs: Vec<J>,
    work: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let most = jobs.len().min(cores * MOST_JOBS_PER_CORE);
    let (queue, has_failed) = (Mutex::new(jobs.into_iter().enumerate()), AtomicBool::new(false));
    let next = || if has_failed.load(Relaxed) { None } else { queue.lock().unwrap().next() };
    let (sender, results) = mpsc::channel();
    let mut done = Vec::new();
    std::thread::scope(|scope| {
        let add_worker = |sender: mpsc::Sender<_>| {
            let worker = std::thread::Builder::new().spawn_scoped(scope, || {
                let sender = sender;
                while let Some((index, job)) = next() {
                    let result = work(job);
                    has_failed.fetch_or(result.is_err(), Relaxed);
                    let _ = sender.send((index, result));
                }
            });
            worker.map(drop)
        };
        let mut workers = cores.min(most);
        (0..workers).try_for_each(|_| add_worker(sender.clone()))?;
        // One look may fall between two bursts of work, so it takes two in a row.
        let mut was_idle = false;
        while workers < most && queue.lock().unwrap().len() > 0 && !has_failed.load(Relaxed) {
            match results.recv_timeout(LOOK) {
                Ok(result) => done.push(result),
                Err(RecvTimeoutError::Timeout) if has_idle_core() => {
                    if std::mem::replace(&mut was_idle, true) {
                        // Where no further thread is to be had, the others do the work.
                        let _ = add_worker(sender.clone());
                        workers += 1;
                    }
                }
                Err(_) => was_idle = false,
            }
        }
        anyhow::Ok(())
    })?;
    done.extend(results.try_iter());
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn jobs_that_wait_overlap_while_a_core_is_idle() {
        // No job ends until all six are under way.
        let all = Barrier::new(6);
        let double = |job: u32| {
            all.wait();
            Ok(2 * job)
        };
        assert_eq!(map_on(2, || true, (0..6).collect(), double).unwrap(), [0, 2, 4, 6, 8, 10]);
    }

    #[test]
    fn a_busy_machine_gets_one_job_for_each_core() {
        let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let count = |()| {
            most.fetch_max(running.fetch_add(1, Relaxed) + 1, Relaxed);
            std::thread::sleep(3 * LOOK);
            Ok(running.fetch_sub(1, Relaxed))
        };
        map_on(2, || false, vec![(); 6], count).unwrap();
        assert!(most.into_inner() <= 2);
    }

    #[test]
    fn no_job_starts_after_an_error() {
        let started = AtomicUsize::new(0);
        let fail = |()| -> Result<()> { anyhow::bail!("job {}", started.fetch_add(1, Relaxed)) };
        assert_eq!(map_on(1, || false, vec![(); 9], fail).unwrap_err().to_string(), "job 0");
        assert_eq!(started.into_inner(), 1);
    }
}

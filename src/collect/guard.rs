//! Reads that may never return: a stuck process's /proc files, a path on a dead mount.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustc_hash::FxBuildHasher;

use crate::host::{Fact, ReadError};
use std::sync::atomic::{AtomicBool, Ordering};

/// How many processes to read at a time, so that the results of ten thousand are never held twice.
pub const PORTION: usize = 1024;

const FIRST_PATIENCE: Duration = Duration::from_millis(400);
/// Where one read blocks, many may.
const LATER_PATIENCE: Duration = Duration::from_millis(40);
const BUSY_PATIENCE: Duration = Duration::from_secs(10);
const STUCK_LIMIT: usize = 256;

/// Reads whose threads are still waiting. Trying one again would only strand another thread.
static STUCK: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Set once nobody wants the answer. What is read after that is incomplete.
#[derive(Clone, Default)]
pub struct Cancelled(Arc<AtomicBool>);

impl Cancelled {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A thread that reads for another. It ends once it is dropped and its last read has returned.
struct Worker(mpsc::Sender<Box<dyn FnOnce() + Send>>);

thread_local! {
    /// Kept between batches: a refresh has twenty, and most cost less than starting a thread.
    static IDLE_WORKER: Cell<Option<Worker>> = const { Cell::new(None) };
}

impl Worker {
    fn start() -> Option<Self> {
        let (sender, batches) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let serve = move || batches.into_iter().for_each(|batch| batch());
        std::thread::Builder::new().spawn(serve).ok()?;
        Some(Self(sender))
    }
}

struct BatchProgress<T> {
    results: Vec<Option<T>>,
    /// Counts abandoned workers, so that one that wakes up knows.
    shift: usize,
    thread: Option<rustix::process::Pid>,
}

/// Runs `read` on each key, off this thread. A read that blocks gives `None`, and the rest go on without it.
///
/// `read` may keep what it learns in its first argument, which lasts until a read blocks.
pub fn read_each<K, T, S>(
    what: &'static str,
    keys: Vec<K>,
    read: impl Fn(&mut S, &K) -> T + Send + Sync + 'static,
) -> Vec<(K, Option<T>)>
where
    K: Clone + Hash + Send + Sync + 'static,
    T: Send + 'static,
    S: Default,
{
    let tag = move |key: &K| FxBuildHasher.hash_one((what, key));
    let progress = Mutex::new(BatchProgress {
        results: Vec::with_capacity(keys.len()),
        shift: 0,
        thread: None,
    });
    let shared = Arc::new((keys, read, progress));
    let (keys, _, progress) = &*shared;
    let mut patience = FIRST_PATIENCE;
    while lock(progress).results.len() < keys.len() && lock(&STUCK).len() < STUCK_LIMIT {
        let (first, shift) = {
            let progress = lock(progress);
            (progress.results.len(), progress.shift)
        };
        let (worker_share, (finished, done)) = (Arc::clone(&shared), mpsc::channel::<()>());
        let work = move || {
            let (keys, read, progress) = &*worker_share;
            let (_finished, stuck, mut kept) = (finished, lock(&STUCK).clone(), S::default());
            lock(progress).thread = Some(rustix::thread::gettid());
            for key in &keys[first..] {
                let result = (!stuck.contains(&tag(key))).then(|| read(&mut kept, key));
                let mut progress = lock(progress);
                if progress.shift != shift {
                    lock(&STUCK).remove(&tag(key));
                    return;
                }
                progress.results.push(result);
            }
        };
        let worker = IDLE_WORKER.take().or_else(Worker::start);
        match &worker {
            Some(Worker(batches)) => drop(batches.send(Box::new(work))),
            // The host is out of tasks. An unguarded answer is better than none.
            None => work(),
        }
        let (mut seen, mut since) = (first, Instant::now());
        loop {
            let outcome = done.recv_timeout(patience);
            let mut progress = lock(progress);
            let count = progress.results.len();
            if count == keys.len() {
                IDLE_WORKER.set(worker);
                break;
            }
            if outcome == Err(RecvTimeoutError::Timeout) {
                if count > seen {
                    (seen, since) = (count, Instant::now());
                    continue;
                }
                if progress.thread.is_none_or(is_runnable) && since.elapsed() < BUSY_PATIENCE {
                    continue;
                }
            }
            lock(&STUCK).insert(tag(&keys[count]));
            progress.results.push(None);
            (progress.shift, progress.thread, patience) = (shift + 1, None, LATER_PATIENCE);
            break;
        }
    }
    let mut results = std::mem::take(&mut lock(progress).results).into_iter();
    keys.iter().map(|key| (key.clone(), results.next().flatten())).collect()
}

pub fn read_one<K, T>(
    what: &'static str,
    key: K,
    read: impl Fn(&K) -> T + Send + Sync + 'static,
) -> Option<T>
where
    K: Clone + Hash + Send + Sync + 'static,
    T: Send + 'static,
{
    read_each(what, vec![key], move |(): &mut (), key| read(key)).pop()?.1
}

/// The fact that a guarded read gives.
pub fn fact_of<T, E: Into<ReadError>>(outcome: Option<Result<T, E>>) -> Fact<T> {
    outcome.map_or_else(|| Fact::failed(ReadError::Blocked), Fact::from)
}

/// On an overloaded host a thread can wait long for a CPU without being stuck.
fn is_runnable(thread: rustix::process::Pid) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/self/task/{}/stat", thread.as_raw_nonzero()));
    stat.is_ok_and(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('R')))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn a_blocked_read_costs_only_its_own_answer_and_one_thread() {
        static ATTEMPTS: AtomicUsize = AtomicUsize::new(0);
        let read = |(): &mut (), key: &u32| {
            if *key == 2 {
                ATTEMPTS.fetch_add(1, Ordering::SeqCst);
                std::thread::sleep(Duration::MAX);
            }
            key * 10
        };
        for _ in 0..2 {
            assert_eq!(
                read_each("test", vec![1, 2, 3], read),
                [(1, Some(10)), (2, None), (3, Some(30))]
            );
        }
        assert_eq!(ATTEMPTS.load(Ordering::SeqCst), 1);
    }
}

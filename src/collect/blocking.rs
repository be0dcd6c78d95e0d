//! Runs reads that may never return, such as those of a stuck process's /proc files or of a path on
//! a dead mount.
//!
//! Such a read cannot be interrupted, which is why collection uses threads and not async tasks.
//! Each thread that collects has a worker thread, hands it a batch of keys to read, and watches its
//! progress. A worker that stops making progress is abandoned: the key that it is stuck on gets no
//! result, and a new worker goes on with the next key. The stuck read is not tried again until it
//! has returned, since another try would only strand another thread.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::FxBuildHasher;
use rustix::process::Pid;

use crate::host::{Fact, ReadError};

/// How many processes to read in one batch, so that the results for ten thousand processes are
/// never held twice.
pub const BATCH_SIZE: usize = 1024;

/// How long a worker may sleep in one read before it counts as stuck.
const FIRST_TIMEOUT: Duration = Duration::from_millis(400);
/// The timeout after a read of the batch has blocked. Where one read blocks, many may.
const LATER_TIMEOUT: Duration = Duration::from_millis(40);
/// The timeout for a worker that is running or waiting for a CPU, as on an overloaded host.
const RUNNABLE_TIMEOUT: Duration = Duration::from_secs(10);
/// With this many stuck threads, every further read is given up without a try.
const STUCK_LIMIT: usize = 256;

/// The IDs of the reads whose threads are still stuck.
static STUCK_READS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

thread_local! {
    /// This thread's worker is kept between batches, because a refresh has twenty batches and most
    /// of them cost less than starting a thread.
    static IDLE_WORKER: Cell<Option<Worker>> = const { Cell::new(None) };
}

/// Runs `read` on one key on a worker thread, and returns `None` if the read blocks.
pub fn read_one<K, T>(
    label: &'static str,
    key: K,
    read: impl Fn(&K) -> T + Send + Sync + 'static,
) -> Option<T>
where
    K: Clone + Hash + Send + Sync + 'static,
    T: Send + 'static,
{
    read_each(label, vec![key], read).pop()?.1
}

/// Runs `read` on each key on a worker thread, and returns the keys in order with their results. A
/// read that blocks gives `None`, and the rest go on without it.
///
/// `label` names the kind of read. Together with the key, it identifies a read that is stuck.
pub fn read_each<K, T>(
    label: &'static str,
    keys: Vec<K>,
    read: impl Fn(&K) -> T + Send + Sync + 'static,
) -> Vec<(K, Option<T>)>
where
    K: Clone + Hash + Send + Sync + 'static,
    T: Send + 'static,
{
    read_each_with_state(label, keys, move |(): &mut (), key| read(key))
}

/// Works like [`read_each`], but gives `read` a state for its buffers and caches. The state lasts
/// from key to key, and starts anew after a read that blocks.
pub fn read_each_with_state<K, T, S>(
    label: &'static str,
    keys: Vec<K>,
    read: impl Fn(&mut S, &K) -> T + Send + Sync + 'static,
) -> Vec<(K, Option<T>)>
where
    K: Clone + Hash + Send + Sync + 'static,
    T: Send + 'static,
    S: Default,
{
    let progress = Progress { results: Vec::with_capacity(keys.len()), attempt: 0, thread: None };
    let batch = Arc::new(Batch { label, keys, read, progress: Mutex::new(progress) });
    while lock(&STUCK_READS).len() < STUCK_LIMIT {
        let progress = lock(&batch.progress);
        let first = progress.results.len();
        let attempt = progress.attempt;
        drop(progress);
        if first == batch.keys.len() {
            break;
        }

        // Nothing is ever sent. The channel closes when the work ends.
        let (sender, finished) = mpsc::channel::<()>();
        let shared_batch = Arc::clone(&batch);
        let work = move || {
            shared_batch.read_from(first, attempt);
            drop(sender);
        };
        let worker = IDLE_WORKER.take().or_else(Worker::start);
        match &worker {
            // If the send fails, `work` is dropped, and `supervise` sees the channel close.
            Some(Worker(queue)) => drop(queue.send(Box::new(work))),
            // No thread can be started. A read without a timeout is better than no read.
            None => work(),
        }
        let timeout = if attempt == 0 { FIRST_TIMEOUT } else { LATER_TIMEOUT };
        if batch.supervise(first, &finished, timeout) {
            IDLE_WORKER.set(worker);
        }
    }
    let mut results = std::mem::take(&mut lock(&batch.progress).results).into_iter();
    batch.keys.iter().map(|key| (key.clone(), results.next().flatten())).collect()
}

/// Works like [`read_each_with_state`], but shares a long list of keys among a few cores. That
/// saves waiting and costs a little more CPU time.
pub fn read_each_in_parallel<K, T, S>(
    label: &'static str,
    keys: &[K],
    read: impl Fn(&mut S, &K) -> T + Clone + Send + Sync + 'static,
) -> Vec<(K, Option<T>)>
where
    K: Clone + Hash + Send + Sync + 'static,
    T: Send + 'static,
    S: Default,
{
    const MAX_THREADS: usize = 4;
    const MIN_KEYS_PER_THREAD: usize = 250;
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

    let read_part = |part: &[K]| read_each_with_state(label, part.to_vec(), read.clone());
    let thread_count = (keys.len() / MIN_KEYS_PER_THREAD).min(MAX_THREADS).min(*CORES);
    if thread_count < 2 {
        return read_part(keys);
    }
    thread::scope(|scope| {
        let parts = keys.chunks(keys.len().div_ceil(thread_count));
        let threads: Vec<_> = parts
            .map(|part| (part, thread::Builder::new().spawn_scoped(scope, || read_part(part))))
            .collect();
        // A host that is out of threads still gets its answer, from this thread.
        let results = threads.into_iter().flat_map(|(part, thread)| {
            thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| read_part(part))
        });
        results.collect()
    })
}

/// Turns the result of a read into a `Fact`, which holds either the value or why it is missing.
pub fn into_fact<T, E: Into<ReadError>>(outcome: Option<Result<T, E>>) -> Fact<T> {
    match outcome {
        Some(result) => Fact::from(result),
        None => Fact::failed(ReadError::Blocked),
    }
}

/// A thread that reads for another thread. The thread ends once this handle has been dropped and
/// its last read has returned.
struct Worker(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl Worker {
    fn start() -> Option<Self> {
        let (sender, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::Builder::new().spawn(move || queue.into_iter().for_each(|work| work())).ok()?;
        Some(Self(sender))
    }
}

/// The work that a collecting thread shares with its workers.
struct Batch<K, T, F> {
    label: &'static str,
    keys: Vec<K>,
    read: F,
    progress: Mutex<Progress<T>>,
}

/// How far the workers have got with a batch.
struct Progress<T> {
    /// The results for the first keys, with `None` for each read that has blocked.
    results: Vec<Option<T>>,
    /// How many workers have been abandoned. A worker that wakes up learns from this number that it
    /// has been replaced.
    attempt: usize,
    /// The thread ID of the current worker, once that worker has begun.
    thread: Option<Pid>,
}

impl<K: Hash, T, F> Batch<K, T, F> {
    fn read_id(&self, key: &K) -> u64 {
        FxBuildHasher.hash_one((self.label, key))
    }

    /// Runs on the worker: reads the keys from position `first` on, until all are done or the
    /// worker finds that it has been abandoned.
    fn read_from<S: Default>(&self, first: usize, attempt: usize)
    where
        F: Fn(&mut S, &K) -> T,
    {
        let stuck_reads = lock(&STUCK_READS).clone();
        let mut state = S::default();
        lock(&self.progress).thread = Some(rustix::thread::gettid());
        for key in &self.keys[first..] {
            let is_stuck = stuck_reads.contains(&self.read_id(key));
            let result = if is_stuck { None } else { Some((self.read)(&mut state, key)) };
            let mut progress = lock(&self.progress);
            // This worker was abandoned, but its read has now returned and may be tried again.
            if progress.attempt != attempt {
                lock(&STUCK_READS).remove(&self.read_id(key));
                return;
            }
            progress.results.push(result);
        }
    }

    /// Runs on the collecting thread: waits for the worker that began at position `first`. Returns
    /// `true` if the worker finished the batch, and `false` if it had to be abandoned.
    fn supervise(&self, first: usize, finished: &Receiver<()>, timeout: Duration) -> bool {
        let mut last_count = first;
        let mut last_advance = Instant::now();
        loop {
            let outcome = finished.recv_timeout(timeout);
            let mut progress = lock(&self.progress);
            let count = progress.results.len();
            if count == self.keys.len() {
                return true;
            }
            if outcome == Err(RecvTimeoutError::Timeout) {
                if count > last_count {
                    last_count = count;
                    last_advance = Instant::now();
                    continue;
                }
                let is_only_slow = progress.thread.is_none_or(is_runnable);
                if is_only_slow && last_advance.elapsed() < RUNNABLE_TIMEOUT {
                    continue;
                }
            }

            // The worker is stuck on the next key, or has died there.
            lock(&STUCK_READS).insert(self.read_id(&self.keys[count]));
            progress.results.push(None);
            progress.attempt += 1;
            progress.thread = None;
            return false;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns whether one of our own threads is running or waiting for a CPU.
fn is_runnable(thread: Pid) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/self/task/{}/stat", thread.as_raw_nonzero()));
    stat.is_ok_and(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('R')))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn a_blocked_read_costs_only_its_own_answer_and_one_thread() {
        static ATTEMPTS: AtomicUsize = AtomicUsize::new(0);
        let read = |key: &u32| {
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

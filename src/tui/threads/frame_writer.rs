//! The thread that writes the screen's frames to the terminal.
//!
//! A write blocks when the terminal stops taking output, as over a stalled SSH connection. Only
//! this thread then waits, and the screen can still handle keys and signals.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::spawn::spawn_detached;

/// The terminal counts as stalled once output has been pending for this long.
const STALL_THRESHOLD: Duration = Duration::from_millis(500);
/// How long to wait for the terminal to accept the last output, when the screen closes or suspends.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(1);

type Task = Box<dyn FnOnce() + Send>;

/// The writes that the thread has yet to finish.
struct Backlog {
    pending_writes: usize,
    /// When `pending_writes` last rose from zero.
    since: Instant,
}

/// A writer to standard output that never blocks. It collects bytes until it is flushed, and then
/// hands them to the writing thread. All clones share that thread.
#[derive(Clone)]
pub struct FrameWriter {
    unflushed: Vec<u8>,
    tasks: mpsc::Sender<Task>,
    backlog: watch::Sender<Backlog>,
}

impl FrameWriter {
    /// Starts the writing thread.
    pub fn spawn() -> io::Result<Self> {
        let (tasks, inbox) = mpsc::channel::<Task>();
        spawn_detached(move || inbox.into_iter().for_each(|task| task()))?;
        let backlog = watch::Sender::new(Backlog { pending_writes: 0, since: Instant::now() });
        Ok(Self { unflushed: Vec::new(), tasks, backlog })
    }

    /// Returns whether everything that was flushed has been written.
    pub fn is_idle(&self) -> bool {
        self.backlog.borrow().pending_writes == 0
    }

    /// Returns whether the terminal has stopped accepting output.
    pub fn is_stalled(&self) -> bool {
        let backlog = self.backlog.borrow();
        backlog.pending_writes > 0 && backlog.since.elapsed() > STALL_THRESHOLD
    }

    /// Waits until everything that was flushed has been written.
    pub async fn wait_until_idle(&self) {
        let _ = self.backlog.subscribe().wait_for(|backlog| backlog.pending_writes == 0).await;
    }

    /// Runs `task` on the writing thread after the pending writes, and waits for it to end, though
    /// for no longer than [`LAST_WRITE_TIMEOUT`].
    pub fn run_after_writes(&self, task: impl FnOnce() + Send + 'static) {
        let (done, finished) = mpsc::channel();
        let _ = self.tasks.send(Box::new(move || {
            task();
            let _ = done.send(());
        }));
        let _ = finished.recv_timeout(LAST_WRITE_TIMEOUT);
    }
}

impl Write for FrameWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unflushed.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.backlog.send_modify(|backlog| {
            if backlog.pending_writes == 0 {
                backlog.since = Instant::now();
            }
            backlog.pending_writes += 1;
        });

        let bytes = std::mem::take(&mut self.unflushed);
        let backlog = self.backlog.clone();
        let task = Box::new(move || {
            // Another thread notices a terminal that has gone, so a failure is ignored here.
            let mut stdout = io::stdout().lock();
            let _ = stdout.write_all(&bytes).and_then(|()| stdout.flush());
            backlog.send_modify(|backlog| backlog.pending_writes -= 1);
        });
        self.tasks.send(task).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

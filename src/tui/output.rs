//! Writes to the terminal on a thread of its own. A stalled terminal then holds up one frame, and nothing else.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

const STALL: Duration = Duration::from_millis(500);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);

type Task = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct FrameWriter {
    buffer: Vec<u8>,
    tasks: mpsc::Sender<Task>,
    /// How many writes are pending, and since when.
    backlog: watch::Sender<(usize, Instant)>,
}

impl FrameWriter {
    pub fn spawn() -> io::Result<Self> {
        let (tasks, inbox) = mpsc::channel::<Task>();
        super::spawn(move || inbox.into_iter().for_each(|task| task()))?;
        Ok(Self { buffer: Vec::new(), tasks, backlog: watch::Sender::new((0, Instant::now())) })
    }

    pub fn is_idle(&self) -> bool {
        self.backlog.borrow().0 == 0
    }

    pub fn is_stalled(&self) -> bool {
        let (pending, since) = *self.backlog.borrow();
        pending > 0 && since.elapsed() > STALL
    }

    pub async fn idle(&self) {
        let _ = self.backlog.subscribe().wait_for(|(pending, _)| *pending == 0).await;
    }

    /// Runs `last` after all that was written, and waits only so long for it.
    pub fn finish(&self, last: impl FnOnce() + Send + 'static) {
        let (done, wait) = mpsc::channel();
        let _ = self.tasks.send(Box::new(move || {
            last();
            let _ = done.send(());
        }));
        let _ = wait.recv_timeout(FAREWELL_PATIENCE);
    }
}

impl Write for FrameWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.write(bytes)
    }

    /// A terminal that has gone is noticed by `watch_for_hangup`, so a failed write needs no report.
    fn flush(&mut self) -> io::Result<()> {
        let (bytes, backlog) = (std::mem::take(&mut self.buffer), self.backlog.clone());
        backlog.send_modify(|(pending, since)| {
            if *pending == 0 {
                *since = Instant::now();
            }
            *pending += 1;
        });
        let write = move || {
            let mut terminal = io::stdout().lock();
            let _ = terminal.write_all(&bytes).and_then(|()| terminal.flush());
            backlog.send_modify(|(pending, _)| *pending -= 1);
        };
        self.tasks.send(Box::new(write)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

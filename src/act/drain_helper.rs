//! The drain itself. It holds a pipe open, and copies it to the journal while nobody else reads it.

use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Gid, Uid, inotify};

use super::journal::open_stream;
use super::pinned::is_alive;
use crate::host::ProcessId;
use crate::text::explain;

const IDENTIFIER: &str = "unitscope-drain";
const NOBODY: u32 = 65534;
const POLL: Duration = Duration::from_millis(200);
/// How long data may lie in a named pipe before it counts as having no reader.
const UNREAD: Duration = Duration::from_secs(1);
/// The same while someone else has it open, who may be a slow reader or only another writer.
const UNREAD_AND_FILLING: Duration = Duration::from_secs(10);

/// It has one thread, so that thread's rights are the process's. What can fail is tried before `announce`.
pub fn run(readers: &[String], announce: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let readers: Vec<ProcessId> = readers
        .iter()
        .map(|reader| parse(reader))
        .collect::<Option<_>>()
        .ok_or(io::ErrorKind::InvalidInput)?;
    let mut named = NamedPipe::watch()?;
    drop_rights().map_err(|error| {
        io::Error::other(format!(
            "it cannot become nobody: {}",
            explain(&error.into())
        ))
    })?;
    let has_a_reader = || readers.iter().any(|reader| is_alive(*reader));
    let mut is_read_by_others = has_a_reader();
    announce()?;
    if let Ok(journal) = open_stream(IDENTIFIER) {
        rustix::stdio::dup2_stderr(journal)?;
    }
    // Two readers would split the lines between them, so until then only hold the pipe open.
    while is_read_by_others {
        if has_lost_its_writers(POLL) {
            return Ok(());
        }
        is_read_by_others = has_a_reader();
    }
    let (mut journal, mut buffer) = (None, vec![0; 64 << 10]);
    loop {
        if let Some(named) = &mut named {
            named.await_turn()?;
        }
        let count = match io::stdin().read(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock
                ) =>
            {
                continue;
            }
            other => other?,
        };
        // Without a journal the output is lost, and the writer still lives.
        journal = journal
            .or_else(|| open_stream(IDENTIFIER).ok())
            .filter(|mut stream: &UnixStream| stream.write_all(&buffer[..count]).is_ok());
    }
}

fn parse(reader: &str) -> Option<ProcessId> {
    let (pid, start_time) = reader.split_once(':')?;
    Some(ProcessId {
        pid: pid.parse().ok()?,
        start_time: start_time.parse().ok()?,
    })
}

fn drop_rights() -> rustix::io::Result<()> {
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    rustix::thread::set_thread_groups(&[])?;
    rustix::thread::set_thread_res_gid(gid, gid, gid)?;
    rustix::thread::set_thread_res_uid(uid, uid, uid)?;
    rustix::thread::set_no_new_privs(true)
}

fn has_lost_its_writers(patience: Duration) -> bool {
    let pipe = io::stdin();
    poll(
        &mut [PollFd::new(&pipe, PollFlags::empty())],
        Timespec::try_from(patience).ok().as_ref(),
    )
    .is_ok_and(|ready| ready > 0)
}

/// A new run can open a named pipe again, and then the data is its own.
struct NamedPipe {
    events: OwnedFd,
    /// How many have opened it since the drain did, and not closed it.
    openers: u32,
    /// Nobody has opened it since it was last seen to have no reader.
    is_ours: bool,
}

impl NamedPipe {
    /// `None` for an anonymous pipe.
    fn watch() -> io::Result<Option<Self>> {
        const PIPE: &str = "/proc/self/fd/0";
        if !std::fs::read_link(PIPE)?.is_absolute() {
            return Ok(None);
        }
        let events = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
        inotify::add_watch(
            &events,
            PIPE,
            inotify::WatchFlags::OPEN | inotify::WatchFlags::CLOSE,
        )?;
        // A new reader may take the data between the look and the read.
        rustix::fs::fcntl_setfl(io::stdin(), rustix::fs::OFlags::NONBLOCK)?;
        Ok(Some(Self {
            events,
            openers: 0,
            is_ours: false,
        }))
    }

    /// Returns when there is something to read that nobody else wants, or the writers have gone.
    fn await_turn(&mut self) -> io::Result<()> {
        let pipe = io::stdin();
        let (mut before, mut untouched_since) = (0, Instant::now());
        loop {
            if self.is_ours {
                let _ = poll(
                    &mut [
                        PollFd::new(&pipe, PollFlags::IN),
                        PollFd::new(&self.events, PollFlags::IN),
                    ],
                    None,
                );
            } else {
                std::thread::sleep(POLL);
            }
            self.count_openers();
            let waiting = rustix::io::ioctl_fionread(&pipe)?;
            if waiting == 0 || waiting < before {
                untouched_since = Instant::now();
            }
            before = waiting;
            // inotify merges events that are alike, so the count alone is not enough.
            self.is_ours |= self.openers == 0 && untouched_since.elapsed() >= UNREAD;
            let is_filling = waiting >= rustix::pipe::fcntl_getpipe_size(&pipe)? as u64 / 2;
            if self.is_ours
                || waiting == 0 && has_lost_its_writers(Duration::ZERO)
                || is_filling && untouched_since.elapsed() >= UNREAD_AND_FILLING
            {
                return Ok(());
            }
        }
    }

    fn count_openers(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events().contains(inotify::ReadFlags::OPEN) {
                (self.openers, self.is_ours) = (self.openers + 1, false);
            } else {
                self.openers = self.openers.saturating_sub(1);
            }
        }
    }
}

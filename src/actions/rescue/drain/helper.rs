//! The drain itself. It holds a pipe open, and copies it to the journal while no other process has it open for reading.
//!
//! A pipe with a reader that does not read blocks its writer. So the drain takes over as soon as the last other reader
//! has closed the pipe, whether or not that reader lives on, and it drops output rather than wait for the journal.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Gid, Uid, inotify};
use rustix::io::Errno;
use rustix::thread::set_thread_res_uid;

use crate::collect::{pipes, read_stat};
use crate::host::{FileKey, Pid};
use crate::store::journal::open_stream;
use crate::text::explain;

const IDENTIFIER: &str = "unitscope-drain";
const NOBODY: u32 = 65534;
/// The drain leaves data in the pipe for this long before it looks for another reader.
const PAUSE: Duration = Duration::from_millis(100);
/// A journal that takes no output for this long counts as stalled.
const JOURNAL_TIMEOUT: Duration = Duration::from_millis(500);

/// The pipe is standard input. `readers` are those that the plan saw. What can fail is tried before `announce`.
pub fn run(readers: &[Pid], announce: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mut pipe = Pipe::on_standard_input(readers)?;
    become_nobody().map_err(|error| {
        let why = explain(&error.into());
        io::Error::other(format!("it cannot become nobody: {why}"))
    })?;
    announce()?;
    if let Ok(journal) = open_stream(IDENTIFIER) {
        rustix::stdio::dup2_stderr(journal)?;
    }
    let (mut journal, mut buffer) = (Journal::default(), vec![0; 64 << 10]);
    while pipe.await_unwanted_data()? {
        match rustix::io::read(io::stdin(), &mut buffer) {
            Ok(0) => break,
            Ok(count) => journal.write(&buffer[..count]),
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// The drain has one thread, so that thread's rights are the process's. Root stays as the saved user ID, since only
/// root can see which processes have the pipe open.
fn become_nobody() -> rustix::io::Result<()> {
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    rustix::thread::set_thread_groups(&[])?;
    rustix::thread::set_thread_res_gid(gid, gid, gid)?;
    set_thread_res_uid(uid, uid, Uid::ROOT)?;
    rustix::thread::set_no_new_privs(true)
}

struct Pipe {
    key: FileKey,
    /// The processes that were last seen to have the pipe open for reading.
    readers: Vec<Pid>,
    /// No other reader was found, and nobody has opened the pipe since.
    is_ours: bool,
    /// For a named pipe, which a new run can open again: an inotify descriptor that reports each opening.
    openings: Option<OwnedFd>,
}

impl Pipe {
    fn on_standard_input(readers: &[Pid]) -> io::Result<Self> {
        const LINK: &str = "/proc/self/fd/0";
        let mut openings = None;
        if std::fs::read_link(LINK)?.is_absolute() {
            let events =
                inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
            inotify::add_watch(&events, LINK, inotify::WatchFlags::OPEN)?;
            openings = Some(events);
        }
        let stat = rustix::fs::fstat(io::stdin())?;
        Ok(Self {
            key: (stat.st_dev, stat.st_ino),
            readers: readers.to_vec(),
            is_ours: false,
            openings,
        })
    }

    /// Waits for data that no other process will read. Returns false once there can be no more.
    fn await_unwanted_data(&mut self) -> io::Result<bool> {
        let pipe = io::stdin();
        loop {
            let mut watched = [PollFd::new(&pipe, PollFlags::IN)];
            let _ = poll(&mut watched, None);
            let has_lost_its_writers = watched[0].revents().contains(PollFlags::HUP);
            if has_lost_its_writers && !watched[0].revents().contains(PollFlags::IN) {
                return Ok(false);
            }
            if self.has_been_opened() {
                self.is_ours = false;
            }
            if self.is_ours {
                return Ok(true);
            }
            std::thread::sleep(PAUSE);
            if rustix::io::ioctl_fionread(&pipe)? > 0 {
                self.look_for_readers()?;
                if self.is_ours || has_lost_its_writers {
                    return Ok(self.is_ours);
                }
            }
        }
    }

    fn has_been_opened(&self) -> bool {
        let events = self.openings.as_ref();
        events.is_some_and(|events| rustix::io::read(events, &mut [0; 4096]).is_ok())
    }

    fn look_for_readers(&mut self) -> io::Result<()> {
        let nobody = Uid::from_raw(NOBODY);
        set_thread_res_uid(nobody, Uid::ROOT, Uid::ROOT)?;
        let known = self.readers.iter().copied().find(|pid| pipes::is_reader(*pid, self.key));
        // A reader may have handed the pipe on to a child.
        let reader = known.or_else(|| pipes::find_reader(self.key, |pid| !is_a_drain(pid)));
        self.readers = Vec::from_iter(reader);
        self.is_ours = reader.is_none();
        // An anonymous pipe gets no new reader, so the drain gives up root for good before it reads a byte.
        let has_looked_for_the_last_time = self.is_ours && self.openings.is_none();
        let saved = if has_looked_for_the_last_time { nobody } else { Uid::ROOT };
        Ok(set_thread_res_uid(nobody, nobody, saved)?)
    }
}

/// Two drains on one pipe must not each wait for the other.
fn is_a_drain(pid: Pid) -> bool {
    read_stat(pid).is_ok_and(|stat| stat.name.keyword() == IDENTIFIER)
}

#[derive(Default)]
struct Journal {
    stream: Option<UnixStream>,
    /// How many bytes the journal has not taken since it last took some.
    dropped: usize,
}

impl Journal {
    fn write(&mut self, mut output: &[u8]) {
        if self.dropped > 0 {
            let note = format!(
                "\n[{} bytes were dropped, since the journal did not take them]\n",
                self.dropped
            );
            if self.send(note.as_bytes(), Duration::ZERO).is_some() {
                self.dropped = 0;
            }
        }
        while self.dropped == 0 && !output.is_empty() {
            let Some(count) = self.send(output, JOURNAL_TIMEOUT) else {
                break;
            };
            output = &output[count..];
        }
        self.dropped += output.len();
    }

    /// Returns how many bytes the journal has taken, if it takes any within the timeout.
    fn send(&mut self, bytes: &[u8], timeout: Duration) -> Option<usize> {
        // The second attempt is for a journald that has been restarted.
        for _ in 0..2 {
            let mut stream = self.stream.take().or_else(|| open_stream(IDENTIFIER).ok())?;
            let timeout = Timespec::try_from(timeout).ok();
            let _ = poll(&mut [PollFd::new(&stream, PollFlags::OUT)], timeout.as_ref());
            match stream.write(bytes) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => {}
                outcome => {
                    self.stream = Some(stream);
                    return outcome.ok();
                }
            }
        }
        None
    }
}

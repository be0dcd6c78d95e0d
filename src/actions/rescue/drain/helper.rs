//! The drain, a detached helper process that keeps a daemon from getting SIGPIPE when the reader of
//! its pipe dies. The drain holds the pipe open, and copies the pipe's data to the journal while no
//! other process has the pipe open for reading.
//!
//! A pipe with a reader that does not read blocks its writer. So the drain takes over as soon as
//! the last other reader has closed the pipe, whether or not that reader lives on, and the drain
//! drops output rather than wait for the journal.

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
use crate::text::io_error_text;

/// The name of a drain process, and the identifier of its journal entries.
const IDENTIFIER: &str = "unitscope-drain";
/// The user and group ID of nobody.
const NOBODY: u32 = 65534;
/// The drain leaves data in the pipe for this long before it looks for another reader.
const OTHER_READER_GRACE: Duration = Duration::from_millis(100);
/// A journal that takes no output for this long counts as stalled.
const JOURNAL_TIMEOUT: Duration = Duration::from_millis(500);
const BUFFER_SIZE: usize = 64 << 10;
/// How often a write is attempted. The second attempt is for a journald that has been restarted.
const SEND_ATTEMPTS: usize = 2;

/// Drains the pipe on standard input until it has no writer left. `readers` holds the other readers
/// that the plan saw. The set-up comes before `announce_ready`, so that its failure reaches the
/// operator.
pub fn run(readers: &[Pid], announce_ready: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mut pipe = DrainedPipe::on_standard_input(readers)?;
    become_nobody().map_err(|error| {
        let why = io_error_text(&error.into());
        io::Error::other(format!("it cannot become nobody: {why}"))
    })?;
    announce_ready()?;

    if let Ok(journal) = open_stream(IDENTIFIER) {
        rustix::stdio::dup2_stderr(journal)?;
    }
    let mut journal = JournalWriter::default();
    let mut buffer = vec![0; BUFFER_SIZE];
    while pipe.await_unread_data()? {
        match rustix::io::read(io::stdin(), &mut buffer) {
            Ok(0) => break,
            Ok(count) => journal.write(&buffer[..count]),
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Gives up root's rights. The drain has one thread, so that thread's rights are the process's.
/// Root stays as the saved user ID, since only root can see which processes have the pipe open.
fn become_nobody() -> rustix::io::Result<()> {
    let uid = Uid::from_raw(NOBODY);
    let gid = Gid::from_raw(NOBODY);
    rustix::thread::set_thread_groups(&[])?;
    rustix::thread::set_thread_res_gid(gid, gid, gid)?;
    set_thread_res_uid(uid, uid, Uid::ROOT)?;
    rustix::thread::set_no_new_privs(true)
}

/// The pipe on standard input, and what is known of its other readers.
struct DrainedPipe {
    key: FileKey,
    /// The processes that were last seen to have the pipe open for reading.
    readers: Vec<Pid>,
    /// Whether the last search found no other reader, and no process has opened the pipe since.
    is_only_reader: bool,
    /// An inotify descriptor that reports each opening of a named pipe, which a unit's new run can
    /// open again. `None` for an anonymous pipe.
    openings: Option<OwnedFd>,
}

impl DrainedPipe {
    fn on_standard_input(readers: &[Pid]) -> io::Result<Self> {
        const LINK: &str = "/proc/self/fd/0";
        let mut openings = None;
        // The link of an anonymous pipe reads "pipe:[INODE]", and that of a named pipe is a path.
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
            is_only_reader: false,
            openings,
        })
    }

    /// Waits for data that no other process will read. Returns false once there can be no more such
    /// data.
    fn await_unread_data(&mut self) -> io::Result<bool> {
        let pipe = io::stdin();
        loop {
            let mut watched = [PollFd::new(&pipe, PollFlags::IN)];
            // After a failed or interrupted poll no event is set, and the checks below are
            // harmless.
            let _ = poll(&mut watched, None);
            let has_lost_its_writers = watched[0].revents().contains(PollFlags::HUP);
            if has_lost_its_writers && !watched[0].revents().contains(PollFlags::IN) {
                return Ok(false);
            }

            if self.has_been_opened() {
                self.is_only_reader = false;
            }
            if self.is_only_reader {
                return Ok(true);
            }

            std::thread::sleep(OTHER_READER_GRACE);
            if rustix::io::ioctl_fionread(&pipe)? > 0 {
                self.look_for_readers()?;
                // If the writers have gone and another reader remains, the rest of the data is that
                // reader's.
                if self.is_only_reader || has_lost_its_writers {
                    return Ok(self.is_only_reader);
                }
            }
        }
    }

    /// Returns whether a process has opened the named pipe since the last call.
    fn has_been_opened(&self) -> bool {
        let events = self.openings.as_ref();
        events.is_some_and(|events| rustix::io::read(events, &mut [0; 4096]).is_ok())
    }

    /// Searches for another reader, with root's rights for the time of the search.
    fn look_for_readers(&mut self) -> io::Result<()> {
        let nobody = Uid::from_raw(NOBODY);
        set_thread_res_uid(nobody, Uid::ROOT, Uid::ROOT)?;
        let known = self.readers.iter().copied().find(|pid| pipes::is_reader(*pid, self.key));
        // A reader may have handed the pipe on to a child.
        let reader = known.or_else(|| pipes::find_reader(self.key, |pid| !is_drain(pid)));
        self.readers = Vec::from_iter(reader);
        self.is_only_reader = reader.is_none();

        // An anonymous pipe gets no new reader, so the drain gives up root for good before it reads
        // a byte.
        let is_last_search = self.is_only_reader && self.openings.is_none();
        let saved_uid = if is_last_search { nobody } else { Uid::ROOT };
        Ok(set_thread_res_uid(nobody, nobody, saved_uid)?)
    }
}

/// Returns whether a process is a drain. A drain does not count as a reader, or two drains on one
/// pipe would each wait for the other.
fn is_drain(pid: Pid) -> bool {
    read_stat(pid).is_ok_and(|stat| stat.name.as_str() == IDENTIFIER)
}

/// A stream to the journal that drops output when the journal stalls, and says so afterwards.
#[derive(Default)]
struct JournalWriter {
    /// `None` before the first write, and after an error.
    stream: Option<UnixStream>,
    /// How many bytes have been dropped since the journal last took any.
    dropped: usize,
}

impl JournalWriter {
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
        // Until the journal has taken the note, it counts as stalled and is not waited for.
        while self.dropped == 0 && !output.is_empty() {
            let Some(count) = self.send(output, JOURNAL_TIMEOUT) else {
                break;
            };
            output = &output[count..];
        }
        self.dropped += output.len();
    }

    /// Returns how many bytes the journal has taken, or `None` if it takes none within the timeout.
    fn send(&mut self, bytes: &[u8], timeout: Duration) -> Option<usize> {
        for _ in 0..SEND_ATTEMPTS {
            let mut stream = self.stream.take().or_else(|| open_stream(IDENTIFIER).ok())?;
            let timeout = Timespec::try_from(timeout).ok();
            let _ = poll(&mut [PollFd::new(&stream, PollFlags::OUT)], timeout.as_ref());
            match stream.write(bytes) {
                // The stream is broken, so it is dropped and the next attempt opens another.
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

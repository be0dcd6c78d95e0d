//! A reader for a pipe whose own readers are about to die.

use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Gid, Mode, OFlags, Uid};

use super::pinned::{Pinned, is_alive};
use super::{Actor, helper};
use crate::host::{Manager, ProcessId, Signal, UnitId};
use crate::plan::{Drain, NewScope};
use crate::query::{ErrorCode, Refusal};
use crate::text::explain;

const NOBODY: u32 = 65534;

impl Actor<'_> {
    pub(super) fn start_drain(
        &mut self,
        scope: &NewScope,
        index: usize,
        drain: &Drain,
    ) -> Result<(), Refusal> {
        let (writer, fd) = (drain.writer.pid, drain.pipe.fd);
        let failed = |why: String| {
            Refusal::new(
                ErrorCode::DrainFailed,
                format!("descriptor {fd} of PID {writer} is not drained: {why}"),
            )
        };
        let unit = UnitId::new(
            Manager::System,
            &format!("unitscope-drain-{writer}-{fd}-{}.scope", index + 1),
        )
        .ok_or_else(|| failed("no scope name".into()))?;
        let readers = drain
            .readers
            .iter()
            .map(|reader| format!("{}:{}", reader.pid, reader.start_time));
        let arguments: Vec<String> = std::iter::once("drain".to_owned()).chain(readers).collect();
        let (reader, _) = open_pipe(drain)
            .and_then(|pipe| helper::spawn(&arguments, pipe.into()))
            .map_err(|error| failed(explain(&error)))?;
        if let Err(error) = self.start_scope(
            &unit,
            &format!("Reads a pipe of {} for unitscope", scope.unit),
            reader,
            false,
        ) {
            // Left where it is, it would die with whatever unitscope runs in, and only seem to help.
            let _ = Pinned::new(reader).map(|pinned| pinned.send(Signal::KILL));
            return Err(failed(error.message));
        }
        let what = format!(
            "started {unit} to read descriptor {fd} of PID {writer} once its readers end; see journalctl -t unitscope-drain"
        );
        self.record("drain", Some(&scope.unit), &[reader.pid], &what);
        Ok(())
    }
}

/// The process can swap the descriptor at any time, so look at what it is before opening it for real.
fn open_pipe(drain: &Drain) -> io::Result<std::fs::File> {
    use std::os::fd::AsRawFd;
    let open = |path: String, flags| {
        rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty()).map(std::fs::File::from)
    };
    let handle = open(
        format!("/proc/{}/fd/{}", drain.writer.pid, drain.pipe.fd),
        OFlags::PATH,
    )?;
    let found = handle.metadata()?;
    if !found.file_type().is_fifo() || found.ino() != drain.pipe.key.1 || !is_alive(drain.writer) {
        return Err(io::Error::other("it is no longer the same pipe"));
    }
    let pipe = open(
        format!("/proc/self/fd/{}", handle.as_raw_fd()),
        OFlags::RDONLY | OFlags::NONBLOCK,
    )?;
    rustix::fs::fcntl_setfl(&pipe, OFlags::empty())?;
    Ok(pipe)
}

fn open_journal() -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect("/run/systemd/journal/stdout")?;
    // Identifier, unit, priority, and four switches: level prefixes and forwarding, all off.
    stream.write_all(b"unitscope-drain\n\n6\n0\n0\n0\n0\n")?;
    Ok(stream)
}

/// The helper's side. It has one thread, so that thread's rights are the process's.
pub fn run(readers: &[String], announce: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let parse = |reader: &String| {
        reader.split_once(':').and_then(|(pid, time)| {
            Some(ProcessId {
                pid: pid.parse().ok()?,
                start_time: time.parse().ok()?,
            })
        })
    };
    let readers: Vec<ProcessId> = readers
        .iter()
        .map(parse)
        .collect::<Option<_>>()
        .ok_or(io::ErrorKind::InvalidInput)?;
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    rustix::thread::set_thread_groups(&[])?;
    rustix::thread::set_thread_res_gid(gid, gid, gid)?;
    rustix::thread::set_thread_res_uid(uid, uid, uid)?;
    rustix::thread::set_no_new_privs(true)?;
    announce()?;
    rustix::stdio::dup2_stdout(std::fs::File::open("/dev/null")?)?;
    let mut pipe = io::stdin();
    // Two readers would split the lines between them, so until then only hold the pipe open.
    while readers.iter().any(|reader| is_alive(*reader)) {
        let has_no_writer = poll(
            &mut [PollFd::new(&pipe, PollFlags::empty())],
            Timespec::try_from(Duration::from_millis(200)).ok().as_ref(),
        );
        if has_no_writer.is_ok_and(|ready| ready > 0) {
            return Ok(());
        }
    }
    let (mut journal, mut buffer) = (None, vec![0; 64 << 10]);
    loop {
        let count = match pipe.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other?,
        };
        // Without a journal the output is lost, and the writer still lives.
        journal = journal
            .or_else(|| open_journal().ok())
            .filter(|mut stream: &UnixStream| stream.write_all(&buffer[..count]).is_ok());
    }
}

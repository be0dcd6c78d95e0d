//! Whether a pipe has a reader, and who that is.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::path::DecInt;

use super::descriptors::{PIPE_DEVICE, for_each_descriptor, identify};
use super::proc_files::{is_gone, numbered_entries, open, or_nothing_if_exiting, read_link};
use crate::host::{FileKey, Pid, PipeEnd};

/// The process's standard output and standard error, where they are pipes that nobody has open for reading.
///
/// The kernel is asked, since it also knows the readers outside our PID namespace. Nothing is written to the pipe.
pub(super) fn read_broken_outputs((): &mut (), directory: &str) -> io::Result<Vec<PipeEnd>> {
    or_nothing_if_exiting(directory, broken_outputs(directory))
}

fn broken_outputs(directory: &str) -> io::Result<Vec<PipeEnd>> {
    let fds = open(&format!("{directory}/fd"))?;
    let mut broken = Vec::new();
    for fd in [1, 2] {
        let link = format!("{directory}/fd/{fd}");
        let target = match read_link(&link) {
            Err(error) if is_gone(&error) => continue,
            outcome => outcome?,
        };
        let is_named = target.path().is_absolute();
        if !is_named && !target.bytes().starts_with(b"pipe:") {
            continue;
        }
        let file = identify(&fds, fd)?;
        if file.kind == FileType::Fifo && has_no_reader(&link, file.key.1)? {
            let device = if is_named { file.key.0 } else { PIPE_DEVICE };
            broken.push(PipeEnd {
                fd,
                key: (device, file.key.1),
                reads: false,
                writes: true,
                is_socket: false,
            });
        }
    }
    Ok(broken)
}

fn has_no_reader(link: &str, inode: u64) -> io::Result<bool> {
    let pipe = match reopen(link, inode, OFlags::WRONLY) {
        // A named pipe without a reader cannot be opened for writing.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NXIO) => return Ok(true),
        outcome => outcome?,
    };
    let mut watched = [PollFd::new(&pipe, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default()))?;
    Ok(watched[0].revents().contains(PollFlags::ERR))
}

/// Opens the pipe behind a link in /proc, without blocking. The process can swap the descriptor at any time, so the
/// file is first checked through a handle that opens nothing.
pub fn reopen(link: &str, inode: u64, access: OFlags) -> io::Result<File> {
    let handle = File::from(rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    let found = handle.metadata()?;
    if !found.file_type().is_fifo() || found.ino() != inode {
        return Err(io::Error::other("it is no longer the same pipe"));
    }
    let own_link = format!("/proc/self/fd/{}", handle.as_raw_fd());
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(own_link, flags, Mode::empty())?.into())
}

/// Whether the process has this pipe open for reading. The key is the pipe's real device and inode.
pub fn is_reader(pid: Pid, pipe: FileKey) -> bool {
    let mut is_found = false;
    let _ = for_each_descriptor(&format!("/proc/{pid}"), |fds, fd| {
        // The link's own permission bits say how the file was opened.
        let mode = rustix::fs::statat(fds, DecInt::new(fd), AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
        if !is_found && mode & 0o400 != 0 {
            is_found = identify(fds, fd)?.key == pipe;
        }
        Ok(())
    });
    is_found
}

/// The first process on the host that `counts` and has this pipe open for reading.
pub fn find_reader(pipe: FileKey, counts: impl Fn(Pid) -> bool) -> Option<Pid> {
    let mut pids = numbered_entries("/proc").ok()?.into_iter();
    pids.find(|pid| is_reader(*pid, pipe) && counts(*pid))
}

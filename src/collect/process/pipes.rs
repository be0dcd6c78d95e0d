//! Finds out whether a pipe has a reader, and which process that reader is.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;

use super::fd_directory::{FdDirectory, PIPE_DEVICE};
use super::stat::or_default_if_exiting;
use crate::collect::files::host_paths::open_handle;
use crate::collect::files::proc::{is_gone, numbered_entries, own_fd_link, read_link};
use crate::host::{FileKey, Pid, PipeEnd};

/// Returns a process's standard output and standard error, where they are pipes that nobody has
/// open for reading.
pub(super) fn read_broken_outputs(proc_dir: &str) -> io::Result<Vec<PipeEnd>> {
    or_default_if_exiting(proc_dir, try_read_broken_outputs(proc_dir))
}

fn try_read_broken_outputs(proc_dir: &str) -> io::Result<Vec<PipeEnd>> {
    let fds = FdDirectory::open(proc_dir)?;
    let mut broken = Vec::new();
    for fd in [1, 2] {
        let link = format!("{proc_dir}/fd/{fd}");
        let target = match read_link(&link) {
            Err(error) if is_gone(&error) => continue,
            outcome => outcome?,
        };
        // Only an anonymous pipe, or a path that may be a FIFO, is worth a closer look.
        let has_path = target.path().is_absolute();
        if !has_path && !target.bytes().starts_with(b"pipe:") {
            continue;
        }
        let file = fds.identify(fd)?;
        if file.kind == FileType::Fifo && has_no_reader(&link, file.inode)? {
            let key = if has_path { file.key() } else { (PIPE_DEVICE, file.inode) };
            broken.push(PipeEnd { fd, key, reads: false, writes: true, is_socket: false });
        }
    }
    Ok(broken)
}

/// Asks the kernel whether a pipe has lost its readers, without writing to the pipe. Unlike a
/// search of /proc, the kernel also knows the readers outside our PID namespace.
fn has_no_reader(link: &str, inode: u64) -> io::Result<bool> {
    let pipe = match reopen(link, inode, OFlags::WRONLY) {
        // A named pipe without a reader cannot be opened for writing.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NXIO) => return Ok(true),
        outcome => outcome?,
    };
    // poll(2) reports POLLERR on the writing end of a pipe that has no reader.
    let mut watched = [PollFd::new(&pipe, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default()))?;
    Ok(watched[0].revents().contains(PollFlags::ERR))
}

/// Opens the pipe behind a link in /proc/PID/fd, without blocking. The process can swap its
/// descriptor at any time, so the file is first checked through a handle that opens nothing.
pub fn reopen(link: &str, inode: u64, access: OFlags) -> io::Result<File> {
    let handle = open_handle(link)?;
    let file = handle.metadata()?;
    if !file.file_type().is_fifo() || file.ino() != inode {
        return Err(io::Error::other("it is no longer the same pipe"));
    }
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(own_fd_link(&handle), flags, Mode::empty())?.into())
}

/// Returns whether the process has this pipe open for reading. The key must have the pipe's real
/// device number, as fstat(2) gives it.
pub fn is_reader(pid: Pid, pipe: FileKey) -> bool {
    let Ok(fds) = FdDirectory::open(&format!("/proc/{pid}")) else {
        return false;
    };
    let mut is_reader = false;
    // An error, as when the process ends, leaves the answer that has been found so far.
    let _ = fds.for_each(|fds, fd| {
        if fds.access_mode(fd)?.contains(Mode::RUSR) && !is_reader {
            is_reader = fds.identify(fd)?.key() == pipe;
        }
        Ok(())
    });
    is_reader
}

/// Returns the first process on the host that has this pipe open for reading and `is_accepted`.
pub fn find_reader(pipe: FileKey, is_accepted: impl Fn(Pid) -> bool) -> Option<Pid> {
    let mut pids = numbered_entries("/proc").ok()?.into_iter();
    pids.find(|pid| is_reader(*pid, pipe) && is_accepted(*pid))
}

//! Reads the files, links and directories under /proc.
//!
//! Files are read as bytes. The kernel cuts a process's name at 15 bytes, which often leaves it
//! invalid as UTF-8, and the `procfs` crate rejects several files over such a name.
//!
//! Throughout the collector, a parameter `proc_dir` is a process's directory, such as "/proc/42".

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::LazyLock;

use rustix::fs::{AtFlags, Mode, OFlags, RawDir};
use rustix::io::Errno;

use super::parse::parse_number;
use crate::text::Text;

/// What the kernel appends to the path of a file or a cgroup that has been removed.
pub const DELETED_SUFFIX: &[u8] = b" (deleted)";

/// Returns a path from /proc without its [`DELETED_SUFFIX`], if it has one.
pub fn without_deleted_suffix(path: &[u8]) -> &[u8] {
    path.strip_suffix(DELETED_SUFFIX).unwrap_or(path)
}

/// Returns whether the error means that the process, or the descriptor, no longer exists.
pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || Errno::from_io_error(error) == Some(Errno::SRCH)
}

/// Splits a path into an open directory and the rest. Starting each lookup at an open /proc saves a
/// seventh of a scan.
fn split_at_proc(path: &str) -> (BorrowedFd<'static>, &str) {
    static PROC: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc").ok());
    match (PROC.as_ref(), path.strip_prefix("/proc/")) {
        (Some(proc), Some(rest)) => (proc.as_fd(), rest),
        _ => (rustix::fs::CWD, path),
    }
}

/// Opens a file or a directory for reading.
pub fn open(path: &str) -> io::Result<File> {
    let (base, rest) = split_at_proc(path);
    Ok(rustix::fs::openat(base, rest, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Reads a file to its end, or its first `limit` bytes.
pub fn read_up_to(path: &str, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(4096));
    open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a file that the kernel hands over in a single read, which halves the system calls.
pub fn read_once<'a>(path: &str, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let count = open(path)?.read(buffer)?;
    Ok(&buffer[..count])
}

/// Returns the target of a symbolic link.
pub fn read_link(path: &str) -> io::Result<Text> {
    let (base, rest) = split_at_proc(path);
    Ok(rustix::fs::readlinkat(base, rest, Vec::new())?.as_bytes().into())
}

/// Returns the user who owns a file or a directory.
pub fn owner(path: &str) -> io::Result<u32> {
    let (base, rest) = split_at_proc(path);
    Ok(rustix::fs::statat(base, rest, AtFlags::empty())?.st_uid)
}

/// Returns the link through which one of our own descriptors can be opened again.
pub fn own_fd_link(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Returns the inode in a link's target such as `pipe:[123]`, if the target is of this kind.
pub fn inode_in_link(target: &[u8], kind: &str) -> Option<u64> {
    parse_number(target.strip_prefix(kind.as_bytes())?.strip_prefix(b":[")?.strip_suffix(b"]")?)
}

/// Returns the inode of a process's namespace of a kind such as "mnt", if the link can be read.
pub fn namespace(proc_dir: &str, kind: &str) -> Option<u64> {
    inode_in_link(read_link(&format!("{proc_dir}/ns/{kind}")).ok()?.bytes(), kind)
}

/// Works like [`namespace`], but fails if the link cannot be read. The result is `None` only if
/// this kernel has no namespaces of that kind.
pub fn try_namespace(proc_dir: &str, kind: &str) -> io::Result<Option<u64>> {
    match read_link(&format!("{proc_dir}/ns/{kind}")) {
        Err(_) if namespace("/proc/self", kind).is_none() => Ok(None),
        link => Ok(inode_in_link(link?.bytes(), kind)),
    }
}

/// Returns whether the process is in another namespace of this kind than PID 1. An unreadable
/// namespace gives `false` if it is PID 1's, and `true` if it is the process's.
pub fn is_outside_host_namespace(proc_dir: &str, kind: &str) -> bool {
    namespace("/proc/1", kind).is_some_and(|host| namespace(proc_dir, kind) != Some(host))
}

/// A namespace, with a process through whose files in /proc it can be read.
#[derive(Clone, Copy)]
pub struct Namespace<'a> {
    pub proc_dir: &'a str,
    /// The namespace's inode, or `None` if this kernel has no such namespaces.
    pub inode: Option<u64>,
}

/// Returns PID 1's namespace of this kind, or our own if PID 1's is closed to us.
pub fn host_namespace(kind: &str) -> Namespace<'static> {
    match namespace("/proc/1", kind) {
        Some(inode) => Namespace { proc_dir: "/proc/1", inode: Some(inode) },
        None => Namespace { proc_dir: "/proc/self", inode: namespace("/proc/self", kind) },
    }
}

/// Returns the entries of a directory whose names are numbers, such as the PIDs in /proc.
pub fn numbered_entries(directory: &str) -> io::Result<Vec<u32>> {
    remaining_numbered_entries(&open(directory)?)
}

/// Returns the numbered entries of an open directory, from its present position on.
pub fn remaining_numbered_entries(directory: &File) -> io::Result<Vec<u32>> {
    let mut numbers = Vec::new();
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    let mut entries = RawDir::new(directory, &mut buffer);
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) => numbers.extend(parse_number::<u32>(entry.file_name().to_bytes())),
            // The directory's process has ended.
            Err(Errno::NOENT) => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(numbers)
}

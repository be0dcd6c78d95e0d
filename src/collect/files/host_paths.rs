//! Reads the paths that a unit or a process names.
//!
//! Such a path may be a FIFO, a device or a link to another user's secret. So only regular files
//! are opened, each read has a cap, and root can take on a user's rights to read that user's files.
//!
//! The path may also be on a dead mount, and nothing here has a timeout. Most callers therefore use
//! a worker thread from `blocking`. The account files in /etc, and an action's call of
//! `read_exec_context`, are read without one.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::proc::{is_outside_host_namespace, own_fd_link};
use crate::host::FileKey;

/// The most names that are read from one directory.
const NAME_LIMIT: usize = 100_000;
/// The group "nogroup", which owns no files.
const NO_GROUP: u32 = 65534;

/// The beginning of a regular file.
pub struct FileStart {
    pub bytes: Vec<u8>,
    /// The size of the whole file.
    pub size: u64,
}

/// Returns a path that leads to what PID 1 sees at `path`. unitscope may be running inside a unit
/// that has its own /tmp or /home.
pub fn on_host(path: &Path) -> PathBuf {
    static HAS_OWN_MOUNTS: LazyLock<bool> =
        LazyLock::new(|| is_outside_host_namespace("/proc/self", "mnt"));
    match path.strip_prefix("/") {
        Ok(relative) if *HAS_OWN_MOUNTS => Path::new("/proc/1/root").join(relative),
        _ => path.to_owned(),
    }
}

/// Turns the error for a missing file into `None`. Every other error is kept, because a lack of
/// permission does not prove that the file is absent.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// Returns an `O_PATH` handle, which pins a file without opening it. Opening a device can have
/// side effects.
pub fn open_handle(path: impl AsRef<Path>) -> io::Result<File> {
    Ok(rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Reads up to `limit` bytes of a regular file, and fails without opening any other kind of file.
pub fn read_regular(path: &Path, limit: u64) -> io::Result<FileStart> {
    read_regular_handle(&open_handle(path)?, limit)
}

/// Works like [`read_regular`], for a file that is given by an `O_PATH` handle.
pub fn read_regular_handle(handle: &File, limit: u64) -> io::Result<FileStart> {
    let metadata = handle.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let mut bytes = Vec::new();
    // Kernel files such as /proc/kmsg have size 0, and so are never read from.
    File::open(own_fd_link(handle))?.take(limit.min(metadata.len())).read_to_end(&mut bytes)?;
    Ok(FileStart { bytes, size: metadata.len() })
}

/// Returns paths to the entries of a directory on the host. A missing directory has none.
pub fn paths_in(directory: &str) -> io::Result<Vec<PathBuf>> {
    let entries = if_present(std::fs::read_dir(on_host(Path::new(directory))))?;
    entries.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

/// Returns the names in a directory on the host that are UTF-8. A missing directory has none.
pub fn names_in(directory: &Path) -> io::Result<FxHashSet<String>> {
    let mut names = FxHashSet::default();
    let entries = if_present(std::fs::read_dir(on_host(directory)))?;
    for entry in entries.into_iter().flatten().take(NAME_LIMIT) {
        names.extend(entry?.file_name().into_string().ok());
    }
    Ok(names)
}

/// Runs `read` with no more than the rights of the user `uid`. Only this thread's effective IDs and
/// groups change, and nothing changes if `uid` is `None` or we are not root.
pub fn with_rights_of<T>(uid: Option<u32>, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let uid = match uid {
        Some(uid) if rustix::process::geteuid().is_root() => uid,
        _ => return read(),
    };
    let original_gid = rustix::process::getegid();
    let original_groups = rustix::process::getgroups()?;

    // The user changes last and is restored first, because only root may change the groups.
    let outcome = set_thread_groups(&[])
        .and_then(|()| set_thread_res_gid(None, Gid::from_raw(NO_GROUP), None))
        .and_then(|()| set_thread_res_uid(None, Uid::from_raw(uid), None))
        .map_err(io::Error::from)
        .and_then(|()| read());

    set_thread_res_uid(None, Uid::ROOT, None)?;
    set_thread_res_gid(None, original_gid, None)?;
    set_thread_groups(&original_groups)?;
    outcome
}

/// Returns whether the file is a regular file that anybody at all may execute.
pub fn is_executable(file: &Metadata) -> bool {
    file.is_file() && file.mode() & 0o111 != 0
}

/// Returns the file's ctime, in microseconds since the epoch.
pub fn changed_at(file: &Metadata) -> Option<u64> {
    u64::try_from(file.ctime().checked_mul(1_000_000)? + file.ctime_nsec() / 1000).ok()
}

/// Returns the device and the inode, which together identify a file.
pub fn file_key(file: &Metadata) -> FileKey {
    (file.dev(), file.ino())
}

/// Returns the device and the inode of the file that a path leads to, if there is such a file.
pub fn file_key_at(path: impl AsRef<Path>) -> Option<FileKey> {
    std::fs::metadata(path).ok().as_ref().map(file_key)
}

//! Paths that a unit or a process names. Any of them may be a FIFO, a device or a dead mount.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::proc_files::namespace;

/// The path as PID 1 sees it: unitscope may be running inside a unit with its own /tmp or /home.
pub fn on_host(path: &Path) -> PathBuf {
    static IS_APART: LazyLock<bool> = LazyLock::new(|| {
        namespace("/proc/1", "mnt").is_some_and(|init| namespace("/proc/self", "mnt") != Some(init))
    });
    match path.strip_prefix("/") {
        Ok(relative) if *IS_APART => Path::new("/proc/1/root").join(relative),
        _ => path.to_owned(),
    }
}

/// Turns "it is not there" into `None`, and keeps every other error: no permission is not absence.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Up to `limit` bytes and the whole size. Nothing but a regular file is ever opened, since opening a device can act.
pub fn read_regular(path: &Path, limit: u64) -> io::Result<(Vec<u8>, u64)> {
    let handle = File::from(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    read_handle(&handle, limit)
}

/// The same for an `O_PATH` handle.
pub fn read_handle(handle: &File, limit: u64) -> io::Result<(Vec<u8>, u64)> {
    let metadata = handle.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let mut bytes = Vec::new();
    // Kernel files such as /proc/kmsg have size 0, and so are never read from.
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))?
        .take(limit.min(metadata.len()))
        .read_to_end(&mut bytes)?;
    Ok((bytes, metadata.len()))
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.mode() & 0o111 != 0
}

/// The files in a directory that may not exist.
pub fn entries_of(directory: &str) -> io::Result<Vec<PathBuf>> {
    let entries = if_present(std::fs::read_dir(on_host(Path::new(directory))))?;
    entries.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

/// The last `KEY=value` line of a file that systemd or D-Bus writes or reads.
pub fn assignment<'f>(file: &'f [u8], key: &str) -> Option<&'f [u8]> {
    let mut lines = file.rsplit(|byte| *byte == b'\n');
    lines.find_map(|line| {
        Some(
            line.trim_ascii()
                .strip_prefix(key.as_bytes())?
                .trim_ascii()
                .strip_prefix(b"=")?
                .trim_ascii(),
        )
    })
}

/// Runs `read` with no more than a user's rights. Only this thread's effective IDs change.
pub fn with_rights_of<T>(uid: Option<u32>, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    const NO_GROUP: u32 = 65534;
    let Some(uid) = uid.filter(|_| rustix::process::geteuid().is_root()) else {
        return read();
    };
    let (gid, groups) = (rustix::process::getegid(), rustix::process::getgroups()?);
    let outcome = set_thread_groups(&[])
        .and_then(|()| set_thread_res_gid(None, Gid::from_raw(NO_GROUP), None))
        .and_then(|()| set_thread_res_uid(None, Uid::from_raw(uid), None))
        .map_err(io::Error::from)
        .and_then(|()| read());
    set_thread_res_uid(None, Uid::ROOT, None)?;
    set_thread_res_gid(None, gid, None)?;
    set_thread_groups(&groups)?;
    outcome
}

/// Whether Debian's hook tells package scripts not to start services, which it does with exit status 101.
pub fn policy_forbids_starts() -> io::Result<bool> {
    let path = on_host(Path::new("/usr/sbin/policy-rc.d"));
    if !if_present(std::fs::metadata(&path))?.is_some_and(|metadata| is_executable(&metadata)) {
        return Ok(false);
    }
    let (script, _) = read_regular(&path, 64 << 10)?;
    let code = script
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.trim_ascii_start().starts_with(b"#"));
    Ok(code
        .flat_map(|line| line.split(|byte| !byte.is_ascii_alphanumeric()))
        .any(|word| word == b"101"))
}

/// The ctime, in microseconds since the epoch.
pub fn changed_at(file: &Metadata) -> Option<u64> {
    u64::try_from(file.ctime().checked_mul(1_000_000)? + file.ctime_nsec() / 1000).ok()
}

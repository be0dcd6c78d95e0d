//! The lock that keeps two runs of `unitscope promote` from giving one daemon two services.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use super::rescues::{DIRECTORY, ensure_directory};
use crate::host::Pid;

/// A locked file that holds the PID of the daemon which is being promoted. The file also serves as
/// the PIDFile= from which systemd learns that PID. It is removed when the value is dropped.
pub struct PromotionLock {
    pub path: String,
    /// The kernel releases the lock when this file is closed, even if the process is killed.
    _file: File,
}

impl PromotionLock {
    /// Takes the lock for a daemon. Returns `None` if another process holds that lock.
    pub fn take(daemon: Pid) -> io::Result<Option<Self>> {
        ensure_directory()?;
        let path = format!("{DIRECTORY}/promote-{daemon}.pid");
        // Whoever can open a file can lock it, so only root may open this one.
        let file =
            OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        writeln!(&file, "{daemon}")?;
        Ok(Some(Self { path, _file: file }))
    }
}

impl Drop for PromotionLock {
    fn drop(&mut self) {
        // A file that stays behind is not locked, and so is in nobody's way.
        let _ = fs::remove_file(&self.path);
    }
}

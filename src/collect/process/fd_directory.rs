//! Access to /proc/PID/fd, which has a link for each of a process's file descriptors.

use std::ffi::CString;
use std::fs::File;
use std::io;

use rustix::fs::{AtFlags, FileType, Mode, SeekFrom, StatxFlags};
use rustix::io::Errno;
use rustix::path::DecInt;

use crate::collect::files::proc::{is_gone, open, remaining_numbered_entries};
use crate::host::FileKey;

/// The device number in the `FileKey` (device and inode) of an anonymous pipe. All such pipes are
/// on one file system, so a made-up number saves a system call.
pub const PIPE_DEVICE: u64 = 0;
/// The made-up device number in the key of a socket.
pub const SOCKET_DEVICE: u64 = 1;

/// The file behind a descriptor.
#[derive(Clone, Copy)]
pub struct OpenFile {
    pub kind: FileType,
    pub device: u64,
    pub inode: u64,
    /// The ID of the file's mount, which the kernel tells from Linux 5.8 on.
    pub mount_id: Option<u64>,
}

impl OpenFile {
    /// Returns the device and the inode, which together identify the file.
    pub fn key(self) -> FileKey {
        (self.device, self.inode)
    }

    /// Returns whether the file is of a kind that programs take locks on.
    pub fn is_lockable(self) -> bool {
        matches!(self.kind, FileType::RegularFile | FileType::Directory)
    }
}

/// The open directory /proc/PID/fd of one process.
pub struct FdDirectory(File);

impl FdDirectory {
    /// Opens `fd` in a process's directory in /proc.
    pub fn open(proc_dir: &str) -> io::Result<Self> {
        open(&format!("{proc_dir}/fd")).map(Self)
    }

    /// Calls `read` for each descriptor in ascending order. `read` must fail with "not found" for a
    /// descriptor that is not open, and such a descriptor is passed over.
    ///
    /// Listing a descriptor costs a good part of reading it. Descriptors are numbered from 0, so
    /// they are simply tried in turn, and only those after the first gap are listed.
    pub fn for_each(&self, mut read: impl FnMut(&Self, u32) -> io::Result<()>) -> io::Result<()> {
        let mut first_gap = 0;
        while was_open(read(self, first_gap))? {
            first_gap += 1;
        }
        for fd in self.list_from(first_gap)? {
            was_open(read(self, fd))?;
        }
        Ok(())
    }

    /// Lists the descriptors from `first` up.
    fn list_from(&self, first: u32) -> io::Result<Vec<u32>> {
        // A descriptor's position in the directory is its number plus 2, for `.` and `..`. The
        // listing starts one position early, and so should begin with the descriptor `first - 1`.
        // If it does not, this kernel counts differently, and the whole directory is listed.
        let mut listed = self.list_at(first + 1)?;
        if listed.first().is_none_or(|fd| *fd >= first) {
            listed = self.list_at(0)?;
        }
        listed.retain(|fd| *fd >= first);
        Ok(listed)
    }

    fn list_at(&self, position: u32) -> io::Result<Vec<u32>> {
        rustix::fs::seek(&self.0, SeekFrom::Start(position.into()))?;
        remaining_numbered_entries(&self.0)
    }

    /// Returns the target of a descriptor's link, such as a path or `pipe:[123]`.
    pub fn target(&self, fd: u32) -> io::Result<CString> {
        Ok(rustix::fs::readlinkat(&self.0, DecInt::new(fd), Vec::new())?)
    }

    /// Returns the permission bits of a descriptor's link. `RUSR` and `WUSR` tell whether the file
    /// was opened for reading and for writing.
    pub fn access_mode(&self, fd: u32) -> io::Result<Mode> {
        let link = rustix::fs::statat(&self.0, DecInt::new(fd), AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(Mode::from_raw_mode(link.st_mode))
    }

    /// Identifies the file behind a descriptor. Where the kernel allows, only cached attributes are
    /// asked for, so that a dead network mount is not consulted.
    pub fn identify(&self, fd: u32) -> io::Result<OpenFile> {
        let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::MNT_ID;
        match rustix::fs::statx(&self.0, DecInt::new(fd), AtFlags::STATX_DONT_SYNC, wanted) {
            Ok(stat) => {
                let has_mount_id = stat.stx_mask & StatxFlags::MNT_ID.bits() != 0;
                Ok(OpenFile {
                    kind: FileType::from_raw_mode(stat.stx_mode.into()),
                    device: rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor),
                    inode: stat.stx_ino,
                    mount_id: if has_mount_id { Some(stat.stx_mnt_id) } else { None },
                })
            }
            Err(Errno::NOSYS) => {
                let stat = rustix::fs::statat(&self.0, DecInt::new(fd), AtFlags::empty())?;
                let kind = FileType::from_raw_mode(stat.st_mode);
                Ok(OpenFile { kind, device: stat.st_dev, inode: stat.st_ino, mount_id: None })
            }
            // A FUSE file that is closed to root, or a stale NFS handle, is no pipe, and is no
            // reason to give up on the other descriptors.
            Err(_) => Ok(OpenFile { kind: FileType::Unknown, device: 0, inode: 0, mount_id: None }),
        }
    }
}

/// Turns the outcome of reading a descriptor into whether that descriptor was open.
fn was_open(outcome: io::Result<()>) -> io::Result<bool> {
    match outcome {
        Ok(()) => Ok(true),
        Err(error) if is_gone(&error) => Ok(false),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_descriptor_beyond_a_gap_is_visited_once() {
        let file = tempfile::tempfile().unwrap();
        let far = rustix::io::fcntl_dupfd_cloexec(&file, 900).unwrap();
        let mut visited = Vec::new();
        let visit = |fds: &FdDirectory, fd: u32| {
            fds.target(fd)?;
            visited.push(fd.cast_signed());
            Ok(())
        };
        FdDirectory::open("/proc/self").unwrap().for_each(visit).unwrap();
        assert!(visited.is_sorted_by(|a, b| a < b), "{visited:?}");
        assert!(visited.contains(&file.as_raw_fd()) && visited.contains(&far.as_raw_fd()));
    }
}

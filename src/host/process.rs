//! The main types for what is read about a process, each made from files under `/proc/PID`.

use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Fact, Masks};
use crate::text::Text;

/// A process ID, which also numbers process groups, sessions and threads.
pub type Pid = u32;

/// The lowest port that Linux gives, by default, to a program that asks for any port.
pub const FIRST_EPHEMERAL_PORT: u16 = 32768;
/// The accounts below this UID are those of the system and its services, as systemd counts them.
pub const FIRST_REGULAR_UID: u32 = 1000;

const STDOUT_FD: u32 = 1;
const STDERR_FD: u32 = 2;

/// A PID with its start time. A PID can be reused, but the pair names one process for a whole boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessId {
    /// The process's number.
    pub pid: Pid,
    /// When the process started, in clock ticks since boot.
    pub start_time: u64,
}

/// What an entry of `/proc` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessKind {
    /// An ordinary process that has not exited.
    Alive,
    /// A process that has exited and waits for its parent to reap it.
    Zombie,
    /// A thread of the kernel.
    KernelThread,
}

/// The fields of `/proc/PID/stat` that unitscope uses. proc(5) describes them.
#[derive(Clone, Debug, PartialEq)]
pub struct Stat {
    /// `comm`: the kernel's name for the process, cut to 15 bytes. A process can set its own.
    pub name: Text,
    /// The parent's PID.
    pub ppid: Pid,
    /// The effective UID, which is taken from the owner of `/proc/PID`.
    pub uid: u32,
    /// `starttime`, in clock ticks since boot.
    pub start_time: u64,
    /// Whether the process is alive, a zombie or a kernel thread.
    pub kind: ProcessKind,
    /// The session ID, which equals the PID for the leader of a session.
    pub session: Pid,
    /// `tty_nr`: the device number of the controlling terminal, or 0 if there is none.
    pub terminal: u32,
    /// `pgrp`: the process group.
    pub process_group: Pid,
    /// `tpgid`: the process group in the foreground of the controlling terminal, or 0.
    pub foreground_group: Pid,
    /// The signal masks. In this file the kernel gives only signals 1 to 31.
    pub masks: Masks,
    /// `rss`, converted from pages to bytes.
    pub resident_bytes: u64,
    /// The ID of a running thread, if the first thread has exited and others live on. `/proc/PID`
    /// then shows a zombie, and the real state is under `/proc/PID/task/TID`.
    pub live_thread: Option<Pid>,
}

impl Stat {
    /// Returns N if the controlling terminal is `/dev/pts/N`.
    pub fn pseudo_terminal(&self) -> Option<u32> {
        const PTS_MAJORS: RangeInclusive<u32> = 136..=143;
        const MINORS_PER_MAJOR: u32 = 256;

        // The major number is in bits 8 to 19, and the minor number in the bits on either side.
        let major = (self.terminal >> 8) & 0xfff;
        let minor = (self.terminal & 0xff) | ((self.terminal >> 12) & 0xf_ff00);
        if !PTS_MAJORS.contains(&major) {
            return None;
        }
        Some((major - PTS_MAJORS.start()) * MINORS_PER_MAJOR + minor)
    }
}

/// The contents of `/proc/PID/cmdline`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine {
    /// The bytes of the file, in which each argument ends with a NUL.
    pub raw: Text,
    /// Whether the read reached its size limit, so that later arguments may be missing.
    pub is_truncated: bool,
    /// `/proc/PID/cwd`. It is read only for a script with a generic name such as `server.js`, which
    /// is then named after its directory.
    pub working_directory: Option<Text>,
}

impl CommandLine {
    /// Returns the arguments from `argv[0]` on, without their NULs.
    pub fn args(&self) -> impl Iterator<Item = &[u8]> {
        let raw = self.raw.bytes();
        raw.split_inclusive(|byte| *byte == 0).map(|arg| arg.strip_suffix(b"\0").unwrap_or(arg))
    }

    /// Returns the title, such as `nginx: worker process`, if the process has set one. A daemon
    /// does that by overwriting its arguments with a single string, padded with NULs.
    fn title(&self) -> Option<&[u8]> {
        let mut args = self.args();
        let first = args.next()?;
        if first.contains(&b' ') && args.all(<[u8]>::is_empty) { Some(first) } else { None }
    }

    /// Returns whether the process has overwritten any argument, so that it is lost. The path
    /// of the `executable` is needed because a path with a space in it looks like a title.
    pub fn was_rewritten(&self, executable: &Text) -> bool {
        let args: Vec<&[u8]> = self.args().collect();
        // A title that is shorter than the old arguments is padded with NULs, which read as empty
        // arguments. A first word like `nginx:` is the beginning of a title too.
        let is_padded = matches!(args[..], [_, .., b"", b"", b""]);
        let has_title = self.title().is_some_and(|title| title != executable.bytes());
        has_title
            || is_padded
            || args.iter().skip(1).any(|arg| is_masked(arg))
            || args.first().is_none_or(|first| first.is_empty() || first.ends_with(b":"))
    }

    /// Returns the arguments, or the words of the title if the process has set one.
    pub fn words(&self) -> Vec<&[u8]> {
        match self.title() {
            Some(title) => {
                title.split(|byte| *byte == b' ').filter(|word| !word.is_empty()).collect()
            }
            None => self.args().collect(),
        }
    }
}

/// Returns whether a program seems to have hidden a password in this argument, by writing one
/// character over it: `--password=xxxxxx`, `-p******` or `mysql://app:xxxxxx@db`.
fn is_masked(argument: &[u8]) -> bool {
    const SHORTEST_MASK: usize = 3;
    let before_host = argument.split(|byte| *byte == b'@').next().unwrap_or_default();
    let value = before_host.rsplit(|byte| b"=:".contains(byte)).next().unwrap_or_default();
    let Some(mask) = value.chunk_by(|a, b| a == b).next_back() else {
        return false;
    };
    // Any other character counts only if it fills a longer value, unlike the `-vvv` of an option or
    // the `www` of a user. A repeated digit is a number.
    let is_usual_character = b"xX* ".contains(&mask[0]);
    let fills_value = mask == value && mask.len() > SHORTEST_MASK && !mask[0].is_ascii_digit();
    (is_usual_character && mask.len() >= SHORTEST_MASK) || fills_value
}

/// What a process is waiting for in the kernel, from `/proc/PID/wchan`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// The process is in sigwait(), during which the awaited signals show as neither blocked nor
    /// caught.
    ForSignal,
    /// The process is blocked on a pipe.
    ForPipe,
    /// The process is running or waits for something else, or the kernel does not tell.
    Otherwise,
}

/// What decides how a process takes a signal, mostly from `/proc/PID/status`.
#[derive(Clone, Debug, PartialEq)]
pub struct SignalState {
    /// SigBlk, SigIgn and SigCgt, which include the real-time signals.
    pub masks: Masks,
    /// What the process is waiting for.
    pub waiting: Waiting,
    /// The inode number of `/proc/PID/ns/pid`, or `None` if that link could not be read.
    pub pid_namespace: Option<u64>,
    /// Whether the process is PID 1 of a nested PID namespace, such as a container's.
    pub is_namespace_init: bool,
    /// State, in the kernel's words: "sleeping", "disk sleep", "stopped" and so on.
    pub run_state: Option<Text>,
}

/// A device number and an inode number, which together identify a file, pipe or socket.
pub type FileKey = (u64, u64);

/// An exclusive lock: the key of the locked file, and its path.
pub type Lock = (FileKey, Text);

/// A descriptor for one end of a pipe or FIFO. A connected socket counts too, since it may carry
/// the standard output of another process.
#[derive(Clone, Debug, PartialEq)]
pub struct PipeEnd {
    /// The descriptor's number.
    pub fd: u32,
    /// The pipe, whose ends all have the same key.
    pub key: FileKey,
    /// Whether the descriptor is open for reading.
    pub reads: bool,
    /// Whether the descriptor is open for writing.
    pub writes: bool,
    /// Whether the descriptor is a socket and not a real pipe.
    pub is_socket: bool,
}

/// A socket on which a process listens.
#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    /// The socket's inode number, which is the same in all processes that share the socket.
    pub inode: u64,
    /// The address, or the path of a Unix socket.
    pub address: Text,
    /// The port, or `None` for a Unix socket.
    pub port: Option<u16>,
}

/// What a process has open, as far as that makes it depend on other processes or units. Most of it
/// comes from `/proc/PID/fd`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Descriptors {
    /// `/proc/PID/cwd`.
    pub working_directory: Text,
    /// The target of `/proc/PID/fd/1`, such as a path or `socket:[123]`. `None` means it is closed.
    pub stdout: Option<Text>,
    /// The target of `/proc/PID/fd/2`, in the same form as `stdout`.
    pub stderr: Option<Text>,
    /// The pipes, FIFOs and connected sockets.
    pub pipes: Vec<PipeEnd>,
    /// Holds no value, only the error if an output goes to a socket whose peer could not be
    /// determined. `pipes` then lacks that output.
    pub socket_peers: Fact<()>,
    /// The listening sockets.
    pub listeners: Vec<Listener>,
    /// The inode numbers of the open files and directories. Looking for locks on them costs five
    /// times as much, so the locks are read separately and only on demand.
    pub lockable_inodes: Vec<u64>,
    /// The locks themselves. Only snapshots from old releases have them here, in place of the inode
    /// numbers.
    pub exclusive_locks: Vec<Lock>,
    /// The paths of the open files and bound sockets under `/run`.
    pub runtime_files: Vec<Text>,
    /// The numbers of the pseudo-terminals whose master side the process holds. An entry is `None`
    /// on old kernels, which do not give the number.
    pub terminal_masters: Vec<Option<u32>>,
    /// The name of the directory behind the process's `/tmp`, if systemd made it for PrivateTmp=.
    pub private_tmp: Option<Text>,
    /// The socket paths of the message buses that the process is connected to.
    pub buses: Vec<Text>,
    /// The mounts that hold an open file or the working directory, except for the root and the
    /// kernel's own file systems.
    pub mounts: Vec<UsedMount>,
    /// The FUSE connections that the process serves through `/dev/fuse`. An entry is `None` unless
    /// the kernel is new enough to give the number.
    pub fuse_connections: Vec<Option<u32>>,
}

impl Descriptors {
    /// Returns an open file, a bound socket or the working directory that lies under `directory`,
    /// which should be below `/run`.
    pub fn path_used_under(&self, directory: &Path) -> Option<&Text> {
        let mut paths = self.runtime_files.iter().chain([&self.working_directory]);
        paths.find(|path| path.path().starts_with(directory))
    }

    /// Returns whether the process has any file open that it could have locked.
    pub fn may_hold_locks(&self) -> bool {
        !self.lockable_inodes.is_empty() || !self.exclusive_locks.is_empty()
    }

    /// Returns the real pipes that standard output and standard error are written to.
    pub fn output_pipes(&self) -> impl Iterator<Item = &PipeEnd> {
        let pipes = self.pipes.iter();
        pipes.filter(|end| matches!(end.fd, STDOUT_FD | STDERR_FD) && end.writes && !end.is_socket)
    }

    /// Returns whether standard output or standard error is a socket for which `pipes` has no
    /// writing end, so that its reader is unknown.
    pub fn has_unmatched_socket_output(&self) -> bool {
        [(STDOUT_FD, &self.stdout), (STDERR_FD, &self.stderr)].into_iter().any(|(fd, target)| {
            target.as_ref().is_some_and(|target| target.bytes().starts_with(b"socket:"))
                && !self.pipes.iter().any(|end| end.fd == fd && end.writes)
        })
    }

    /// Returns whether standard output or standard error goes to a terminal of any kind.
    pub fn writes_to_terminal(&self) -> bool {
        self.output_targets()
            .any(|target| target.starts_with("/dev/pts/") || target.starts_with("/dev/tty"))
    }

    /// Returns N if standard output, or else standard error, goes to `/dev/pts/N`.
    pub fn output_terminal(&self) -> Option<u32> {
        self.output_targets().find_map(|target| target.strip_prefix("/dev/pts/")?.parse().ok())
    }

    fn output_targets(&self) -> impl Iterator<Item = &str> {
        self.stdout.iter().chain(&self.stderr).map(Text::as_str)
    }
}

/// A mount on which a process has a file open or its working directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsedMount {
    /// The mount point, as the host sees it if the host has the mount too.
    pub path: Text,
    /// The number of the FUSE connection behind the mount, or `None` for another file system.
    pub fuse_connection: Option<u32>,
}

/// The files whose code a process runs, and whether they have changed on disk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Executable {
    /// The target of `/proc/PID/exe`, without " (deleted)".
    pub path: Text,
    /// Whether the running executable has been deleted or replaced.
    pub is_replaced: bool,
    /// The script or jar, if the executable is an interpreter that was given one.
    pub script: Option<DatedFile>,
    /// The path by which the process was started, if that path now leads to another file, as after
    /// a `current` link has been turned to a new release.
    pub superseded_path: Option<DatedFile>,
}

/// A file with the time of its last change.
#[derive(Clone, Debug, PartialEq)]
pub struct DatedFile {
    /// The file's absolute path.
    pub path: Text,
    /// The ctime in microseconds since the epoch, or `None` if the file could not be examined. The
    /// mtime would not do, because packages bring their own modification times.
    pub changed_at: Option<u64>,
}

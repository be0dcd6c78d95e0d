//! What is known about a process.

use serde::{Deserialize, Serialize};

use super::fact_table::Process;
use super::{Fact, Masks};
use crate::text::Text;

pub type Pid = u32;

/// A PID can be reused; with its start time it names one process for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: Pid,
    pub start_time: u64,
}

impl Process {
    pub fn id(&self) -> Option<ProcessId> {
        self.stat.get().map(|stat| ProcessId { pid: self.pid, start_time: stat.start_time })
    }

    pub fn ppid(&self) -> Option<Pid> {
        self.stat.get().map(|stat| stat.ppid)
    }

    /// Zombies and kernel threads are listed in /proc, but no stop concerns them.
    pub fn is_member(&self) -> bool {
        self.stat.get().is_none_or(|stat| stat.life == ProcessKind::Alive)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessKind {
    Alive,
    Zombie,
    KernelThread,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stat {
    pub name: Text,
    pub ppid: Pid,
    /// The effective user.
    pub uid: u32,
    /// Clock ticks since boot.
    pub start_time: u64,
    pub life: ProcessKind,
    pub session: Pid,
    /// The controlling terminal's device number, or 0.
    pub terminal: u32,
    pub group: Pid,
    /// The process group in the foreground of that terminal.
    pub foreground: Pid,
    pub masks: Masks,
    pub resident_bytes: u64,
    /// Set when the first thread has exited and others live on: the truth is under that one.
    pub live_thread: Option<Pid>,
}

impl Stat {
    pub fn pseudo_terminal(&self) -> Option<u32> {
        let (major, minor) =
            (self.terminal >> 8 & 0xfff, self.terminal & 0xff | self.terminal >> 12 & 0xf_ff00);
        (136..=143).contains(&major).then(|| (major - 136) * 256 + minor)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine {
    /// Each argument ends with a NUL, as in /proc.
    pub raw: Text,
    pub is_cut: bool,
    /// Read only where the program takes its name from it.
    pub working_directory: Option<Text>,
}

impl CommandLine {
    pub fn args(&self) -> impl Iterator<Item = &[u8]> {
        let raw = self.raw.bytes();
        raw.split_inclusive(|byte| *byte == 0).map(|arg| arg.strip_suffix(b"\0").unwrap_or(arg))
    }

    /// Daemons that set a title overwrite their arguments with one string, and pad it.
    pub fn title(&self) -> Option<&[u8]> {
        let mut args = self.args();
        let first = args.next()?;
        (first.contains(&b' ') && args.all(<[u8]>::is_empty)).then_some(first)
    }

    /// Whether its arguments are lost.
    pub fn was_rewritten(&self, executable: &Text) -> bool {
        let args: Vec<&[u8]> = self.args().collect();
        let is_padded = args.len() > 3 && args[args.len() - 3..].iter().all(|arg| arg.is_empty());
        let is_title = self.title().is_some_and(|title| title != executable.bytes());
        is_title
            || is_padded
            || args.first().is_none_or(|first| first.is_empty() || first.ends_with(b":"))
    }

    /// The arguments, or the words of a title.
    pub fn words(&self) -> Vec<&[u8]> {
        match self.title() {
            Some(title) => {
                title.split(|byte| *byte == b' ').filter(|word| !word.is_empty()).collect()
            }
            None => self.args().collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// In sigwait(), during which the awaited signals show as neither blocked nor caught.
    ForSignal,
    ForPipe,
    Otherwise,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SignalState {
    pub masks: Masks,
    pub waiting: Waiting,
    pub pid_namespace: Option<u64>,
    pub is_namespace_init: bool,
    /// As the kernel words it: "sleeping", "disk sleep", "stopped".
    pub run_state: Option<Text>,
}

/// A device and an inode.
pub type FileKey = (u64, u64);

/// An exclusive lock, with the path of its file.
pub type Lock = (FileKey, Text);

/// One end of a pipe or FIFO. A socket that carries standard output counts as one.
#[derive(Clone, Debug, PartialEq)]
pub struct PipeEnd {
    pub fd: u32,
    pub key: FileKey,
    pub reads: bool,
    pub writes: bool,
    pub is_socket: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub inode: u64,
    pub address: Text,
    pub port: Option<u16>,
}

/// What a process has open, as far as it ties the process to others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Descriptors {
    pub working_directory: Text,
    pub stdout: Option<Text>,
    pub stderr: Option<Text>,
    pub pipes: Vec<PipeEnd>,
    /// Known if every socket that carries its output and has a peer is among `pipes`.
    pub socket_peers: Fact<()>,
    pub listeners: Vec<Listener>,
    /// The inodes of its files and directories. Looking for their locks costs five times as much, so those are a
    /// fact of their own.
    pub lockable: Vec<u64>,
    /// In place of that, in the snapshots that were taken before it.
    pub exclusive_locks: Vec<Lock>,
    /// Open files and bound sockets under /run.
    pub runtime_files: Vec<Text>,
    /// The pseudo-terminals whose master it holds. Old kernels do not give the number.
    pub terminal_masters: Vec<Option<u32>>,
    /// The name of the directory behind its /tmp, if systemd made it.
    pub private_tmp: Option<Text>,
    /// The sockets of the message buses that it is connected to.
    pub buses: Vec<Text>,
    /// Those that it has a file or its working directory on, other than the root and the kernel's own.
    pub mounts: Vec<UsedMount>,
    /// The FUSE connections that it serves, by `UsedMount::fuse_connection`. Only new kernels give the number.
    pub fuse_connections: Vec<Option<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsedMount {
    /// Where the host has it, if it does.
    pub path: Text,
    pub fuse_connection: Option<u32>,
}

impl Descriptors {
    /// An open file, a bound socket or the working directory that lies under this directory of /run.
    pub fn used_under(&self, directory: &std::path::Path) -> Option<&Text> {
        let mut paths = self.runtime_files.iter().chain([&self.working_directory]);
        paths.find(|path| path.path().starts_with(directory))
    }

    pub fn may_hold_locks(&self) -> bool {
        !self.lockable.is_empty() || !self.exclusive_locks.is_empty()
    }

    /// The pipes that standard output and standard error are written to.
    pub fn output_pipes(&self) -> impl Iterator<Item = &PipeEnd> {
        self.pipes.iter().filter(|end| matches!(end.fd, 1 | 2) && end.writes && !end.is_socket)
    }

    /// Whether an output is a socket that `pipes` says nothing about.
    pub fn has_unmatched_socket_output(&self) -> bool {
        [(1, &self.stdout), (2, &self.stderr)].into_iter().any(|(fd, target)| {
            target.as_ref().is_some_and(|target| target.bytes().starts_with(b"socket:"))
                && !self.pipes.iter().any(|end| end.fd == fd && end.writes)
        })
    }

    pub fn writes_to_a_terminal(&self) -> bool {
        let mut outputs = [&self.stdout, &self.stderr].into_iter().flatten();
        outputs.any(|path| {
            ["/dev/pts/", "/dev/tty"].iter().any(|start| path.keyword().starts_with(start))
        })
    }

    /// The pseudo-terminal that its output goes to.
    pub fn output_terminal(&self) -> Option<u32> {
        let mut outputs = [&self.stdout, &self.stderr].into_iter().flatten();
        outputs.find_map(|path| path.keyword().strip_prefix("/dev/pts/")?.parse().ok())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Executable {
    pub path: Text,
    pub is_replaced: bool,
    pub script: Option<DatedFile>,
    /// The path that it was started by, if that now leads to another file.
    pub superseded_at: Option<DatedFile>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DatedFile {
    pub path: Text,
    /// Microseconds since the epoch. Packages bring their own modification times, so this is the ctime.
    pub changed_at: Option<u64>,
}

//! The way back if `unitscope promote --restart` has ended a daemon and the daemon's new service
//! fails. A detached helper process notes how the daemon runs while the daemon is alive, and can
//! then start it again in the same way. The helper's subcommand is `stand-by`.
//!
//! The helper's standard input is a socket. One line of JSON on it, a `Relaunch`, makes the helper
//! start the daemon, and the helper answers only if that fails. The helper has one thread, so the
//! per-thread system calls below change the rights of the whole process.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::process::{Pid, PidfdGetfdFlags, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets, CpuSet};

use super::plan::Relaunch;
use crate::actions::common::pidfd::CheckedProcess;
use crate::actions::common::spawn::start_helper;
use crate::collect::liveness::is_alive;
use crate::collect::read_exec_context;
use crate::host::{ExecContext, ProcessId};
use crate::store::journal::open_stream;
use crate::text::io_error_text;

/// The kinds of namespace that the daemon is put back into, in the order in which they are joined.
const NAMESPACE_KINDS: [&str; 4] = ["ipc", "uts", "net", "mnt"];
/// The umask of a daemon whose own is unknown.
const DEFAULT_UMASK: u32 = 0o022;
/// The resource limits that are restored, each under systemd's name for it.
const RESOURCE_LIMITS: [(&str, Resource); 11] = [
    ("LimitNOFILE", Resource::Nofile),
    ("LimitNPROC", Resource::Nproc),
    ("LimitMEMLOCK", Resource::Memlock),
    ("LimitSTACK", Resource::Stack),
    ("LimitCORE", Resource::Core),
    ("LimitAS", Resource::As),
    ("LimitDATA", Resource::Data),
    ("LimitFSIZE", Resource::Fsize),
    ("LimitCPU", Resource::Cpu),
    ("LimitNICE", Resource::Nice),
    ("LimitRTPRIO", Resource::Rtprio),
];

/// The handle on a waiting helper. If the handle is dropped without `start_daemon`, the helper
/// exits.
pub struct Rollback {
    /// The helper process, whose cgroup the daemon will inherit.
    pub id: ProcessId,
    socket: UnixStream,
}

impl Rollback {
    /// Starts the helper, and returns once the helper has noted how the daemon runs.
    pub fn start(daemon: ProcessId) -> io::Result<Self> {
        let (socket, helper_end) = UnixStream::pair()?;
        let arguments = ["stand-by".into(), daemon.pid.to_string(), daemon.start_time.to_string()];
        let helper = start_helper(&arguments, OwnedFd::from(helper_end).into())?;
        Ok(Self { id: helper.id, socket })
    }

    /// Has the helper start the daemon. Returns once the program runs and the helper has gone.
    pub fn start_daemon(mut self, relaunch: &Relaunch) -> io::Result<()> {
        writeln!(self.socket, "{}", serde_json::to_string(relaunch)?)?;
        match io::read_to_string(BufReader::new(self.socket))?.trim() {
            "" => Ok(()),
            error => Err(io::Error::other(error.to_owned())),
        }
    }
}

/// Runs the helper's side. `announce_ready` is called once the daemon may be ended.
pub fn run(daemon: ProcessId, announce_ready: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let context = DaemonContext::capture(daemon)?;
    announce_ready()?;
    // If the socket closes without a request, no rollback is needed.
    let Some(line) = io::stdin().lock().lines().next() else {
        return Ok(());
    };
    if let Err(error) = context.start_daemon(&serde_json::from_str(&line?)?) {
        let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        write!(socket, "{}", io_error_text(&error))?;
    }
    Ok(())
}

/// The parts of a daemon's context that would be lost with the process, unless another process
/// holds on to them.
struct DaemonContext {
    exec_context: ExecContext,
    /// The contents of /proc/PID/environ.
    environment: Vec<u8>,
    /// The CPUs that the daemon may run on.
    cpus: Option<CpuSet>,
    /// The daemon's namespaces that differ from the helper's.
    namespaces: Vec<File>,
    /// Standard output and standard error, where they went to a regular file or to /dev/null.
    outputs: [Option<OwnedFd>; 2],
}

impl DaemonContext {
    fn capture(daemon: ProcessId) -> io::Result<Self> {
        let proc_directory = format!("/proc/{}", daemon.pid);
        let process = CheckedProcess::new(daemon);
        let context = Self {
            exec_context: read_exec_context(&proc_directory)?,
            environment: std::fs::read(format!("{proc_directory}/environ"))?,
            cpus: Pid::from_raw(daemon.pid.cast_signed())
                .and_then(|pid| thread::sched_getaffinity(Some(pid)).ok()),
            namespaces: open_foreign_namespaces(&proc_directory)?,
            outputs: [1, 2].map(|fd| hold_output(&proc_directory, process.as_ref(), fd)),
        };
        // Had the daemon ended meanwhile, the context could be that of another process with its
        // PID.
        if is_alive(daemon) { Ok(context) } else { Err(io::Error::other("the daemon has ended")) }
    }

    /// Gives this process the daemon's context, and then starts the command as a child.
    fn start_daemon(self, relaunch: &Relaunch) -> io::Result<()> {
        // The journal is opened first, while this process still has the host's mounts and root's
        // rights.
        let journal = open_stream("unitscope-relaunched").ok();
        // A daemon with another OOM score is better than no daemon.
        let _ = std::fs::write(
            "/proc/self/oom_score_adj",
            self.exec_context.oom_score_adjust.to_string(),
        );
        for namespace in &self.namespaces {
            thread::move_into_link_name_space(namespace.as_fd(), None)?;
        }
        std::env::set_current_dir(OsStr::from_bytes(&relaunch.directory))?;
        restore_limits(&self.exec_context);
        if relaunch.sets_nice {
            let _ = rustix::process::setpriority_process(None, self.exec_context.nice);
        }
        if let Some(cpus) = &self.cpus {
            let _ = thread::sched_setaffinity(None, cpus);
        }
        if !relaunch.as_root {
            take_identity(&self.exec_context)?;
        }
        if self.exec_context.no_new_privileges {
            thread::set_no_new_privs(true)?;
        }

        // The file is opened only now, with the daemon's own rights.
        let input =
            relaunch.input.as_ref().and_then(|path| File::open(OsStr::from_bytes(path)).ok());
        let stdin = input.map_or_else(Stdio::null, Stdio::from);
        let [stdout, stderr] =
            self.outputs.map(|output| output_or_journal(output, journal.as_ref()));
        // Of two values for one name a program sees the first, and `Command` keeps the last.
        let variables = self.environment.split(|byte| *byte == 0).rev().filter_map(split_variable);
        let mut args = relaunch.args.iter().map(|arg| OsStr::from_bytes(arg));
        // This process leads a session, and a leader cannot call setsid. So the daemon is started
        // as a child, and not with exec.
        Command::new(OsStr::from_bytes(&relaunch.program))
            .arg0(args.next().unwrap_or_default())
            .args(args)
            .env_clear()
            .envs(variables)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .map(drop)
    }
}

/// Opens those namespaces of a process that differ from this process's own.
fn open_foreign_namespaces(proc_directory: &str) -> io::Result<Vec<File>> {
    let mut namespaces = Vec::new();
    for kind in NAMESPACE_KINDS {
        let path = format!("{proc_directory}/ns/{kind}");
        if inode(&path) != inode(&format!("/proc/self/ns/{kind}")) {
            namespaces.push(File::open(path)?);
        }
    }
    Ok(namespaces)
}

fn inode(path: &str) -> Option<u64> {
    std::fs::metadata(path).ok().map(|metadata| metadata.ino())
}

/// Takes hold of one of the daemon's descriptors, if the descriptor is for a regular file or for
/// /dev/null.
fn hold_output(proc_directory: &str, process: Option<&CheckedProcess>, fd: i32) -> Option<OwnedFd> {
    let path = format!("{proc_directory}/fd/{fd}");
    let is_kept = std::fs::metadata(&path).ok()?.is_file()
        || std::fs::read_link(&path).ok()?.as_os_str() == "/dev/null";
    if !is_kept {
        return None;
    }
    if let Some(pidfd) = process.and_then(CheckedProcess::pidfd)
        && let Ok(copy) = rustix::process::pidfd_getfd(pidfd, fd, PidfdGetfdFlags::empty())
    {
        return Some(copy);
    }
    // Before Linux 5.6 there is only an O_PATH handle, which is opened later with the daemon's own
    // rights.
    rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()
}

/// Returns where an output of the new daemon goes: to the old daemon's file, or else to the
/// journal, or else nowhere.
fn output_or_journal(output: Option<OwnedFd>, journal: Option<&UnixStream>) -> Stdio {
    let fd =
        output.and_then(make_writable).or_else(|| journal?.try_clone().ok().map(OwnedFd::from));
    fd.map_or_else(Stdio::null, Stdio::from)
}

/// Opens the file behind an O_PATH handle for appending. Any other descriptor is returned as it is.
fn make_writable(fd: OwnedFd) -> Option<OwnedFd> {
    if !rustix::fs::fcntl_getfl(&fd).is_ok_and(|flags| flags.contains(OFlags::PATH)) {
        return Some(fd);
    }
    let path = format!("/proc/self/fd/{}", fd.as_raw_fd());
    OpenOptions::new().append(true).open(path).ok().map(OwnedFd::from)
}

/// Splits NAME=VALUE into the name and the value. Returns `None` for an entry without a name or
/// without a `=`.
fn split_variable(entry: &[u8]) -> Option<(&OsStr, &OsStr)> {
    let equals = entry.iter().position(|byte| *byte == b'=').filter(|index| *index > 0)?;
    Some((OsStr::from_bytes(&entry[..equals]), OsStr::from_bytes(&entry[equals + 1..])))
}

/// Takes on the daemon's resource limits and umask. A daemon with another limit is
/// better than no daemon, so failures are ignored.
fn restore_limits(exec_context: &ExecContext) {
    for (key, resource) in RESOURCE_LIMITS {
        let Some((_, value)) = exec_context.limits.iter().find(|(name, _)| name.as_str() == key)
        else {
            continue;
        };
        let value = value.as_str();
        let (soft, hard) = value.split_once(':').unwrap_or((value, value));
        // "infinity" does not parse, and `None` means no limit.
        let limit = Rlimit { current: soft.parse().ok(), maximum: hard.parse().ok() };
        let _ = rustix::process::setrlimit(resource, limit);
    }
    rustix::process::umask(Mode::from_bits_truncate(exec_context.umask.unwrap_or(DEFAULT_UMASK)));
}

/// Takes on the daemon's user, groups and capabilities.
fn take_identity(exec_context: &ExecContext) -> rustix::io::Result<()> {
    for capability in capabilities_in(!exec_context.bounding_set.unwrap_or(u64::MAX)) {
        // The kernel knows fewer than 64 capabilities, and refuses to drop the others.
        if thread::capability_is_in_bounding_set(capability) == Ok(true) {
            thread::remove_capability_from_bounding_set(capability)?;
        }
    }

    let uid = Uid::from_raw(exec_context.uid);
    let gid = Gid::from_raw(exec_context.gid);
    let groups: Vec<Gid> = exec_context.groups.iter().copied().map(Gid::from_raw).collect();
    // The change of user would clear the capabilities that the ambient set is raised from.
    thread::set_keep_capabilities(exec_context.ambient_set != 0)?;
    thread::set_thread_groups(&groups)?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;

    if exec_context.ambient_set != 0 {
        let ambient = CapabilitySet::from_bits_retain(exec_context.ambient_set);
        let sets = CapabilitySets { effective: ambient, permitted: ambient, inheritable: ambient };
        thread::set_capabilities(None, sets)?;
    }
    capabilities_in(exec_context.ambient_set)
        .try_for_each(|capability| thread::configure_capability_in_ambient_set(capability, true))
}

/// Returns each capability whose bit is set in a mask.
fn capabilities_in(mask: u64) -> impl Iterator<Item = CapabilitySet> {
    (0..u64::BITS)
        .map(|index| 1 << index)
        .filter(move |bit| mask & bit != 0)
        .map(CapabilitySet::from_bits_retain)
}

//! The way back from a promotion: a helper that notes all about a daemon while it runs, and can start it again so.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::process::{PidfdGetfdFlags, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use super::service_file::command::StartCommand;
use crate::actions::common::helper;
use crate::actions::common::pidfd::CheckedProcess;
use crate::collect::liveness::is_alive;
use crate::collect::read_launch;
use crate::host::{Launch, ProcessId};
use crate::store::journal::open_stream;
use crate::text::explain;

#[derive(Serialize, Deserialize)]
pub struct Relaunch {
    program: Vec<u8>,
    args: Vec<Vec<u8>>,
    directory: Vec<u8>,
    /// It gave up root by itself, and will again.
    is_as_root: bool,
}

impl Relaunch {
    pub fn of(command: &StartCommand, user: Option<u32>) -> Self {
        Self {
            program: command.program.bytes().to_vec(),
            args: command.args.iter().map(|arg| arg.bytes().to_vec()).collect(),
            directory: command.directory.bytes().to_vec(),
            is_as_root: user == Some(0),
        }
    }
}

/// Dropped without `launch`, it exits.
pub struct Rollback {
    pub id: ProcessId,
    line: UnixStream,
}

impl Rollback {
    pub fn start(daemon: ProcessId) -> io::Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        let arguments = ["stand-by".into(), daemon.pid.to_string(), daemon.start_time.to_string()];
        Ok(Self { id: helper::spawn(&arguments, OwnedFd::from(theirs).into())?.0, line })
    }

    /// Returns once the program runs and the helper has gone.
    pub fn launch(mut self, relaunch: &Relaunch) -> io::Result<()> {
        writeln!(self.line, "{}", serde_json::to_string(relaunch)?)?;
        match io::read_to_string(BufReader::new(self.line))?.trim() {
            "" => Ok(()),
            why => Err(io::Error::other(why.to_owned())),
        }
    }
}

/// All that outlasts the process only if somebody holds on to it.
struct Remains {
    launch: Launch,
    environment: Vec<u8>,
    namespaces: Vec<File>,
    /// Standard output and standard error, where they were files.
    outputs: [Option<OwnedFd>; 2],
}

/// The helper's side. It has one thread, so that thread's rights are the process's.
pub fn run(daemon: ProcessId, announce: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let remains = Remains::of(daemon)?;
    announce()?;
    let Some(order) = io::stdin().lock().lines().next() else {
        return Ok(());
    };
    if let Err(error) = remains.launch(&serde_json::from_str(&order?)?) {
        write!(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?), "{}", explain(&error))?;
    }
    Ok(())
}

impl Remains {
    fn of(daemon: ProcessId) -> io::Result<Self> {
        let directory = format!("/proc/{}", daemon.pid);
        let pinned = CheckedProcess::new(daemon);
        let inode = |path: &str| std::fs::metadata(path).map(|found| found.ino()).ok();
        let paths = ["ipc", "uts", "net", "mnt"]
            .map(|kind| (format!("{directory}/ns/{kind}"), format!("/proc/self/ns/{kind}")));
        let foreign = paths.iter().filter(|(theirs, own)| inode(theirs) != inode(own));
        let output = |fd: i32| {
            let path = format!("{directory}/fd/{fd}");
            let is_kept = std::fs::metadata(&path).ok()?.is_file()
                || std::fs::read_link(&path).ok()?.as_os_str() == "/dev/null";
            let same = || {
                rustix::process::pidfd_getfd(
                    pinned.as_ref()?.pidfd()?,
                    fd,
                    PidfdGetfdFlags::empty(),
                )
                .ok()
            };
            // Before Linux 5.6 there is only a handle, which is opened later with the daemon's own rights.
            is_kept.then(|| {
                same().or_else(|| {
                    rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()
                })
            })?
        };
        let remains = Self {
            launch: read_launch(&directory)?,
            environment: std::fs::read(format!("{directory}/environ"))?,
            namespaces: foreign.map(|(theirs, _)| File::open(theirs)).collect::<io::Result<_>>()?,
            outputs: [1, 2].map(output),
        };
        if is_alive(daemon) { Ok(remains) } else { Err(io::Error::other("the daemon has ended")) }
    }

    fn launch(self, relaunch: &Relaunch) -> io::Result<()> {
        let journal = open_stream("unitscope-relaunched").ok();
        let _ =
            std::fs::write("/proc/self/oom_score_adj", self.launch.oom_score_adjust.to_string());
        for namespace in &self.namespaces {
            thread::move_into_link_name_space(namespace.as_fd(), None)?;
        }
        std::env::set_current_dir(OsStr::from_bytes(&relaunch.directory))?;
        set_limits(&self.launch);
        if !relaunch.is_as_root {
            take_identity(&self.launch)?;
        }
        if self.launch.no_new_privileges {
            thread::set_no_new_privs(true)?;
        }
        let [stdout, stderr] = self.outputs.map(|output| {
            let writable = |fd: OwnedFd| match rustix::fs::fcntl_getfl(&fd) {
                Ok(flags) if flags.contains(OFlags::PATH) => OpenOptions::new()
                    .append(true)
                    .open(format!("/proc/self/fd/{}", fd.as_raw_fd()))
                    .ok()
                    .map(OwnedFd::from),
                _ => Some(fd),
            };
            let logged = || Some(OwnedFd::from(journal.as_ref()?.try_clone().ok()?));
            output.and_then(writable).or_else(logged).map_or_else(Stdio::null, Stdio::from)
        });
        let variables = self.environment.split(|byte| *byte == 0).rev().filter_map(|entry| {
            let at = entry.iter().position(|byte| *byte == b'=').filter(|at| *at > 0)?;
            Some((OsStr::from_bytes(&entry[..at]), OsStr::from_bytes(&entry[at + 1..])))
        });
        let mut args = relaunch.args.iter().map(|arg| OsStr::from_bytes(arg));
        // As a child it leads no session, and so can make one of its own.
        std::process::Command::new(OsStr::from_bytes(&relaunch.program))
            .arg0(args.next().unwrap_or_default())
            .args(args)
            .env_clear()
            .envs(variables)
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .map(drop)
    }
}

/// A daemon with another limit is better than none, so a failure here stops nothing.
fn set_limits(launch: &Launch) {
    let resources = [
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
    for (key, resource) in resources {
        if let Some((_, value)) = launch.limits.iter().find(|(name, _)| name.keyword() == key) {
            let (soft, hard) =
                value.keyword().split_once(':').unwrap_or((value.keyword(), value.keyword()));
            let _ = rustix::process::setrlimit(
                resource,
                Rlimit { current: soft.parse().ok(), maximum: hard.parse().ok() },
            );
        }
    }
    let _ = rustix::process::setpriority_process(None, launch.nice);
    rustix::process::umask(Mode::from_bits_truncate(launch.umask.unwrap_or(0o022)));
}

fn take_identity(launch: &Launch) -> rustix::io::Result<()> {
    let each = |bits: u64| {
        (0..64)
            .map(|bit| 1 << bit)
            .filter(move |bit| bits & bit != 0)
            .map(CapabilitySet::from_bits_retain)
    };
    for capability in each(!launch.bounding_set.unwrap_or(u64::MAX)) {
        // The kernel knows fewer than 64.
        if thread::capability_is_in_bounding_set(capability) == Ok(true) {
            thread::remove_capability_from_bounding_set(capability)?;
        }
    }
    let (uid, gid) = (Uid::from_raw(launch.uid), Gid::from_raw(launch.gid));
    thread::set_keep_capabilities(launch.ambient_set != 0)?;
    thread::set_thread_groups(
        &launch.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>(),
    )?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    if launch.ambient_set != 0 {
        let ambient = CapabilitySet::from_bits_retain(launch.ambient_set);
        thread::set_capabilities(
            None,
            CapabilitySets { effective: ambient, permitted: ambient, inheritable: ambient },
        )?;
    }
    each(launch.ambient_set)
        .try_for_each(|capability| thread::configure_capability_in_ambient_set(capability, true))
}

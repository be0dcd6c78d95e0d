//! Copies of unitscope that outlive the command that starts them.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::collect::read_stat;
use crate::host::ProcessId;

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Helper {
    /// Copies standard input to the journal once these readers, each PID:START_TIME, have ended
    Drain { readers: Vec<String> },
    /// Records a restart's result if the command that asked for it is killed
    Witness,
    /// Keeps a new scope alive until standard input closes
    Hold,
    /// Ends a daemon and starts its service, as ordered on standard input
    HandOver,
    /// Notes how this process runs, and starts it again if standard input says so
    StandBy { pid: u32, start_time: u64 },
    /// What a companion unit runs before the stop of the unit that it protects
    RescueOrphansOf { unit: String },
}

impl Helper {
    /// Detaches first: an agent that shuts down kills its descendants and its process group.
    pub fn run(&self) -> io::Result<()> {
        if let Self::RescueOrphansOf { unit } = self {
            return super::protecting::rescue_orphans_of(unit);
        }
        close_inherited_descriptors()?;
        nix::unistd::daemon(false, true)?;
        rustix::thread::set_name(match self {
            Self::Drain { .. } => c"unitscope-drain",
            Self::HandOver | Self::StandBy { .. } => c"unitscope-swap",
            _ => c"unitscope-watch",
        })?;
        if matches!(self, Self::HandOver | Self::StandBy { .. }) {
            // `pkill unitscope` must not leave the daemon down.
            for signal in [SIGHUP, SIGINT, SIGTERM] {
                signal_hook::flag::register(signal, Arc::default())?;
            }
        }
        match self {
            Self::Drain { readers } => super::drain_helper::run(readers, announce),
            Self::Hold => announce()
                .and_then(|()| io::copy(&mut io::stdin(), &mut io::sink()))
                .map(drop),
            Self::Witness => announce().and_then(|()| super::witness::run()),
            Self::HandOver => announce().and_then(|()| super::handover::run()),
            &Self::StandBy { pid, start_time } => {
                super::standby::run(ProcessId { pid, start_time }, announce)
            }
            Self::RescueOrphansOf { .. } => unreachable!("it does not detach"),
        }
    }
}

/// Whoever called unitscope may hold a lock, as flock(1) does, or wait for a pipe to close.
fn close_inherited_descriptors() -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let inherited: Vec<i32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for fd in inherited.into_iter().filter(|fd| *fd > 2) {
        // One of them was the listing's own.
        let _ = nix::unistd::close(fd);
    }
    Ok(())
}

/// Says that it is ready, and lets go of the pipe that `spawn` is reading.
fn announce() -> io::Result<()> {
    let nowhere = std::fs::OpenOptions::new().write(true).open("/dev/null")?;
    writeln!(io::stdout(), "{}", std::process::id())?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    Ok(rustix::stdio::dup2_stderr(&nowhere)?)
}

/// Returns once the helper is ready. /proc/self/exe works even if the binary has been replaced since.
pub fn spawn(arguments: &[String], input: Stdio) -> io::Result<(ProcessId, Option<ChildStdin>)> {
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("unitscope")
        .arg("helper")
        .args(arguments)
        .env_clear();
    let mut child = command
        .stdin(input)
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    drop(command);
    let (input, said) = (child.stdin.take(), io::read_to_string(reader)?);
    let status = child.wait()?;
    // Anything but a PID is its error or its panic.
    let pid = said.trim().parse().map_err(|_| {
        let cause = said
            .trim_start_matches("unitscope: ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let cause = if cause.is_empty() {
            format!("it ended without a word ({status})")
        } else {
            cause
        };
        io::Error::other(format!("the helper did not start: {cause}"))
    })?;
    Ok((
        ProcessId {
            pid,
            start_time: read_stat(pid)?.start_time,
        },
        input,
    ))
}

//! Copies of unitscope that outlive the command that starts them.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::actions::job::detached_verifier;
use crate::actions::promote::{handover, rollback};
use crate::actions::protect;
use crate::actions::rescue::drain;
use crate::collect::read_stat;
use crate::host::ProcessId;
use crate::store::journal;
use crate::text::unicode;

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Helper {
    /// Copies standard input to the journal while no other process, such as these, has it open for reading
    Drain { readers: Vec<u32> },
    /// Records a restart's result if the command that asked for it is killed
    Witness,
    /// Keeps a new scope alive until standard input closes
    Hold,
    /// Ends a daemon and starts its service, as ordered on standard input
    HandOver,
    /// Notes how this process runs, and starts it again if standard input says so
    StandBy { pid: u32, start_time: u64 },
    /// Sends standard input to the journal as one entry
    Log,
    /// What a companion unit runs before the stop of the unit that it protects
    RescueOrphansOf { unit: String },
}

impl Helper {
    /// Detaches first: an agent that shuts down kills its descendants and its process group.
    pub fn run(&self) -> io::Result<()> {
        match self {
            Self::RescueOrphansOf { unit } => return protect::run::rescue_orphans_of(unit),
            Self::Log => {
                return journal::send_encoded(io::read_to_string(io::stdin())?.as_bytes());
            }
            _ => {}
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
            Self::Drain { readers } => drain::helper::run(readers, announce),
            Self::Hold => {
                announce().and_then(|()| io::copy(&mut io::stdin(), &mut io::sink())).map(drop)
            }
            Self::Witness => announce().and_then(|()| detached_verifier::run()),
            Self::HandOver => announce().and_then(|()| handover::run()),
            &Self::StandBy { pid, start_time } => {
                rollback::run(ProcessId { pid, start_time }, announce)
            }
            Self::RescueOrphansOf { .. } | Self::Log => unreachable!("these do not detach"),
        }
    }
}

/// Whoever called unitscope may hold a lock, as flock(1) does, or wait for a pipe to close.
fn close_inherited_descriptors() -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let inherited: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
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

/// /proc/self/exe works even if the binary has been replaced since.
fn command_for(arguments: &[String]) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("unitscope").arg("helper").args(arguments).env_clear();
    command
}

/// Runs a helper that does not detach, and waits for its end.
pub fn run_with_input(name: &str, input: &[u8]) -> io::Result<()> {
    let mut child =
        command_for(&[name.into()]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(input)?;
    let output = child.wait_with_output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(unicode(&output.stderr).trim().trim_start_matches("unitscope: ")))
}

/// Returns once the helper is ready.
pub fn spawn(arguments: &[String], input: Stdio) -> io::Result<(ProcessId, Option<ChildStdin>)> {
    let (reader, writer) = io::pipe()?;
    let mut command = command_for(arguments);
    let mut child = command.stdin(input).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    let (input, said) = (child.stdin.take(), io::read_to_string(reader)?);
    let status = child.wait()?;
    // Anything but a PID is its error or its panic.
    let pid = said.trim().parse().map_err(|_| {
        let cause =
            said.trim_start_matches("unitscope: ").split_whitespace().collect::<Vec<_>>().join(" ");
        let cause =
            if cause.is_empty() { format!("it ended without a word ({status})") } else { cause };
        io::Error::other(format!("the helper did not start: {cause}"))
    })?;
    Ok((ProcessId { pid, start_time: read_stat(pid)?.start_time }, input))
}

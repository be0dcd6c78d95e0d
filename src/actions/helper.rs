//! The hidden `unitscope helper` command, which is the entry point of every helper process.
//!
//! A helper is a copy of unitscope that does one task for an action, and most helpers outlive the
//! command that starts them. This file detaches the process and dispatches to the action that owns
//! the task. `common::spawn` is the other side, which starts a helper.

use std::ffi::CStr;
use std::io::{self, Write};
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::job::detached_verifier;
use super::promote::{handover, rollback};
use super::protect;
use super::rescue::drain;
use crate::host::ProcessId;
use crate::store::journal;

// The subcommands of `unitscope helper`. A doc comment here is help text, and a variant's name is a
// word of the command line.
#[derive(Clone, Debug, clap::Subcommand)]
pub enum Helper {
    /// Copies standard input to the journal while no other process, such as these, has it open for
    /// reading
    Drain { readers: Vec<u32> },
    /// Records a restart's result if the command that asked for it is killed
    #[command(name = "witness")]
    Verify,
    /// Keeps a new scope alive until standard input closes
    Hold,
    /// Ends a daemon and starts its service, as ordered on standard input
    HandOver,
    /// Notes how this process runs, and starts it again if standard input says so
    #[command(name = "stand-by")]
    RollBack { pid: u32, start_time: u64 },
    /// Sends standard input to the journal as one entry
    Log,
    /// What a companion unit runs before the stop of the unit that it protects
    RescueOrphansOf { unit: String },
}

impl Helper {
    /// Runs the helper in this process.
    pub fn run(&self) -> io::Result<()> {
        match self {
            Self::Drain { readers } => {
                detach(c"unitscope-drain")?;
                drain::helper::run(readers, announce_ready)
            }
            Self::Verify => {
                detach(c"unitscope-watch")?;
                announce_ready()?;
                detached_verifier::run()
            }
            Self::Hold => {
                detach(c"unitscope-watch")?;
                announce_ready()?;
                io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
            }
            Self::HandOver => {
                detach_for_promotion()?;
                announce_ready()?;
                handover::run()
            }
            &Self::RollBack { pid, start_time } => {
                detach_for_promotion()?;
                rollback::run(ProcessId { pid, start_time }, announce_ready)
            }
            // The callers of the last two helpers wait for their end, so neither detaches.
            Self::Log => journal::send_encoded(io::read_to_string(io::stdin())?.as_bytes()),
            Self::RescueOrphansOf { unit } => protect::helper::run(unit),
        }
    }
}

/// Turns this process into a daemon with the given name, because an agent that shuts down kills its
/// descendants and its process group.
fn detach(process_name: &CStr) -> io::Result<()> {
    close_inherited_descriptors()?;
    nix::unistd::daemon(false, true)?;
    Ok(rustix::thread::set_name(process_name)?)
}

/// Detaches, and survives the usual signals to end: `pkill unitscope` must not leave the daemon
/// that is being promoted down.
fn detach_for_promotion() -> io::Result<()> {
    detach(c"unitscope-swap")?;
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    Ok(())
}

/// Closes every descriptor but the standard three. Whoever called unitscope may hold a lock, as
/// flock(1) does, or wait for a pipe to close.
fn close_inherited_descriptors() -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let inherited: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in inherited.into_iter().filter(|fd| *fd > 2) {
        // One of the descriptors was the listing's own, and is closed already.
        let _ = nix::unistd::close(fd);
    }
    Ok(())
}

/// Tells the process that started this helper that the helper is ready: prints the helper's PID,
/// and closes the pipe that the starting process reads.
fn announce_ready() -> io::Result<()> {
    let null = std::fs::OpenOptions::new().write(true).open("/dev/null")?;
    writeln!(io::stdout(), "{}", std::process::id())?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}

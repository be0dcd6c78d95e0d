//! The hidden `unitscope helper` command, which is the entry point of every helper process.
//!
//! A helper is a second unitscope process that does one task for an action, usually a task that
//! must go on even if the first process exits or is killed. The first process starts it with
//! `common::spawn`. This file detaches the helper, and dispatches to the code for the task.
//!
//! A helper has three names, which need not match: its variant here, its subcommand (`witness` for
//! `Verify`), and the process name that `ps` shows (`unitscope-watch`).

use std::ffi::CStr;
use std::io::{self, Write};
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::job::detached_verifier;
use super::promote::{self, restart::rollback};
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
    /// Gives a daemon its service, as ordered on standard input
    Promote,
    /// Notes how this process runs, and starts it again if standard input says so
    #[command(name = "stand-by")]
    RollBack { pid: u32, start_time: u64 },
    /// Sends standard input to the journal as one entry
    Log,
    /// What a companion unit runs before the stop of the unit that it protects
    RescueOrphansOf { unit: String },
    /// Moves the orphans of protected services out as they come of age
    MoveOrphans {
        /// Protects every service
        #[arg(long)]
        all: bool,
    },
}

impl Helper {
    /// Runs the helper in this process.
    pub fn run(&self) -> io::Result<()> {
        match self {
            // Keeps a pipe open for a writer whose readers may die. `readers` holds their PIDs.
            Self::Drain { readers } => {
                detach(c"unitscope-drain")?;
                drain::helper::run(readers, announce_ready)
            }
            // Checks and records the result of a restart or stop that may kill unitscope itself.
            Self::Verify => {
                detach(c"unitscope-watch")?;
                announce_ready()?;
                detached_verifier::run()
            }
            // A placeholder around which systemd can start a scope. It exits at the end of its
            // input.
            Self::Hold => {
                detach(c"unitscope-watch")?;
                announce_ready()?;
                io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
            }
            // The next two serve `unitscope promote`, which turns a running daemon into a service.
            // One does the work. With `--restart`, the other starts the daemon again if the service
            // fails.
            Self::Promote => {
                detach_for_promotion()?;
                announce_ready()?;
                promote::helper::run()
            }
            &Self::RollBack { pid, start_time } => {
                detach_for_promotion()?;
                rollback::run(ProcessId { pid, start_time }, announce_ready)
            }
            // Sends a journal entry for a unitscope whose command line may hold secrets, because
            // journald records the sender's command line. The sender waits, so this does not
            // detach.
            Self::Log => journal::send_encoded(io::read_to_string(io::stdin())?.as_bytes()),
            // The ExecStop= of the unit that `unitscope protect` installs. It moves stray daemons
            // out of `unit` before `unit` stops. systemd must wait for that, so this does not
            // detach.
            Self::RescueOrphansOf { unit } => protect::companion::run(unit),
            // The ExecStart= of the service that `unitscope protect` installs.
            &Self::MoveOrphans { all } => protect::mover::run(all),
        }
    }
}

/// Turns this process into a daemon with the given name. unitscope may have been started by a
/// service such as salt-minion, which kills its descendants and its process group when it stops.
fn detach(process_name: &CStr) -> io::Result<()> {
    close_inherited_descriptors()?;
    // Forks, calls setsid and changes to `/`. The standard streams stay open for `announce_ready`.
    let (keeps_directory, keeps_streams) = (false, true);
    nix::unistd::daemon(keeps_directory, keeps_streams)?;
    Ok(rustix::thread::set_name(process_name)?)
}

/// Detaches, and survives SIGHUP, SIGINT and SIGTERM. Otherwise `pkill unitscope` could end the
/// helper after it has stopped the daemon and before it has started the service.
fn detach_for_promotion() -> io::Result<()> {
    detach(c"unitscope-swap")?;
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        // Nothing reads the flag. Unlike SIG_IGN, a handler is not inherited by a daemon that the
        // helper starts.
        signal_hook::flag::register(signal, Arc::default())?;
    }
    Ok(())
}

/// Closes every descriptor but the standard three. The program that started unitscope may have
/// passed on a lock, as flock(1) does, or a pipe whose closing it waits for.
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

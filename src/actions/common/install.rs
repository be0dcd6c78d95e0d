//! Installing and removing a system unit: writing its files, having systemd load them, and starting
//! and stopping the unit.

use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use super::actor::{Actor, MANAGER_TIMEOUT, POLL_INTERVAL, no_answer};
use super::unit_changes::{Content, UnitChanges};
use crate::host::{Manager, UnitId};
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, JobState, RequestedJob, Systemd};
use crate::text::{Text, io_error_text};

/// The mode of a unit file, which everybody may read.
pub const UNIT_FILE_MODE: u32 = 0o644;
const PROGRAM_MODE: u32 = 0o755;

/// What to do if a file exists already.
#[derive(Clone, Copy, PartialEq)]
pub enum IfPresent {
    Fail,
    Replace,
}

/// Changes the files, has systemd reload them, and stops and starts the units. The caller checks
/// what came of that.
pub fn apply(actor: &mut Actor, changes: &UnitChanges) -> Result<(), Refusal> {
    for (path, content) in &changes.files {
        match content {
            Content::UnitFile(text) => write_file(path, text, UNIT_FILE_MODE, IfPresent::Replace)?,
            Content::Link(target) => create_link(path, target)?,
            Content::OwnBinary => std::fs::read("/proc/self/exe")
                .and_then(|bytes| write_atomically(path, &bytes, PROGRAM_MODE, IfPresent::Replace))
                .map_err(|error| file_error(path, &error))?,
            Content::Nothing => remove_file(path)?,
        }
        actor.result.changed = true;
        actor.result.files.push(path.clone());
    }
    if !changes.files.is_empty() {
        daemon_reload(actor)?;
    }
    actor.result.changed = true;
    for unit in &changes.to_stop {
        stop_and_reset(actor, unit, MANAGER_TIMEOUT)?;
    }
    for unit in &changes.to_start {
        // A companion is ordered after its service, and must not wait for that service's job.
        run_job(actor, MANAGER_TIMEOUT, |systemd| systemd.start_ignoring_dependencies(unit))?;
    }
    actor.collector.refresh();
    Ok(())
}

/// Writes a file so that it appears whole or not at all, even after a power cut.
pub fn write_file(
    path: &Text,
    text: &str,
    mode: u32,
    if_present: IfPresent,
) -> Result<(), Refusal> {
    write_atomically(path, text.as_bytes(), mode, if_present)
        .map_err(|error| file_error(path, &error))
}

fn write_atomically(path: &Text, bytes: &[u8], mode: u32, if_present: IfPresent) -> io::Result<()> {
    let staged = tempfile::NamedTempFile::new_in(ensure_directory(path, mode)?)?;
    staged.as_file().write_all(bytes)?;
    staged.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
    staged.as_file().sync_all()?;
    match if_present {
        IfPresent::Fail => staged.persist_noclobber(path.path())?,
        IfPresent::Replace => staged.persist(path.path())?,
    };
    Ok(())
}

/// Creates the symbolic link that makes one unit want another. A link of that name can only be for
/// the same unit, so an existing link is replaced.
pub fn create_link(path: &Text, target: &Text) -> Result<(), Refusal> {
    remove_file(path)?;
    ensure_directory(path, UNIT_FILE_MODE)
        .and_then(|_| std::os::unix::fs::symlink(target.path(), path.path()))
        .map_err(|error| file_error(path, &error))
}

/// Removes a file if it exists. Removes its directory too, if that is then empty and was made
/// for such files, as a `.wants` directory is.
pub fn remove_file(path: &Text) -> Result<(), Refusal> {
    if let Err(error) = std::fs::remove_file(path.path())
        && error.kind() != io::ErrorKind::NotFound
    {
        return Err(file_error(path, &error));
    }
    if let Some(directory) = path.path().parent()
        && !["systemd/system", "libexec"].iter().any(|shared| directory.ends_with(shared))
    {
        // This fails, as it should, if the directory is not empty.
        let _ = std::fs::remove_dir(directory);
    }
    Ok(())
}

/// Returns the directory of a file, and creates the directory if need be. A new directory is open
/// to whoever may read a file with `file_mode`.
fn ensure_directory(path: &Text, file_mode: u32) -> io::Result<&Path> {
    let directory = path.path().parent().ok_or(io::ErrorKind::InvalidInput)?;
    // Each read bit brings the search bit with it.
    let mode = file_mode | ((file_mode & 0o444) >> 2);
    match std::fs::DirBuilder::new().mode(mode).create(directory) {
        Ok(()) => std::fs::set_permissions(directory, PermissionsExt::from_mode(mode))?,
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    Ok(directory)
}

fn file_error(path: &Text, error: &io::Error) -> Refusal {
    let code = match error.kind() {
        io::ErrorKind::AlreadyExists => ErrorCode::NameTaken,
        _ => ErrorCode::InstallFailed,
    };
    Refusal::new(code, format!("{path} could not be changed: {}", io_error_text(error)))
}

/// Has systemd reload its unit files, and reads the host afresh. The caller checks what systemd has
/// loaded.
///
/// A reload can outlast the D-Bus timeout, and asking again would only begin another reload. So
/// only a definitive error, which is one that systemd itself sent, is a failure.
pub fn daemon_reload(actor: &mut Actor) -> Result<(), Refusal> {
    actor.await_manager(Manager::System)?;
    if let Err(error) = actor.collector.call(Manager::System, Systemd::daemon_reload)
        && error.is_definitive()
    {
        let message = format!("systemd did not reload its unit files: {error}");
        return Err(Refusal::new(ErrorCode::InstallFailed, message));
    }
    actor.await_manager(Manager::System)?;
    // The host is read on new connections, which have no messages from the reload queued.
    actor.collector.disconnect();
    actor.collector.refresh();
    Ok(())
}

/// Enqueues a job, and waits up to `timeout` for its end. Neither a timeout nor a failed job is an
/// error, so the caller checks the unit's state. `enqueue` may be called twice, so it must ask for
/// a start or a stop, and never for a restart.
pub fn run_job(
    actor: &mut Actor,
    timeout: Duration,
    enqueue: impl Fn(&mut Systemd) -> Result<RequestedJob, BusError>,
) -> Result<(), Refusal> {
    let job =
        actor.call_with_retries(Manager::System, enqueue).map_err(|error| job_error(&error))?;
    let began = Instant::now();
    while began.elapsed() < timeout {
        let state = actor
            .call_with_retries(Manager::System, |systemd| systemd.job_state(&job, POLL_INTERVAL))
            .map_err(|error| job_error(&error))?;
        if state != JobState::Pending {
            break;
        }
    }
    Ok(())
}

fn job_error(error: &BusError) -> Refusal {
    if error.is_definitive() {
        Refusal::new(ErrorCode::Refused, format!("systemd refused: {error}"))
    } else {
        no_answer(Manager::System, error)
    }
}

/// Stops a unit and resets its failed state. Without the reset, a unit whose file is gone would
/// stay in the list of failed units. It is no error if systemd refuses the stop.
pub fn stop_and_reset(actor: &mut Actor, unit: &UnitId, timeout: Duration) -> Result<(), Refusal> {
    let stopped = run_job(actor, timeout, |systemd| systemd.enqueue("StopUnit", unit));
    let _ = actor.call_with_retries(Manager::System, |systemd| systemd.reset_failed(unit));
    match stopped {
        Err(error) if error.code == ErrorCode::Refused => Ok(()),
        outcome => outcome,
    }
}

//! Writing and removing unit files, and having systemd load them.

use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use super::connection::{POLL, silent};
use crate::actions::Actor;
use crate::host::{Manager, UnitId};
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, JobState, RequestedJob, Systemd};
use crate::text::{Text, explain};

#[derive(Clone, Copy, PartialEq)]
pub enum IfPresent {
    Fail,
    Replace,
}

pub fn failure(path: &Text, error: &io::Error) -> Refusal {
    let code = if error.kind() == io::ErrorKind::AlreadyExists {
        ErrorCode::NameTaken
    } else {
        ErrorCode::InstallFailed
    };
    Refusal::new(code, format!("{path} could not be changed: {}", explain(error)))
}

/// Its directory is made if need be, and open to whoever may read the file.
fn directory_for(path: &Text, mode: u32) -> io::Result<&Path> {
    let directory = path.path().parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mode = mode | (mode & 0o444) >> 2;
    match std::fs::DirBuilder::new().mode(mode).create(directory) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        created => created
            .and_then(|()| std::fs::set_permissions(directory, PermissionsExt::from_mode(mode)))?,
    }
    Ok(directory)
}

/// The file appears whole or not at all, also after a power cut.
pub fn write(path: &Text, text: &str, mode: u32, if_present: IfPresent) -> Result<(), Refusal> {
    let attempt = || {
        let staged = tempfile::NamedTempFile::new_in(directory_for(path, mode)?)?;
        staged.as_file().write_all(text.as_bytes())?;
        staged.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
        staged.as_file().sync_all()?;
        match if_present {
            IfPresent::Fail => staged.persist_noclobber(path.path())?,
            IfPresent::Replace => staged.persist(path.path())?,
        };
        Ok(())
    };
    attempt().map_err(|error| failure(path, &error))
}

/// A link of that name can only be for this unit, so one that is there already is replaced.
pub fn link(path: &Text, target: &Text) -> Result<(), Refusal> {
    remove(path)?;
    directory_for(path, 0o644)
        .and_then(|_| std::os::unix::fs::symlink(target.path(), path.path()))
        .map_err(|error| failure(path, &error))
}

/// Also its directory, if that is then empty and not systemd's own.
pub fn remove(path: &Text) -> Result<(), Refusal> {
    match std::fs::remove_file(path.path()) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failure(path, &error)),
        _ => {}
    }
    let _ = path
        .path()
        .parent()
        .filter(|directory| !directory.ends_with("systemd/system"))
        .map(std::fs::remove_dir);
    Ok(())
}

impl Actor<'_> {
    /// A reload can take longer than an answer may, and asking again would only begin another. Callers check the result.
    pub fn load_unit_files(&mut self) -> Result<(), Refusal> {
        self.await_contact(Manager::System)?;
        match self.collector.call(Manager::System, Systemd::reload) {
            Err(why) if why.is_an_answer() => {
                return Err(Refusal::new(
                    ErrorCode::InstallFailed,
                    format!("systemd did not reload its unit files: {why}"),
                ));
            }
            _ => self.await_contact(Manager::System)?,
        }
        self.collector.disconnect();
        self.collector.refresh();
        Ok(())
    }

    /// For a start or a stop, which may be asked for twice. Callers check the result.
    pub fn run_job(
        &mut self,
        patience: Duration,
        ask: impl Fn(&mut Systemd) -> Result<RequestedJob, BusError>,
    ) -> Result<(), Refusal> {
        let failed = |why: BusError| {
            if why.is_an_answer() {
                Refusal::new(ErrorCode::Refused, format!("systemd refused: {why}"))
            } else {
                silent(Manager::System, &why)
            }
        };
        let (job, began) = (self.patiently(Manager::System, ask).map_err(failed)?, Instant::now());
        while began.elapsed() < patience
            && self
                .patiently(Manager::System, |systemd| systemd.job_state(&job, POLL))
                .map_err(failed)?
                == JobState::Pending
        {}
        Ok(())
    }

    /// Without this, a unit whose file is gone would stay in the list of failed units.
    pub fn stop_and_forget(&mut self, unit: &UnitId, patience: Duration) -> Result<(), Refusal> {
        let stopped = self.run_job(patience, |systemd| systemd.enqueue("StopUnit", unit));
        let _ = self.patiently(Manager::System, |systemd| systemd.reset_failed(unit));
        stopped.or_else(|error| if error.code == ErrorCode::Refused { Ok(()) } else { Err(error) })
    }
}

//! What is given to each check of whether a unit can start, and the questions that several checks
//! ask.
//!
//! The start usually follows a simulated stop, so the checks see the host as that stop leaves it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::problems::FailureMode;
use crate::forecast::scenario::WhatIf;
use crate::forecast::stop::{ProcessStop, UnitStop};
use crate::host::{Pid, ServiceType, Setup, Start, StopSettings, UnitFiles, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::text::Text;

/// The state of the host once the stop before a start has finished.
pub struct StateAfterStop<'a> {
    /// The unit's own stop, if it has one.
    pub stop: Option<&'a UnitStop>,
    /// The processes that have died.
    pub dead: &'a FxHashSet<Pid>,
    /// The changes that the simulation assumes, such as processes moved out of the unit.
    pub what_if: &'a WhatIf,
    /// Tells whether the same events stop a given other unit.
    pub stops: &'a dyn Fn(&UnitId) -> bool,
    /// The stop and the start are one restart job.
    pub is_restart: bool,
    /// The start is about to happen. False for a question about some later start, for which
    /// temporary states such as a spent start limit do not count.
    pub is_imminent: bool,
}

/// The start that is being checked.
pub(super) struct StartContext<'c, 'h> {
    pub inquiry: &'c Inquiry<'h>,
    pub unit: &'c UnitId,
    /// The unit's settings for a start.
    pub start: &'h Start,
    pub after: &'c StateAfterStop<'c>,
}

static DEFAULT_SETUP: LazyLock<Setup> = LazyLock::new(Setup::default);

impl<'h> StartContext<'_, 'h> {
    /// Returns the unit's sandbox and other execution settings, or the defaults if they are not
    /// read.
    ///
    /// Reading them for every service on a host would cost PID 1 too much. Unless the start is
    /// imminent, they are therefore read only if the unit files may set any.
    pub fn setup(&self) -> &'h Setup {
        let Self { inquiry, unit, .. } = *self;
        if self.after.is_imminent || inquiry.files(unit).is_some_and(may_have_setup) {
            inquiry.setup(unit).unwrap_or(&DEFAULT_SETUP)
        } else {
            &DEFAULT_SETUP
        }
    }

    /// Returns whether the costly checks are made. A check of the whole host, which simulates a
    /// later restart of every running service, goes without them.
    pub fn is_thorough(&self) -> bool {
        self.after.is_imminent || self.after.stop.is_none()
    }

    /// Returns the unit's Type= and stop settings, or `None` if it is not a service.
    pub fn service_settings(&self) -> Option<&'h StopSettings> {
        if self.unit.kind() != UnitKind::Service {
            return None;
        }
        self.inquiry.stop_settings(self.unit)
    }

    /// Returns whether the failure of some command would fail the service. That is so except for a
    /// oneshot whose every command has the prefix `-`.
    pub fn has_command_that_must_succeed(&self) -> bool {
        let mut commands = self.start.exec_start_pre.iter().chain(&self.start.exec_start);
        self.service_settings().is_some_and(StopSettings::is_daemon)
            || commands.any(|exec| !exec.may_fail)
    }

    /// Returns how the start fails if the main process cannot be executed. A simple service counts
    /// as started once it is forked.
    pub fn failure_of_main(&self) -> FailureMode {
        match self.service_type() {
            Some(ServiceType::Simple | ServiceType::Idle) => FailureMode::DiesAtOnce,
            _ => FailureMode::JobFails,
        }
    }

    /// Returns how the start fails if the main program is executed, and then exits at once.
    pub fn failure_of_program(&self) -> FailureMode {
        match self.service_type() {
            Some(ServiceType::Exec) => FailureMode::DiesAtOnce,
            _ => self.failure_of_main(),
        }
    }

    /// Returns how the start fails if no command at all can be run. That depends on whether the
    /// first command that must succeed is the main process.
    pub fn failure_of_first_command(&self) -> FailureMode {
        let has_earlier_command = !self.start.exec_condition.is_empty()
            || self.start.exec_start_pre.iter().any(|exec| !exec.may_fail);
        if has_earlier_command { FailureMode::JobFails } else { self.failure_of_main() }
    }

    fn service_type(&self) -> Option<ServiceType> {
        self.service_settings()?.service_type
    }

    /// Returns whether systemd creates this directory before the start, for StateDirectory= or the
    /// like. The parents of such a directory count too.
    pub fn is_created_by_systemd(&self, path: &Text) -> bool {
        let mut created = self.start.made_directories.iter();
        created.any(|directory| directory.path().starts_with(resolve_var_run(path)))
    }

    /// Returns whether the path is the PID file or is in a runtime directory, which systemd removes
    /// at the end of the stop.
    pub fn is_removed_by_stop(&self, path: &Text) -> bool {
        let Some(settings) = self.service_settings() else {
            return false;
        };
        if !self.inquiry.is_running(self.unit) {
            return false;
        }
        let removed = settings.removed_directories(self.after.is_restart);
        self.start.pid_file.as_ref() == Some(path)
            || removed.iter().any(|directory| resolve_var_run(path).starts_with(directory.path()))
    }

    /// Returns the processes that the unit's ExecStop is presumed to end.
    pub fn ended_by_stop_command(&self) -> FxHashSet<Pid> {
        self.after.stop.into_iter().flat_map(UnitStop::ended_by_command).collect()
    }

    /// Returns what the unit's stop does to each of its processes.
    pub fn process_stops(&self) -> impl Iterator<Item = &ProcessStop> {
        self.after.stop.into_iter().flat_map(|stop| &stop.processes)
    }
}

/// Returns whether the unit's files may set anything that `Setup` holds. Files that have changed or
/// cannot be read prove nothing.
fn may_have_setup(files: &UnitFiles) -> bool {
    files.changed_since_load != Some(false)
        || files.files.iter().any(|file| file.has_setup != Some(false) || file.unreadable.is_some())
}

/// Rewrites a path under /var/run, which is a link to /run.
fn resolve_var_run(path: &Text) -> PathBuf {
    match path.path().strip_prefix("/var/run") {
        Ok(rest) => Path::new("/run").join(rest),
        Err(_) => path.path().to_owned(),
    }
}

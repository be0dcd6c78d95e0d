//! What every check of a start is given.

use std::path::PathBuf;
use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::problems::FailureMode;
use crate::forecast::scenario::WhatIf;
use crate::forecast::stop::{EndedBy, ProcessStop, UnitStop};
use crate::host::{Pid, ServiceType, Setup, Start, StopSettings, UnitFiles, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::text::Text;

/// The state of things once the stop has finished.
pub struct StateAfterStop<'a> {
    pub stop: Option<&'a UnitStop>,
    pub dead: &'a FxHashSet<Pid>,
    pub what_if: &'a WhatIf,
    /// Whether the same events stop this other unit.
    pub stops: &'a dyn Fn(&UnitId) -> bool,
    pub is_restart: bool,
    /// False when the question is about some restart, not one that is about to happen.
    pub is_imminent: bool,
}

pub struct StartContext<'e, 'h> {
    pub inquiry: &'e Inquiry<'h>,
    pub unit: &'e UnitId,
    pub start: &'h Start,
    pub after: &'e StateAfterStop<'e>,
}

static NO_SETUP: LazyLock<Setup> = LazyLock::new(Setup::default);

impl<'h> StartContext<'_, 'h> {
    /// Its properties cost PID 1 too much to read for every service on a host, so that goes by the unit files.
    pub fn setup(&self) -> &'h Setup {
        let Self { inquiry, unit, .. } = *self;
        let may_have_one = |found: &UnitFiles| {
            found.changed_since_load != Some(false)
                || found
                    .files
                    .iter()
                    .any(|file| file.has_setup != Some(false) || file.unreadable.is_some())
        };
        let is_wanted = self.after.is_imminent || inquiry.files(unit).is_some_and(may_have_one);
        is_wanted.then(|| inquiry.setup(unit)).flatten().unwrap_or(&NO_SETUP)
    }

    /// A one-off job whose every command has a `-` succeeds, whatever becomes of them.
    pub fn has_to_succeed(&self) -> bool {
        let mut commands = self.start.exec_start_pre.iter().chain(&self.start.exec_start);
        self.service_settings().is_some_and(StopSettings::is_daemon)
            || commands.any(|exec| !exec.may_fail)
    }

    /// Whether systemd makes this directory before the start.
    pub fn is_made(&self, path: &Text) -> bool {
        let mut made = self.start.made_directories.iter();
        made.any(|made| made.path().starts_with(without_var(path)))
    }

    /// `None` unless it is a service.
    pub fn service_settings(&self) -> Option<&'h StopSettings> {
        (self.unit.kind() == UnitKind::Service).then(|| self.inquiry.stop_settings(self.unit))?
    }

    /// How a failure of the main process shows. A simple service counts as started once it is forked.
    pub fn failure_of_main(&self) -> FailureMode {
        match self.service_settings().and_then(|settings| settings.service_type) {
            Some(ServiceType::Simple | ServiceType::Idle) => FailureMode::DiesAtOnce,
            _ => FailureMode::JobFails,
        }
    }

    /// How it shows that the main program runs, and exits at once.
    pub fn failure_of_program(&self) -> FailureMode {
        match self.service_settings().and_then(|settings| settings.service_type) {
            Some(ServiceType::Exec) => FailureMode::DiesAtOnce,
            _ => self.failure_of_main(),
        }
    }

    /// How a failure shows that hits whichever command runs first.
    pub fn failure_of_first_command(&self) -> FailureMode {
        let has_preparation = !self.start.exec_condition.is_empty()
            || self.start.exec_start_pre.iter().any(|exec| !exec.may_fail);
        if has_preparation { FailureMode::JobFails } else { self.failure_of_main() }
    }

    /// systemd removes the PID file and the runtime directories at the end of a stop.
    pub fn goes_with_the_stop(&self, path: &Text) -> bool {
        let Some(settings) = self.service_settings().filter(|_| self.inquiry.is_running(self.unit))
        else {
            return false;
        };
        let removed = settings.removed_directories(self.after.is_restart);
        self.start.pid_file.as_ref() == Some(path)
            || removed.iter().any(|directory| without_var(path).starts_with(directory.path()))
    }

    /// Those that the unit's own stop command is there to end.
    pub fn stopped_by_command(&self) -> FxHashSet<Pid> {
        let meant =
            self.treatments().filter(|found| found.ended_first_by == Some(EndedBy::StopCommand));
        meant.map(|found| found.pid).collect()
    }

    pub fn treatments(&self) -> impl Iterator<Item = &ProcessStop> {
        self.after.stop.into_iter().flat_map(|stop| &stop.processes)
    }
}

/// /var/run is a link to /run.
fn without_var(path: &Text) -> PathBuf {
    let rest = path.path().strip_prefix("/var/run");
    rest.map_or_else(|_| path.path().to_owned(), |rest| PathBuf::from("/run").join(rest))
}

//! What every check of a start is given.

use rustc_hash::FxHashSet;

use super::outlook::Failure;
use crate::forecast::scenario::WhatIf;
use crate::forecast::stop::{Ender, Stop, Treatment};
use crate::host::{Pid, ServiceType, Start, StopSettings, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::text::Text;

/// The state of things once the stop has finished.
pub struct Aftermath<'a> {
    pub stop: Option<&'a Stop>,
    pub dead: &'a FxHashSet<Pid>,
    pub what_if: &'a WhatIf,
    pub is_restart: bool,
    /// False when the question is about some restart, not one that is about to happen.
    pub is_imminent: bool,
}

pub struct Examination<'e, 'h> {
    pub q: &'e Inquiry<'h>,
    pub unit: &'e UnitId,
    pub start: &'h Start,
    pub after: &'e Aftermath<'e>,
}

impl<'h> Examination<'_, 'h> {
    /// `None` unless it is a service.
    pub fn service_settings(&self) -> Option<&'h StopSettings> {
        (self.unit.kind() == UnitKind::Service).then(|| self.q.stop_settings(self.unit))?
    }

    /// How a failure of the main process shows. A simple service counts as started once it is forked.
    pub fn failure_of_main(&self) -> Failure {
        match self
            .service_settings()
            .and_then(|settings| settings.service_type)
        {
            Some(ServiceType::Simple | ServiceType::Idle) => Failure::DiesAtOnce,
            _ => Failure::JobFails,
        }
    }

    /// How a failure shows that hits whichever command runs first.
    pub fn failure_of_first_command(&self) -> Failure {
        let has_preparation =
            !(self.start.exec_start_pre.is_empty() && self.start.exec_condition.is_empty());
        if has_preparation {
            Failure::JobFails
        } else {
            self.failure_of_main()
        }
    }

    /// systemd removes the PID file and the runtime directories at the end of a stop.
    pub fn goes_with_the_stop(&self, path: &Text) -> bool {
        let Some(settings) = self
            .service_settings()
            .filter(|_| self.q.is_running(self.unit))
        else {
            return false;
        };
        let removed = settings.removed_directories(self.after.is_restart);
        self.start.pid_file.as_ref() == Some(path)
            || removed
                .iter()
                .any(|directory| path.path().starts_with(directory.path()))
    }

    /// Those that the unit's own stop command is there to end.
    pub fn stopped_by_command(&self) -> FxHashSet<Pid> {
        let meant = self
            .treatments()
            .filter(|found| found.ended_first_by == Some(Ender::StopCommand));
        meant.map(|found| found.pid).collect()
    }

    pub fn treatments(&self) -> impl Iterator<Item = &Treatment> {
        self.after
            .stop
            .into_iter()
            .flat_map(|stop| &stop.treatments)
    }
}

//! The unit that a rule of `unitscope check` is given, with the answers that several rules need.
//!
//! A unit is *named* if the operator gave it on the command line, as in `unitscope check nginx`. A
//! *forecast* is the simulation of an event, such as a restart.

use std::cell::OnceCell;

use super::dropped_start::DroppedStart;
use crate::forecast::scenario::{Action, WhatIf};
use crate::forecast::stop::{self, StopContext, UnitStop};
use crate::host::{LoadState, UnitId, UnitKind};
use crate::impact::findings::pending_job::PendingJob;
use crate::impact::job::Forecast;
use crate::output::finding::{Code, Finding};
use crate::query::Inquiry;

/// A unit that is being checked. Each costly answer is worked out when the first rule asks for it,
/// and is kept for the later rules.
pub(super) struct CheckedUnit<'a, 'h> {
    pub inquiry: &'a Inquiry<'h>,
    pub unit: &'a UnitId,
    pub kind: UnitKind,
    /// Whether the operator named this unit, and so may be about to restart it.
    pub is_named: bool,
    next_stop: OnceCell<Option<UnitStop>>,
    forecast: OnceCell<Forecast>,
    pending_job: OnceCell<Option<PendingJob>>,
    last_dropped_start: OnceCell<Option<DroppedStart<'h>>>,
}

impl<'a, 'h> CheckedUnit<'a, 'h> {
    /// Prepares to check a unit. This asks for no facts.
    pub fn new(inquiry: &'a Inquiry<'h>, unit: &'a UnitId, is_named: bool) -> Self {
        Self {
            inquiry,
            unit,
            kind: unit.kind(),
            is_named,
            next_stop: OnceCell::new(),
            forecast: OnceCell::new(),
            pending_job: OnceCell::new(),
            last_dropped_start: OnceCell::new(),
        }
    }

    /// Simulates the stop that the unit's next restart would begin with. Returns `None` if a fact
    /// that the simulation needs could not be read, or if the unit has no process and was not
    /// named.
    ///
    /// This runs for every service on the host, so it leaves out the other units that the restart
    /// would reach.
    pub fn next_stop(&self) -> Option<&UnitStop> {
        let simulated = self.next_stop.get_or_init(|| {
            if !self.is_named && self.inquiry.host.members(self.unit).is_empty() {
                return None;
            }
            let context = StopContext {
                is_restart: true,
                what_if: &WhatIf::default(),
                detects_sigwait: false,
                already_dead: None,
                has_failed: false,
            };
            stop::simulate(self.inquiry, self.unit, &context)
        });
        simulated.as_ref()
    }

    /// Returns the findings with this code in the full forecast of the unit's likeliest action,
    /// which for a service is a restart. That forecast costs too much to make for every unit, so
    /// only the rules for a named unit call this.
    pub fn forecast_findings(&self, code: Code) -> Vec<Finding> {
        if self.next_stop().is_none() {
            return Vec::new();
        }
        let forecast = self.forecast.get_or_init(|| {
            Forecast::for_job(self.inquiry, self.unit, Action::usual_for(self.unit))
        });
        forecast.findings.iter().filter(|finding| finding.code == code).cloned().collect()
    }

    /// Returns the systemd job that the unit has had for a while. A unit of a kind without
    /// processes, such as a target, counts only if it was named, because a target's job waits
    /// whenever one of its units does.
    pub fn pending_job(&self) -> Option<&PendingJob> {
        if !self.is_named && !self.kind.has_kill_mode() {
            return None;
        }
        self.pending_job.get_or_init(|| PendingJob::find(self.inquiry, self.unit)).as_ref()
    }

    /// Returns the last start job of the unit that systemd gave up, according to the journal.
    pub fn last_dropped_start(&self) -> Option<&DroppedStart<'h>> {
        self.last_dropped_start
            .get_or_init(|| DroppedStart::find_last(self.inquiry, self.unit))
            .as_ref()
    }

    /// Returns the timer that starts the unit, if there is one.
    pub fn timer(&self) -> Option<&'h UnitId> {
        self.inquiry
            .triggers_of(self.unit)
            .into_iter()
            .find(|trigger| trigger.kind() == UnitKind::Timer)
    }

    /// Returns whether the unit is an enabled service, socket, timer or path, and so is expected to
    /// run.
    pub fn is_enabled(&self) -> bool {
        self.kind.is_expected_to_run() && self.inquiry.enabled(self.unit) == Some(&true)
    }

    /// Returns whether systemd has rejected the unit's files, or cannot find them.
    pub fn has_failed_to_load(&self) -> bool {
        self.inquiry.state(self.unit).is_some_and(|state| {
            matches!(state.load, LoadState::BadSetting | LoadState::Error | LoadState::NotFound)
        })
    }
}

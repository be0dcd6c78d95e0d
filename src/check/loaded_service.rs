//! The state, settings and history of a service, which all rules of `unitscope check` about a
//! service that is not running properly need.

use super::checked_unit::CheckedUnit;
use crate::host::{History, Restart, Start, State, StopSettings, UnitId};
use crate::impact::findings::start_fix::fix_by_starting;
use crate::output::finding::Finding;
use crate::output::fixes::systemctl_for_unit;
use crate::query::Inquiry;
use crate::text::words;

/// A service that systemd has loaded, and whose basic facts have been read.
#[derive(Clone, Copy)]
pub(super) struct LoadedService<'a, 'h> {
    pub inquiry: &'a Inquiry<'h>,
    pub unit: &'a UnitId,
    pub state: &'h State,
    pub settings: &'h StopSettings,
    pub history: &'h History,
}

impl<'a, 'h> LoadedService<'a, 'h> {
    /// Returns `None` if the service is not loaded, `is_relevant` rejects its state, or one of the
    /// facts is missing. That test spares systemd a dozen questions about each healthy service.
    pub fn read(
        checked: &CheckedUnit<'a, 'h>,
        is_relevant: impl Fn(&State) -> bool,
    ) -> Option<Self> {
        let CheckedUnit { inquiry, unit, .. } = *checked;
        let state = inquiry.state(unit).filter(|state| state.is_loaded() && is_relevant(state))?;
        // Asking for a fact has it read before the next pass. Both are asked for before either `?`,
        // so that they are read together.
        let settings = inquiry.stop_settings(unit);
        let history = inquiry.history(unit);
        Some(Self { inquiry, unit, state, settings: settings?, history: history? })
    }

    /// Reads the service as [`Self::read`] does, but returns `None` for a oneshot.
    pub fn read_daemon(
        checked: &CheckedUnit<'a, 'h>,
        is_relevant: impl Fn(&State) -> bool,
    ) -> Option<Self> {
        Self::read(checked, is_relevant).filter(|service| service.settings.is_daemon())
    }

    /// Returns whether the service has any `Restart=` other than `no`.
    pub fn has_restart_policy(&self) -> bool {
        self.settings.restart != Restart::No
    }

    /// Returns whether the last run left the active state before its main process ended, as it does
    /// in a requested stop.
    pub fn was_told_to_stop(&self) -> bool {
        self.inquiry.run(self.unit).is_some_and(|run| self.history.was_told_to_stop(run))
    }

    /// Returns whether the service is down, and has no job and no timer, socket or path to start
    /// it.
    pub fn stays_down(&self) -> bool {
        self.state.active.is_down()
            && !self.state.has_job
            && self.inquiry.triggers_of(self.unit).is_empty()
    }

    /// Gives the finding the fix `systemctl VERB UNIT`, where `verb` is "start" or "restart". If a
    /// simulation shows that the service would not start, the finding says why instead.
    pub fn suggest_systemctl(&self, verb: &str, finding: Finding) -> Finding {
        let command = systemctl_for_unit(self.inquiry.host, verb, self.unit);
        fix_by_starting(self.inquiry, finding, self.unit, command)
    }
}

/// Returns whether the service's start limit is turned on.
pub(super) fn has_start_limit(start: &Start) -> bool {
    start.limit_burst > 0 && !start.limit_interval.is_zero()
}

/// Returns the two settings of the start limit, as they would be written in a unit file.
pub(super) fn describe_start_limit(start: &Start) -> String {
    format!(
        "StartLimitBurst={} in StartLimitIntervalSec={}",
        start.limit_burst,
        words::duration(start.limit_interval)
    )
}

//! The `timer-elapsed` rule: a timer is active and meant to repeat, but has no next run.

use crate::check::checked_unit::CheckedUnit;
use crate::host::{ActiveState, SubState, UnitKind};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl_for_unit;

pub const TIMER_ELAPSED: Code = Code {
    rank: 280,
    name: "timer-elapsed",
    label: Some("no next run"),
    severity: Severity::Warning,
    documentation: "A repeating timer has no next run. It counts from its service's last run, and \
        systemd knows of none. Start the service once, and add OnBootSec or OnActiveSec to the \
        timer.",
};

/// Returns a finding if the unit is a repeating timer that has elapsed while its service is down.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit: timer, kind, .. } = *checked;
    if kind != UnitKind::Timer {
        return None;
    }
    let state = inquiry.state(timer).filter(|state| state.is_loaded() && !state.has_job)?;
    if state.active != ActiveState::Active || state.sub != SubState::Elapsed {
        return None;
    }
    let trigger = inquiry
        .trigger(timer)
        .filter(|trigger| trigger.period.is_some() && trigger.next_at.is_none())?;

    // If a run is under way or queued, its end sets the timer's next run.
    let service = trigger.starts.first()?;
    let service_state = inquiry.state(service)?;
    if !service_state.active.is_down() || service_state.has_job {
        return None;
    }

    let message = format!(
        "{timer} is active and meant to repeat, but has no next run, so {} will not run again.",
        service.name()
    );
    let finding = Finding::new(TIMER_ELAPSED, timer, message)
        .evidence(["OnUnitActiveSec and OnUnitInactiveSec count from the service's last run, and \
            systemd knows of none."
            .to_owned()])
        .fix_command(systemctl_for_unit(inquiry.host, "start", service))
        .advice(
            "For good, add OnBootSec= or OnActiveSec= \
             to the timer.",
        );
    Some(finding)
}

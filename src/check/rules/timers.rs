//! An active timer looks healthy whatever happens to its runs.

use super::failures;
use crate::host::{ActiveState, SubState, UnitId, UnitKind};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{journal_of, systemctl_on};
use crate::query::Inquiry;
use crate::text::words;

pub fn of(inquiry: &Inquiry, service: &UnitId) -> Option<Finding> {
    let timer = inquiry
        .triggers_of(service)
        .into_iter()
        .find(|trigger| trigger.kind() == UnitKind::Timer)?;
    let (state, clock) = (inquiry.state(service)?, inquiry.host.clock);
    if state.active == ActiveState::Failed {
        let history = inquiry.history(service)?;
        let message = format!(
            "{} is active, but the last run of {service} failed {} ago.",
            timer.name(),
            clock.ago(history.became_inactive_at)
        );
        let evidence = failures::evidence(inquiry, service);
        return Some(
            Finding::new(Code::LastRunFailed, service, message)
                .evidence(evidence)
                .run(journal_of(inquiry.host, service)),
        );
    }
    // A timer that fires once is a way to start a daemon late.
    let period = inquiry.trigger(timer)?.period.filter(|_| !state.active.is_down())?;
    let lasted = clock.since(inquiry.run(service)?.started_at);
    let (why, advice) = if state.sub == SubState::Exited {
        (
            "RemainAfterExit=yes keeps it active after its run".to_owned(),
            "Then remove RemainAfterExit, or it blocks again after one run.",
        )
    } else if lasted > period.max(std::time::Duration::from_secs(1)) {
        (
            format!(
                "its run has lasted {}, longer than the timer's period of {}",
                words::span(lasted),
                words::span(period)
            ),
            "Give it a TimeoutStartSec or RuntimeMaxSec, so that a hung run ends by itself.",
        )
    } else {
        return None;
    };
    let message = format!(
        "{} is active, but has no next run while {service} stays active: {why}.",
        timer.name()
    );
    Some(
        Finding::new(Code::TimerBlocked, service, message)
            .pids(inquiry.host.members(service).iter().copied())
            .run(systemctl_on(inquiry.host, "stop", service))
            .advice(advice),
    )
}

//! Units that will never run, although nothing has failed: a start that systemd dropped, a timer with no next run, and a
//! socket that listens on nothing.

use super::failures::{complaints, is_enabled, last_end};
use crate::host::{ActiveState, Edge, SubState, UnitId, UnitKind};
use crate::impact::findings::starts::fix_by_starting;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{systemctl_on, unitscope_on, verify};
use crate::query::Inquiry;
use crate::query::activity;
use crate::text::words;
use crate::why::notice::ManagerMessage;
use crate::why::wording::how;

pub fn of(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Option<Finding> {
    let state = inquiry.state(unit).filter(|state| state.is_loaded() && !state.has_job)?;
    match (state.active, unit.kind()) {
        (ActiveState::Inactive, _) => {
            start_dropped(inquiry, unit, is_named).or_else(|| switched_off(inquiry, unit))
        }
        (ActiveState::Active, UnitKind::Timer) if state.sub == SubState::Elapsed => {
            timer_elapsed(inquiry, unit)
        }
        (ActiveState::Active, UnitKind::Socket) => socket_not_listening(inquiry, unit),
        _ => None,
    }
}

fn start_dropped(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Option<Finding> {
    let is_a_drop = |notice: &ManagerMessage| match notice {
        ManagerMessage::DropsStartOf(name) => name.keyword() == unit.name(),
        other => matches!(other, ManagerMessage::NotStarted(_)),
    };
    let Some((entry, notice)) = complaints(inquiry, unit, 0).rfind(|(_, notice)| is_a_drop(notice))
    else {
        return never_got_its_turn(inquiry, unit);
    };
    let at = entry.monotonic?;
    if inquiry.run(unit)?.started_at > at || inquiry.history(unit)?.skipped_by_condition {
        return None;
    }
    let ago = inquiry.host.clock.ago(at);
    match notice {
        ManagerMessage::NotStarted(_) if !is_named && !is_enabled(inquiry, unit) => None,
        ManagerMessage::NotStarted(result) if result.keyword() == "assert" => {
            let message =
                format!("The start of {unit} failed {ago} ago, because an assert was false.");
            Some(Finding::new(Code::LeftStopped, unit, message).run(systemctl_on(
                inquiry.host,
                "status",
                unit,
            )))
        }
        ManagerMessage::NotStarted(_) => {
            Some(lost_a_requirement(inquiry, unit, &format!("was dropped {ago} ago")))
        }
        _ => {
            let cycle: Vec<String> = entry.subjects().map(|other| other.name().into()).collect();
            let message = format!(
                "systemd dropped the start of {unit} {ago} ago, to break an ordering cycle, and nothing will retry it."
            );
            Some(
                Finding::new(Code::OrderingCycle, unit, message)
                    .evidence((cycle.len() > 1).then(|| format!("The cycle runs through {}.", words::every(&cycle))))
                    .run(verify(inquiry, unit))
                    .advice("Remove one After= or Before= of the cycle, reload, and start the unit. At the next boot systemd may drop another."),
            )
        }
    }
}

/// A timer, socket or path, or a one-off job that stays active, such as a firewall. `daemons` has the daemons.
fn switched_off(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let stays_active = match unit.kind() {
        UnitKind::Service => inquiry
            .stop_settings(unit)
            .is_some_and(|settings| !settings.is_daemon() && settings.remain_after_exit),
        // With RemainAfterElapse=no, a timer that fires once stops by itself.
        UnitKind::Timer => inquiry.trigger(unit).is_some_and(|timer| timer.period.is_some()),
        kind => kind.is_trigger(),
    };
    let history = stays_active
        .then(|| inquiry.history(unit))?
        .filter(|history| history.left_active_at != 0 && !history.skipped_by_condition)?;
    let dependencies = inquiry.dependencies(unit).filter(|found| {
        !found.stop_when_unneeded && found.by(Edge::TriggeredBy).next().is_none()
    })?;
    let has_made_way = dependencies
        .any_of(&[Edge::Conflicts, Edge::ConflictedBy])
        .any(|(_, rival)| inquiry.is_running(rival));
    (!has_made_way && is_enabled(inquiry, unit)).then(|| {
        let message = format!(
            "{unit} is enabled, but was stopped {} ago, and nothing will start it.",
            inquiry.host.clock.ago(history.left_active_at)
        );
        let finding = Finding::new(Code::LeftStopped, unit, message);
        fix_by_starting(inquiry, finding, unit, systemctl_on(inquiry.host, "start", unit))
            .advice("If it is meant to stay down, disable it.")
    })
}

fn failed_requirements<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
    let required = inquiry
        .dependencies(unit)
        .into_iter()
        .flat_map(|found| found.any_of(&Edge::NEEDED_TO_START));
    let has_failed = |other: &&UnitId| {
        inquiry
            .host
            .unit(other)
            .and_then(|found| found.state.get())
            .is_some_and(|state| state.active == ActiveState::Failed)
    };
    required.map(|(_, other)| other).filter(has_failed).collect()
}

/// Without the journal: it is enabled and has never run, and a unit that it requires has failed.
fn never_got_its_turn(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let is_waiting = unit.kind() == UnitKind::Service
        && inquiry.has_failed_units(unit.manager)
        && inquiry.history(unit).is_some_and(|history| {
            history.became_inactive_at == 0 && !history.skipped_by_condition
        })
        && !failed_requirements(inquiry, unit).is_empty()
        && is_enabled(inquiry, unit);
    is_waiting.then(|| lost_a_requirement(inquiry, unit, "has not happened"))
}

fn lost_a_requirement(inquiry: &Inquiry, unit: &UnitId, what: &str) -> Finding {
    let failed = failed_requirements(inquiry, unit);
    let culprit = if failed.is_empty() {
        "a unit that it requires".into()
    } else {
        format!("{}, which it requires,", words::list(&failed))
    };
    let message =
        format!("The start of {unit} {what}, because {culprit} failed. Nothing will retry it.");
    let causes = failed
        .iter()
        .take(3)
        .filter_map(|other| Some(format!("{other}: {}.", how(&last_end(inquiry, other)?))));
    let finding = Finding::new(Code::LeftStopped, unit, message).evidence(causes);
    let start = systemctl_on(inquiry.host, "start", unit);
    match failed.first() {
        Some(other) => finding
            .run(unitscope_on(inquiry.host, "why", other))
            .advice(format!("Once that is fixed: `{}`.", words::shell_line(&start))),
        None => finding.run(start),
    }
}

fn timer_elapsed(inquiry: &Inquiry, timer: &UnitId) -> Option<Finding> {
    let trigger = inquiry
        .trigger(timer)
        .filter(|trigger| trigger.period.is_some() && trigger.next_at.is_none())?;
    // The end of a run that is under way sets the next.
    let service = trigger.starts.first().filter(|service| {
        inquiry.state(service).is_some_and(|state| state.active.is_down() && !state.has_job)
    })?;
    let message = format!(
        "{timer} is active and meant to repeat, but has no next run, so {} will not run again.",
        service.name()
    );
    Some(
        Finding::new(Code::TimerElapsed, timer, message)
            .evidence(["OnUnitActiveSec and OnUnitInactiveSec count from the service's last run, and systemd knows of none.".to_owned()])
            .run(systemctl_on(inquiry.host, "start", service))
            .advice("That runs it now, and sets the timer going. For good, add OnBootSec= or OnActiveSec= to the timer."),
    )
}

fn socket_not_listening(inquiry: &Inquiry, socket: &UnitId) -> Option<Finding> {
    let at = activity::socket_closed_at(inquiry, socket)?;
    let message = format!(
        "{socket} is active, but does not listen where its file says: its addresses changed in a reload {} ago.",
        inquiry.host.clock.ago(at)
    );
    let running = inquiry
        .trigger(socket)
        .into_iter()
        .flat_map(|trigger| &trigger.starts)
        .find(|service| !service.is_instance() && inquiry.is_running(service));
    let finding = Finding::new(Code::SocketNotListening, socket, message).evidence(["A reload opens no socket, so a service that starts now gets no descriptor for the new address.".to_owned()]);
    let restart = systemctl_on(inquiry.host, "restart", socket);
    Some(match running {
        Some(service) => finding.advice(format!(
            "Stop {}, then `{}`.",
            service.name(),
            words::shell_line(&restart)
        )),
        None => finding.run(restart),
    })
}

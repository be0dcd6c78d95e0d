//! What a job does to units: systemd refuses it, it reaches others, it is slow, or it takes the host down.

use crate::forecast::affected::{AffectedUnit, JobReason};
use crate::forecast::effects::{Effects, NamedUnit};
use crate::forecast::host_action::{ActionKey, HostAction};
use crate::forecast::stop::Ending;
use crate::host::{ActiveState, Edge, Host, UnitId, UnitKind};
use crate::impact::wording::job::{because, occasion, would_refuse};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::systemctl_on;
use crate::query::Inquiry;
use crate::text::words;

pub fn refused(host: &Host, named: &NamedUnit) -> Option<Finding> {
    let message = would_refuse(named, &named.unit)? + ".";
    Some(Finding::new(Code::Refused, &named.unit, message).run(systemctl_on(
        host,
        "status",
        &named.unit,
    )))
}

pub fn other_units(inquiry: &Inquiry, effects: &Effects) -> Option<Finding> {
    let populated: Vec<&AffectedUnit> = effects
        .other_units()
        .filter(|one| {
            !inquiry.host.members(&one.unit).is_empty()
                && !effects.named.iter().any(|named| is_own_instance(inquiry, one, &named.unit))
                && !is_mere_login(inquiry, one)
        })
        .collect();
    let threats: Vec<_> = effects.threatened_units().collect();
    let certain: Vec<&str> = populated.iter().map(|one| one.unit.name()).collect();
    let possible: Vec<&str> = threats.iter().map(|threat| threat.unit.name()).collect();
    let reach = match (words::list(&certain), words::list(&possible)) {
        _ if certain.is_empty() && possible.is_empty() => return None,
        (units, _) if possible.is_empty() => format!("also reaches {units}"),
        (_, units) if certain.is_empty() => format!("may also reach {units}"),
        (units, more) => format!("also reaches {units}, and may reach {more}"),
    };
    let message = format!("A {} {reach}.", occasion(&effects.named));
    let risks = threats.iter().map(|threat| {
        format!("{}: {}.", threat.unit.name(), because(inquiry.host, &threat.unit, &threat.because))
    });
    let evidence = populated.iter().map(|one| {
        format!(
            "{}: {}.",
            one.effect(),
            crate::impact::wording::start::other_unit(inquiry.host, one)
        )
    });
    Some(
        Finding::new(Code::OtherUnitsAffected, &effects.named.first()?.unit, message)
            .evidence(evidence.chain(risks))
            .advice("Make sure that those can go down now."),
    )
}

/// A service's own PAM session, and a manager that nobody is logged in to. Orphans and user units count by themselves.
fn is_mere_login(inquiry: &Inquiry, one: &AffectedUnit) -> bool {
    match one.because {
        JobReason::SessionCloses(leader) => inquiry.led_by(leader).is_some(),
        JobReason::LastSessionEnds(_) => true,
        _ => false,
    }
}

/// postgresql.service runs nothing itself, and stands for its `postgresql@` instances.
fn is_own_instance(inquiry: &Inquiry, one: &AffectedUnit, umbrella: &UnitId) -> bool {
    let rest = one.unit.name().strip_prefix(umbrella.stem());
    rest.is_some_and(|rest| rest.starts_with('@'))
        && inquiry.host.members(umbrella).is_empty()
        && matches!(&one.because, JobReason::Edge(Edge::ConsistsOf | Edge::BoundBy | Edge::RequiredBy, from) if from == umbrella)
}

/// A restart runs it again from its first step, and what it had yet to do is never done.
pub fn run_in_progress(inquiry: &Inquiry, one: &AffectedUnit, occasion: &str) -> Option<Finding> {
    let unit = &one.unit;
    let state = inquiry.state(unit).filter(|_| one.stops() && unit.kind() == UnitKind::Service)?;
    if state.active != ActiveState::Activating
        || state.awaits_auto_restart()
        || inquiry.stop_settings(unit)?.is_daemon()
    {
        return None;
    }
    let run = inquiry.run(unit)?;
    let message = format!(
        "A {occasion} cuts off the run of {unit}, which began {} ago. Its remaining steps are left undone.",
        inquiry.host.clock.ago(run.started_at)
    );
    Some(
        Finding::new(Code::RunInProgress, unit, message)
            .pids(run.main)
            .advice("Wait until it has finished."),
    )
}

pub fn slow_stop(inquiry: &Inquiry, one: &AffectedUnit) -> Option<Finding> {
    let stop = one.stop.as_ref()?;
    let holding = stop.held_up_by()?;
    let mut treatments = stop.processes.iter().filter(|found| holding.contains(&found.pid));
    let ignored = treatments.find_map(|found| {
        found.signals.first().filter(|first| found.ending != Ending::Killed(**first))
    });
    let cause = match ignored {
        Some(signal) => {
            format!(
                "{} {} {signal}",
                inquiry.labels(holding),
                words::agree(holding, "ignores", "ignore")
            )
        }
        None if holding.is_empty() => {
            "a socket unit does not notice that its processes have gone".into()
        }
        None => format!("it waits for {}, which it does not signal", inquiry.labels(holding)),
    };
    let length = if stop.hangs {
        "never ends".to_owned()
    } else {
        format!("takes {}", words::span(stop.at_least))
    };
    let finding = Finding::new(
        Code::SlowStop,
        &one.unit,
        format!("The stop of {} {length}: {cause}.", one.unit),
    );
    Some(finding.pids(holding.iter().copied()).advice("Move or end what holds it up first."))
}

pub fn host_action(HostAction { unit, key, action }: &HostAction) -> Finding {
    let when = match key {
        ActionKey::Success => "when it becomes inactive, even in the middle of a restart",
        ActionKey::Failure => "if its stop times out or its start fails",
        ActionKey::StartLimit => "if its start limit is spent",
        ActionKey::JobTimeout => "if its job times out",
    };
    let what = if unit.manager.uid().is_some() { "the user's manager" } else { "the host" };
    Finding::new(
        Code::HostAction,
        unit,
        format!("{unit} has {key}={action}, which takes {what} down {when}."),
    )
    .advice(format!("Set {key}=none in a drop-in and reload first, unless that is what you want."))
}

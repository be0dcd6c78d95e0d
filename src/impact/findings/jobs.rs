//! What a job does to units: systemd refuses it, it reaches others, it is slow, or it takes the host down.

use crate::forecast::affected::{AffectedUnit, Because};
use crate::forecast::effects::{Effects, Named};
use crate::forecast::host_action::{ActionKey, HostAction};
use crate::forecast::stop::Ending;
use crate::host::{ActiveState, Edge, Host, UnitId, UnitKind};
use crate::impact::wording::job::{because, occasion, would_refuse};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::systemctl_on;
use crate::query::Inquiry;
use crate::text::words;

pub fn refused(host: &Host, named: &Named) -> Option<Finding> {
    let message = would_refuse(named, &named.unit)? + ".";
    Some(Finding::new(Code::Refused, &named.unit, message).run(systemctl_on(
        host,
        "status",
        &named.unit,
    )))
}

pub fn other_units(q: &Inquiry, effects: &Effects) -> Option<Finding> {
    let populated: Vec<&AffectedUnit> = effects
        .other_units()
        .filter(|one| {
            !q.host.members(&one.unit).is_empty()
                && !effects.named.iter().any(|named| is_own_instance(q, one, &named.unit))
                && !is_mere_login(q, one)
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
        format!("{}: {}.", threat.unit.name(), because(q.host, &threat.unit, &threat.because))
    });
    let evidence = populated.iter().map(|one| {
        format!("{}: {}.", one.effect(), crate::impact::wording::start::other_unit(q.host, one))
    });
    Some(
        Finding::new(Code::OtherUnitsAffected, &effects.named.first()?.unit, message)
            .evidence(evidence.chain(risks))
            .advice("Make sure that those can go down now."),
    )
}

/// A service's own PAM session, and a manager that nobody is logged in to. Orphans and user units count by themselves.
fn is_mere_login(q: &Inquiry, one: &AffectedUnit) -> bool {
    match one.because {
        Because::SessionCloses(leader) => q.led_by(leader).is_some(),
        Because::LastSessionEnds(_) => true,
        _ => false,
    }
}

/// postgresql.service runs nothing itself, and stands for its `postgresql@` instances.
fn is_own_instance(q: &Inquiry, one: &AffectedUnit, umbrella: &UnitId) -> bool {
    let rest = one.unit.name().strip_prefix(umbrella.stem());
    rest.is_some_and(|rest| rest.starts_with('@'))
        && q.host.members(umbrella).is_empty()
        && matches!(&one.because, Because::Edge(Edge::ConsistsOf | Edge::BoundBy | Edge::RequiredBy, from) if from == umbrella)
}

/// A restart runs it again from its first step, and what it had yet to do is never done.
pub fn run_in_progress(q: &Inquiry, one: &AffectedUnit, occasion: &str) -> Option<Finding> {
    let unit = &one.unit;
    let state = q.state(unit).filter(|_| one.stops() && unit.kind() == UnitKind::Service)?;
    if state.active != ActiveState::Activating
        || state.awaits_auto_restart()
        || q.stop_settings(unit)?.is_daemon()
    {
        return None;
    }
    let run = q.run(unit)?;
    let message = format!(
        "A {occasion} cuts off the run of {unit}, which began {} ago. Its remaining steps are left undone.",
        q.host.clock.ago(run.started_at)
    );
    Some(
        Finding::new(Code::RunInProgress, unit, message)
            .pids(run.main)
            .advice("Wait until it has finished."),
    )
}

pub fn slow_stop(q: &Inquiry, one: &AffectedUnit) -> Option<Finding> {
    let stop = one.stop.as_ref()?;
    let holding = stop.held_up_by()?;
    let mut treatments = stop.treatments.iter().filter(|found| holding.contains(&found.pid));
    let ignored = treatments.find_map(|found| {
        found.signals.first().filter(|first| found.ending != Ending::Killed(**first))
    });
    let cause = match ignored {
        Some(signal) => {
            format!("{} {} {signal}", q.labels(holding), words::agree(holding, "ignores", "ignore"))
        }
        None if holding.is_empty() => {
            "a socket unit does not notice that its processes have gone".into()
        }
        None => format!("it waits for {}, which it does not signal", q.labels(holding)),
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

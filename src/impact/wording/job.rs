//! Words for systemd's jobs in a simulated event: the event's name, why a unit gets a job, and why
//! systemd rejects a job.
//!
//! An `Action` is the kind of event, such as a restart or a crash. A *named* unit is one that the
//! operator's command names. An `Edge` is a kind of dependency, such as Requires.

use std::fmt::Display;

use crate::forecast::affected::JobReason;
use crate::forecast::effects::NamedUnit;
use crate::forecast::scenario::Action;
use crate::forecast::transaction::JobRejection;
use crate::host::{Edge, Host, LoadState, UnitId, UnitKind};
use crate::text::words;

/// Returns the name of an action with a capital, for a heading or the start of a sentence.
pub fn action_title(action: Action) -> &'static str {
    match action {
        Action::Restart => "Restart",
        Action::Stop => "Stop",
        Action::Reload => "Reload",
        Action::Crash => "Crash",
        Action::Logout => "Logout",
    }
}

/// Names an event inside a sentence, as in "restart of a.service and b.service".
pub fn describe_named_event(named_units: &[NamedUnit]) -> String {
    // All the units of an event have the same action.
    let action = named_units.first().map_or(Action::Stop, |named| named.action);
    format!("{action} of {}", list_named_units(named_units))
}

/// Lists the units that an event names, as in "a.service and b.service".
pub fn list_named_units(named_units: &[NamedUnit]) -> String {
    let units: Vec<&UnitId> = named_units.iter().map(|named| &named.unit).collect();
    words::list(&units)
}

/// Names the setting through which a job on `from` reaches `to`, as in "b has Requires=a".
///
/// An edge such as RequiredBy cannot be written in a unit file, so its inverse on `to` is named.
fn describe_dependency(edge: Edge, from: &UnitId, to: &UnitId) -> String {
    let inverse = match edge {
        // systemd adds the dependency of a unit on its slice by itself.
        Edge::RequiredBy if from.kind() == UnitKind::Slice => {
            return format!("{} is in {}", to.name(), from.name());
        }
        Edge::RequiredBy => Edge::Requires.into(),
        Edge::RequisiteOf => Edge::Requisite.into(),
        Edge::BoundBy => Edge::BindsTo.into(),
        Edge::ConsistsOf => "PartOf",
        Edge::ConflictedBy => Edge::Conflicts.into(),
        _ => return format!("{} has {edge}={}", from.name(), to.name()),
    };
    format!("{} has {inverse}={}", to.name(), from.name())
}

/// Says why `unit` gets a job, in a clause that calls the unit "it".
pub fn describe_job_reason(host: &Host, unit: &UnitId, reason: &JobReason) -> String {
    match reason {
        JobReason::Requested => "it is asked for".into(),
        JobReason::Dependency(edge, from) => describe_dependency(*edge, from, unit),
        JobReason::BoundToInactive(edge, from) => {
            format!("{}, which stays down", describe_dependency(*edge, from, unit))
        }
        JobReason::ManagerEnds(service) => format!("its manager, {service}, ends"),
        JobReason::LosesProcess(pid) => format!("it loses {}", host.label(*pid)),
        JobReason::MayLoseProcess(pid) => format!("it may lose {}", host.label(*pid)),
        JobReason::MainReapedBy(pid) => format!(
            "its main process is a child of {}, so systemd does not see it end",
            host.label(*pid)
        ),
        JobReason::RestartPolicy(policy) => {
            let start = host.unit(unit).and_then(|unit| unit.start_settings.get());
            match start.map(|start| start.restart_delay) {
                Some(delay) if delay.as_secs() > 0 => {
                    format!("it has Restart={policy}, after {}", words::duration(delay))
                }
                _ => format!("it has Restart={policy}"),
            }
        }
        JobReason::RestartForced(signal) => format!("it has RestartForceExitStatus={signal}"),
        JobReason::Shutdown => "the host shuts down".into(),
        JobReason::Unneeded => {
            format!("{} has StopWhenUnneeded=yes, and nothing will need it", unit.name())
        }
        // A handler is a unit that OnFailure= or OnSuccess= starts.
        JobReason::Isolate(handler) => {
            format!("the handler {} is started as an isolate", handler.name())
        }
        JobReason::LosesBusName(bus) => {
            format!("it has Type=dbus, and loses its name with {}", bus.name())
        }
        JobReason::LosesBus(bus) => format!("it loses its connection to {}", bus.name()),
        JobReason::SessionCloses(leader) => format!(
            "its leader {} ends, and logind kills what a closed session leaves",
            host.label(*leader)
        ),
        JobReason::LastSessionEnds(scope) => {
            format!("logind stops it after the user's last session, {}", scope.name())
        }
        JobReason::SessionForgotten => {
            "a new logind forgets this closed session, and stops it once its user has no other"
                .into()
        }
        JobReason::OnFailureHandler(failed, handler) => {
            format!("if {} ends failed, OnFailure={} stops it", failed.name(), handler.name())
        }
        JobReason::PathTriggered(path, watch) => {
            format!("{} has {}={}, which holds", path.name(), watch.key, watch.parameter)
        }
    }
}

/// Says why systemd rejects a job, in a clause that calls the job's unit "it".
pub fn describe_rejection(rejection: &JobRejection) -> String {
    match rejection {
        JobRejection::RefuseManualStop => "it has RefuseManualStop=yes".into(),
        JobRejection::RefuseManualStart => "it has RefuseManualStart=yes".into(),
        JobRejection::NotLoaded(unit) => format!("{unit} is not loaded"),
        JobRejection::NoReload => "it has no ExecReload=".into(),
        JobRejection::NotActive => "it is not running".into(),
        JobRejection::NoMainProcess => "it has no main process".into(),
        JobRejection::Frozen => "it is frozen; thaw it first".into(),
        JobRejection::Unloadable { unit, load, via } => {
            let problem = match load {
                None => "is not found",
                Some(LoadState::NotFound) => "has no unit file",
                Some(LoadState::Masked) => "is masked",
                Some(_) => "has an error in its unit file",
            };
            match via {
                Some((edge, from)) => {
                    format!("{unit} {problem}, and {}", describe_dependency(*edge, from, unit))
                }
                None => format!("{unit} {problem}"),
            }
        }
        JobRejection::Perpetual(unit) => format!("{unit} can never be stopped"),
        JobRejection::NotRestartable(kind) => {
            format!("a {} cannot be restarted", kind.section().to_lowercase())
        }
        JobRejection::OrderingCycle(unit) => {
            format!("the After= order that {unit} is part of is a cycle")
        }
        JobRejection::StartsAndStops(unit) => {
            format!("its dependencies would both start and stop {unit}")
        }
    }
}

/// Says that systemd would refuse the job on a named unit, and why, in a sentence without its full
/// stop. The sentence calls the unit `name`. Returns `None` if systemd accepts the job.
pub fn refusal_sentence(named: &NamedUnit, name: impl Display) -> Option<String> {
    let why = describe_rejection(named.rejection.as_ref()?);
    Some(match named.action {
        // A crash is no job, so systemd has nothing to refuse.
        Action::Crash => format!("There is no crash of {name} to forecast: {why}"),
        action => format!("systemd would refuse to {action} {name}: {why}"),
    })
}

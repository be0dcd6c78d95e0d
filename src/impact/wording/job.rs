//! Why a unit gets a job, or systemd rejects one.

use std::fmt::Display;

use crate::forecast::affected::JobReason;
use crate::forecast::effects::NamedUnit;
use crate::forecast::scenario::Action;
use crate::forecast::transaction::JobRejection;
use crate::host::{Edge, Host, LoadState, UnitId, UnitKind};
use crate::text::words;

/// The line in a unit file that makes `from` reach `to`.
fn edge_line(edge: Edge, from: &UnitId, to: &UnitId) -> String {
    let key = match edge {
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
    format!("{} has {key}={}", to.name(), from.name())
}

pub fn because(host: &Host, unit: &UnitId, because: &JobReason) -> String {
    match because {
        JobReason::Requested => "it is asked for".into(),
        JobReason::Edge(edge, from) => edge_line(*edge, from, unit),
        JobReason::BoundToDown(edge, from) => {
            format!("{}, which stays down", edge_line(*edge, from, unit))
        }
        JobReason::ManagerEnds(service) => format!("its manager, {service}, ends"),
        JobReason::Loses(pid) => format!("it loses {}", host.label(*pid)),
        JobReason::MayLose(pid) => format!("it may lose {}", host.label(*pid)),
        JobReason::KeeperDecides(pid) => format!(
            "its main process is a child of {}, so systemd does not see it end",
            host.label(*pid)
        ),
        JobReason::RestartPolicy(policy) => {
            let delay =
                host.unit(unit).and_then(|unit| unit.start.get()).map(|start| start.restart_delay);
            let wait = delay
                .filter(|delay| delay.as_secs() > 0)
                .map(|delay| format!(", after {}", words::span(delay)));
            format!("it has Restart={policy}{}", wait.unwrap_or_default())
        }
        JobReason::RestartForced(signal) => format!("it has RestartForceExitStatus={signal}"),
        JobReason::Shutdown => "the host shuts down".into(),
        JobReason::Unneeded => {
            format!("{} has StopWhenUnneeded=yes, and nothing will need it", unit.name())
        }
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
        JobReason::Handler(of, handler) => {
            format!("if {} ends failed, OnFailure={} stops it", of.name(), handler.name())
        }
        JobReason::Watch(path, watch) => {
            format!("{} has {}={}, which holds", path.name(), watch.key, watch.parameter)
        }
    }
}

pub fn rejection(rejection: &JobRejection) -> String {
    match rejection {
        JobRejection::RefuseManualStop => "it has RefuseManualStop=yes".into(),
        JobRejection::RefuseManualStart => "it has RefuseManualStart=yes".into(),
        JobRejection::NotLoaded(unit) => format!("{unit} is not loaded"),
        JobRejection::NoReload => "it has no ExecReload=, or anything like it".into(),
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
            let via =
                via.as_ref().map(|(edge, from)| format!(", and {}", edge_line(*edge, from, unit)));
            format!("{unit} {problem}{}", via.unwrap_or_default())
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

/// Without a full stop. `None` if systemd takes the job.
pub fn would_refuse(named: &NamedUnit, name: impl Display) -> Option<String> {
    let why = rejection(named.rejection.as_ref()?);
    Some(match named.action {
        Action::Crash => format!("There is no crash of {name} to forecast: {why}"),
        action => format!("systemd would refuse to {action} {name}: {why}"),
    })
}

/// "restart of a.service and b.service"
pub fn occasion(named: &[NamedUnit]) -> String {
    let units: Vec<&UnitId> = named.iter().map(|named| &named.unit).collect();
    let action = named.first().map_or(Action::Stop, |named| named.action);
    format!("{action} of {}", words::list(&units))
}

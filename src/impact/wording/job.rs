//! Why a unit gets a job, or systemd rejects one.

use std::fmt::Display;

use crate::forecast::affected::Because;
use crate::forecast::effects::Named;
use crate::forecast::scenario::Action;
use crate::forecast::transaction::Rejection;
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

pub fn because(host: &Host, unit: &UnitId, because: &Because) -> String {
    match because {
        Because::Requested => "it is asked for".into(),
        Because::Edge(edge, from) => edge_line(*edge, from, unit),
        Because::BoundToDown(edge, from) => {
            format!("{}, which stays down", edge_line(*edge, from, unit))
        }
        Because::ManagerEnds(service) => format!("its manager, {service}, ends"),
        Because::Loses(pid) => format!("it loses {}", host.label(*pid)),
        Because::MayLose(pid) => format!("it may lose {}", host.label(*pid)),
        Because::KeeperDecides(pid) => format!(
            "its main process is a child of {}, so systemd does not see it end",
            host.label(*pid)
        ),
        Because::RestartPolicy(policy) => {
            let delay =
                host.unit(unit).and_then(|unit| unit.start.get()).map(|start| start.restart_delay);
            let wait = delay
                .filter(|delay| delay.as_secs() > 0)
                .map(|delay| format!(", after {}", words::span(delay)));
            format!("it has Restart={policy}{}", wait.unwrap_or_default())
        }
        Because::RestartForced(signal) => format!("it has RestartForceExitStatus={signal}"),
        Because::Shutdown => "the host shuts down".into(),
        Because::Unneeded => {
            format!("{} has StopWhenUnneeded=yes, and nothing will need it", unit.name())
        }
        Because::Isolate(handler) => {
            format!("the handler {} is started as an isolate", handler.name())
        }
        Because::LosesBusName(bus) => {
            format!("it has Type=dbus, and loses its name with {}", bus.name())
        }
        Because::LosesBus(bus) => format!("it loses its connection to {}", bus.name()),
        Because::SessionCloses(leader) => format!(
            "its leader {} ends, and logind kills what a closed session leaves",
            host.label(*leader)
        ),
        Because::LastSessionEnds(scope) => {
            format!("logind stops it after the user's last session, {}", scope.name())
        }
        Because::Handler(of, handler) => {
            format!("if {} ends failed, OnFailure={} stops it", of.name(), handler.name())
        }
        Because::Watch(path, watch) => {
            format!("{} has {}={}, which holds", path.name(), watch.key, watch.parameter)
        }
    }
}

pub fn rejection(rejection: &Rejection) -> String {
    match rejection {
        Rejection::RefuseManualStop => "it has RefuseManualStop=yes".into(),
        Rejection::RefuseManualStart => "it has RefuseManualStart=yes".into(),
        Rejection::NotLoaded(unit) => format!("{unit} is not loaded"),
        Rejection::NoReload => "it has no ExecReload=, or anything like it".into(),
        Rejection::NotActive => "it is not running".into(),
        Rejection::NoMainProcess => "it has no main process".into(),
        Rejection::Frozen => "it is frozen; thaw it first".into(),
        Rejection::Unloadable { unit, load, via } => {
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
        Rejection::Perpetual(unit) => format!("{unit} can never be stopped"),
        Rejection::NotRestartable(kind) => {
            format!("a {} cannot be restarted", kind.section().to_lowercase())
        }
        Rejection::OrderingCycle(unit) => {
            format!("the After= order that {unit} is part of is a cycle")
        }
        Rejection::StartsAndStops(unit) => {
            format!("its dependencies would both start and stop {unit}")
        }
    }
}

/// Without a full stop. `None` if systemd takes the job.
pub fn would_refuse(named: &Named, name: impl Display) -> Option<String> {
    let why = rejection(named.rejection.as_ref()?);
    Some(match named.action {
        Action::Crash => format!("There is no crash of {name} to forecast: {why}"),
        action => format!("systemd would refuse to {action} {name}: {why}"),
    })
}

/// "restart of a.service and b.service"
pub fn occasion(named: &[Named]) -> String {
    let units: Vec<&UnitId> = named.iter().map(|named| &named.unit).collect();
    let action = named.first().map_or(Action::Stop, |named| named.action);
    format!("{action} of {}", words::list(&units))
}

//! The `restart-kills-containers` finding: Docker's daemon ends, and its containers stop with it.

use crate::forecast::affected::AffectedUnits;
use crate::forecast::direct_effects::{DirectEffect, FatalEffect, PossiblyFatalEffect};
use crate::host::{Container, Pid, Restart, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::systemctl_for_unit;
use crate::query::{Inquiry, containers};
use crate::text::words;

/// The finding for an event that stops containers by ending their engine.
pub const RESTART_KILLS_CONTAINERS: Code = Code {
    rank: 12,
    name: "restart-kills-containers",
    label: None,
    severity: Severity::Critical,
    documentation: "Docker's daemon would end without live-restore, and so stop its containers. \
        This is critical for a container that nothing starts again, and a warning for one whose \
        restart policy or unit does. Set `\"live-restore\": true` in daemon.json and reload Docker \
        first. `check` reports this only if you name the unit.",
};

/// Returns one finding for the containers that would stay down, and one for those that start again.
/// `occasion` names the event on `unit`, as in "restart of docker.service".
pub fn check(
    inquiry: &Inquiry,
    affected: &AffectedUnits,
    unit: &UnitId,
    occasion: &str,
) -> Vec<Finding> {
    let reached = inquiry.host.known_containers().iter().filter_map(|container| {
        let is_certain = match affected.direct_effects.get(&container.init)? {
            DirectEffect::Kills(FatalEffect::DockerdEnds)
            | DirectEffect::MayKill(PossiblyFatalEffect::NextDockerd) => true,
            DirectEffect::MayKill(PossiblyFatalEffect::LiveRestoreUnknown) => false,
            _ => return None,
        };
        Some(((is_certain, is_started_again(inquiry, affected, container)), container))
    });
    let groups = words::group_by_key(reached).into_iter();
    groups
        .filter_map(|((is_certain, returns), group)| {
            let message = describe(&group, occasion, is_certain, returns);
            let pids: Vec<Pid> = group.iter().map(|container| container.init).collect();
            let severity = if returns { Severity::Warning } else { Severity::Critical };
            let finding = Finding::new(RESTART_KILLS_CONTAINERS, unit, message)
                .pids(pids)
                .with_severity(severity);
            let dockerd = group[0].dockerd.as_ref()?;
            let engine = &inquiry.host.process(dockerd.pid)?.unit;
            let reload = systemctl_for_unit(inquiry.host, "reload", engine);
            Some(match dockerd.has_live_restore {
                Some(true) => finding.fix_command(reload),
                Some(false) => finding.advice(format!(
                    "First set \"live-restore\": true in daemon.json, and run `{}`.",
                    words::shell_line(&reload)
                )),
                None => finding.advice("`docker ps` lists the containers to start again."),
            })
        })
        .collect()
}

fn describe(group: &[&Container], occasion: &str, is_certain: bool, returns: bool) -> String {
    let names: Vec<String> = group.iter().map(|container| container.name.to_string()).collect();
    let noun = words::singular_or_plural(group, "container", "containers");
    let containers = format!("the {noun} {}", words::full_list(&names));
    let them = words::singular_or_plural(group, "it", "them");
    let effect = if is_certain {
        format!("stops {containers}, as live-restore is off")
    } else {
        format!("may stop {containers}, as dockerd is not known to have loaded live-restore")
    };
    let afterwards = if returns {
        format!("The next dockerd or a unit starts {them} anew")
    } else {
        format!("Nothing is known to start {them} again")
    };
    format!("A {occasion} {effect}. {afterwards}.")
}

/// Returns whether the container's restart policy, or the Restart= of a unit that is attached to
/// it, starts the container again once Docker runs.
fn is_started_again(inquiry: &Inquiry, affected: &AffectedUnits, container: &Container) -> bool {
    let crash = DirectEffect::Kills(FatalEffect::Crash);
    let has_crashed = container
        .dockerd
        .as_ref()
        .is_some_and(|it| affected.direct_effects.get(&it.pid) == Some(&crash));
    container.starts_with_dockerd(has_crashed)
        || containers::owner(inquiry, container).is_some_and(|unit| match affected.get(unit) {
            Some(entry) => entry.is_started(),
            None => {
                containers::is_attached_to(inquiry, unit, container)
                    && inquiry.stop_settings(unit).is_some_and(|it| it.restart != Restart::No)
            }
        })
}

//! Whether each container runs after a reboot. Either a unit's commands start a container, or its
//! engine does so because of its restart policy.

use super::units::BootSimulation;
use super::verdict::{BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::host::{Container, Manager, UnitId};
use crate::query::{Inquiry, containers};

/// The service that starts podman's containers with a restart policy at boot.
const PODMAN_RESTART: &str = "podman-restart.service";

/// Returns whether the container runs after a reboot.
pub(super) fn verdict(
    inquiry: &Inquiry,
    simulation: &mut BootSimulation,
    container: &Container,
) -> ReturnsAtBoot {
    let unit_of = |pid| inquiry.host.process(pid).map(|process| &process.unit);
    let engine = container.dockerd.as_ref().and_then(|dockerd| unit_of(dockerd.pid));
    let by_policy = engine.filter(|_| container.starts_with_dockerd(/* has_crashed */ false));
    let (owner, gaps) = inquiry.track_gaps(|| containers::owner(inquiry, container));

    let starters = by_policy.into_iter().chain(owner);
    let verdicts = starters.map(|unit| match simulation.verdict(unit) {
        returns @ ReturnsAtBoot::Yes(_) => returns,
        ReturnsAtBoot::Unknown(_) => {
            ReturnsAtBoot::Unknown(BootUncertainty::Requires(unit.clone()))
        }
        // A request to the container does not start a unit that waits for one on its own socket.
        ReturnsAtBoot::OnDemand(_) | ReturnsAtBoot::No(_) => {
            ReturnsAtBoot::No(WhyLost::Requires(unit.clone()))
        }
    });
    let best = verdicts.min_by_key(|it| {
        (!matches!(it, ReturnsAtBoot::Yes(_)), matches!(it, ReturnsAtBoot::No(_)))
    });
    if best.as_ref().is_none_or(|best| matches!(best, ReturnsAtBoot::No(_)))
        && let Some(doubt) = doubt_of_other_starters(inquiry, simulation, container, owner)
    {
        return ReturnsAtBoot::Unknown(doubt);
    }
    match (best, gaps.any) {
        (Some(verdict), _) => verdict,
        (None, Some(gap)) => ReturnsAtBoot::Unknown(BootUncertainty::Unread(gap)),
        (None, None) if container.has_no_restart_policy() => {
            ReturnsAtBoot::No(WhyLost::NoRestartPolicy)
        }
        (None, None) if lacks_podman_restart(inquiry, simulation, container) => {
            ReturnsAtBoot::No(WhyLost::NoPodmanRestart)
        }
        (None, None) => ReturnsAtBoot::Unknown(BootUncertainty::RuntimeDecides),
    }
}

/// Returns why the boot may start the container after all, through a unit other than `owner`.
fn doubt_of_other_starters(
    inquiry: &Inquiry,
    simulation: &mut BootSimulation,
    container: &Container,
    owner: Option<&UnitId>,
) -> Option<BootUncertainty> {
    let (units, gaps) = inquiry.track_gaps(|| containers::possible_owners(inquiry, container));
    let mut others = units.into_iter().filter(|unit| Some(*unit) != owner);
    let starter = others.find(|unit| simulation.is_pulled_in(unit) != Some(false));
    let doubt = starter.map(|unit| BootUncertainty::MayBeRunBy(unit.clone()));
    doubt.or(gaps.any.map(BootUncertainty::Unread))
}

/// Returns whether root runs the container with podman, and the boot does not start the service
/// that applies podman's restart policies. An ordinary user's own units are not searched for one
/// that runs the container.
fn lacks_podman_restart(
    inquiry: &Inquiry,
    simulation: &mut BootSimulation,
    container: &Container,
) -> bool {
    container.client.as_str() == "podman"
        && inquiry.host.stat(container.monitor).is_some_and(|stat| stat.uid == 0)
        && UnitId::new(Manager::System, PODMAN_RESTART)
            .is_some_and(|unit| simulation.is_pulled_in(&unit) == Some(false))
}

//! Words for why a unit or a process does or does not run again after a simulated reboot.
//!
//! Something that runs now is *lost* if the boot does not start it again. An *orphan* no longer
//! descends from its service's main process, a *leftover* remains from an earlier run of its unit,
//! and a *rescue* has moved a process into a transient scope. Every clause calls its subject "it".

use super::start::{describe_doubt, describe_gap, describe_obstacle};
use crate::forecast::boot::{BootActivator, BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::host::Host;

/// Says why a unit or a process returns at boot, is lost, or may do either, as in "it is masked".
pub fn describe_return_at_boot(host: &Host, returns: &ReturnsAtBoot) -> String {
    match returns {
        ReturnsAtBoot::Yes(_) => "the boot starts it".into(),
        ReturnsAtBoot::OnDemand(BootActivator::Unit(unit)) => {
            format!("{} starts it when it is needed", unit.name())
        }
        ReturnsAtBoot::OnDemand(BootActivator::Bus) => "D-Bus starts it on the first call".into(),
        ReturnsAtBoot::OnDemand(BootActivator::Login) => "the next login starts it".into(),
        ReturnsAtBoot::No(why) => describe_loss(host, why),
        ReturnsAtBoot::Unknown(why) => describe_uncertainty(host, why),
    }
}

fn describe_loss(host: &Host, why: &WhyLost) -> String {
    match why {
        WhyLost::OrphanOrLeftover => "no unit starts an orphan or a leftover".into(),
        WhyLost::RunOnRequest => "its unit started it only on request".into(),
        WhyLost::Session => "the boot repeats nothing that was started in a login".into(),
        WhyLost::Rescued => "a rescue lasts only until the reboot".into(),
        WhyLost::Scope => "the boot starts no scope".into(),
        WhyLost::Transient => "it is a transient unit".into(),
        WhyLost::Masked => "it is masked".into(),
        WhyLost::NoFile => "its unit file is gone, or under /run".into(),
        WhyLost::NotPulledIn => "it is not enabled, and no other unit pulls it in".into(),
        WhyLost::NotLingering => "its user does not linger, so it waits for a login".into(),
        WhyLost::NoRestartPolicy => "its container has no restart policy".into(),
        WhyLost::NoPodmanRestart => {
            "no unit runs its container, and podman-restart.service is not enabled".into()
        }
        WhyLost::Fails(problem) => describe_obstacle(host, problem),
        WhyLost::Requires(unit) => format!("it requires {}, which will not start", unit.name()),
    }
}

fn describe_uncertainty(host: &Host, why: &BootUncertainty) -> String {
    match why {
        BootUncertainty::Unread(gap) => describe_gap(gap),
        BootUncertainty::StartMayFail(problem) => describe_doubt(host, problem),
        BootUncertainty::FilesChanged => "its files on disk are not what systemd has loaded".into(),
        BootUncertainty::VolatilePath(path) => {
            format!("it needs {path}, which a reboot may remove")
        }
        BootUncertainty::LateMount(path) => {
            format!("it needs the mount {path}, which the boot is not known to make")
        }
        BootUncertainty::Conflicts(unit) => {
            format!("it conflicts with {}, which starts at boot too", unit.name())
        }
        BootUncertainty::Requires(unit) => {
            format!("it requires {}, which may not start", unit.name())
        }
        BootUncertainty::RuntimeDecides => "that is up to the runtime that started it".into(),
        BootUncertainty::MayBeRunBy(unit) => format!("{} may start its container", unit.name()),
        BootUncertainty::StartedByProgram => {
            "nothing pulls it in, but the program that started it may do so again".into()
        }
    }
}

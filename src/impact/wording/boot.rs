//! Why something does or does not run after a reboot.

use super::start::{doubt, obstacle, unread};
use crate::forecast::boot::{BootActivator, BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::host::Host;

pub fn because(host: &Host, returns: &ReturnsAtBoot) -> String {
    match returns {
        ReturnsAtBoot::Yes(_) => "the boot starts it".into(),
        ReturnsAtBoot::OnDemand(BootActivator::Unit(unit)) => {
            format!("{} starts it when it is needed", unit.name())
        }
        ReturnsAtBoot::OnDemand(BootActivator::Bus) => "D-Bus starts it on the first call".into(),
        ReturnsAtBoot::OnDemand(BootActivator::Login) => "the next login starts it".into(),
        ReturnsAtBoot::No(found) => loss(host, found),
        ReturnsAtBoot::Unknown(found) => unsure(host, found),
    }
}

fn loss(host: &Host, loss: &WhyLost) -> String {
    match loss {
        WhyLost::Stray => "the boot starts no orphan or leftover".into(),
        WhyLost::Errand => "its unit ran it for somebody".into(),
        WhyLost::Session => "the boot starts nothing that a login started".into(),
        WhyLost::Rescued => "a rescue lasts only until the reboot".into(),
        WhyLost::Scope => "the boot starts no scope".into(),
        WhyLost::Transient => "it is a transient unit".into(),
        WhyLost::Masked => "it is masked".into(),
        WhyLost::NoFile => "its unit file is gone, or under /run".into(),
        WhyLost::NotPulledIn => {
            "it is not enabled for this host's boot, and nothing else pulls it in".into()
        }
        WhyLost::NotLingering => "its user does not linger, so it waits for a login".into(),
        WhyLost::Fails(found) => obstacle(host, found),
        WhyLost::Requires(unit) => format!("it requires {}, which will not start", unit.name()),
    }
}

fn unsure(host: &Host, unsure: &BootUncertainty) -> String {
    match unsure {
        BootUncertainty::Unread(gap) => unread(gap),
        BootUncertainty::Open(found) => doubt(host, found),
        BootUncertainty::FilesChanged => "its files on disk are not what systemd has loaded".into(),
        BootUncertainty::Volatile(path) => format!("it needs {path}, which a reboot may remove"),
        BootUncertainty::Conflicts(unit) => {
            format!("it conflicts with {}, which starts at boot too", unit.name())
        }
        BootUncertainty::Requires(unit) => {
            format!("it requires {}, which may not start", unit.name())
        }
        BootUncertainty::RuntimeDecides => "that is up to the runtime that started it".into(),
        BootUncertainty::StartedByAProgram => {
            "nothing pulls it in, but the program that started it may do so again".into()
        }
    }
}

//! Why something does or does not run after a reboot.

use super::start::{doubt, obstacle, unread};
use crate::forecast::boot::{Demand, Loss, Returns, Unsure};
use crate::host::Host;

pub fn because(host: &Host, returns: &Returns) -> String {
    match returns {
        Returns::Yes(_) => "the boot starts it".into(),
        Returns::OnDemand(Demand::Unit(unit)) => {
            format!("{} starts it when it is needed", unit.name())
        }
        Returns::OnDemand(Demand::Bus) => "D-Bus starts it on the first call".into(),
        Returns::OnDemand(Demand::Login) => "the next login starts it".into(),
        Returns::No(found) => loss(host, found),
        Returns::Unknown(found) => unsure(host, found),
    }
}

fn loss(host: &Host, loss: &Loss) -> String {
    match loss {
        Loss::Stray => "the boot starts no orphan or leftover".into(),
        Loss::Errand => "its unit ran it for somebody".into(),
        Loss::Session => "the boot starts nothing that a login started".into(),
        Loss::Rescued => "a rescue lasts only until the reboot".into(),
        Loss::Scope => "the boot starts no scope".into(),
        Loss::Transient => "it is a transient unit".into(),
        Loss::Masked => "it is masked".into(),
        Loss::NoFile => "its unit file is gone, or under /run".into(),
        Loss::NotPulledIn => {
            "it is not enabled for this host's boot, and nothing else pulls it in".into()
        }
        Loss::NotLingering => "its user does not linger, so it waits for a login".into(),
        Loss::Fails(found) => obstacle(host, found),
        Loss::Requires(unit) => format!("it requires {}, which will not start", unit.name()),
    }
}

fn unsure(host: &Host, unsure: &Unsure) -> String {
    match unsure {
        Unsure::Unread(gap) => unread(gap),
        Unsure::Open(found) => doubt(host, found),
        Unsure::FilesChanged => "its files on disk are not what systemd has loaded".into(),
        Unsure::Volatile(path) => format!("it needs {path}, which a reboot may remove"),
        Unsure::Conflicts(unit) => {
            format!("it conflicts with {}, which starts at boot too", unit.name())
        }
        Unsure::Requires(unit) => format!("it requires {}, which may not start", unit.name()),
        Unsure::RuntimeDecides => "that is up to the runtime that started it".into(),
        Unsure::StartedByAProgram => {
            "nothing pulls it in, but the program that started it may do so again".into()
        }
    }
}

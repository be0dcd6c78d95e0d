//! How the rights of a process compare with those of a new unit that runs its command.

use rustix::thread::CapabilitySet;

use super::inquiry::Inquiry;
use super::logins;
use super::protection;
use super::rescues;
use crate::host::{Launch, Pid, UnitId, UnitKind};
use crate::text::Text;

/// The settings of a unit that `repeated_restrictions` writes again.
const REPEATED: [&str; 2] = ["NoNewPrivileges=", "PrivateTmp="];

fn capability_names(bits: u64) -> String {
    let names =
        CapabilitySet::from_bits_retain(bits).iter_names().map(|(name, _)| format!("CAP_{name}"));
    names.collect::<Vec<_>>().join(" ")
}

pub fn has_a_private_tmp(launch: &Launch) -> bool {
    launch.confinement.iter().any(|kind| kind.keyword() == Launch::PRIVATE_TMP)
}

/// The settings that give a new unit of this user the restrictions and capabilities that the process has.
pub fn repeated_restrictions(launch: &Launch, uid: u32) -> Vec<String> {
    // What a daemon has given up along with root, it may need for a start as root.
    let is_the_same_user = uid == launch.uid;
    let bounding_set = launch.bounding_set.filter(|_| is_the_same_user);
    let ambient_set = Some(launch.ambient_set).filter(|bits| *bits != 0 && is_the_same_user);
    let settings = [
        bounding_set.map(|bits| format!("CapabilityBoundingSet={}", capability_names(bits))),
        ambient_set.map(|bits| format!("AmbientCapabilities={}", capability_names(bits))),
        launch.no_new_privileges.then(|| "NoNewPrivileges=yes".into()),
        has_a_private_tmp(launch).then(|| "PrivateTmp=yes".into()),
    ];
    settings.into_iter().flatten().collect()
}

/// The units that the process was started in: its own, or those that unitscope has moved it out of.
pub fn first_homes<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Vec<&'h UnitId> {
    match rescues::rescue_of(inquiry, pid) {
        Some(rescue) => rescue.origins.iter().map(|origin| &origin.unit).collect(),
        None => inquiry.host.process(pid).map(|process| &process.unit).into_iter().collect(),
    }
}

/// Whether the unit's commands, or the login's, run as root. `None` if that cannot be read.
pub fn belongs_to_root(inquiry: &Inquiry, unit: &UnitId) -> Option<bool> {
    if let Some(uid) = unit.manager.uid() {
        return Some(uid == 0);
    }
    if unit.is_login_session() {
        return Some(logins::session_of(inquiry, unit)?.uid == 0);
    }
    if unit.kind() != UnitKind::Service {
        return Some(true);
    }
    let mut users =
        inquiry.start(unit)?.accounts.iter().filter(|account| account.key.keyword() == "User");
    Some(users.all(|user| ["root", "0"].contains(&user.name.keyword())))
}

/// The restrictions on the process that a new unit of this user would not have, each in words.
pub fn lost_restrictions(inquiry: &Inquiry, pid: Pid, launch: &Launch, uid: u32) -> Vec<String> {
    let around = inquiry
        .host
        .process(pid)
        .map(|process| protection::cgroups_around(inquiry, &process.unit))
        .unwrap_or_default();
    let around = around.iter().filter_map(|holder| inquiry.limits(holder));
    let of_cgroups = around.flat_map(|limits| limits.sandbox.iter().chain(&limits.filters));
    // A move has taken the filters away already, while a sandbox stays with the process.
    let origins = first_homes(inquiry, pid)
        .into_iter()
        .filter(|_| rescues::rescue_of(inquiry, pid).is_some());
    let of_origins = origins
        .filter_map(|origin| inquiry.optional(|| inquiry.limits(origin)))
        .flat_map(|limits| &limits.sandbox);
    let settings = of_cgroups
        .chain(of_origins)
        .filter(|line| !REPEATED.iter().any(|key| line.keyword().starts_with(key)));
    let is_repeated = |kind: &str| match kind {
        Launch::NO_NEW_PRIVILEGES => launch.no_new_privileges,
        Launch::BOUNDED => launch.bounding_set.is_some() && uid == launch.uid,
        Launch::AMBIENT | Launch::PRIVATE_TMP => true,
        _ => false,
    };
    let own = launch.confinement.iter().filter(|kind| !is_repeated(kind.keyword()));
    settings.chain(own).map(Text::to_string).collect()
}

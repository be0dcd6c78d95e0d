//! An agent that upgrades itself: the upgrade, or whoever watches it, depends on the unit that it restarts.

use std::collections::BTreeSet;

use crate::forecast::scenario::Action;
use crate::host::{Pid, StopSettings, UnitFiles, UnitId, UnitKind};
use crate::impact::job::Forecast;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::as_root;
use crate::query::Inquiry;
use crate::query::programs;
use crate::query::roles::Role;

pub fn policy(inquiry: &Inquiry) -> Option<Finding> {
    inquiry.policy_forbids_starts()?.then(|| {
        let message = "/usr/sbin/policy-rc.d keeps packages from starting or restarting services.".to_owned();
        let finding = Finding::about_host(Code::PolicyRcD, message).evidence([
            "It can exit with status 101, so an upgrade leaves the old code running, or the service stopped."
                .to_owned(),
        ]);
        finding
            .run(as_root(inquiry.host, "mv /usr/sbin/policy-rc.d", ["/usr/sbin/policy-rc.d.off"]))
            .advice("Image builds and upgrade scripts create it, and leave it behind when they are cut off.")
    })
}

/// The daemons that this process lives in or descends from.
fn daemons_above<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> impl Iterator<Item = &'h UnitId> {
    let homes = std::iter::once(pid)
        .chain(inquiry.host.ancestors(pid))
        .filter(|pid| !inquiry.is_service_manager(*pid))
        .filter_map(|pid| Some(&inquiry.host.process(pid)?.unit));
    homes.filter(|unit| {
        unit.kind() == UnitKind::Service
            && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon)
    })
}

pub fn package_managers(inquiry: &Inquiry) -> Vec<Finding> {
    let running = programs::package_managers(inquiry);
    // A unit that exists to run the upgrade is the cure, not the fault.
    let is_for_upgrading = |unit: &UnitId| {
        let is_own =
            ["unattended-upgrades", "packagekit", "package-upgrade"].contains(&unit.stem());
        is_own
            || inquiry.files(unit).is_some_and(UnitFiles::is_transient)
            || inquiry.tree(unit).members.iter().any(|member| {
                member.role == Role::Main && programs::is_package_manager(inquiry, member.pid)
            })
    };
    let units: BTreeSet<&UnitId> =
        running.into_iter().flat_map(|pid| daemons_above(inquiry, pid)).collect();
    let forecasts = units
        .into_iter()
        .filter(|unit| !is_for_upgrading(unit))
        .map(|unit| Forecast::of_job(inquiry, unit, Action::Restart));
    forecasts.flat_map(|forecast| forecast.into_findings(&[Code::PackageManagerInside])).collect()
}

/// Only information here: every `check` that Salt or cron runs is inside some unit.
pub fn caller(inquiry: &Inquiry) -> Vec<Finding> {
    let units: BTreeSet<&UnitId> = inquiry
        .host
        .machine
        .caller
        .into_iter()
        .flat_map(|caller| inquiry.optional(|| daemons_above(inquiry, caller).collect::<Vec<_>>()))
        .collect();
    let forecasts = units
        .into_iter()
        .map(|unit| inquiry.optional(|| Forecast::of_job(inquiry, unit, Action::Restart)));
    forecasts
        .flat_map(|forecast| forecast.into_findings(&[Code::CallerInside]))
        .map(Finding::only_info)
        .collect()
}

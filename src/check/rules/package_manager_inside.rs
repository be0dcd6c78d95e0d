//! The `package-manager-inside` rule: a running upgrade would be cut off by the restart of a
//! daemon, which the upgrade itself may restart. That happens when salt-minion upgrades its own
//! package. The findings come from simulating the restart.

use std::collections::BTreeSet;

use crate::check::checked_unit::CheckedUnit;
use crate::check::enclosing_daemons::enclosing_daemons;
use crate::forecast::scenario::Action;
use crate::host::known_programs::UPGRADE_UNITS;
use crate::host::{UnitFiles, UnitId};
use crate::impact::findings::package_manager_inside::PACKAGE_MANAGER_INSIDE;
use crate::impact::job::Forecast;
use crate::output::finding::Finding;
use crate::query::roles::Role;
use crate::query::{Inquiry, package_managers};

/// Returns a finding if a restart of the unit that the operator named would cut off a package
/// manager.
pub(super) fn check(checked: &CheckedUnit) -> Vec<Finding> {
    checked.forecast_findings(PACKAGE_MANAGER_INSIDE)
}

/// Returns a finding for each daemon that a running package manager is in or descends from, if that
/// daemon's restart would cut the package manager off.
pub(super) fn check_host(inquiry: &Inquiry) -> Vec<Finding> {
    let daemons: BTreeSet<&UnitId> = package_managers::running_package_managers(inquiry)
        .into_iter()
        .flat_map(|pid| enclosing_daemons(inquiry, pid))
        .collect();
    daemons
        .into_iter()
        .filter(|unit| !is_upgrade_service(inquiry, unit))
        .map(|unit| Forecast::for_job(inquiry, unit, Action::Restart))
        .flat_map(|forecast| forecast.into_findings(&[PACKAGE_MANAGER_INSIDE]))
        .collect()
}

/// Returns whether the unit exists only to run the upgrade, as a transient unit from `systemd-run`
/// does. Running an upgrade in such a unit is the very fix that this finding suggests.
fn is_upgrade_service(inquiry: &Inquiry, unit: &UnitId) -> bool {
    UPGRADE_UNITS.contains(unit.stem())
        || inquiry.files(unit).is_some_and(UnitFiles::is_transient)
        || inquiry.tree(unit).members.iter().any(|member| {
            member.role == Role::Main && package_managers::is_package_manager(inquiry, member.pid)
        })
}

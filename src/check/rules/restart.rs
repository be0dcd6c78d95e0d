//! What the next restart would do, whenever it comes.

use rustc_hash::FxHashSet;

use super::directives;
use crate::forecast::scenario::{Action, WhatIf};
use crate::forecast::start::{self, StateAfterStop};
use crate::forecast::stop::{self, StopContext};
use crate::host::{Pid, StopSettings, UnitId, UnitKind};
use crate::impact::findings::{protection, starts, victims};
use crate::impact::job::Forecast;
use crate::output::finding::{Code, Finding};
use crate::query::Inquiry;
use crate::query::protection::Protection;

/// This runs for every service on the host, so it plays the unit's own stop and not the whole simulation.
pub fn of(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Vec<Finding> {
    if !is_named && inquiry.host.members(unit).is_empty() {
        return Vec::new();
    }
    let what_if = &WhatIf::default();
    let Some(stop) = stop::play(
        inquiry,
        unit,
        &StopContext {
            is_restart: true,
            what_if,
            is_thorough: false,
            gone: None,
            has_failed: false,
        },
    ) else {
        return Vec::new();
    };
    let targeted: FxHashSet<Pid> =
        stop.processes.iter().filter(|found| found.is_targeted()).map(|found| found.pid).collect();
    let mut victims = victims::within(inquiry, unit, |pid| targeted.contains(&pid));
    if !victims.is_empty()
        && crate::query::protection::protection(inquiry, unit) == Protection::Works
    {
        let saved = protection::roots(inquiry, unit, what_if);
        victims.retain(|root| !saved.contains(root));
    }
    let mut findings = Vec::new();
    // Nobody restarts a login session, and `logouts` has what its end does.
    if !victims.is_empty() && Action::usual_for(unit) != Action::Logout {
        let mut finding = victims::kills_orphans(
            inquiry,
            unit,
            &victims,
            &format!("A stop or restart of {unit}"),
        );
        finding.evidence.extend(
            directives::kill_mode_source(inquiry, unit).filter(|_| !unit.is_login_session()),
        );
        findings.push(finding);
    }
    // Conditions that keep a one-off job from running twice are no fault.
    if unit.kind() == UnitKind::Service
        && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon)
    {
        let dead =
            &stop.processes.iter().filter(|found| found.dies()).map(|found| found.pid).collect();
        let after = StateAfterStop {
            stop: Some(&stop),
            dead,
            what_if,
            stops: &|_| false,
            is_restart: true,
            is_imminent: is_named,
        };
        findings.extend(starts::of(inquiry, unit, &start::examine(inquiry, unit, &after)));
    }
    if is_named {
        let forecast = Forecast::of_job(inquiry, unit, Action::usual_for(unit));
        findings.extend(forecast.into_findings(&[
            Code::PackageManagerInside,
            Code::CallerInside,
            Code::HostAction,
        ]));
    }
    findings
}

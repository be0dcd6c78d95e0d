//! What the next restart would do, whenever it comes.

use rustc_hash::FxHashSet;

use super::finding::{Code, Finding};
use crate::forecast::obstacles::{self, Aftermath};
use crate::forecast::signalling::{Conditions, stop_of};
use crate::forecast::{self, Action, Scenario, warnings};
use crate::host::{StopSettings, UnitId};
use crate::query::Inquiry;

pub fn of(q: &Inquiry, unit: &UnitId, is_named: bool) -> Vec<Finding> {
    let nobody = FxHashSet::default();
    let is_running = q.state(unit).is_some_and(|state| !state.has_stopped());
    if !is_named && q.host.members(unit).is_empty() {
        return Vec::new();
    }
    let conditions = Conditions {
        is_restart: true,
        kill_mode: None,
        moved: &nobody,
        is_thorough: false,
    };
    let Some(stop) = stop_of(q, unit, &conditions) else {
        return Vec::new();
    };
    let targeted: FxHashSet<_> = stop
        .treatments
        .iter()
        .filter(|found| found.is_targeted())
        .map(|found| found.pid)
        .collect();
    let victims = warnings::victims_in(q, unit, |pid| targeted.contains(&pid));
    let mut findings = Vec::new();
    if !victims.is_empty() {
        let mut finding =
            warnings::kills_orphans(q, unit, &victims, &format!("A stop or restart of {unit}"));
        finding
            .evidence
            .extend(super::directives::kill_mode_source(q, unit));
        findings.push(finding);
    }
    // Conditions that keep a one-off job from running twice are no fault.
    let is_daemon = unit.kind() == crate::host::UnitKind::Service
        && q.stop_settings(unit).is_some_and(StopSettings::is_daemon);
    if is_daemon && (is_running || is_named || !q.host.members(unit).is_empty()) {
        let dead = stop
            .treatments
            .iter()
            .filter(|found| found.dies())
            .map(|found| found.pid)
            .collect();
        let after = Aftermath {
            stop: Some(&stop),
            dead: &dead,
            moved: &nobody,
            kill_mode: None,
            is_restart: true,
            is_imminent: is_named,
        };
        findings.extend(obstacles::examine(q, unit, &after).findings);
    }
    if is_named {
        let forecast = forecast::forecast(q, &Scenario::new(unit.clone(), Action::usual_for(unit)));
        findings.extend(forecast.findings.into_iter().filter(|found| {
            matches!(
                found.code,
                Code::PackageManagerInside | Code::CallerInside | Code::HostAction
            )
        }));
    }
    findings
}

//! Simulates a reboot for `unitscope impact --reboot`: what runs now and does not return, and what
//! holds up the shutdown.
//!
//! The *caller's processes* are the running unitscope process, its ancestors and the rest of its
//! pipeline. They are left out of every warning, because nobody misses them after a reboot. A
//! *root* is the topmost process of a tree.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::findings::{lost_at_reboot, package_manager_inside, run_in_progress, slow_stop};
use super::{logout, long_lived};
use crate::forecast::boot::{self, BootForecast, ReturnsAtBoot};
use crate::forecast::effects::Effects;
use crate::forecast::fate::{CauseOfDeath, Fate};
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{Host, Manager, Pid, Signal, UnitFiles, UnitId};
use crate::output::finding::{self, Finding};
use crate::query::roles::Role;
use crate::query::{Inquiry, package_managers};

/// What a reboot would do.
#[derive(Clone, Debug, PartialEq)]
pub struct RebootForecast {
    /// The effects of the shutdown.
    pub effects: Effects,
    /// What the next boot starts.
    pub boot: BootForecast,
    /// The running unitscope process, its ancestors and the rest of its pipeline.
    pub callers_processes: FxHashSet<Pid>,
    /// The units that run now and will not run after the reboot.
    pub lost_units: Vec<UnitId>,
    /// The roots of the process trees that are no part of a service, and will not return.
    pub lost_roots: Vec<Pid>,
    /// The units with a process whose return is not known, each with one such process.
    pub uncertain_units: Vec<(UnitId, Pid)>,
    /// The findings, sorted for display.
    pub findings: Vec<Finding>,
    /// Whether every fact that the forecast and its findings asked for could be read.
    pub is_complete: bool,
}

/// The last step of a shutdown, in which systemd signals every process that no unit's stop has
/// ended.
struct FinalSweep {
    /// How long systemd waits for those processes before it sends SIGKILL.
    timeout: Duration,
    /// The processes that ignore both SIGTERM and SIGHUP, and so make systemd wait that long.
    ignoring_signals: Vec<Pid>,
}

impl RebootForecast {
    /// Forecasts a reboot of the host as it is.
    pub fn foresee(inquiry: &Inquiry) -> Self {
        let (reboot, gaps) = inquiry.track_gaps(|| Self::simulate(inquiry));
        Self { is_complete: gaps.any.is_none(), ..reboot }
    }

    fn simulate(inquiry: &Inquiry) -> Self {
        let boot = boot::simulate_boot(inquiry);
        // This function is run again and again until it asks for no fact that is still unread, and
        // only the last answer is kept. Following the boot takes many such passes, so the shutdown
        // is simulated only once the boot has been read.
        let is_boot_read = inquiry.has_no_needs();
        let events: &[Event] = if is_boot_read { &[Event::Shutdown] } else { &[] };
        let callers_processes = callers_processes(inquiry);
        let mut reboot = Self {
            effects: simulate(inquiry, events, &WhatIf::default()),
            boot,
            callers_processes,
            lost_units: Vec::new(),
            lost_roots: Vec::new(),
            uncertain_units: Vec::new(),
            findings: Vec::new(),
            is_complete: false,
        };
        if !is_boot_read {
            return reboot;
        }

        reboot.add_losses(inquiry);
        reboot.add_lost_containers(inquiry.host);
        reboot.findings.extend(reboot.package_manager_finding(inquiry));
        reboot.findings.extend(reboot.unit_stop_findings(inquiry));

        let sweep = reboot.final_sweep(inquiry);
        if let Some(FinalSweep { timeout, ignoring_signals }) = &sweep {
            reboot.findings.extend(slow_stop::check_final_sweep(
                inquiry,
                ignoring_signals,
                *timeout,
            ));
        }
        finding::sort(&mut reboot.findings);

        add_shutdown_waits(&mut reboot.effects, sweep.as_ref());
        reboot
    }

    /// Records the units and process trees that do not return, or may not, with their findings.
    fn add_losses(&mut self, inquiry: &Inquiry) {
        for (unit, returns) in &self.boot.units {
            let mut members = inquiry.host.members(unit).to_vec();
            members.retain(|pid| !self.callers_processes.contains(pid));

            if let Some(pid) = members.iter().find(|pid| {
                matches!(self.boot.process_verdict(**pid, unit), Some(ReturnsAtBoot::Unknown(_)))
            }) {
                self.uncertain_units.push((unit.clone(), *pid));
            }

            if let Some(finding) = lost_at_reboot::check_unit(inquiry, unit, returns, &members) {
                self.findings.push(finding);
                if matches!(returns, ReturnsAtBoot::No(_)) {
                    self.lost_units.push(unit.clone());
                }
            }

            if members.is_empty() {
                continue;
            }
            let mut roots = long_lived::roots_at_reboot(inquiry, unit, &self.callers_processes);
            roots.retain(|root| {
                matches!(self.boot.process_verdict(*root, unit), Some(ReturnsAtBoot::No(_)))
                    && inquiry.host.container_of(*root).is_none()
            });
            // The unit's lost trees share one finding, which gives the first tree's reason.
            if let Some(returns) =
                roots.first().and_then(|root| self.boot.process_verdict(*root, unit))
            {
                self.findings
                    .push(lost_at_reboot::finding_for_processes(inquiry, unit, &roots, returns));
            }
            self.lost_roots.extend(roots);
        }
    }

    /// Records the containers that do not return, with their findings.
    fn add_lost_containers(&mut self, host: &Host) {
        for container in host.known_containers() {
            if let Some(init) = host.process(container.init)
                && let Some(ReturnsAtBoot::No(why)) =
                    self.boot.process_verdict(init.pid, &init.unit)
            {
                self.findings
                    .push(lost_at_reboot::finding_for_container(host, &init.unit, container, why));
                self.lost_roots.push(init.pid);
            }
        }
    }

    /// Returns a finding if the reboot would cut off a package manager other than the one that runs
    /// unitscope.
    fn package_manager_finding(&self, inquiry: &Inquiry) -> Option<Finding> {
        let mut pids = package_managers::running_package_managers(inquiry);
        pids.retain(|pid| !self.callers_processes.contains(pid));
        let unit = &inquiry.host.process(*pids.first()?)?.unit;
        package_manager_inside::finding_for_package_managers(inquiry, unit, &pids, "A reboot")
    }

    /// Returns the findings about stops that are slow or interrupt a oneshot, except those that are
    /// only about the caller's processes. A unit that cannot be examined for the latter does not
    /// make the answer incomplete.
    fn unit_stop_findings(&self, inquiry: &Inquiry) -> Vec<Finding> {
        let mut findings = Vec::new();
        for affected in self.effects.affected.units() {
            findings.extend(slow_stop::check(inquiry, affected));
            findings.extend(
                inquiry.ignoring_gaps(|| run_in_progress::check(inquiry, affected, "reboot")),
            );
        }
        findings.retain(|finding| {
            finding.pids.is_empty()
                || finding.pids.iter().any(|pid| !self.callers_processes.contains(pid))
        });
        findings
    }

    /// Returns what happens in the shutdown's last step, or `None` if the system's manager could
    /// not be read.
    fn final_sweep(&self, inquiry: &Inquiry) -> Option<FinalSweep> {
        let timeout = inquiry.behaviour(Manager::System)?.final_shutdown_timeout();
        let ignoring_signals = self
            .effects
            .processes
            .all()
            .iter()
            .filter(|outcome| outcome.fate == Fate::Dies(CauseOfDeath::EndOfShutdown))
            .map(|outcome| outcome.pid)
            .filter(|pid| {
                !self.callers_processes.contains(pid) && ignores_term_and_hup(inquiry, *pid)
            })
            .collect();
        Some(FinalSweep { timeout, ignoring_signals })
    }
}

/// Returns the caller's processes. The main process of a unit that is not transient is left out,
/// since it is a daemon in its own right even if it runs unitscope.
fn callers_processes(inquiry: &Inquiry) -> FxHashSet<Pid> {
    let mut pids = logout::own_command_pids(inquiry);
    pids.retain(|pid| {
        inquiry.role(*pid) != Role::Main
            || inquiry
                .unit_with_main_or_control(*pid)
                .and_then(|(unit, _)| inquiry.files(unit))
                .is_some_and(UnitFiles::is_transient)
    });
    pids
}

fn ignores_term_and_hup(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| {
        stat.masks.ignored.has(Signal::TERM) && stat.masks.ignored.has(Signal::HUP)
    })
}

/// Adds the waits that only a shutdown has to the simulation's stop time: each user's manager waits
/// for its own units, and the final sweep follows all stops.
fn add_shutdown_waits(effects: &mut Effects, sweep: Option<&FinalSweep>) {
    let stop_time = &mut effects.stop_time;
    for stop in effects.affected.units().iter().filter_map(|affected| affected.stop.as_ref()) {
        stop_time.at_least = stop_time.at_least.max(stop.at_least);
    }
    if let Some(sweep) = sweep {
        stop_time.at_most = stop_time.at_most.map(|at_most| at_most.saturating_add(sweep.timeout));
        if !sweep.ignoring_signals.is_empty() {
            stop_time.at_least = stop_time.at_least.saturating_add(sweep.timeout);
        }
    }
}

//! The *forecast* of a restart, stop, reload, crash or logout: the effects of simulating that
//! event, together with the *findings* (warnings) that the effects give rise to.
//!
//! The *named* unit is the one that the event is for. A *rescue* moves processes into a scope of
//! their own, so that their old unit's stop spares them. A *companion* is the unit that `unitscope
//! protect` installs to make such a rescue before each stop. A `WhatIf` holds the changes that a
//! simulation assumes, such as a rescue or another KillMode.

use super::findings::pending_job::{self, PendingJob};
use super::findings::{
    caller_inside, cannot_start, hazards, host_action, job_waiting, logout_kills, logout_locks_out,
    logout_removes_ipc, needs_reload, other_units_affected, package_manager_inside,
    protection_broken, refused, reload_kills, restart_kills_containers, restart_kills_orphans,
    run_in_progress, runs_outside_unit, slow_stop, waits_for_itself,
};
use super::protection::{self, ProtectedEffects};
use super::wording::job::describe_named_event;
use super::{logout, long_lived, victims};
use crate::forecast::affected::AffectedUnit;
use crate::forecast::effects::{Effects, NamedUnit};
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::forecast::stop::UnitStop;
use crate::host::{KillMode, Pid, UnitId};
use crate::output::finding::{self, Code, Finding, Severity};
use crate::query::progress::{self, JobProgress};
use crate::query::{Inquiry, Refusal};

/// What an event on one unit, or the same event on several units at once, would do.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    /// The unit that the first event names, and what becomes of that unit.
    pub named: NamedUnit,
    pub effects: Effects,
    /// The topmost process of each tree that the event ends and that somebody would miss, such as a
    /// daemon that was started with nohup.
    pub victims: Vec<Pid>,
    /// The topmost process of each tree that would be a victim if a companion did not rescue it
    /// first.
    pub protected: Vec<Pid>,
    /// The findings, sorted for display.
    pub findings: Vec<Finding>,
    /// The job that the named unit has already, if it has one.
    pub in_progress: Option<JobProgress>,
    /// Whether every fact that the forecast and its findings asked for could be read.
    pub is_complete: bool,
}

impl Forecast {
    /// Forecasts one event, under the assumptions of `what_if`.
    pub fn for_event(inquiry: &Inquiry, event: Event, what_if: &WhatIf) -> Self {
        Self::for_events(inquiry, &[event], what_if)
    }

    /// Forecasts events that happen together. There must be at least one, and each must name a
    /// unit.
    pub(super) fn for_events(inquiry: &Inquiry, events: &[Event], what_if: &WhatIf) -> Self {
        let (forecast, gaps) = inquiry.track_gaps(|| Self::simulate(inquiry, events, what_if));
        Self { is_complete: gaps.any.is_none(), ..forecast }
    }

    fn simulate(inquiry: &Inquiry, events: &[Event], what_if: &WhatIf) -> Self {
        let ProtectedEffects { effects, what_if, rescued_roots } =
            protection::simulate_with_protection(inquiry, events, what_if);
        let named = effects.named[0].clone();

        let victims = if named.action == Action::Logout {
            // A logout also has victims that have not detached, such as background shell jobs. A
            // process is targeted if it dies, or if systemd tells it to.
            let mut roots = long_lived::roots_at_logout(inquiry, &effects.processes);
            roots.retain(|root| effects.processes.is_targeted(*root));
            roots
        } else {
            victims::in_forecast(inquiry, &effects)
        };

        let in_progress = progress::job_progress(inquiry, &named.unit);
        // The report describes the processes that hold up that job, so their facts have to be read.
        if let Some(progress) = &in_progress {
            pending_job::prefetch_holders(inquiry, progress);
        }

        let mut findings = collect_findings(inquiry, &effects, &victims, &what_if);
        finding::sort(&mut findings);
        Self {
            named,
            effects,
            victims,
            protected: rescued_roots,
            findings,
            in_progress,
            is_complete: false,
        }
    }

    /// Forecasts an action on a unit, on the host as it is.
    pub fn for_job(inquiry: &Inquiry, unit: &UnitId, action: Action) -> Self {
        Self::under_kill_mode(inquiry, unit, action, None)
    }

    /// Forecasts an action as if the unit had this KillMode. `None` means the loaded KillMode.
    pub fn under_kill_mode(
        inquiry: &Inquiry,
        unit: &UnitId,
        action: Action,
        mode: Option<KillMode>,
    ) -> Self {
        let what_if =
            WhatIf { kill_mode: mode.map(|mode| (unit.clone(), mode)), ..WhatIf::default() };
        Self::for_event(inquiry, Event::On(unit.clone(), action), &what_if)
    }

    /// Forecasts the end of a session, or of all sessions of a user. `None` means the session that
    /// unitscope runs in.
    pub fn for_logout(inquiry: &Inquiry, user_or_session: Option<&str>) -> Result<Self, Refusal> {
        let events: Vec<Event> = logout::resolve_sessions(inquiry, user_or_session)?
            .into_iter()
            .map(|scope| Event::On(scope, Action::Logout))
            .collect();
        Ok(Self::for_events(inquiry, &events, &WhatIf::default()))
    }

    /// Adapts the forecast to a command that names several units. The job is meant to reach the
    /// units of `batch`, so they no longer count as other units that it affects.
    pub(super) fn in_batch(mut self, inquiry: &Inquiry, batch: &[UnitId]) -> Self {
        // A unit of the batch that this restart leaves down still counts, since the operator asked
        // for it to be restarted.
        let reached = self
            .effects
            .affected
            .units()
            .iter()
            .filter(|affected| self.named.action != Action::Restart || !affected.ends_down())
            .map(|affected| &affected.unit);
        let at_risk = self.effects.affected.at_risk.iter().map(|at_risk| &at_risk.unit);
        self.effects.also_named = reached
            .chain(at_risk)
            .filter(|unit| **unit != self.named.unit && batch.contains(unit))
            .cloned()
            .collect();

        self.findings.retain(|finding| finding.code != other_units_affected::OTHER_UNITS_AFFECTED);
        self.findings.extend(other_units_affected::check(inquiry, &self.effects));
        finding::sort(&mut self.findings);
        self
    }

    /// Returns whether the forecast has a finding with this code.
    pub fn has_finding(&self, code: Code) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    /// Returns the findings that have one of these codes.
    pub fn into_findings(self, codes: &[Code]) -> impl Iterator<Item = Finding> {
        self.findings.into_iter().filter(|finding| codes.contains(&finding.code))
    }

    /// Returns the simulated stop of the named unit, or `None` if the event does not stop it.
    pub fn named_unit_stop(&self) -> Option<&UnitStop> {
        self.effects.affected.get(&self.named.unit)?.stop.as_ref()
    }
}

/// Returns all findings of a forecast, unsorted.
fn collect_findings(
    inquiry: &Inquiry,
    effects: &Effects,
    victims: &[Pid],
    what_if: &WhatIf,
) -> Vec<Finding> {
    // The pattern has no `..`, so whoever adds an effect has to decide on its findings. A long
    // `stop_time` is reported for each unit, as `slow-stop`.
    let Effects {
        affected,
        processes,
        ipc_losses,
        host_actions,
        named: all_named,
        also_named: _,
        stop_time: _,
    } = effects;
    let named = &all_named[0];
    let occasion = describe_named_event(all_named);

    let mut findings: Vec<Finding> =
        all_named.iter().filter_map(|named| refused::check(inquiry.host, named)).collect();
    findings.extend(package_manager_inside::check(inquiry, processes, &named.unit, &occasion));
    findings.extend(host_actions.iter().map(host_action::finding));

    if named.action == Action::Logout {
        // Whoever logs out expects their own processes to end, so the later findings do not apply.
        findings.extend(logout_kills::check(inquiry, processes, &named.unit, what_if));
        findings.extend(logout_removes_ipc::check(inquiry, affected));
        findings.extend(
            all_named.iter().find_map(|it| logout_locks_out::check(inquiry, affected, &it.unit)),
        );
        return findings;
    }
    if named.action == Action::Reload {
        findings.extend(reload_kills::check(inquiry, affected));
    }
    if named.action == Action::Crash {
        // The result is unused. Asking has the fact read, and the report needs it to say what an
        // OOM kill does.
        inquiry.teardown(&named.unit);
    }

    findings.extend(pending_job_findings(inquiry, &named.unit, what_if));
    findings.extend(restart_kills_orphans::check(inquiry, victims, &occasion));
    findings.extend(restart_kills_containers::check(inquiry, affected, &named.unit, &occasion));
    findings.extend(all_named.iter().flat_map(|named| named_unit_findings(inquiry, named)));
    findings.extend(caller_inside::check(inquiry, effects, named, &occasion));
    findings.extend(other_units_affected::check(inquiry, effects));
    for reached in affected.units() {
        // The units of other managers are left out, such as those that stop with
        // `user@UID.service`. So is a companion, whose faults are reported for the service that it
        // protects.
        if reached.unit.manager == named.unit.manager && !reached.unit.is_companion() {
            findings.extend(affected_unit_findings(inquiry, reached, &occasion));
        }
    }
    findings.extend(hazards::findings_for_risks(
        inquiry,
        processes.all(),
        &what_if.moved,
        &named.unit,
    ));
    findings.extend(hazards::findings_for_removed_ipc(inquiry, ipc_losses.iter()));
    findings
}

/// Returns what `unitscope check` also reports for a named unit, as far as it bears on the job.
fn named_unit_findings(inquiry: &Inquiry, named: &NamedUnit) -> Vec<Finding> {
    let copy_outside = || runs_outside_unit::check(inquiry, &named.unit);
    let findings = match named.action {
        Action::Restart => vec![copy_outside(), needs_reload::check(inquiry, &named.unit)],
        // The stop would succeed, and leave the daemon running.
        Action::Stop => vec![
            copy_outside()
                .filter(Finding::is_warning_or_worse)
                .map(|it| it.with_severity(Severity::Critical)),
        ],
        Action::Reload | Action::Crash | Action::Logout => Vec::new(),
    };
    findings.into_iter().flatten().filter(Finding::is_warning_or_worse).collect()
}

/// Returns the findings about a job that the unit has already.
fn pending_job_findings(inquiry: &Inquiry, unit: &UnitId, what_if: &WhatIf) -> Vec<Finding> {
    let Some(job) = PendingJob::find(inquiry, unit) else {
        return Vec::new();
    };
    let findings =
        [waits_for_itself::check(inquiry, unit, &job), job_waiting::check(inquiry, unit, &job)];
    // A rescue that moves out every process that the job waits for ends the wait.
    findings
        .into_iter()
        .flatten()
        .filter(|finding| {
            finding.pids.is_empty() || finding.pids.iter().any(|pid| !what_if.moved.contains(pid))
        })
        .collect()
}

/// Returns the findings about the stop and the next start of one unit that the event reaches.
fn affected_unit_findings(
    inquiry: &Inquiry,
    affected: &AffectedUnit,
    occasion: &str,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    // A companion acts only when a job stops its service, so its flaws do not matter in a crash.
    if let Some(finding) = protection_broken::check(inquiry, &affected.unit)
        && affected.stops()
        && !affected.has_failed
    {
        findings.push(finding);
    }
    // The processes that make a stop slow may be reported already: as holding up the stop that has
    // begun, or as victims to be moved out.
    let cause = if progress::stop_under_way(inquiry, &affected.unit).is_some() {
        job_waiting::JOB_WAITING
    } else {
        restart_kills_orphans::RESTART_KILLS_ORPHANS
    };
    findings.extend(
        slow_stop::check(inquiry, affected).map(|it| it.follows_from(cause, &affected.unit)),
    );
    findings.extend(run_in_progress::check(inquiry, affected, occasion));
    if let Some(start_checks) = &affected.start {
        findings.extend(cannot_start::check(inquiry, &affected.unit, start_checks));
    }
    findings
}

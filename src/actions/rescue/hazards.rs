//! The findings (warnings) of a move: what still reaches a process after it has been moved, and
//! which limits and filters the process leaves behind.
//!
//! A move takes processes out of their unit into new scopes, so that the unit's stop spares them.
//! It is also called a rescue. To see what still reaches them, the stop is simulated with the move
//! assumed (`WhatIf`). That gives each process a fate, such as dying or surviving, and its risks:
//! the things other than systemd's signals that may end or break it, such as a stop command or a
//! closed pipe.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::move_plan::MovePlan;
use crate::forecast::effects::Effects;
use crate::forecast::fate::{Fate, ProcessOutcome};
use crate::forecast::risks::ExecLine;
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{ActiveState, Exec, Limits, Pid, Restart, UnitId, UnitKind};
use crate::impact::findings::action_codes::{
    FILTERS_DROPPED, LIMITS_DROPPED, MEMORY_STAYS, NAMESPACE_ENDS,
};
use crate::impact::findings::hazards::{
    PARENT_IN_UNIT, REMOVED_IPC, STOP_COMMAND, UNIT_STOPS, code_if_unavoidable,
    findings_for_removed_ipc, findings_for_risks,
};
use crate::impact::wording::fate::describe_fate;
use crate::output::finding::{Code, Finding, Severity};
use crate::query::{Inquiry, logins, protection, rescues};
use crate::text::{escape_unprintable, words};

/// The directives that limit a cgroup's memory.
const MEMORY_LIMITS: [&str; 3] = ["MemoryMax=", "MemoryHigh=", "MemoryLimit="];

/// Returns findings for what still reaches the moved processes when the units that they leave stop.
pub fn at_later_stops(inquiry: &Inquiry, moves: &MovePlan) -> Vec<Finding> {
    let what_if = moves.what_if();
    let mut findings = risks_to_already_moved(inquiry, moves, &what_if);
    for (unit, pids) in leavers_by_unit(inquiry, moves) {
        findings.extend(at_stop_of(inquiry, unit, &pids, &what_if));
    }
    findings
}

/// Returns findings for the limits and filters of the cgroups that the moved processes leave.
pub fn settings_left_behind(inquiry: &Inquiry, moves: &MovePlan) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (unit, pids) in leavers_by_unit(inquiry, moves) {
        for holder in &protection::enclosing_units(inquiry, unit) {
            let Some(limits) = inquiry.limits(holder) else { continue };
            let left = LeftCgroup { unit, holder, limits, pids: &pids };
            findings.extend(left.limits_dropped(inquiry));
            findings.extend(left.memory_stays(inquiry));
            findings.extend(left.filters_dropped(inquiry));
        }
    }
    findings
}

/// Raises to critical the findings about harm that a rescue cannot prevent. The point of the rescue
/// is that the process survives, so such harm is as bad as killing a process that was never
/// rescued.
pub fn escalate_unavoidable_harm(inquiry: &Inquiry, effects: &Effects, findings: &mut [Finding]) {
    let mut codes = BTreeSet::new();
    for outcome in effects.processes.all() {
        if !outcome.is_moved && rescues::undo_record_for_process(inquiry, outcome.pid).is_none() {
            continue;
        }
        let risks = outcome.fate.risks().iter();
        codes.extend(risks.filter_map(|risk| code_if_unavoidable(inquiry, outcome.pid, risk)));
        // A moved process that dies all the same is reported under this code, by `still_dies`.
        if matches!(outcome.fate, Fate::Dies(_)) {
            codes.insert(NAMESPACE_ENDS);
        }
        if effects.ipc_losses.iter().any(|(pid, _)| *pid == outcome.pid) {
            codes.insert(REMOVED_IPC);
        }
    }
    for finding in findings.iter_mut().filter(|finding| codes.contains(&finding.code)) {
        finding.severity = Severity::Critical;
    }
}

/// Returns, for each unit that the move takes processes from, the processes that leave the unit.
fn leavers_by_unit<'h>(inquiry: &Inquiry<'h>, moves: &MovePlan) -> BTreeMap<&'h UnitId, Vec<Pid>> {
    let mut by_unit: BTreeMap<&UnitId, Vec<Pid>> = BTreeMap::new();
    for process in moves.pids().filter_map(|pid| inquiry.host.process(pid)) {
        by_unit.entry(&process.unit).or_default().push(process.pid);
    }
    by_unit
}

/// Simulates the stop of a unit that processes have left.
fn simulate_later_stop(inquiry: &Inquiry, unit: &UnitId, what_if: &WhatIf) -> Effects {
    let effects = simulate(inquiry, &[Event::On(unit.clone(), Action::Stop)], what_if);
    if effects.named.iter().all(|named| named.rejection.is_none()) {
        return effects;
    }
    // A unit that refuses a manual stop still stops with the host, or with a unit that it requires.
    simulate(inquiry, &[Event::StopAlone(unit.clone())], what_if)
}

/// Returns findings for the risks that earlier moves have left, from the stops of the units that
/// the processes were rescued from.
fn risks_to_already_moved(inquiry: &Inquiry, moves: &MovePlan, what_if: &WhatIf) -> Vec<Finding> {
    let pids: BTreeSet<Pid> = moves.already_moved_pids().collect();
    let records = pids.iter().filter_map(|pid| rescues::undo_record_for_process(inquiry, *pid));
    let origins: BTreeSet<&UnitId> =
        records.flat_map(|rescue| &rescue.origins).map(|origin| &origin.unit).collect();

    let mut findings = Vec::new();
    for unit in origins.into_iter().filter(|unit| !inquiry.is_absent(unit)) {
        let effects = simulate_later_stop(inquiry, unit, what_if);
        let outcomes = pids.iter().filter_map(|pid| effects.processes.get(*pid));
        findings.extend(findings_for_risks(
            inquiry,
            outcomes,
            &pids.iter().copied().collect(),
            unit,
        ));
    }
    findings
}

/// Returns findings for what the stop of `unit` still does to `pids`, the processes that leave the
/// unit.
fn at_stop_of(inquiry: &Inquiry, unit: &UnitId, pids: &[Pid], what_if: &WhatIf) -> Vec<Finding> {
    let effects = simulate_later_stop(inquiry, unit, what_if);
    let outcomes: Vec<&ProcessOutcome> =
        pids.iter().filter_map(|pid| effects.processes.get(*pid)).collect();

    let mut findings = findings_for_risks(inquiry, outcomes.iter().copied(), &what_if.moved, unit);
    if let Some(about_parent) = parent_stays(inquiry, unit, pids) {
        // This finding holds whether or not the parent has a signal handler, so it says more than
        // the forecast's finding with the same code.
        findings.retain(|finding| finding.code != about_parent.code);
        findings.push(about_parent);
    }
    let ipc_losses = effects.ipc_losses.iter().filter(|(pid, _)| pids.contains(pid));
    findings.extend(findings_for_removed_ipc(inquiry, ipc_losses));
    findings.extend(outcomes.iter().find_map(|outcome| still_dies(inquiry, unit, outcome)));
    // If the simulation has found a harmful command, the broader search would only repeat it.
    if findings.iter().all(|finding| finding.code != STOP_COMMAND) {
        findings.extend(command_may_kill(inquiry, unit, pids));
    }
    findings.extend(unit_left_empty(inquiry, unit, pids));
    findings
}

/// Returns a finding if a moved process dies with the unit all the same, as in a PID namespace
/// whose first process stays.
fn still_dies(inquiry: &Inquiry, unit: &UnitId, outcome: &ProcessOutcome) -> Option<Finding> {
    // Risks have findings of their own, and an unknown fate has made the plan incomplete.
    if !matches!(outcome.fate, Fate::Dies(_)) {
        return None;
    }
    let message = format!(
        "{} still dies with {unit}: {}.",
        inquiry.label(outcome.pid),
        describe_fate(inquiry.host, outcome)
    );
    let finding = Finding::new(NAMESPACE_ENDS, unit, message).pids([outcome.pid]);
    Some(finding.advice("Move the first process of that namespace instead."))
}

/// Returns a finding if a stop or start command of the unit may kill the moved processes. This also
/// covers the commands that a stop would not run now: those of a unit that is stopped, and those
/// that run before a start.
fn command_may_kill(inquiry: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    if unit.kind() != UnitKind::Service {
        return None;
    }
    let settings = inquiry.stop_settings(unit)?;
    let lines = [
        ExecLine::read_all(inquiry, unit, &settings.exec_stop),
        ExecLine::read_all(inquiry, unit, &settings.exec_stop_post),
        ExecLine::before_start(inquiry, unit),
    ];
    let is_from_unit = true;
    let commands: Vec<Exec> = lines
        .into_iter()
        .flatten()
        .filter(|line| pids.iter().any(|pid| line.may_reach(inquiry, unit, *pid, is_from_unit)))
        .map(|line| line.exec)
        .collect();
    if commands.is_empty() {
        return None;
    }
    let message = format!(
        "{unit} runs {} when it next stops or starts, which may kill {}.",
        Exec::summarize(&commands),
        inquiry.labels(pids)
    );
    let finding = Finding::new(STOP_COMMAND, unit, message).pids(pids.iter().copied());
    Some(finding.advice("Read that command before then."))
}

/// Returns a finding if the parent of a moved process stays in the unit. A service manager or a
/// part of a login does not count as such a parent.
fn parent_stays(inquiry: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    let leaving: FxHashSet<Pid> = pids.iter().copied().collect();
    let (child, parent) = pids
        .iter()
        .filter_map(|pid| Some((*pid, inquiry.host.stat(*pid)?.ppid)))
        .find(|&(_, parent)| {
            !leaving.contains(&parent)
                && !inquiry.is_service_manager(parent)
                && inquiry.tree(unit).get(parent).is_some()
                && !logins::is_login_infrastructure(inquiry, parent)
        })?;
    let message = format!(
        "The parent of {}, {}, stays in {unit} and may kill it on its way out.",
        inquiry.label(child),
        inquiry.label(parent)
    );
    let evidence =
        "A parent-death signal or a kill of the process group cannot be seen from outside.";
    let advice =
        "Move the parent too if you can, or start the process again under a unit of its own.";
    let finding = Finding::new(PARENT_IN_UNIT, unit, message).pids([child]);
    Some(finding.evidence([evidence.to_owned()]).advice(advice))
}

/// Returns a finding if the move takes the last processes of a running unit, which systemd then
/// stops.
fn unit_left_empty(inquiry: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    let is_emptied = pids.len() == inquiry.tree(unit).members.len()
        && matches!(unit.kind(), UnitKind::Service | UnitKind::Scope);
    if !is_emptied {
        return None;
    }
    let state = inquiry.state(unit)?;
    if state.has_stopped() || state.active == ActiveState::Deactivating {
        return None;
    }
    let settings = inquiry.stop_settings(unit)?;
    if settings.remain_after_exit {
        return None;
    }

    let message = format!("{unit} has no main process and would be left empty, so it ends.");
    let mut finding = Finding::new(UNIT_STOPS, unit, message).pids(pids.iter().copied());
    if settings.restart == Restart::Always {
        finding = finding
            .evidence(["With Restart=always, systemd then starts a second copy.".to_owned()]);
    }
    Some(finding.advice("If this process is the unit's own daemon, leave it there."))
}

/// A cgroup whose settings stop applying to the processes that are moved.
struct LeftCgroup<'c> {
    /// The unit that the processes leave.
    unit: &'c UnitId,
    /// The unit that has the settings: `unit` itself, or a unit whose cgroup contains it.
    holder: &'c UnitId,
    limits: &'c Limits,
    pids: &'c [Pid],
}

impl LeftCgroup<'_> {
    fn finding(&self, code: Code, message: String, advice: &str) -> Finding {
        Finding::new(code, self.unit, message).pids(self.pids.iter().copied()).advice(advice)
    }

    fn limits_dropped(&self, inquiry: &Inquiry) -> Option<Finding> {
        let Self { holder, limits, pids, .. } = *self;
        if limits.resources.is_empty() {
            return None;
        }
        let message = format!(
            "{} leaves {} of {holder} behind.",
            inquiry.labels(pids),
            words::list(&limits.resources)
        );
        let advice =
            "Afterwards, give the scope limits of its own with `systemctl set-property --runtime`.";
        Some(self.finding(LIMITS_DROPPED, message, advice))
    }

    /// Returns a finding if the cgroup has a memory limit, because the kernel leaves each page
    /// charged to the cgroup that first touched it.
    fn memory_stays(&self, inquiry: &Inquiry) -> Option<Finding> {
        let Self { holder, limits, pids, .. } = *self;
        let limit = limits
            .resources
            .iter()
            .find(|limit| MEMORY_LIMITS.iter().any(|key| limit.as_str().starts_with(key)))?;
        let message = format!(
            "The memory that {} {} now stays charged to {holder}, which has {limit}.",
            inquiry.labels(pids),
            words::singular_or_plural(pids, "uses", "use")
        );
        let advice =
            "If it is near that limit, raise it until the moved process has been started anew.";
        Some(self.finding(MEMORY_STAYS, message, advice))
    }

    fn filters_dropped(&self, inquiry: &Inquiry) -> Option<Finding> {
        let Self { holder, limits, pids, .. } = *self;
        if limits.filters.is_empty() {
            return None;
        }
        let filters: Vec<&str> =
            limits.filters.iter().map(|filter| filter.as_str().trim_end_matches('=')).collect();
        let message = format!(
            "The move lifts {} out of a sandbox: it leaves {} of {holder} behind.",
            inquiry.labels(pids),
            escape_unprintable(words::list(&filters).as_bytes())
        );
        let advice = "Go ahead only if you trust this process with the network and devices.";
        Some(self.finding(FILTERS_DROPPED, message, advice))
    }
}

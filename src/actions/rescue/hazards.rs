//! What a move does not help against, and what it costs.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::plan::{self, MovePlan, NewScope};
use crate::forecast::effects::Effects;
use crate::forecast::fate::{Fate, ProcessOutcome};
use crate::forecast::risks::ExecLine;
use crate::forecast::scenario::WhatIf;
use crate::host::{ActiveState, Exec, Limits, Pid, Restart, State, UnitId, UnitKind};
use crate::impact::findings::hazards::{incurable, of_ties, removed_ipc};
use crate::impact::wording::fate::reason;
use crate::output::finding::{Code, Finding, Severity};
use crate::query::Inquiry;
use crate::query::logins;
use crate::query::protection;
use crate::query::rescues;
use crate::text::{escape, words};

/// What still reaches the moved processes when the units that they leave stop.
pub fn of_later_stops(inquiry: &Inquiry, relocation: &MovePlan) -> Vec<Finding> {
    let what_if = relocation.afterwards();
    let mut hazards = of_earlier_moves(inquiry, relocation, &what_if);
    for (unit, pids) in plan::departures(inquiry, &relocation.scopes) {
        let effects = plan::later_stop(inquiry, unit, &what_if);
        let outcomes: Vec<&ProcessOutcome> =
            pids.iter().filter_map(|pid| effects.processes.get(*pid)).collect();
        let mut found = of_ties(inquiry, outcomes.iter().copied(), &what_if.moved, unit);
        if let Some(parent) = parent_stays(inquiry, unit, &pids) {
            // That holds with or without a handler, so it says more.
            found.retain(|hazard| hazard.code != parent.code);
            found.push(parent);
        }
        let losses = effects.lose_ipc.iter().filter(|(pid, _)| pids.contains(pid));
        found.extend(removed_ipc(inquiry, losses));
        found.extend(outcomes.iter().find_map(|outcome| still_dies(inquiry, unit, outcome)));
        if found.iter().all(|hazard| hazard.code != Code::StopCommand) {
            found.extend(later_stop_command(inquiry, unit, &pids));
        }
        found.extend(unit_ends(inquiry, unit, &pids));
        hazards.extend(found);
    }
    hazards
}

/// A restart or a stop that would harm a rescued process in spite of its move is as critical as one that ends an orphan.
pub fn mark_the_incurable(inquiry: &Inquiry, effects: &Effects, findings: &mut [Finding]) {
    let is_rescued = |outcome: &&ProcessOutcome| {
        outcome.is_moved || rescues::rescue_of(inquiry, outcome.pid).is_some()
    };
    let mut codes = BTreeSet::new();
    for outcome in effects.processes.all().iter().filter(is_rescued) {
        let ties = outcome.fate.ties().iter();
        codes.extend(ties.filter_map(|tie| incurable(inquiry, outcome.pid, tie)));
        if matches!(outcome.fate, Fate::Dies(_)) {
            codes.insert(Code::NamespaceEnds);
        }
        if effects.lose_ipc.iter().any(|(pid, _)| *pid == outcome.pid) {
            codes.insert(Code::RemovedIpc);
        }
    }
    for finding in findings.iter_mut().filter(|finding| codes.contains(&finding.code)) {
        finding.severity = Severity::Critical;
    }
}

/// The ties that are left to the units that the settled processes came from.
fn of_earlier_moves(inquiry: &Inquiry, relocation: &MovePlan, what_if: &WhatIf) -> Vec<Finding> {
    let settled: BTreeSet<Pid> = relocation.settled.iter().map(|(pid, _)| *pid).collect();
    let records = settled.iter().filter_map(|pid| rescues::rescue_of(inquiry, *pid));
    let origins: BTreeSet<&UnitId> =
        records.flat_map(|rescue| &rescue.origins).map(|origin| &origin.unit).collect();
    let mut hazards = Vec::new();
    for unit in origins.into_iter().filter(|unit| !inquiry.is_absent(unit)) {
        let effects = plan::later_stop(inquiry, unit, what_if);
        let outcomes = settled.iter().filter_map(|pid| effects.processes.get(*pid));
        hazards.extend(of_ties(inquiry, outcomes, &settled.iter().copied().collect(), unit));
    }
    hazards
}

/// The limits and filters that stay behind.
pub fn of_leaving_cgroups(inquiry: &Inquiry, scopes: &[NewScope]) -> Vec<Finding> {
    let departures = plan::departures(inquiry, scopes).into_iter();
    departures.flat_map(|(unit, pids)| cgroup_settings(inquiry, unit, &pids)).collect()
}

fn still_dies(inquiry: &Inquiry, unit: &UnitId, outcome: &ProcessOutcome) -> Option<Finding> {
    match outcome.fate {
        Fate::Dies(_) => {
            let message = format!(
                "{} still dies with {unit}: {}.",
                inquiry.label(outcome.pid),
                reason(inquiry.host, outcome)
            );
            Some(
                Finding::new(Code::NamespaceEnds, unit, message)
                    .pids([outcome.pid])
                    .advice("Move the first process of that namespace instead."),
            )
        }
        // Ties have their own hazards, and an unknown fate has made the plan incomplete.
        Fate::AtRisk(..) | Fate::Unknown(_) | Fate::Survives(_) => None,
    }
}

/// The commands that a stop would not run now: those of a unit that is stopped, and those before a start.
fn later_stop_command(inquiry: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    let settings =
        (unit.kind() == UnitKind::Service).then(|| inquiry.stop_settings(unit)).flatten()?;
    let lines = [
        ExecLine::all(inquiry, unit, &settings.exec_stop),
        ExecLine::all(inquiry, unit, &settings.exec_stop_post),
        ExecLine::before_start(inquiry, unit),
    ];
    let reaching = lines
        .into_iter()
        .flatten()
        .filter(|line| pids.iter().any(|pid| line.may_reach(inquiry, unit, *pid, true)));
    let commands: Vec<Exec> = reaching.map(|line| line.exec).collect();
    (!commands.is_empty()).then(|| {
        let message = format!(
            "{unit} runs {} when it next stops or starts, which may kill {}.",
            Exec::line_of(&commands),
            inquiry.labels(pids)
        );
        Finding::new(Code::StopCommand, unit, message)
            .pids(pids.iter().copied())
            .advice("Read that command before then.")
    })
}

fn parent_stays(inquiry: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    let leaving: FxHashSet<Pid> = pids.iter().copied().collect();
    let stays = |parent: &Pid| {
        !leaving.contains(parent)
            && !inquiry.is_service_manager(*parent)
            && inquiry.tree(unit).get(*parent).is_some()
            && !logins::is_part_of_a_login(inquiry, *parent)
    };
    let (child, parent) = pids.iter().find_map(|pid| {
        Some((*pid, inquiry.host.stat(*pid).map(|stat| stat.ppid).filter(stays)?))
    })?;
    let message = format!(
        "The parent of {}, {}, stays in {unit} and may kill it on its way out.",
        inquiry.label(child),
        inquiry.label(parent)
    );
    let finding = Finding::new(Code::ParentInUnit, unit, message).evidence([
        "A parent-death signal or a kill of the process group cannot be seen from outside."
            .to_owned(),
    ]);
    Some(finding.pids([child]).advice(
        "Move the parent too if you can, or start the process again under a unit of its own.",
    ))
}

fn unit_ends(inquiry: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Option<Finding> {
    let is_emptied = pids.len() == inquiry.tree(unit).members.len()
        && matches!(unit.kind(), UnitKind::Service | UnitKind::Scope);
    let is_ending =
        |state: &State| state.has_stopped() || state.active == ActiveState::Deactivating;
    if !is_emptied
        || is_ending(inquiry.state(unit)?)
        || inquiry.stop_settings(unit)?.remain_after_exit
    {
        return None;
    }
    let message = format!("{unit} has no main process and would be left empty, so it ends.");
    let restarts = (inquiry.stop_settings(unit)?.restart == Restart::Always)
        .then(|| "With Restart=always, systemd then starts a second copy.".to_owned());
    Some(
        Finding::new(Code::UnitStops, unit, message)
            .pids(pids.iter().copied())
            .evidence(restarts)
            .advice("If this process is the unit's own daemon, leave it there."),
    )
}

fn cgroup_settings(inquiry: &Inquiry, unit: &UnitId, pids: &[Pid]) -> Vec<Finding> {
    let holders = protection::cgroups_around(inquiry, unit);
    let mut hazards = Vec::new();
    for (holder, limits) in
        holders.iter().filter_map(|holder| Some((holder, inquiry.limits(holder)?)))
    {
        if !limits.resources.is_empty() {
            let message = format!(
                "{} leaves {} of {holder} behind.",
                inquiry.labels(pids),
                words::list(&limits.resources)
            );
            hazards.push(
                Finding::new(Code::LimitsDropped, unit, message)
                    .pids(pids.iter().copied())
                    .advice("Afterwards, give the scope limits of its own with `systemctl set-property --runtime`."),
            );
        }
        hazards.extend(memory_stays(inquiry, unit, holder, limits, pids));
        if !limits.filters.is_empty() {
            let filters: Vec<&str> = limits
                .filters
                .iter()
                .map(|filter| filter.keyword().trim_end_matches('='))
                .collect();
            let message = format!(
                "The move lifts {} out of a sandbox: it leaves {} of {holder} behind.",
                inquiry.labels(pids),
                escape(words::list(&filters).as_bytes())
            );
            hazards.push(
                Finding::new(Code::FiltersDropped, unit, message)
                    .pids(pids.iter().copied())
                    .advice(
                        "Go ahead only if you trust this process with the network and devices.",
                    ),
            );
        }
    }
    hazards
}

/// The kernel leaves each page with the cgroup that first touched it.
fn memory_stays(
    inquiry: &Inquiry,
    unit: &UnitId,
    holder: &UnitId,
    limits: &Limits,
    pids: &[Pid],
) -> Option<Finding> {
    let keys = ["MemoryMax=", "MemoryHigh=", "MemoryLimit="];
    let limit = limits
        .resources
        .iter()
        .find(|limit| keys.iter().any(|key| limit.keyword().starts_with(key)))?;
    let message = format!(
        "The memory that {} {} now stays charged to {holder}, which has {limit}.",
        inquiry.labels(pids),
        words::agree(pids, "uses", "use")
    );
    let finding = Finding::new(Code::MemoryStays, unit, message).pids(pids.iter().copied());
    Some(finding.advice(
        "If it is near that limit, raise it until the moved process has been started anew.",
    ))
}

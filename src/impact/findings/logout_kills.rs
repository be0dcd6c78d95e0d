//! The `logout-kills` finding: a logout ends a *long-lived* process tree, which is one that
//! somebody meant to keep running. Examples are a command started with nohup, a background shell
//! job and a user's own service. A tree is represented by its root, the topmost process.

use std::collections::BTreeMap;
use std::time::Duration;

use super::hazards;
use crate::forecast::affected::JobReason;
use crate::forecast::direct_effects::PossiblyFatalEffect;
use crate::forecast::effects::ProcessOutcomes;
use crate::forecast::fate::{CauseOfDeath, Fate, ProcessOutcome};
use crate::forecast::risks::risk::Risk;
use crate::forecast::scenario::WhatIf;
use crate::host::{Pid, UnitId};
use crate::impact::long_lived;
use crate::impact::wording::fate::describe_fate;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{enable_linger, unitscope};
use crate::query::Inquiry;
use crate::text::words;

/// The finding for a logout that ends something which was meant to outlive it.
pub const LOGOUT_KILLS: Code = Code {
    rank: 240,
    name: "logout-kills",
    label: Some("logout kills"),
    severity: Severity::Warning,
    documentation: "A logout ends, or may end, something that was meant to keep running: a \
        detached process, a background shell job or a user's own unit. Depending on the cause that \
        the message gives, disown the shell job, move the process with `unitscope move`, or enable \
        lingering. `check` reports this too, except for desktop sessions and for processes that \
        only the terminal's hang-up ends. It also reports what the end of an idle login kills, under \
        StopIdleSessionSec.",
};

/// The way in which a logout ends a process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogoutCause {
    /// The terminal hangs up, and the process gets SIGHUP.
    Hangup,
    /// logind stops the session's scope, because of `KillUserProcesses=yes`.
    KillUserProcesses,
    /// logind stops the session's scope once the login has been idle for this
    /// `StopIdleSessionSec=`.
    IdleTimeout(Duration),
    /// The manager of the user with this UID stops after the user's last session.
    UserManagerStops(u32),
}

/// A long-lived process tree that a logout ends or may end.
struct EndedTree<'o> {
    root: Pid,
    /// The outcome of the first process in the tree that the logout reaches.
    outcome: &'o ProcessOutcome,
}

/// Returns the findings about the long-lived trees in a simulated logout from `session`. The trees
/// that end get one finding for each cause and unit. The trees that survive get findings for any
/// other harm, such as a broken pipe.
pub fn check(
    inquiry: &Inquiry,
    outcomes: &ProcessOutcomes,
    session: &UnitId,
    what_if: &WhatIf,
) -> Vec<Finding> {
    let mut ended: BTreeMap<(LogoutCause, &UnitId), Vec<EndedTree>> = BTreeMap::new();
    let mut survivors = Vec::new();
    for root in long_lived::roots_at_logout(inquiry, outcomes) {
        let tree = outcomes_in_tree(inquiry, outcomes, root);
        if let Some((cause, outcome)) =
            tree.iter().find_map(|outcome| Some((logout_cause(inquiry, outcome)?, *outcome)))
            && let Some(process) = inquiry.host.process(root)
        {
            ended.entry((cause, &process.unit)).or_default().push(EndedTree { root, outcome });
        } else {
            survivors.extend(tree);
        }
    }

    let mut findings = Vec::new();
    for ((cause, unit), trees) in ended {
        let roots: Vec<Pid> = trees.iter().map(|tree| tree.root).collect();
        let is_certain = trees.iter().all(|tree| tree.outcome.is_targeted);
        let fates = trees.iter().map(|EndedTree { outcome, .. }| {
            format!("{}: {}.", inquiry.label(outcome.pid), describe_fate(inquiry.host, outcome))
        });
        findings.push(finding(inquiry, unit, &roots, cause, is_certain).details(fates));
    }
    findings.extend(hazards::findings_for_risks(inquiry, survivors, &what_if.moved, session));
    findings
}

/// Returns the finding for the trees with these `roots` in the unit.
pub fn finding(
    inquiry: &Inquiry,
    unit: &UnitId,
    roots: &[Pid],
    cause: LogoutCause,
    is_certain: bool,
) -> Finding {
    let verb = if is_certain { "ends" } else { "may end" };
    let host = inquiry.host;
    let explanation = match cause {
        LogoutCause::Hangup => "the terminal hangs up, and SIGHUP is not ignored".to_owned(),
        LogoutCause::KillUserProcesses => {
            "logind kills what is left in a closed session (KillUserProcesses)".to_owned()
        }
        LogoutCause::IdleTimeout(limit) => {
            format!(
                "logind stops a whole session that has been idle for {} (StopIdleSessionSec)",
                words::duration(limit)
            )
        }
        LogoutCause::UserManagerStops(uid) => {
            let user = host.machine.user_name(uid);
            format!("the manager of {user}, who does not linger, stops after the last session")
        }
    };
    let event =
        if matches!(cause, LogoutCause::IdleTimeout(_)) { "An idle login" } else { "A logout" };
    let message = format!("{event} {verb} {}: {explanation}.", inquiry.labels(roots));

    let finding = Finding::new(LOGOUT_KILLS, unit, message).pids(roots.iter().copied());
    match cause {
        LogoutCause::Hangup => finding.advice(
            "Run `disown -h` in the job's shell, or start the job again with `systemd-run`.",
        ),
        LogoutCause::KillUserProcesses | LogoutCause::IdleTimeout(_) => {
            finding.fix_command(unitscope(host, "move", roots))
        }
        LogoutCause::UserManagerStops(uid) => finding.fix_command(enable_linger(host, uid)),
    }
}

/// Returns the outcomes of `root` and of its descendants in the same unit, parents first. The
/// running unitscope is left out.
fn outcomes_in_tree<'o>(
    inquiry: &Inquiry,
    outcomes: &'o ProcessOutcomes,
    root: Pid,
) -> Vec<&'o ProcessOutcome> {
    let host = inquiry.host;
    let unit = host.process(root).map(|process| &process.unit);
    let pids = inquiry.subtree(root, |pid| {
        host.process(pid).map(|process| &process.unit) == unit && Some(pid) != host.machine.own_pid
    });
    pids.into_iter().filter_map(|pid| outcomes.get(pid)).collect()
}

/// Returns how the logout ends or may end the process, or `None` if the logout leaves it alone.
fn logout_cause(inquiry: &Inquiry, outcome: &ProcessOutcome) -> Option<LogoutCause> {
    use PossiblyFatalEffect::{LeaderMayExit, ShellJob};
    let manager_uid = inquiry.host.process(outcome.pid)?.unit.manager.uid();
    match (&outcome.fate, outcome.fate.risks().first()) {
        // A direct effect is what the event does without any unit's stop. For a logout that is the
        // hang-up.
        (Fate::Dies(CauseOfDeath::DirectEffect(_)), _)
        | (_, Some(Risk::DirectEffect(ShellJob(_) | LeaderMayExit(_)))) => {
            Some(LogoutCause::Hangup)
        }
        (_, Some(Risk::UnitMayStop(_, JobReason::LastSessionEnds(_)))) => {
            manager_uid.map(LogoutCause::UserManagerStops)
        }
        // systemd signals the process, in the stop of either the session's scope or the user's
        // manager.
        _ if outcome.is_targeted => {
            Some(manager_uid.map_or(LogoutCause::KillUserProcesses, LogoutCause::UserManagerStops))
        }
        _ => None,
    }
}

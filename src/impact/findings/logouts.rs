//! What a logout takes that was started to last: a session's jobs, a user's units, and a service's shared memory.

use std::collections::{BTreeMap, BTreeSet};

use super::{hazards, victims};
use crate::forecast::affected::JobReason;
use crate::forecast::direct_effects::PossiblyFatalEffect;
use crate::forecast::effects::{Effects, ProcessOutcomes};
use crate::forecast::fate::{CauseOfDeath, Fate, ProcessOutcome};
use crate::forecast::risks::risk::Risk;
use crate::forecast::scenario::WhatIf;
use crate::host::{Manager, Pid, UnitId, UnitKind};
use crate::impact::wording::fate::reason;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{enable_linger, unitscope};
use crate::query::Inquiry;
use crate::query::logins;
use crate::query::rescues;
use crate::query::roles::Role;
use crate::text::words;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Means {
    Hangup,
    Logind,
    ManagerStops(u32),
}

/// The roots of a session's orphans and background jobs.
pub fn jobs_in(inquiry: &Inquiry, session: &UnitId) -> Vec<Pid> {
    let tree = inquiry.tree(session);
    let others = tree.members.iter().filter(|member| {
        member.role == Role::Member && Some(member.pid) != inquiry.host.machine.caller
    });
    let mut roots = victims::within(inquiry, session, |_| true);
    roots.extend(
        others.map(|member| member.pid).filter(|pid| logins::heads_a_background_job(inquiry, *pid)),
    );
    roots
}

pub fn roots_of(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let tree = inquiry.tree(unit);
    let roots = tree
        .members
        .iter()
        .filter(|member| member.depth == 0 && Some(member.pid) != inquiry.host.machine.caller);
    roots.map(|member| member.pid).collect()
}

/// The roots of all that was started to last, in the units that have a listed process.
fn lasting(inquiry: &Inquiry, processes: &ProcessOutcomes) -> Vec<Pid> {
    let homes: BTreeSet<&UnitId> = processes
        .all()
        .iter()
        .filter_map(|outcome| Some(&inquiry.host.process(outcome.pid)?.unit))
        .collect();
    let roots = |home: &UnitId| match home.manager {
        _ if home.is_login_session() => jobs_in(inquiry, home),
        Manager::User(_) if !logins::is_a_users_daemon(inquiry, home) => Vec::new(),
        Manager::System if home.runs_manager().is_some() => Vec::new(),
        _ => roots_of(inquiry, home),
    };
    homes.into_iter().flat_map(roots).collect()
}

fn family<'o>(
    inquiry: &Inquiry,
    processes: &'o ProcessOutcomes,
    root: Pid,
) -> Vec<&'o ProcessOutcome> {
    let home = |pid: Pid| inquiry.host.process(pid).map(|process| &process.unit);
    let pids = inquiry
        .subtree(root, |pid| home(pid) == home(root) && Some(pid) != inquiry.host.machine.caller);
    pids.into_iter().filter_map(|pid| processes.get(pid)).collect()
}

/// `None` if the logout does not go for it.
fn means(inquiry: &Inquiry, outcome: &ProcessOutcome) -> Option<Means> {
    let user = inquiry.host.process(outcome.pid)?.unit.manager.uid();
    match (&outcome.fate, outcome.fate.ties().first()) {
        (Fate::Dies(CauseOfDeath::Struck(_)), _)
        | (
            _,
            Some(Risk::DirectEffect(
                PossiblyFatalEffect::JobOf(_) | PossiblyFatalEffect::LeaderMayExit(_),
            )),
        ) => Some(Means::Hangup),
        (_, Some(Risk::Threat(_, JobReason::LastSessionEnds(_)))) => user.map(Means::ManagerStops),
        _ => outcome.is_targeted.then(|| user.map_or(Means::Logind, Means::ManagerStops)),
    }
}

/// The lasting roots that it ends.
pub fn victims(inquiry: &Inquiry, processes: &ProcessOutcomes) -> Vec<Pid> {
    let mut roots = lasting(inquiry, processes);
    roots.retain(|root| processes.is_targeted(*root));
    roots
}

pub fn in_forecast(
    inquiry: &Inquiry,
    effects: &Effects,
    session: &UnitId,
    what_if: &WhatIf,
) -> Vec<Finding> {
    let mut hit: BTreeMap<(Means, &UnitId), Vec<(Pid, &ProcessOutcome)>> = BTreeMap::new();
    let mut spared = Vec::new();
    for root in lasting(inquiry, &effects.processes) {
        let family = family(inquiry, &effects.processes, root);
        let first_hit =
            family.iter().find_map(|outcome| Some((means(inquiry, outcome)?, *outcome)));
        match first_hit.zip(inquiry.host.process(root)) {
            Some(((means, outcome), process)) => {
                hit.entry((means, &process.unit)).or_default().push((root, outcome));
            }
            None => spared.extend(family),
        }
    }
    let describe = |((means, home), found): ((Means, &UnitId), Vec<(Pid, &ProcessOutcome)>)| {
        let roots: Vec<Pid> = found.iter().map(|(root, _)| *root).collect();
        let is_certain = found.iter().all(|(_, outcome)| outcome.is_targeted);
        let evidence = found.iter().map(|(_, outcome)| {
            format!("{}: {}.", inquiry.label(outcome.pid), reason(inquiry.host, outcome))
        });
        kills(inquiry, home, &roots, means, if is_certain { "ends" } else { "may end" })
            .evidence(evidence)
    };
    let mut findings: Vec<Finding> = hit.into_iter().map(describe).collect();
    findings.extend(hazards::of_ties(inquiry, spared, &what_if.moved, session));
    let departed = &effects.affected.departed;
    for unit in inquiry.host.sorted_units().into_iter().filter(|_| !departed.is_empty()) {
        findings.extend(removes_ipc(inquiry, &unit.id, &|uid| departed.contains(&uid)));
    }
    findings
}

fn kills(inquiry: &Inquiry, home: &UnitId, roots: &[Pid], means: Means, verb: &str) -> Finding {
    let finding = |why: &str| {
        let message = format!("A logout {verb} {}: {why}.", inquiry.labels(roots));
        Finding::new(Code::LogoutKills, home, message).pids(roots.iter().copied())
    };
    match means {
        Means::Hangup => finding("the terminal hangs up, and SIGHUP is not ignored")
            .advice("Run `disown -h` for it in its shell, or start it again with nohup or `systemd-run`. A move does not help."),
        Means::Logind => finding("logind kills what is left in a closed session (KillUserProcesses)").run(unitscope(inquiry.host, "move", roots)),
        Means::ManagerStops(uid) => {
            let user = inquiry.host.machine.user_name(uid);
            finding(&format!("the manager of {user}, who does not linger, stops after the last session")).run(enable_linger(inquiry.host, uid))
        }
    }
}

/// For some later logout. A hang-up is left to the forecast, since every shell has background jobs now and then.
pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    if inquiry.host.members(unit).is_empty() {
        return None;
    }
    match unit.manager {
        Manager::System if unit.is_login_session() => {
            let roots =
                Some(victims::within(inquiry, unit, |_| true)).filter(|roots| !roots.is_empty())?;
            let session = logins::session_of(inquiry, unit).filter(|session| {
                session.leader.is_some() && session.is_a_login() && !session.is_a_desktop()
            })?;
            inquiry
                .logout_policy()?
                .kills(&session.user)
                .then(|| kills(inquiry, unit, &roots, Means::Logind, "ends"))
        }
        Manager::System => removes_ipc(inquiry, unit, &|uid| !logins::lingers(inquiry, uid)),
        Manager::User(uid) => {
            // tmux puts each window into such a scope, and what becomes of its server decides.
            let is_a_window = unit.name().starts_with("tmux-spawn-");
            let logins = (!is_a_window && logins::is_a_users_daemon(inquiry, unit))
                .then(|| inquiry.logins())??;
            let own = || logins.sessions.iter().filter(|session| session.uid == uid);
            let is_at_stake = own().next().is_some()
                && !own().any(crate::host::LoginSession::is_a_desktop)
                && !logins::lingers(inquiry, uid)
                && inquiry.logout_policy()?.user_stop_delay.is_some();
            let roots = roots_of(inquiry, unit);
            (is_at_stake && !roots.is_empty())
                .then(|| kills(inquiry, unit, &roots, Means::ManagerStops(uid), "ends"))
        }
    }
}

/// logind spares system users, and nobody logs in with a dynamic user's number.
fn is_a_persons(uid: u32) -> bool {
    uid >= 1000 && !(61_184..=65_535).contains(&uid)
}

fn removes_ipc(inquiry: &Inquiry, unit: &UnitId, leaves: &dyn Fn(u32) -> bool) -> Option<Finding> {
    let is_a_daemon = unit.manager == Manager::System
        && unit.runs_manager().is_none()
        && (unit.kind() == UnitKind::Service || rescues::is_a_rescue(inquiry, unit));
    let owner = |pid: &Pid| inquiry.host.stat(*pid).map(|stat| stat.uid);
    let members = inquiry
        .host
        .members(unit)
        .iter()
        .filter(|pid| is_a_daemon && Some(**pid) != inquiry.host.machine.caller);
    let users: BTreeSet<u32> =
        members.clone().filter_map(owner).filter(|uid| is_a_persons(*uid)).collect();
    let (uid, object) = users
        .into_iter()
        .find_map(|uid| Some((uid, inquiry.ipc_owners()?.get(&uid).filter(|_| leaves(uid))?)))?;
    // Where logind does not run, nobody logs in.
    let policy = logins::runs_logind(inquiry).then(|| inquiry.logout_policy())??;
    if !policy.remove_ipc || policy.user_stop_delay.is_none() {
        return None;
    }
    let (user, pids): (_, Vec<Pid>) = (
        inquiry.host.machine.user_name(uid),
        members.filter(|pid| owner(pid) == Some(uid)).copied().collect(),
    );
    let message = format!(
        "{} of {unit} {} as {user}, whose shared memory and semaphores logind removes after each last logout (RemoveIPC).",
        inquiry.labels(&pids),
        words::agree(&pids, "runs", "run")
    );
    Some(
        Finding::new(Code::LogoutRemovesIpc, unit, message)
            .pids(pids)
            .evidence([
                format!("{user} owns {object}."),
                "The end of a cron job or of `su -` counts as a logout too.".to_owned(),
            ])
            .run(enable_linger(inquiry.host, uid))
            .advice("Or set RemoveIPC=no in logind.conf, or give the service a system user."),
    )
}

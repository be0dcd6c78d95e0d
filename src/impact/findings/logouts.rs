//! What a logout takes that was started to last: a session's jobs, a user's units, and a service's shared memory.

use std::collections::{BTreeMap, BTreeSet};

use super::{hazards, victims};
use crate::forecast::affected::Because;
use crate::forecast::blows::Jolt;
use crate::forecast::effects::{Effects, Outcomes};
use crate::forecast::fate::{Cause, Fate, Outcome};
use crate::forecast::scenario::WhatIf;
use crate::forecast::ties::Tie;
use crate::host::{Manager, Pid, UnitId, UnitKind};
use crate::impact::wording::fate::reason;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{enable_linger, unitscope};
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::text::words;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Means {
    Hangup,
    Logind,
    ManagerStops(u32),
}

/// The roots of a session's orphans and background jobs.
pub fn jobs_in(q: &Inquiry, session: &UnitId) -> Vec<Pid> {
    let tree = q.tree(session);
    let others = tree
        .members
        .iter()
        .filter(|member| member.role == Role::Member && Some(member.pid) != q.host.machine.caller);
    let mut roots = victims::within(q, session, |_| true);
    roots.extend(others.map(|member| member.pid).filter(|pid| q.heads_a_background_job(*pid)));
    roots
}

pub fn roots_of(q: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let tree = q.tree(unit);
    let roots = tree
        .members
        .iter()
        .filter(|member| member.depth == 0 && Some(member.pid) != q.host.machine.caller);
    roots.map(|member| member.pid).collect()
}

/// The roots of all that was started to last, in the units that have a listed process.
fn lasting(q: &Inquiry, processes: &Outcomes) -> Vec<Pid> {
    let homes: BTreeSet<&UnitId> = processes
        .all()
        .iter()
        .filter_map(|outcome| Some(&q.host.process(outcome.pid)?.unit))
        .collect();
    let roots = |home: &UnitId| match home.manager {
        _ if home.is_login_session() => jobs_in(q, home),
        Manager::User(_) if !q.is_a_users_daemon(home) => Vec::new(),
        Manager::System if home.runs_manager().is_some() => Vec::new(),
        _ => roots_of(q, home),
    };
    homes.into_iter().flat_map(roots).collect()
}

fn family<'o>(q: &Inquiry, processes: &'o Outcomes, root: Pid) -> Vec<&'o Outcome> {
    let home = |pid: Pid| q.host.process(pid).map(|process| &process.unit);
    let pids = q.subtree(root, |pid| home(pid) == home(root) && Some(pid) != q.host.machine.caller);
    pids.into_iter().filter_map(|pid| processes.get(pid)).collect()
}

/// `None` if the logout does not go for it.
fn means(q: &Inquiry, outcome: &Outcome) -> Option<Means> {
    let user = q.host.process(outcome.pid)?.unit.manager.uid();
    match (&outcome.fate, outcome.fate.ties().first()) {
        (Fate::Dies(Cause::Struck(_)), _)
        | (_, Some(Tie::Jolt(Jolt::JobOf(_) | Jolt::LeaderMayExit(_)))) => Some(Means::Hangup),
        (_, Some(Tie::Threat(_, Because::LastSessionEnds(_)))) => user.map(Means::ManagerStops),
        _ => outcome.is_targeted.then(|| user.map_or(Means::Logind, Means::ManagerStops)),
    }
}

/// The lasting roots that it ends.
pub fn victims(q: &Inquiry, processes: &Outcomes) -> Vec<Pid> {
    let mut roots = lasting(q, processes);
    roots.retain(|root| processes.is_targeted(*root));
    roots
}

pub fn in_forecast(
    q: &Inquiry,
    effects: &Effects,
    session: &UnitId,
    what_if: &WhatIf,
) -> Vec<Finding> {
    let mut hit: BTreeMap<(Means, &UnitId), Vec<(Pid, &Outcome)>> = BTreeMap::new();
    let mut spared = Vec::new();
    for root in lasting(q, &effects.processes) {
        let family = family(q, &effects.processes, root);
        let first_hit = family.iter().find_map(|outcome| Some((means(q, outcome)?, *outcome)));
        match first_hit.zip(q.host.process(root)) {
            Some(((means, outcome), process)) => {
                hit.entry((means, &process.unit)).or_default().push((root, outcome))
            }
            None => spared.extend(family),
        }
    }
    let describe = |((means, home), found): ((Means, &UnitId), Vec<(Pid, &Outcome)>)| {
        let roots: Vec<Pid> = found.iter().map(|(root, _)| *root).collect();
        let is_certain = found.iter().all(|(_, outcome)| outcome.is_targeted);
        let evidence = found
            .iter()
            .map(|(_, outcome)| format!("{}: {}.", q.label(outcome.pid), reason(q.host, outcome)));
        kills(q, home, &roots, means, if is_certain { "ends" } else { "may end" })
            .evidence(evidence)
    };
    let mut findings: Vec<Finding> = hit.into_iter().map(describe).collect();
    findings.extend(hazards::of_ties(q, spared, &what_if.moved, session));
    let departed = &effects.affected.departed;
    for unit in q.host.sorted_units().into_iter().filter(|_| !departed.is_empty()) {
        findings.extend(removes_ipc(q, &unit.id, &|uid| departed.contains(&uid)));
    }
    findings
}

fn kills(q: &Inquiry, home: &UnitId, roots: &[Pid], means: Means, verb: &str) -> Finding {
    let finding = |why: &str| {
        let message = format!("A logout {verb} {}: {why}.", q.labels(roots));
        Finding::new(Code::LogoutKills, home, message).pids(roots.iter().copied())
    };
    match means {
        Means::Hangup => finding("the terminal hangs up, and SIGHUP is not ignored")
            .advice("Run `disown -h` for it in its shell, or start it again with nohup or `systemd-run`. A move does not help."),
        Means::Logind => finding("logind kills what is left in a closed session (KillUserProcesses)").run(unitscope(q.host, "move", roots)),
        Means::ManagerStops(uid) => {
            let user = q.host.machine.user_name(uid);
            finding(&format!("the manager of {user}, who does not linger, stops after the last session")).run(enable_linger(q.host, uid))
        }
    }
}

/// For some later logout. A hang-up is left to the forecast, since every shell has background jobs now and then.
pub fn of(q: &Inquiry, unit: &UnitId) -> Option<Finding> {
    if q.host.members(unit).is_empty() {
        return None;
    }
    match unit.manager {
        Manager::System if unit.is_login_session() => {
            let roots =
                Some(victims::within(q, unit, |_| true)).filter(|roots| !roots.is_empty())?;
            let session = q.session_of(unit).filter(|session| {
                session.leader.is_some() && session.is_a_login() && !session.is_a_desktop()
            })?;
            q.logout_policy()?
                .kills(&session.user)
                .then(|| kills(q, unit, &roots, Means::Logind, "ends"))
        }
        Manager::System => removes_ipc(q, unit, &|uid| !q.lingers(uid)),
        Manager::User(uid) => {
            // tmux puts each window into such a scope, and what becomes of its server decides.
            let is_a_window = unit.name().starts_with("tmux-spawn-");
            let logins = (!is_a_window && q.is_a_users_daemon(unit)).then(|| q.logins())??;
            let own = || logins.sessions.iter().filter(|session| session.uid == uid);
            let is_at_stake = own().next().is_some()
                && !own().any(crate::host::Session::is_a_desktop)
                && !q.lingers(uid)
                && q.logout_policy()?.user_stop_delay.is_some();
            let roots = roots_of(q, unit);
            (is_at_stake && !roots.is_empty())
                .then(|| kills(q, unit, &roots, Means::ManagerStops(uid), "ends"))
        }
    }
}

/// logind spares system users, and nobody logs in with a dynamic user's number.
fn is_a_persons(uid: u32) -> bool {
    uid >= 1000 && !(61_184..=65_535).contains(&uid)
}

fn removes_ipc(q: &Inquiry, unit: &UnitId, leaves: &dyn Fn(u32) -> bool) -> Option<Finding> {
    let is_a_daemon = unit.manager == Manager::System
        && unit.runs_manager().is_none()
        && (unit.kind() == UnitKind::Service || q.is_a_rescue(unit));
    let owner = |pid: &Pid| q.host.stat(*pid).map(|stat| stat.uid);
    let members = q
        .host
        .members(unit)
        .iter()
        .filter(|pid| is_a_daemon && Some(**pid) != q.host.machine.caller);
    let users: BTreeSet<u32> =
        members.clone().filter_map(owner).filter(|uid| is_a_persons(*uid)).collect();
    let (uid, object) = users
        .into_iter()
        .find_map(|uid| Some((uid, q.ipc_owners()?.get(&uid).filter(|_| leaves(uid))?)))?;
    // Where logind does not run, nobody logs in.
    let policy = q.runs_logind().then(|| q.logout_policy())??;
    if !policy.remove_ipc || policy.user_stop_delay.is_none() {
        return None;
    }
    let (user, pids): (_, Vec<Pid>) = (
        q.host.machine.user_name(uid),
        members.filter(|pid| owner(pid) == Some(uid)).copied().collect(),
    );
    let message = format!(
        "{} of {unit} {} as {user}, whose shared memory and semaphores logind removes after each last logout (RemoveIPC).",
        q.labels(&pids),
        words::agree(&pids, "runs", "run")
    );
    Some(
        Finding::new(Code::LogoutRemovesIpc, unit, message)
            .pids(pids)
            .evidence([
                format!("{user} owns {object}."),
                "The end of a cron job or of `su -` counts as a logout too.".to_owned(),
            ])
            .run(enable_linger(q.host, uid))
            .advice("Or set RemoveIPC=no in logind.conf, or give the service a system user."),
    )
}

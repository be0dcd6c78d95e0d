//! Processes on the wrong side of a unit's edge: a child that its job's end will kill, a daemon that su took into a
//! session, and a package run that has lost whoever started it.

use crate::host::{ActiveState, Edge, KillMode, LoginSession, Pid, UnitId, UnitKind};
use crate::impact::findings::victims;
use crate::output::finding::{Code, Finding};
use crate::output::fixes::unitscope;
use crate::query::Inquiry;
use crate::query::activity;
use crate::query::known_programs;
use crate::query::roles::Role;
use crate::query::strays;
use crate::query::strays::Detachment;
use crate::text::words;

const PACKAGE_LOCKS: [&str; 7] = [
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
    "/var/lib/rpm/.rpm.lock",
    "/usr/lib/sysimage/rpm/.rpm.lock",
    "/var/lib/dnf/rpmdb_lock",
    "/run/zypp.pid",
];

pub fn exit_kills_orphans(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let state = inquiry
        .state(unit)
        .filter(|state| !state.has_stopped() && state.active != ActiveState::Deactivating)?;
    if inquiry.host.members(unit).len() < 2
        || !activity::loaded_kill_mode(inquiry, unit).is_some_and(KillMode::reaches_the_cgroup)
    {
        return None;
    }
    let settings = inquiry
        .stop_settings(unit)
        .filter(|settings| !settings.remain_after_exit && !settings.exits_with_cgroup)?;
    let is_a_connection = || {
        let triggers =
            inquiry.dependencies(unit).into_iter().flat_map(|found| found.by(Edge::TriggeredBy));
        triggers.into_iter().any(|socket| {
            socket.kind() == UnitKind::Socket
                && inquiry.setup(socket).is_some_and(|setup| setup.accepts)
        })
    };
    let what = match () {
        () if !settings.is_daemon() && state.active == ActiveState::Activating => "this run",
        () if unit.is_instance() && is_a_connection() => "this connection",
        () => return None,
    };
    let tree = inquiry.tree(unit);
    // A child that still has its parent shows only by nohup that it is meant to last.
    let is_nohup = |pid: Pid| strays::how_started(inquiry, pid).0 == Detachment::Nohup;
    let is_left_behind = |pid: &Pid| {
        is_nohup(*pid)
            && inquiry.host.stat(*pid).is_some_and(|stat| {
                !is_nohup(stat.ppid) && stat.masks.ignored.has(crate::host::Signal::INT)
            })
    };
    let children =
        tree.members.iter().filter(|member| member.role == Role::Worker).map(|member| member.pid);
    let doomed: Vec<Pid> = victims::within(inquiry, unit, |_| true)
        .into_iter()
        .chain(children.filter(is_left_behind))
        .collect();
    (!doomed.is_empty()).then(|| {
        let message = format!("The end of {what} of {unit} will end {}, which it started in the background.", inquiry.labels(&doomed));
        Finding::new(Code::ExitKillsOrphans, unit, message)
            .evidence(["Nobody has to stop the unit: systemd empties its cgroup when its main process exits.".to_owned()])
            .run(unitscope(inquiry.host, "move", &doomed))
            .pids(doomed)
            .advice("For good, have it start the child with `systemd-run --unit=NAME COMMAND`.")
    })
}

/// su and runuser open a login session, whose scope takes their child out of the unit.
pub fn daemon_in_a_session(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    inquiry.state(unit).filter(|state| state.active == ActiveState::Active)?;
    if !inquiry.host.members(unit).is_empty() || !inquiry.stop_settings(unit)?.is_daemon() {
        return None;
    }
    let start = inquiry.run(unit)?.started_at..=inquiry.history(unit)?.became_active_at;
    let is_of_the_start = |session: &&LoginSession| {
        session.service.as_ref().is_some_and(|service| {
            ["su", "su-l", "runuser", "runuser-l", "sudo", "sudo-i"].contains(&service.keyword())
        }) && inquiry.run(&session.scope).is_some_and(|run| start.contains(&run.started_at))
            && inquiry
                .host
                .members(&session.scope)
                .iter()
                .any(|pid| inquiry.host.stat(*pid).is_some_and(|stat| stat.terminal == 0))
    };
    let session = inquiry.logins()?.sessions.iter().find(is_of_the_start)?;
    let tree = inquiry.tree(&session.scope);
    let roots: Vec<Pid> =
        tree.members.iter().filter(|member| member.depth == 0).map(|member| member.pid).collect();
    let message = format!(
        "{unit} is active and empty, and its daemon seems to be {} in {}.",
        inquiry.labels(&roots),
        session.scope
    );
    let evidence = [
        format!(
            "That is inferred: {} opened the session while the unit was starting.",
            session.service.as_ref()?
        ),
        "A stop does not signal it, so a restart may start a second one.".to_owned(),
    ];
    Some(
        Finding::new(Code::RunsOutsideUnit, unit, message)
            .pids(roots)
            .evidence(evidence)
            .advice(format!("Set User={} in the unit instead of using su, or use setpriv. Then end that process, and restart.", session.user)),
    )
}

pub fn package_lock_held(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let is_closed = || {
        inquiry.logins().is_some_and(|logins| {
            logins.sessions.iter().any(|session| session.scope == *unit && session.leader.is_none())
        })
    };
    let members = Some(inquiry.host.members(unit)).filter(|members| !members.is_empty())?;
    let (candidates, gone): (Vec<Pid>, _) = if unit.is_login_session() && is_closed() {
        (members.to_vec(), "its session has ended")
    } else {
        let tree = inquiry.tree(unit);
        let leftovers = tree.members.iter().filter(|member| member.role == Role::Leftover);
        (leftovers.map(|member| member.pid).collect(), "the run that started it has ended")
    };
    let lock_of = |pid: &Pid| {
        let locks = inquiry.if_permitted(|| inquiry.locks_on(*pid, |_| true));
        let (_, path) = locks.into_iter().find(|(_, path)| {
            PACKAGE_LOCKS.iter().any(|lock| path.bytes().starts_with(lock.as_bytes()))
        })?;
        // Somebody can come back to an upgrade in tmux, and an SSH connection outlives sshd.
        let is_attended = inquiry
            .host
            .ancestors(*pid)
            .any(|above| known_programs::survives_by_design(inquiry, above).is_some());
        (!is_attended).then_some((*pid, path))
    };
    let (holders, paths): (Vec<Pid>, Vec<_>) = candidates.iter().filter_map(lock_of).unzip();
    let message = format!(
        "{} in {unit} {} {}, and {gone}. No package can be installed meanwhile.",
        inquiry.labels(&holders),
        words::agree(&holders, "holds", "hold"),
        paths.first()?
    );
    Some(
        Finding::new(Code::PackageLockHeld, unit, message)
            .pids(holders)
            .advice("If it is still working, wait. If it waits for an answer that nobody can give, end it and run `dpkg --configure -a`, or the upgrade again. Never remove the lock file."),
    )
}

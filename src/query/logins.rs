//! Logins: their sessions, their shells, and the jobs in them.

use rustc_hash::FxHashSet;

use super::inquiry::Inquiry;
use super::refusal::{ErrorCode, Refusal};
use super::strays;
use super::strays::Detachment;
use crate::host::{LoginSession, Manager, Pid, Signal, UnitFiles, UnitId, UnitKind};
use crate::text::{Text, escape, words};

const SHELLS: [&str; 10] =
    ["bash", "sh", "dash", "zsh", "ksh", "mksh", "fish", "tcsh", "csh", "ash"];
/// Each waits for one child, and then exits.
const WRAPPERS: [&str; 6] = ["su", "sudo", "runuser", "login", "doas", "script"];
const CONNECTIONS: [&str; 3] = ["sshd", "sshd-session", "dropbear"];

fn is_called(inquiry: &Inquiry, pid: Pid, names: &[&str]) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| names.contains(&stat.name.keyword()))
}

/// A shell with job control ignores SIGTTOU.
pub fn is_an_interactive_shell(inquiry: &Inquiry, pid: Pid) -> bool {
    is_called(inquiry, pid, &SHELLS)
        && inquiry.host.stat(pid).is_some_and(|stat| stat.masks.ignored.has(Signal::TTOU))
}

pub fn hangs_up_its_jobs(inquiry: &Inquiry, pid: Pid) -> bool {
    is_an_interactive_shell(inquiry, pid) && !is_called(inquiry, pid, &["dash"])
}

pub fn is_a_login_wrapper(inquiry: &Inquiry, pid: Pid) -> bool {
    is_called(inquiry, pid, &WRAPPERS)
}

pub fn is_a_connection(inquiry: &Inquiry, pid: Pid) -> bool {
    is_called(inquiry, pid, &CONNECTIONS)
}

pub fn is_in_a_login(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.process(pid).is_some_and(|process| process.unit.is_login_session())
}

/// The worst that it does to its descendants is a SIGHUP.
pub fn is_part_of_a_login(inquiry: &Inquiry, pid: Pid) -> bool {
    is_in_a_login(inquiry, pid)
        && (is_a_connection(inquiry, pid)
            || is_a_login_wrapper(inquiry, pid)
            || is_an_interactive_shell(inquiry, pid))
}

/// nohup started it, and its parent is still the shell that it was typed into.
pub fn heads_a_nohup_job(inquiry: &Inquiry, pid: Pid) -> bool {
    let ignores_hangups =
        |pid| inquiry.host.stat(pid).map(|stat| stat.masks.ignored.has(Signal::HUP));
    ignores_hangups(pid) == Some(true)
        && inquiry.host.stat(pid).and_then(|stat| ignores_hangups(stat.ppid)) == Some(false)
        && strays::how_started(inquiry, pid).0 == Detachment::Nohup
}

/// It heads a job that a shell runs in the background. A `su` that waits for another shell only looks like one.
pub fn heads_a_background_job(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| {
        stat.group == pid
            && is_an_interactive_shell(inquiry, stat.ppid)
            && inquiry.subtree(pid, |_| true).into_iter().all(|below| {
                inquiry
                    .host
                    .stat(below)
                    .is_none_or(|own| own.terminal == 0 || own.group != own.foreground)
            })
    })
}

pub fn lingers(inquiry: &Inquiry, uid: u32) -> bool {
    let is_theirs = |name: &Text| inquiry.host.machine.uid_of(name.keyword()) == Some(uid);
    inquiry.logins().is_some_and(|logins| {
        let mut own = logins.sessions.iter().filter(|session| session.uid == uid);
        logins.lingering.iter().any(is_theirs)
            || own.any(|session| logins.lingering.contains(&session.user))
    })
}

pub fn runs_logind(inquiry: &Inquiry) -> bool {
    let logind = UnitId::new(Manager::System, "systemd-logind.service");
    logind.is_some_and(|logind| inquiry.host.unit(&logind).is_some() && inquiry.is_running(&logind))
}

pub fn session_of<'h>(inquiry: &Inquiry<'h>, scope: &UnitId) -> Option<&'h LoginSession> {
    inquiry.logins()?.sessions.iter().find(|session| session.scope == *scope)
}

/// A unit of a user's manager that was started to last, unlike those that come with every login or desktop.
pub fn is_a_users_daemon(inquiry: &Inquiry, unit: &UnitId) -> bool {
    const OF_THE_DESKTOP: [&str; 6] =
        ["init.scope", "app-", "gnome-", "vte-spawn-", "snap.", "dbus"];
    let is_chosen = |files: &UnitFiles| {
        !files.is_packaged() || files.is_installable() && inquiry.triggers_of(unit).is_empty()
    };
    unit.manager != Manager::System
        && !inquiry.host.members(unit).is_empty()
        && !OF_THE_DESKTOP.iter().any(|prefix| unit.name().starts_with(prefix))
        && (unit.kind() == UnitKind::Scope || inquiry.files(unit).is_some_and(is_chosen))
}

/// This command, whatever runs it, and the rest of its pipeline.
pub fn callers_own(inquiry: &Inquiry) -> FxHashSet<Pid> {
    let Some(caller) = inquiry.host.machine.caller else {
        return FxHashSet::default();
    };
    let group = inquiry.host.stat(caller).map(|stat| stat.group);
    let is_a_mate = |pid: Pid| {
        inquiry.host.stat(pid).map(|stat| stat.group) == group && !heads_a_nohup_job(inquiry, pid)
    };
    let above = inquiry.host.ancestors(caller).take_while(|pid| !inquiry.is_service_manager(*pid));
    above.chain([caller]).flat_map(|pid| inquiry.subtree(pid, is_a_mate)).collect()
}

/// The scopes that `--logout` means: a session's, all of a user's, or without a name the caller's.
pub fn sessions_named(inquiry: &Inquiry, typed: Option<&str>) -> Result<Vec<UnitId>, Refusal> {
    let Some(logins) = inquiry.logins() else {
        return Err(Refusal::new(
            ErrorCode::Unreadable,
            "logind's sessions could not be read, or were not recorded",
        ));
    };
    let open = || {
        logins.sessions.iter().filter(|session| session.leader.is_some() && session.is_a_login())
    };
    let of_user =
        |uid: Option<u32>| open().filter(|session| Some(session.uid) == uid).collect::<Vec<_>>();
    let found = if let Some(typed) = typed {
        let id = typed.trim_start_matches("session-").trim_end_matches(".scope");
        let named = logins
            .sessions
            .iter()
            .find(|session| session.scope.stem().strip_prefix("session-") == Some(id));
        let by_name =
            || open().find(|session| session.user.keyword() == typed).map(|session| session.uid);
        named.map_or_else(
            || of_user(by_name().or_else(|| typed.parse().ok())),
            |session| vec![session],
        )
    } else {
        let caller = inquiry.host.machine.caller.into_iter();
        let line =
            caller.flat_map(|caller| std::iter::once(caller).chain(inquiry.host.ancestors(caller)));
        let mut homes = line.filter_map(|pid| Some(&inquiry.host.process(pid)?.unit));
        let own = homes.find_map(|home| match home.manager.uid() {
            Some(uid) => Some(of_user(Some(uid))),
            None => session_of(inquiry, home).map(|session| vec![session]),
        });
        own.unwrap_or_default()
    };
    if !found.is_empty() {
        return Ok(found.into_iter().map(|session| session.scope.clone()).collect());
    }
    let problem = typed.map_or_else(
        || "this command runs in no login session; name a user or a session".to_owned(),
        |typed| {
            format!(
                "'{}' is neither a session nor a user who is logged in",
                escape(typed.as_bytes())
            )
        },
    );
    let known: Vec<String> =
        open().map(|session| format!("{} ({})", session.user, session.scope.stem())).collect();
    let hint = if known.is_empty() {
        "Nobody is logged in".into()
    } else {
        format!("Logged in: {}", words::list(&known))
    };
    Err(Refusal::new(ErrorCode::UnknownSession, format!("{problem}. {hint}")))
}

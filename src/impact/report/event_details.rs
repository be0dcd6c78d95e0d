//! The lines that only one kind of event has in the summary of a forecast (a simulated event): the
//! commands of a reload, logind's part in a logout, and how an OOM kill differs from a crash.
//!
//! `forecast.named.unit` is the unit in the operator's command, which for a logout is the session's
//! scope. A *member* is a process in a unit's cgroup.

use crate::host::{Behaviour, Exec, Host, Manager, Restart, UnitId};
use crate::impact::job::Forecast;
use crate::output::doc::{Doc, Line, labelled, plain};
use crate::text::words;

/// Returns a line for each reloaded unit, with the commands and the signal that its reload uses.
pub fn reload_lines(host: &Host, forecast: &Forecast) -> Doc {
    let mut doc = Doc::new();
    for unit in &forecast.effects.affected.reloaded {
        let Some(reload) = host.unit(unit).and_then(|unit| unit.reload_settings.get()) else {
            continue;
        };
        let mut steps = Vec::new();
        if !reload.commands.is_empty() {
            steps.push(format!("ExecReload={}", Exec::summarize(&reload.commands)));
        }
        if let Some(signal) = reload.signal {
            steps.push(format!("{signal} to the main process"));
        }
        if steps.is_empty() {
            continue;
        }

        let label = if *unit == forecast.named.unit {
            "Runs: ".into()
        } else {
            format!("Also reloads {}: ", unit.short_name())
        };
        doc.push(labelled(label, steps.join(", then ")));
    }
    doc
}

/// Returns the lines that say what logind does to the session, and to its user's
/// manager. There are none if logind's sessions or settings were not read.
pub fn logout_lines(host: &Host, forecast: &Forecast) -> Doc {
    let Some(logins) = host.logins.get() else {
        return Doc::new();
    };
    let session = logins.sessions.iter().find(|session| session.scope == forecast.named.unit);
    // A session has a leader only until its user logs out.
    let Some(session) = session.filter(|session| session.leader.is_some()) else {
        return vec![plain("The user has logged out of this session already.")];
    };
    let Some(policy) = host.logout_policy.get() else {
        return Doc::new();
    };

    let user = &session.user;
    let session_fate = if policy.kills_processes_of(user) {
        "logind kills what is left in the session."
    } else {
        "logind leaves the rest of the session running."
    };

    let affected = &forecast.effects.affected;
    let loses_last_session = affected.logged_out_users.contains(&session.uid);
    let manager_service = Manager::User(session.uid).service();
    let is_manager_at_risk =
        affected.at_risk.iter().any(|at_risk| Some(&at_risk.unit) == manager_service.as_ref());
    // The delay is UserStopDelaySec, which is `None` if logind never stops a user's manager.
    let manager_fate = if logins.lingering.contains(user) {
        format!("keep running, since {user} lingers")
    } else if loses_last_session && let Some(delay) = policy.user_stop_delay {
        if delay.is_zero() {
            "stop at once".into()
        } else {
            format!("stop {} later", words::duration(delay))
        }
    } else if is_manager_at_risk {
        "stop with the session's last process".into()
    } else if policy.user_stop_delay.is_some() {
        format!("run for as long as a session of {user} has a process")
    } else {
        "keep running".into()
    };
    vec![plain(format_args!("{session_fate} The user services of {user} {manager_fate}."))]
}

/// Returns the line of a crash's forecast that says what an OOM kill would do to the unit.
pub fn oom_kill_line(host: &Host, unit: &UnitId) -> Line {
    let stop_settings = host.unit(unit).and_then(|unit| unit.stop_settings.get());
    let restart_policy = stop_settings.map(|settings| settings.restart);
    let effect = match is_stopped_by_oom_kill(host, unit) {
        Some(true) if restart_policy == Some(Restart::OnAbort) => {
            "an OOM kill of any process stops the unit, and Restart=on-abort does not apply"
        }
        Some(true) => "an OOM kill of any process stops the unit",
        Some(false) => "only an OOM kill of the main process stops the unit",
        None => "unknown",
    };
    labelled("Out of memory: ", effect)
}

/// Returns whether an OOM kill of any member stops the whole unit, or `None` if the unit's
/// OOMPolicy or its manager was not read.
pub fn is_stopped_by_oom_kill(host: &Host, unit: &UnitId) -> Option<bool> {
    // OOMPolicy acts only if systemd learns of the kill, which it does only with cgroup v2.
    // `Behaviour` holds such differences between hosts.
    let behaviour = Behaviour::new(&host.machine, host.manager(unit.manager)?);
    Some(host.unit(unit)?.teardown.get()?.stops_on_oom && behaviour.notices_oom_kills())
}

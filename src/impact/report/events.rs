//! The lines that only a reload, a crash or a logout has.

use crate::forecast::scenario::Action;
use crate::host::{Behaviour, Exec, Host, LoginSession, Manager, Restart, UnitId};
use crate::impact::job::Forecast;
use crate::output::doc::{Doc, Line, labelled};
use crate::text::words;

pub fn before_the_stop(host: &Host, forecast: &Forecast) -> Doc {
    match forecast.named.action {
        Action::Reload => reload(host, forecast),
        Action::Logout => logout(host, forecast),
        Action::Restart | Action::Stop | Action::Crash => Doc::new(),
    }
}

fn reload(host: &Host, forecast: &Forecast) -> Doc {
    let mut doc = Doc::new();
    for unit in &forecast.effects.affected.reloaded {
        let Some(reload) = host.unit(unit).and_then(|unit| unit.reload.get()) else {
            continue;
        };
        let mut steps = Vec::from_iter(
            (!reload.commands.is_empty())
                .then(|| format!("ExecReload={}", Exec::line_of(&reload.commands))),
        );
        steps.extend(reload.signal.map(|signal| format!("{signal} to the main process")));
        let label = if *unit == forecast.named.unit {
            "Runs: ".into()
        } else {
            format!("Also reloads {}: ", unit.short())
        };
        doc.extend((!steps.is_empty()).then(|| labelled(label, steps.join(", then "))));
    }
    doc
}

fn logout(host: &Host, forecast: &Forecast) -> Doc {
    let Some(logins) = host.logins.get() else {
        return Doc::new();
    };
    let session = logins.sessions.iter().find(|session| session.scope == forecast.named.unit);
    let Some((LoginSession { uid, user, .. }, policy)) =
        session.filter(|session| session.leader.is_some()).zip(host.logout_policy.get())
    else {
        return Vec::from_iter(
            session
                .is_none_or(|session| session.leader.is_none())
                .then(|| labelled("Session: ", "its user has logged out already")),
        );
    };
    let affected = &forecast.effects.affected;
    let left = if policy.kills(user) {
        "kills what is left in the session"
    } else {
        "leaves alone what is left in the session"
    };
    let manager = Manager::User(*uid).service();
    let is_threatened =
        affected.threats.iter().any(|threat| Some(&threat.unit) == manager.as_ref());
    let afterwards = match policy.user_stop_delay {
        _ if logins.lingering.contains(user) => format!("stay, since {user} lingers"),
        Some(delay) if affected.departed.contains(uid) && delay.is_zero() => "go at once".into(),
        Some(delay) if affected.departed.contains(uid) => {
            format!("go {} later", words::span(delay))
        }
        _ if is_threatened => "go if the session's last process does".into(),
        Some(_) => format!("stay for as long as a session of {user} has a process"),
        None => "stay".into(),
    };
    vec![labelled("logind: ", left), labelled("User's manager and /run/user: ", afterwards)]
}

/// Whether an OOM kill of any member stops the unit. `None` if that was not read.
pub fn oom_stops(host: &Host, unit: &UnitId) -> Option<bool> {
    let behaviour = Behaviour::of(&host.machine, host.manager(unit.manager)?);
    Some(host.unit(unit)?.teardown.get()?.stops_on_oom && behaviour.notices_oom_kills())
}

pub fn oom(host: &Host, unit: &UnitId) -> Line {
    let policy =
        host.unit(unit).and_then(|unit| unit.stop_settings.get()).map(|settings| settings.restart);
    let what = match oom_stops(host, unit) {
        Some(true) if policy == Some(Restart::OnAbort) => {
            "of any member stops the unit too (OOMPolicy), and Restart=on-abort does not follow that"
        }
        Some(true) => "of any member stops the unit too (OOMPolicy)",
        Some(false) => "of the main process does the same; of another member, only ends that one",
        None => "unknown",
    };
    labelled("An OOM kill: ", what)
}

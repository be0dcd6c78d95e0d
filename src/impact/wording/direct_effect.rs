//! What a crash, a reload or a hang-up itself does to a process.

use crate::forecast::blows::{Blow, Brush, Jolt};
use crate::host::{Exec, Host};

/// With its code for scripts.
pub fn blow(blow: Blow) -> (&'static str, String) {
    match blow {
        Blow::Crash => ("crash", "it is the one that crashes".into()),
        Blow::Reload(signal) => {
            ("reload-signal", format!("the reload sends {signal}, which is fatal to it"))
        }
        Blow::LoginEnds => ("logout", "it is the login itself".into()),
        Blow::Hangup => ("hangup", "its terminal hangs up, and SIGHUP is fatal to it".into()),
        Blow::ExitsOnHangup => ("hangup", "it exits when its terminal hangs up".into()),
    }
}

pub fn jolt_code(jolt: &Jolt) -> &'static str {
    match jolt {
        Jolt::MayExitOn(_) | Jolt::UsuallyExitsOn(_) => "reload-signal",
        Jolt::ReloadCommands(_) => "reload-command",
        Jolt::MayBeReplaced => "may-be-replaced",
        Jolt::HandlesHangup | Jolt::LeaderMayExit(_) | Jolt::JobOf(_) => "hangup",
        Jolt::LosesItsTerminal => "terminal",
    }
}

pub fn jolt(host: &Host, jolt: &Jolt) -> String {
    match jolt {
        Jolt::MayExitOn(signal) => {
            format!("it catches the reload's {signal}, and may do that only to exit")
        }
        Jolt::UsuallyExitsOn(signal) => {
            format!("the reload sends {signal}, on which such a program usually exits")
        }
        Jolt::ReloadCommands(commands) => {
            format!("ExecReload={} may end it", Exec::line_of(commands))
        }
        Jolt::MayBeReplaced => "the daemon may replace its workers as it reloads".into(),
        Jolt::HandlesHangup => "it handles the hang-up's SIGHUP, and may exit".into(),
        Jolt::LeaderMayExit(leader) => {
            format!("it gets SIGHUP if {} exits on the hang-up", host.label(*leader))
        }
        Jolt::JobOf(shell) => {
            format!("{} sends it SIGHUP, unless it has been disowned", host.label(*shell))
        }
        Jolt::LosesItsTerminal => "its output goes to the terminal, so its writes will fail".into(),
    }
}

pub fn brush(brush: Brush) -> (&'static str, String) {
    match brush {
        Brush::ReloadsOn(signal) => ("reloads", format!("it handles the reload's {signal}")),
        Brush::ReloadsByCommand => ("reloads", "the reload's command is the daemon's own".into()),
        Brush::Ignores(signal) => ("ignores-signal", format!("it ignores {signal}")),
    }
}

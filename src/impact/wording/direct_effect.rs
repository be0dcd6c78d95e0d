//! What a crash, a reload or a hang-up itself does to a process.

use crate::forecast::direct_effects::{FatalEffect, HarmlessEffect, PossiblyFatalEffect};
use crate::host::{Exec, Host};

/// With its code for scripts.
pub fn blow(blow: FatalEffect) -> (&'static str, String) {
    match blow {
        FatalEffect::Crash => ("crash", "it is the one that crashes".into()),
        FatalEffect::Reload(signal) => {
            ("reload-signal", format!("the reload sends {signal}, which is fatal to it"))
        }
        FatalEffect::LoginEnds => ("logout", "it is the login itself".into()),
        FatalEffect::Hangup => {
            ("hangup", "its terminal hangs up, and SIGHUP is fatal to it".into())
        }
        FatalEffect::ExitsOnHangup => ("hangup", "it exits when its terminal hangs up".into()),
    }
}

pub fn jolt_code(jolt: &PossiblyFatalEffect) -> &'static str {
    match jolt {
        PossiblyFatalEffect::MayExitOn(_) | PossiblyFatalEffect::UsuallyExitsOn(_) => {
            "reload-signal"
        }
        PossiblyFatalEffect::ReloadCommands(_) => "reload-command",
        PossiblyFatalEffect::MayBeReplaced => "may-be-replaced",
        PossiblyFatalEffect::HandlesHangup
        | PossiblyFatalEffect::LeaderMayExit(_)
        | PossiblyFatalEffect::JobOf(_) => "hangup",
        PossiblyFatalEffect::LosesItsTerminal => "terminal",
    }
}

pub fn jolt(host: &Host, jolt: &PossiblyFatalEffect) -> String {
    match jolt {
        PossiblyFatalEffect::MayExitOn(signal) => {
            format!("it catches the reload's {signal}, and may do that only to exit")
        }
        PossiblyFatalEffect::UsuallyExitsOn(signal) => {
            format!("the reload sends {signal}, on which such a program usually exits")
        }
        PossiblyFatalEffect::ReloadCommands(commands) => {
            format!("ExecReload={} may end it", Exec::line_of(commands))
        }
        PossiblyFatalEffect::MayBeReplaced => {
            "the daemon may replace its workers as it reloads".into()
        }
        PossiblyFatalEffect::HandlesHangup => {
            "it handles the hang-up's SIGHUP, and may exit".into()
        }
        PossiblyFatalEffect::LeaderMayExit(leader) => {
            format!("it gets SIGHUP if {} exits on the hang-up", host.label(*leader))
        }
        PossiblyFatalEffect::JobOf(shell) => {
            format!("{} sends it SIGHUP, unless it has been disowned", host.label(*shell))
        }
        PossiblyFatalEffect::LosesItsTerminal => {
            "its output goes to the terminal, so its writes will fail".into()
        }
    }
}

pub fn brush(brush: HarmlessEffect) -> (&'static str, String) {
    match brush {
        HarmlessEffect::ReloadsOn(signal) => {
            ("reloads", format!("it handles the reload's {signal}"))
        }
        HarmlessEffect::ReloadsByCommand => {
            ("reloads", "the reload's command is the daemon's own".into())
        }
        HarmlessEffect::Ignores(signal) => ("ignores-signal", format!("it ignores {signal}")),
    }
}

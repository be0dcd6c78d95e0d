//! Words and JSON codes for a direct effect: what a crash, a reload, a terminal's hang-up or a
//! container's stop does to a process, apart from any stop by systemd.
//!
//! Each description is a clause that calls the process "it". Each code is a value of `cause` in the
//! JSON, and scripts depend on its spelling.

use crate::forecast::direct_effects::{FatalEffect, HarmlessEffect, PossiblyFatalEffect};
use crate::host::{Exec, Host};

/// Returns the code of an effect that is certain to end the process.
pub fn fatal_code(effect: FatalEffect) -> &'static str {
    match effect {
        FatalEffect::Crash => "crash",
        FatalEffect::Reload(_) => "reload-signal",
        FatalEffect::LoginEnds => "logout",
        FatalEffect::Hangup | FatalEffect::ExitsOnHangup => "hangup",
        FatalEffect::DockerdEnds => "container-engine",
        FatalEffect::ContainerStopped => "container-stop",
    }
}

/// Says why an effect is certain to end the process.
pub fn describe_fatal(effect: FatalEffect) -> String {
    match effect {
        FatalEffect::Crash => "it is the one that crashes".into(),
        FatalEffect::Reload(signal) => format!("the reload sends {signal}, which is fatal to it"),
        FatalEffect::LoginEnds => "it is the login itself".into(),
        FatalEffect::Hangup => "its terminal hangs up, and SIGHUP is fatal to it".into(),
        FatalEffect::ExitsOnHangup => "it exits when its terminal hangs up".into(),
        FatalEffect::DockerdEnds => "Docker stops its container, as live-restore is off".into(),
        FatalEffect::ContainerStopped => "the stop command stops its container".into(),
    }
}

/// Returns the code of an effect that may end the process.
pub fn possibly_fatal_code(effect: &PossiblyFatalEffect) -> &'static str {
    match effect {
        PossiblyFatalEffect::MayExitOn(_) | PossiblyFatalEffect::UsuallyExitsOn(_) => {
            "reload-signal"
        }
        PossiblyFatalEffect::ReloadCommands(_) => "reload-command",
        PossiblyFatalEffect::MayBeReplaced => "may-be-replaced",
        PossiblyFatalEffect::HandlesHangup
        | PossiblyFatalEffect::LeaderMayExit(_)
        | PossiblyFatalEffect::ShellJob(_) => "hangup",
        PossiblyFatalEffect::LosesTerminal => "terminal",
        PossiblyFatalEffect::LiveRestoreUnknown | PossiblyFatalEffect::NextDockerd => {
            "container-engine"
        }
        PossiblyFatalEffect::ContainerMayBeStopped(_)
        | PossiblyFatalEffect::NamedInStopScript(_)
        | PossiblyFatalEffect::AttachedUnitStops(_) => "container-stop",
    }
}

/// Says why an effect may end the process.
pub fn describe_possibly_fatal(host: &Host, effect: &PossiblyFatalEffect) -> String {
    match effect {
        PossiblyFatalEffect::MayExitOn(signal) => {
            format!("it catches the reload's {signal}, and may do that only to exit")
        }
        PossiblyFatalEffect::UsuallyExitsOn(signal) => {
            format!("the reload sends {signal}, on which such a program usually exits")
        }
        PossiblyFatalEffect::ReloadCommands(commands) => {
            format!("ExecReload={} may end it", Exec::summarize(commands))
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
        PossiblyFatalEffect::ShellJob(shell) => {
            format!("{} sends it SIGHUP, unless it is disowned", host.label(*shell))
        }
        PossiblyFatalEffect::LosesTerminal => {
            "its output goes to the terminal, so its writes will fail".into()
        }
        PossiblyFatalEffect::LiveRestoreUnknown => {
            "Docker stops its container, unless dockerd has loaded live-restore".into()
        }
        PossiblyFatalEffect::NextDockerd => {
            "the next dockerd stops its container, as live-restore is off".into()
        }
        PossiblyFatalEffect::ContainerMayBeStopped(unit) => {
            format!("the stop command of {unit} may stop its container")
        }
        PossiblyFatalEffect::NamedInStopScript(unit) => {
            format!("the stop script of {unit} has a line that stops its container")
        }
        PossiblyFatalEffect::AttachedUnitStops(unit) => {
            format!("{unit} runs its container, and passes the stop's signal on")
        }
    }
}

/// Returns the code of an effect that reaches the process and does it no harm.
pub fn harmless_code(effect: HarmlessEffect) -> &'static str {
    match effect {
        HarmlessEffect::ReloadsOn(_) | HarmlessEffect::ReloadsByCommand => "reloads",
        HarmlessEffect::Ignores(_) => "ignores-signal",
        HarmlessEffect::LiveRestore => "live-restore",
    }
}

/// Says why an effect does the process no harm.
pub fn describe_harmless(effect: HarmlessEffect) -> String {
    match effect {
        HarmlessEffect::ReloadsOn(signal) => format!("it handles the reload's {signal}"),
        HarmlessEffect::ReloadsByCommand => "the reload's command is the daemon's own".into(),
        HarmlessEffect::Ignores(signal) => format!("it ignores {signal}"),
        HarmlessEffect::LiveRestore => "live-restore keeps its container running".into(),
    }
}

//! Why a process has its fate: a clause for people, and a code for scripts.
//!
//! The *fate* is what a simulated event, such as a restart, does to the process: it dies, is at
//! risk, survives, or its fate is unknown. A process is *spared* if systemd's own signals do not
//! end it. A *risk* is something that may still end or break the process, such as a pipe that loses
//! its reader.
//!
//! Every clause calls the process "it", and has no capital and no full stop.

use super::{direct_effect, job, stop};
use crate::forecast::affected::JobReason;
use crate::forecast::fate::{CauseOfDeath, Fate, ProcessOutcome, WhySpared, WhyUnknown};
use crate::forecast::risks::risk::{Risk, RunEnd};
use crate::forecast::stop::{EndedBy, StopCommand};
use crate::host::{Exec, Host, KillMode, Pid, PipeEnd, Signal, UnitId};
use crate::text::time;

/// Says why a process has its fate, as in "it ignores SIGTERM, so it gets SIGKILL".
pub fn describe_fate(host: &Host, outcome: &ProcessOutcome) -> String {
    let clause = match &outcome.fate {
        Fate::Dies(cause) => describe_death(host, cause),
        Fate::AtRisk(spared, risks) => describe_first_risk(host, spared.as_ref(), risks),
        Fate::Unknown(WhyUnknown::Stop) => return "what systemd would do could not be read".into(),
        Fate::Unknown(WhyUnknown::Process) => return "the process could not be read".into(),
        Fate::Unknown(WhyUnknown::Risks(spared)) => {
            format!("{}, but something that may end it could not be read", describe_spared(spared))
        }
        Fate::Unknown(WhyUnknown::Reach(spared)) => {
            format!("{}, but what else stops could not be read", describe_spared(spared))
        }
        Fate::Survives(proof) => describe_spared(proof.why_spared()),
    };
    // systemd signals a unit's main or control process by PID, even in another unit's cgroup.
    match &outcome.signalled_by {
        Some(unit) => format!("{} signals it by PID: {clause}", unit.name()),
        None => clause,
    }
}

/// Returns the value of `cause` in the JSON for a fate. Scripts depend on the spelling.
pub fn cause_code(fate: &Fate) -> &'static str {
    match fate {
        Fate::Dies(cause) => match cause {
            CauseOfDeath::FatalSignal(_) => "fatal-signal",
            CauseOfDeath::KilledOutright => "killed-outright",
            CauseOfDeath::ExitsOrIsKilled { .. } => "handler-or-kill",
            CauseOfDeath::Escalation { .. } => "ignores-until-killed",
            CauseOfDeath::Awaited(_) => "awaited",
            CauseOfDeath::NamespaceEnds { .. } => "namespace-ends",
            CauseOfDeath::Exits(_) => "exits",
            CauseOfDeath::EndedFirst(_) => "ended-first",
            CauseOfDeath::DirectEffect(effect) => direct_effect::fatal_code(*effect),
            CauseOfDeath::EndOfShutdown => "shutdown",
        },
        Fate::AtRisk(_, risks) => risks.first().map_or("unread", risk_code),
        Fate::Unknown(_) => "unread",
        Fate::Survives(proof) => match proof.why_spared() {
            WhySpared::KillMode(_) => "kill-mode",
            WhySpared::Ignores(_) => "ignores-signal",
            WhySpared::HoldsUpTheStop => "holds-up-stop",
            WhySpared::UnitHasStopped => "unit-stopped",
            WhySpared::NotSignalled => "not-signalled",
            WhySpared::Moved => "moved",
            WhySpared::JobRejected => "refused",
            WhySpared::HarmlessEffect(effect) => direct_effect::harmless_code(*effect),
        },
    }
}

fn risk_code(risk: &Risk) -> &'static str {
    match risk {
        Risk::DirectEffect(effect) => direct_effect::possibly_fatal_code(effect),
        Risk::HandlesStopSignal(_) => "own-handler",
        Risk::MayBeSignalled(_) => "others-handler",
        Risk::UserManager(_) => "user-manager",
        Risk::StopCommands(..) => "stop-command",
        Risk::StoppedByCommands(..) => "own-stop-command",
        Risk::StartCommands(..) => "start-command",
        Risk::NewRunEnds(..) => "new-run-ends",
        Risk::RuntimeDirectory { .. } | Risk::UserRuntimeDirectory(_) => "runtime-directory",
        Risk::PrivateTmp(_) => "private-tmp",
        Risk::Ancestor { .. } => "ancestor",
        Risk::ProcessGroup { .. } => "process-group",
        Risk::SessionLeader(_) | Risk::TerminalMaster { .. } | Risk::TtyVhangup { .. } => {
            "terminal"
        }
        Risk::FuseServer { .. } => "fuse-server",
        Risk::UnitMayStop(_, JobReason::LosesBus(_) | JobReason::LosesBusName(_)) => "bus",
        Risk::UnitMayStop(..) => "unit-may-stop",
        Risk::BrokenPipe { .. } => "broken-pipe",
        Risk::InputEnds { .. } => "input-ends",
        Risk::ReadersAtRisk { .. } => "reader-at-risk",
        Risk::EndedWithLastStop { .. } => "last-stop",
    }
}

/// Lists signals in the order of sending, and names a signal that is sent twice in a row once.
fn describe_signal_sequence(signals: &[Signal]) -> String {
    let mut distinct = signals.to_vec();
    distinct.dedup();
    distinct.iter().map(ToString::to_string).collect::<Vec<_>>().join(", then ")
}

fn describe_death(host: &Host, cause: &CauseOfDeath) -> String {
    match cause {
        CauseOfDeath::DirectEffect(effect) => direct_effect::describe_fatal(*effect),
        CauseOfDeath::EndOfShutdown => "the end of the shutdown kills whatever is left".into(),
        CauseOfDeath::KilledOutright => "it gets SIGKILL, with no warning".into(),
        CauseOfDeath::FatalSignal(signal) => format!("{signal} is fatal to it"),
        CauseOfDeath::ExitsOrIsKilled { handled, last } => {
            format!("it handles {handled}, and {last} follows if it stays")
        }
        CauseOfDeath::Escalation { ignored, last } => {
            format!("it ignores {}, so it gets {last}", describe_signal_sequence(ignored))
        }
        CauseOfDeath::Awaited(signal) => {
            format!("it handles {signal}, and the stop waits without limit until it exits")
        }
        CauseOfDeath::Exits(signal) => format!("it shuts down on {signal}"),
        CauseOfDeath::EndedFirst(EndedBy::StopCommand) => {
            "the stop command normally ends it; otherwise systemd does".into()
        }
        CauseOfDeath::EndedFirst(EndedBy::Main(main)) => {
            format!("{} normally ends it; otherwise systemd does", host.label(*main))
        }
        CauseOfDeath::NamespaceEnds { init } => {
            format!("its PID namespace ends with {}", host.label(*init))
        }
    }
}

/// Says why systemd itself does not end the process.
fn describe_spared(spared: &WhySpared) -> String {
    match spared {
        // KillMode=mixed sends the other processes only SIGKILL, so it spares one only if that
        // signal is turned off.
        WhySpared::KillMode(KillMode::Mixed) => {
            "with SendSIGKILL=no, KillMode=mixed sends it nothing".into()
        }
        WhySpared::KillMode(mode) => format!("KillMode={mode} sends it nothing"),
        WhySpared::Ignores(signals) => {
            format!("it ignores {}, and no SIGKILL follows", describe_signal_sequence(signals))
        }
        WhySpared::HoldsUpTheStop => "systemd waits for it without limit, and never ends it".into(),
        WhySpared::UnitHasStopped => "its unit has stopped, so nobody is signalled".into(),
        WhySpared::NotSignalled => "systemd sends it nothing".into(),
        WhySpared::HarmlessEffect(effect) => direct_effect::describe_harmless(*effect),
        WhySpared::Moved => "it is moved out first".into(),
        WhySpared::JobRejected => "systemd refuses the job".into(),
    }
}

/// Describes the first of a process's risks, after the reason why systemd spares it, if any.
fn describe_first_risk(host: &Host, spared: Option<&WhySpared>, risks: &[Risk]) -> String {
    let risk = risks.first().map(|risk| describe_risk(host, risk)).unwrap_or_default();
    // If the event itself, such as a reload, endangers the process, it does not matter that
    // systemd's stop spares the process.
    let is_direct = matches!(risks.first(), Some(Risk::DirectEffect(_)));
    match spared {
        // That systemd sends nothing to a process outside the stop goes without saying.
        Some(spared)
            if !is_direct && !matches!(spared, WhySpared::NotSignalled | WhySpared::Moved) =>
        {
            format!("{}, but {risk}", describe_spared(spared))
        }
        _ => risk,
    }
}

/// Describes one risk to a process, in a clause that completes "It is at risk: ...".
pub fn describe_risk(host: &Host, risk: &Risk) -> String {
    match risk {
        Risk::DirectEffect(effect) => direct_effect::describe_possibly_fatal(host, effect),
        Risk::UserRuntimeDirectory(path) => {
            format!("it uses {path}, which is deleted after the user's last session")
        }
        Risk::HandlesStopSignal(signal) => format!("it handles {signal}, and no SIGKILL follows"),
        Risk::MayBeSignalled(signal) => {
            format!("whether it gets {signal} depends on when a process with a handler exits")
        }
        Risk::UserManager(unit) => format!("its manager stops {unit} on its way out"),
        Risk::StopCommands(unit, commands) => {
            format!("{unit} runs {}, which may kill it", list_stop_commands(commands))
        }
        Risk::StoppedByCommands(_, commands) => {
            format!("{} is there to end it", list_stop_commands(commands))
        }
        Risk::StartCommands(unit, commands) => {
            format!("{unit} runs {} before it starts, which may kill it", Exec::summarize(commands))
        }
        Risk::NewRunEnds(end, mode) => {
            let when = match end {
                RunEnd::Fails => "when the new run fails",
                RunEnd::MayFail => "if the new run fails",
                RunEnd::Finishes => "when the new run finishes",
            };
            format!("{when}, KillMode={mode} ends whatever is in the cgroup")
        }
        Risk::RuntimeDirectory { path, directory, unit } if path == directory => {
            format!("it uses {path}, which is deleted when {unit} stops")
        }
        Risk::RuntimeDirectory { path, directory, unit } => {
            format!("it uses {path}, and {directory} is deleted when {unit} stops")
        }
        Risk::PrivateTmp(unit) => {
            format!("its /tmp and /var/tmp are deleted when {unit} stops (PrivateTmp)")
        }
        Risk::Ancestor { pid, handles } => {
            format!("its ancestor {} handles {handles}, and may take it along", host.label(*pid))
        }
        Risk::ProcessGroup { shell, handles } => {
            format!(
                "{} traps {handles}, and may kill the process group that they share",
                host.label(*shell)
            )
        }
        Risk::SessionLeader(leader) => {
            format!("its terminal hangs up when the session leader {} ends", host.label(*leader))
        }
        Risk::TerminalMaster { number, holder } => {
            format!("its terminal /dev/pts/{number} closes when {} ends", host.label(*holder))
        }
        Risk::TtyVhangup { terminal, unit } => {
            format!("{unit} hangs up its terminal {terminal} (TTYVHangup)")
        }
        Risk::FuseServer { mount, server } => format!(
            "it uses {mount}, which stops answering when its server {} ends",
            host.label(*server)
        ),
        Risk::UnitMayStop(unit, JobReason::LosesBus(bus)) => {
            format!("{unit} loses its connection to {}, and may not outlast that", bus.name())
        }
        Risk::UnitMayStop(unit, why) => {
            format!("{unit} may go down: {}", job::describe_job_reason(host, unit, why))
        }
        Risk::BrokenPipe { end, readers, is_fatal, store } => {
            describe_broken_pipe(host, end, readers, store.as_ref(), *is_fatal)
        }
        Risk::EndedWithLastStop { unit, at } => format!(
            "its program ended with the last stop of {unit}, {}",
            time::describe_past(*at, host.clock.real)
        ),
        Risk::InputEnds { writers } => format!(
            "it is reading a pipe from {}, and will see the end of its input",
            host.labels(writers)
        ),
        Risk::ReadersAtRisk { readers, .. } => format!(
            "it writes to a pipe that is read only by {}, at risk too",
            host.labels(readers)
        ),
    }
}

fn list_stop_commands(commands: &[StopCommand]) -> String {
    commands.iter().map(stop::describe_stop_command).collect::<Vec<_>>().join(", and ")
}

/// Describes a pipe or a socket that the process writes to, and whose readers all go away.
///
/// `store` is the unit whose file descriptor store holds the reading end, if any. `is_fatal` says
/// whether SIGPIPE kills the process.
fn describe_broken_pipe(
    host: &Host,
    end: &PipeEnd,
    readers: &[Pid],
    store: Option<&UnitId>,
    is_fatal: bool,
) -> String {
    let mut holders = Vec::new();
    if !readers.is_empty() {
        holders.push(host.names(readers));
    }
    if let Some(unit) = store {
        holders.push(format!("the descriptor store of {unit}"));
    }
    let holders = holders.join(" and ");
    let usage = match end.fd {
        1 | 2 => format!("it logs through {holders}"),
        fd => format!("it writes to {holders} on descriptor {fd}"),
    };
    let holder_count = readers.len() + usize::from(store.is_some());
    format!(
        "{usage}, and will {} when {} gone",
        if is_fatal { "die of SIGPIPE" } else { "break" },
        if holder_count == 1 { "that is" } else { "those are" },
    )
}

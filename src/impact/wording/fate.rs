//! Why a process has its fate: a sentence for people, and a code for scripts.

use super::{direct_effect, job, stop};
use crate::forecast::affected::JobReason;
use crate::forecast::fate::{CauseOfDeath, Fate, ProcessOutcome, WhySpared, WhyUnknown};
use crate::forecast::risks::risk::{Risk, RunEnd};
use crate::forecast::stop::EndedBy;
use crate::host::{Exec, Host, KillMode, Pid, PipeEnd, Signal, UnitId};

pub fn reason(host: &Host, outcome: &ProcessOutcome) -> String {
    let sentence = match &outcome.fate {
        Fate::Dies(found) => cause(host, found),
        Fate::AtRisk(why, ties) => {
            let first = ties.first().map(|first| tie(host, first)).unwrap_or_default();
            // That systemd leaves it alone is beside the point when the event itself does not.
            let why = why.as_ref().filter(|_| !matches!(ties.first(), Some(Risk::DirectEffect(_))));
            why.map_or_else(|| first.clone(), |why| format!("{}, but {first}", spared(why)))
        }
        Fate::Unknown(WhyUnknown::Stop) => return "what systemd would do could not be read".into(),
        Fate::Unknown(WhyUnknown::Process) => return "the process could not be read".into(),
        Fate::Unknown(WhyUnknown::Risks(why)) => {
            format!("{}, but something that may end it could not be read", spared(why))
        }
        Fate::Unknown(WhyUnknown::Reach(why)) => {
            format!("{}, but what else stops could not be read", spared(why))
        }
        Fate::Survives(survival) => spared(survival.spared()),
    };
    match &outcome.signalled_by {
        Some(unit) => format!("{} signals it by PID: {sentence}", unit.name()),
        None => sentence,
    }
}

/// `cause` in the JSON. Scripts depend on the words.
pub fn cause_code(fate: &Fate) -> &'static str {
    match fate {
        Fate::Dies(cause) => match cause {
            CauseOfDeath::FatalSignal(_) => "fatal-signal",
            CauseOfDeath::KilledOutright => "killed-outright",
            CauseOfDeath::HandlerOrElse { .. } => "handler-or-kill",
            CauseOfDeath::Escalation { .. } => "ignores-until-killed",
            CauseOfDeath::Awaited(_) => "awaited",
            CauseOfDeath::NamespaceEnds { .. } => "namespace-ends",
            CauseOfDeath::Exits(_) => "exits",
            CauseOfDeath::EndedFirst(_) => "ended-first",
            CauseOfDeath::Struck(blow) => direct_effect::blow(*blow).0,
            CauseOfDeath::FinalSweep => "shutdown",
        },
        Fate::AtRisk(_, ties) => ties.first().map_or("unread", tie_code),
        Fate::Unknown(_) => "unread",
        Fate::Survives(survival) => match survival.spared() {
            WhySpared::KillMode(_) => "kill-mode",
            WhySpared::Ignores(_) => "ignores-signal",
            WhySpared::HoldsUpTheStop => "holds-up-stop",
            WhySpared::UnitHasStopped => "unit-stopped",
            WhySpared::NotSignalled => "not-signalled",
            WhySpared::Moved => "moved",
            WhySpared::JobRejected => "refused",
            WhySpared::Brushed(brush) => direct_effect::brush(*brush).0,
        },
    }
}

fn tie_code(tie: &Risk) -> &'static str {
    match tie {
        Risk::DirectEffect(jolt) => direct_effect::jolt_code(jolt),
        Risk::OwnHandler(_) => "own-handler",
        Risk::OthersHandler(_) => "others-handler",
        Risk::UserManager(_) => "user-manager",
        Risk::StopCommands(..) => "stop-command",
        Risk::OwnStopCommands(..) => "own-stop-command",
        Risk::StartCommands(..) => "start-command",
        Risk::NewRunEnds(..) => "new-run-ends",
        Risk::RuntimeDirectory { .. } | Risk::UsersRuntimeDirectory(_) => "runtime-directory",
        Risk::PrivateTmp(_) => "private-tmp",
        Risk::Ancestor { .. } => "ancestor",
        Risk::SessionLeader(_) | Risk::TerminalMaster { .. } | Risk::Hangup { .. } => "terminal",
        Risk::FuseServer { .. } => "fuse-server",
        Risk::Threat(_, JobReason::LosesBus(_) | JobReason::LosesBusName(_)) => "bus",
        Risk::Threat(..) => "unit-may-stop",
        Risk::BrokenPipe { .. } => "broken-pipe",
        Risk::InputEnds { .. } => "input-ends",
        Risk::ReadersAtRisk { .. } => "reader-at-risk",
    }
}

fn chain(signals: &[Signal]) -> String {
    let mut distinct = signals.to_vec();
    distinct.dedup();
    distinct.iter().map(ToString::to_string).collect::<Vec<_>>().join(", then ")
}

fn cause(host: &Host, cause: &CauseOfDeath) -> String {
    match cause {
        CauseOfDeath::Struck(blow) => direct_effect::blow(*blow).1,
        CauseOfDeath::FinalSweep => "the end of the shutdown kills whatever is left".into(),
        CauseOfDeath::KilledOutright => "it gets SIGKILL, with no warning".into(),
        CauseOfDeath::FatalSignal(signal) => format!("{signal} is fatal to it"),
        CauseOfDeath::HandlerOrElse { handled, last } => {
            format!("it handles {handled}, and {last} follows if it stays")
        }
        CauseOfDeath::Escalation { ignored, last } => {
            format!("it ignores {}, so it gets {last}", chain(ignored))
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

fn spared(spared: &WhySpared) -> String {
    match spared {
        WhySpared::KillMode(KillMode::Mixed) => {
            "with SendSIGKILL=no, KillMode=mixed sends it nothing".into()
        }
        WhySpared::KillMode(mode) => format!("KillMode={mode} sends it nothing"),
        WhySpared::Ignores(signals) => {
            format!("it ignores {}, and no SIGKILL follows", chain(signals))
        }
        WhySpared::HoldsUpTheStop => "systemd waits for it without limit, and never ends it".into(),
        WhySpared::UnitHasStopped => "its unit has stopped, so nobody is signalled".into(),
        WhySpared::NotSignalled => "systemd sends it nothing".into(),
        WhySpared::Brushed(brush) => direct_effect::brush(*brush).1,
        WhySpared::Moved => "it is moved out first".into(),
        WhySpared::JobRejected => "systemd refuses the job".into(),
    }
}

/// Completes "It is at risk: ...".
pub fn tie(host: &Host, tie: &Risk) -> String {
    match tie {
        Risk::DirectEffect(jolt) => direct_effect::jolt(host, jolt),
        Risk::UsersRuntimeDirectory(path) => {
            format!("it uses {path}, which is deleted after the user's last session")
        }
        Risk::OwnHandler(signal) => format!("it handles {signal}, and no SIGKILL follows"),
        Risk::OthersHandler(signal) => {
            format!("whether it gets {signal} depends on when a process with a handler exits")
        }
        Risk::UserManager(unit) => format!("its manager stops {unit} on its way out"),
        Risk::StopCommands(unit, commands) => {
            let commands: Vec<String> = commands.iter().map(stop::command).collect();
            format!("{unit} runs {}, which may kill it", commands.join(", and "))
        }
        Risk::OwnStopCommands(_, commands) => {
            let commands: Vec<String> = commands.iter().map(stop::command).collect();
            format!("{} is there to end it", commands.join(", and "))
        }
        Risk::StartCommands(unit, commands) => {
            format!("{unit} runs {} before it starts, which may kill it", Exec::line_of(commands))
        }
        Risk::NewRunEnds(end, mode) => {
            let when = match end {
                RunEnd::Fails => "when the new run fails",
                RunEnd::MayFail => "if the new run fails",
                RunEnd::Finishes => "when the new run finishes",
            };
            format!("{when}, KillMode={mode} ends whatever is in the cgroup")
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
        Risk::SessionLeader(leader) => {
            format!("its terminal hangs up when the session leader {} ends", host.label(*leader))
        }
        Risk::TerminalMaster { number, holder } => {
            format!("its terminal /dev/pts/{number} closes when {} ends", host.label(*holder))
        }
        Risk::Hangup { terminal, unit } => {
            format!("{unit} hangs up its terminal {terminal} (TTYVHangup)")
        }
        Risk::FuseServer { mount, server } => format!(
            "it uses {mount}, which stops answering when its server {} ends",
            host.label(*server)
        ),
        Risk::Threat(unit, JobReason::LosesBus(bus)) => {
            format!("{unit} loses its connection to {}, and may not outlast that", bus.name())
        }
        Risk::Threat(unit, because) => {
            format!("{unit} may go down: {}", job::because(host, unit, because))
        }
        Risk::BrokenPipe { end, readers, is_fatal, store } => {
            broken_pipe(host, end, readers, store.as_ref(), *is_fatal)
        }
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

fn broken_pipe(
    host: &Host,
    end: &PipeEnd,
    readers: &[Pid],
    store: Option<&UnitId>,
    is_fatal: bool,
) -> String {
    let mut holders = Vec::from_iter((!readers.is_empty()).then(|| host.labels(readers)));
    holders.extend(store.map(|unit| format!("the descriptor store of {unit}")));
    let which = match end.fd {
        1 => "its output".to_owned(),
        2 => "its error output".to_owned(),
        fd => format!("its descriptor {fd}"),
    };
    format!(
        "{which} is a {} (inode {}) read only by {}; once {} gone, {}",
        if end.is_socket { "socket" } else { "pipe" },
        end.key.1,
        holders.join(" and "),
        if readers.len() + usize::from(store.is_some()) == 1 { "that is" } else { "those are" },
        if is_fatal { "its next write kills it (SIGPIPE)" } else { "its writes fail (EPIPE)" }
    )
}

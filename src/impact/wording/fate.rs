//! Why a process has its fate: a sentence for people, and a code for scripts.

use super::{direct_effect, job, stop};
use crate::forecast::affected::Because;
use crate::forecast::fate::{Cause, Fate, Outcome, Spared, Unknown};
use crate::forecast::stop::Ender;
use crate::forecast::ties::{RunEnd, Tie};
use crate::host::{Exec, Host, KillMode, Pid, PipeEnd, Signal, UnitId};

pub fn reason(host: &Host, outcome: &Outcome) -> String {
    let sentence = match &outcome.fate {
        Fate::Dies(found) => cause(host, found),
        Fate::AtRisk(why, ties) => {
            let first = ties.first().map(|first| tie(host, first)).unwrap_or_default();
            // That systemd leaves it alone is beside the point when the event itself does not.
            let why = why.as_ref().filter(|_| !matches!(ties.first(), Some(Tie::Jolt(_))));
            why.map_or_else(|| first.clone(), |why| format!("{}, but {first}", spared(why)))
        }
        Fate::Unknown(Unknown::Stop) => return "what systemd would do could not be read".into(),
        Fate::Unknown(Unknown::Process) => return "the process could not be read".into(),
        Fate::Unknown(Unknown::Ties(why)) => {
            format!("{}, but something that may end it could not be read", spared(why))
        }
        Fate::Unknown(Unknown::Reach(why)) => {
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
            Cause::FatalSignal(_) => "fatal-signal",
            Cause::KilledOutright => "killed-outright",
            Cause::HandlerOrElse { .. } => "handler-or-kill",
            Cause::Escalation { .. } => "ignores-until-killed",
            Cause::Awaited(_) => "awaited",
            Cause::NamespaceEnds { .. } => "namespace-ends",
            Cause::Exits(_) => "exits",
            Cause::EndedFirst(_) => "ended-first",
            Cause::Struck(blow) => direct_effect::blow(*blow).0,
            Cause::FinalSweep => "shutdown",
        },
        Fate::AtRisk(_, ties) => ties.first().map_or("unread", tie_code),
        Fate::Unknown(_) => "unread",
        Fate::Survives(survival) => match survival.spared() {
            Spared::KillMode(_) => "kill-mode",
            Spared::Ignores(_) => "ignores-signal",
            Spared::HoldsUpTheStop => "holds-up-stop",
            Spared::UnitHasStopped => "unit-stopped",
            Spared::NotSignalled => "not-signalled",
            Spared::Moved => "moved",
            Spared::JobRejected => "refused",
            Spared::Brushed(brush) => direct_effect::brush(*brush).0,
        },
    }
}

fn tie_code(tie: &Tie) -> &'static str {
    match tie {
        Tie::Jolt(jolt) => direct_effect::jolt_code(jolt),
        Tie::OwnHandler(_) => "own-handler",
        Tie::OthersHandler(_) => "others-handler",
        Tie::UserManager(_) => "user-manager",
        Tie::StopCommands(..) => "stop-command",
        Tie::OwnStopCommands(..) => "own-stop-command",
        Tie::StartCommands(..) => "start-command",
        Tie::NewRunEnds(..) => "new-run-ends",
        Tie::RuntimeDirectory { .. } | Tie::UsersRuntimeDirectory(_) => "runtime-directory",
        Tie::PrivateTmp(_) => "private-tmp",
        Tie::Ancestor { .. } => "ancestor",
        Tie::SessionLeader(_) | Tie::TerminalMaster { .. } | Tie::Hangup { .. } => "terminal",
        Tie::FuseServer { .. } => "fuse-server",
        Tie::Threat(_, Because::LosesBus(_) | Because::LosesBusName(_)) => "bus",
        Tie::Threat(..) => "unit-may-stop",
        Tie::BrokenPipe { .. } => "broken-pipe",
        Tie::InputEnds { .. } => "input-ends",
        Tie::ReadersAtRisk { .. } => "reader-at-risk",
    }
}

fn chain(signals: &[Signal]) -> String {
    let mut distinct = signals.to_vec();
    distinct.dedup();
    distinct.iter().map(ToString::to_string).collect::<Vec<_>>().join(", then ")
}

fn cause(host: &Host, cause: &Cause) -> String {
    match cause {
        Cause::Struck(blow) => direct_effect::blow(*blow).1,
        Cause::FinalSweep => "the end of the shutdown kills whatever is left".into(),
        Cause::KilledOutright => "it gets SIGKILL, with no warning".into(),
        Cause::FatalSignal(signal) => format!("{signal} is fatal to it"),
        Cause::HandlerOrElse { handled, last } => {
            format!("it handles {handled}, and {last} follows if it stays")
        }
        Cause::Escalation { ignored, last } => {
            format!("it ignores {}, so it gets {last}", chain(ignored))
        }
        Cause::Awaited(signal) => {
            format!("it handles {signal}, and the stop waits without limit until it exits")
        }
        Cause::Exits(signal) => format!("it shuts down on {signal}"),
        Cause::EndedFirst(Ender::StopCommand) => {
            "the stop command normally ends it; otherwise systemd does".into()
        }
        Cause::EndedFirst(Ender::Main(main)) => {
            format!("{} normally ends it; otherwise systemd does", host.label(*main))
        }
        Cause::NamespaceEnds { init } => {
            format!("its PID namespace ends with {}", host.label(*init))
        }
    }
}

fn spared(spared: &Spared) -> String {
    match spared {
        Spared::KillMode(KillMode::Mixed) => {
            "with SendSIGKILL=no, KillMode=mixed sends it nothing".into()
        }
        Spared::KillMode(mode) => format!("KillMode={mode} sends it nothing"),
        Spared::Ignores(signals) => {
            format!("it ignores {}, and no SIGKILL follows", chain(signals))
        }
        Spared::HoldsUpTheStop => "systemd waits for it without limit, and never ends it".into(),
        Spared::UnitHasStopped => "its unit has stopped, so nobody is signalled".into(),
        Spared::NotSignalled => "systemd sends it nothing".into(),
        Spared::Brushed(brush) => direct_effect::brush(*brush).1,
        Spared::Moved => "it is moved out first".into(),
        Spared::JobRejected => "systemd refuses the job".into(),
    }
}

/// Completes "It is at risk: ...".
pub fn tie(host: &Host, tie: &Tie) -> String {
    match tie {
        Tie::Jolt(jolt) => direct_effect::jolt(host, jolt),
        Tie::UsersRuntimeDirectory(path) => {
            format!("it uses {path}, which is deleted after the user's last session")
        }
        Tie::OwnHandler(signal) => format!("it handles {signal}, and no SIGKILL follows"),
        Tie::OthersHandler(signal) => {
            format!("whether it gets {signal} depends on when a process with a handler exits")
        }
        Tie::UserManager(unit) => format!("its manager stops {unit} on its way out"),
        Tie::StopCommands(unit, commands) => {
            let commands: Vec<String> = commands.iter().map(stop::command).collect();
            format!("{unit} runs {}, which may kill it", commands.join(", and "))
        }
        Tie::OwnStopCommands(_, commands) => {
            let commands: Vec<String> = commands.iter().map(stop::command).collect();
            format!("{} is there to end it", commands.join(", and "))
        }
        Tie::StartCommands(unit, commands) => {
            format!("{unit} runs {} before it starts, which may kill it", Exec::line_of(commands))
        }
        Tie::NewRunEnds(end, mode) => {
            let when = match end {
                RunEnd::Fails => "when the new run fails",
                RunEnd::MayFail => "if the new run fails",
                RunEnd::Finishes => "when the new run finishes",
            };
            format!("{when}, KillMode={mode} ends whatever is in the cgroup")
        }
        Tie::RuntimeDirectory { path, directory, unit } => {
            format!("it uses {path}, and {directory} is deleted when {unit} stops")
        }
        Tie::PrivateTmp(unit) => {
            format!("its /tmp and /var/tmp are deleted when {unit} stops (PrivateTmp)")
        }
        Tie::Ancestor { pid, handles } => {
            format!("its ancestor {} handles {handles}, and may take it along", host.label(*pid))
        }
        Tie::SessionLeader(leader) => {
            format!("its terminal hangs up when the session leader {} ends", host.label(*leader))
        }
        Tie::TerminalMaster { number, holder } => {
            format!("its terminal /dev/pts/{number} closes when {} ends", host.label(*holder))
        }
        Tie::Hangup { terminal, unit } => {
            format!("{unit} hangs up its terminal {terminal} (TTYVHangup)")
        }
        Tie::FuseServer { mount, server } => format!(
            "it uses {mount}, which stops answering when its server {} ends",
            host.label(*server)
        ),
        Tie::Threat(unit, Because::LosesBus(bus)) => {
            format!("{unit} loses its connection to {}, and may not outlast that", bus.name())
        }
        Tie::Threat(unit, because) => {
            format!("{unit} may go down: {}", job::because(host, unit, because))
        }
        Tie::BrokenPipe { end, readers, is_fatal, store } => {
            broken_pipe(host, end, readers, store.as_ref(), *is_fatal)
        }
        Tie::InputEnds { writers } => format!(
            "it is reading a pipe from {}, and will see the end of its input",
            host.labels(writers)
        ),
        Tie::ReadersAtRisk { readers, .. } => format!(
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

//! The findings about *hazards*: ways in which a stop can harm a process that systemd does not
//! kill.
//!
//! The simulation of a stop gives each such process a list of [`Risk`]s, such as a pipe that loses
//! its reader. This file groups the risks under finding codes, and makes one finding for each code.
//!
//! A *move* puts a process into a new scope so that the stop spares it. Every risk of a moved
//! process is reported, because the operator relies on the move. A *drain* is a process that reads
//! a pipe in place of a reader that has died. A *promotion* turns a daemon into a service of its
//! own.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::forecast::direct_effects::PossiblyFatalEffect;
use crate::forecast::fate::ProcessOutcome;
use crate::forecast::risks::ExecLine;
use crate::forecast::risks::risk::Risk;
use crate::forecast::stop::StopCommand;
use crate::host::{Exec, Pid, UnitId};
use crate::impact::wording;
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{enable_linger, service_advice, unitscope, unitscope_for_unit};
use crate::query::Inquiry;
use crate::text::{Text, words};

/// The finding for a process that loses the other end of a pipe.
pub const BROKEN_PIPE: Code = Code {
    rank: 450,
    name: "broken-pipe",
    label: None,
    severity: Severity::Warning,
    documentation: "A process writes to a pipe whose readers all die, so its next write fails or \
        kills it. For a process that unitscope moves, this is also reported if the readers only \
        may die, or if the process's input ends. A move starts a drain, which keeps reading the \
        pipe, unless you give `--no-drain` or the pipe is a socket pair. `check` reports a daemon \
        whose output has already lost its reader.",
};

/// The finding for a process that loses its private `/tmp`.
pub const PRIVATE_TMP: Code = Code {
    rank: 460,
    name: "private-tmp",
    label: None,
    severity: Severity::Warning,
    documentation: "A process uses a unit's private `/tmp`, which is deleted when that unit stops. \
        A daemon that is promoted to a service also loses its private `/tmp`. Copy what the \
        process needs, and restart it under a unit of its own.",
};

/// The finding for a process that uses a directory which is about to be deleted.
pub const RUNTIME_DIRECTORY: Code = Code {
    rank: 470,
    name: "runtime-directory",
    label: None,
    severity: Severity::Warning,
    documentation: "A process uses a runtime directory that is deleted when its unit stops or its \
        user logs out. Set RuntimeDirectoryPreserve for the unit, or enable lingering for the \
        user.",
};

/// The finding for a process that loses its controlling terminal.
pub const TERMINAL: Code = Code {
    rank: 480,
    name: "terminal",
    label: None,
    severity: Severity::Warning,
    documentation: "A process loses its terminal, because the session leader or the process that \
        holds the terminal's master side dies, or because the unit hangs the terminal up. Restart \
        the process under a unit of its own.",
};

/// The finding for a process that uses a FUSE mount whose server dies.
pub const MOUNT_SERVER: Code = Code {
    rank: 490,
    name: "mount-server",
    label: None,
    severity: Severity::Warning,
    documentation: "A process uses a FUSE mount whose server dies with the unit. Move the server \
        out of the unit first, with `unitscope move`.",
};

/// The finding for a process that one of the unit's commands may kill.
pub const STOP_COMMAND: Code = Code {
    rank: 500,
    name: "stop-command",
    label: None,
    severity: Severity::Warning,
    documentation: "The unit's ExecStop or ExecStopPost may kill a process, and so may an \
        ExecStartPre that runs `kill`, `pkill` or the like. Read that command. If it picks \
        processes by name, moving them out of the unit does not protect them. This is also \
        reported for a program that ended with the unit's last stop, although no rule explains that.",
};

/// The finding for a process that loses its IPC objects when a unit stops.
pub const REMOVED_IPC: Code = Code {
    rank: 510,
    name: "removed-ipc",
    label: None,
    severity: Severity::Warning,
    documentation: "A process survives the unit's stop, but loses its shared memory or its UID, \
        because the unit has RemoveIPC or DynamicUser. Restart the process under a unit and a user \
        of its own.",
};

/// The finding for a moved process that an ancestor may still kill.
pub const PARENT_IN_UNIT: Code = Code {
    rank: 520,
    name: "parent-in-unit",
    label: None,
    severity: Severity::Warning,
    documentation: "A process is moved out of a unit, but may still be killed by its parent, which \
        stays behind, by an ancestor that handles the stop's signal, or by a shell in its \
        process group that does. If the process is promoted \
        to a service, its parent may start a second copy. Move or promote the parent too.",
};

/// The finding for an action that stops a unit, or a moved process that may still end with one.
pub const UNIT_STOPS: Code = Code {
    rank: 530,
    name: "unit-stops",
    label: None,
    severity: Severity::Warning,
    documentation: "The action would make a unit stop: a move would take the last process out of a \
        unit that has no main process, or a signal would go to a main process. This is also \
        reported for a moved process that may still end when some unit stops. See what that unit's \
        stop does first, with `unitscope impact`.",
};

/// The code that a risk falls under, and when the risk is reported.
enum Hazard {
    /// The risk is reported for every process that is not expected to end anyway.
    Always(Code),
    /// The risk is reported only for a moved process. For other processes it is too common, and too
    /// often harmless, to be worth the exit status 1 that a warning causes.
    IfMoved(Code),
}

fn classify(risk: &Risk) -> Hazard {
    match risk {
        Risk::StopCommands(..)
        | Risk::StartCommands(..)
        | Risk::EndedWithLastStop { .. }
        | Risk::DirectEffect(PossiblyFatalEffect::ContainerMayBeStopped(_)) => {
            Hazard::Always(STOP_COMMAND)
        }
        Risk::RuntimeDirectory { .. } | Risk::UserRuntimeDirectory(_) => {
            Hazard::Always(RUNTIME_DIRECTORY)
        }
        Risk::PrivateTmp(_) => Hazard::Always(PRIVATE_TMP),
        Risk::SessionLeader(_)
        | Risk::TerminalMaster { .. }
        | Risk::TtyVhangup { .. }
        | Risk::DirectEffect(
            PossiblyFatalEffect::LosesTerminal
            | PossiblyFatalEffect::HandlesHangup
            | PossiblyFatalEffect::LeaderMayExit(_)
            | PossiblyFatalEffect::ShellJob(_),
        ) => Hazard::Always(TERMINAL),
        Risk::FuseServer { .. } => Hazard::Always(MOUNT_SERVER),
        Risk::BrokenPipe { .. } => Hazard::Always(BROKEN_PIPE),
        Risk::InputEnds { .. } | Risk::ReadersAtRisk { .. } => Hazard::IfMoved(BROKEN_PIPE),
        Risk::Ancestor { .. } | Risk::ProcessGroup { .. } => Hazard::IfMoved(PARENT_IN_UNIT),
        Risk::StoppedByCommands(..)
        | Risk::DirectEffect(PossiblyFatalEffect::ReloadCommands(_)) => {
            Hazard::IfMoved(STOP_COMMAND)
        }
        Risk::HandlesStopSignal(_)
        | Risk::MayBeSignalled(_)
        | Risk::UserManager(_)
        | Risk::NewRunEnds(..)
        | Risk::DirectEffect(
            PossiblyFatalEffect::MayExitOn(_)
            | PossiblyFatalEffect::UsuallyExitsOn(_)
            | PossiblyFatalEffect::MayBeReplaced
            | PossiblyFatalEffect::LiveRestoreUnknown
            | PossiblyFatalEffect::NextDockerd
            | PossiblyFatalEffect::NamedInStopScript(_)
            | PossiblyFatalEffect::AttachedUnitStops(_),
        )
        | Risk::UnitMayStop(..) => Hazard::IfMoved(UNIT_STOPS),
    }
}

/// Returns one finding about the unit for each code that the processes' risks fall under. `moved`
/// are the processes that a move takes out of the unit.
pub fn findings_for_risks<'o>(
    inquiry: &Inquiry,
    outcomes: impl IntoIterator<Item = &'o ProcessOutcome>,
    moved: &FxHashSet<Pid>,
    unit: &UnitId,
) -> Vec<Finding> {
    let mut by_code: BTreeMap<Code, Vec<(Pid, &Risk)>> = BTreeMap::new();
    for outcome in outcomes {
        for risk in outcome.fate.risks() {
            let code = match classify(risk) {
                Hazard::IfMoved(code) | Hazard::Always(code) if moved.contains(&outcome.pid) => {
                    code
                }
                Hazard::Always(code) if !is_expected(inquiry, outcome, risk) => code,
                Hazard::IfMoved(_) | Hazard::Always(_) => continue,
            };
            by_code.entry(code).or_default().push((outcome.pid, risk));
        }
    }
    by_code.into_iter().map(|(code, risks)| finding(inquiry, code, unit, &risks)).collect()
}

/// Returns one `removed-ipc` finding for each unit in `losses`. A loss is a surviving process, with
/// the unit whose stop removes the process's IPC objects.
pub fn findings_for_removed_ipc<'l>(
    inquiry: &Inquiry,
    losses: impl Iterator<Item = &'l (Pid, UnitId)>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (unit, pids) in words::group_by_key(losses.map(|(pid, unit)| (unit, *pid))) {
        let message = format!(
            "{} {} shared memory and semaphores when {unit} stops (RemoveIPC or DynamicUser).",
            inquiry.long_label_list(&pids),
            words::singular_or_plural(&pids, "loses its", "lose their")
        );
        let finding = Finding::new(REMOVED_IPC, unit, message)
            .pids(pids)
            .advice("Restart it under a unit of its own, with a user of its own.");
        findings.push(finding);
    }
    findings
}

/// Returns the risk's code if the risk is plainly going to harm the process `pid`, and neither a
/// move nor a drain prevents that. A signal handler or a script that only may end the process gives
/// `None`.
pub fn code_if_unavoidable(inquiry: &Inquiry, pid: Pid, risk: &Risk) -> Option<Code> {
    let is_unavoidable = match risk {
        Risk::PrivateTmp(_)
        | Risk::RuntimeDirectory { .. }
        | Risk::UserRuntimeDirectory(_)
        | Risk::SessionLeader(_)
        | Risk::TerminalMaster { .. }
        | Risk::TtyVhangup { .. }
        | Risk::FuseServer { .. }
        | Risk::InputEnds { .. } => true,
        // A drain can take over a pipe, but not a socket pair.
        Risk::BrokenPipe { end, .. } => end.is_socket,
        Risk::StopCommands(unit, commands) => commands.iter().any(|command| match command {
            StopCommand::ExecStop(lines) | StopCommand::ExecStopPost(lines) => {
                is_picked_by_name(inquiry, unit, lines, pid)
            }
            StopCommand::Umount | StopCommand::Swapoff => false,
        }),
        Risk::StartCommands(unit, lines) => is_picked_by_name(inquiry, unit, lines, pid),
        Risk::DirectEffect(_)
        | Risk::HandlesStopSignal(_)
        | Risk::MayBeSignalled(_)
        | Risk::UserManager(_)
        | Risk::StoppedByCommands(..)
        | Risk::NewRunEnds(..)
        | Risk::Ancestor { .. }
        | Risk::ProcessGroup { .. }
        | Risk::UnitMayStop(..)
        | Risk::EndedWithLastStop { .. }
        | Risk::ReadersAtRisk { .. } => false,
    };
    if !is_unavoidable {
        return None;
    }
    let (Hazard::Always(code) | Hazard::IfMoved(code)) = classify(risk);
    Some(code)
}

/// Returns whether one of the unit's commands selects the process by name, as `pkill` does, and so
/// reaches it in any unit.
fn is_picked_by_name(inquiry: &Inquiry, unit: &UnitId, commands: &[Exec], pid: Pid) -> bool {
    // The question is whether the command still reaches the process once it has been moved out.
    let belongs_to_unit = false;
    ExecLine::read_all(inquiry, unit, commands)
        .iter()
        .any(|line| line.may_reach(inquiry, unit, pid, belongs_to_unit))
}

/// Returns whether the risk is only part of the unit's orderly shutdown.
///
/// A process that the unit runs, and that the stop asks to end, is expected to go. So is a worker
/// whose pipe or terminal leads only to its own unit, if an ancestor in that unit handles the
/// stop's signal. A container that Docker may stop has the finding `restart-kills-containers`.
fn is_expected(inquiry: &Inquiry, outcome: &ProcessOutcome, risk: &Risk) -> bool {
    let docker_may_stop = Risk::DirectEffect(PossiblyFatalEffect::LiveRestoreUnknown);
    if outcome.is_asked_to_end() || outcome.fate.risks().contains(&docker_may_stop) {
        return true;
    }
    let is_shut_down_by_ancestor = outcome.role.is_part_of_run()
        && outcome.fate.risks().iter().any(|risk| {
            matches!(risk, Risk::Ancestor { pid, .. } if is_same_unit(inquiry, *pid, outcome.pid))
        });
    if !is_shut_down_by_ancestor {
        return false;
    }
    match risk {
        // `store` is a unit whose file descriptor store also holds the pipe.
        Risk::BrokenPipe { readers, store: None, .. } => {
            readers.iter().all(|reader| is_same_unit(inquiry, *reader, outcome.pid))
        }
        Risk::SessionLeader(holder) | Risk::TerminalMaster { holder, .. } => {
            is_same_unit(inquiry, *holder, outcome.pid)
        }
        _ => false,
    }
}

fn is_same_unit(inquiry: &Inquiry, first: Pid, second: Pid) -> bool {
    let [first, second] =
        [first, second].map(|pid| inquiry.host.process(pid).map(|process| &process.unit));
    first == second
}

/// Returns the finding for the risks that fall under one code. The first risk's description becomes
/// the message, and any others the evidence.
///
/// `risks` is not empty, and the risks of one process are adjacent, as `dedup` needs.
fn finding(inquiry: &Inquiry, code: Code, unit: &UnitId, risks: &[(Pid, &Risk)]) -> Finding {
    let reasons =
        risks.iter().map(|(pid, risk)| (wording::fate::describe_risk(inquiry.host, risk), *pid));
    let mut sentences = words::group_by_key(reasons).into_iter().map(|(reason, mut pids)| {
        pids.dedup();
        let opening = words::singular_or_plural(&pids, "", "Each of ");
        format!("{opening}{} is at risk: {reason}.", inquiry.long_label_list(&pids))
    });
    let message = sentences.next().unwrap_or_default();

    let mut pids: Vec<Pid> = risks.iter().map(|(pid, _)| *pid).collect();
    pids.dedup();
    Finding::new(code, unit, message)
        .evidence(sentences)
        .advice(advice(inquiry, code, risks, &pids))
        .pids(pids)
}

/// Returns what to do about the risks of one code. `pids` are the processes that have the risks.
fn advice(inquiry: &Inquiry, code: Code, risks: &[(Pid, &Risk)], pids: &[Pid]) -> String {
    let (first_pid, first_risk) = risks[0];
    if code == BROKEN_PIPE && risks.iter().all(|(_, risk)| risk.drainable_pipe().is_some()) {
        let move_command = words::shell_line(&unitscope(inquiry.host, "move", pids));
        format!("Run `{move_command}`, which sends the output to the journal.")
    } else if code == MOUNT_SERVER {
        "Move the server out of the unit first, or restart its users once it is mounted again."
            .into()
    } else if let Risk::UserRuntimeDirectory(path) = first_risk {
        let uid = runtime_directory_owner(path).unwrap_or_default();
        let linger = words::shell_line(&enable_linger(inquiry.host, uid));
        format!("Keep the directory with `{linger}`.")
    } else if code == RUNTIME_DIRECTORY {
        "Set RuntimeDirectoryPreserve=yes in a drop-in and reload, or restart the process under a \
         unit of its own."
            .into()
    } else if let Risk::EndedWithLastStop { unit, .. } = first_risk {
        let why = words::shell_line(&unitscope_for_unit(inquiry.host, "why", unit));
        format!("Find out what the unit does when it stops. `{why}` shows that stop.")
    } else if code == STOP_COMMAND {
        "Read that command. If it picks processes by name or by PID file, a move does not protect \
         them."
            .into()
    } else if inquiry.unit_with_main_or_control(first_pid).is_some() {
        // A main or control process already has a unit of its own, so it cannot be promoted.
        "A move does not help. Restart its unit afterwards if it has stopped working.".into()
    } else if let Some(advice) = service_advice(inquiry, first_pid, &["--restart"]) {
        format!("A move does not help. To start it anew outside the unit, {advice}.")
    } else {
        "A move does not help. Have its runtime start it anew from outside the unit.".into()
    }
}

/// Returns the UID in a path under `/run/user/UID`.
fn runtime_directory_owner(path: &Text) -> Option<u32> {
    path.as_str().strip_prefix("/run/user/")?.split('/').next()?.parse().ok()
}

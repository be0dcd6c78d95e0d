//! The ties of the processes that systemd leaves alone. Every tie of a moved process is a hazard of the move.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::forecast::direct_effects::PossiblyFatalEffect;
use crate::forecast::fate::ProcessOutcome;
use crate::forecast::risks::ExecLine;
use crate::forecast::risks::risk::Risk;
use crate::forecast::stop::StopCommand;
use crate::host::{Exec, Pid, UnitId};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{enable_linger, promote, unitscope};
use crate::query::Inquiry;
use crate::text::{Text, words};

enum Hazard {
    Always(Code),
    /// Too common and too often harmless to fail a gate, but not once someone relies on a move.
    IfMoved(Code),
}

fn hazard(tie: &Risk) -> Hazard {
    match tie {
        Risk::StopCommands(..) | Risk::StartCommands(..) => Hazard::Always(Code::StopCommand),
        Risk::RuntimeDirectory { .. } | Risk::UsersRuntimeDirectory(_) => {
            Hazard::Always(Code::RuntimeDirectory)
        }
        Risk::PrivateTmp(_) => Hazard::Always(Code::PrivateTmp),
        Risk::SessionLeader(_)
        | Risk::TerminalMaster { .. }
        | Risk::Hangup { .. }
        | Risk::DirectEffect(
            PossiblyFatalEffect::LosesItsTerminal
            | PossiblyFatalEffect::HandlesHangup
            | PossiblyFatalEffect::LeaderMayExit(_)
            | PossiblyFatalEffect::JobOf(_),
        ) => Hazard::Always(Code::Terminal),
        Risk::FuseServer { .. } => Hazard::Always(Code::MountServer),
        Risk::BrokenPipe { .. } => Hazard::Always(Code::BrokenPipe),
        Risk::InputEnds { .. } | Risk::ReadersAtRisk { .. } => Hazard::IfMoved(Code::BrokenPipe),
        Risk::Ancestor { .. } => Hazard::IfMoved(Code::ParentInUnit),
        Risk::OwnStopCommands(..) | Risk::DirectEffect(PossiblyFatalEffect::ReloadCommands(_)) => {
            Hazard::IfMoved(Code::StopCommand)
        }
        Risk::OwnHandler(_)
        | Risk::OthersHandler(_)
        | Risk::UserManager(_)
        | Risk::NewRunEnds(..)
        | Risk::DirectEffect(
            PossiblyFatalEffect::MayExitOn(_)
            | PossiblyFatalEffect::UsuallyExitsOn(_)
            | PossiblyFatalEffect::MayBeReplaced,
        )
        | Risk::Threat(..) => Hazard::IfMoved(Code::UnitStops),
    }
}

/// The code of a tie that is plainly going to harm the process, and that neither a move nor a drain takes away.
/// A handler or a script that only may end the process is no such tie.
pub fn incurable(inquiry: &Inquiry, pid: Pid, tie: &Risk) -> Option<Code> {
    let is_plain = match tie {
        Risk::PrivateTmp(_)
        | Risk::RuntimeDirectory { .. }
        | Risk::UsersRuntimeDirectory(_)
        | Risk::SessionLeader(_)
        | Risk::TerminalMaster { .. }
        | Risk::Hangup { .. }
        | Risk::FuseServer { .. }
        | Risk::InputEnds { .. } => true,
        Risk::BrokenPipe { end, .. } => end.is_socket,
        Risk::StopCommands(unit, commands) => commands.iter().any(|command| match command {
            StopCommand::ExecStop(lines) | StopCommand::ExecStopPost(lines) => {
                picks_by_name(inquiry, unit, lines, pid)
            }
            StopCommand::Umount | StopCommand::Swapoff => false,
        }),
        Risk::StartCommands(unit, lines) => picks_by_name(inquiry, unit, lines, pid),
        Risk::DirectEffect(_)
        | Risk::OwnHandler(_)
        | Risk::OthersHandler(_)
        | Risk::UserManager(_)
        | Risk::OwnStopCommands(..)
        | Risk::NewRunEnds(..)
        | Risk::Ancestor { .. }
        | Risk::Threat(..)
        | Risk::ReadersAtRisk { .. } => false,
    };
    let (Hazard::Always(code) | Hazard::IfMoved(code)) = hazard(tie);
    is_plain.then_some(code)
}

fn picks_by_name(inquiry: &Inquiry, unit: &UnitId, commands: &[Exec], pid: Pid) -> bool {
    let lines = ExecLine::all(inquiry, unit, commands);
    lines.iter().any(|line| line.may_reach(inquiry, unit, pid, false))
}

/// A unit's own process is expected to go with the unit if it is asked to. So is a worker that is tied to its own kin,
/// below a parent that shuts down in good order.
fn is_expected(inquiry: &Inquiry, outcome: &ProcessOutcome, tie: &Risk) -> bool {
    let home = |pid: Pid| inquiry.host.process(pid).map(|process| &process.unit);
    let is_kin = |pid: &Pid| home(*pid) == home(outcome.pid);
    let is_seen_to = |tie: &Risk| matches!(tie, Risk::Ancestor { pid, .. } if is_kin(pid));
    outcome.is_asked_to_end()
        || outcome.role.is_own()
            && outcome.fate.ties().iter().any(is_seen_to)
            && match tie {
                Risk::BrokenPipe { readers, store: None, .. } => readers.iter().all(is_kin),
                Risk::SessionLeader(pid) | Risk::TerminalMaster { holder: pid, .. } => is_kin(pid),
                _ => false,
            }
}

/// One finding for each kind of tie, over the processes that have it.
pub fn of_ties<'o>(
    inquiry: &Inquiry,
    outcomes: impl IntoIterator<Item = &'o ProcessOutcome>,
    moved: &FxHashSet<Pid>,
    unit: &UnitId,
) -> Vec<Finding> {
    let mut by_code: BTreeMap<Code, Vec<(Pid, &Risk)>> = BTreeMap::new();
    for outcome in outcomes {
        for tie in outcome.fate.ties() {
            let code = match hazard(tie) {
                Hazard::IfMoved(code) | Hazard::Always(code) if moved.contains(&outcome.pid) => {
                    code
                }
                Hazard::Always(code) if !is_expected(inquiry, outcome, tie) => code,
                Hazard::IfMoved(_) | Hazard::Always(_) => continue,
            };
            by_code.entry(code).or_default().push((outcome.pid, tie));
        }
    }
    by_code.into_iter().map(|(code, ties)| describe(inquiry, code, unit, &ties)).collect()
}

fn describe(inquiry: &Inquiry, code: Code, unit: &UnitId, ties: &[(Pid, &Risk)]) -> Finding {
    let reasons =
        ties.iter().map(|(pid, tie)| (crate::impact::wording::fate::tie(inquiry.host, tie), *pid));
    let mut sentences = words::grouped(reasons).into_iter().map(|(reason, mut pids)| {
        pids.dedup();
        format!(
            "{}{}: {reason}.",
            words::agree(&pids, "", "For each of "),
            inquiry.all_labels(&pids)
        )
    });
    let mut pids: Vec<Pid> = ties.iter().map(|(pid, _)| *pid).collect();
    pids.dedup();
    let (first, first_tie) = ties[0];
    let finding =
        Finding::new(code, unit, sentences.next().unwrap_or_default()).evidence(sentences);
    let advice = match (code, first_tie) {
        (Code::BrokenPipe, _) if ties.iter().all(|(_, tie)| tie.drainable_pipe().is_some()) => format!(
            "A drain keeps a reader on the pipe and sends the output to the journal. A rescue starts one by default, and so does `{}`.",
            words::shell_line(&unitscope(inquiry.host, "move", &pids))
        ),
        (Code::MountServer, _) => "Move the server out of the unit first, or restart its users once it is mounted again.".into(),
        (_, Risk::UsersRuntimeDirectory(path)) => format!(
            "Keep the directory with `{}`.",
            words::shell_line(&enable_linger(inquiry.host, user_of(path).unwrap_or_default()))
        ),
        (Code::RuntimeDirectory, _) => {
            "Set RuntimeDirectoryPreserve=yes in a drop-in and reload, or restart the process under a unit of its own.".into()
        }
        (Code::StopCommand, _) => {
            "Read that command. If it picks processes by name or by PID file, a move does not protect them.".into()
        }
        _ if inquiry.led_by(first).is_some() => "A move does not help. Restart its unit afterwards if it has stopped working.".into(),
        _ => format!("A move does not help. Restart the process under a unit of its own (`{}`).", promote(inquiry, first)),
    };
    finding.pids(pids).advice(advice)
}

/// The user whose runtime directory holds this path.
fn user_of(path: &Text) -> Option<u32> {
    path.keyword().strip_prefix("/run/user/")?.split('/').next()?.parse().ok()
}

/// One finding for each unit whose stop removes them.
pub fn removed_ipc<'l>(
    inquiry: &Inquiry,
    losses: impl Iterator<Item = &'l (Pid, UnitId)>,
) -> Vec<Finding> {
    let describe = |(remover, pids): (&UnitId, Vec<Pid>)| {
        let message = format!(
            "{} {} shared memory and semaphores when {remover} stops (RemoveIPC or DynamicUser).",
            inquiry.all_labels(&pids),
            words::agree(&pids, "loses its", "lose their")
        );
        Finding::new(Code::RemovedIpc, remover, message)
            .pids(pids)
            .advice("Restart it under a unit of its own, with a user of its own.")
    };
    let by_remover = words::grouped(losses.map(|(pid, remover)| (remover, *pid)));
    by_remover.into_iter().map(describe).collect()
}

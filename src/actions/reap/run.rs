//! Ends process trees with SIGTERM and then SIGKILL, and sends a chosen signal.
//!
//! The trees are either leftovers from a unit's earlier run, for `unitscope reap`, or a daemon that
//! `unitscope promote --restart` is about to replace with a service.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::plan::{Reap, SignalPlan};
use crate::actions::common::actor::Actor;
use crate::actions::common::ended_processes::record_ended;
use crate::actions::common::pidfd::CheckedProcess;
use crate::collect::liveness::is_alive;
use crate::host::{Pid, ProcessId, Signal, UnitId, Waiting};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::store::journal_record::ProcessRecord;
use crate::text::{Text, io_error_text, words};

/// The pause between two checks of whether the processes have ended.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How many of those checks come between two scans for new children.
const CHECKS_PER_SCAN: usize = 5;
/// How long a chosen signal gets to take effect before the result is recorded.
const SIGNAL_EFFECT_TIME: Duration = Duration::from_millis(200);
/// How long a daemon gets to end its own workers before the workers are signalled too.
const DAEMON_HEAD_START: Duration = Duration::from_secs(2);
/// How long processes may take to end after SIGKILL.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// The differences between ending leftovers and ending a daemon.
struct Procedure {
    /// The word for UNITSCOPE_ACTION in the journal.
    action: &'static str,
    /// The verb of the journal's message.
    verb: &'static str,
    /// For how long only the first process gets SIGTERM.
    head_start: Duration,
    /// Whether SIGKILL is withheld if a process that stays has a handler for SIGTERM. Such a
    /// process may be saving its data, or refusing to exit because it cannot.
    spares_handlers: bool,
}

/// One round of signalling and waiting.
struct Phase {
    signal: Signal,
    /// For how long only the first process gets the signal.
    head_start: Duration,
    timeout: Duration,
}

/// The processes that are being ended: those in the plan, and the children that they have forked
/// since.
struct EndingProcesses {
    ids: Vec<ProcessId>,
    /// What the journal will say of the processes, noted while they still ran.
    records: Vec<ProcessRecord>,
}

/// Sends the planned signal, and records which recipients have ended a moment later.
pub fn signal(actor: &mut Actor, plan: &SignalPlan) -> Result<(), Refusal> {
    let SignalPlan { signal, recipients } = plan;
    let label = actor.query_host(|inquiry| inquiry.labels(&pids(recipients)));
    let records = take_records(actor, recipients);
    let reached = send(actor, *signal, recipients)?;
    if reached.is_empty() {
        return Err(Refusal::new(ErrorCode::NoSuchProcess, format!("{label} had already ended")));
    }

    std::thread::sleep(SIGNAL_EFFECT_TIME);
    actor.result.ended = recipients.iter().filter(|id| !is_alive(**id)).map(|id| id.pid).collect();
    record_ended(actor, None, records.iter().filter(|process| !is_alive(process.id())));
    let description = format!(
        "sent {signal} to {label}; {} of {} ended",
        actor.result.ended.len(),
        recipients.len()
    );
    actor.record_outcome("signal", None, &reached, &description);
    Ok(())
}

/// Ends the planned leftovers.
pub fn reap(actor: &mut Actor, reap: &Reap) -> Result<(), Refusal> {
    let procedure = Procedure {
        action: "reap",
        verb: "reaped",
        head_start: Duration::ZERO,
        spares_handlers: false,
    };
    end_processes(actor, reap, &procedure)
}

/// Ends a daemon, which is the first process of `reap.to_end`. The daemon first gets time to end
/// its workers in its own order. If it handles SIGTERM and stays, its workers are left alone too.
pub fn end_daemon(actor: &mut Actor, reap: &Reap) -> Result<(), Refusal> {
    let is_handled = actor.query_host(|inquiry| handles_sigterm(inquiry, reap.to_end[0].pid));
    let head_start = if is_handled { Duration::MAX } else { DAEMON_HEAD_START };
    let procedure =
        Procedure { action: "retire", verb: "ended", head_start, spares_handlers: true };
    end_processes(actor, reap, &procedure)
}

/// Fails if one of the `staying` processes handles SIGTERM, and is either the daemon or runs
/// another `program` than the daemon, as the server behind a start script does. A mere worker is
/// not spared.
fn check_none_to_spare(
    inquiry: &Inquiry,
    reap: &Reap,
    program: &Text,
    staying: &[Pid],
) -> Result<(), Refusal> {
    let mut spared = staying.to_vec();
    spared.retain(|pid| {
        (*pid == reap.to_end[0].pid || inquiry.program(*pid) != *program)
            && handles_sigterm(inquiry, *pid)
    });
    if spared.is_empty() {
        return Ok(());
    }
    let (labels, waited) = (inquiry.labels(&spared), words::duration(reap.timeout));
    let message =
        format!("{labels} caught SIGTERM and still ran after {waited}, so nothing was killed");
    Err(Refusal::new(ErrorCode::StillRunning, message))
}

/// Returns whether a process catches SIGTERM or waits for it, or whether that is unknown.
fn handles_sigterm(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.signal_state(pid).is_none_or(|state| {
        let masks = state.masks;
        !masks.ignored.has(Signal::TERM)
            && (masks.caught.has(Signal::TERM)
                || masks.blocked.has(Signal::TERM)
                || state.waiting == Waiting::ForSignal)
    })
}

fn end_processes(actor: &mut Actor, reap: &Reap, procedure: &Procedure) -> Result<(), Refusal> {
    if reap.to_end.is_empty() {
        return Ok(());
    }
    let unit = &reap.unit;
    let label = actor.query_host(|inquiry| inquiry.labels(&pids(&reap.roots)));
    let program = actor.query_host(|inquiry| inquiry.program(reap.to_end[0].pid));
    let mut victims =
        EndingProcesses { ids: reap.to_end.clone(), records: take_records(actor, &reap.to_end) };

    let term =
        Phase { signal: Signal::TERM, head_start: procedure.head_start, timeout: reap.timeout };
    let mut outcome = signal_and_wait(actor, unit, &term, &mut victims);
    let staying: Vec<Pid> =
        victims.ids.iter().filter(|id| is_alive(**id)).map(|id| id.pid).collect();
    if outcome.is_ok() && procedure.spares_handlers {
        outcome =
            actor.query_host(|inquiry| check_none_to_spare(inquiry, reap, &program, &staying));
    }
    let needs_kill = outcome.is_ok() && !staying.is_empty();
    if needs_kill {
        let kill =
            Phase { signal: Signal::KILL, head_start: Duration::ZERO, timeout: KILL_TIMEOUT };
        outcome = signal_and_wait(actor, unit, &kill, &mut victims);
    }

    // Whatever has ended is recorded, even after an error.
    record_ended(
        actor,
        Some(unit),
        victims.records.iter().filter(|process| !is_alive(process.id())),
    );
    let (living, ended): (Vec<ProcessId>, Vec<ProcessId>) =
        victims.ids.iter().partition(|id| is_alive(**id));
    actor.result.ended = pids(&ended);
    if actor.result.changed {
        let verb = procedure.verb;
        let signals = if needs_kill { "SIGTERM, then SIGKILL" } else { "SIGTERM" };
        let description = format!(
            "{verb} {label} of {unit} with {signals}; {} of {} ended",
            ended.len(),
            victims.ids.len()
        );
        actor.record_outcome(procedure.action, Some(unit), &pids(&victims.ids), &description);
    }

    outcome?;
    if !living.is_empty() {
        let message = format!(
            "PID {} outlived SIGKILL, and is probably stuck in the kernel",
            words::list(&pids(&living))
        );
        return Err(Refusal::new(ErrorCode::ReapFailed, message));
    }
    Ok(())
}

/// Sends each victim the phase's signal once, and waits until all have ended or the phase's time is
/// up. Children that are forked meanwhile become victims too.
fn signal_and_wait(
    actor: &mut Actor,
    unit: &UnitId,
    phase: &Phase,
    victims: &mut EndingProcesses,
) -> Result<(), Refusal> {
    let Phase { signal, head_start, timeout } = *phase;
    actor.progress(&format!("Sending {signal}, and waiting up to {}", words::duration(timeout)));
    let began = Instant::now();
    // The victims before this index have had the signal. New victims are only ever appended.
    let mut signalled = 0;
    loop {
        actor.collector.refresh_processes();
        let children = actor.query_host(|inquiry| new_children(inquiry, unit, &victims.ids));
        victims.records.extend(take_records(actor, &children));
        victims.ids.extend(children);

        // The first victim is the daemon, for which the head start is meant.
        let is_in_head_start = began.elapsed() < head_start && is_alive(victims.ids[0]);
        let due = if is_in_head_start { 1 } else { victims.ids.len() };
        send(actor, signal, &victims.ids[signalled..due])?;
        // A stopped process acts on no signal until it is continued.
        send(actor, Signal::CONT, &victims.ids[signalled..due])?;
        signalled = due;

        for _ in 0..CHECKS_PER_SCAN {
            std::thread::sleep(CHECK_INTERVAL);
            let living: Vec<Pid> =
                victims.ids.iter().filter(|id| is_alive(**id)).map(|id| id.pid).collect();
            if living.is_empty() || began.elapsed() >= timeout {
                return Ok(());
            }
            actor.check_interrupt(|| {
                let verb = words::singular_or_plural(&living, "runs", "run");
                format!("PID {} got {signal} and still {verb}", words::list(&living))
            })?;
        }
    }
}

/// Returns the descendants in `unit` that the victims have forked since the last scan. unitscope
/// itself and main and control processes are left out.
fn new_children(inquiry: &Inquiry, unit: &UnitId, victims: &[ProcessId]) -> Vec<ProcessId> {
    let host = inquiry.host;
    let known: FxHashSet<Pid> =
        victims.iter().filter(|id| host.is_alive(**id)).map(|id| id.pid).collect();
    let mut children = Vec::new();
    for victim in &known {
        let tree = inquiry.subtree(*victim, |pid| {
            !known.contains(&pid)
                && host.process(pid).is_some_and(|process| process.unit == *unit)
                && Some(pid) != host.machine.own_pid
                && inquiry.unit_with_main_or_control(pid).is_none()
        });
        // A subtree begins with its root, which is the victim itself.
        children.extend(tree.into_iter().skip(1).filter_map(|pid| host.process(pid)?.id()));
    }
    children
}

/// Sends a signal to each recipient that still runs, and returns the processes that got the signal.
fn send(actor: &mut Actor, signal: Signal, recipients: &[ProcessId]) -> Result<Vec<Pid>, Refusal> {
    let mut reached = Vec::new();
    for id in recipients {
        let Some(process) = CheckedProcess::new(*id) else { continue };
        match process.send(signal) {
            Ok(()) => {
                actor.result.changed = true;
                reached.push(id.pid);
            }
            Err(error) if is_alive(*id) => {
                let so_far = if reached.is_empty() {
                    String::new()
                } else {
                    format!("; PID {} got it", words::list(&reached))
                };
                let message =
                    format!("{signal} to PID {}: {}{so_far}", id.pid, io_error_text(&error));
                return Err(Refusal::new(ErrorCode::SignalFailed, message));
            }
            // The process has ended since it was checked.
            Err(_) => {}
        }
    }
    Ok(reached)
}

/// Notes what the journal will say of the processes, while they still run.
fn take_records(actor: &mut Actor, ids: &[ProcessId]) -> Vec<ProcessRecord> {
    actor.query_host(|inquiry| {
        let records = ids.iter().filter_map(|id| ProcessRecord::capture(inquiry, id.pid));
        records.map(|record| record.with_start_command(inquiry, None)).collect()
    })
}

fn pids(ids: &[ProcessId]) -> Vec<Pid> {
    ids.iter().map(|id| id.pid).collect()
}

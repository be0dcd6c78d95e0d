//! Reaping leftovers, and sending a chosen signal.

use std::time::{Duration, Instant};

use super::plan::Reap;
use crate::actions::Actor;
use crate::actions::common::pidfd::CheckedProcess;
use crate::collect::liveness::is_alive;
use crate::host::{Pid, ProcessId, Signal};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::store::journal_record::ProcessRecord;
use crate::text::{explain, words};

const POLL: Duration = Duration::from_millis(50);
const HEAD_START: Duration = Duration::from_secs(2);
const KILL_PATIENCE: Duration = Duration::from_secs(5);

struct Doomed {
    ids: Vec<ProcessId>,
    particulars: Vec<ProcessRecord>,
}

fn pids(ids: &[ProcessId]) -> Vec<Pid> {
    ids.iter().map(|id| id.pid).collect()
}

/// What the doomed have forked since the plan.
fn newcomers(inquiry: &Inquiry, reap: &Reap, doomed: &[ProcessId]) -> Vec<ProcessId> {
    let is_in_unit = |pid: Pid| {
        inquiry.host.process(pid).is_some_and(|process| process.unit == reap.unit)
            && Some(pid) != inquiry.host.machine.caller
    };
    let known: rustc_hash::FxHashSet<Pid> =
        doomed.iter().filter(|id| inquiry.host.is_alive(**id)).map(|id| id.pid).collect();
    let below = known.iter().flat_map(|pid| {
        inquiry
            .subtree(*pid, |child| {
                !known.contains(&child) && is_in_unit(child) && inquiry.led_by(child).is_none()
            })
            .into_iter()
            .skip(1)
    });
    below.filter_map(|pid| inquiry.host.process(pid)?.id()).collect()
}

impl Actor<'_> {
    /// Returns those that got it.
    fn send(&mut self, signal: Signal, recipients: &[ProcessId]) -> Result<Vec<Pid>, Refusal> {
        let mut reached = Vec::new();
        for id in recipients {
            match CheckedProcess::new(*id).map(|pinned| pinned.send(signal)) {
                Some(Ok(())) => {
                    self.report.changed = true;
                    reached.push(id.pid);
                }
                Some(Err(error)) if is_alive(*id) => {
                    let before = if reached.is_empty() {
                        String::new()
                    } else {
                        format!("; PID {} got it", words::list(&reached))
                    };
                    return Err(Refusal::new(
                        ErrorCode::SignalFailed,
                        format!("{signal} to PID {}: {}{before}", id.pid, explain(&error)),
                    ));
                }
                _ => {}
            }
        }
        Ok(reached)
    }

    pub fn signal(&mut self, signal: Signal, recipients: &[ProcessId]) -> Result<(), Refusal> {
        let label = self.collector.ask(|inquiry| inquiry.labels(&pids(recipients))).value;
        let before = self.particulars_of(recipients);
        let reached = self.send(signal, recipients)?;
        if reached.is_empty() {
            return Err(Refusal::new(
                ErrorCode::NoSuchProcess,
                format!("{label} had already ended"),
            ));
        }
        std::thread::sleep(4 * POLL);
        self.report.ended =
            recipients.iter().filter(|id| !is_alive(**id)).map(|id| id.pid).collect();
        self.record_ends(None, before.iter().filter(|process| !is_alive(process.id())));
        self.record(
            "signal",
            None,
            &reached,
            &format!(
                "sent {signal} to {label}; {} of {} ended",
                self.report.ended.len(),
                recipients.len()
            ),
        );
        Ok(())
    }

    pub fn reap(&mut self, reap: &Reap) -> Result<(), Refusal> {
        self.end(reap, ("reap", "reaped"), Duration::ZERO)
    }

    /// Ends a daemon, which first gets time to end its own workers in its own order.
    pub fn retire(&mut self, reap: &Reap) -> Result<(), Refusal> {
        self.end(reap, ("retire", "ended"), HEAD_START)
    }

    /// The first of `reap.ending` gets the head start.
    fn end(
        &mut self,
        reap: &Reap,
        (action, verb): (&str, &str),
        head_start: Duration,
    ) -> Result<(), Refusal> {
        if reap.ending.is_empty() {
            return Ok(());
        }
        let label = self.collector.ask(|inquiry| inquiry.labels(&pids(&reap.roots))).value;
        let mut doomed =
            Doomed { ids: reap.ending.clone(), particulars: self.particulars_of(&reap.ending) };
        let outcome = self.end_with(Signal::TERM, (head_start, reap.timeout), reap, &mut doomed);
        let needs_force = outcome.is_ok() && doomed.ids.iter().any(|id| is_alive(*id));
        let outcome = if needs_force {
            self.end_with(Signal::KILL, (Duration::ZERO, KILL_PATIENCE), reap, &mut doomed)
        } else {
            outcome
        };
        let Doomed { ids: doomed, particulars } = doomed;
        self.record_ends(
            Some(&reap.unit),
            particulars.iter().filter(|process| !is_alive(process.id())),
        );
        let (living, ended): (Vec<ProcessId>, Vec<ProcessId>) =
            doomed.iter().partition(|id| is_alive(**id));
        self.report.ended = pids(&ended);
        if self.report.changed {
            let how = if needs_force { "SIGTERM, then SIGKILL" } else { "SIGTERM" };
            let what = format!(
                "{verb} {label} of {} with {how}; {} of {} ended",
                reap.unit,
                ended.len(),
                doomed.len()
            );
            self.record(action, Some(&reap.unit), &pids(&doomed), &what);
        }
        outcome?;
        if living.is_empty() {
            return Ok(());
        }
        Err(Refusal::new(
            ErrorCode::ReapFailed,
            format!(
                "PID {} outlived SIGKILL, and is probably stuck in the kernel",
                words::list(&pids(&living))
            ),
        ))
    }

    fn end_with(
        &mut self,
        signal: Signal,
        (head_start, patience): (Duration, Duration),
        reap: &Reap,
        Doomed { ids: doomed, particulars }: &mut Doomed,
    ) -> Result<(), Refusal> {
        (self.progress)(&format!("Sending {signal}, and waiting up to {}", words::span(patience)));
        let began = Instant::now();
        let mut told = 0;
        loop {
            self.collector.refresh_processes();
            let forked = self.collector.ask(|inquiry| newcomers(inquiry, reap, doomed)).value;
            particulars.extend(self.particulars_of(&forked));
            doomed.extend(forked);
            let is_ahead = began.elapsed() < head_start && is_alive(doomed[0]);
            let due = if is_ahead { 1 } else { doomed.len() };
            self.send(signal, &doomed[told..due])?;
            // A stopped process acts on nothing until it is continued.
            self.send(Signal::CONT, &doomed[told..due])?;
            told = due;
            for _ in 0..5 {
                std::thread::sleep(POLL);
                let living: Vec<Pid> =
                    doomed.iter().filter(|id| is_alive(**id)).map(|id| id.pid).collect();
                if living.is_empty() || began.elapsed() >= patience {
                    return Ok(());
                }
                self.check_interrupt(|| {
                    format!(
                        "PID {} got {signal} and still {}",
                        words::list(&living),
                        words::agree(&living, "runs", "run")
                    )
                })?;
            }
        }
    }
}

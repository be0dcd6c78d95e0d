//! Chooses the pipes that need a *drain*: a process that keeps reading a pipe after the pipe's
//! readers have ended, so that the writer does not get SIGPIPE.
//!
//! Only a writer that is meant to survive the event gets one. That is a process which unitscope has
//! moved or will move to a scope of its own, or a *stray*: a process that has detached from its
//! service, or remains from an earlier run.

use rustc_hash::FxHashSet;

use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{Pid, PipeEnd};
use crate::query::{Inquiry, rescues};

/// A pipe that would lose all of its readers in an event.
pub struct PipeAtRisk {
    pub writer: Pid,
    /// The writer's end of the pipe.
    pub end: PipeEnd,
    /// The processes that read the pipe now.
    pub readers: Vec<Pid>,
}

/// Returns the pipes to drain, so that the event does not break the output of a stray or a moved
/// process. The readers may be in any unit.
///
/// `what_if` has the moves and drains that the simulation assumes. The event is simulated again
/// with each new set of drains, until no further pipe needs one.
pub fn pipes_to_drain(inquiry: &Inquiry, event: &Event, what_if: &WhatIf) -> Vec<PipeAtRisk> {
    let mut what_if = what_if.clone();
    let mut drained = Vec::new();
    loop {
        let pipes = pipes_at_risk(inquiry, event, &what_if);

        // The last pipe of a pipeline is drained first, since that may make the earlier ones safe.
        let writers: FxHashSet<Pid> = pipes.iter().map(|pipe| pipe.writer).collect();
        let (earlier, last): (Vec<_>, Vec<_>) = pipes
            .into_iter()
            .partition(|pipe| pipe.readers.iter().any(|reader| writers.contains(reader)));
        // If the pipes form a cycle, none is the last.
        let chosen = if last.is_empty() { earlier } else { last };

        let count_before = drained.len();
        for pipe in chosen {
            if what_if.drained.insert(pipe.end.key) {
                drained.push(pipe);
            }
        }
        if drained.len() == count_before {
            return drained;
        }
    }
}

/// Simulates the event once, and returns the pipes at risk that a drain could hold open.
fn pipes_at_risk(inquiry: &Inquiry, event: &Event, what_if: &WhatIf) -> Vec<PipeAtRisk> {
    let effects = simulate(inquiry, std::slice::from_ref(event), what_if);
    let writers = effects.processes.all().iter().filter(|outcome| {
        outcome.role.is_orphan_or_leftover()
            || what_if.moved.contains(&outcome.pid)
            || rescues::undo_record_for_process(inquiry, outcome.pid).is_some()
    });

    let mut pipes = Vec::new();
    for writer in writers {
        for risk in writer.fate.risks() {
            if let Some((end, readers)) = risk.drainable_pipe() {
                pipes.push(PipeAtRisk {
                    writer: writer.pid,
                    end: end.clone(),
                    readers: readers.to_vec(),
                });
            }
        }
    }
    pipes
}

//! The pipes that have lost their reader or would lose it in an event, and that a drain would hold open.

use rustc_hash::FxHashSet;

use super::starts::fix_by_starting;
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{Pid, PipeEnd, UnitId, UnitKind};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{unitscope, unitscope_on};
use crate::query::known_programs;
use crate::query::rescues;
use crate::query::{Inquiry, daemons};

pub struct PipeAtRisk {
    pub writer: Pid,
    pub end: PipeEnd,
    pub readers: Vec<Pid>,
}

/// Those of the stray and the moved processes, wherever their readers live.
pub fn to_drain(inquiry: &Inquiry, event: &Event, what_if: &WhatIf) -> Vec<PipeAtRisk> {
    let (mut what_if, mut found) = (what_if.clone(), Vec::new());
    loop {
        let effects = simulate(inquiry, std::slice::from_ref(event), &what_if);
        let outcomes = effects.processes.all().iter();
        let wanted = outcomes.filter(|outcome| {
            outcome.role.is_stray()
                || what_if.moved.contains(&outcome.pid)
                || rescues::rescue_of(inquiry, outcome.pid).is_some()
        });
        let pipes: Vec<_> = wanted
            .flat_map(|outcome| {
                outcome
                    .fate
                    .ties()
                    .iter()
                    .filter_map(|tie| Some((outcome.pid, tie.drainable_pipe()?)))
            })
            .collect();
        let writers: FxHashSet<Pid> = pipes.iter().map(|(writer, _)| *writer).collect();
        // The last in a pipeline comes first, since its drain may make the others safe.
        let (last, earlier): (Vec<_>, Vec<_>) = pipes
            .into_iter()
            .partition(|(_, (_, readers))| !readers.iter().any(|reader| writers.contains(reader)));
        let count = found.len();
        for (writer, (end, readers)) in if last.is_empty() { earlier } else { last } {
            if what_if.drained.insert(end.key) {
                found.push(PipeAtRisk { writer, end: end.clone(), readers: readers.to_vec() });
            }
        }
        if found.len() == count {
            return found;
        }
    }
}

/// The unit's daemons whose standard output or standard error is a pipe that nobody reads any more.
pub fn without_a_reader(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    let is_broken = |pid: &Pid| {
        inquiry.if_permitted(|| inquiry.broken_outputs(*pid)).is_some_and(|pipes| !pipes.is_empty())
    };
    let mut writers = daemons::roots_in(inquiry, unit);
    writers.retain(is_broken);
    // A terminal multiplexer or an agent closes its outputs, or never writes to them again.
    writers.retain(|pid| known_programs::survives_by_design(inquiry, *pid).is_none());
    if writers.is_empty() {
        return None;
    }
    let message = format!(
        "The output of {} goes to a pipe that nobody reads any more.",
        inquiry.labels(&writers)
    );
    let finding = Finding::new(Code::BrokenPipe, unit, message)
        .evidence(["Every write to it fails, or ends the writer with SIGPIPE. A server that logs each request may drop them all.".to_owned()])
        .pids(writers.iter().copied());
    let can_be_moved = |pid: &Pid| inquiry.role(*pid).is_stray() || unit.kind() == UnitKind::Scope;
    let movable: Vec<Pid> = writers.iter().copied().filter(can_be_moved).collect();
    Some(if movable.is_empty() {
        fix_by_starting(inquiry, finding, unit, unitscope_on(inquiry.host, "restart", unit))
    } else {
        finding.run(unitscope(inquiry.host, "move", movable)).advice(
            "That starts a drain, which reads the pipe and sends the output to the journal.",
        )
    })
}

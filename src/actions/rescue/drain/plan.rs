//! Chooses the pipes that get a drain, and adds them to the plan of a move.
//!
//! A move takes processes out of their unit into new scopes, so that the unit's stop spares them.
//! The readers of their pipes may stay behind and die. A drain is a helper process that reads a
//! pipe in place of a reader that has died, so that the writer gets no SIGPIPE.

use crate::actions::rescue::move_plan::{Drain, MovePlan};
use crate::forecast::scenario::Event;
use crate::host::{Pid, PipeEnd};
use crate::impact::drains;
use crate::query::Inquiry;
use crate::query::rescues::is_drain;

/// Adds the drains for a plain move. A move does not know which stop will come, so every pipe whose
/// readers all stay behind gets a drain.
pub fn add_for_move(inquiry: &Inquiry, moves: &mut MovePlan) {
    let writers: Vec<Pid> = moves.pids().chain(moves.already_moved_pids()).collect();
    for writer in writers.iter().copied() {
        let ends = inquiry.descriptors(writer).into_iter().flat_map(|open| &open.pipes);
        for end in ends.filter(|end| end.writes && !end.is_socket) {
            let holders = inquiry.holders();
            let readers = holders.readers(end.key);
            // A reader that is moved too, a service manager and an earlier drain all outlast the
            // stop.
            let is_kept_open = readers.iter().any(|pid| {
                writers.contains(pid) || inquiry.is_service_manager(*pid) || is_drain(inquiry, *pid)
            });
            if !readers.is_empty() && !is_kept_open {
                add_drain(inquiry, moves, writer, end, readers);
            }
        }
    }
    add_for_broken_outputs(inquiry, moves, &writers);
}

/// Adds the drains for a restart, stop or reload. A pipe gets a drain, wherever its readers are, if
/// the job would break it for a moved process or for a process that its unit does not supervise.
pub fn add_for_job(inquiry: &Inquiry, event: &Event, moves: &mut MovePlan) {
    for pipe in drains::pipes_to_drain(inquiry, event, &moves.what_if()) {
        add_drain(inquiry, moves, pipe.writer, &pipe.end, &pipe.readers);
    }
    let writers: Vec<Pid> = moves.pids().collect();
    // The job does not break these pipes, so its plan is complete without knowing of them.
    inquiry.ignoring_gaps(|| add_for_broken_outputs(inquiry, moves, &writers));
}

/// Adds a drain for each output that has lost its reader already. Such a pipe can be written to
/// again once it has a new reader.
fn add_for_broken_outputs(inquiry: &Inquiry, moves: &mut MovePlan, writers: &[Pid]) {
    for writer in writers.iter().copied() {
        for end in inquiry.broken_outputs(writer).into_iter().flatten() {
            add_drain(inquiry, moves, writer, end, &[]);
        }
    }
}

/// Adds a drain for a pipe, unless the plan has a drain for that pipe already.
fn add_drain(
    inquiry: &Inquiry,
    moves: &mut MovePlan,
    writer: Pid,
    pipe: &PipeEnd,
    readers: &[Pid],
) {
    let Some(process) = inquiry.host.process(writer) else { return };
    let Some(id) = process.id() else { return };
    if moves.drains.iter().any(|drain| drain.pipe.key == pipe.key) {
        return;
    }
    inquiry.prefetch_names(readers.iter().copied().chain([writer]));
    let new_scope = moves.scopes.iter().find(|scope| scope.members.contains(&id));
    moves.drains.push(Drain {
        writer: id,
        pipe: pipe.clone(),
        writer_unit: new_scope.map_or(&process.unit, |scope| &scope.unit).clone(),
        readers: readers.to_vec(),
    });
}

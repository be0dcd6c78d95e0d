//! Which pipes get a drain.

use crate::actions::rescue::plan::{Drain, MovePlan};
use crate::forecast::scenario::Event;
use crate::host::{Manager, Pid, PipeEnd};
use crate::impact::findings::pipes;
use crate::query::Inquiry;

/// The beginning of the name of a drain's scope.
pub const DRAIN_SCOPE_PREFIX: &str = "unitscope-drain-";

/// A move does not know which stop will come, so it covers every pipe whose readers all stay behind.
pub fn for_a_move(inquiry: &Inquiry, relocation: &mut MovePlan) {
    let writers: Vec<Pid> =
        relocation.pids().chain(relocation.settled.iter().map(|(pid, _)| *pid)).collect();
    for writer in writers.iter().copied() {
        let ends = inquiry.descriptors(writer).into_iter().flat_map(|open| &open.pipes);
        for end in ends.filter(|end| end.writes && !end.is_socket) {
            let holders = inquiry.holders();
            let readers = holders.readers(end.key);
            let is_kept_open = readers.iter().any(|pid| {
                writers.contains(pid)
                    || inquiry.is_service_manager(*pid)
                    || is_a_drain(inquiry, *pid)
            });
            if !readers.is_empty() && !is_kept_open {
                add(inquiry, relocation, writer, end, readers);
            }
        }
    }
    repair_outputs(inquiry, relocation, &writers);
}

/// A pipe that has lost its reader can be written to again once it has a new one.
fn repair_outputs(inquiry: &Inquiry, relocation: &mut MovePlan, writers: &[Pid]) {
    for writer in writers.iter().copied() {
        for end in inquiry.broken_outputs(writer).into_iter().flatten() {
            add(inquiry, relocation, writer, end, &[]);
        }
    }
}

/// A job covers the pipes that it would break for a stray or a moved process, wherever their readers live.
pub fn for_a_job(inquiry: &Inquiry, event: &Event, relocation: &mut MovePlan) {
    for pipe in pipes::to_drain(inquiry, event, &relocation.afterwards()) {
        add(inquiry, relocation, pipe.writer, &pipe.end, &pipe.readers);
    }
    let moved: Vec<Pid> = relocation.pids().collect();
    // The job does not break these pipes, so it need not know of them.
    inquiry.optional(|| repair_outputs(inquiry, relocation, &moved));
}

fn is_a_drain(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.process(pid).is_some_and(|process| {
        process.unit.manager == Manager::System
            && process.unit.name().starts_with(DRAIN_SCOPE_PREFIX)
    })
}

fn add(inquiry: &Inquiry, relocation: &mut MovePlan, writer: Pid, pipe: &PipeEnd, readers: &[Pid]) {
    let Some((process, id)) =
        inquiry.host.process(writer).and_then(|process| Some((process, process.id()?)))
    else {
        return;
    };
    if relocation.drains.iter().any(|drain| drain.pipe.key == pipe.key) {
        return;
    }
    inquiry.prefetch_names(readers.iter().copied().chain([writer]));
    let scope = relocation.scopes.iter().find(|scope| scope.members.contains(&id));
    relocation.drains.push(Drain {
        writer: id,
        pipe: pipe.clone(),
        home: scope.map_or(&process.unit, |scope| &scope.unit).clone(),
        readers: readers.to_vec(),
    });
}

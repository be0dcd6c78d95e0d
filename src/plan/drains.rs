//! Which pipes get a drain.

use rustc_hash::FxHashSet;

use super::moving::{Drain, Relocation};
use crate::forecast::scenario::Event;
use crate::forecast::simulate;
use crate::host::{Manager, Pid, PipeEnd};
use crate::query::Inquiry;

/// The beginning of the name of a drain's scope.
pub const SCOPE_PREFIX: &str = "unitscope-drain-";

/// A move does not know which stop will come, so it covers every pipe whose readers all stay behind.
pub fn for_a_move(q: &Inquiry, relocation: &mut Relocation) {
    let writers: Vec<Pid> = relocation
        .pids()
        .chain(relocation.settled.iter().map(|(pid, _)| *pid))
        .collect();
    for writer in writers.iter().copied() {
        let ends = q
            .descriptors(writer)
            .into_iter()
            .flat_map(|open| &open.pipes);
        for end in ends.filter(|end| end.writes && !end.is_socket) {
            let holders = q.holders();
            let readers = holders.readers(end.key);
            let is_kept_open = readers.iter().any(|pid| {
                writers.contains(pid) || q.is_service_manager(*pid) || is_a_drain(q, *pid)
            });
            if !readers.is_empty() && !is_kept_open {
                add(q, relocation, writer, end, readers);
            }
        }
    }
}

/// A job covers the pipes that it would break for a stray or a moved process, wherever their readers live.
pub fn for_a_job(q: &Inquiry, event: &Event, relocation: &mut Relocation) {
    loop {
        let what_if = relocation.afterwards();
        let effects = simulate(q, std::slice::from_ref(event), &what_if);
        let outcomes = effects.processes.all().iter();
        let wanted = outcomes.filter(|outcome| {
            outcome.role.is_stray()
                || what_if.moved.contains(&outcome.pid)
                || q.rescue_of(outcome.pid).is_some()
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
        let count = relocation.drains.len();
        for (writer, (end, readers)) in if last.is_empty() { earlier } else { last } {
            add(q, relocation, writer, end, readers);
        }
        if relocation.drains.len() == count {
            return;
        }
    }
}

fn is_a_drain(q: &Inquiry, pid: Pid) -> bool {
    q.host.process(pid).is_some_and(|process| {
        process.unit.manager == Manager::System && process.unit.name().starts_with(SCOPE_PREFIX)
    })
}

fn add(q: &Inquiry, relocation: &mut Relocation, writer: Pid, pipe: &PipeEnd, readers: &[Pid]) {
    let Some((process, id)) = q
        .host
        .process(writer)
        .and_then(|process| Some((process, process.id()?)))
    else {
        return;
    };
    if relocation
        .drains
        .iter()
        .any(|drain| drain.pipe.key == pipe.key)
    {
        return;
    }
    q.prefetch_names(readers.iter().copied().chain([writer]));
    let scope = relocation
        .scopes
        .iter()
        .find(|scope| scope.members.contains(&id));
    relocation.drains.push(Drain {
        writer: id,
        pipe: pipe.clone(),
        home: scope.map_or(&process.unit, |scope| &scope.unit).clone(),
        readers: readers
            .iter()
            .filter_map(|pid| q.host.process(*pid)?.id())
            .collect(),
    });
}

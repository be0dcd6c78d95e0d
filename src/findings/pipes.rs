//! The pipes that an event would break, and that a drain would hold open.

use rustc_hash::FxHashSet;

use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::host::{Pid, PipeEnd};
use crate::query::Inquiry;

pub struct Threatened {
    pub writer: Pid,
    pub end: PipeEnd,
    pub readers: Vec<Pid>,
}

/// Those of the stray and the moved processes, wherever their readers live.
pub fn to_drain(q: &Inquiry, event: &Event, what_if: &WhatIf) -> Vec<Threatened> {
    let (mut what_if, mut found) = (what_if.clone(), Vec::new());
    loop {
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
        let count = found.len();
        for (writer, (end, readers)) in if last.is_empty() { earlier } else { last } {
            if what_if.drained.insert(end.key) {
                found.push(Threatened {
                    writer,
                    end: end.clone(),
                    readers: readers.to_vec(),
                });
            }
        }
        if found.len() == count {
            return found;
        }
    }
}

//! Which pipes of the moved processes get a drain.

use rustc_hash::FxHashSet;

use super::moving::{self, Drain, NewScope};
use crate::forecast::effects::Effects;
use crate::forecast::ties::Tie;
use crate::query::Inquiry;

/// One for each pipe whose readers end when a unit that is left stops.
pub fn add(q: &Inquiry, mut scopes: Vec<NewScope>) -> Vec<NewScope> {
    let what_if = moving::afterwards(&scopes);
    let left = moving::departures(q, &scopes).into_keys();
    let stops: Vec<Effects> = left
        .map(|unit| moving::later_stop(q, unit, &what_if))
        .collect();
    let mut seen = FxHashSet::default();
    for scope in &mut scopes {
        for writer in scope.members.iter().copied() {
            let outcomes = stops
                .iter()
                .filter_map(|effects| effects.processes.get(writer.pid));
            let pipes = outcomes
                .flat_map(|outcome| outcome.fate.ties())
                .filter_map(Tie::drainable_pipe);
            for (pipe, readers) in pipes.filter(|(pipe, _)| seen.insert(pipe.key)) {
                let readers = readers
                    .iter()
                    .filter_map(|pid| q.host.process(*pid)?.id())
                    .collect();
                scope.drains.push(Drain {
                    writer,
                    pipe: pipe.clone(),
                    readers,
                });
            }
        }
    }
    scopes
}

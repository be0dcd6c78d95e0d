//! Putting a scope's members back.

use std::collections::BTreeSet;

use super::plan::Undo;
use crate::actions::Actor;
use crate::actions::common::cgroup_procs::place_like;
use crate::actions::rescue::run::SWEEP_ROUNDS;
use crate::collect::liveness::is_alive;
use crate::host::{ProcessId, UnitId};
use crate::query::{ErrorCode, Refusal};
use crate::store::rescues;
use crate::text::{explain, words};

impl Actor<'_> {
    pub fn undo(&mut self, undo: &Undo) -> Result<(), Refusal> {
        let planned: Vec<ProcessId> = undo
            .members
            .iter()
            .filter_map(|(pid, _)| self.collector.host.process(*pid)?.id())
            .collect();
        let label = self
            .collector
            .ask(|inquiry| {
                inquiry.labels(
                    &undo
                        .origins
                        .iter()
                        .map(|origin| origin.root)
                        .filter(|id| inquiry.host.is_alive(*id))
                        .map(|id| id.pid)
                        .collect::<Vec<_>>(),
                )
            })
            .value;
        let mut problem = None;
        for _ in 0..SWEEP_ROUNDS {
            let host = &self.collector.host;
            for id in host
                .members(&undo.scope)
                .iter()
                .filter_map(|pid| host.process(*pid)?.id())
                .filter(|id| is_alive(*id))
            {
                let mut line = std::iter::once(id.pid).chain(host.ancestors(id.pid));
                let index = line
                    .find_map(|pid| undo.members.iter().find(|(member, _)| *member == pid))
                    .map_or(0, |(_, index)| *index);
                let Some(origin) = undo.origins.get(index) else {
                    continue;
                };
                let written = place_like(&self.collector.hierarchy, id.pid, origin.cgroups.bytes());
                if self.home_of(id.pid).as_ref() == Some(&origin.unit) {
                    self.report.moved.push(id.pid);
                }
                problem = written.err().filter(|_| is_alive(id)).or(problem);
            }
            self.collector.refresh_processes();
            if problem.is_some() || self.collector.host.members(&undo.scope).is_empty() {
                break;
            }
        }
        let moved = self.report.moved.clone();
        if !moved.is_empty() {
            self.report.changed = true;
            let homes: BTreeSet<&UnitId> = undo.origins.iter().map(|origin| &origin.unit).collect();
            let what = format!(
                "put {} back from {} into {}",
                if label.is_empty() { "the members" } else { &label },
                undo.scope,
                words::list(&homes.iter().collect::<Vec<_>>())
            );
            self.record("undo", homes.first().copied(), &moved, &what);
        }
        if problem.is_some() || !self.collector.host.members(&undo.scope).is_empty() {
            let why = problem
                .map_or_else(|| "processes keep appearing in it".into(), |error| explain(&error));
            return Err(Refusal::new(
                ErrorCode::UndoFailed,
                format!(
                    "{} could not be emptied: {why}. {}",
                    undo.scope,
                    self.whereabouts(planned.iter())
                ),
            ));
        }
        rescues::remove(&undo.scope);
        Ok(())
    }
}

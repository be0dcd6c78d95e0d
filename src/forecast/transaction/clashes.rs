//! Units that one transaction would both start and stop. Mirrors `transaction_merge_jobs`.
//!
//! systemd settles such clashes in the order of a hash table, so the result is known only if every order gives the
//! same. Only the orders of clashes that can influence each other need to be tried.

use rustc_hash::FxHashSet;

use super::graph::Graph;
use super::job::{JobKind, JobRejection};
use crate::host::Edge;
use crate::query::GapReason;

/// How many states with a choice of order to go through.
const BRANCH_LIMIT: usize = 1000;

#[derive(Debug, PartialEq)]
pub enum Unsettled {
    Rejected(JobRejection),
    Unknown(GapReason),
}

#[derive(Clone, Copy)]
struct Clash {
    stop: usize,
    rival: usize,
}

/// The jobs that remain.
pub fn settle(graph: &mut Graph) -> Result<Vec<usize>, Unsettled> {
    explore(graph, entangled_with_first)
}

/// `choose` gives the clashes to try next.
fn explore(
    graph: &mut Graph,
    choose: fn(&Graph, &[Clash]) -> Vec<Clash>,
) -> Result<Vec<usize>, Unsettled> {
    let mut pending = vec![graph.is_live.clone()];
    let (mut seen, mut branches) = (FxHashSet::default(), 0);
    let mut results: Vec<Vec<usize>> = Vec::new();
    while let Some(state) = pending.pop() {
        graph.is_live.clone_from(&state);
        let clashes = find(graph).map_err(Unsettled::Rejected)?;
        if clashes.is_empty() {
            graph.drop_redundant();
            results.push(graph.merged());
            continue;
        }
        let choices = choose(graph, &clashes);
        branches += usize::from(choices.len() > 1);
        if branches > BRANCH_LIMIT {
            return Err(Unsettled::Unknown(GapReason::TooManyClashes));
        }
        for clash in choices {
            graph.is_live.clone_from(&state);
            graph.delete(loser(graph, clash));
            graph.collect_garbage();
            if seen.insert(graph.is_live.clone()) {
                pending.push(graph.is_live.clone());
            }
        }
    }
    results.dedup();
    match <[_; 1]>::try_from(results) {
        Ok([only]) => Ok(only),
        Err(_) => Err(Unsettled::Unknown(GapReason::Chance)),
    }
}

fn find(graph: &Graph) -> Result<Vec<Clash>, JobRejection> {
    let mut clashes = Vec::new();
    for stop in graph.live().filter(|index| graph.nodes[*index].job.kind == JobKind::Stop) {
        let unit = &graph.nodes[stop].job.unit;
        let Some(rival) = graph.jobs_of(unit).filter(|other| *other != stop).last() else {
            continue;
        };
        // Neither can be dropped, whatever else is.
        if graph.nodes[stop].matters && graph.nodes[rival].matters {
            return Err(JobRejection::StartsAndStops(unit.clone()));
        }
        clashes.push(Clash { stop, rival });
    }
    Ok(clashes)
}

/// Mirrors `delete_one_unmergeable_job`.
fn loser(graph: &Graph, Clash { stop, rival }: Clash) -> usize {
    let is_a_conflict = graph.nodes[stop]
        .askers
        .iter()
        .any(|asker| asker.edge == Edge::Conflicts && graph.is_live[asker.node]);
    if graph.nodes[stop].matters || !graph.nodes[rival].matters && is_a_conflict {
        rival
    } else {
        stop
    }
}

/// The first clash, and all those whose order against it can matter.
fn entangled_with_first(graph: &Graph, clashes: &[Clash]) -> Vec<Clash> {
    let is_safe = graph.needed_by_anchor();
    let mut asked_for = vec![Vec::new(); graph.nodes.len()];
    for index in graph.live().filter(|index| !is_safe[*index]) {
        for asker in &graph.nodes[index].askers {
            asked_for[asker.node].push(index);
        }
    }
    let threats: Vec<_> =
        clashes.iter().map(|clash| threatened_by(graph, *clash, &is_safe, &asked_for)).collect();
    let grounds: Vec<_> = clashes.iter().map(|clash| grounds_of(graph, *clash, &is_safe)).collect();
    let sways =
        |one: usize, other: usize| grounds[other].iter().any(|job| threats[one].contains(job));
    let mut group = vec![0];
    let mut next = 0;
    while let Some(member) = group.get(next).copied() {
        for other in 0..clashes.len() {
            if !group.contains(&other) && (sways(member, other) || sways(other, member)) {
                group.push(other);
            }
        }
        next += 1;
    }
    group.into_iter().map(|index| clashes[index]).collect()
}

/// Every job that settling the clash could take out, whichever side loses.
fn threatened_by(
    graph: &Graph,
    clash: Clash,
    is_safe: &[bool],
    asked_for: &[Vec<usize>],
) -> FxHashSet<usize> {
    let mut threatened = FxHashSet::default();
    let mut pending: Vec<usize> = graph.jobs_of(&graph.nodes[clash.stop].job.unit).collect();
    // Deleting goes up to those that need a job.
    while let Some(index) = pending.pop() {
        if graph.is_live[index] && !is_safe[index] && threatened.insert(index) {
            pending.extend(
                graph.nodes[index]
                    .askers
                    .iter()
                    .filter(|asker| asker.needs_it)
                    .map(|asker| asker.node),
            );
        }
    }
    // Garbage goes down, and to an older job of the same unit, which a newer one shields.
    pending.extend(&threatened);
    while let Some(index) = pending.pop() {
        let older = graph.jobs_of(&graph.nodes[index].job.unit).filter(|other| !is_safe[*other]);
        pending.extend(
            asked_for[index].iter().copied().chain(older).filter(|other| threatened.insert(*other)),
        );
    }
    threatened
}

/// The jobs that decide who loses. There are none if the anchor needs one side, since the other then loses in any order.
fn grounds_of(graph: &Graph, Clash { stop, rival }: Clash, is_safe: &[bool]) -> Vec<usize> {
    if is_safe[stop] || is_safe[rival] {
        return Vec::new();
    }
    let conflicting = graph.nodes[stop].askers.iter().filter(|asker| asker.edge == Edge::Conflicts);
    graph.jobs_of(&graph.nodes[stop].job.unit).chain(conflicting.map(|asker| asker.node)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forecast::transaction::graph::{Node, PulledInBy};
    use crate::forecast::transaction::job::Job;
    use crate::host::{Manager, UnitId};

    fn random_graph(seed: u64) -> Graph {
        let (mut rng, mut graph) = (fastrand::Rng::with_seed(seed), Graph::default());
        let kinds =
            [JobKind::Start, JobKind::Stop, JobKind::Start, JobKind::Stop, JobKind::Restart];
        for _ in 0..rng.usize(4..24) {
            let unit = UnitId::new(Manager::System, &format!("u{}.service", rng.u8(..6))).unwrap();
            let kind = kinds[rng.usize(..kinds.len())];
            if graph.jobs_of(&unit).all(|other| graph.nodes[other].job.kind != kind) {
                let job = Job { unit, kind, via: None };
                graph.push(Node {
                    job,
                    is_redundant: rng.u8(..4) == 0,
                    matters: false,
                    askers: Vec::new(),
                });
            }
        }
        let count = graph.nodes.len();
        for index in 1..count {
            // The first asker is older, and any other may close a cycle.
            for limit in [index, count].into_iter().take(rng.usize(1..=2)) {
                let edge = if rng.bool() { Edge::Conflicts } else { Edge::Wants };
                graph.nodes[index].askers.push(PulledInBy {
                    node: rng.usize(..limit),
                    edge,
                    needs_it: rng.u8(..3) == 0,
                });
            }
        }
        graph.mark_what_matters();
        graph.drop_redundant();
        graph.collect_garbage();
        graph
    }

    #[test]
    fn leaving_out_orders_loses_no_result() {
        let (mut settled, mut open) = (0, 0);
        for seed in 0..10_000 {
            let every_order = explore(&mut random_graph(seed), |_, clashes| clashes.to_vec());
            match (settle(&mut random_graph(seed)), every_order) {
                (Err(Unsettled::Rejected(_)), Err(Unsettled::Rejected(_))) => {}
                (ours, every_order) => {
                    assert_eq!(ours, every_order, "seed {seed}");
                    *(if ours.is_ok() { &mut settled } else { &mut open }) += 1;
                }
            }
        }
        assert!(settled > 1000 && open > 100, "{settled} settled, {open} open");
    }
}

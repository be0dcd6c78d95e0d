//! Settles clashes: units that one systemd transaction would both start and stop. Mirrors
//! `transaction_merge_jobs`.
//!
//! systemd deletes one job of each clash, and the jobs that depend on it, which can change how the
//! next clash is settled. It takes the clashes in the order of a hash table, so the result is known
//! only if every order gives the same. Only clashes that can influence each other are tried in
//! every order.
//!
//! A job is an index into the `Graph`, and is "live" until it is deleted. The "anchor" is the
//! requested job. A job "matters" if the anchor required it, even indirectly, before any job was
//! deleted: systemd decides a clash by that flag. A job is "needed" if the anchor still requires it
//! through live jobs, so that no order can delete it.

use rustc_hash::FxHashSet;

use super::graph::Graph;
use super::job::{JobKind, JobRejection};
use crate::query::GapReason;

/// The greatest number of states with a choice of order that are explored.
const BRANCH_LIMIT: usize = 1000;

/// Why the clashes of a transaction have no single result.
#[derive(Debug, PartialEq)]
pub enum Unsettled {
    /// Neither job of some clash can be dropped, so systemd rejects the transaction.
    Rejected(JobRejection),
    /// The result depends on the order, or there are too many orders to try.
    Unknown(GapReason),
}

/// Two jobs of one unit that cannot be merged, by their indices in the graph.
#[derive(Clone, Copy)]
struct Clash {
    stop: usize,
    /// The start, restart or verify job.
    rival: usize,
}

/// Returns the jobs that remain once every clash has been settled, one for each unit.
pub fn settle(graph: &mut Graph) -> Result<Vec<usize>, Unsettled> {
    explore(graph, interacting_with_first)
}

/// Settles the clashes in every order that `choose` allows. Of the clashes that remain in a state,
/// `choose` returns those to try settling next.
fn explore(
    graph: &mut Graph,
    choose: fn(&Graph, &[Clash]) -> Vec<Clash>,
) -> Result<Vec<usize>, Unsettled> {
    // A state is the set of live jobs.
    let mut pending = vec![graph.is_live.clone()];
    let mut seen = FxHashSet::default();
    let mut branches = 0;
    let mut results: Vec<Vec<usize>> = Vec::new();
    while let Some(state) = pending.pop() {
        graph.is_live.clone_from(&state);
        let clashes = find_clashes(graph).map_err(Unsettled::Rejected)?;
        if clashes.is_empty() {
            // A job that has won its clash is dropped too if its unit is in that state already.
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
            graph.delete(job_to_delete(graph, clash));
            graph.collect_garbage();
            if seen.insert(graph.is_live.clone()) {
                pending.push(graph.is_live.clone());
            }
        }
    }

    match results.split_first() {
        Some((first, rest)) if rest.iter().all(|other| other == first) => Ok(first.clone()),
        _ => Err(Unsettled::Unknown(GapReason::ClashDecidedByChance)),
    }
}

/// Returns the clashes among the live jobs, or a rejection if both jobs of one matter.
fn find_clashes(graph: &Graph) -> Result<Vec<Clash>, JobRejection> {
    let mut clashes = Vec::new();
    for stop in graph.live().filter(|index| graph.nodes[*index].job.kind == JobKind::Stop) {
        let unit = &graph.nodes[stop].job.unit;
        // systemd goes through a unit's jobs from the newest, so it meets the newest rival first.
        let Some(rival) = graph.jobs_of(unit).filter(|job| *job != stop).last() else {
            continue;
        };
        if graph.nodes[stop].matters_to_anchor && graph.nodes[rival].matters_to_anchor {
            return Err(JobRejection::StartsAndStops(unit.clone()));
        }
        clashes.push(Clash { stop, rival });
    }
    Ok(clashes)
}

/// Returns the job of the clash that systemd deletes. Mirrors `delete_one_unmergeable_job`.
///
/// A job that matters wins. If neither does, the stop wins only if a live job asks for it through
/// Conflicts=.
fn job_to_delete(graph: &Graph, Clash { stop, rival }: Clash) -> usize {
    let is_from_conflict = graph.nodes[stop].conflicting_jobs().any(|job| graph.is_live[job]);
    let stop_wins = graph.nodes[stop].matters_to_anchor
        || (!graph.nodes[rival].matters_to_anchor && is_from_conflict);
    if stop_wins { rival } else { stop }
}

/// Returns the first clash, and all those whose order against it can change the result. Two clashes
/// interact if settling one can remove a job that decides the other.
fn interacting_with_first(graph: &Graph, clashes: &[Clash]) -> Vec<Clash> {
    let is_needed = graph.needed_by_anchor();
    let mut asked_for = vec![Vec::new(); graph.nodes.len()];
    for index in graph.live().filter(|index| !is_needed[*index]) {
        for requester in &graph.nodes[index].requesters {
            asked_for[requester.node].push(index);
        }
    }
    let removable: Vec<_> =
        clashes.iter().map(|clash| removable_jobs(graph, *clash, &is_needed, &asked_for)).collect();
    let deciding: Vec<_> =
        clashes.iter().map(|clash| deciding_jobs(graph, *clash, &is_needed)).collect();

    // Starting from the first clash, add each clash that interacts with one in the group.
    let mut group = vec![0];
    let mut next = 0;
    while let Some(member) = group.get(next).copied() {
        for candidate in 0..clashes.len() {
            if !group.contains(&candidate)
                && (deciding[candidate].iter().any(|job| removable[member].contains(job))
                    || deciding[member].iter().any(|job| removable[candidate].contains(job)))
            {
                group.push(candidate);
            }
        }
        next += 1;
    }
    group.into_iter().map(|index| clashes[index]).collect()
}

/// Returns every job that settling the clash could remove, whichever side loses.
///
/// For each job, `is_needed` says whether it is needed, and `asked_for` lists the jobs that it
/// brought into the transaction and that are not needed.
fn removable_jobs(
    graph: &Graph,
    clash: Clash,
    is_needed: &[bool],
    asked_for: &[Vec<usize>],
) -> FxHashSet<usize> {
    let mut removable = FxHashSet::default();
    // Deleting a job also deletes the jobs that require it.
    let mut pending: Vec<usize> = graph.jobs_of(&graph.nodes[clash.stop].job.unit).collect();
    while let Some(index) = pending.pop() {
        if graph.is_live[index] && !is_needed[index] && removable.insert(index) {
            pending.extend(graph.nodes[index].required_by());
        }
    }

    // Garbage collection then removes the jobs that these asked for. It looks only at each unit's
    // newest job, so removing that job also exposes the unit's older ones.
    pending.extend(&removable);
    while let Some(index) = pending.pop() {
        let same_unit = graph.jobs_of(&graph.nodes[index].job.unit).filter(|job| !is_needed[*job]);
        for job in asked_for[index].iter().copied().chain(same_unit) {
            if removable.insert(job) {
                pending.push(job);
            }
        }
    }
    removable
}

/// Returns the jobs that decide which side of the clash loses. There are none if one side is
/// needed, since the other side then loses in any order.
fn deciding_jobs(graph: &Graph, Clash { stop, rival }: Clash, is_needed: &[bool]) -> Vec<usize> {
    if is_needed[stop] || is_needed[rival] {
        return Vec::new();
    }
    let node = &graph.nodes[stop];
    graph.jobs_of(&node.job.unit).chain(node.conflicting_jobs()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forecast::transaction::graph::{Node, PulledInBy};
    use crate::forecast::transaction::job::Job;
    use crate::host::{Edge, Manager, UnitId};

    fn random_graph(seed: u64) -> Graph {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut graph = Graph::default();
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
                    matters_to_anchor: false,
                    requesters: Vec::new(),
                });
            }
        }
        let count = graph.nodes.len();
        for index in 1..count {
            // The first requester is older, and any other may close a cycle.
            for limit in [index, count].into_iter().take(rng.usize(1..=2)) {
                let edge = if rng.bool() { Edge::Conflicts } else { Edge::Wants };
                graph.nodes[index].requesters.push(PulledInBy {
                    node: rng.usize(..limit),
                    edge,
                    is_required: rng.u8(..3) == 0,
                });
            }
        }
        graph.mark_jobs_that_matter();
        graph.drop_redundant();
        graph.collect_garbage();
        graph
    }

    #[test]
    fn leaving_out_orders_loses_no_result() {
        let mut settled = 0;
        let mut unsettled = 0;
        for seed in 0..10_000 {
            let every_order = explore(&mut random_graph(seed), |_, clashes| clashes.to_vec());
            match (settle(&mut random_graph(seed)), every_order) {
                (Err(Unsettled::Rejected(_)), Err(Unsettled::Rejected(_))) => {}
                (pruned, every_order) => {
                    assert_eq!(pruned, every_order, "seed {seed}");
                    if pruned.is_ok() {
                        settled += 1;
                    } else {
                        unsettled += 1;
                    }
                }
            }
        }
        assert!(settled > 1000 && unsettled > 100, "{settled} settled, {unsettled} unsettled");
    }
}

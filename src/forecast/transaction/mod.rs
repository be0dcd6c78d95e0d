//! The jobs that systemd queues for one request. `build` adds the dependencies to a `graph`, drops what is redundant,
//! checks the order and settles `clashes`, as `transaction_activate` does.

mod clashes;
mod graph;
mod job;

use rustc_hash::FxHashMap;

use crate::host::{
    ActiveState, Behaviour, Dependencies, Edge, JobMode, LoadState, Need, UnitFact, UnitId,
    UnitKind,
};
use crate::query::{Gap, GapReason, GapSubject, Inquiry};
use clashes::Unsettled;
use graph::{ANCHOR, Graph, Node, PulledInBy};

pub use job::{Job, JobKind, JobRejection, NoJobs};

const DEPTH_LIMIT: usize = 1500;
const PROPAGATING: [Edge; 4] =
    [Edge::RequiredBy, Edge::RequisiteOf, Edge::BoundBy, Edge::ConsistsOf];
/// What a start asks for along each edge, and whether it fails without that.
const PULLING: [(Edge, JobKind, bool); 7] = [
    (Edge::Requires, JobKind::Start, true),
    (Edge::BindsTo, JobKind::Start, true),
    (Edge::Wants, JobKind::Start, false),
    (Edge::Upholds, JobKind::Start, false),
    (Edge::Requisite, JobKind::Verify, true),
    (Edge::Conflicts, JobKind::Stop, true),
    (Edge::ConflictedBy, JobKind::Stop, false),
];

struct Builder<'inquiry, 'h> {
    inquiry: &'inquiry Inquiry<'h>,
    behaviour: Behaviour,
    has_stopped: &'inquiry dyn Fn(&UnitId) -> bool,
    graph: Graph,
    is_blind: bool,
}

/// What systemd checks of a request from outside before it builds anything. Mirrors `bus_unit_queue_job`.
pub fn admit(inquiry: &Inquiry, unit: &UnitId, kind: JobKind) -> Result<(), NoJobs> {
    let (state, dependencies) =
        inquiry.state(unit).zip(inquiry.dependencies(unit)).ok_or(NoJobs::Unknown)?;
    let is_unloaded =
        matches!(state.load, LoadState::NotFound | LoadState::Error | LoadState::BadSetting);
    if dependencies.refuse_manual_stop {
        Err(JobRejection::RefuseManualStop.into())
    } else if dependencies.refuse_manual_start && kind == JobKind::Restart {
        Err(JobRejection::RefuseManualStart.into())
    } else if state.active == ActiveState::Inactive && is_unloaded {
        Err(JobRejection::NotLoaded(unit.clone()).into())
    } else {
        Ok(())
    }
}

/// The anchor's job comes first. `has_stopped` names units that an earlier step of the forecast has taken down.
pub fn build(
    inquiry: &Inquiry,
    anchor: &UnitId,
    kind: JobKind,
    mode: JobMode,
    has_stopped: &dyn Fn(&UnitId) -> bool,
) -> Result<Vec<Job>, NoJobs> {
    let behaviour = inquiry.behaviour(anchor.manager).ok_or(NoJobs::Unknown)?;
    let mut builder =
        Builder { inquiry, behaviour, has_stopped, graph: Graph::default(), is_blind: false };
    let outcome = builder.add(anchor, kind, None, 0);
    if outcome.is_ok()
        && !builder.is_blind
        && mode == JobMode::Isolate
        && !builder.graph.nodes.is_empty()
    {
        builder.add_isolation(anchor);
    }
    if builder.is_blind {
        return Err(NoJobs::Unknown);
    }
    outcome?;
    let mut graph = builder.graph;
    if mode == JobMode::Alone {
        return Ok(graph.nodes.into_iter().take(1).map(|node| node.job).collect());
    }
    if graph.nodes.is_empty() {
        return Ok(Vec::new());
    }
    graph.mark_what_matters();
    graph.drop_redundant();
    graph.collect_garbage();
    check_order(inquiry, &graph)?;
    match clashes::settle(&mut graph) {
        Ok(kept) => Ok(kept.into_iter().map(|index| graph.nodes[index].job.clone()).collect()),
        Err(Unsettled::Rejected(rejection)) => Err(rejection.into()),
        Err(Unsettled::Unknown(why)) => {
            inquiry.note(&Gap { about: GapSubject::Jobs(anchor.clone()), why });
            Err(NoJobs::Unknown)
        }
    }
}

impl<'h> Builder<'_, 'h> {
    fn active(&self, unit: &UnitId) -> ActiveState {
        let state = self.inquiry.state(unit).filter(|_| !(self.has_stopped)(unit));
        state.map_or(ActiveState::Inactive, |state| state.active)
    }

    /// Mirrors `transaction_add_job_and_dependencies`.
    fn add(
        &mut self,
        unit: &UnitId,
        kind: JobKind,
        asker: Option<PulledInBy>,
        depth: usize,
    ) -> Result<(), JobRejection> {
        let via = asker.map(|asker| (asker.edge, self.graph.nodes[asker.node].job.unit.clone()));
        let load = self.inquiry.state(unit).map(|state| state.load);
        self.is_blind |= load.is_none() && !self.inquiry.is_absent(unit);
        if kind != JobKind::Stop && load != Some(LoadState::Loaded) {
            return Err(JobRejection::Unloadable { unit: unit.clone(), load, via });
        }
        let Some(dependencies) = load.and_then(|_| self.dependencies(unit, depth)) else {
            return Ok(());
        };
        self.check_applicable(unit, kind, dependencies)?;
        let existing =
            self.graph.jobs_of(unit).find(|index| self.graph.nodes[*index].job.kind == kind);
        if let Some(index) = existing {
            self.graph.nodes[index].askers.extend(asker);
            return Ok(());
        }
        let is_redundant = match kind {
            JobKind::Start | JobKind::Verify => self.active(unit).is_up(),
            JobKind::Stop => self.active(unit).is_down(),
            JobKind::Restart => false,
        };
        let job = Job { unit: unit.clone(), kind, via };
        let node = self.graph.push(Node {
            job,
            is_redundant,
            matters: false,
            askers: asker.into_iter().collect(),
        });
        let follows_stop_edges = asker.is_none_or(|asker| asker.edge == Edge::PropagatesStopTo);
        let outcome = self
            .add_requirements(node, dependencies, depth)
            .and_then(|()| self.add_propagation(node, dependencies, follows_stop_edges, depth));
        if outcome.is_err() && self.behaviour.withdraws_failed_jobs() {
            self.graph.is_live[node] = false;
        }
        outcome
    }

    /// Mirrors `transaction_add_isolate_jobs`. The stops come from no edge, and so have no `via`.
    fn add_isolation(&mut self, anchor: &UnitId) {
        let inquiry = self.inquiry;
        let is_spared = |graph: &Graph, unit: &UnitId| {
            graph.jobs_of(unit).next().is_some()
                || inquiry.teardown(unit).is_none_or(|found| found.ignore_on_isolate)
        };
        for unit in
            inquiry.host.sorted_units().into_iter().filter(|unit| unit.id.manager == anchor.manager)
        {
            let is_down = inquiry.listed_state(unit).is_none_or(|state| state.active.is_down());
            let unit = &unit.id;
            if is_down || is_spared(&self.graph, unit) {
                continue;
            }
            let mut triggers = inquiry
                .dependencies(unit)
                .into_iter()
                .flat_map(|found| found.by(Edge::TriggeredBy));
            if self.behaviour.isolate_spares_the_triggered()
                && triggers.any(|trigger| is_spared(&self.graph, trigger))
            {
                continue;
            }
            let (asker, first) = (
                PulledInBy { node: ANCHOR, edge: Edge::Conflicts, needs_it: true },
                self.graph.nodes.len(),
            );
            _ = self.add(unit, JobKind::Stop, Some(asker), 1);
            if let Some(node) = self.graph.nodes.get_mut(first) {
                node.job.via = None;
            }
        }
    }

    fn check_applicable(
        &self,
        unit: &UnitId,
        kind: JobKind,
        dependencies: &Dependencies,
    ) -> Result<(), JobRejection> {
        let is_scope = unit.kind() == UnitKind::Scope && self.behaviour.refuses_to_restart_scopes();
        if kind.stops() && dependencies.perpetual {
            Err(JobRejection::Perpetual(unit.clone()))
        } else if kind == JobKind::Restart && (is_scope || unit.kind() == UnitKind::Device) {
            Err(JobRejection::NotRestartable(unit.kind()))
        } else {
            Ok(())
        }
    }

    fn ask(
        &mut self,
        asker: PulledInBy,
        unit: &UnitId,
        kind: JobKind,
        depth: usize,
    ) -> Result<(), JobRejection> {
        match self.add(unit, kind, Some(asker), depth + 1) {
            Err(JobRejection::Unloadable { load: Some(LoadState::Masked), .. })
                if self.behaviour.passes_over_masked_requirements() =>
            {
                Ok(())
            }
            // A job that does not apply to its unit is skipped when it is only propagated.
            Err(rejection @ JobRejection::Unloadable { .. }) if asker.needs_it => Err(rejection),
            _ => Ok(()),
        }
    }

    fn add_requirements(
        &mut self,
        node: usize,
        dependencies: &Dependencies,
        depth: usize,
    ) -> Result<(), JobRejection> {
        if !matches!(self.graph.nodes[node].job.kind, JobKind::Start | JobKind::Restart) {
            return Ok(());
        }
        for (edge, kind, needs_it) in PULLING {
            for other in dependencies.by(edge) {
                self.ask(PulledInBy { node, edge, needs_it }, other, kind, depth)?;
            }
        }
        Ok(())
    }

    fn add_propagation(
        &mut self,
        node: usize,
        dependencies: &Dependencies,
        follows_stop_edges: bool,
        depth: usize,
    ) -> Result<(), JobRejection> {
        let kind = self.graph.nodes[node].job.kind;
        if !kind.stops() {
            return Ok(());
        }
        for (edge, other) in dependencies.any_of(&PROPAGATING) {
            self.is_blind |= self.inquiry.state(other).is_none() && !self.inquiry.is_absent(other);
            let active = self.active(other);
            let is_reached = active.is_up()
                || active == ActiveState::Activating
                    && self.behaviour.restart_reaches_starting_dependents();
            if kind == JobKind::Stop || is_reached {
                self.ask(PulledInBy { node, edge, needs_it: true }, other, kind, depth)?;
            }
        }
        for other in dependencies.by(Edge::PropagatesStopTo) {
            let queued: Vec<JobKind> =
                self.graph.jobs_of(other).map(|job| self.graph.nodes[job].job.kind).collect();
            let propagated = match self.behaviour.propagates_stop_gracefully() {
                false if kind == JobKind::Stop => JobKind::Stop,
                true if follows_stop_edges && !queued.iter().any(|kind| kind.stops()) => {
                    if queued.contains(&JobKind::Start) { JobKind::Restart } else { JobKind::Stop }
                }
                _ => continue,
            };
            self.ask(
                PulledInBy { node, edge: Edge::PropagatesStopTo, needs_it: true },
                other,
                propagated,
                depth,
            )?;
        }
        Ok(())
    }

    fn dependencies(&mut self, unit: &UnitId, depth: usize) -> Option<&'h Dependencies> {
        if depth >= DEPTH_LIMIT {
            let about = GapSubject::Fact(Need::Unit(UnitFact::Dependencies, unit.clone()));
            self.inquiry.note(&Gap { about, why: GapReason::ChainTooLong });
        }
        let found = self.inquiry.dependencies(unit).filter(|_| depth < DEPTH_LIMIT);
        self.is_blind |= found.is_none();
        found
    }
}

/// Mirrors `transaction_verify_order`.
fn check_order(inquiry: &Inquiry, graph: &Graph) -> Result<(), NoJobs> {
    let newest = |unit: &UnitId| graph.jobs_of(unit).last();
    let mut waits_for: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for later in graph.live().filter(|index| newest(&graph.nodes[*index].job.unit) == Some(*index))
    {
        let job = &graph.nodes[later].job;
        for earlier in inquiry
            .dependencies(&job.unit)
            .into_iter()
            .flat_map(|found| found.by(Edge::After))
            .filter_map(newest)
        {
            // What starts later stops sooner.
            let (first, second) =
                if job.kind.stops() { (later, earlier) } else { (earlier, later) };
            waits_for.entry(second).or_default().push(first);
        }
    }
    loop {
        let free = waits_for
            .iter()
            .filter(|(_, others)| !others.iter().any(|job| waits_for.contains_key(job)));
        let free: Vec<usize> = free.map(|(job, _)| *job).collect();
        if free.is_empty() {
            break;
        }
        waits_for.retain(|job, _| !free.contains(job));
    }
    let Some(unit) = waits_for.keys().map(|index| &graph.nodes[*index].job.unit).min().cloned()
    else {
        return Ok(());
    };
    if waits_for.keys().all(|index| graph.nodes[*index].matters) {
        return Err(JobRejection::OrderingCycle(unit).into());
    }
    inquiry.note(&Gap { about: GapSubject::JobOrder(unit), why: GapReason::Cycle });
    Err(NoJobs::Unknown)
}

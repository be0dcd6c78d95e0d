//! Builds the graph of a systemd transaction, by following dependencies from the requested job (the
//! "anchor"). A job is identified by its index in the graph, and its "requester" is the job whose
//! dependency brings it in. An `Edge` is a kind of dependency.

use super::graph::{ANCHOR, Graph, Node, PulledInBy};
use super::job::{Job, JobKind, JobRejection, NoJobs};
use crate::forecast::edges;
use crate::host::{
    ActiveState, Behaviour, Dependencies, Edge, JobMode, LoadState, UnitId, UnitKind,
};
use crate::query::Inquiry;

/// The longest chain of dependencies that is followed.
const DEPTH_LIMIT: usize = 1500;

/// The dependencies along which a stop or a restart is passed on.
const PROPAGATING: [Edge; 4] =
    [Edge::RequiredBy, Edge::RequisiteOf, Edge::BoundBy, Edge::ConsistsOf];

/// For each kind of dependency, the job that a start adds for the other unit, and whether the start
/// fails without that job.
const ADDED_BY_START: [(Edge, JobKind, bool); 7] = [
    (Edge::Requires, JobKind::Start, true),
    (Edge::BindsTo, JobKind::Start, true),
    (Edge::Wants, JobKind::Start, false),
    (Edge::Upholds, JobKind::Start, false),
    (Edge::Requisite, JobKind::Verify, true),
    (Edge::Conflicts, JobKind::Stop, true),
    (Edge::ConflictedBy, JobKind::Stop, false),
];

/// Returns the units that are started along with a unit that has these dependencies.
pub fn pulled_in_units(dependencies: &Dependencies) -> impl Iterator<Item = &UnitId> {
    ADDED_BY_START
        .iter()
        .filter(|(_, kind, _)| *kind == JobKind::Start)
        .flat_map(|(edge, ..)| dependencies.units(*edge))
}

/// Returns the graph of all jobs that the anchor's job brings in, before any is dropped.
pub fn job_graph(
    inquiry: &Inquiry,
    anchor: &UnitId,
    kind: JobKind,
    mode: JobMode,
    has_stopped: &dyn Fn(&UnitId) -> bool,
) -> Result<Graph, NoJobs> {
    let behaviour = inquiry.behaviour(anchor.manager).ok_or(NoJobs::Unknown)?;
    let mut builder =
        Builder { inquiry, behaviour, has_stopped, graph: Graph::default(), is_incomplete: false };
    let result = builder.add_job(anchor, kind, None, 0);
    if mode == JobMode::Isolate
        && result.is_ok()
        && !builder.is_incomplete
        && !builder.graph.nodes.is_empty()
    {
        builder.add_isolate_jobs(anchor);
    }
    // A unit that cannot be read looks like one that does not load, so a rejection is believed only
    // if everything was read.
    if builder.is_incomplete {
        return Err(NoJobs::Unknown);
    }
    result?;
    Ok(builder.graph)
}

/// The state of the walk that adds jobs to the graph.
struct Builder<'b, 'h> {
    inquiry: &'b Inquiry<'h>,
    /// What differs between systemd versions.
    behaviour: Behaviour,
    /// Tells which units an earlier step of the simulation has taken down.
    has_stopped: &'b dyn Fn(&UnitId) -> bool,
    graph: Graph,
    /// The state or the dependencies of some unit are missing, so the jobs cannot be known.
    is_incomplete: bool,
}

impl<'h> Builder<'_, 'h> {
    /// Adds a job, and those that it brings in. `requester` is `None` for the anchor. Mirrors
    /// `transaction_add_job_and_dependencies`.
    fn add_job(
        &mut self,
        unit: &UnitId,
        kind: JobKind,
        requester: Option<PulledInBy>,
        depth: usize,
    ) -> Result<(), JobRejection> {
        let via = requester.map(|by| (by.edge, self.graph.nodes[by.node].job.unit.clone()));
        let load = self.inquiry.state(unit).map(|state| state.load);
        self.is_incomplete |= load.is_none() && !self.inquiry.is_absent(unit);
        if kind != JobKind::Stop && load != Some(LoadState::Loaded) {
            return Err(JobRejection::Unloadable { unit: unit.clone(), load, via });
        }
        // A unit that does not exist needs no stop.
        if load.is_none() {
            return Ok(());
        }
        let Some(dependencies) = self.dependencies(unit, depth) else {
            return Ok(());
        };
        self.check_applicable(unit, kind, dependencies)?;

        let existing =
            self.graph.jobs_of(unit).find(|index| self.graph.nodes[*index].job.kind == kind);
        if let Some(index) = existing {
            self.graph.nodes[index].requesters.extend(requester);
            return Ok(());
        }
        let is_redundant = match kind {
            JobKind::Start | JobKind::Verify => self.active_state(unit).is_up(),
            JobKind::Stop => self.active_state(unit).is_down(),
            JobKind::Restart => false,
        };
        let node = self.graph.push(Node {
            job: Job { unit: unit.clone(), kind, via },
            is_redundant,
            matters_to_anchor: false,
            requesters: Vec::from_iter(requester),
        });

        let result = self
            .add_requirements(node, dependencies, depth)
            .and_then(|()| self.add_dependents(node, dependencies, depth))
            .and_then(|()| self.add_propagated_stops(node, dependencies, requester, depth));
        // Some versions take a job out again if one of its requirements does not load.
        if result.is_err() && self.behaviour.withdraws_failed_jobs() {
            self.graph.is_live[node] = false;
        }
        result
    }

    /// Adds a job that another job asks for. Only a required unit that does not load rejects the
    /// requester: any other job that cannot be added is skipped.
    fn add_dependency_job(
        &mut self,
        requester: PulledInBy,
        unit: &UnitId,
        kind: JobKind,
        depth: usize,
    ) -> Result<(), JobRejection> {
        match self.add_job(unit, kind, Some(requester), depth + 1) {
            Err(JobRejection::Unloadable { load: Some(LoadState::Masked), .. })
                if self.behaviour.skips_masked_requirements() =>
            {
                Ok(())
            }
            Err(rejection @ JobRejection::Unloadable { .. }) if requester.is_required => {
                Err(rejection)
            }
            _ => Ok(()),
        }
    }

    /// Adds the jobs that a start or a restart needs, wants or conflicts with.
    fn add_requirements(
        &mut self,
        node: usize,
        dependencies: &Dependencies,
        depth: usize,
    ) -> Result<(), JobRejection> {
        if !matches!(self.graph.nodes[node].job.kind, JobKind::Start | JobKind::Restart) {
            return Ok(());
        }
        for (edge, kind, is_required) in ADDED_BY_START {
            for unit in dependencies.units(edge) {
                self.add_dependency_job(PulledInBy { node, edge, is_required }, unit, kind, depth)?;
            }
        }
        Ok(())
    }

    /// Passes a stop on to the units that depend on the job's unit, and a restart to those of them
    /// that are up.
    fn add_dependents(
        &mut self,
        node: usize,
        dependencies: &Dependencies,
        depth: usize,
    ) -> Result<(), JobRejection> {
        let kind = self.graph.nodes[node].job.kind;
        if !kind.stops() {
            return Ok(());
        }
        for (edge, dependent) in dependencies.of_kinds(&PROPAGATING) {
            self.is_incomplete |=
                self.inquiry.state(dependent).is_none() && !self.inquiry.is_absent(dependent);
            let active = self.active_state(dependent);
            // A restart is passed on as a try-restart, which starts no unit that is down.
            let is_restartable = active.is_up()
                || (active == ActiveState::Activating
                    && self.behaviour.restart_reaches_starting_dependents());
            if kind == JobKind::Stop || is_restartable {
                let requester = PulledInBy { node, edge, is_required: true };
                self.add_dependency_job(requester, dependent, kind, depth)?;
            }
        }
        Ok(())
    }

    /// Passes a stop or a restart on along PropagatesStopTo=. `requester` asked for the job at
    /// `node`.
    fn add_propagated_stops(
        &mut self,
        node: usize,
        dependencies: &Dependencies,
        requester: Option<PulledInBy>,
        depth: usize,
    ) -> Result<(), JobRejection> {
        let edge = Edge::PropagatesStopTo;
        let kind = self.graph.nodes[node].job.kind;
        // Newer versions, which call this "graceful", follow the setting in a restart too, but only
        // in an unbroken chain of PropagatesStopTo= from the anchor.
        let is_graceful = self.behaviour.propagates_stop_on_restart();
        let propagates = if is_graceful {
            kind.stops() && requester.is_none_or(|requester| requester.edge == edge)
        } else {
            kind == JobKind::Stop
        };
        if !propagates {
            return Ok(());
        }
        for unit in dependencies.units(edge) {
            let queued: Vec<JobKind> =
                self.graph.jobs_of(unit).map(|index| self.graph.nodes[index].job.kind).collect();
            // A graceful stop gives way to the unit's other jobs: it adds nothing to a stop or a
            // restart, and turns a start into a restart.
            if is_graceful && queued.iter().any(|kind| kind.stops()) {
                continue;
            }
            let is_starting = is_graceful && queued.contains(&JobKind::Start);
            let kind = if is_starting { JobKind::Restart } else { JobKind::Stop };
            self.add_dependency_job(
                PulledInBy { node, edge, is_required: true },
                unit,
                kind,
                depth,
            )?;
        }
        Ok(())
    }

    /// Adds a stop for each running unit that an isolate does not spare. Mirrors
    /// `transaction_add_isolate_jobs`.
    fn add_isolate_jobs(&mut self, anchor: &UnitId) {
        let inquiry = self.inquiry;
        for unit in inquiry.host.sorted_units() {
            if unit.id.manager != anchor.manager
                || inquiry.listed_state(unit).is_none_or(|state| state.active.is_down())
                || self.is_spared_by_isolate(&unit.id)
            {
                continue;
            }
            let mut triggers = edges::targets(inquiry, &unit.id, Edge::TriggeredBy);
            if self.behaviour.isolate_spares_triggered_units()
                && triggers.any(|trigger| self.is_spared_by_isolate(trigger))
            {
                continue;
            }

            let requester = PulledInBy { node: ANCHOR, edge: Edge::Conflicts, is_required: true };
            let index = self.graph.nodes.len();
            // A unit that cannot be stopped, such as the root mount, is skipped.
            _ = self.add_job(&unit.id, JobKind::Stop, Some(requester), 1);
            // `Edge::Conflicts` above is only a stand-in, since no real dependency causes this
            // stop.
            if let Some(node) = self.graph.nodes.get_mut(index) {
                node.job.via = None;
            }
        }
    }

    /// Returns whether the unit has a job in the transaction already, or IgnoreOnIsolate=yes.
    fn is_spared_by_isolate(&self, unit: &UnitId) -> bool {
        self.graph.jobs_of(unit).next().is_some()
            || self.inquiry.teardown(unit).is_none_or(|teardown| teardown.ignore_on_isolate)
    }

    /// Rejects a job that does not apply to its unit.
    fn check_applicable(
        &self,
        unit: &UnitId,
        kind: JobKind,
        dependencies: &Dependencies,
    ) -> Result<(), JobRejection> {
        let refuses_restart = unit.kind() == UnitKind::Device
            || unit.kind() == UnitKind::Scope && self.behaviour.refuses_to_restart_scopes();
        if kind.stops() && dependencies.perpetual {
            Err(JobRejection::Perpetual(unit.clone()))
        } else if kind == JobKind::Restart && refuses_restart {
            Err(JobRejection::NotRestartable(unit.kind()))
        } else {
            Ok(())
        }
    }

    /// Returns the unit's ActiveState at this point of the simulation.
    fn active_state(&self, unit: &UnitId) -> ActiveState {
        match self.inquiry.state(unit) {
            Some(state) if !(self.has_stopped)(unit) => state.active,
            _ => ActiveState::Inactive,
        }
    }

    /// Returns the unit's dependencies. If they are missing or the chain is too long, it returns
    /// `None` and marks the transaction as incomplete.
    fn dependencies(&mut self, unit: &UnitId, depth: usize) -> Option<&'h Dependencies> {
        let is_too_deep = depth >= DEPTH_LIMIT;
        if is_too_deep {
            edges::record_chain_too_long(self.inquiry, unit);
        }
        let dependencies = self.inquiry.dependencies(unit);
        if dependencies.is_none() || is_too_deep {
            self.is_incomplete = true;
            return None;
        }
        dependencies
    }
}

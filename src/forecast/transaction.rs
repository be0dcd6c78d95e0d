//! The jobs that systemd queues for one request: add dependencies, drop what is redundant, settle contradictions.

use rustc_hash::FxHashMap;

use crate::host::{
    ActiveState, Behaviour, Dependencies, Edge, LoadState, Need, UnitFact, UnitId, UnitKind,
};
use crate::query::{About, Gap, Inquiry, Why};

const DEPTH_LIMIT: usize = 1500;
const ORDER_LIMIT: usize = 1000;
const PROPAGATING: [Edge; 4] = [
    Edge::RequiredBy,
    Edge::RequisiteOf,
    Edge::BoundBy,
    Edge::ConsistsOf,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum JobKind {
    Verify,
    Start,
    Restart,
    Stop,
}

#[derive(Clone, Debug)]
pub struct Job<'h> {
    pub unit: &'h UnitId,
    pub kind: JobKind,
    /// The edge that brought it in, and the unit that it was read on.
    pub cause: Option<(Edge, &'h UnitId)>,
}

#[derive(Debug)]
pub enum Failure {
    Refused(String),
    /// systemd skips such a job when it is only propagated.
    NotApplicable(String),
    Unknown,
}

/// The jobs that are left, or why the request is refused.
type Ending = Result<Vec<usize>, String>;

struct Node<'h> {
    job: Job<'h>,
    is_live: bool,
    matters: bool,
    /// The jobs that asked for this one, and whether they fail without it.
    askers: Vec<(usize, bool, Edge)>,
}

struct Builder<'q, 'h> {
    q: &'q Inquiry<'h>,
    behaviour: Behaviour,
    has_stopped: &'q dyn Fn(&UnitId) -> bool,
    nodes: Vec<Node<'h>>,
    by_unit: FxHashMap<&'h UnitId, Vec<usize>>,
    is_blind: bool,
}

/// The anchor's job comes first. `has_stopped` names units that an earlier step of the forecast has taken down.
pub fn build<'h>(
    q: &Inquiry<'h>,
    behaviour: Behaviour,
    anchor: &'h UnitId,
    kind: JobKind,
    has_stopped: &dyn Fn(&UnitId) -> bool,
) -> Result<Vec<Job<'h>>, Failure> {
    let mut builder = Builder {
        q,
        behaviour,
        has_stopped,
        nodes: Vec::new(),
        by_unit: FxHashMap::default(),
        is_blind: false,
    };
    let outcome = builder.add(anchor, kind, None, 0);
    if builder.is_blind {
        return Err(Failure::Unknown);
    }
    outcome?;
    builder.mark_what_matters();
    builder.drop_redundant();
    builder.collect_garbage();
    builder.check_order()?;
    let mut endings = Vec::new();
    builder.settle_contradictions(&mut endings);
    let outline = |ending: &Ending| {
        ending.as_ref().ok().map(|kept| {
            kept.iter()
                .map(|index| &builder.nodes[*index].job)
                .map(|job| (job.unit, job.kind))
                .collect::<Vec<_>>()
        })
    };
    if endings.len() >= ORDER_LIMIT
        || endings
            .iter()
            .any(|ending| outline(ending) != outline(&endings[0]))
    {
        q.note(&Gap {
            about: About::Jobs(anchor.clone()),
            why: Why::Chance,
        });
        return Err(Failure::Unknown);
    }
    let kept = endings.swap_remove(0).map_err(Failure::Refused)?;
    Ok(kept
        .into_iter()
        .map(|index| builder.nodes[index].job.clone())
        .collect())
}

impl<'h> Builder<'_, 'h> {
    fn active(&self, unit: &UnitId) -> ActiveState {
        let state = self.q.state(unit).filter(|_| !(self.has_stopped)(unit));
        state.map_or(ActiveState::Inactive, |state| state.active)
    }

    fn jobs_of(&self, unit: &UnitId) -> impl Iterator<Item = usize> {
        self.by_unit
            .get(unit)
            .into_iter()
            .flatten()
            .copied()
            .filter(|index| self.nodes[*index].is_live)
    }

    fn add(
        &mut self,
        unit: &'h UnitId,
        kind: JobKind,
        asker: Option<(usize, bool, Edge)>,
        depth: usize,
    ) -> Result<(), Failure> {
        let Some(state) = self.q.state(unit) else {
            // A name without a unit behind it fails like any that cannot be loaded.
            self.is_blind |= !self.q.is_absent(unit);
            return if kind == JobKind::Stop {
                Ok(())
            } else {
                Err(Failure::Refused(format!("{unit} is not found")))
            };
        };
        if kind != JobKind::Stop && !state.is_loaded() {
            let problem = match state.load {
                LoadState::NotFound => "has no unit file",
                LoadState::Masked => "is masked",
                _ => "has an error in its unit file",
            };
            return Err(Failure::Refused(format!("{unit} {problem}")));
        }
        if depth >= DEPTH_LIMIT {
            self.q.note(&Gap {
                about: About::Fact(Need::Unit(UnitFact::Dependencies, unit.clone())),
                why: Why::ChainTooLong,
            });
        }
        let Some(dependencies) = self.q.dependencies(unit).filter(|_| depth < DEPTH_LIMIT) else {
            self.is_blind = true;
            return Ok(());
        };
        let stops = matches!(kind, JobKind::Stop | JobKind::Restart);
        if stops && dependencies.perpetual {
            return Err(Failure::NotApplicable(format!(
                "{unit} can never be stopped"
            )));
        }
        let is_scope = unit.kind() == UnitKind::Scope && self.behaviour.refuses_to_restart_scopes();
        if kind == JobKind::Restart && (is_scope || unit.kind() == UnitKind::Device) {
            return Err(Failure::NotApplicable(format!(
                "a {} cannot be restarted",
                unit.kind().section().to_lowercase()
            )));
        }
        let existing = self
            .jobs_of(unit)
            .find(|index| self.nodes[*index].job.kind == kind);
        if let Some(index) = existing {
            self.nodes[index].askers.extend(asker);
            return Ok(());
        }
        let index = self.nodes.len();
        let cause = asker.map(|(asker, _, edge)| (edge, self.nodes[asker].job.unit));
        self.nodes.push(Node {
            job: Job { unit, kind, cause },
            is_live: true,
            matters: false,
            askers: asker.into_iter().collect(),
        });
        self.by_unit.entry(unit).or_default().push(index);
        let follows_stop_edges = asker.is_none_or(|(_, _, edge)| edge == Edge::PropagatesStopTo);
        let outcome = self
            .add_requirements(index, dependencies, depth)
            .and_then(|()| self.add_propagation(index, dependencies, follows_stop_edges, depth));
        if outcome.is_err() && self.behaviour.withdraws_failed_jobs() {
            self.nodes[index].is_live = false;
        }
        outcome
    }

    fn ask(
        &mut self,
        asker: usize,
        edge: Edge,
        unit: &'h UnitId,
        kind: JobKind,
        matters: bool,
        depth: usize,
    ) -> Result<(), Failure> {
        match self.add(unit, kind, Some((asker, matters, edge)), depth + 1) {
            Err(Failure::Refused(why)) if matters && !why.contains(", and ") => {
                Err(Failure::Refused(format!(
                    "{why}, and {}",
                    because(edge, self.nodes[asker].job.unit, unit)
                )))
            }
            Err(refusal @ Failure::Refused(_)) if matters => Err(refusal),
            _ => Ok(()),
        }
    }

    fn add_requirements(
        &mut self,
        index: usize,
        dependencies: &'h Dependencies,
        depth: usize,
    ) -> Result<(), Failure> {
        if !matches!(
            self.nodes[index].job.kind,
            JobKind::Start | JobKind::Restart
        ) {
            return Ok(());
        }
        let pulls = [
            (Edge::Requires, JobKind::Start, true),
            (Edge::BindsTo, JobKind::Start, true),
            (Edge::Wants, JobKind::Start, false),
            (Edge::Upholds, JobKind::Start, false),
            (Edge::Requisite, JobKind::Verify, true),
            (Edge::Conflicts, JobKind::Stop, true),
            (Edge::ConflictedBy, JobKind::Stop, false),
        ];
        for (edge, kind, matters) in pulls {
            for other in dependencies.by(edge) {
                self.ask(index, edge, other, kind, matters, depth)?;
            }
        }
        Ok(())
    }

    fn add_propagation(
        &mut self,
        index: usize,
        dependencies: &'h Dependencies,
        follows_stop_edges: bool,
        depth: usize,
    ) -> Result<(), Failure> {
        let kind = self.nodes[index].job.kind;
        if !matches!(kind, JobKind::Stop | JobKind::Restart) {
            return Ok(());
        }
        for (edge, other) in dependencies.any_of(&PROPAGATING) {
            self.is_blind |= self.q.state(other).is_none() && !self.q.is_absent(other);
            let active = self.active(other);
            let is_reached = active.is_up()
                || active == ActiveState::Activating
                    && self.behaviour.restart_reaches_starting_dependents()
                || self.behaviour.restart_starts_inactive_dependents();
            if kind == JobKind::Stop || is_reached {
                self.ask(index, edge, other, kind, true, depth)?;
            }
        }
        for other in dependencies.by(Edge::PropagatesStopTo) {
            let has = |kinds: &[JobKind]| {
                self.jobs_of(other)
                    .any(|job| kinds.contains(&self.nodes[job].job.kind))
            };
            let propagated = match self.behaviour.propagates_stop_gracefully() {
                false if kind == JobKind::Stop => JobKind::Stop,
                true if follows_stop_edges && !has(&[JobKind::Stop, JobKind::Restart]) => {
                    if has(&[JobKind::Start]) {
                        JobKind::Restart
                    } else {
                        JobKind::Stop
                    }
                }
                _ => continue,
            };
            self.ask(
                index,
                Edge::PropagatesStopTo,
                other,
                propagated,
                true,
                depth,
            )?;
        }
        Ok(())
    }

    fn mark_what_matters(&mut self) {
        self.nodes[0].matters = true;
        self.repeat(|this, index| {
            let node = &this.nodes[index];
            let is_newly = !node.matters
                && node
                    .askers
                    .iter()
                    .any(|(asker, matters, _)| *matters && this.nodes[*asker].matters);
            this.nodes[index].matters |= is_newly;
            is_newly
        });
    }

    /// Applies `step` to each live job until none changes.
    fn repeat(&mut self, step: impl Fn(&mut Self, usize) -> bool) {
        while (0..self.nodes.len())
            .filter(|index| self.nodes[*index].is_live && step(self, *index))
            .count()
            > 0
        {}
    }

    fn drop_redundant(&mut self) {
        let is_redundant = |index: &usize| {
            let job = &self.nodes[*index].job;
            *index != 0
                && match job.kind {
                    JobKind::Start | JobKind::Verify => self.active(job.unit).is_up(),
                    JobKind::Stop => self.active(job.unit).is_down(),
                    JobKind::Restart => false,
                }
        };
        let units = self
            .by_unit
            .keys()
            .filter(|unit| self.jobs_of(unit).all(|index| is_redundant(&index)));
        for index in units
            .flat_map(|unit| self.jobs_of(unit))
            .collect::<Vec<_>>()
        {
            self.nodes[index].is_live = false;
        }
    }

    /// This is why an inactive unit cuts a chain. Like systemd's, it spares jobs that ask for each other.
    fn collect_garbage(&mut self) {
        self.repeat(|this, index| {
            let node = &this.nodes[index];
            let is_newest = this.jobs_of(node.job.unit).last() == Some(index);
            let is_garbage = index != 0
                && is_newest
                && node
                    .askers
                    .iter()
                    .all(|(asker, ..)| !this.nodes[*asker].is_live);
            this.nodes[index].is_live = !is_garbage;
            is_garbage
        });
    }

    fn check_order(&self) -> Result<(), Failure> {
        let newest = |unit: &UnitId| self.jobs_of(unit).last();
        let mut waits_for: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for (unit, later) in self
            .by_unit
            .keys()
            .filter_map(|unit| Some((*unit, newest(unit)?)))
        {
            for earlier in self
                .q
                .dependencies(unit)
                .into_iter()
                .flat_map(|dependencies| dependencies.by(Edge::After))
                .filter_map(newest)
            {
                // What starts later stops sooner.
                let (first, second) = if self.nodes[later].job.kind >= JobKind::Restart {
                    (later, earlier)
                } else {
                    (earlier, later)
                };
                waits_for.entry(second).or_default().push(first);
            }
        }
        loop {
            let is_waiting = |job: &usize| waits_for.contains_key(job);
            let free: Vec<usize> = waits_for
                .iter()
                .filter(|(_, others)| !others.iter().any(is_waiting))
                .map(|(job, _)| *job)
                .collect();
            if free.is_empty() {
                break;
            }
            waits_for.retain(|job, _| !free.contains(job));
        }
        let Some(unit) = waits_for
            .keys()
            .map(|index| self.nodes[*index].job.unit)
            .min()
        else {
            return Ok(());
        };
        if waits_for.keys().all(|index| self.nodes[*index].matters) {
            return Err(Failure::Refused(format!(
                "the After= order that {unit} is part of is a cycle"
            )));
        }
        self.q.note(&Gap {
            about: About::JobOrder(unit.clone()),
            why: Why::Cycle,
        });
        Err(Failure::Unknown)
    }

    /// systemd takes a unit's start and stop jobs in the order of a hash table, so try every order.
    fn settle_contradictions(&mut self, endings: &mut Vec<Ending>) {
        let stops = (0..self.nodes.len()).filter(|index| {
            self.nodes[*index].is_live && self.nodes[*index].job.kind == JobKind::Stop
        });
        let rival = |stop: usize| {
            self.jobs_of(self.nodes[stop].job.unit)
                .filter(|other| *other != stop)
                .last()
        };
        let clashes: Vec<(usize, usize)> = stops
            .filter_map(|stop| Some((stop, rival(stop)?)))
            .collect();
        if clashes.is_empty() {
            self.drop_redundant();
            let strongest = |unit: &&UnitId| {
                self.jobs_of(unit)
                    .max_by_key(|index| self.nodes[*index].job.kind)
            };
            let mut kept: Vec<usize> = self.by_unit.keys().filter_map(strongest).collect();
            kept.sort_unstable();
            return endings.push(Ok(kept));
        }
        let before: Vec<bool> = self.nodes.iter().map(|node| node.is_live).collect();
        for (stop, other) in clashes {
            if endings.len() >= ORDER_LIMIT {
                return;
            }
            self.nodes
                .iter_mut()
                .zip(&before)
                .for_each(|(node, was_live)| node.is_live = *was_live);
            let is_a_conflict = self.nodes[stop]
                .askers
                .iter()
                .any(|(asker, _, edge)| *edge == Edge::Conflicts && self.nodes[*asker].is_live);
            let mut doomed = vec![
                match (self.nodes[stop].matters, self.nodes[other].matters) {
                    // Neither can be dropped, whatever else is.
                    (true, true) => {
                        return *endings = vec![Err(format!(
                            "its dependencies would both start and stop {}",
                            self.nodes[stop].job.unit
                        ))];
                    }
                    (true, false) => other,
                    (false, false) if is_a_conflict => other,
                    (false, _) => stop,
                },
            ];
            while let Some(index) = doomed.pop() {
                if std::mem::take(&mut self.nodes[index].is_live) {
                    doomed.extend(
                        self.nodes[index]
                            .askers
                            .iter()
                            .filter(|(_, matters, _)| *matters)
                            .map(|(asker, ..)| *asker),
                    );
                }
            }
            self.collect_garbage();
            self.settle_contradictions(endings);
            if endings.last().is_some_and(Result::is_err) {
                return;
            }
        }
    }
}

/// The line in a unit file that makes `from` reach `to`.
pub fn because(edge: Edge, from: &UnitId, to: &UnitId) -> String {
    let declared_by_other = |key| format!("{} has {key}={}", to.name(), from.name());
    match edge {
        Edge::RequiredBy if from.kind() == UnitKind::Slice => {
            format!("{} is in {}", to.name(), from.name())
        }
        Edge::RequiredBy => declared_by_other("Requires"),
        Edge::RequisiteOf => declared_by_other("Requisite"),
        Edge::BoundBy => declared_by_other("BindsTo"),
        Edge::ConsistsOf => declared_by_other("PartOf"),
        Edge::ConflictedBy => declared_by_other("Conflicts"),
        _ => format!("{} has {edge}={}", from.name(), to.name()),
    }
}

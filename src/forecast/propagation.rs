//! Every unit that an action reaches: systemd's transaction, and then what follows from its results.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::comeback::{self, Prospect};
use super::signalling::{Conditions, stop_of};
use super::stop::{Ending, Stop};
use super::transaction::{self, Failure, JobKind};
use super::{Action, Scenario};
use crate::host::{Behaviour, Edge, LoadState, Pid, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::roles::Role;

const PINNING: [Edge; 5] = [
    Edge::RequiredBy,
    Edge::RequisiteOf,
    Edge::WantedBy,
    Edge::BoundBy,
    Edge::UpheldBy,
];
const PINNED: [Edge; 5] = [
    Edge::Requires,
    Edge::Requisite,
    Edge::Wants,
    Edge::BindsTo,
    Edge::Upholds,
];

pub struct Touch<'h> {
    pub unit: &'h UnitId,
    pub job: JobKind,
    pub because: String,
    /// `None` for a start, and for a stop whose facts are missing.
    pub stop: Option<Stop>,
    /// Whether it runs again afterwards, for a unit that is started.
    pub prospect: Option<Prospect>,
    /// What starts it again after a stop.
    pub revived_by: Option<String>,
    /// That start needs another unit that is being stopped, and is dropped if it comes too early.
    pub is_revived_in_a_race: bool,
    /// Part of the first transaction, which is all that systemctl waits for.
    is_direct: bool,
    is_played: bool,
}

impl Touch<'_> {
    pub fn stops(&self) -> bool {
        self.job >= JobKind::Restart
    }

    pub fn is_started(&self) -> bool {
        self.job != JobKind::Stop || self.revived_by.is_some()
    }

    pub fn ends_down(&self) -> bool {
        !self.is_started() || self.prospect.as_ref().is_some_and(Prospect::is_down)
    }
}

pub struct Course<'q, 'h> {
    pub q: &'q Inquiry<'h>,
    pub scenario: &'q Scenario,
    pub touches: Vec<Touch<'h>>,
    index: FxHashMap<&'h UnitId, usize>,
    pub dead: FxHashSet<Pid>,
    /// Those that die because their PID namespace ends, and its init.
    pub lost_with_namespace: FxHashMap<Pid, Pid>,
    pub refusal: Option<String>,
    /// A fact about the dependencies is missing, so any unit may be reached.
    pub is_blind: bool,
    followed: FxHashSet<(&'h UnitId, JobKind)>,
}

impl<'q, 'h> Course<'q, 'h> {
    pub fn new(q: &'q Inquiry<'h>, scenario: &'q Scenario) -> Self {
        let mut course = Self {
            q,
            scenario,
            touches: Vec::new(),
            index: FxHashMap::default(),
            dead: FxHashSet::default(),
            lost_with_namespace: FxHashMap::default(),
            refusal: None,
            is_blind: false,
            followed: FxHashSet::default(),
        };
        match course.begin() {
            Ok(()) => course.follow_consequences(),
            Err(Failure::Unknown) => course.is_blind = true,
            Err(Failure::Refused(why) | Failure::NotApplicable(why)) => course.refusal = Some(why),
        }
        course
    }

    pub fn touch(&self, unit: &UnitId) -> Option<&Touch<'h>> {
        self.index.get(unit).map(|index| &self.touches[*index])
    }

    fn behaviour(&self, unit: &UnitId) -> Result<Behaviour, Failure> {
        self.q
            .manager(unit.manager)
            .map(|info| Behaviour::of(&self.q.host.machine, info))
            .ok_or(Failure::Unknown)
    }

    fn begin(&mut self) -> Result<(), Failure> {
        let (q, named) = (self.q, &self.scenario.unit);
        let kind = if self.scenario.action == Action::Restart {
            JobKind::Restart
        } else {
            JobKind::Stop
        };
        let state = q.state(named).ok_or(Failure::Unknown)?;
        let unit = &q.host.unit(named).ok_or(Failure::Unknown)?.id;
        if self.scenario.only_this_unit {
            self.note(unit, kind, String::new(), true);
            return Ok(());
        }
        let dependencies = q.dependencies(unit).ok_or(Failure::Unknown)?;
        if dependencies.refuse_manual_stop
            || dependencies.refuse_manual_start && kind == JobKind::Restart
        {
            let key = if dependencies.refuse_manual_stop {
                "RefuseManualStop"
            } else {
                "RefuseManualStart"
            };
            return Err(Failure::Refused(format!("it has {key}=yes")));
        }
        if state.active == crate::host::ActiveState::Inactive
            && matches!(
                state.load,
                LoadState::NotFound | LoadState::Error | LoadState::BadSetting
            )
        {
            return Err(Failure::Refused(format!("{unit} is not loaded")));
        }
        self.enqueue(unit, kind, "", true)?;
        if self.is_frozen(unit) {
            self.refusal = Some("it is frozen; thaw it first".into());
        }
        Ok(())
    }

    /// Its own job fails, and the rest of the transaction runs all the same.
    fn is_frozen(&self, unit: &UnitId) -> bool {
        self.behaviour(unit)
            .is_ok_and(Behaviour::refuses_frozen_units)
            && self
                .q
                .dependencies(unit)
                .is_some_and(|dependencies| dependencies.frozen)
    }

    fn enqueue(
        &mut self,
        anchor: &'h UnitId,
        kind: JobKind,
        because: &str,
        is_direct: bool,
    ) -> Result<(), Failure> {
        let has_stopped = |unit: &UnitId| self.touch(unit).is_some_and(|touch| !touch.is_started());
        let jobs = transaction::build(self.q, self.behaviour(anchor)?, anchor, kind, &has_stopped)?;
        let revived: Vec<&UnitId> = jobs
            .iter()
            .filter(|job| job.kind == JobKind::Start && has_stopped(job.unit))
            .map(|job| job.unit)
            .collect();
        if revived.iter().any(|unit| *unit != anchor) {
            for touch in self
                .touches
                .iter_mut()
                .filter(|touch| revived.contains(&touch.unit))
            {
                touch.is_revived_in_a_race = true;
            }
        }
        for job in jobs {
            let because = job.cause.map_or_else(
                || because.to_owned(),
                |(edge, from)| transaction::because(edge, from, job.unit),
            );
            if job.kind != JobKind::Verify && !self.is_frozen(job.unit) {
                self.note(job.unit, job.kind, because, is_direct);
            }
        }
        Ok(())
    }

    fn note(&mut self, unit: &'h UnitId, job: JobKind, because: String, is_direct: bool) {
        let Some(known) = self.index.get(unit).map(|index| &mut self.touches[*index]) else {
            self.index.insert(unit, self.touches.len());
            return self.touches.push(Touch {
                unit,
                job,
                because,
                stop: None,
                prospect: None,
                revived_by: None,
                is_revived_in_a_race: false,
                is_direct,
                is_played: false,
            });
        };
        match (known.job, job) {
            (JobKind::Stop, JobKind::Start | JobKind::Restart) => {
                known.revived_by = known.revived_by.take().or(Some(because));
            }
            (before, _) if job > before => (known.job, known.because) = (job, because),
            _ => {}
        }
    }

    /// A job that systemd adds by itself. If it refuses its own request, nothing happens.
    fn follow(&mut self, unit: &'h UnitId, kind: JobKind, because: &str) -> bool {
        let is_new = self.followed.insert((unit, kind));
        if is_new
            && matches!(
                self.enqueue(unit, kind, because, false),
                Err(Failure::Unknown)
            )
        {
            self.is_blind = true;
        }
        is_new
    }

    fn follow_consequences(&mut self) {
        loop {
            self.play_stops();
            self.end_namespaces();
            if self.scenario.only_this_unit {
                return;
            }
            // One kind of consequence at a time, since each can change what the later ones see.
            if self.stop_user_units() || self.stop_units_that_lose_their_processes() {
                continue;
            }
            let prospects = comeback::prospects(self);
            for (touch, prospect) in self.touches.iter_mut().zip(prospects) {
                // What follows from a failed start, such as the end of the unit that caused it, cannot undo it.
                if !touch.prospect.as_ref().is_some_and(Prospect::is_down)
                    || prospect.as_ref().is_none_or(Prospect::is_down)
                {
                    touch.prospect = prospect;
                }
            }
            if !(self.start_what_is_triggered()
                || self.stop_what_is_bound()
                || self.stop_what_is_unneeded())
            {
                return;
            }
        }
    }

    fn play_stops(&mut self) {
        for touch in self
            .touches
            .iter_mut()
            .filter(|touch| touch.stops() && !touch.is_played)
        {
            let conditions = Conditions {
                is_restart: touch.job == JobKind::Restart,
                kill_mode: self
                    .scenario
                    .kill_mode
                    .filter(|_| *touch.unit == self.scenario.unit),
                moved: &self.scenario.moved,
                is_thorough: true,
            };
            let play = || stop_of(self.q, touch.unit, &conditions);
            // A user's manager, silent or lying, never changes an answer about a system unit.
            touch.stop = if touch.unit.manager == self.scenario.unit.manager {
                play()
            } else {
                self.q.optional(play)
            };
            touch.is_played = true;
            let treatments = touch
                .stop
                .iter()
                .filter(|_| touch.unit.manager == self.scenario.unit.manager)
                .flat_map(|stop| &stop.treatments);
            self.dead.extend(
                treatments
                    .filter(|treatment| treatment.dies())
                    .map(|treatment| treatment.pid),
            );
        }
    }

    fn end_namespaces(&mut self) {
        let q = self.q;
        let is_init = |pid: &Pid| {
            q.signal_state(*pid)
                .is_some_and(|context| context.is_namespace_init)
        };
        let mut inits: Vec<Pid> = self.dead.iter().copied().filter(is_init).collect();
        let mut done = FxHashSet::default();
        while let Some(init) = inits.pop() {
            let namespace = q
                .signal_state(init)
                .and_then(|context| context.pid_namespace)
                .filter(|_| done.insert(init));
            let is_inside = |pid: &Pid| {
                namespace.is_some()
                    && q.signal_state(*pid)
                        .is_some_and(|context| context.pid_namespace == namespace)
            };
            let entered = q
                .host
                .processes
                .values()
                .filter(|process| process.is_member())
                .map(|process| process.pid)
                .filter(is_inside);
            let mut inside: FxHashSet<Pid> = FxHashSet::default();
            for head in entered.chain([init]) {
                if inside.insert(head) {
                    let below = q.subtree(head, |pid| !inside.contains(&pid));
                    inside.extend(below);
                }
            }
            for pid in inside.into_iter().filter(|pid| self.dead.insert(*pid)) {
                self.lost_with_namespace.insert(pid, init);
                inits.extend(Some(pid).filter(is_init));
            }
        }
    }

    fn stopping(&self) -> Vec<&'h UnitId> {
        self.touches
            .iter()
            .filter(|touch| {
                touch.stops()
                    && self
                        .q
                        .state(touch.unit)
                        .is_some_and(|state| !state.has_stopped())
            })
            .map(|touch| touch.unit)
            .collect()
    }

    /// A user's manager stops its own units when it is told to end.
    fn stop_user_units(&mut self) -> bool {
        let count = self.touches.len();
        for service in self.stopping() {
            let Some(manager) = service.runs_manager() else {
                continue;
            };
            for unit in self
                .q
                .host
                .sorted_units()
                .into_iter()
                .filter(|unit| unit.id.manager == manager && !unit.members.is_empty())
            {
                self.note(
                    &unit.id,
                    JobKind::Stop,
                    format!("its manager, {service}, ends"),
                    false,
                );
            }
        }
        self.touches.len() > count
    }

    /// A main process can die in another unit's cgroup, and then its own unit stops by itself.
    fn stop_units_that_lose_their_processes(&mut self) -> bool {
        let q = self.q;
        let mut bereft: Vec<(&'h UnitId, Pid)> = Vec::new();
        for process in self.dead.iter().filter_map(|pid| q.host.process(*pid)) {
            let is_own_manager = process.unit.manager == self.scenario.unit.manager;
            let led = is_own_manager
                .then(|| q.led_by(process.pid))
                .flatten()
                .filter(|(_, role)| *role == Role::Main)
                .map(|(unit, _)| unit);
            let is_emptied = self.touch(&process.unit).is_none()
                && matches!(process.unit.kind(), UnitKind::Service | UnitKind::Scope)
                && q.host
                    .members(&process.unit)
                    .iter()
                    .all(|pid| self.dead.contains(pid))
                && q.run(&process.unit).is_some_and(|run| run.main.is_none());
            bereft.extend(
                led.into_iter()
                    .chain(is_emptied.then_some(&process.unit))
                    .map(|unit| (unit, process.pid)),
            );
        }
        bereft.retain(|(unit, _)| {
            self.touch(unit).is_none() && q.state(unit).is_some_and(|state| !state.has_stopped())
        });
        bereft.sort_unstable();
        let count = self.touches.len();
        for (unit, pid) in bereft {
            let Some(settings) = q.stop_settings(unit) else {
                continue;
            };
            let treatments = self
                .touches
                .iter()
                .filter_map(|touch| touch.stop.as_ref())
                .flat_map(|stop| &stop.treatments);
            let is_clean = treatments.filter(|found| found.pid == pid).any(
                |found| !matches!(found.ending, Ending::Killed(signal) if !signal.is_clean_exit()),
            );
            let has_others = settings.exits_with_cgroup
                && q.host
                    .members(unit)
                    .iter()
                    .any(|pid| !self.dead.contains(pid));
            if settings.remain_after_exit && is_clean || has_others || self.touch(unit).is_some() {
                continue;
            }
            self.note(
                unit,
                JobKind::Stop,
                format!("it loses {}", q.label(pid)),
                false,
            );
            let policy = settings.restart;
            if policy.follows_a_signal(is_clean) {
                self.follow(unit, JobKind::Restart, &format!("it has Restart={policy}"));
            } else {
                self.stop_those_bound_to(unit, &[Edge::BoundBy, Edge::PropagatesStopTo]);
            }
        }
        self.touches.len() > count
    }

    fn stop_those_bound_to(&mut self, unit: &'h UnitId, edges: &'static [Edge]) -> bool {
        let q = self.q;
        let bound: Vec<_> = q
            .dependencies(unit)
            .into_iter()
            .flat_map(|dependencies| dependencies.any_of(edges))
            .collect();
        let mut has_changed = false;
        for (edge, other) in bound {
            let was_up = q.state(other).is_some_and(|state| !state.active.is_down());
            let never_starts = self.touch(other).is_some_and(|touch| {
                !touch.is_started() || touch.prospect.as_ref().is_some_and(Prospect::never_runs)
            });
            if was_up && !never_starts {
                has_changed |= self.follow(
                    other,
                    JobKind::Stop,
                    &format!(
                        "{}, which stays down",
                        transaction::because(edge, unit, other)
                    ),
                );
            }
        }
        has_changed
    }

    fn stop_what_is_bound(&mut self) -> bool {
        let down = self.touches.iter().filter_map(|touch| {
            Some((
                touch.unit,
                touch
                    .prospect
                    .as_ref()
                    .filter(|prospect| prospect.is_down())?
                    .never_runs(),
            ))
        });
        let mut has_changed = false;
        for (unit, never_runs) in down.collect::<Vec<_>>() {
            has_changed |= self.stop_those_bound_to(
                unit,
                if never_runs {
                    &[Edge::BoundBy]
                } else {
                    &[Edge::BoundBy, Edge::PropagatesStopTo]
                },
            );
        }
        has_changed
    }

    pub fn is_up_afterwards(&self, unit: &UnitId) -> bool {
        self.touch(unit).map_or_else(
            || {
                self.q
                    .state(unit)
                    .is_some_and(|state| !state.active.is_down())
            },
            |touch| !touch.ends_down(),
        )
    }

    fn stop_what_is_unneeded(&mut self) -> bool {
        let q = self.q;
        let own = self
            .touches
            .iter()
            .filter(|touch| touch.unit.manager == self.scenario.unit.manager);
        let mut unneeded = Vec::new();
        for touch in own {
            let released = q
                .dependencies(touch.unit)
                .filter(|_| touch.ends_down())
                .into_iter()
                .flat_map(|dependencies| dependencies.any_of(&PINNED))
                .map(|(_, other)| other);
            for other in released
                .chain([touch.unit])
                .filter(|other| self.is_up_afterwards(other))
            {
                let dependencies = q
                    .dependencies(other)
                    .filter(|dependencies| dependencies.stop_when_unneeded);
                if dependencies.is_some_and(|dependencies| {
                    dependencies
                        .any_of(&PINNING)
                        .all(|(_, pin)| !self.is_up_afterwards(pin))
                }) {
                    unneeded.push(other);
                }
            }
        }
        unneeded
            .into_iter()
            .filter(|unit| {
                self.follow(
                    unit,
                    JobKind::Stop,
                    &format!(
                        "{} has StopWhenUnneeded=yes, and nothing will need it",
                        unit.name()
                    ),
                )
            })
            .count()
            > 0
    }

    fn start_what_is_triggered(&mut self) -> bool {
        let q = self.q;
        let mut starts = Vec::new();
        for touch in self
            .touches
            .iter()
            .filter(|touch| touch.stops() && touch.unit.manager == self.scenario.unit.manager)
        {
            let Some(dependencies) = q.dependencies(touch.unit) else {
                continue;
            };
            if let Some(stop) = touch.stop.as_ref().filter(|_| {
                q.state(touch.unit)
                    .is_some_and(|state| !state.has_stopped())
            }) {
                let edge = if stop.ends_failed {
                    Edge::OnFailure
                } else {
                    Edge::OnSuccess
                };
                starts.extend(
                    dependencies
                        .by(edge)
                        .map(|other| (other, transaction::because(edge, touch.unit, other))),
                );
            }
            if touch.is_started() {
                continue;
            }
            let upholders = dependencies
                .by(Edge::UpheldBy)
                .filter(|other| self.is_up_afterwards(other));
            starts.extend(upholders.map(|other| {
                (
                    touch.unit,
                    transaction::because(Edge::Upholds, other, touch.unit),
                )
            }));
            for path in dependencies
                .by(Edge::TriggeredBy)
                .filter(|other| other.kind() == UnitKind::Path && self.is_up_afterwards(other))
            {
                let holding = q.trigger(path).and_then(|trigger| {
                    trigger
                        .standing_watches
                        .iter()
                        .find(|watch| watch.test.get() == Some(&true))
                });
                starts.extend(holding.map(|watch| {
                    (
                        touch.unit,
                        format!(
                            "{} has {}={}, which holds",
                            path.name(),
                            watch.key,
                            watch.parameter
                        ),
                    )
                }));
            }
        }
        starts
            .into_iter()
            .filter(|(unit, because)| self.follow(unit, JobKind::Start, because))
            .count()
            > 0
    }

    /// At least: until the named unit has stopped. At most: until all have, if there is a limit.
    pub fn duration(&self) -> (Duration, Option<Duration>) {
        let stops: Vec<(&Touch, &Stop)> = self
            .touches
            .iter()
            .filter(|touch| touch.unit.manager == self.scenario.unit.manager)
            .filter_map(|touch| Some((touch, touch.stop.as_ref()?)))
            .collect();
        let position: FxHashMap<&UnitId, usize> = stops
            .iter()
            .enumerate()
            .map(|(index, (touch, _))| (touch.unit, index))
            .collect();
        // A unit waits for those that are ordered after it.
        let mut waits = Vec::new();
        for (later, (touch, _)) in stops
            .iter()
            .enumerate()
            .filter(|(_, (touch, _))| touch.is_direct)
        {
            let earlier = self
                .q
                .dependencies(touch.unit)
                .filter(|_| stops.len() > 1)
                .into_iter()
                .flat_map(|dependencies| dependencies.by(Edge::After));
            waits.extend(
                earlier
                    .filter_map(|unit| position.get(unit))
                    .map(|earlier| (*earlier, later)),
            );
        }
        let ends = |own: &dyn Fn(&Stop) -> Duration| {
            let mut ends: Vec<Duration> = stops.iter().map(|(_, stop)| own(stop)).collect();
            for _ in 0..stops.len() {
                let before = ends.clone();
                for (waiter, awaited) in waits.iter().copied() {
                    ends[waiter] =
                        ends[waiter].max(ends[awaited].saturating_add(own(stops[waiter].1)));
                }
                if before == ends {
                    break;
                }
            }
            ends
        };
        let at_least = position
            .get(&self.scenario.unit)
            .map_or(Duration::ZERO, |named| ends(&|stop| stop.at_least)[*named]);
        let is_known = |touch: &Touch| {
            !touch.stops()
                || touch.unit.manager != self.scenario.unit.manager
                || touch
                    .stop
                    .as_ref()
                    .is_some_and(|stop| stop.at_most.is_some())
        };
        let longest = |stop: &Stop| stop.at_most.unwrap_or_default();
        let direct = ends(&longest)
            .into_iter()
            .zip(&stops)
            .filter(|(_, (touch, _))| touch.is_direct)
            .map(|(end, _)| end)
            .max()
            .unwrap_or_default();
        let afterwards = stops
            .iter()
            .filter(|(touch, _)| !touch.is_direct)
            .fold(direct, |sum, (_, stop)| sum.saturating_add(longest(stop)));
        (
            at_least,
            (!self.is_blind && self.touches.iter().all(is_known)).then_some(afterwards),
        )
    }
}

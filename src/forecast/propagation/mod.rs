//! Every unit that the events reach: systemd's transaction, its stops, and then their `consequences` until nothing
//! changes. A gap on the way makes the reach partial, whichever rule ran into it.

mod bus;
mod consequences;
mod exits;
mod handlers;
mod hangup;
mod namespaces;
mod queue;
mod reloads;
mod sessions;
mod shutdown;

use rustc_hash::FxHashSet;

use super::affected::{AffectedUnits, JobReason, Reach, UnitAtRisk};
use super::requirements;
use super::scenario::{Action, Event, Scenario};
use super::start::StartChecks;
use super::stop::{self, StopContext};
use super::transaction::{JobKind, JobRejection, NoJobs};
use crate::host::Pid;
use crate::query::activity;
use crate::query::{FirstGaps, Inquiry};
use queue::Propagation;

/// Also gives, for each event, why systemd would reject it.
pub fn propagate(
    inquiry: &Inquiry,
    scenario: Scenario,
) -> (AffectedUnits, Vec<Option<JobRejection>>) {
    let mut propagation = Propagation {
        inquiry,
        scenario,
        affected: AffectedUnits::default(),
        followed: FxHashSet::default(),
        played: FxHashSet::default(),
    };
    propagation.watched(|_| inquiry.require_the_process_list());
    let rejections = scenario.events.iter().map(|event| propagation.apply(event)).collect();
    (propagation.affected, rejections)
}

impl Propagation<'_, '_> {
    fn apply(&mut self, event: &Event) -> Option<JobRejection> {
        let (unit, action) = match event {
            Event::On(unit, action) => (unit, *action),
            Event::StopAlone(unit) => {
                self.affected.add(self.inquiry, unit, JobKind::Stop, JobReason::Requested, true);
                self.watched(Self::play_stops);
                return None;
            }
            Event::Shutdown => {
                self.watched(Self::shut_down);
                return None;
            }
        };
        let begun = self.watched(|this| match action {
            Action::Restart => this.request(unit, JobKind::Restart),
            Action::Stop => this.request(unit, JobKind::Stop),
            Action::Reload => this.reload(unit),
            Action::Crash => this.crash(unit),
            Action::Logout => this.log_out(unit),
        });
        match begun {
            Ok(()) => self.follow_consequences(),
            Err(NoJobs::Unknown) => self.affected.reach = Reach::Unknown,
            Err(NoJobs::Rejected(rejection)) => return Some(rejection),
        }
        let has_a_job = matches!(action, Action::Restart | Action::Stop)
            && self.affected.reach != Reach::Unknown;
        (has_a_job && self.is_frozen(unit)).then_some(JobRejection::Frozen)
    }

    /// One kind of consequence at a time, since each can change what the later ones see.
    fn follow_consequences(&mut self) {
        loop {
            self.watched(Self::play_stops);
            if self.watched(|this| {
                this.stop_user_units()
                    || this.stop_units_that_lose_their_processes()
                    || this.stop_what_loses_its_bus_name()
                    || this.stop_closed_sessions()
            }) {
                continue;
            }
            let ((), missing) = self.inquiry.watch(|| self.examine_starts());
            if self.watched(|this| {
                this.start_handlers()
                    || this.start_what_is_triggered()
                    || this.stop_what_is_bound()
                    || this.stop_what_is_unneeded()
                    || this.stop_managers_without_a_session()
            }) {
                continue;
            }
            if missing.deciding.is_some() && self.watched(|this| this.may_be_changed_by_a_start()) {
                self.doubt_the_reach(missing);
            }
            self.affected.departed = self.watched(|this| this.departed_users());
            return self.watched(Self::find_threats);
        }
    }

    /// One for each unit, with the first reason that is found.
    fn find_threats(&mut self) {
        let mut threats: Vec<UnitAtRisk> = Vec::new();
        let found = [
            self.threats_of_exits(),
            self.threats_of_handlers(),
            self.threats_of_buses(),
            self.threats_of_logouts(),
        ];
        for mut threat in found.into_iter().flatten() {
            threat.pids.retain(|pid| !self.affected.dead.contains(pid));
            match threats.iter_mut().find(|known| known.unit == threat.unit) {
                _ if threat.pids.is_empty() => {}
                Some(known) => known.pids.extend(threat.pids),
                None => threats.push(threat),
            }
        }
        self.affected.threats = threats;
    }

    fn play_stops(&mut self) {
        let (inquiry, scenario) = (self.inquiry, self.scenario);
        let mut dying = Vec::new();
        let gone: FxHashSet<Pid> = self
            .affected
            .direct_effects
            .keys()
            .copied()
            .filter(|pid| self.affected.blow(*pid).is_some())
            .collect();
        for one in self.affected.units_mut() {
            if !one.stops() || !self.played.insert(one.unit.clone()) {
                continue;
            }
            let circumstances = StopContext {
                is_restart: one.job == JobKind::Restart,
                what_if: scenario.what_if,
                // At a shutdown everybody ends, however they wait.
                is_thorough: !scenario.is_a_shutdown(),
                gone: Some(&gone),
                has_failed: one.has_failed,
            };
            one.kill_mode = (!one.was_down)
                .then(|| inquiry.optional(|| activity::loaded_kill_mode(inquiry, &one.unit)))
                .flatten();
            one.stop = scenario
                .ask_about(inquiry, &one.unit, || stop::play(inquiry, &one.unit, &circumstances));
            if scenario.heeds(&one.unit) {
                dying.extend(
                    one.treatments().iter().filter(|found| found.dies()).map(|found| found.pid),
                );
            }
        }
        self.affected.dead.extend(dying);
        if !scenario.is_a_shutdown() {
            namespaces::end(inquiry, &mut self.affected);
        }
    }

    fn examine_starts(&mut self) {
        let outlooks = requirements::outlooks(self.inquiry, self.scenario, &self.affected);
        for (one, outlook) in self.affected.units_mut().iter_mut().zip(outlooks) {
            // What follows from a failed start, such as the end of the unit that caused it, cannot undo it.
            if !one.start.as_ref().is_some_and(StartChecks::is_down)
                || outlook.as_ref().is_none_or(StartChecks::is_down)
            {
                one.start = outlook;
            }
        }
    }

    fn watched<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let (outcome, missing) = self.inquiry.watch(|| step(self));
        self.doubt_the_reach(missing);
        outcome
    }

    fn doubt_the_reach(&mut self, missing: FirstGaps) {
        if let (Reach::Whole, Some(gap)) = (&self.affected.reach, missing.deciding) {
            self.affected.reach = Reach::Partial(gap);
        }
    }
}

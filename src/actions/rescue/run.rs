//! Moving processes into new scopes. Each scope is started in turn; the scans that follow serve them all.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{MovePlan, NewScope};
use crate::actions::Actor;
use crate::actions::common::cgroup_procs::place_like;
use crate::actions::common::scopes::{NewUnit, NotStarted};
use crate::collect::cgroups::read_memberships;
use crate::collect::liveness::is_alive;
use crate::host::{Behaviour, Manager, Pid, Process, ProcessId, Rescue, RescueOrigin, UnitId};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::store::rescues;
use crate::systemd::{BusError, Placement};
use crate::text::{explain, words};

/// A family that forks needs a few rounds; one that cannot be moved would need them all.
pub const SWEEP_ROUNDS: usize = 25;

/// What to do about a family that has ended since the plan.
#[derive(Clone, Copy, PartialEq)]
pub enum IfGone {
    /// Unless another could be moved.
    Fail,
    CarryOn,
}

/// A scope that has been started.
struct Begun<'b> {
    scope: &'b NewScope,
    label: String,
    record: Rescue,
    /// The /proc/PID/cgroup of its first member.
    model: Vec<u8>,
}

fn failure(message: String) -> Refusal {
    Refusal::new(ErrorCode::MoveFailed, message)
}

/// The members of the family that are not yet in the scope, children forked meanwhile included.
fn stragglers(inquiry: &Inquiry, scope: &NewScope) -> Vec<ProcessId> {
    let host = inquiry.host;
    let is_in_old_unit = |pid: Pid| {
        host.process(pid)
            .is_some_and(|process| scope.roots.iter().any(|(_, from)| process.unit == *from))
    };
    let can_follow = |pid: Pid| is_in_old_unit(pid) && inquiry.led_by(pid).is_none();
    let mut family: BTreeSet<Pid> =
        scope.members.iter().filter(|id| host.is_alive(**id)).map(|id| id.pid).collect();
    if scope.takes_descendants {
        family.extend(host.members(&scope.unit));
        // A child that was orphaned since the plan has lost its ancestry, but not its session.
        let sessions: FxHashSet<Pid> = family
            .iter()
            .copied()
            .filter(|pid| host.stat(*pid).is_some_and(|stat| stat.session == *pid))
            .collect();
        let is_kin = |pid: &&Pid| {
            host.stat(**pid).is_some_and(|stat| {
                sessions.contains(&stat.session) && stat.start_time >= scope.planned_at
            })
        };
        family.extend(
            scope
                .roots
                .iter()
                .filter(|_| !sessions.is_empty())
                .flat_map(|(_, from)| host.members(from))
                .filter(is_kin),
        );
        for head in family.clone() {
            let below = inquiry.subtree(head, |pid| !family.contains(&pid) && can_follow(pid));
            family.extend(below);
        }
    }
    family
        .into_iter()
        .filter(|pid| can_follow(*pid))
        .filter_map(|pid| host.process(pid)?.id())
        .collect()
}

impl Actor<'_> {
    pub fn relocate(&mut self, relocation: &MovePlan, if_gone: IfGone) -> Result<(), Refusal> {
        let settled = relocation.units().into_iter().skip(relocation.scopes.len());
        self.report.scopes.extend(settled.cloned());
        let scopes = &relocation.scopes;
        self.move_all(scopes, if_gone).map_err(|error| Refusal {
            message: format!(
                "{error}. {}",
                self.whereabouts(scopes.iter().flat_map(|scope| &scope.members))
            ),
            ..error
        })?;
        relocation.drains.iter().try_for_each(|drain| self.start_drain(drain))
    }

    fn move_all(&mut self, scopes: &[NewScope], if_gone: IfGone) -> Result<(), Refusal> {
        if scopes.is_empty() {
            return Ok(());
        }
        self.remove_old_records();
        let labels: Vec<String> =
            scopes.iter().map(|scope| self.collector.host.labels(&scope.root_pids())).collect();
        let (mut begun, mut placements, mut outcome) = (Vec::new(), FxHashMap::default(), Ok(()));
        for (scope, label) in scopes.iter().zip(labels) {
            match self
                .check_interrupt(|| format!("{label} was not moved"))
                .and_then(|()| self.begin(scope, label, &mut placements))
            {
                Ok(started) => begun.extend(started),
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            }
        }
        // Those that have begun are finished and recorded, whatever became of the rest.
        let swept = if begun.is_empty() { Ok(()) } else { self.sweep(&begun) };
        let count = self.report.moved.len();
        let finished = self.finish(begun);
        outcome.and(swept).and(finished)?;
        if if_gone == IfGone::Fail && self.report.moved.len() == count {
            return Err(Refusal::new(
                ErrorCode::NoSuchProcess,
                "nothing was moved, since what was named has ended",
            ));
        }
        Ok(())
    }

    fn remove_old_records(&self) {
        let host = &self.collector.host;
        for rescue in host.known_rescues().filter(|rescue| host.members(&rescue.scope).is_empty()) {
            if rescue
                .scope_started_at
                .is_some_and(|at| host.clock.since(at) > Duration::from_secs(60))
            {
                rescues::withdraw(rescue);
            }
        }
    }

    pub fn home_of(&self, pid: Pid) -> Option<UnitId> {
        self.collector.hierarchy.place_of(pid).ok().map(|place| place.unit)
    }

    /// Exactly which PID is where, from /proc.
    pub fn whereabouts<'p>(&self, processes: impl Iterator<Item = &'p ProcessId>) -> String {
        let mut places: std::collections::BTreeMap<String, Vec<String>> =
            std::collections::BTreeMap::new();
        for id in processes {
            let home = self.home_of(id.pid).filter(|_| is_alive(*id));
            places
                .entry(home.map_or_else(|| "Ended".into(), |unit| format!("In {unit}")))
                .or_default()
                .push(id.pid.to_string());
        }
        places
            .into_iter()
            .map(|(place, pids)| format!("{place}: PID {}", pids.join(" ")))
            .collect::<Vec<_>>()
            .join(". ")
    }

    fn attaches_through_systemd(&self) -> bool {
        let host = &self.collector.host;
        host.manager(Manager::System)
            .is_some_and(|info| Behaviour::of(&host.machine, info).attaches_through_systemd())
    }

    /// `None` if the whole family has ended.
    fn begin<'b>(
        &mut self,
        scope: &'b NewScope,
        label: String,
        placements: &mut FxHashMap<UnitId, Placement>,
    ) -> Result<Option<Begun<'b>>, Refusal> {
        (self.progress)(&format!("Moving {label} into {}", scope.unit));
        let Some(record) = self.record_for(scope)? else {
            return Ok(None);
        };
        let placement = self.placement_for(scope, placements)?;
        self.claim(&record)?;
        let new = NewUnit {
            scope: &scope.unit,
            description: &scope.description,
            delegate: self.attaches_through_systemd(),
            placement: &placement,
        };
        for (index, first) in scope.members.iter().copied().enumerate() {
            let started = match self.start_scope(&new, first) {
                Err(NotStarted::Failed(_)) if self.has_line_break_in_name(first.pid) => {
                    self.start_scope_around_stand_in(&new, first)
                }
                other => other,
            };
            match started {
                Ok(()) => {
                    let model = read_memberships(first.pid).unwrap_or_default();
                    return Ok(Some(Begun { scope, label, record, model }));
                }
                Err(NotStarted::ProcessEnded) => {}
                // By the remains of our own attempt. A rescue finds the rest of the family at its next look.
                Err(NotStarted::NameTaken) if index > 0 => break,
                Err(why) => {
                    if matches!(why, NotStarted::MayStillHappen(_)) {
                        // The claim stays, so that `undo` works if it does.
                        self.report.changed = true;
                    } else {
                        rescues::withdraw(&record);
                    }
                    return Err(why.into_refusal(&scope.unit, first.pid));
                }
            }
        }
        rescues::withdraw(&record);
        Ok(None)
    }

    fn has_line_break_in_name(&self, pid: Pid) -> bool {
        self.collector
            .host
            .stat(pid)
            .is_some_and(|stat| stat.name.bytes().iter().any(|byte| b"\n\r".contains(byte)))
    }

    /// Where the roots are now. Of a root that has ended, a descendant tells.
    fn record_for(&self, scope: &NewScope) -> Result<Option<Rescue>, Refusal> {
        let mut origins = Vec::new();
        for ((root, from), unit_started_at) in
            scope.roots.iter().zip(scope.run_starts.iter().copied())
        {
            let host = &self.collector.host;
            let below = scope
                .members
                .iter()
                .filter(|id| host.ancestors(id.pid).any(|ancestor| ancestor == root.pid));
            let living = std::iter::once(root).chain(below).find_map(|id| {
                Some((*id, read_memberships(id.pid).ok().filter(|_| is_alive(*id))?))
            });
            let Some((root, cgroups)) = living else {
                continue;
            };
            if self.collector.hierarchy.place_in(&cgroups).unit != *from {
                return Err(Refusal::new(
                    ErrorCode::NoSuchProcess,
                    format!("PID {} has left {from} since the plan", root.pid),
                ));
            }
            origins.push(RescueOrigin {
                root,
                unit: from.clone(),
                unit_started_at,
                cgroups: cgroups.as_slice().into(),
            });
        }
        Ok((!origins.is_empty()).then(|| Rescue {
            scope: scope.unit.clone(),
            scope_started_at: None,
            origins,
        }))
    }

    /// The old units' place in the shutdown order, and the longest of their stop timeouts.
    fn placement_for(
        &mut self,
        scope: &NewScope,
        known: &mut FxHashMap<UnitId, Placement>,
    ) -> Result<Placement, Refusal> {
        let origins: BTreeSet<&UnitId> = scope.roots.iter().map(|(_, from)| from).collect();
        let mut placement = Placement::default();
        for from in origins.iter().copied() {
            if !known.contains_key(from) {
                let read = self.placement_of(from).map_err(|why| {
                    failure(format!("the order of {from} could not be read: {why}"))
                })?;
                known.insert(from.clone(), read);
            }
            let theirs = &known[from];
            placement.after.extend_from_slice(&theirs.after);
            // One old unit may come after what another comes before, and that would be a cycle.
            if origins.len() == 1 {
                placement.before.clone_from(&theirs.before);
            }
            placement.timeout_stop = placement.timeout_stop.max(theirs.timeout_stop);
        }
        Ok(placement)
    }

    /// To PID 1, a user's unit stands where the user's manager does. The user's own settings are not root's to take on.
    fn placement_of(&mut self, unit: &UnitId) -> Result<Placement, BusError> {
        let unit = unit.manager.service().unwrap_or_else(|| unit.clone());
        self.patiently(Manager::System, |systemd| systemd.placement(&unit))
    }

    /// Writes the record before the move, so that one that is cut off can still be undone, but never over that of
    /// another scope. Any other failure to write is no reason to let a process die; `finish` reports it.
    fn claim(&mut self, record: &Rescue) -> Result<(), Refusal> {
        let scope = &record.scope;
        let is_taken = |outcome: io::Result<()>| {
            outcome.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
        };
        if !is_taken(rescues::claim(record)) {
            return Ok(());
        }
        // In this order, a move that finishes meanwhile is seen as one or the other.
        if !rescues::is_being_claimed(scope)
            && matches!(self.patiently(Manager::System, |systemd| systemd.look_up(scope)), Ok(None))
        {
            rescues::remove(scope);
            if !is_taken(rescues::claim(record)) {
                return Ok(());
            }
        }
        Err(NotStarted::NameTaken.into_refusal(scope, 0))
    }

    /// Ends only with a scan that began after the last move and found nobody left.
    fn sweep(&mut self, begun: &[Begun]) -> Result<(), Refusal> {
        let through_systemd = self.attaches_through_systemd();
        let mut left: Vec<Pid> = Vec::new();
        for round in 0..SWEEP_ROUNDS {
            self.collector.refresh();
            let found: Vec<_> = self
                .collector
                .ask(|inquiry| begun.iter().map(|one| stragglers(inquiry, one.scope)).collect())
                .value;
            left.clear();
            for (one, ids) in begun.iter().zip(found) {
                let pids: Vec<Pid> =
                    ids.into_iter().filter(|id| is_alive(*id)).map(|id| id.pid).collect();
                left.extend(&pids);
                // The next scan shows whether it worked. Some versions reject a process over a line break in its name.
                let is_asked = pids.is_empty()
                    || through_systemd
                        && round < SWEEP_ROUNDS / 5
                        && self
                            .collector
                            .call(Manager::System, |systemd| systemd.attach(&one.scope.unit, &pids))
                            .is_ok();
                for pid in pids.into_iter().filter(|_| !is_asked) {
                    let _ = place_like(&self.collector.hierarchy, pid, &one.model);
                }
            }
            if left.is_empty() {
                return Ok(());
            }
        }
        Err(failure(format!("PID {} could not be moved", words::list(&left))))
    }

    /// Records what is in each scope now.
    fn finish(&mut self, begun: Vec<Begun>) -> Result<(), Refusal> {
        let units: Vec<UnitId> = begun.iter().map(|one| one.scope.unit.clone()).collect();
        if units.is_empty() {
            return Ok(());
        }
        let mut outcome = self.await_contact(Manager::System);
        self.collector.refresh_units(&units);
        let runs: Vec<_> = self
            .collector
            .ask(|inquiry| units.iter().map(|unit| started_at(inquiry, unit)).collect())
            .value;
        for (Begun { scope, label, mut record, .. }, started_at) in begun.into_iter().zip(runs) {
            let host = &self.collector.host;
            let inside = host.members(&scope.unit).to_vec();
            // A short job can finish between the scan and the question, and its scope goes with it.
            let has_ended = |pid: &Pid| {
                host.process(*pid).and_then(Process::id).is_some_and(|id| !is_alive(id))
            };
            if inside.is_empty() || started_at.is_none() && inside.iter().all(has_ended) {
                rescues::withdraw(&record);
                continue;
            }
            record.scope_started_at = started_at;
            let unwritten = rescues::write(&record).err();
            let caveat = unwritten.map(|error| {
                format!(
                    "; it cannot be undone, since /run/unitscope is not writable: {}",
                    explain(&error)
                )
            });
            self.report.changed = true;
            self.report.scopes.push(scope.unit.clone());
            self.report.moved.extend(&inside);
            let origins: BTreeSet<&UnitId> =
                record.origins.iter().map(|origin| &origin.unit).collect();
            let from = words::list(&origins.iter().collect::<Vec<_>>());
            let what = format!(
                "moved {label} from {from} to {}{}",
                scope.unit,
                caveat.unwrap_or_default()
            );
            self.record("move", origins.first().copied(), &inside, &what);
            if started_at.is_none() {
                outcome = outcome.and(Err(failure(format!("{} is not active", scope.unit))));
            }
        }
        outcome
    }
}

/// `None` unless it is known to be active.
fn started_at(inquiry: &Inquiry, scope: &UnitId) -> Option<u64> {
    inquiry.state(scope).filter(|state| state.active.is_up())?;
    Some(inquiry.run(scope)?.started_at)
}

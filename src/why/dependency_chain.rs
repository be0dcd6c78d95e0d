//! Finds the chain of units through which a job or a failure reached a unit and ended its run.
//!
//! A *run* is one start of a unit until its stop, and an *ending* is the end of a run. The journal
//! does not say why systemd queued a job. The chain is inferred from the dependencies as they are
//! now, and from the jobs' numbers: systemd numbers a job before the jobs that it pulls in.
//!
//! Throughout, `period` holds the journal's entries from around the ending, oldest first. Only an
//! entry of the current boot has a `monotonic` time.

use std::cmp::Reverse;

use super::logged_runs;
use super::manager_message::{ManagerMessage, job_id};
use super::runs::RunEnding;
use super::{MILLISECOND, SECOND};
use crate::host::{Dependencies, Edge, JournalEntry, Manager, UnitId, message_id};
use crate::query::Inquiry;

/// The most links that a chain is followed for.
const CHAIN_LIMIT: usize = 32;
/// The dependencies through which the start of one unit stops another.
const CONFLICTS: [Edge; 2] = [Edge::Conflicts, Edge::ConflictedBy];
/// How far apart two jobs without numbers may be, and still count as overlapping.
const OVERLAP_TOLERANCE: u64 = 20 * MILLISECOND;

/// The unit that stands in a chain for the shutdown of the host.
const SHUTDOWN_TARGET: &str = "shutdown.target";

/// A unit that passed a job or a failure on to the previous unit in a chain.
#[derive(Clone, Debug, PartialEq)]
pub struct DependencyLink {
    pub unit: UnitId,
    /// The dependency that the previous unit has on `unit`.
    pub edge: Edge,
    /// How the run of `unit` ended. `None` if the unit was started instead, was not active, or has
    /// not finished stopping.
    pub ending: Option<RunEnding>,
}

/// Returns the chain of units that led to an ending of `unit`, nearest first. The chain is empty if
/// the ending began with the unit itself.
pub fn trace(
    inquiry: &Inquiry,
    unit: &UnitId,
    ending: &RunEnding,
    period: &[JournalEntry],
) -> Vec<DependencyLink> {
    let mut chain: Vec<DependencyLink> = Vec::new();
    while chain.len() < CHAIN_LIMIT {
        let effect = match chain.last() {
            None => UnitEnding { unit, ending, period },
            Some(DependencyLink { unit, ending: Some(ending), .. }) => {
                UnitEnding { unit, ending, period }
            }
            // The last unit in the chain has no ending whose cause could be sought.
            Some(_) => break,
        };
        let Some(link) = effect.find_cause(inquiry) else {
            break;
        };
        // Dependencies can form a cycle.
        if link.unit == *unit || chain.iter().any(|earlier| earlier.unit == link.unit) {
            break;
        }
        chain.push(link);
    }
    chain
}

/// Returns the link for a shutdown. By default, every unit has Conflicts=shutdown.target.
pub fn shutdown_link() -> Option<DependencyLink> {
    let unit = UnitId::new(Manager::System, SHUTDOWN_TARGET)?;
    Some(DependencyLink { unit, edge: Edge::Conflicts, ending: None })
}

/// Returns whether the chain begins with the shutdown of the host.
pub fn is_shutdown(chain: &[DependencyLink]) -> bool {
    chain.last().is_some_and(|origin| origin.unit.name() == SHUTDOWN_TARGET)
}

/// Which of another unit's jobs would explain a stop.
#[derive(Clone, Copy, PartialEq)]
enum CausingJob {
    /// A stop or a restart, which a dependency passes on.
    Stop,
    /// A start, which stops the units that conflict with the started unit.
    Start,
}

/// One unit's ending, whose cause is sought among the unit's direct dependencies.
struct UnitEnding<'a> {
    unit: &'a UnitId,
    ending: &'a RunEnding,
    period: &'a [JournalEntry],
}

impl UnitEnding<'_> {
    /// Returns the dependency that brought the ending about, if there is one.
    fn find_cause(&self, inquiry: &Inquiry) -> Option<DependencyLink> {
        let start_result = self.ending.failed_start.as_ref();
        let has_lost_requirement =
            start_result.is_some_and(|result| result.as_str() == "dependency");
        // Another unit can end this run only through a job, or by failing as its requirement.
        if self.ending.job.is_none() && !has_lost_requirement {
            return None;
        }

        if !has_lost_requirement && self.is_part_of_shutdown() {
            return shutdown_link();
        }
        let dependencies = inquiry.dependencies(self.unit)?;
        if has_lost_requirement {
            return self.failed_requirement(dependencies);
        }
        self.dependency_with_job(dependencies).or_else(|| self.dependency_that_ended(dependencies))
    }

    /// Returns the required unit whose failure made systemd drop this unit's start.
    fn failed_requirement(&self, dependencies: &Dependencies) -> Option<DependencyLink> {
        let began_at = self.ending.began_at;
        for (edge, required) in dependencies.of_kinds(&Edge::NEEDED_TO_START) {
            let failure = logged_runs::endings(required, self.period).into_iter().rfind(|ending| {
                ending.failed_start.is_some()
                    && ending.ended_at <= began_at
                    && began_at - ending.ended_at < SECOND
            });
            // A Requisite unit is not started, so it has no failed start. systemd only logs that
            // the unit is not active.
            let is_inactive_requisite = edge == Edge::Requisite
                && self.period.iter().any(|entry| {
                    entry.is_about(required) && entry.at.abs_diff(self.ending.ended_at) < SECOND
                });
            if failure.is_some() || is_inactive_requisite {
                return Some(DependencyLink { unit: required.clone(), edge, ending: failure });
            }
        }
        None
    }

    /// Returns whether the run ended after the host had begun to shut down.
    fn is_part_of_shutdown(&self) -> bool {
        let ending = self.ending;
        let is_about = |entry: &JournalEntry, name: &str| {
            entry.manager() == Some(Manager::System) && entry.field("UNIT") == Some(name)
        };
        // A soft reboot keeps the boot's ID, and shows only in the target that it reached.
        let has_gone_down = !ending.is_in_this_boot
            || (self.period.iter())
                .any(|entry| entry.at >= ending.began_at && is_about(entry, SHUTDOWN_TARGET));
        // Only logind announces a shutdown. Without it, the first sign is the stop of a target.
        let is_first_sign = |entry: &JournalEntry| {
            (entry.uid == Some(0) && entry.field("MESSAGE_ID") == Some(message_id::SHUTDOWN))
                || (is_about(entry, "multi-user.target")
                    && matches!(ManagerMessage::parse(entry), Some(ManagerMessage::Stopped(_)))
                    && self
                        .period
                        .iter()
                        .any(|it| it.at >= entry.at && is_about(it, SHUTDOWN_TARGET)))
        };
        let started_at = ending.run_started_at.unwrap_or(0);
        has_gone_down
            && self.entries_of_same_boot().any(|entry| {
                (started_at + 1..=ending.began_at + SECOND).contains(&entry.at)
                    && is_first_sign(entry)
            })
    }

    /// Returns the dependency whose own job pulled in this unit's job.
    fn dependency_with_job(&self, dependencies: &Dependencies) -> Option<DependencyLink> {
        let mut links_by_job_id = Vec::new();
        for (edge, dependency) in dependencies.of_kinds(&Edge::STOPPED_WITH) {
            if let Some(entry) = self.causing_job_entry(dependency, CausingJob::Stop) {
                let ending = self.ending_for_job(dependency, job_id(entry));
                let link = DependencyLink { unit: dependency.clone(), edge, ending };
                links_by_job_id.push((job_id(entry), link));
            }
        }
        for (_, conflicting) in dependencies.of_kinds(&CONFLICTS) {
            if let Some(entry) = self.causing_job_entry(conflicting, CausingJob::Start) {
                let link = DependencyLink {
                    unit: conflicting.clone(),
                    edge: Edge::Conflicts,
                    ending: None,
                };
                links_by_job_id.push((job_id(entry), link));
            }
        }
        // All these jobs came before this unit's, and the highest number is the nearest link.
        let (_, link) = links_by_job_id.into_iter().min_by_key(|(id, _)| Reverse(*id))?;
        Some(link)
    }

    /// Returns the ending that a dependency's job brought about. If that job was queued by
    /// `Restart=`, returns the ending that came before the job.
    fn ending_for_job(&self, dependency: &UnitId, id: Option<u32>) -> Option<RunEnding> {
        let began_at = self.ending.began_at;
        let endings = logged_runs::endings(dependency, self.period);
        // Before systemd 240 jobs have no numbers, so the first ending that is late enough counts.
        let by_job = endings.iter().find(|ending| match id {
            Some(_) => ending.job_id == id,
            None => ending.ended_at + SECOND >= began_at,
        });
        let before_auto_restart =
            endings.iter().rfind(|ending| ending.was_auto_restarted && ending.ended_at <= began_at);
        by_job.or(before_auto_restart).cloned()
    }

    /// Returns a dependency that ended without a job, and whose end made systemd stop this unit
    /// too.
    fn dependency_that_ended(&self, dependencies: &Dependencies) -> Option<DependencyLink> {
        let began_at = self.ending.began_at;
        let mut followed = dependencies.of_kinds(&[Edge::BindsTo, Edge::StopPropagatedFrom]);
        followed.find_map(|(edge, dependency)| {
            let ending =
                logged_runs::endings(dependency, self.period).into_iter().rfind(|ending| {
                    ending.job.is_none()
                        && ending.began_at <= began_at
                        && began_at < ending.ended_at + SECOND
                })?;
            Some(DependencyLink { unit: dependency.clone(), edge, ending: Some(ending) })
        })
    }

    /// Returns the first entry about a job of `other_unit` that can have caused this ending.
    fn causing_job_entry(&self, other_unit: &UnitId, wanted: CausingJob) -> Option<&JournalEntry> {
        let mut is_auto_restarting = false;
        for entry in self.entries_of_same_boot().filter(|entry| entry.is_about(other_unit)) {
            let is_wanted = match ManagerMessage::parse(entry) {
                Some(ManagerMessage::RestartScheduled) => {
                    is_auto_restarting = true;
                    false
                }
                Some(ManagerMessage::Stopping | ManagerMessage::Stopped(_)) => {
                    wanted == CausingJob::Stop
                }
                // From systemd 254 on, `Restart=` queues a start job, which restarts the dependent
                // units all the same.
                Some(ManagerMessage::Starting | ManagerMessage::Started) => {
                    std::mem::take(&mut is_auto_restarting) || wanted == CausingJob::Start
                }
                _ => false,
            };
            if is_wanted && self.was_job_pending(entry) {
                return Some(entry);
            }
        }
        None
    }

    /// Returns whether the job that another unit's entry is about existed when this ending began,
    /// and had not already pulled in an earlier job for this unit.
    fn was_job_pending(&self, entry: &JournalEntry) -> bool {
        let (Some(cause_id), Some(effect_id)) = (job_id(entry), self.ending.job_id) else {
            // Before systemd 240 jobs have no numbers, and only jobs that overlap in time count.
            return entry.at + OVERLAP_TOLERANCE >= self.ending.began_at
                && entry.at <= self.ending.ended_at + OVERLAP_TOLERANCE;
        };
        cause_id < effect_id
            && entry.at + SECOND >= self.ending.began_at
            && !self.entries_of_same_boot().any(|earlier| {
                earlier.is_about(self.unit)
                    && job_id(earlier).is_some_and(|id| cause_id < id && id < effect_id)
            })
    }

    /// Returns the entries of the current boot if the ending is in that boot, and otherwise those
    /// of earlier boots. Job numbers begin anew at each boot, so they cannot be compared across
    /// boots.
    fn entries_of_same_boot(&self) -> impl Iterator<Item = &JournalEntry> {
        self.period.iter().filter(|entry| entry.monotonic.is_some() == self.ending.is_in_this_boot)
    }
}

/// The units whose jobs would stop a given unit, directly or through other units.
pub struct PossibleCauses<'h> {
    /// A stop or a restart of one of these units is passed on to the given unit.
    pub by_stop: Vec<&'h UnitId>,
    /// A start of one of these units stops the given unit through a conflict.
    pub by_start: Vec<&'h UnitId>,
}

/// Returns the units whose jobs would stop this unit, going by the dependencies alone.
pub fn possible_causes<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> PossibleCauses<'h> {
    let mut by_stop = dependencies_by(inquiry, unit, &Edge::STOPPED_WITH);
    let mut by_start = dependencies_by(inquiry, unit, &CONFLICTS);
    // This is a breadth-first search, in which `by_stop` is both the queue and the result.
    let mut next = 0;
    while let Some(&dependency) = by_stop.get(next) {
        let mut further = dependencies_by(inquiry, dependency, &Edge::STOPPED_WITH);
        further.retain(|unit| !by_stop.contains(unit));
        by_stop.extend(further);
        by_start.extend(dependencies_by(inquiry, dependency, &CONFLICTS));
        next += 1;
    }
    PossibleCauses { by_stop, by_start }
}

/// Returns the units on which `unit` has one of these dependencies.
fn dependencies_by<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    edges: &'static [Edge],
) -> Vec<&'h UnitId> {
    let Some(dependencies) = inquiry.dependencies(unit) else {
        return Vec::new();
    };
    dependencies.of_kinds(edges).map(|(_, dependency)| dependency).collect()
}

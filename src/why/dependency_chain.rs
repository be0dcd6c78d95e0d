//! The units that carried a job to this one. The journal does not say, so it follows from the dependencies as they are
//! now, and from the jobs' numbers: systemd numbers a job before those that it brings in.

use super::SECOND;
use super::notice::{ManagerMessage, job_id};
use super::runs::{self, RunEnding};
use crate::host::{Edge, JournalEntry, Manager, UnitId, message_id};
use crate::query::Inquiry;

const CHAIN_LIMIT: usize = 32;
const CONFLICTS: [Edge; 2] = [Edge::Conflicts, Edge::ConflictedBy];

#[derive(Clone, Debug, PartialEq)]
pub struct DependencyLink {
    pub unit: UnitId,
    /// As the unit before it in the chain has it.
    pub edge: Edge,
    /// `None` if it was started, or its stop has not ended.
    pub end: Option<RunEnding>,
}

/// Nearest first.
pub fn chain(
    inquiry: &Inquiry,
    unit: &UnitId,
    end: &RunEnding,
    period: &[JournalEntry],
) -> Vec<DependencyLink> {
    let mut chain: Vec<DependencyLink> = Vec::new();
    while chain.len() < CHAIN_LIMIT {
        let (from, end) = match chain.last() {
            None => (unit, end),
            Some(DependencyLink { unit, end: Some(end), .. }) => (unit, end),
            Some(_) => break,
        };
        let is_new = |found: &DependencyLink| {
            found.unit != *unit && chain.iter().all(|known| known.unit != found.unit)
        };
        let Some(next) = carrier(inquiry, from, end, period).filter(is_new) else {
            break;
        };
        chain.push(next);
    }
    chain
}

fn carrier(
    inquiry: &Inquiry,
    unit: &UnitId,
    end: &RunEnding,
    period: &[JournalEntry],
) -> Option<DependencyLink> {
    let lost_a_requirement =
        end.failed_start.as_ref().is_some_and(|result| result.keyword() == "dependency");
    if end.job.is_none() && !lost_a_requirement {
        return None;
    }
    let dependencies = inquiry.dependencies(unit)?;
    let with = |edge, other: &UnitId, end| DependencyLink { unit: other.clone(), edge, end };
    let is_just_before =
        |theirs: &RunEnding| theirs.at <= end.began_at && end.began_at - theirs.at < SECOND;
    if lost_a_requirement {
        return dependencies.any_of(&Edge::NEEDED_TO_START).find_map(|(edge, other)| {
            let theirs = runs::ends(other, period)
                .into_iter()
                .rfind(|theirs| theirs.failed_start.is_some() && is_just_before(theirs));
            let is_inactive = || {
                period
                    .iter()
                    .any(|entry| entry.is_about(other) && entry.at.abs_diff(end.at) < SECOND)
            };
            (theirs.is_some() || edge == Edge::Requisite && is_inactive())
                .then(|| with(edge, other, theirs))
        });
    }
    if is_shutting_down(end, period) {
        return Some(with(
            Edge::Conflicts,
            &UnitId::new(Manager::System, "shutdown.target")?,
            None,
        ));
    }
    let by_a_job = dependencies.any_of(&Edge::PASS_ON_JOBS).filter_map(|(edge, other)| {
        let id = job_that_brought(unit, end, other, period, true)?;
        let is_theirs = |theirs: &RunEnding| {
            if id.is_some() { theirs.job_id == id } else { theirs.at + SECOND >= end.began_at }
        };
        let ends = runs::ends(other, period);
        let crash =
            || ends.iter().rfind(|theirs| theirs.was_restarted && theirs.at <= end.began_at);
        Some((
            id,
            with(edge, other, ends.iter().find(|theirs| is_theirs(theirs)).or_else(crash).cloned()),
        ))
    });
    let by_a_start = dependencies.any_of(&CONFLICTS).filter_map(|(_, other)| {
        let id = job_that_brought(unit, end, other, period, false)?;
        Some((id, with(Edge::Conflicts, other, None)))
    });
    // The nearest number is that of the nearest link.
    let by_a_job = by_a_job.chain(by_a_start).min_by_key(|(id, _)| std::cmp::Reverse(*id));
    by_a_job.map(|(_, carrier)| carrier).or_else(|| {
        dependencies.any_of(&[Edge::BindsTo, Edge::StopPropagatedFrom]).find_map(|(edge, other)| {
            let has_left = |theirs: &RunEnding| {
                theirs.job.is_none()
                    && theirs.began_at <= end.began_at
                    && end.began_at < theirs.at + SECOND
            };
            let theirs = runs::ends(other, period).into_iter().rfind(has_left)?;
            Some(with(edge, other, Some(theirs)))
        })
    })
}

fn is_shutting_down(end: &RunEnding, period: &[JournalEntry]) -> bool {
    let announces = |entry: &JournalEntry| {
        entry.uid == Some(0) && entry.field("MESSAGE_ID") == Some(message_id::SHUTDOWN)
    };
    let is_near =
        |entry: &JournalEntry| entry.at <= end.began_at + SECOND && entry.monotonic.is_none();
    !end.is_in_this_boot
        && period.iter().any(|entry| {
            announces(entry) && is_near(entry) && entry.at > end.run_began_at.unwrap_or(0)
        })
}

/// The number of a job of `other` that was there when `end` began, and had not reached `unit` before. Before systemd
/// 240 there are no numbers, and only jobs that overlap count.
#[expect(clippy::option_option, reason = "a job can lack its number")]
fn job_that_brought(
    unit: &UnitId,
    end: &RunEnding,
    other: &UnitId,
    period: &[JournalEntry],
    stops: bool,
) -> Option<Option<u32>> {
    let is_of_the_same_boot =
        |entry: &&JournalEntry| entry.monotonic.is_some() == end.is_in_this_boot;
    let mut restarts_itself = false;
    for entry in period.iter().filter(is_of_the_same_boot).filter(|entry| entry.is_about(other)) {
        let is_wanted = match ManagerMessage::of(entry) {
            Some(ManagerMessage::RestartScheduled) => {
                restarts_itself = true;
                false
            }
            Some(ManagerMessage::Stopping | ManagerMessage::Stopped(_)) => stops,
            // From 254 Restart= queues a start, which restarts the dependents all the same.
            Some(ManagerMessage::Starting | ManagerMessage::Started) => {
                std::mem::take(&mut restarts_itself) || !stops
            }
            _ => false,
        };
        let was_there = match job_id(entry).zip(end.job_id) {
            Some((theirs, ours)) => {
                let is_earlier_job = |own: &JournalEntry| {
                    own.is_about(unit) && job_id(own).is_some_and(|id| theirs < id && id < ours)
                };
                theirs < ours
                    && entry.at + SECOND >= end.began_at
                    && !period.iter().filter(is_of_the_same_boot).any(is_earlier_job)
            }
            None => entry.at + SECOND / 50 >= end.began_at && entry.at <= end.at + SECOND / 50,
        };
        if is_wanted && was_there {
            return Some(job_id(entry));
        }
    }
    None
}

/// The units whose stop or restart would reach this one, and those whose start would stop it.
pub fn possible<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> (Vec<&'h UnitId>, Vec<&'h UnitId>) {
    let linked = |unit: &UnitId, edges: &'static [Edge]| -> Vec<&'h UnitId> {
        let found = inquiry.dependencies(unit).into_iter();
        found.flat_map(|found| found.any_of(edges)).map(|(_, other)| other).collect()
    };
    let (mut carriers, mut rivals, mut next) =
        (linked(unit, &Edge::PASS_ON_JOBS), linked(unit, &CONFLICTS), 0);
    while let Some(one) = carriers.get(next).copied() {
        let further: Vec<_> = linked(one, &Edge::PASS_ON_JOBS)
            .into_iter()
            .filter(|other| !carriers.contains(other))
            .collect();
        carriers.extend(further);
        rivals.extend(linked(one, &CONFLICTS));
        next += 1;
    }
    (carriers, rivals)
}

//! How long the stops of all units that an event reaches take together. A unit stops only after the
//! units that are ordered After= it have stopped, so the times add up along such chains.
//!
//! A stop is "awaited" if systemctl waits for it. The others are consequences that systemd queues
//! by itself.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::affected::{AffectedUnits, Reach};
use super::edges;
use super::scenario::Scenario;
use super::stop::{self, StopContext, UnitStop};
use crate::host::{Edge, UnitId};
use crate::query::{Inquiry, job_queue};

/// The range of time that the stops take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopTime {
    /// The shortest time until the units that the events name have stopped.
    pub at_least: Duration,
    /// The longest time until all units have stopped. `None` if there is no limit, or none is
    /// known.
    pub at_most: Option<Duration>,
}

/// The time that one unit's stop takes by itself.
struct TimedStop<'t> {
    unit: &'t UnitId,
    /// systemctl waits for this stop.
    is_awaited: bool,
    at_least: Duration,
    at_most: Option<Duration>,
}

impl<'t> TimedStop<'t> {
    fn new(unit: &'t UnitId, is_awaited: bool, stop: Option<&UnitStop>) -> Self {
        let at_least = stop.map(|stop| stop.at_least).unwrap_or_default();
        Self { unit, is_awaited, at_least, at_most: stop.and_then(|stop| stop.at_most) }
    }
}

/// Says that the stop `second` waits for the stop `first`. Both are positions in the list of stops.
struct StopOrdering {
    first: usize,
    second: usize,
}

/// Returns how long the stops of the affected units take.
pub(super) fn stop_time(
    inquiry: &Inquiry,
    scenario: Scenario,
    affected: &AffectedUnits,
) -> StopTime {
    let stops = timed_stops(inquiry, scenario, affected);
    let orderings = orderings(inquiry, &stops);
    let at_least = shortest_time(scenario, &stops, &orderings);
    // If some dependency could not be read, further units may stop, so no limit is known.
    let at_most =
        if affected.reach == Reach::Complete { longest_time(&stops, &orderings) } else { None };
    StopTime { at_least, at_most }
}

/// Returns the stops that the events cause, and the already queued stops that these wait for.
fn timed_stops<'t, 'h: 't>(
    inquiry: &Inquiry<'h>,
    scenario: Scenario<'t>,
    affected: &'t AffectedUnits,
) -> Vec<TimedStop<'t>> {
    let mut stops: Vec<TimedStop> = affected
        .stopping(scenario)
        .map(|entry| TimedStop::new(&entry.unit, entry.is_requested, entry.stop.as_ref()))
        .collect();
    let context = StopContext {
        is_restart: false,
        what_if: scenario.what_if,
        detects_sigwait: true,
        already_dead: None,
        has_failed: false,
    };

    // The list grows as it is walked, since a queued stop can itself wait for others.
    let mut next = 0;
    while let Some(&TimedStop { unit, is_awaited, .. }) = stops.get(next) {
        let is_stop = true;
        for queued in job_queue::jobs_ahead(inquiry, unit, is_stop) {
            if is_awaited && stops.iter().all(|known| known.unit != queued) {
                let stop = stop::simulate(inquiry, queued, &context);
                stops.push(TimedStop::new(queued, true, stop.as_ref()));
            }
        }
        next += 1;
    }
    stops
}

/// Returns the orderings that the After= dependencies of the awaited stops impose.
fn orderings(inquiry: &Inquiry, stops: &[TimedStop]) -> Vec<StopOrdering> {
    let mut orderings = Vec::new();
    if stops.len() < 2 {
        return orderings;
    }
    let positions: FxHashMap<&UnitId, usize> =
        stops.iter().enumerate().map(|(position, stop)| (stop.unit, position)).collect();
    for (first, stop) in stops.iter().enumerate().filter(|(_, stop)| stop.is_awaited) {
        for unit in edges::targets(inquiry, stop.unit, Edge::After) {
            if let Some(&second) = positions.get(unit) {
                orderings.push(StopOrdering { first, second });
            }
        }
    }
    orderings
}

/// Returns the earliest time by which the named units have stopped. A shutdown names every unit.
fn shortest_time(scenario: Scenario, stops: &[TimedStop], orderings: &[StopOrdering]) -> Duration {
    let lengths: Vec<Duration> = stops.iter().map(|stop| stop.at_least).collect();
    let mut shortest = Duration::ZERO;
    for (stop, end) in stops.iter().zip(end_times(&lengths, orderings)) {
        if scenario.events.iter().any(|event| event.unit().is_none_or(|unit| unit == stop.unit)) {
            shortest = shortest.max(end);
        }
    }
    shortest
}

/// Returns the latest time by which all units have stopped, or `None` if any stop has no limit.
/// The stops that systemctl does not wait for are taken to follow the others, one at a time.
fn longest_time(stops: &[TimedStop], orderings: &[StopOrdering]) -> Option<Duration> {
    let lengths: Vec<Duration> = stops.iter().map(|stop| stop.at_most).collect::<Option<_>>()?;
    let mut awaited = Duration::ZERO;
    let mut afterwards = Duration::ZERO;
    for (position, end) in end_times(&lengths, orderings).into_iter().enumerate() {
        if stops[position].is_awaited {
            awaited = awaited.max(end);
        } else {
            afterwards = afterwards.saturating_add(lengths[position]);
        }
    }
    Some(awaited.saturating_add(afterwards))
}

/// Returns when each stop ends, given how long each takes by itself.
fn end_times(lengths: &[Duration], orderings: &[StopOrdering]) -> Vec<Duration> {
    let mut ends = lengths.to_vec();
    // The bound on the passes keeps an ordering cycle from looping for ever.
    for _ in 0..lengths.len() {
        let before = ends.clone();
        for &StopOrdering { first, second } in orderings {
            ends[second] = ends[second].max(ends[first].saturating_add(lengths[second]));
        }
        if before == ends {
            break;
        }
    }
    ends
}

//! How long the stops take, given that a unit waits for those that are ordered after it.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::affected::{AffectedUnits, Reach};
use super::scenario::Scenario;
use super::stop::{self, StopContext, UnitStop};
use crate::host::{Edge, UnitId};
use crate::query::Inquiry;
use crate::query::progress;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopTime {
    /// Until the named units have stopped.
    pub at_least: Duration,
    /// Until all have. `None` if there is no limit, or none is known.
    pub at_most: Option<Duration>,
}

struct Timed<'t> {
    unit: &'t UnitId,
    /// systemctl waits for it.
    is_direct: bool,
    at_least: Duration,
    at_most: Option<Duration>,
}

impl<'t> Timed<'t> {
    fn new(unit: &'t UnitId, is_direct: bool, stop: Option<&UnitStop>) -> Self {
        let at_least = stop.map(|stop| stop.at_least).unwrap_or_default();
        Self { unit, is_direct, at_least, at_most: stop.and_then(|stop| stop.at_most) }
    }
}

/// The events' own stops, and those that are queued already and come first.
fn stops<'t, 'h: 't>(
    inquiry: &Inquiry<'h>,
    scenario: Scenario<'t>,
    affected: &'t AffectedUnits,
) -> Vec<Timed<'t>> {
    let mut stops: Vec<Timed> = (affected.stopping(scenario))
        .map(|one| Timed::new(&one.unit, one.is_direct, one.stop.as_ref()))
        .collect();
    let circumstances = StopContext {
        is_restart: false,
        what_if: scenario.what_if,
        is_thorough: true,
        gone: None,
        has_failed: false,
    };
    let mut next = 0;
    while let Some(&Timed { unit, is_direct, .. }) = stops.get(next) {
        for ahead in progress::jobs_ahead(inquiry, unit, true).into_iter().filter(|_| is_direct) {
            if stops.iter().all(|known| known.unit != ahead) {
                stops.push(Timed::new(
                    ahead,
                    true,
                    stop::play(inquiry, ahead, &circumstances).as_ref(),
                ));
            }
        }
        next += 1;
    }
    stops
}

pub fn of_stops(inquiry: &Inquiry, scenario: Scenario, affected: &AffectedUnits) -> StopTime {
    let stops = stops(inquiry, scenario, affected);
    let position: FxHashMap<&UnitId, usize> =
        stops.iter().enumerate().map(|(index, one)| (one.unit, index)).collect();
    let mut waits = Vec::new();
    for (later, one) in stops.iter().enumerate().filter(|(_, one)| one.is_direct && stops.len() > 1)
    {
        let earlier =
            inquiry.dependencies(one.unit).into_iter().flat_map(|found| found.by(Edge::After));
        waits
            .extend(earlier.filter_map(|unit| position.get(unit)).map(|earlier| (*earlier, later)));
    }
    let shortest = ends(&stops.iter().map(|one| one.at_least).collect::<Vec<_>>(), &waits);
    let is_awaited = |unit: &UnitId| {
        scenario.events.iter().any(|event| event.unit().is_none_or(|named| named == unit))
    };
    let awaited = stops.iter().zip(shortest).filter(|(one, _)| is_awaited(one.unit));
    let at_least = awaited.map(|(_, end)| end).max().unwrap_or_default();

    let longest: Option<Vec<Duration>> = stops.iter().map(|one| one.at_most).collect();
    let at_most = longest.filter(|_| affected.reach == Reach::Whole).map(|longest| {
        let (mut direct, mut afterwards) = (Duration::ZERO, Duration::ZERO);
        for (index, end) in ends(&longest, &waits).into_iter().enumerate() {
            if stops[index].is_direct {
                direct = direct.max(end);
            } else {
                afterwards = afterwards.saturating_add(longest[index]);
            }
        }
        direct.saturating_add(afterwards)
    });
    StopTime { at_least, at_most }
}

/// When each stop ends. `waits` has each waiter with the one that it awaits.
fn ends(lengths: &[Duration], waits: &[(usize, usize)]) -> Vec<Duration> {
    let mut ends = lengths.to_vec();
    for _ in 0..lengths.len() {
        let before = ends.clone();
        for (waiter, awaited) in waits.iter().copied() {
            ends[waiter] = ends[waiter].max(ends[awaited].saturating_add(lengths[waiter]));
        }
        if before == ends {
            break;
        }
    }
    ends
}

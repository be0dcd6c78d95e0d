//! How long the stops take, given that a unit waits for those that are ordered after it.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::affected::{Affected, AffectedUnit, Reach};
use super::scenario::Scenario;
use super::stop::Stop;
use crate::host::{Edge, UnitId};
use crate::query::Inquiry;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopTime {
    /// Until the named units have stopped.
    pub at_least: Duration,
    /// Until all have. `None` if there is no limit, or none is known.
    pub at_most: Option<Duration>,
}

pub fn of_stops(q: &Inquiry, scenario: Scenario, affected: &Affected) -> StopTime {
    let stops: Vec<(&AffectedUnit, &Stop)> = affected
        .stopping(scenario)
        .filter_map(|one| Some((one, one.stop.as_ref()?)))
        .collect();
    let position: FxHashMap<&UnitId, usize> = stops
        .iter()
        .enumerate()
        .map(|(index, (one, _))| (&one.unit, index))
        .collect();
    let mut waits = Vec::new();
    for (later, (one, _)) in stops
        .iter()
        .enumerate()
        .filter(|(_, (one, _))| one.is_direct && stops.len() > 1)
    {
        let earlier = q
            .dependencies(&one.unit)
            .into_iter()
            .flat_map(|found| found.by(Edge::After));
        waits.extend(
            earlier
                .filter_map(|unit| position.get(unit))
                .map(|earlier| (*earlier, later)),
        );
    }
    let shortest = ends(
        &stops
            .iter()
            .map(|(_, stop)| stop.at_least)
            .collect::<Vec<_>>(),
        &waits,
    );
    let named = scenario
        .events
        .iter()
        .filter_map(|event| position.get(event.unit()));
    let at_least = named
        .map(|index| shortest[*index])
        .max()
        .unwrap_or_default();

    let longest: Option<Vec<Duration>> = affected
        .stopping(scenario)
        .map(|one| one.stop.as_ref()?.at_most)
        .collect();
    let at_most = longest
        .filter(|_| affected.reach == Reach::Whole)
        .map(|longest| {
            let (mut direct, mut afterwards) = (Duration::ZERO, Duration::ZERO);
            for (index, end) in ends(&longest, &waits).into_iter().enumerate() {
                if stops[index].0.is_direct {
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

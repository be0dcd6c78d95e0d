//! The order in which several units are restarted or stopped, one at a time and none twice.

use rustc_hash::{FxHashMap, FxHashSet};

use super::affected::AffectedUnits;
use super::scenario::Action;
use crate::host::{Edge, UnitId};
use crate::query::Inquiry;

#[derive(Clone, Debug, PartialEq)]
pub struct OrderedJob {
    pub unit: UnitId,
    /// Its job comes with this unit's, so it needs no request of its own.
    pub carried_by: Option<UnitId>,
}

/// `each` has what each unit's own job reaches.
pub fn of(
    inquiry: &Inquiry,
    action: Action,
    each: &[(&UnitId, &AffectedUnits)],
) -> Vec<OrderedJob> {
    let takes_along = |carrier: usize, other: usize| {
        carrier != other && each[carrier].1.get(each[other].0).is_some_and(|one| one.gets(action))
    };
    // Of units that carry each other, the first one named is asked for.
    let is_asked_for = |own: &usize| {
        (0..each.len())
            .all(|other| !takes_along(other, *own) || *own < other && takes_along(*own, other))
    };
    let asked: Vec<usize> = (0..each.len()).filter(is_asked_for).collect();
    let carrier_of = |own: usize| {
        asked.iter().copied().find(|carrier| !asked.contains(&own) && takes_along(*carrier, own))
    };
    let carriers: Vec<usize> = (0..each.len()).map(|own| carrier_of(own).unwrap_or(own)).collect();
    let mut walk = OrderWalk {
        inquiry,
        each,
        position: each.iter().enumerate().map(|(index, (unit, _))| (*unit, index)).collect(),
        carriers: &carriers,
        seen: FxHashSet::default(),
        sorted: Vec::new(),
    };
    // A stop goes the other way round, and units without an order should still come as they were named.
    let mut indices: Vec<usize> = (0..each.len()).collect();
    if action == Action::Stop {
        indices.reverse();
    }
    for index in indices {
        walk.visit(each[index].0, 0);
    }
    let turn = |index: usize| OrderedJob {
        unit: each[index].0.clone(),
        carried_by: (carriers[index] != index).then(|| each[carriers[index]].0.clone()),
    };
    let mut turns: Vec<OrderedJob> = walk.sorted.into_iter().map(turn).collect();
    if action == Action::Stop {
        turns.reverse();
    }
    turns
}

/// Follows After= depth first, also through units that are not named.
struct OrderWalk<'w, 'h> {
    inquiry: &'w Inquiry<'h>,
    each: &'w [(&'w UnitId, &'w AffectedUnits)],
    position: FxHashMap<&'w UnitId, usize>,
    carriers: &'w [usize],
    seen: FxHashSet<UnitId>,
    sorted: Vec<usize>,
}

impl OrderWalk<'_, '_> {
    fn visit(&mut self, unit: &UnitId, depth: usize) {
        const DEPTH_LIMIT: usize = 1000;
        // A unit and those that it carries go together.
        let mut family: Vec<usize> = Vec::new();
        if let Some(carrier) = self.position.get(unit).map(|index| self.carriers[*index]) {
            family.push(carrier);
            family.extend(
                (0..self.each.len())
                    .filter(|index| *index != carrier && self.carriers[*index] == carrier),
            );
        }
        let mut units: Vec<&UnitId> = family.iter().map(|index| self.each[*index].0).collect();
        units.extend(family.is_empty().then_some(unit));
        if self.seen.contains(units[0]) || depth > DEPTH_LIMIT {
            return;
        }
        self.seen.insert(units[0].clone());
        let inquiry = self.inquiry;
        for own in units.into_iter().filter(|own| inquiry.host.unit(own).is_some()) {
            for earlier in
                inquiry.dependencies(own).into_iter().flat_map(|found| found.by(Edge::After))
            {
                self.visit(earlier, depth + 1);
            }
        }
        self.sorted.extend(family);
    }
}

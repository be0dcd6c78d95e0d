//! The findings that the screen shows, gathered a few units at a time. A finding is a problem that
//! the rules of `unitscope check` report, and a gap is a fact that could not be read.
//!
//! Checking a unit reads files, so each refresh checks only as many units as its time budget
//! allows, and keeps the last results of the rest. The selected unit, the units that have changed,
//! and those that are stopping or have a job are *urgent*, and are checked first. When most units
//! need a check, as at the start and after a daemon-reload, or when a result has grown too old, the
//! cache is *catching up*, and is updated without a pause.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check;
use crate::host::{ActiveState, Host, UnitId};
use crate::output::finding::Finding;
use crate::query::Inquiry;
use crate::source::Source;
use crate::tui::model::check_results::{CheckCoverage, CheckResults, UnitFindings};

/// An unchanged unit is checked again after this long, or later if the budget is spent.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);
/// However small the budget, a refresh checks up to this many urgent units, and one other unit.
const GUARANTEED_URGENT: usize = 7;
/// Each batch of checks costs a pass over the host, so the batches grow by this factor.
const BATCH_GROWTH: usize = 3;
const MAX_BATCH: usize = 64;
/// On a host with more units than this, the facts that are read in catching up are not kept.
const MANY_UNITS: usize = 400;
/// The least time between two rounds of catching up, so that a host on which most units change all
/// the time does not keep a core busy.
const CATCH_UP_INTERVAL: Duration = Duration::from_secs(30);
/// A result of this age begins a round of catching up. Nothing announces a fault such as a deleted
/// binary, and on a large host a few units in each refresh would take many minutes to find it.
const MAX_AGE: Duration = Duration::from_secs(60);

/// The last check of one unit.
struct UnitCheck {
    checked_at: Instant,
    findings: Vec<Arc<Finding>>,
}

/// The last findings of each unit and of the host itself.
#[derive(Default)]
pub struct FindingsCache {
    by_unit: FxHashMap<UnitId, UnitCheck>,
    /// The findings that are about no particular unit.
    host_findings: Vec<Arc<Finding>>,
    /// The units that have changed since their last check.
    outdated: FxHashSet<UnitId>,
    /// The units whose last check ran into a gap.
    units_with_gaps: FxHashSet<UnitId>,
    /// Whether listing the units or checking the host itself ran into a gap.
    has_host_gap: bool,
    total_units: usize,
    /// When the latest round of catching up began, or `None` before the first.
    catch_up_began_at: Option<Instant>,
    /// The units that the present round of catching up has yet to check.
    backlog: FxHashSet<UnitId>,
    /// All of the findings, merged and indexed for the screen.
    pub results: Arc<CheckResults>,
}

impl FindingsCache {
    /// Notes that these units have changed, so that they are checked again first.
    pub fn mark_outdated(&mut self, units: impl IntoIterator<Item = UnitId>) {
        self.outdated.extend(units.into_iter().filter(|unit| self.by_unit.contains_key(unit)));
    }

    /// Returns a summary of the unit's findings, or `None` if the unit counts as unchecked.
    ///
    /// A unit that has changed keeps its warning until the next check. If it had no warning, it
    /// counts as unchecked, so that the screen does not show outdated good news.
    pub fn unit_findings(&self, unit: &UnitId) -> Option<UnitFindings> {
        let findings = self.results.by_unit.get(unit).copied().unwrap_or_default();
        if !self.by_unit.contains_key(unit)
            || (self.outdated.contains(unit) && findings.worst.is_none())
        {
            return None;
        }
        Some(findings)
    }

    /// Returns whether the next update should follow at once.
    pub fn is_catching_up(&self) -> bool {
        self.catch_up_began_at.is_none() || !self.backlog.is_empty()
    }

    /// Begins a round of catching up if more than half of `units` are unchecked or have changed, or
    /// if any result is too old.
    fn catch_up_if_behind(&mut self, units: &[UnitId]) {
        if self.catch_up_began_at.is_some_and(|began| began.elapsed() < CATCH_UP_INTERVAL) {
            return;
        }
        let is_unknown =
            |unit: &&UnitId| !self.by_unit.contains_key(unit) || self.outdated.contains(unit);
        if self.catch_up_began_at.is_none()
            || units.iter().filter(is_unknown).count() * 2 > units.len()
            || self.by_unit.values().any(|check| check.checked_at.elapsed() >= MAX_AGE)
        {
            self.backlog = units.iter().filter(|unit| self.needs_check(unit)).cloned().collect();
            self.catch_up_began_at = Some(Instant::now());
        }
    }

    /// Returns whether the unit has changed, or has not been checked lately.
    fn needs_check(&self, unit: &UnitId) -> bool {
        let last = self.by_unit.get(unit);
        self.outdated.contains(unit)
            || last.is_none_or(|check| check.checked_at.elapsed() >= RECHECK_INTERVAL)
    }

    /// Returns how many units have been checked, and how long ago.
    pub fn coverage(&self) -> CheckCoverage {
        let ages = self.by_unit.values().map(|check| check.checked_at.elapsed().as_secs());
        CheckCoverage {
            checked_units: self.by_unit.len(),
            total_units: self.total_units,
            oldest_seconds: ages.max().unwrap_or(0),
        }
    }

    /// Checks the host itself, and then units for about as long as `budget`. Returns whether any
    /// result has changed.
    pub fn update(
        &mut self,
        source: &mut Source,
        selected: Option<&UnitId>,
        budget: Duration,
    ) -> bool {
        let began = Instant::now();

        // `ask` repeats its closure until all facts are read, and checking the host takes several
        // rounds. The listing is asked for separately, so that its pass over every unit is not
        // repeated in each of those rounds.
        let units =
            source.ask(|inquiry| check::units_to_check(inquiry).cloned().collect::<Vec<_>>());
        let host_findings = source.ask(check::about_host);
        self.has_host_gap = !units.unread.is_empty() || !host_findings.unread.is_empty();
        self.total_units = units.value.len();
        let mut has_changed = self.retain_units(&units.value);
        self.catch_up_if_behind(&units.value);
        let host_findings = to_keep(&host_findings.value);
        has_changed |= host_findings != self.host_findings;
        self.host_findings = host_findings;

        // The urgent units are at the front of the queue.
        let mut queue = self.due_units(source.host(), units.value, selected);
        let urgent =
            queue.iter().take_while(|unit| self.is_urgent(source.host(), unit, selected)).count();
        // Units that change all the time must not starve the others, so the first unit that is not
        // urgent moves up into the first batch.
        if urgent > GUARANTEED_URGENT && urgent < queue.len() {
            queue[GUARANTEED_URGENT..=urgent].rotate_right(1);
        }

        let mut remaining = queue.as_slice();
        let mut batch_size =
            if self.backlog.is_empty() { urgent.min(GUARANTEED_URGENT) + 1 } else { MAX_BATCH };
        while !remaining.is_empty() {
            let (batch, later) = remaining.split_at(batch_size.min(remaining.len()));
            has_changed |= self.check_batch(source, batch);
            // With half of the budget spent, a larger batch would overrun it.
            if began.elapsed() * 2 > budget {
                break;
            }
            remaining = later;
            batch_size = (batch_size * BATCH_GROWTH).min(MAX_BATCH);
        }

        if has_changed || self.results.is_complete != self.is_complete() {
            self.results = Arc::new(self.merged_results(source.host()));
        }
        has_changed
    }

    /// Forgets every unit that is not among `units`. Returns whether a result was dropped.
    fn retain_units(&mut self, units: &[UnitId]) -> bool {
        let units: FxHashSet<&UnitId> = units.iter().collect();
        let count_before = self.by_unit.len();
        self.by_unit.retain(|unit, _| units.contains(unit));
        self.outdated.retain(|unit| units.contains(unit));
        self.backlog.retain(|unit| units.contains(unit));
        self.units_with_gaps.retain(|unit| units.contains(unit));
        self.by_unit.len() != count_before
    }

    fn is_urgent(&self, host: &Host, unit: &UnitId, selected: Option<&UnitId>) -> bool {
        Some(unit) == selected || self.outdated.contains(unit) || may_get_stuck(host, unit)
    }

    /// Returns those of `units` that need a check, in the order in which to check them.
    fn due_units(
        &self,
        host: &Host,
        mut units: Vec<UnitId>,
        selected: Option<&UnitId>,
    ) -> Vec<UnitId> {
        let checked_at = |unit: &UnitId| self.by_unit.get(unit).map(|check| check.checked_at);
        units.retain(|unit| self.is_urgent(host, unit, selected) || self.needs_check(unit));
        // First the selected unit, then the backlog, then the urgent units, then those checked
        // longest ago or never. Among equals, failed units come first, and then units with
        // processes. (`false` sorts before `true`, and `None` before any time.)
        units.sort_by_cached_key(|unit| {
            (
                Some(unit) != selected,
                !self.backlog.contains(unit),
                !self.is_urgent(host, unit, selected),
                checked_at(unit),
                !has_failed(host, unit),
                host.members(unit).is_empty(),
            )
        });
        units
    }

    /// Checks the units. Returns whether any of them was new or outdated, or has different
    /// findings.
    fn check_batch(&mut self, source: &mut Source, batch: &[UnitId]) -> bool {
        // More rules would apply to a unit that the operator named, as in `unitscope check UNIT`.
        let is_named = false;
        // Gaps are tracked for each unit, so that a later check of that unit can clear its gap.
        let check_each = |inquiry: &Inquiry| {
            batch
                .iter()
                .map(|unit| inquiry.track_gaps(|| check::about_unit(inquiry, unit, is_named)))
                .collect::<Vec<_>>()
        };
        let answer = match source {
            Source::Live(collector)
                if !self.backlog.is_empty() && self.total_units > MANY_UNITS =>
            {
                collector.forgetting_facts_of(batch, |collector| collector.ask(check_each))
            }
            _ => source.ask(check_each),
        };

        let mut has_changed = false;
        for (unit, (findings, gaps)) in batch.iter().zip(answer.value) {
            if gaps.any.is_some() {
                self.units_with_gaps.insert(unit.clone());
            } else {
                self.units_with_gaps.remove(unit);
            }
            let findings = to_keep(&findings);
            self.backlog.remove(unit);
            has_changed |= self.outdated.remove(unit)
                || self.by_unit.get(unit).is_none_or(|last| last.findings != findings);
            self.by_unit.insert(unit.clone(), UnitCheck { checked_at: Instant::now(), findings });
        }
        has_changed
    }

    fn is_complete(&self) -> bool {
        self.by_unit.len() == self.total_units
            && self.units_with_gaps.is_empty()
            && !self.has_host_gap
    }

    fn merged_results(&self, host: &Host) -> CheckResults {
        let unit_findings = self.by_unit.values().flat_map(|check| &check.findings);
        let findings = unit_findings.chain(&self.host_findings).cloned().collect();
        let is_whole_host = true;
        CheckResults::new(check::merge(host, findings, is_whole_host), self.is_complete())
    }
}

/// Copies findings for the cache and the screen's models to share, without the details that only
/// the JSON gives.
fn to_keep(findings: &[Finding]) -> Vec<Arc<Finding>> {
    findings
        .iter()
        .map(|finding| Arc::new(Finding { details: Vec::new(), ..finding.clone() }))
        .collect()
}

/// Returns whether the unit is stopping or has a job. That becomes a finding merely by lasting, and
/// systemd announces no change then.
fn may_get_stuck(host: &Host, unit: &UnitId) -> bool {
    let state = host.unit(unit).and_then(|unit| unit.state.get());
    state.is_some_and(|state| state.has_job || state.active == ActiveState::Deactivating)
}

/// Returns whether the unit is in the failed state, or is waiting for an automatic restart.
fn has_failed(host: &Host, unit: &UnitId) -> bool {
    let state = host.unit(unit).and_then(|unit| unit.state.get());
    state.is_some_and(|state| state.active == ActiveState::Failed || state.awaits_auto_restart())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Manager;

    #[test]
    fn one_old_result_has_every_unit_checked_but_those_just_checked() {
        let ago = |seconds| Instant::now().checked_sub(Duration::from_secs(seconds)).unwrap();
        let units = ["a.service", "b.service", "c.service"]
            .map(|name| UnitId::new(Manager::System, name).unwrap());
        for (ages, backlog) in [([40, 20, 0], 0), ([61, 20, 0], 2)] {
            let checks = ages.map(|age| UnitCheck { checked_at: ago(age), findings: Vec::new() });
            let mut cache = FindingsCache {
                by_unit: units.iter().cloned().zip(checks).collect(),
                catch_up_began_at: Some(ago(61)),
                ..FindingsCache::default()
            };
            cache.catch_up_if_behind(&units);
            assert_eq!(cache.backlog.len(), backlog, "{ages:?}");
        }
    }
}

//! Findings for the screen. Checking a unit reads files, so each refresh checks only as many as its budget allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check;
use crate::host::{ActiveState, Host, Pid, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::source::Source;

/// A unit that nothing has touched is checked again after this long, or later if the budget is spent.
const REVISIT: Duration = Duration::from_secs(5);
/// This many of the selected unit and those that changed are checked, and one other, however little time there is.
const URGENT: usize = 7;

#[derive(Debug, Default)]
pub struct CheckResults {
    pub findings: Vec<Finding>,
    /// Every unit has been checked, and nothing that a check needs was unreadable.
    pub is_complete: bool,
    pub by_unit: FxHashMap<UnitId, Marks>,
    pub by_process: FxHashMap<Pid, Severity>,
}

/// What a unit's findings come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    pub victims: usize,
    pub worst: Option<(Severity, Code)>,
    pub is_stale: bool,
}

fn has_failed(host: &Host, unit: &UnitId) -> bool {
    let state = host.unit(unit).and_then(|unit| unit.state.get());
    state.is_some_and(|state| state.active == ActiveState::Failed || state.awaits_auto_restart())
}

#[derive(Default)]
pub struct FindingsCache {
    results: FxHashMap<UnitId, (Instant, Vec<Finding>)>,
    of_host: Vec<Finding>,
    outdated: FxHashSet<UnitId>,
    /// The units whose last check ran into a gap.
    unread: FxHashSet<UnitId>,
    is_host_unread: bool,
    total: usize,
    has_been_through: bool,
    pub checked: Arc<CheckResults>,
}

impl FindingsCache {
    pub fn outdate(&mut self, units: impl IntoIterator<Item = UnitId>) {
        self.outdated.extend(units.into_iter().filter(|unit| self.results.contains_key(unit)));
    }

    pub fn marks(&self, unit: &UnitId) -> Option<Marks> {
        let found = self.checked.by_unit.get(unit).copied().unwrap_or_default();
        (self.results.contains_key(unit)
            && (!self.outdated.contains(unit) || found.worst.is_some()))
        .then_some(found)
    }

    /// Whether a second or two of work would finish the first pass.
    pub fn is_nearly_through(&self) -> bool {
        !self.has_been_through && self.total - self.results.len() <= 400
    }

    pub fn coverage(&self) -> (usize, usize, u64) {
        (
            self.results.len(),
            self.total,
            self.results.values().map(|(at, _)| at.elapsed().as_secs()).max().unwrap_or(0),
        )
    }

    /// The selected unit first, then those that changed, then those checked longest ago. Returns whether anything differs.
    pub fn advance(
        &mut self,
        source: &mut Source,
        selected: Option<&UnitId>,
        budget: Duration,
    ) -> bool {
        let began = Instant::now();
        // Two questions, since the second takes several rounds and the first passes over every unit.
        let units =
            source.ask(|inquiry| check::units_to_check(inquiry).cloned().collect::<Vec<_>>());
        let of_host = source.ask(check::about_host);
        self.is_host_unread = !units.unread.is_empty() || !of_host.unread.is_empty();
        let (mut due, of_host) = (units.value, of_host.value);
        self.total = due.len();
        let (present, count): (FxHashSet<&UnitId>, usize) =
            (due.iter().collect(), self.results.len());
        self.results.retain(|unit, _| present.contains(unit));
        self.outdated.retain(|unit| present.contains(unit));
        self.unread.retain(|unit| present.contains(unit));
        let mut differs = count != self.results.len() || of_host != self.of_host;
        self.of_host = of_host;
        let is_urgent = |unit: &UnitId| Some(unit) == selected || self.outdated.contains(unit);
        due.retain(|unit| {
            is_urgent(unit) || self.results.get(unit).is_none_or(|(at, _)| at.elapsed() >= REVISIT)
        });
        due.sort_by_cached_key(|unit| {
            (
                Some(unit) != selected,
                !is_urgent(unit),
                self.results.get(unit).map(|(at, _)| *at),
                !has_failed(source.host(), unit),
                source.host().members(unit).is_empty(),
            )
        });
        // Units that change all the time must not keep the others waiting for good.
        let urgent = due.iter().take_while(|unit| is_urgent(unit)).count();
        if urgent > URGENT && urgent < due.len() {
            due[URGENT..=urgent].rotate_right(1);
        }
        // Each batch costs a pass over the host, so they grow while there is time.
        let (mut rest, mut size) = (&due[..], urgent.min(URGENT) + 1);
        while !rest.is_empty() {
            let (batch, later) = rest.split_at(size.min(rest.len()));
            let found = source
                .ask(|inquiry| {
                    batch
                        .iter()
                        .map(|unit| inquiry.watch(|| check::about_unit(inquiry, unit, false)))
                        .collect::<Vec<_>>()
                })
                .value;
            for (unit, (findings, missing)) in batch.iter().zip(found) {
                if missing.any.is_some() {
                    self.unread.insert(unit.clone());
                } else {
                    self.unread.remove(unit);
                }
                differs |= self.outdated.remove(unit)
                    || self.results.get(unit).is_none_or(|(_, before)| *before != findings);
                self.results.insert(unit.clone(), (Instant::now(), findings));
            }
            if began.elapsed() * 2 > budget {
                break;
            }
            (rest, size) = (later, (size * 3).min(64));
        }
        self.has_been_through |= self.results.len() == self.total;
        if differs || self.checked.is_complete != self.is_complete() {
            self.checked = Arc::new(self.gather(source.host()));
        }
        differs
    }

    fn is_complete(&self) -> bool {
        self.results.len() == self.total && self.unread.is_empty() && !self.is_host_unread
    }

    fn gather(&self, host: &Host) -> CheckResults {
        let all = self.results.values().flat_map(|(_, findings)| findings).chain(&self.of_host);
        let mut checked = CheckResults {
            findings: check::merge(host, all.cloned().collect(), true),
            is_complete: self.is_complete(),
            ..CheckResults::default()
        };
        let stale = checked
            .findings
            .iter()
            .filter(|finding| finding.code == Code::StaleExecutable && finding.fix_argv.is_some());
        for unit in stale.filter_map(|finding| finding.unit.clone()) {
            checked.by_unit.entry(unit).or_default().is_stale = true;
        }
        for finding in checked.findings.iter().filter(|finding| finding.is_loud()) {
            for pid in &finding.pids {
                checked.by_process.entry(*pid).or_insert(finding.severity);
            }
            if let Some(unit) = &finding.unit {
                let marks = checked.by_unit.entry(unit.clone()).or_default();
                marks.worst.get_or_insert((finding.severity, finding.code));
                marks.victims +=
                    if finding.code == Code::RestartKillsOrphans { finding.pids.len() } else { 0 };
            }
        }
        checked
    }
}

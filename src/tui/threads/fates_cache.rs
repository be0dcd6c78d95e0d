//! The fates of the orphans and leftovers on screen.
//!
//! A unit's forecast reads some 200 of systemd's properties, so the fates are kept for as long as
//! none of the unit's processes has run.

use rustc_hash::FxHashMap;

use crate::forecast::fate::FateKind;
use crate::host::{Host, Pid, UnitId};
use crate::query::Inquiry;
use crate::source::Source;
use crate::tree::orphans;

/// Each process of a unit, with the CPU time that it has used.
type CpuTimes = Vec<(Pid, Option<u64>)>;

/// The fates of one unit's orphans and leftovers.
struct CachedFates {
    /// The unit's CPU times when the fates were forecast.
    cpu_times: CpuTimes,
    fates: Vec<(Pid, FateKind)>,
}

/// The last fates of each unit that has an orphan or a leftover on screen.
#[derive(Default)]
pub struct FatesCache {
    by_unit: FxHashMap<UnitId, CachedFates>,
}

impl FatesCache {
    /// Forgets every fate. The cache cannot see changes outside a unit's processes, so call this
    /// whenever systemd reports a change, and every few seconds in any case.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Returns the fates of the orphans and leftovers of `units`.
    ///
    /// The `selected` unit is always forecast anew, so that its fates agree with the Forecast pane.
    pub fn fates(
        &mut self,
        source: &mut Source,
        units: &[UnitId],
        selected: Option<&UnitId>,
    ) -> FxHashMap<Pid, FateKind> {
        self.by_unit.retain(|unit, cached| {
            units.contains(unit)
                && Some(unit) != selected
                && cached.cpu_times == cpu_times(source.host(), unit)
        });

        let missing: Vec<&UnitId> =
            units.iter().filter(|unit| !self.by_unit.contains_key(unit)).collect();
        let answer = source.ask(|inquiry| {
            missing.iter().map(|unit| forecast_fates(inquiry, unit)).collect::<Vec<_>>()
        });
        for (unit, fates) in missing.into_iter().zip(answer.value) {
            let cached = CachedFates { cpu_times: cpu_times(source.host(), unit), fates };
            self.by_unit.insert(unit.clone(), cached);
        }

        self.by_unit.values().flat_map(|cached| &cached.fates).copied().collect()
    }
}

fn cpu_times(host: &Host, unit: &UnitId) -> CpuTimes {
    let members = host.members(unit).iter();
    members.map(|pid| (*pid, host.process(*pid).and_then(|process| process.cpu_time))).collect()
}

fn forecast_fates(inquiry: &Inquiry, unit: &UnitId) -> Vec<(Pid, FateKind)> {
    let unit_orphans = inquiry.ignoring_gaps(|| orphans::list_in_unit(inquiry, unit));
    inquiry.prefetch_names(unit_orphans.iter().map(|orphan| orphan.pid));
    unit_orphans.into_iter().map(|orphan| (orphan.pid, orphan.fate)).collect()
}

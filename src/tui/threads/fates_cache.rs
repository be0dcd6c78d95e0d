//! The fates of the orphans and leftovers on screen: whether each would die in its unit's restart.
//! An orphan is a process in a service's cgroup that no longer descends from the main process, and
//! a leftover is a process that remains from an earlier run of its unit.
//!
//! The forecast that gives the fates reads some 200 of systemd's properties for each unit. So a
//! unit's fates are kept until one of its processes starts, ends or uses CPU time.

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
    // A fact that cannot be read needs no report here, since it shows as the fate "unknown".
    let unit_orphans = inquiry.ignoring_gaps(|| orphans::list_in_unit(inquiry, unit));
    // The pane names each process from its command line, and drawing cannot read the host.
    inquiry.prefetch_names(unit_orphans.iter().map(|orphan| orphan.pid));
    unit_orphans.into_iter().map(|orphan| (orphan.pid, orphan.fate)).collect()
}

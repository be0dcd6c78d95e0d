//! The fates of the orphans in sight. A forecast takes 200 of systemd's properties, so that of a unit at rest is kept.

use rustc_hash::FxHashMap;

use crate::forecast::fate::FateKind;
use crate::host::{Host, Pid, UnitId};
use crate::query::Inquiry;
use crate::source::Source;
use crate::tree::orphans;

/// Each member with its CPU time.
type Pulse = Vec<(Pid, Option<u64>)>;
type Fates = Vec<(Pid, FateKind)>;

/// To be emptied whenever systemd has news, and every few seconds for what changes outside a unit.
#[derive(Default)]
pub struct FatesCache(FxHashMap<UnitId, (Pulse, Fates)>);

fn pulse(host: &Host, unit: &UnitId) -> Pulse {
    let members = host.members(unit).iter();
    members.map(|pid| (*pid, host.process(*pid).and_then(|process| process.cpu_time))).collect()
}

fn forecast(inquiry: &Inquiry, unit: &UnitId) -> Fates {
    let found = inquiry.optional(|| orphans::of(inquiry, unit));
    inquiry.prefetch_names(found.iter().map(|orphan| orphan.pid));
    found.into_iter().map(|orphan| (orphan.pid, orphan.fate)).collect()
}

impl FatesCache {
    /// The selected unit's are always new, so that they agree with its forecast.
    pub fn fates(
        &mut self,
        source: &mut Source,
        units: &[UnitId],
        selected: Option<&UnitId>,
    ) -> FxHashMap<Pid, FateKind> {
        self.0.retain(|unit, (then, _)| {
            units.contains(unit) && Some(unit) != selected && *then == pulse(source.host(), unit)
        });
        let due: Vec<&UnitId> = units.iter().filter(|unit| !self.0.contains_key(unit)).collect();
        let found = source
            .ask(|inquiry| due.iter().map(|unit| forecast(inquiry, unit)).collect::<Vec<_>>())
            .value;
        for (unit, fates) in due.into_iter().zip(found) {
            self.0.insert(unit.clone(), (pulse(source.host(), unit), fates));
        }
        self.0.values().flat_map(|(_, fates)| fates).copied().collect()
    }
}

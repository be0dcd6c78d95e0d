//! Readers for the screen, which has to open at once and to cost little each second. No plan is made from these.

use super::cgroup_counters::CgroupCounters;
use super::{Collector, details, read_clock, scan};
use crate::host::{Host, ProcessFact, UnitId};

/// With fewer units, the whole host is read before anybody would notice.
const WORTH_A_PREVIEW: usize = 200;
const LIST_UNITS_EVERY: usize = 10;
/// Of the selected unit's processes.
const REREAD_LIMIT: usize = 200;

impl Collector {
    /// On a large host: this unit's processes with their command lines, and nothing else.
    pub fn preview(&self, unit: &UnitId) -> Option<Host> {
        let mut host =
            Host { machine: self.host.machine.clone(), clock: read_clock(), ..Host::default() };
        let left_out = scan::scan_only(&mut host, &self.hierarchy, unit);
        let members = host.members(unit).to_vec();
        (left_out >= WORTH_A_PREVIEW && !members.is_empty()).then(|| {
            details::read(&mut host, ProcessFact::CommandLine, &members, &self.cancelled);
            host
        })
    }

    pub fn start_metering(&mut self) {
        self.meters = Some(CgroupCounters::start());
    }

    /// A refresh that leaves out the units at rest, and the list of units while systemd has no news. Returns whether
    /// the units were listed, as they are every tenth time in any case.
    pub fn keep_up(&mut self, selected: Option<&UnitId>, in_sight: &[UnitId]) -> bool {
        if let Some(meters) = &mut self.meters {
            meters.in_sight = in_sight.iter().chain(selected).cloned().collect();
        }
        self.refresh_processes();
        self.host.forget_what_changes_silently(self.detailed.drain());
        let lists_units = self.scans.is_multiple_of(LIST_UNITS_EVERY) || !self.has_no_news();
        if lists_units {
            self.refresh_managers();
        }
        self.forget_stale_excerpts();
        // Memory can be reclaimed from a process that never runs.
        let members = selected.map_or(&[][..], |unit| self.host.members(unit));
        let first: Vec<_> = members.iter().copied().take(REREAD_LIMIT).collect();
        self.reread(first);
        lists_units
    }

    fn has_no_news(&mut self) -> bool {
        let mut managers = self.host.managers.keys();
        // A cgroup that is new to the scan has yet to be matched with a unit.
        self.host
            .units
            .values()
            .all(|unit| unit.state.is_read() || self.host.manager(unit.id.manager).is_none())
            && managers.all(|manager| {
                self.connections
                    .call(*manager, crate::systemd::Systemd::has_no_news)
                    .unwrap_or(false)
            })
    }
}

//! The refresh for the interactive screen, which has to open at once and cost little each second.
//!
//! This refresh keeps whatever is unlikely to have changed. No action is planned from its result: a
//! plan always reads the host afresh.
//!
//! - A unit's processes are kept while its cgroup's CPU time stands still. [`CgroupCounters`] still
//!   compares the unit's list of PIDs from time to time.
//! - A process's entry is kept while its own CPU clock stands still and its parent is there, as in
//!   every repeated scan. The processes of the selected unit are read again regardless.
//! - The list of units is kept while systemd answers and has sent no signal. Every tenth refresh
//!   lists the units regardless.

use super::cgroups::counters::CgroupCounters;
use super::collector::Collector;
use super::machine::clock::read_clock;
use super::process::facts::read_process_fact;
use super::process::scan::scan_one_unit;
use crate::host::{Host, Pid, ProcessFact, UnitId};
use crate::systemd::Systemd;

/// The fewest other units that make a preview worthwhile. With fewer units, the whole host is read
/// before anybody would notice.
const PREVIEW_THRESHOLD: usize = 200;
/// One refresh in this many lists the units even without a signal.
const LIST_UNITS_EVERY: usize = 10;
/// The most processes of the selected unit that each refresh reads again.
const REREAD_LIMIT: usize = 200;

impl Collector {
    /// Returns a host with only this unit's processes and their command lines, for the first frame
    /// on a large host. Returns `None` if the host is small or the unit has no processes.
    pub fn preview(&self, unit: &UnitId) -> Option<Host> {
        let mut host =
            Host { machine: self.host.machine.clone(), clock: read_clock(), ..Host::default() };
        let skipped_units = scan_one_unit(&mut host, &self.hierarchy, unit);
        let members = host.members(unit).to_vec();
        if skipped_units < PREVIEW_THRESHOLD || members.is_empty() {
            return None;
        }
        read_process_fact(&mut host, ProcessFact::CommandLine, &members, &self.cancelled);
        Some(host)
    }

    /// Makes every later scan read each unit's CPU time and memory, and skip the idle units.
    pub fn enable_cgroup_counters(&mut self) {
        self.cgroup_counters = Some(CgroupCounters::start());
    }

    /// Refreshes the host with this module's short cuts, and returns whether the units were listed.
    /// `visible` names the units besides the selected one whose processes are on the screen.
    pub fn refresh_for_screen(&mut self, selected: Option<&UnitId>, visible: &[UnitId]) -> bool {
        if let Some(counters) = &mut self.cgroup_counters {
            counters.visible_units = visible.iter().chain(selected).cloned().collect();
        }
        self.refresh_processes();
        self.host.forget_volatile_facts(self.pids_with_facts.drain());
        let lists_units =
            self.refresh_count.is_multiple_of(LIST_UNITS_EVERY) || !self.is_unit_list_current();
        if lists_units {
            self.refresh_managers();
        }
        self.forget_stale_excerpts();

        // The kernel can reclaim memory from a process that never runs, so the figures on the
        // screen would go stale.
        if let Some(unit) = selected {
            let members = self.host.members(unit).iter().copied();
            self.reread(members.take(REREAD_LIMIT).collect::<Vec<Pid>>());
        }
        lists_units
    }

    /// Runs `work`, and then forgets the facts that it has read about these units and their
    /// processes. The facts of a thousand units would otherwise double the screen's memory.
    pub fn forgetting_facts_of<T>(
        &mut self,
        ids: &[UnitId],
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let units: Vec<_> = ids.iter().filter_map(|id| self.host.units.get(id)).cloned().collect();
        let members = units.iter().flat_map(|unit| &unit.members);
        let processes: Vec<_> =
            members.filter_map(|pid| self.host.processes.get(pid)).cloned().collect();
        let change_count = self.changed_units.len();
        let result = work(self);

        // The old entries are put back, unless `work` has noticed a change that they would undo.
        if self.changed_units.len() == change_count {
            for old in units {
                if let Some(unit) =
                    self.host.units.get_mut(&old.id).filter(|it| it.state == old.state)
                {
                    *unit = old;
                }
            }
            for old in processes {
                self.host.replace_process_facts(old);
            }
        }
        result
    }

    /// Returns whether listing the units again would show nothing new.
    fn is_unit_list_current(&mut self) -> bool {
        // A cgroup that is new to the scan has no state until the units have been listed.
        let has_new_cgroup = (self.host.units.values())
            .any(|unit| !unit.state.is_read() && self.host.manager(unit.id.manager).is_some());
        !has_new_cgroup
            && self.host.managers.keys().all(|manager| {
                self.connections.call(*manager, Systemd::is_unchanged).unwrap_or(false)
            })
    }
}

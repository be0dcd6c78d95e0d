//! The interface of a risk rule, and what every rule is given.
//!
//! A risk is something other than systemd's signals that may end or break a "survivor", a process
//! that is not certain to die in the simulation. A gap is a fact about the host that could not be
//! read. A "moved" or "rescued" process is one that unitscope takes out of its unit into a new
//! scope.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::risk::Risk;
use crate::forecast::affected::{AffectedUnit, AffectedUnits};
use crate::forecast::scenario::Scenario;
use crate::host::known_programs::SHELLS;
use crate::host::{Descriptors, Pid, Signal, StopSettings, UnitKind};
use crate::query::{Inquiry, rescues};
use crate::text::file_name;

/// One way in which a surviving process can depend on something that ends.
///
/// A rule keeps what it reads up front in a `CachedAnswer`. Each use of that value records the same
/// gaps again, so that they count for every process whose answer relies on it.
pub(super) trait RiskRule {
    /// Returns the processes anywhere on the host that may have this risk. The default suits a rule
    /// that concerns only `RiskContext::related`.
    fn suspects(&self, _: &RiskContext) -> Vec<Pid> {
        Vec::new()
    }

    /// Returns the risks of this kind that the process has. The call runs under
    /// `Inquiry::run_rule`, so an empty answer means "no risk" only if the call ran into no gap.
    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk>;

    /// Returns every process on the host that has this risk, for a rule that has no cheaper way to
    /// find its suspects.
    fn scan_all_processes(&self, context: &RiskContext) -> Vec<Pid> {
        context.inquiry.require_every_stat();
        let mut pids = context.inquiry.host.pids_named(|_| true);
        pids.retain(|pid| !self.risks(context, *pid).is_empty());
        pids
    }
}

/// What every risk rule is given.
pub(super) struct RiskContext<'s, 'h> {
    pub inquiry: &'s Inquiry<'h>,
    pub scenario: Scenario<'s>,
    pub affected: &'s AffectedUnits,
    /// The units that stop or restart, of the managers that the events address.
    pub stopping: Vec<&'s AffectedUnit>,
    /// The processes that die, and those that are told to and probably will.
    pub ending: FxHashSet<Pid>,
    /// The survivors that belong or belonged to a stopping unit, or descend from a process that
    /// ends. These are always examined, and other processes only if a rule suspects them.
    pub related: BTreeSet<Pid>,
    /// For each survivor, the stopping units that it belongs to, or did before it was moved.
    units_by_pid: FxHashMap<Pid, Vec<&'s AffectedUnit>>,
}

impl<'s, 'h> RiskContext<'s, 'h> {
    /// Creates the context. `also_ending` are processes that are signalled although no stop reaches
    /// them.
    pub fn new(
        inquiry: &'s Inquiry<'h>,
        scenario: Scenario<'s>,
        affected: &'s AffectedUnits,
        also_ending: &FxHashSet<Pid>,
    ) -> Self {
        let stopping: Vec<&AffectedUnit> = affected.stopping(scenario).collect();
        let mut ending: FxHashSet<Pid> = affected.dead.union(also_ending).copied().collect();
        let mut units_by_pid: FxHashMap<Pid, Vec<&AffectedUnit>> = FxHashMap::default();
        for entry in &stopping {
            let targeted = entry.process_stops().iter().filter(|stop| stop.is_targeted());
            ending.extend(targeted.map(|stop| stop.pid));

            let mut pids = processes_from_unit(inquiry, entry);
            pids.sort_unstable();
            pids.dedup();
            for pid in pids.into_iter().filter(|pid| !affected.dead.contains(pid)) {
                units_by_pid.entry(pid).or_default().push(entry);
            }
        }

        let mut related: BTreeSet<Pid> = units_by_pid.keys().copied().collect();
        // A process that cannot be read could be a descendant, so each such process is a gap.
        if !ending.is_empty() {
            inquiry.require_every_stat();
        }
        for child in ending.iter().flat_map(|pid| inquiry.host.children(*pid)) {
            if !affected.dead.contains(child) && !related.contains(child) {
                let descendants = inquiry.subtree(*child, |_| true).into_iter();
                related.extend(descendants.filter(|pid| !affected.dead.contains(pid)));
            }
        }
        Self { inquiry, scenario, affected, stopping, ending, related, units_by_pid }
    }

    /// Returns the stopping units that a survivor belongs to, or did before it was moved.
    pub fn units_of(&self, pid: Pid) -> &[&'s AffectedUnit] {
        self.units_by_pid.get(&pid).map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the stopping services that are running now, with their settings.
    pub fn running_services(&self) -> impl Iterator<Item = (&'s AffectedUnit, &'h StopSettings)> {
        let services = self.stopping.iter().filter(|entry| {
            entry.unit.kind() == UnitKind::Service && self.inquiry.is_running(&entry.unit)
        });
        services.filter_map(|entry| Some((*entry, self.inquiry.stop_settings(&entry.unit)?)))
    }

    /// Returns the processes that can act on a signal that their stop sends, each with that signal.
    pub fn stop_signal_handlers(&self) -> impl Iterator<Item = (Pid, Signal)> {
        let stops = self.stopping.iter().flat_map(|entry| entry.process_stops());
        let handlers = stops.filter_map(|stop| Some((stop.pid, stop.handled?)));
        handlers.filter(|&(pid, signal)| !is_shell_without_trap(self.inquiry, pid, signal))
    }

    /// Returns the open descriptors of the processes that end, in the order of their PIDs.
    pub fn ending_descriptors(&self) -> Vec<&'h Descriptors> {
        let mut pids: Vec<Pid> = self.ending.iter().copied().collect();
        pids.sort_unstable();
        pids.into_iter().filter_map(|pid| self.inquiry.descriptors(pid)).collect()
    }

    /// Returns whether every one of the processes ends.
    pub fn are_all_ending(&self, pids: &[Pid]) -> bool {
        pids.iter().all(|pid| self.ending.contains(pid))
    }
}

/// Returns, with repeats, the members of the unit's cgroup, the processes rescued from it, and
/// those that its stop signals.
pub(super) fn processes_from_unit(inquiry: &Inquiry, affected: &AffectedUnit) -> Vec<Pid> {
    let mut pids = inquiry.cgroup_members(&affected.unit);
    pids.extend(rescues::rescued_from(inquiry, &affected.unit));
    pids.extend(affected.process_stops().iter().map(|stop| stop.pid));
    pids
}

/// Returns whether the process is known to be a shell.
pub(super) fn is_shell(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.host.stat(pid).is_some_and(|stat| {
        // The kernel names a script's process after the script, and not after its shell.
        let program = inquiry.command(pid).and_then(|command| command.args().next());
        program.map(file_name).into_iter().chain([stat.name.bytes()]).any(|it| SHELLS.contains(it))
    })
}

/// Returns whether the process is known to be a shell that has no trap for the signal. A shell
/// blocks signals for a moment whenever it forks, but never reads them as a daemon with a signalfd
/// does.
fn is_shell_without_trap(inquiry: &Inquiry, pid: Pid, signal: Signal) -> bool {
    inquiry.ignoring_gaps(|| {
        inquiry.signal_state(pid).is_some_and(|state| !state.masks.caught.has(signal))
            && is_shell(inquiry, pid)
    })
}
